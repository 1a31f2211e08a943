"""The one form that labelled data takes, whatever format it came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..support.size import Size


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

    def __len__(self) -> int:
        return len(self.images)

    @property
    def classes(self) -> int:
        return len(self.names) if self.names else max(self.first_use, default=-1) + 1

    @property
    def box_count(self) -> int:
        return sum(len(image.boxes) for image in self.images)

    @property
    def inputs(self) -> list[str]:
        """Every file that an output must not replace."""
        return [str(self.source), *self.files, *(image.path for image in self.images)]

    def summary(self) -> str:
        part = f", split {self.split}" if self.split else ""
        text = f"{self.source} ({self.format}{part}): {len(self)} images, {self.box_count} boxes"
        if self.dropped:
            text += f"; {self.dropped} of zero size dropped"
        if self.clipped:
            text += f"; {self.clipped} clipped to the image"
        return text
