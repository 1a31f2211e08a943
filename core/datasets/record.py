"""The one form that labelled data takes, whatever format it came in."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..support.size import Size


def list_some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


@dataclass(frozen=True, eq=False, slots=True)
class LabelledImage:
    path: str
    size: Size  # upright, as `load_pixels` gives the picture
    boxes: NDArray[np.float32]  # [n, 4]: x0, y0, x1, y1 in its pixels, inside it and never empty
    class_ids: NDArray[np.int32]
    difficult: NDArray[np.bool_]  # VOC's flag: neither finding nor missing it counts
    crowd: NDArray[np.bool_]  # COCO's flag: a region of many objects, not one object
    areas: NDArray[np.float32]  # the box's, unless COCO states its mask's
    image_id: int | str | None = None  # where the format has ids

    @property
    def counted(self) -> NDArray[np.bool_]:
        """Which boxes a detector is expected to find."""
        return ~(self.difficult | self.crowd)


class Place(NamedTuple):
    """Where a label stands, for messages."""

    file: str
    line: int | None = None


@dataclass(frozen=True)
class Unused:
    """All that lies under a dataset's folder and was not read."""

    pictures: tuple[str, ...] = ()  # without labels, or in no split
    label_files: tuple[str, ...] = ()  # without a picture that any split uses
    in_other_splits: int = 0  # pictures
    odd_splits: Mapping[str, int] = field(default_factory=dict)  # not train, val or test

    def note(self, source: Path) -> str | None:
        def some(files: Sequence[str]) -> str:
            inside = os.path.join(os.path.abspath(source if source.is_dir() else source.parent), "")
            return list_some([file.removeprefix(inside) for file in files], 3)

        parts = []
        if self.odd_splits:
            pictures = counted(sum(self.odd_splits.values()), "picture")
            parts.append(f"{pictures} in {list_some([*self.odd_splits])}, which --split all reads")
        if self.pictures:
            pictures = counted(len(self.pictures), "picture")
            parts.append(f"{pictures} without labels or in no split ({some(self.pictures)})")
        if self.label_files:
            files = counted(len(self.label_files), "label file")
            parts.append(f"{files} that no picture uses ({some(self.label_files)})")
        return f"left out {'; '.join(parts)}" if parts else None


@dataclass(frozen=True, eq=False)
class Dataset:
    images: tuple[LabelledImage, ...] = field(repr=False)
    names: tuple[str, ...] | None  # None where the labels are bare numbers
    source: Path
    format: str
    split: str | None = None
    dropped: int = 0  # boxes of no size
    clipped: int = 0  # boxes that overhung an edge
    numbered: bool = True  # False where we, not the data, put `names` in order
    category_ids: tuple[int | None, ...] | None = None  # COCO's own number for each class
    first_use: Mapping[int, Place] = field(default_factory=dict, repr=False)  # by class id
    files: tuple[str, ...] = field(default=(), repr=False)  # all that was read, bar the pictures
    outlines: int = 0  # polygons and oriented boxes, read as the boxes around them
    points_and_lines: int = 0  # left out
    respelt: Mapping[str, str] = field(default_factory=dict)  # names read as others of the data
    unlabelled: tuple[str, ...] = field(default=(), repr=False)  # taken for pictures of nothing
    turned: tuple[str, ...] = field(default=(), repr=False)  # by EXIF, with their boxes
    maybe_turned: tuple[str, ...] = field(default=(), repr=False)  # by EXIF, boxes as they were
    readers_notes: tuple[str, ...] = field(default=(), repr=False)
    unused: Unused = field(default=Unused(), repr=False)

    def __len__(self) -> int:
        return len(self.images)

    def subset(self, is_kept: Iterable[bool]) -> "Dataset":
        pairs = zip(self.images, is_kept, strict=True)
        return replace(self, images=tuple(image for image, keep in pairs if keep))

    @property
    def classes(self) -> int:
        return len(self.names) if self.names else max(self.first_use, default=-1) + 1

    @property
    def box_count(self) -> int:
        return sum(len(image.boxes) for image in self.images)

    def class_name(self, class_id: int) -> str:
        return self.names[class_id] if self.names else str(class_id)

    def changes(self) -> list[str]:
        """How the boxes differ from those that were written."""
        counts = {
            "of zero size dropped": self.dropped,
            "clipped to the image": self.clipped,
            "drawn around polygons": self.outlines,
            "points and lines left out": self.points_and_lines,
            "images turned by EXIF with their boxes": len(self.turned),
        }
        return [f"{count} {what}" for what, count in counts.items() if count]

    def summary(self) -> str:
        part = f", split {self.split}" if self.split else ""
        text = f"{self.source} ({self.format}{part}): {len(self)} images, {self.box_count} boxes"
        elsewhere = self.unused.in_other_splits
        rest = [f"{counted(elsewhere, 'image')} in other splits"] if elsewhere else []
        return "; ".join([text, *self.changes(), *rest])

    def notes(self) -> list[str]:
        """What was taken for granted. A well-formed dataset has none."""

        def some(paths: Sequence[str]) -> str:
            names = list_some([os.path.basename(path) for path in paths], 3)
            return f"{counted(len(paths), 'picture')} ({names})"

        notes = list(self.readers_notes)
        if self.unlabelled:
            notes.append(f"{some(self.unlabelled)} with no label file taken as empty")
        if self.maybe_turned:
            notes.append(
                f"EXIF turns {some(self.maybe_turned)}, and boxes are taken to fit the upright "
                "picture; if they were drawn on the stored pixels, add --stored-pixels"
            )
        if self.respelt:
            pairs = [f"{name!r} as {usual!r}" for name, usual in self.respelt.items()]
            notes.append(f"reading class {list_some(pairs, 3)}")
        return notes
