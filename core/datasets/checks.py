"""From labels as they were written to checked records. Every format passes through here."""

import logging
import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags

from ..media.images import image_size, opened_picture
from ..support.errors import InputError
from ..support.progress import progress
from ..support.size import Size
from .classes import list_some, match_classes, name_key
from .listing import Box, Entry, Listing
from .problems import Problems
from .record import Dataset, LabelledImage, Place

MOST_CLASSES = 100_000
# Labels are rounded, so an overhang of less than this many pixels is not worth a mention.
_ROUNDING = 0.05
# A side of this many pixels or fewer may be nothing at all in float32.
_THINNEST = 0.01
# A box that ends this near the origin was not measured in pixels.
_FRACTIONS = 1.5

Corners = tuple[float, float, float, float]

log = logging.getLogger(__name__)


def check(listing: Listing, source: Path, split: str | None, problems: Problems) -> Dataset:
    checker = _Checker(listing.names, problems)
    images, files, unlabelled = [], dict.fromkeys(listing.files), []
    for entry in progress(listing.entries, "checking labels", unit=" images"):
        try:
            images.append(checker.record(entry))
        except InputError as error:
            problems.keep(error)
        if entry.label_file:
            files[entry.label_file] = None
        else:
            unlabelled.append(os.path.basename(entry.image))
    problems.raise_any()
    where = f" in split {split}" if split else ""
    if not images:
        raise InputError(f"found no images{where}", source)
    if len(unlabelled) == len(images):
        raise InputError(
            f"found {len(images)} images{where} but no labels; expected a .txt or .xml file for "
            "each, beside it or in a parallel labels folder, or a COCO .json",
            source,
        )
    if unlabelled:
        log.warning("images with no label file count as empty: %s", list_some(unlabelled, 3))
    dataset = Dataset(
        tuple(images),
        tuple(checker.names) or None,
        source,
        listing.format,
        split,
        checker.dropped,
        checker.clipped,
        category_ids=listing.category_ids,
        first_use=checker.first_use,
        files=tuple(files),
    )
    return _in_name_order(dataset) if checker.names and not listing.names else dataset


def _in_name_order(dataset: Dataset) -> Dataset:
    """So that class ids do not depend on which file was read first."""
    return replace(match_classes(dataset, sorted(dataset.names or ())), numbered=False)


class _Checker:
    def __init__(self, names: tuple[str, ...] | None, problems: Problems) -> None:
        self.names = list(names or ())
        self.first_use: dict[int, Place] = {}
        self.dropped = self.clipped = 0
        self._classes = len(names) if names else MOST_CLASSES
        self._ids = {name_key(name): class_id for class_id, name in enumerate(self.names)}
        self._ids.update({name: class_id for class_id, name in enumerate(self.names)})
        self._problems = problems

    def record(self, entry: Entry) -> LabelledImage:
        size = image_size(entry.image)
        turn = _turn_upright(entry, size)
        file = entry.label_file or entry.image
        boxes, class_ids, difficult, crowd, areas = [], [], [], [], []
        for box in entry.boxes:
            try:
                class_id = self._class_id(box.label)
                corners = self._inside(_in_pixels(box, entry, size, turn), size, box)
            except ValueError as error:
                self._problems.add(str(error), file, box.line)
                continue
            if corners:
                if class_id not in self.first_use:
                    self.first_use[class_id] = Place(file, box.line)
                boxes.append(corners)
                class_ids.append(class_id)
                difficult.append(box.difficult)
                crowd.append(box.crowd)
                areas.append(box.area or (corners[2] - corners[0]) * (corners[3] - corners[1]))
        return LabelledImage(
            entry.image,
            size,
            np.array(boxes, np.float32) if boxes else np.zeros((0, 4), np.float32),
            np.array(class_ids, np.int32),
            np.array(difficult, bool),
            np.array(crowd, bool),
            np.array(areas, np.float32),
            entry.image_id,
        )

    def _class_id(self, label: int | str) -> int:
        if isinstance(label, int):
            if not 0 <= label < self._classes:
                known = f"the data has {len(self.names)} names, so " if self.names else ""
                raise ValueError(
                    f"class {label} is out of range; {known}expected 0 to {self._classes - 1}"
                )
            return label
        if label not in self._ids:
            self._ids[label] = self._ids.setdefault(name_key(label), len(self.names))
            if self._ids[label] == len(self.names):
                self.names.append(label)
        return self._ids[label]

    def _inside(self, corners: Corners, size: Size, box: Box) -> Corners | None:
        x0, y0, x1, y1 = corners
        width, height = size
        if x0 >= 0 and y0 >= 0 and x0 + _THINNEST < x1 <= width and y0 + _THINNEST < y1 <= height:
            return corners
        if not all(map(math.isfinite, corners)):
            raise ValueError(f"{box.title} has a value that is not a finite number")
        if x1 < x0 or y1 < y0:
            raise ValueError(f"{box.title} has swapped corners: its width or height is negative")
        if x0 > width or y0 > height or x1 < 0 or y1 < 0:
            raise ValueError(f"{box.title} lies wholly outside its {size} image")
        cut = (max(x0, 0), max(y0, 0), min(x1, width), min(y1, height))
        if min(cut[2] - cut[0], cut[3] - cut[1]) <= _THINNEST:
            self.dropped += 1
            return None
        self.clipped += max(-x0, -y0, x1 - width, y1 - height) > _ROUNDING
        return cut


def _in_pixels(box: Box, entry: Entry, size: Size, turn: int | None) -> Corners:
    x0, y0, x1, y1 = box.corners
    width, height = size
    if entry.in_fractions:
        return x0 * width, y0 * height, x1 * width, y1 * height
    if 0 < x1 < _FRACTIONS and 0 < y1 < _FRACTIONS and (x1 % 1 or y1 % 1):
        raise ValueError(f"{box.title} seems to be in fractions of the image; expected pixels")
    if turn is None:
        return box.corners
    x0, y0, x1, y1 = y0, x0, y1, x1
    if turn in (6, 7):
        x0, x1 = width - x1, width - x0
    if turn in (7, 8):
        y0, y1 = height - y1, height - y0
    return x0, y0, x1, y1


def _turn_upright(entry: Entry, size: Size) -> int | None:
    """The picture's EXIF orientation, if its labels are for the unturned pixels."""
    stated = entry.stated_size
    if stated is None or stated == size or min(stated) <= 0:
        return None
    if stated == size[::-1]:
        with opened_picture(entry.image) as picture:
            if (turn := picture.getexif().get(ExifTags.Base.Orientation)) in (5, 6, 7, 8):
                return int(turn)
    raise InputError(
        f"is for a {stated} image, but {entry.image} is {size}; "
        "restore the picture that was labelled, or correct the size and the boxes",
        entry.label_file,
    )
