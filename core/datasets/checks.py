"""From labels as they were written to checked records. Every format passes through here."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags

from ..media.images import exif_value, image_size, opened_picture
from ..support.errors import InputError
from ..support.progress import progress
from ..support.size import Size
from .annotations import AnnotationSet, Box, ClassList, Corners, ImageAnnotation, Labels
from .classes import match_classes, name_key
from .problems import Problems
from .record import Dataset, LabelledImage, Place

MOST_CLASSES = 100_000
# Labels are rounded, so an overhang of less than this many pixels is not worth a mention.
_ROUNDING = 0.05
# A side of this many pixels or fewer may be nothing at all in float32.
_THINNEST = 0.01
# A box that ends this near the origin was not measured in pixels.
_FRACTIONS = 1.5
# EXIF orientations, by what each does to a stored box on its way upright.
_SWAPS_AXES, _MIRRORS_X, _MIRRORS_Y = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)


def check(
    annotations: AnnotationSet,
    source: Path,
    split: str | None,
    problems: Problems,
    stored_pixels: bool,
) -> Dataset:
    checker, images = _Checker(annotations.classes, problems, stored_pixels), []
    for one in progress(annotations.images, "checking labels", unit=" images"):
        try:
            images.append(checker.record(one))
        except InputError as error:
            problems.keep(error)
    problems.raise_any()
    label_files = (one.label_file for one in annotations.images if one.label_file)
    dataset = Dataset(
        tuple(images),
        tuple(checker.names) or None,
        source,
        annotations.format,
        split,
        checker.dropped,
        checker.clipped,
        category_ids=annotations.category_ids,
        first_use=checker.first_use,
        files=tuple(dict.fromkeys([*annotations.files, *annotations.classes.files, *label_files])),
        outlines=checker.outlines,
        points_and_lines=checker.points_and_lines,
        readers_notes=annotations.notes,
        respelt=checker.respelt,
        unlabelled=tuple(one.image for one in annotations.images if not one.label_file),
        turned=tuple(checker.turned),
        maybe_turned=tuple(checker.maybe_turned),
    )
    return _in_name_order(dataset) if checker.names and not annotations.classes.names else dataset


def _in_name_order(dataset: Dataset) -> Dataset:
    """So that class ids do not depend on which file was read first."""
    return replace(match_classes(dataset, sorted(dataset.names or ())), numbered=False)


class _Checker:
    def __init__(self, classes: ClassList, problems: Problems, stored_pixels: bool) -> None:
        self.names = list(classes.names or ())
        self.first_use: dict[int, Place] = {}
        self.respelt: dict[str, str] = {}
        self.turned: list[str] = []
        self.maybe_turned: list[str] = []
        self.dropped = self.clipped = self.outlines = self.points_and_lines = 0
        self._classes = len(self.names) or classes.stated_count or MOST_CLASSES
        self._ids = {name: class_id for class_id, name in enumerate(self.names)}
        self._ids_by_key = {_key(name): class_id for name, class_id in self._ids.items()}
        self._problems, self._stored_pixels = problems, stored_pixels

    def record(self, one: ImageAnnotation) -> LabelledImage:
        size, orientation = _header(one.image)
        file, labels = one.label_file or one.image, one.labels
        if not isinstance(labels, Labels):
            labels = labels(file, self._problems)
        turn = self._turn(one, labels, size, orientation)
        boxes, class_ids, difficult, crowd, areas = [], [], [], [], []
        for box in labels.boxes:
            if box.drawn_as == "point or line":
                self.points_and_lines += 1
                continue
            self.outlines += box.drawn_as == "outline"
            try:
                class_id = self._class_id(box.label)
                corners = self._inside(_upright(box, labels.in_fractions, size, turn), size, box)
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
            one.image,
            size,
            np.array(boxes, np.float32) if boxes else np.zeros((0, 4), np.float32),
            np.array(class_ids, np.int32),
            np.array(difficult, bool),
            np.array(crowd, bool),
            np.array(areas, np.float32),
            one.image_id,
        )

    def _turn(self, one: ImageAnnotation, labels: Labels, size: Size, orientation: int) -> int:
        """The EXIF orientation that the boxes have yet to follow. A stated size can show it."""
        stated, is_stored = labels.stated_size, self._stored_pixels
        stored = Size(*size[::-1]) if orientation in _SWAPS_AXES else size
        if stated not in (None, size, stored):
            raise InputError(
                f"is for a {stated} image, but {one.image} is {size}; "
                "restore the picture that was labelled, or correct the size and the boxes",
                one.label_file,
            )
        if stated and stored != size:
            if is_stored and stated == size:
                raise InputError(
                    f"is for the upright {size} picture, but {one.image} is stored as {stored}; "
                    "drop --stored-pixels, or correct the size",
                    one.label_file,
                )
            is_stored = stated == stored
        if orientation != 1 and labels.boxes:
            (self.turned if is_stored else self.maybe_turned).append(one.image)
        return orientation if is_stored else 1

    def _class_id(self, label: int | str) -> int:
        if isinstance(label, int):
            if not 0 <= label < self._classes:
                known = f"the data has {len(self.names)} names, so " if self.names else ""
                raise ValueError(
                    f"class {label} is out of range; {known}expected 0 to {self._classes - 1}"
                )
            return label
        if label not in self._ids:
            self._ids[label] = self._ids_by_key.setdefault(_key(label), len(self.names))
            if self._ids[label] == len(self.names):
                self.names.append(label)
            else:
                self.respelt[label] = self.names[self._ids[label]]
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


def _key(name: str) -> str:
    """`Cat` is `cat`, but the letters `A` and `a` are two classes."""
    return name_key(name) if len(name) > 1 else name


def _header(path: str) -> tuple[Size, int]:
    """A picture's upright size, and its EXIF orientation."""
    with opened_picture(path) as picture:
        orientation = exif_value(picture, ExifTags.Base.Orientation)
        if not isinstance(orientation, int) or not 2 <= orientation <= 8:
            return Size(*picture.size), 1
    return image_size(path), orientation


def _upright(box: Box, in_fractions: bool, size: Size, turn: int) -> Corners:
    x0, y0, x1, y1 = box.corners
    width, height = size
    if turn in _SWAPS_AXES:
        x0, y0, x1, y1 = y0, x0, y1, x1
    if in_fractions:
        x0, y0, x1, y1 = x0 * width, y0 * height, x1 * width, y1 * height
    elif 0 < x1 < _FRACTIONS and 0 < y1 < _FRACTIONS and (x1 % 1 or y1 % 1):
        raise ValueError(f"{box.title} seems to be in fractions of the image; expected pixels")
    if turn in _MIRRORS_X:
        x0, x1 = width - x1, width - x0
    if turn in _MIRRORS_Y:
        y0, y1 = height - y1, height - y0
    return x0, y0, x1, y1
