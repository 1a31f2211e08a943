"""Darknet label files, for a person to correct. One that exists may have been, so it stays."""

import logging
import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from ..detection.result import Detections
from ..support.outputs import write_whole
from .sources import Kind, Source
from .writer import Frame, Writer

log = logging.getLogger(__name__)


def label_text(found: Detections) -> str:
    """`class cx cy width height`, in fractions of the picture. A box of no area is left out."""
    corners = found.boxes / np.tile(found.image_size, 2)
    low, high = corners[:, :2], corners[:, 2:]
    rows = np.hstack([(low + high) / 2, high - low]).round(6).tolist()
    return "".join(
        f"{class_id} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
        for class_id, (x, y, width, height) in zip(found.class_ids.tolist(), rows, strict=True)
        if width > 0 and height > 0
    )


class Labels(Writer):
    def __init__(self, folder: Path, sources: Sequence[Source], overwrite: bool = False) -> None:
        self._folder, self._overwrite = folder, overwrite
        self._held: dict[Source, int] = {}
        self._kept = 0
        self._owners: dict[str, str] = {}  # of each name without its suffix
        for source in sources:
            if source.kind is Kind.PICTURE:
                owner = self._owners.setdefault(_stem(source), source.relative)
                if owner != source.relative:
                    log.warning(
                        "%s: the usual name of its label file goes to %s, so it gets %s",
                        *(source.path, owner, self.path(source)),
                    )

    def path(self, source: Source, frame: int = 0) -> Path:
        if source.kind is not Kind.PICTURE:
            return self._folder / f"{source.relative}-frames" / f"{frame:06}.txt"
        alone = self._owners[_stem(source)] == source.relative
        return self._folder / f"{_stem(source) if alone else source.relative}.txt"

    def _frames(self, source: Source) -> Iterator[int]:
        return iter([0]) if source.kind is Kind.PICTURE else count()

    def resume(self, sources: Sequence[Source]) -> None:
        for source in sources:
            absent = (n for n in self._frames(source) if not self.path(source, n).exists())
            self._held[source] = next(absent, 1)

    def held(self, source: Source) -> int:
        return self._held.get(source, 0)

    def write(self, frame: Frame, prepared: Detections) -> None:
        path, text = self.path(frame.source, frame.number), label_text(prepared)
        if self._overwrite or not path.exists():
            write_whole(path, text)
        elif path.read_bytes() != text.encode():
            self._kept += 1

    def close(self, finished: bool) -> None:
        if self._kept:
            log.warning(
                "%s: kept the label files that were there, of which %d differ from this run's; "
                "--overwrite replaces them",
                *(self._folder, self._kept),
            )


def _stem(source: Source) -> str:
    return os.path.splitext(source.relative)[0]
