"""Labels are often kept twice, as a CSV beside its XML files. If they agree, they are one set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..support.errors import InputError
from .annotations import AnnotationSet, Rival, Split
from .checks import check
from .classes import name_key
from .problems import Problems
from .record import Dataset, LabelledImage

# Converters count pixels from 0 or from 1, and round their fractions.
_PIXELS, _FRACTION = 1.5, 0.001


def two_label_sets(first: object, second: object, place: str | Path) -> InputError:
    return InputError(
        f"has two sets of labels that differ, {first} and {second}; move one set away, or give "
        "--data a file or folder that holds only one",
        place,
    )


def with_rivals(split: Split, others: Sequence[Split], is_same_part: bool = False) -> Split:
    def read(problems: Problems) -> AnnotationSet:
        found = split.read(problems)
        rivals = (Rival(other.read, is_same_part) for other in others)
        files = (file for other in others for file in other.files)
        return found._replace(rivals=(*found.rivals, *rivals), files=(*found.files, *files))

    return split._replace(read=read)


def require_agreement(annotations: AnnotationSet, dataset: Dataset, stored_pixels: bool) -> None:
    mine = {image.path: image for image in dataset.images}
    for rival in annotations.rivals:
        try:
            found, other = _read_rival(rival, dataset, stored_pixels)
        except InputError as error:
            problem = f"has a second set of labels; move it away, or correct it: {error}"
            raise InputError(problem, dataset.source) from None
        theirs = {image.path: image for image in other.images}
        classes: set[tuple[int, int]] = set()
        for path in {**mine, **theirs} if rival.is_same_part else theirs:
            pairs = _paired_classes(mine.get(path), theirs.get(path))
            is_known = pairs is not None and pairs <= classes
            classes |= pairs or set()
            if pairs is None or not (is_known or _same_classes(classes, dataset, other)):
                raise two_label_sets(_source(annotations, path), _source(found, path), path)


def _source(annotations: AnnotationSet, picture: str) -> str:
    own = (one.label_file or "no file" for one in annotations.images if one.image == picture)
    return next(iter((*own, *annotations.files[:1])), "no file")


def _read_rival(
    rival: Rival, dataset: Dataset, stored_pixels: bool
) -> tuple[AnnotationSet, Dataset]:
    """Its labelled pictures, but for those that may belong to another split."""
    problems, own = Problems(dataset.source), {image.path for image in dataset.images}
    found, is_whole = rival.read(problems), rival.is_same_part or dataset.split is None
    kept = [it for it in found.images if it.label_file and (is_whole or it.image in own)]
    return found, check(found._replace(images=kept), dataset.source, None, problems, stored_pixels)


def _paired_classes(
    one: LabelledImage | None, other: LabelledImage | None
) -> set[tuple[int, int]] | None:
    """The class that each side gives to each box, if they have the same boxes."""
    if one is None or other is None:
        return None if any(len(it.boxes) for it in (one, other) if it) else set()
    # Some converters leave out difficult objects and crowds.
    is_all = len(one.boxes) == len(other.boxes)
    mine, theirs = (np.flatnonzero(it.counted | is_all) for it in (one, other))
    if len(mine) != len(theirs):
        return None
    tolerance, boxes = _PIXELS + _FRACTION * max(one.size), other.boxes[theirs]
    if np.abs(one.boxes[mine] - boxes).max(initial=0) > tolerance:  # perhaps in another order
        order = []
        for box in one.boxes[mine]:
            distances = np.abs(boxes - box).max(axis=1)
            order.append(nearest := distances.argmin())
            if distances[nearest] > tolerance:
                return None
            boxes[nearest] = np.inf
        theirs = theirs[order]
    return set(zip(one.class_ids[mine].tolist(), other.class_ids[theirs].tolist(), strict=True))


def _same_classes(pairs: set[tuple[int, int]], one: Dataset, other: Dataset) -> bool:
    if one.names and other.names:
        return all(name_key(one.names[a]) == name_key(other.names[b]) for a, b in pairs)
    if not one.names and not other.names:
        return all(a == b for a, b in pairs)
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
