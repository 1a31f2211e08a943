"""From an open container to its frames, each with its time and the way up."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..support.errors import InputError
from ..support.files import PathName
from .images import Pixels

USUAL_RATE = Fraction(25)  # for streams that state none
_STATES_ITS_LENGTH = ("mov", "matroska")  # other containers' durations are estimates
_ONE_CORE_DECODES = 1920 * 1088  # pixels, at a camera's rate


class Timing(NamedTuple):
    """A frame's place in its video, and all else that a copy must know to keep it."""

    number: int  # from 0
    time: Fraction  # seconds since the first frame
    duration: Fraction
    time_base: Fraction
    rate: Fraction
    pixel_aspect: Fraction


class _Turn(NamedTuple):
    """What a display matrix asks for: a transposition, then mirroring."""

    transpose: bool = False
    across: int = 1
    down: int = 1

    @classmethod
    def of(cls, frame: Any) -> "_Turn":
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        transpose = abs(b) > abs(a)
        return cls(transpose, *(-1 if way < 0 else 1 for way in ((c, b) if transpose else (a, d))))

    def apply(self, pixels: Pixels) -> Pixels:
        if self == _Turn():
            return pixels
        turned = (pixels.swapaxes(0, 1) if self.transpose else pixels)[:: self.down, :: self.across]
        return turned.view("V3").copy().view(np.uint8)  # a pixel at a time is twice as fast


class Decoded(NamedTuple):
    """A frame in the codec's own colours. Most of a live source's are never converted."""

    frame: Any
    turn: _Turn
    timing: Timing

    def pixels(self, converter: Any) -> Pixels:
        frame = self.frame
        rgb = converter.reformat(frame, format="rgb24", src_color_range=frame.color_range)
        return self.turn.apply(np.asarray(rgb.to_ndarray(), np.uint8))


def video_stream(container: Any, name: PathName) -> Any:
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        raise InputError("holds no video that can be decoded", name)
    return stream


def read_packets(container: Any) -> Iterator[Any]:
    # PyAV's last act is to flush each stream, and it trips over one that began after the header.
    with suppress(IndexError):
        yield from container.demux()


def _frames(container: Any, stream: Any, packets: Iterable[Any], name: PathName) -> Iterator[Any]:
    """Yield every frame that can be had, and only then raise if some were lost."""
    import av

    indexed = container.format.name.startswith(_STATES_ITS_LENGTH)
    damaged, frames, end = False, 0, Fraction(0)
    for packet in packets:
        if packet.pts is not None:
            end = max(end, (packet.pts + (packet.duration or 0)) * packet.time_base)
        if packet.stream is not stream:
            continue
        damaged |= packet.is_corrupt
        if packet.is_corrupt and indexed:
            continue  # the file's cut end, whose error would cost the frames still in the decoder
        try:
            for frame in packet.decode():
                frames += 1
                yield frame
        except av.InvalidDataError:
            damaged = True
    if indexed and container.duration:
        damaged |= end + 1 < container.duration / av.time_base
    if damaged or not frames:
        raise InputError(f"cut short or damaged; {frames} frames could be read", name)


def decode(
    container: Any, packets: Iterable[Any], name: PathName, live: bool = False
) -> Generator[Decoded, None, None]:
    stream = video_stream(container, name)
    # Each thread that decodes whole frames holds one back, which would make a camera late.
    prompt = live and stream.width * stream.height <= _ONE_CORE_DECODES
    stream.thread_type = "SLICE" if prompt else "AUTO"
    rate, tick = stream.guessed_rate or stream.average_rate or USUAL_RATE, stream.time_base
    aspect = stream.sample_aspect_ratio or Fraction(1)
    time = duration = origin = Fraction(0)
    for number, frame in enumerate(_frames(container, stream, packets, name)):
        # AVI stores only the order of decoding, from which FFmpeg guesses the other badly.
        ticks = frame.dts if container.format.name == "avi" else frame.pts
        stamp = None if ticks is None else ticks * tick
        if number == 0:
            turn, origin = _Turn.of(frame), stamp or origin
            aspect = 1 / aspect if turn.transpose else aspect
        elif stamp is not None and stamp - origin > time:
            time = stamp - origin
        else:  # raw streams have no clock, and joined recordings restart theirs
            time += duration
            if stamp is not None and stamp - origin < time - 1:
                origin = stamp - time
        duration = frame.duration * tick or 1 / rate
        yield Decoded(frame, turn, Timing(number, time, duration, tick, rate, aspect))
