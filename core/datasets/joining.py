"""Several parts of a dataset, read as one."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

from ..support.errors import InputError
from .agreement import two_label_sets
from .annotations import AnnotationSet, ImageAnnotation, Labels, Rival, Split
from .names import agreed
from .problems import Problems


def joined(splits: Sequence[Split], keep_unlabelled: bool = False) -> Split:
    """A part with no labels, as a test split often is, would pass for pictures of nothing."""
    if len(splits) == 1:
        return splits[0]
    files = tuple(file for split in splits for file in split.files)
    read = partial(_read_all, splits, keep_unlabelled)
    return Split(read, files, all(split.is_empty for split in splits))


def _content(one: ImageAnnotation) -> object:
    if isinstance(one.labels, Labels):
        return {(box.corners, box.label) for box in one.labels.boxes}
    return one.label_file


def _read_all(splits: Sequence[Split], keep_unlabelled: bool, problems: Problems) -> AnnotationSet:
    """A picture that is in two parts is taken once."""
    parts = [split.read(problems) for split in splits if not split.is_empty]
    labelled = [part for part in parts if any(one.label_file for one in part.images)] or parts
    parts = parts if keep_unlabelled else labelled
    if not parts:
        raise InputError("found no images", problems.source)
    if len(formats := sorted({part.format for part in labelled})) > 1:
        raise InputError(f"mixes {' with '.join(formats)}; give one part", problems.source)
    images: dict[str, ImageAnnotation] = {}
    for one in (one for part in parts for one in part.images):
        first = images.setdefault(one.image, one)
        if first.label_file != one.label_file and _content(first) != _content(one):
            raise two_label_sets(first.label_file, one.label_file, one.image)
    same_ids = len({part.category_ids for part in parts}) == 1
    return AnnotationSet(
        formats[0],
        list(images.values()),
        agreed(part.classes for part in parts),
        tuple(chain(*(part.files for part in parts), *(split.files for split in splits))),
        parts[0].category_ids if same_ids else None,
        tuple(folder for part in parts for folder in part.folders),
        tuple(note for part in parts for note in part.notes)[:1],
        tuple({Rival(rival.read): None for part in parts for rival in part.rivals}),
    )
