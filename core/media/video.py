"""Video files, pipes, cameras and network streams as a generator of upright RGB frames."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

from ..support.errors import InputError, require_extra
from ..support.files import PathName
from .addresses import is_address, redact_address
from .decoding import Decoded, decode, read_packets, video_stream
from .decoding import Timing as Timing
from .images import Pixels
from .relay import Relay

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".3gp"}
    | {".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf", ".dav", ".y4m", ".mjpg", ".mjpeg"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".vob", ".3g2", ".f4v", ".rm", ".rmvb", ".qt"}
)


def require_video(source: PathName) -> None:
    require_extra("video", f"{redact_address(str(source))}: reading video", "av")


@contextmanager
def opened_video(path: PathName) -> Iterator[Any]:
    """Yield PyAV's container, which has a video stream. FFmpeg's errors become InputError."""
    if not os.path.exists(path) or os.path.isdir(path):
        found = "this is a folder" if os.path.isdir(path) else "no such file or camera"
        raise InputError(f"{found}; expected a video", redact_address(str(path)))
    require_video(path)
    import av

    device = "v4l2" if Path(path).is_char_device() else None
    try:
        # Made absolute, since FFmpeg takes a name such as 12:30.mp4 for a protocol's address.
        with av.open(os.path.abspath(path), format=device, metadata_errors="replace") as container:
            video_stream(container, path)
            yield container
    except av.FFmpegError as error:
        what = "a camera" if device else "a video"
        raise InputError(f"could not be read as {what}: {error.strerror}", path) from error


def stated_frames(path: PathName) -> int | None:
    """The number of frames, where the header gives it."""
    with opened_video(path) as container:
        return container.streams.best("video").frames or None


def _local_frames(path: PathName, live: bool = False) -> Generator[Decoded, None, None]:
    with opened_video(path) as container:
        yield from decode(container, read_packets(container), path, live)


def read_video(
    source: PathName | int, start: int = 0, every: int = 1
) -> Generator[tuple[Pixels, Timing], None, None]:
    """Yield RGB frames, turned as a player would show them, each with its number and time.

    `source` is a file, a pipe, a camera's device or number, or an rtsp:// or http(s):// address.
    Only frames whose number is at least `start` and a multiple of `every` are given.

    A camera or live stream gives its newest frame and drops those that nobody took. A stream that
    has worked is reconnected for as long as it takes. Files and pipes lose no frame.
    """
    for name, value, least in (("start", start, 0), ("every", every, 1)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} is {value!r}; expected a whole number from {least} up")
    path = f"/dev/video{source}" if isinstance(source, int) else source
    if not isinstance(path, str | os.PathLike):
        found = type(source).__name__
        raise InputError(f"got {found}; expected a path, an address or a camera's number")
    require_video(path)
    return relayed_frames(path, Relay(start, every))


def relayed_frames(source: PathName, relay: Relay) -> Generator[tuple[Pixels, Timing], None, None]:
    """As `read_video`, for a caller that keeps the relay."""
    require_video(source)
    from av.video.reformatter import VideoReformatter

    if is_address(source):
        from .streams import stream_frames

        frames = relay.run(stream_frames(str(source), relay))
    elif os.path.isfile(source):
        frames = _local_frames(source)
    else:
        relay.live = Path(source).is_char_device()
        frames = relay.run(_local_frames(source, relay.live))
    converter = VideoReformatter()
    with closing(frames):
        for frame in frames:
            if relay.wants(frame):
                yield frame.pixels(converter), frame.timing
