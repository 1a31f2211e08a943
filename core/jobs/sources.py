"""From what the user names to the pictures, videos and cameras of a job."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from ..media.addresses import is_address, redact_address
from ..media.folders import files_under
from ..media.images import IMAGE_SUFFIXES, image_size
from ..media.video import VIDEO_SUFFIXES, Timing, require_video, stated_frames
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import OutputGuard
from ..support.path_lists import LIST_SUFFIXES, listed_paths, masked

MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
MAX_CAMERAS = 32  # each has a run of the network under way at all times
OnError = Callable[[InputError], None]


class Kind(Enum):
    PICTURE = "picture"
    VIDEO = "video"
    PIPE = "pipe"
    CAMERA = "camera"  # a device or an address


@dataclass(eq=False, slots=True)
class Source:
    name: str  # as messages and results show it
    kind: Kind
    path: str = field(repr=False)  # what is opened, which may hold a password
    stamp: str = ""  # a file's size and time, taken before it is read
    relative: str = ""  # its place in an output folder

    @property
    def live(self) -> bool:
        """Whether it can be read only once."""
        return self.kind in (Kind.PIPE, Kind.CAMERA)

    def blamed(self, error: Exception) -> InputError:
        """Any error, as one line that names this source."""
        if isinstance(error, InputError):
            return error if str(error).startswith(self.name) else InputError(str(error), self.name)
        words = str(error).split() if not is_address(self.path) else []  # they may quote a password
        return InputError(" ".join([f"failed with {type(error).__name__}", *words]), self.name)

    def stated_frames(self) -> int | None:
        """From the header alone; None where it does not say. Raises if it cannot be opened."""
        if self.kind is Kind.PICTURE:
            return 1 if image_size(self.path) else None
        require_video(self.path)
        # To look into a pipe would take its first bytes, and a stream's take seconds to come.
        return None if self.kind is Kind.PIPE or is_address(self.path) else stated_frames(self.path)


class Frame(NamedTuple):
    """A picture, or one frame of a video."""

    source: Source
    timing: Timing | None = None

    @property
    def number(self) -> int:
        return self.timing.number if self.timing else 0


def _file(path: str) -> Source:
    kind = Kind.VIDEO if os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES else Kind.PICTURE
    try:
        status = os.stat(path)
    except OSError:
        return Source(path, kind, path)  # reading it will say what is wrong
    return Source(path, kind, path, f"{status.st_size} {status.st_mtime_ns}")


def _expand(name: str, outputs: list[str], on_error: OnError) -> Iterator[Source]:
    if name.isdecimal() and not os.path.exists(name):
        name = f"/dev/video{name}"
    if is_address(name):
        yield Source(redact_address(name), Kind.CAMERA, name)
    elif os.path.isdir(name):
        # A folder that is named inside an output, as one class of crops, is meant as a source.
        places = [it for it in outputs if Path(it) not in Path(os.path.realpath(name)).parents]
        guard, found = OutputGuard(), []
        for file in files_under(name, MEDIA_SUFFIXES, on_error=on_error):
            is_inside = any(Path(os.path.realpath(file)).is_relative_to(it) for it in places)
            if not (is_inside and guard.is_ours(file)):
                found.append(_file(str(file)))
        if not found:
            on_error(InputError("no pictures or videos in this folder or below it", name))
        yield from found
    elif os.path.isfile(name):
        yield _file(name)
    elif os.path.exists(name):
        yield Source(name, Kind.CAMERA if Path(name).is_char_device() else Kind.PIPE, name)
    else:
        expected = "a picture, video, folder, list, camera, or address such as rtsp://host/path"
        shown = redact_address(masked(name)) or "''"
        on_error(InputError(f"no such file or folder; expected {expected}", shown))


def find_sources(
    names: Iterable[str], on_error: OnError, outputs: Iterable[PathName]
) -> list[Source]:
    """List a job's sources in order. A folder's are without what we wrote into `outputs`."""
    places = [os.path.realpath(it) for it in outputs if os.path.exists(it)]
    sources: list[Source] = []
    homes: set[str] = set()
    for name in names:
        is_list = not is_address(name) and Path(name).suffix.lower() in LIST_SUFFIXES
        try:
            for entry in list(listed_paths(name, on_error)) if is_list else [name]:
                found = list(_expand(entry, places, on_error))
                sources += found
                if found and not found[0].live:
                    homes.add(entry if os.path.isdir(entry) else os.path.dirname(entry))
        except InputError as error:
            on_error(error)
    if (cameras := sum(source.kind is Kind.CAMERA for source in sources)) > MAX_CAMERAS:
        raise InputError(f"{cameras} cameras and addresses; give a job at most {MAX_CAMERAS}")
    _place(sources, homes)
    return sources


def _place(sources: Iterable[Source], homes: Iterable[str]) -> None:
    """Places start from the deepest folder that holds all the files, so no two share one."""
    try:
        root = os.path.join(os.path.commonpath(list(map(os.path.abspath, homes))), "")
    except ValueError:  # there are no files, or they are on several drives
        root = ""
    now, seen = time.strftime("%Y%m%d-%H%M%S"), Counter[str]()
    for source in sources:
        if not source.live:
            drive, rest = os.path.splitdrive(os.path.abspath(source.path).removeprefix(root))
            source.relative = re.sub(r"\W", "", drive) + rest
            continue
        # A recording cannot be made again, so each one has a name of its own.
        stem = Path(source.name).stem
        if is_address(source.name):  # other jobs may be reading other channels of its host
            host = re.split(r"[/?#]", source.name.split("://", 1)[1].rpartition("@")[2])[0]
            stem = re.sub(r"[^\w.]+", "-", host)[:80].strip(".-") + f"-{os.urandom(3).hex()}"
        seen.update({stem, source.name})
        if seen[source.name] > 1 and is_address(source.name):  # they differ only in what is hidden
            source.name += f" ({seen[source.name]})"
        source.relative = f"{stem}-{now}{f'-{seen[stem]}' if seen[stem] > 1 else ''}.mp4"
