"""From what the user names to the pictures, videos and cameras of a job."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from ..media.folders import files_under
from ..media.images import IMAGE_SUFFIXES, image_size
from ..media.video import VIDEO_SUFFIXES, require_video, stated_frames
from ..support.errors import InputError
from ..support.path_lists import LIST_SUFFIXES, listed_paths

MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
OnError = Callable[[InputError], None]


class Kind(Enum):
    PICTURE = "picture"
    VIDEO = "video"
    PIPE = "pipe"
    CAMERA = "camera"


class Source(NamedTuple):
    path: str  # as the user would write it, and as the results name it
    kind: Kind
    relative: str  # its place in an output folder

    @property
    def live(self) -> bool:
        """Whether it can be read only once."""
        return self.kind in (Kind.PIPE, Kind.CAMERA)


class _Found(NamedTuple):
    path: str
    kind: Kind
    home: str  # the folder that the user named, or else the file's own


def _file_kind(path: Path) -> Kind:
    return Kind.VIDEO if path.suffix.lower() in VIDEO_SUFFIXES else Kind.PICTURE


def _in_folder(folder: str, leave_out: Callable[[Path], bool], on_error: OnError) -> list[_Found]:
    files = files_under(folder, MEDIA_SUFFIXES, on_error=on_error)
    found = [_Found(str(file), _file_kind(file), folder) for file in files if not leave_out(file)]
    if not found:
        on_error(InputError("no pictures or videos in this folder or below it", folder))
    return found


def _expand(name: str, leave_out: Callable[[Path], bool], on_error: OnError) -> Iterator[_Found]:
    if name.isdecimal() and not os.path.exists(name):
        name = f"/dev/video{name}"
    path = Path(name)
    if not os.path.exists(name):
        problem = "no such file or folder; expected a picture, video, folder, list or camera"
        if "://" in name:
            problem = "addresses are not read; download the file, or pipe the stream in"
        on_error(InputError(problem, name or "''"))
    elif path.is_dir():
        yield from _in_folder(name, leave_out, on_error)
    elif path.is_file():
        yield _Found(name, _file_kind(path), os.path.dirname(name))
    else:
        yield _Found(name, Kind.CAMERA if path.is_char_device() else Kind.PIPE, "")


def find_sources(
    names: Iterable[str], on_error: OnError, leave_out: Callable[[Path], bool] = lambda file: False
) -> list[Source]:
    """List a job's sources in order. `leave_out` is asked about each file found in a folder.

    Places are relative to the deepest folder that holds them all, so no two files share one.
    """
    found: list[_Found] = []
    for name in names:
        try:
            entries = list(listed_paths(name, on_error)) if is_list(name) else [name]
        except InputError as error:
            on_error(error)
            continue
        for entry in entries:
            found += _expand(entry, leave_out, on_error)
    stored = (Kind.PICTURE, Kind.VIDEO)
    homes = {os.path.abspath(home) for _, kind, home in found if kind in stored}
    root = os.path.join(os.path.commonpath(list(homes)), "") if homes else ""
    # A recording cannot be made again, so each one has a name of its own.
    now = time.strftime("%Y%m%d-%H%M%S")
    return [
        Source(path, kind, os.path.abspath(path).removeprefix(root))
        if kind in stored
        else Source(path, kind, f"{Path(path).stem}-{now}.mp4")
        for path, kind, _ in found
    ]


def is_list(name: str) -> bool:
    return Path(name).suffix.lower() in LIST_SUFFIXES


def expected_frames(source: Source) -> int | None:
    """From the header alone; None where it does not say. Raises if the source cannot be opened."""
    if source.kind is Kind.PICTURE:
        image_size(source.path)
        return 1
    if source.kind is Kind.PIPE:  # to look into it would take its first bytes
        require_video(source.path)
        return None
    return stated_frames(source.path)
