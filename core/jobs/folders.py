"""Outputs that are folders of files: what they share, label files and crops."""

import io
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..detection.result import Detections
from ..media.images import Pixels
from ..support.errors import InputError
from ..support.journal import read_journal
from ..support.outputs import staged_files
from .layouts import label_text
from .record import Job, Output, Stored, checksum, stored_frames
from .sources import Frame, Kind, Source

JPEG: dict[str, Any] = {"format": "JPEG", "quality": 92}
_NOT_IN_A_NAME = re.compile(
    r'[\x00-\x1f\x7f<>:"/\\|?*#]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I
)

log = logging.getLogger(__name__)


def _by_place(journal: Iterable[Any]) -> dict[str, list[Stored]]:
    """A first frame starts its source afresh."""
    places: dict[str, dict[int, Stored]] = {}
    for stored in stored_frames(journal):
        if stored.frame == 0:
            places[stored.place] = {}
        places.get(stored.place, {})[stored.frame] = stored
    return {place: list(frames.values()) for place, frames in places.items()}


class Folder(Output):
    """`prepare` gives a frame's files by name. Several jobs may fill one folder at once."""

    def __init__(self, job: Job, path: Path, style: dict[str, str] | None = None) -> None:
        super().__init__(job, path, path / f".{type(self).__name__.lower()}.resume", style or {})
        self._earlier = _by_place(read_journal(self._record))
        self._cleared, self._kept = set[Path](), 0
        self._owners: dict[str, str] = {}  # of each name without its suffix
        if job.resume:
            self._require_same_settings({frames[0].settings for frames in self._earlier.values()})
        origins = {source: checksum(self._origin(source)) for source in job.sources}
        for source, origin in origins.items():  # a namesake that came later never takes its name
            stem = os.path.splitext(source.relative)[0]
            if any(stored.origin == origin for stored in self._earlier.get(stem, ())):
                self._owners[stem] = source.relative
        ours, takers = set(origins.values()), dict[str, Source]()
        for source in job.sources:
            place = self.place(source)
            if origins[other := takers.setdefault(place, source)] != origins[source]:
                raise InputError(f"would be of both {other.name} and {source.name}", path / place)
            for stored in self._earlier.get(place, []):
                files = [file for file in self._files(stored) if os.path.exists(file)]
                if files and stored.origin not in ours and stored.stamp != source.stamp:
                    self._refuse_namesake(source, files[0])
                if not job.resume or len(files) < len(stored.content):
                    break
                self._take_up(source, stored)

    @staticmethod
    def _compact(journal: Iterator[Any]) -> list[Any]:
        lines = list(journal)
        headings = {checksum(line): line for line in lines if isinstance(line, dict)}
        return [*headings.values(), *(it for frames in _by_place(lines).values() for it in frames)]

    def place(self, source: Source) -> str:
        """The name that its files start from. Of x.jpg and x.png, the second keeps its suffix."""
        stem = os.path.splitext(source.relative)[0]
        is_picture = source.kind is Kind.PICTURE
        is_first = is_picture and self._owners.setdefault(stem, source.relative) == source.relative
        return stem if is_first else source.relative

    def _files(self, stored: Stored) -> list[Path]:
        names = (Path(str(name)) for name in stored.content)
        return [self._path / name for name in names if not name.anchor and ".." not in name.parts]

    def _refuse_namesake(self, source: Source, file: Path) -> None:
        """This job cannot make again what came from another file of the same name."""
        if not self._job.guard.overwrite:
            remedy = "choose another folder, or add --overwrite"
            raise InputError(f"was made from another file than {source.name}; {remedy}", file)

    def write(self, frame: Frame, prepared: dict[str, bytes]) -> None:
        """The guard is asked only now, since a person may be correcting labels as the job runs."""
        source, guard = frame.source, self._job.guard
        files = {self._path / name: content for name, content in prepared.items()}
        # An earlier run may have found more, or had more frames.
        for stored in self._earlier.pop(self.place(source), []) if frame.number == 0 else ():
            for file in filter(guard.is_ours, set(self._files(stored)) - set(files)):
                guard.refuse_input(file)
                file.unlink()
        for file, content in files.items():
            guard.refuse_input(file)
            if os.path.exists(file) and not (guard.overwrite or guard.is_ours(file)):
                self._kept += file.read_bytes() != content
                continue
            clear = file.parent not in self._cleared
            with staged_files(file, replaceable=not source.live, clear=clear) as stage:
                stage.write_bytes(content)
            self._cleared.add(file.parent)
        self._note(source, frame.number, list(prepared))

    def _note(self, source: Source, frame: int, content: list[Any]) -> None:
        if not source.live:
            super()._note(source, frame, content)

    def close(self) -> None:
        if self._kept:
            kept = "kept files that were edited or are not ours, of which %d differ from this run's"
            log.warning(f"%s: {kept}; --overwrite replaces them", self._path, self._kept)


class LabelFolder(Folder):
    def prepare(self, frame: Frame, pixels: Pixels, found: Detections) -> dict[str, bytes]:
        source, place = frame.source, self.place(frame.source)
        if not frame.timing and place == source.relative and os.path.splitext(place)[1]:
            log.warning(
                "%s has a namesake, so gets %s.txt, which Darknet ignores", source.name, place
            )
        ending = f"-frames/{frame.number:06}.txt" if frame.timing else ".txt"
        return {place + ending: label_text(found).encode()}


@cache
def class_folders(names: tuple[str, ...]) -> list[str]:
    """A class whose name cannot be a folder's on every system, or is another's, adds its number."""
    plain = [_NOT_IN_A_NAME.sub("_", name[:50]) or "_" for name in names]
    uses = Counter(map(str.casefold, plain))
    return [
        folder if folder == name and uses[folder.casefold()] == 1 else f"{folder}#{class_id}"
        for class_id, (name, folder) in enumerate(zip(names, plain, strict=True))
    ]


class Crops(Folder):
    def prepare(self, frame: Frame, pixels: Pixels, found: Detections) -> dict[str, bytes]:
        stem = self.place(frame.source) + (f"-{frame.number:06}" if frame.timing else "")
        folders, files = class_folders(found.names), {}
        corners = np.hstack([np.floor(found.boxes[:, :2]), np.ceil(found.boxes[:, 2:])]).astype(int)
        for row, (x0, y0, x1, y1) in enumerate(corners):
            if x1 > x0 and y1 > y0:
                Image.fromarray(pixels[y0:y1, x0:x1]).save(encoded := io.BytesIO(), **JPEG)
                files[f"{folders[found.class_ids[row]]}/{stem}-{row}.jpg"] = encoded.getvalue()
        return files
