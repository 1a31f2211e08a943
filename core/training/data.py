"""Which pictures a run learns from, and which it is validated on."""

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..darknet.stock import COCO_NAMES
from ..darknet.text import placeholder_names
from ..datasets.classes import list_some, map_classes, match_classes
from ..datasets.read import find_splits, read_dataset
from ..datasets.record import Dataset
from ..datasets.splits import Purpose, find_split, split_kind
from ..evaluation.held_out import Sides, picture_fingerprints
from ..support.errors import InputError
from ..support.tables import format_table
from .holdout import hold_out, hold_out_by_position

log = logging.getLogger(__name__)

_MOST_UNNAMED_CLASSES = 10_000
_MOST_CLASSES_SHOWN = 100
_MOST_SAMPLED = 100


class DataOptions(NamedTuple):
    data: str
    split: str | None = None
    val_data: str | None = None
    val_split: str | None = None
    hold_out: float | None = None
    stored_pixels: bool = False

    def read(self, path: str, split: str | None, purpose: Purpose) -> Dataset:
        return read_dataset(path, split, purpose=purpose, stored_pixels=self.stored_pixels)


class TrainingData(NamedTuple):
    training: Dataset
    validation: Dataset | None
    names: tuple[str, ...]
    sides: Sides

    @property
    def label_checksum(self) -> str:
        """Changes with the labels, and not with the folder that they lie in."""
        digest = hashlib.sha256()
        for image in (*self.training.images, *(self.validation.images if self.validation else ())):
            digest.update(image.boxes.tobytes() + image.class_ids.tobytes())
        return digest.hexdigest()

    def training_sample(self) -> Dataset | None:
        """What is scored where nothing is held out."""
        labelled = [image for image in self.training.images if image.counted.any()]
        chosen = labelled[:: len(labelled) // _MOST_SAMPLED + 1]
        return replace(self.training, images=tuple(chosen)) if chosen else None

    def box_counts(self, part: Dataset) -> list[int]:
        """For each class."""
        class_ids = np.concatenate([image.class_ids[~image.crowd] for image in part.images])
        return list(np.bincount(class_ids, minlength=len(self.names)).tolist())

    def summary(self) -> str:
        parts = {"training": self.training, "validation": self.validation}
        columns = {title: self.box_counts(part) for title, part in parts.items() if part}
        rows = list(zip(range(len(self.names)), self.names, *columns.values(), strict=True))
        pictures = ("", "(pictures)", *(len(part) for part in parts.values() if part))
        titles = ["id", "class", *(f"{title} boxes" for title in columns)]
        table = format_table(titles, [*rows[:_MOST_CLASSES_SHOWN], pictures], right=(0, 2, 3))
        unshown = len(rows) - _MOST_CLASSES_SHOWN
        return table + (f"\nand {unshown} more classes" if unshown > 0 else "")


def class_names(
    dataset: Dataset, model_names: tuple[str, ...], is_trained: bool
) -> tuple[str, ...]:
    """The data's names. Where they are just the model's, its own order and spelling stay."""
    is_named = model_names != placeholder_names(len(model_names))
    if dataset.names is not None:
        rows = map_classes(dataset.names, model_names)
        is_same = len(rows) == len(model_names) and set(rows) == set(range(len(rows)))
        if is_trained and is_same and not is_named and not dataset.numbered:
            match_classes(dataset, model_names)  # refuses, as in eval, if their order is a guess
        return model_names if is_same and is_named else dataset.names
    if dataset.classes > _MOST_UNNAMED_CLASSES:
        raise InputError(
            f"class {dataset.classes - 1} is past the limit of {_MOST_UNNAMED_CLASSES} classes; "
            "number them from 0",
            *dataset.first_use[dataset.classes - 1],
        )
    if dataset.classes == len(model_names):
        return model_names
    # Data may lack a model's last classes. A few numbers beside COCO's 80 are a task of their own.
    is_few = model_names == COCO_NAMES and 2 * dataset.classes <= len(model_names)
    if is_trained and dataset.classes < len(model_names) and not is_few:
        log.warning(
            "note: the data's class numbers are taken to be the model's, as in eval; if they mean "
            "other things, give --names"
        )
        return model_names
    log.info("note: the data does not name its classes, so they count as new; --names would")
    return placeholder_names(dataset.classes)


def _has_boxes(dataset: Dataset) -> bool:
    return any(image.counted.any() for image in dataset.images)


def _is_validation_given(options: DataOptions) -> bool:
    return options.val_data is not None or options.val_split is not None


def _read_validation(options: DataOptions, training: Dataset) -> Dataset | None:
    """What was given, else the data's validation split. Never its test split unasked."""
    if _is_validation_given(options):
        return options.read(options.val_data or options.data, options.val_split, "eval")
    split = find_split(find_splits(options.data), "val")
    is_trained_on = split_kind(training.split or "") in ("val", "trainval")
    if split is None or is_trained_on or options.hold_out is not None:
        return None
    return options.read(options.data, split, "eval")


def _without_copies(validation: Dataset, trained: frozenset[str]) -> tuple[Dataset, list[str]]:
    """Return the pictures that are left, and their fingerprints."""
    values = picture_fingerprints(validation)
    if copies := [it.path for it, v in zip(validation.images, values, strict=True) if v in trained]:
        log.warning(
            "note: %d of %d validation pictures are left out, as copies of training pictures: %s",
            len(copies),
            len(validation),
            list_some(copies, 3),
        )
    is_new = [value not in trained for value in values]
    return validation.subset(is_new), [value for value in values if value not in trained]


def _check_one_numbering(
    validation: Dataset, own_names: tuple[str, ...], names: tuple[str, ...]
) -> None:
    if map_classes(own_names, names) != list(range(len(own_names))):
        raise InputError(
            f"does not name its classes, so their numbers may be the training data's "
            f"({list_some(own_names)}) or the model's ({list_some(names)}); put a classes.txt "
            "beside its labels",
            validation.source,
        )


def _part(dataset: Dataset, held: set[int]) -> tuple[Dataset, Dataset | None]:
    is_held = np.isin(np.arange(len(dataset)), list(held))
    if not _has_boxes(validation := dataset.subset(is_held)):
        return dataset, None
    return dataset.subset(~is_held), validation


def split_data(
    options: DataOptions, dataset: Dataset, names: tuple[str, ...], before: Sides
) -> TrainingData:
    """No picture that is in the training part, or was trained on `before`, is validated on."""
    own_names = dataset.names
    dataset, values = match_classes(dataset, names), picture_fingerprints(dataset)
    if (validation := _read_validation(options, dataset)) is not None:
        if validation.names is None and own_names:
            _check_one_numbering(validation, own_names, names)
        everything = before.trained.union(values)
        validation, held_values = _without_copies(match_classes(validation, names), everything)
        if _has_boxes(validation):
            return TrainingData(
                dataset, validation, names, Sides(everything, frozenset(held_values))
            )
        if _is_validation_given(options):
            raise InputError(
                "has no labelled picture that is not also trained on; give other validation data, "
                "or none to have some held out",
                validation.source,
            )
        log.info("note: split %s leaves no box to validate on, so it is not used", validation.split)
    held = hold_out(dataset.images, values, options.hold_out, before)
    training, validation = _part(dataset, held)
    held_out = frozenset(values[index] for index in held if validation)
    if validation:
        log.info("%d pictures are held out for validation (--hold-out)", len(validation))
    else:
        log.info("note: no picture is held out for validation; --hold-out or --val-data gives some")
    sides = Sides(before.trained.union(values) - held_out, held_out)
    return TrainingData(training, validation, names, sides)


def split_data_as_version_1(
    options: DataOptions, dataset: Dataset, names: tuple[str, ...]
) -> TrainingData:
    """A run's scores compare only while its pictures stay on their sides."""

    def paths(part: Dataset) -> set[str]:
        return {os.path.realpath(image.path) for image in part.images}

    training = match_classes(dataset, names)
    validation = _read_validation(options, training)
    if validation and (_is_validation_given(options) or not paths(training) & paths(validation)):
        validation = match_classes(validation, names)
    else:
        held = hold_out_by_position(training.images, options.hold_out)
        training, validation = _part(training, held)
    trained = frozenset(picture_fingerprints(training))
    scored: Sequence[str] = picture_fingerprints(validation) if validation else ()
    return TrainingData(training, validation, names, Sides(trained, frozenset(scored) - trained))


def read_training_set(options: DataOptions) -> Dataset:
    if _is_validation_given(options) and options.hold_out is not None:
        raise InputError("give either --hold-out, or --val-data and --val-split")
    if not 0 <= (options.hold_out or 0) < 1:
        raise InputError(f"hold-out is {options.hold_out:g}; expected a share from 0 to under 1")
    dataset = options.read(options.data, options.split, "train")
    if all(image.crowd.all() for image in dataset.images):
        raise InputError("has no boxes to learn from; label some objects", options.data)
    return dataset
