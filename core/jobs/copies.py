"""Annotated copies of pictures and videos.

Each copy carries a mark that says which file it was drawn from, and with which settings. A rerun
replaces only its own copies, and a folder that holds the output does not offer them as sources.
"""

import io
import json
import logging
import os
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from ..detection.result import Detections
from ..media.drawing import draw
from ..media.images import Pixels, exif_value, opened_picture
from ..media.video import VIDEO_SUFFIXES, count_frames, opened_video
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import staged_files, write_whole
from .sources import Kind, Source
from .writer import Frame, Writer

_JPEG: dict[str, Any] = {"format": "JPEG", "quality": 92}
# The formats that have room for the mark. Any other picture gets a second suffix.
_ENCODINGS: dict[str, dict[str, Any]] = {
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".png": {"format": "PNG", "compress_level": 1},
    ".webp": {"format": "WEBP", "quality": 90, "method": 0},
    ".tif": {"format": "TIFF"},
    ".tiff": {"format": "TIFF"},
}
_PHOTO_SUFFIXES = (".heic", ".heif", ".avif", ".jfif", ".jpe", ".mpo")
_HOLDS_H264 = (".mp4", ".mov", ".mkv")
_SIGNATURE = "yolov3-slim"

log = logging.getLogger(__name__)


class Mark(NamedTuple):
    """Checksums, so that a copy tells nobody where its source is kept."""

    source: str
    settings: str

    def __str__(self) -> str:
        return f"{_SIGNATURE} {self.source} {self.settings}"


def read_mark(path: Path) -> Mark | None:
    """None for any file that is not an annotated copy."""
    with suppress(InputError):
        if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file():
            with opened_video(path) as video:
                text = video.metadata.get("comment") or video.metadata.get("COMMENT")
        else:
            with opened_picture(path) as picture:
                text = exif_value(picture, ExifTags.Base.Software)
        match str(text).split():
            case [signature, source, settings] if signature == _SIGNATURE:
                return Mark(source, settings)
    return None


def _checksum(value: object) -> str:
    return f"{zlib.crc32(json.dumps(value).encode()):08x}"


class Copies(Writer):
    needs_pixels = True

    def __init__(self, folder: Path, settings: dict[str, object], font: PathName | None) -> None:
        self._folder, self._settings, self._font = folder, _checksum(settings), font
        self._held: dict[Source, int] = {}
        self._recording: _Recording | None = None

    def path(self, source: Source) -> Path:
        suffix = Path(source.relative).suffix.lower()
        if source.kind is not Kind.PICTURE:
            added = "" if suffix in _HOLDS_H264 else ".mp4"
        else:
            added = "" if suffix in _ENCODINGS else ".jpg" if suffix in _PHOTO_SUFFIXES else ".png"
        return self._folder / (source.relative + added)

    def _mark(self, source: Source) -> Mark:
        return Mark(_checksum(os.path.realpath(source.path)), self._settings)

    def check(self, sources: Sequence[Source], overwrite: bool, resume: bool) -> None:
        """Refuse to replace anything but an earlier copy of the same file."""
        owners: dict[Path, Source] = {}
        for source in sources:
            path = self.path(source)
            owner = owners.setdefault(path, source)
            if os.path.abspath(owner.path) != os.path.abspath(source.path):
                raise InputError(f"would be the copy of both {owner.path} and {source.path}", path)
            if not path.exists():
                continue
            mark, own = read_mark(path), self._mark(source)
            if not overwrite and (source.live or not mark or mark.source != own.source):
                raise InputError(
                    f"exists, and is not an annotated copy of {source.path}; choose another "
                    "--output, or add --overwrite",
                    path,
                )
            if resume and mark == own and not source.live:
                frames = 1 if source.kind is Kind.PICTURE else count_frames(path)
                # A video cannot be added to, so one that was stopped starts again.
                if source.kind is Kind.PICTURE or frames >= count_frames(source.path):
                    self._held[source] = frames

    def held(self, source: Source) -> int:
        return self._held.get(source, 0)

    def prepare(self, frame: Frame, found: Detections) -> bytes | Pixels:
        assert frame.pixels is not None
        if frame.timing:
            return np.asarray(draw(frame.pixels, found, self._font)) if found else frame.pixels
        path, encoded, exif = self.path(frame.source), io.BytesIO(), Image.Exif()
        exif[ExifTags.Base.Software] = str(self._mark(frame.source))
        picture = draw(frame.pixels, found, self._font)
        picture.save(encoded, exif=exif.tobytes(), **_ENCODINGS[path.suffix.lower()])
        return encoded.getvalue()

    def write(self, frame: Frame, prepared: bytes | Pixels) -> None:
        source = frame.source
        if self._recording and (self._recording.source is not source):
            self.close(finished=True)
        if isinstance(prepared, bytes):
            write_whole(self.path(source), prepared)
            return
        if self._recording is None:
            self._recording = _Recording(source, self.path(source), self._mark(source))
        assert frame.timing
        self._recording.video.write(prepared, frame.timing)

    def close(self, finished: bool) -> None:
        recording, self._recording = self._recording, None
        if recording:
            recording.close(finished)


class _Recording:
    """One video's copy. It appears once it plays, and a part never replaces a whole."""

    def __init__(self, source: Source, path: Path, mark: Mark) -> None:
        from ..media.video_writer import VideoWriter

        self.source, self._path = source, path
        with ExitStack() as stack:
            if source.live:  # written in place, as what a crash leaves is all there will be
                path.parent.mkdir(parents=True, exist_ok=True)
            self._stage = path if source.live else stack.enter_context(staged_files(path))
            self.video = VideoWriter(self._stage, str(mark), source.live)
            self._staging = stack.pop_all()

    def close(self, finished: bool) -> None:
        path = self._path
        with self._staging:
            self.video.close()
            if not finished and not self.source.live and path.exists():
                names = (path.with_stem(f"{path.stem}.part{number}") for number in count(1))
                path = next(name for name in names if not name.exists())
                self._stage.rename(self._stage.with_name(path.name))
        if not finished:
            log.info("%s holds the first %d frames", path, self.video.frames)
