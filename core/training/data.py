"""Which pictures a run learns from, and which it is judged on."""

import hashlib
import logging
import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..darknet.text import placeholder_names, read_names
from ..datasets.classes import match_classes
from ..datasets.read import find_splits, read_dataset
from ..datasets.record import Dataset
from ..datasets.splits import find_split, split_kind
from ..support.errors import InputError
from ..support.files import PathName

log = logging.getLogger(__name__)

Names = PathName | tuple[str, ...]
DEFAULT_HOLD_OUT = 0.1
_MOST_HELD_OUT = 500
_LEAST_HELD_OUT = 5
_MOST_UNNAMED_CLASSES = 10_000


class DataOptions(NamedTuple):
    data: str
    split: str | None = None
    val_data: str | None = None
    val_split: str | None = None
    hold_out: float | None = None


class TrainingData(NamedTuple):
    training: Dataset
    validation: Dataset | None
    names: tuple[str, ...]

    @property
    def fingerprint(self) -> str:
        """Changes with the labels, and not with the folder that they lie in."""
        digest = hashlib.sha256()
        for image in (*self.training.images, *(self.validation.images if self.validation else ())):
            digest.update(image.boxes.tobytes() + image.class_ids.tobytes())
        return digest.hexdigest()


def class_names(
    dataset: Dataset, given: Names | None, model_names: tuple[str, ...]
) -> tuple[str, ...]:
    """The given names, else the data's. Bare numbers take the model's names if they are as many."""
    if given is not None:
        return given if isinstance(given, tuple) else read_names(given)
    if dataset.names is not None:
        return model_names if sorted(model_names) == sorted(dataset.names) else dataset.names
    if dataset.classes > _MOST_UNNAMED_CLASSES:
        raise InputError(
            f"class {dataset.classes - 1} is past the limit of {_MOST_UNNAMED_CLASSES} classes; "
            "number them from 0",
            *dataset.first_use[dataset.classes - 1],
        )
    if dataset.classes == len(model_names):
        return model_names
    log.info("note: the data does not name its classes; --names would")
    return placeholder_names(dataset.classes)


def _shared_pictures(first: Dataset, second: Dataset) -> int:
    paths = [{os.path.realpath(image.path) for image in it.images} for it in (first, second)]
    return len(paths[0] & paths[1])


def _own_validation(options: DataOptions, training: Dataset) -> Dataset | None:
    """The data's validation split, unless it is being trained on. Never its test split."""
    split = find_split(find_splits(options.data), "val")
    if split is None or split_kind(training.split or "") in ("val", "trainval"):
        return None
    validation = read_dataset(options.data, split, purpose="eval")
    if shared := _shared_pictures(training, validation):
        log.info("note: split %s is not used, as %d of its pictures are trained on", split, shared)
        return None
    return validation


def _hold_out(dataset: Dataset, share: float | None) -> tuple[Dataset, Dataset | None]:
    count = min(round(len(dataset) * (share or 0)), len(dataset) - 1)
    if share is None:
        count = min(round(len(dataset) * DEFAULT_HOLD_OUT), _MOST_HELD_OUT)
        count = count if count >= _LEAST_HELD_OUT else 0
    # Not the run's seed, so that runs can be compared.
    order = np.random.default_rng(0).permutation(len(dataset))
    # A class must not vanish from training, so its first picture stays.
    staying = {int(c): index for index in order for c in dataset.images[index].class_ids}
    held = set(order[~np.isin(order, list(staying.values()))][:count].tolist())
    if not any(dataset.images[index].counted.any() for index in held):
        log.info("note: nothing is held out for validation, so the last checkpoint counts as best")
        return dataset, None
    log.info("%d of them are held out for validation (--hold-out)", len(held))
    training, validation = (
        tuple(image for index, image in enumerate(dataset.images) if (index in held) == is_held)
        for is_held in (False, True)
    )
    return replace(dataset, images=training), replace(dataset, images=validation)


def read_training_data(
    options: DataOptions, given_names: Names | None, model_names: tuple[str, ...]
) -> TrainingData:
    is_given = options.val_data is not None or options.val_split is not None
    if is_given and options.hold_out is not None:
        raise InputError("give either --hold-out, or --val-data and --val-split")
    training = read_dataset(options.data, options.split)
    if all(image.crowd.all() for image in training.images):
        raise InputError("has no boxes to learn from; label some objects", options.data)
    names = class_names(training, given_names, model_names)
    training, validation = match_classes(training, names), None
    if is_given:
        path = options.val_data or options.data
        validation = read_dataset(path, options.val_split, purpose="eval")
        if shared := _shared_pictures(training, validation):
            log.warning("note: %d validation pictures are trained on, which flatters AP", shared)
    elif options.hold_out is None:
        validation = _own_validation(options, training)
    if validation is None:
        return TrainingData(*_hold_out(training, options.hold_out), names)
    return TrainingData(training, match_classes(validation, names), names)
