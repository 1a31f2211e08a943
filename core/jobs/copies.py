"""Annotated copies of pictures and videos."""

import io
import logging
import math
import os
from contextlib import ExitStack, nullcontext
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image

from ..detection.result import Detections
from ..media.drawing import drawn_pixels
from ..media.images import Pixels
from ..support.errors import InputError
from ..support.files import PathName
from ..support.outputs import staged_files
from .folders import JPEG, Folder
from .record import Job
from .sources import MEDIA_SUFFIXES, Frame, Kind, Source

# Any other picture gets a second suffix.
_ENCODINGS: dict[str, dict[str, Any]] = {
    ".jpg": JPEG,
    ".jpeg": JPEG,
    ".png": {"format": "PNG", "compress_level": 1},
    ".webp": {"format": "WEBP", "quality": 90, "method": 0},
    ".tif": {"format": "TIFF"},
    ".tiff": {"format": "TIFF"},
}
_PHOTO_SUFFIXES = (".heic", ".heif", ".avif", ".jfif", ".jpe", ".mpo")
_HOLDS_H264 = (".mp4", ".mov", ".mkv")

log = logging.getLogger(__name__)


def names_a_file(output: PathName) -> bool:
    """Whether `output` is the copy itself, and not a folder for copies."""
    return os.path.splitext(output)[1].lower() in MEDIA_SUFFIXES and not os.path.isdir(output)


class Copies(Folder):
    def __init__(self, job: Job, path: Path, font: PathName | None, labels: bool) -> None:
        self._only, self._font, self._labels = path.name if names_a_file(path) else "", font, labels
        self._recordings: dict[Source, _Recording] = {}
        endings = _ENCODINGS if job.sources[0].kind is Kind.PICTURE else _HOLDS_H264
        if self._only and len(job.sources) > 1:
            raise InputError(f"names one file, for {len(job.sources)} sources; name a folder", path)
        if self._only and path.suffix.lower() not in endings:
            raise InputError(f"the copy of this source can end in {', '.join(endings)}", path)
        style = {"--font": os.path.basename(font or ""), "--no-labels": str(not labels)}
        super().__init__(job, path.parent if self._only else path, style)
        # A video cannot be added to, so one that was stopped starts again.
        self.held = {source: first for source, first in self.held.items() if first == math.inf}
        job.guard.check(*(self._path / self.place(it) for it in job.sources if it not in self.held))

    def place(self, source: Source) -> str:
        suffix = os.path.splitext(source.relative)[1].lower()
        if source.kind is not Kind.PICTURE:
            added = "" if suffix in _HOLDS_H264 else ".mp4"
        else:
            added = "" if suffix in _ENCODINGS else ".jpg" if suffix in _PHOTO_SUFFIXES else ".png"
        return self._only or source.relative + added

    def _refuse_namesake(self, source: Source, file: Path) -> None:
        if not self._only:
            super()._refuse_namesake(source, file)

    def prepare(self, frame: Frame, pixels: Pixels, found: Detections) -> Any:
        if frame.timing and not found:
            return pixels
        pixels = drawn_pixels(pixels, found, self._font, self._labels)
        if frame.timing:
            return pixels
        picture = Image.fromarray(pixels)
        name = self.place(frame.source)
        picture.save(encoded := io.BytesIO(), **_ENCODINGS[os.path.splitext(name)[1].lower()])
        return {name: encoded.getvalue()}

    def write(self, frame: Frame, prepared: Any) -> None:
        source = frame.source
        if not frame.timing:
            return super().write(frame, prepared)
        if source not in self._recordings:
            self._note(source, 0, [self.place(source)])
            self._recordings[source] = _Recording(self._path / self.place(source), source.live)
        self._recordings[source].video.write(prepared, frame.timing)

    def end(self, source: Source, whole: bool) -> None:
        if recording := self._recordings.pop(source, None):
            recording.close(finished=True)
            super().end(source, whole)

    def close(self) -> None:
        with ExitStack() as stack:
            for recording in self._recordings.values():
                stack.callback(recording.close, finished=False)
        super().close()


class _Recording:
    """One video's copy. It appears once it plays, and a part never replaces a whole."""

    def __init__(self, path: Path, live: bool) -> None:
        from ..media.video_writer import VideoWriter

        self._path, self._live = path, live
        with ExitStack() as stack:
            path.parent.mkdir(parents=True, exist_ok=True)
            # A live one is written in place, as what a crash leaves is all there will be.
            staging = nullcontext(path) if live else staged_files(path, replaceable=True)
            self._stage = stack.enter_context(staging)
            self.video = VideoWriter(self._stage, "yolov3-slim", live)
            self._staging = stack.pop_all()

    def close(self, finished: bool) -> None:
        path = self._path
        with self._staging:
            self.video.close()
            if not finished and not self._live and path.exists() and self.video.frames:
                names = (path.with_stem(f"{path.stem}.part{number}") for number in count(1))
                path = next(name for name in names if not name.exists())
                self._stage.rename(self._stage.with_name(path.name))
        if not finished and self.video.frames:
            log.info("%s holds the first %d frames", path, self.video.frames)
