"""Video files, pipes and cameras as a generator of upright RGB frames."""

import os
import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..support.errors import InputError, require_extra
from ..support.files import PathName
from .images import Pixels

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".3gp"}
    | {".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf", ".dav", ".y4m", ".mjpg", ".mjpeg"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".vob", ".3g2", ".f4v", ".rm", ".rmvb", ".qt"}
)
_USUAL_RATE = Fraction(25)  # for streams that state none
_STATES_ITS_LENGTH = ("mov", "matroska")  # other containers' durations are estimates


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


def require_video(path: PathName) -> None:
    require_extra("video", f"{path}: reading video", "av")


@contextmanager
def opened_video(path: PathName) -> Iterator[Any]:
    """Yield PyAV's container, which has a video stream. FFmpeg's errors become InputError."""
    require_video(path)
    import av

    device = "v4l2" if Path(path).is_char_device() else None
    try:
        # Made absolute, since FFmpeg takes a name such as 12:30.mp4 for a protocol's address.
        with av.open(os.path.abspath(path), format=device, metadata_errors="replace") as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError("holds no video that can be decoded", path)
            yield container
    except av.FFmpegError as error:
        what = "a camera" if device else "a video"
        raise InputError(f"could not be read as {what}: {error.strerror}", path) from error


def stated_frames(path: PathName) -> int | None:
    """The number of frames, where the header gives it."""
    with opened_video(path) as container:
        return container.streams.best("video").frames or None


def count_frames(path: PathName) -> int:
    """Read the whole file, but decode none of it."""
    with opened_video(path) as container:
        packets = container.demux(container.streams.best("video"))
        return sum(1 for packet in packets if packet.size and not packet.is_discard)


def _decode(container: Any, stream: Any, path: PathName) -> Iterator[Any]:
    """Yield every frame that can be had, and only then raise if some were lost."""
    import av

    indexed = container.format.name.startswith(_STATES_ITS_LENGTH)
    damaged, frames, end = False, 0, Fraction(0)
    for packet in container.demux():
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
        raise InputError(f"cut short or damaged; {frames} frames could be read", path)


def read_video(path: PathName, start: int = 0) -> Generator[tuple[Pixels, Timing], None, None]:
    """Yield the frames from number `start` on, turned as a player would show them."""
    with opened_video(path) as container:
        from av.video.reformatter import VideoReformatter

        stream, converter = container.streams.best("video"), VideoReformatter()
        stream.thread_type = "AUTO"
        rate, tick = stream.guessed_rate or stream.average_rate or _USUAL_RATE, stream.time_base
        aspect = stream.sample_aspect_ratio or Fraction(1)
        time = duration = origin = Fraction(0)
        for number, frame in enumerate(_decode(container, stream, path)):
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
            if number >= start:
                rgb = converter.reformat(frame, format="rgb24", src_color_range=frame.color_range)
                timing = Timing(number, time, duration, tick, rate, aspect)
                yield turn.apply(np.asarray(rgb.to_ndarray(), np.uint8)), timing


def read_live(path: PathName, drop: bool) -> Generator[tuple[Pixels, Timing], None, None]:
    """Read a camera or pipe on a thread of its own, since FFmpeg ignores Ctrl-C while it waits.

    With `drop`, a frame that nobody has taken makes way for the next, so that a slow reader sees
    the present.
    """
    newest: queue.Queue[tuple[Pixels, Timing] | Exception | None] = queue.Queue(maxsize=1)
    stopped = threading.Event()

    def capture() -> None:
        ending = None
        try:
            with closing(read_video(path)) as frames:
                for frame in frames:
                    if drop:
                        with suppress(queue.Empty):
                            newest.get_nowait()
                    newest.put(frame)
                    if stopped.is_set():
                        return
        except Exception as error:
            ending = error
        if not stopped.is_set():
            newest.put(ending)

    thread = threading.Thread(target=capture, daemon=True)
    thread.start()
    try:
        while (arrival := newest.get()) is not None:
            if isinstance(arrival, Exception):
                raise arrival
            yield arrival
    finally:
        stopped.set()
        with suppress(queue.Empty):
            newest.get_nowait()
        thread.join(timeout=0.5)
