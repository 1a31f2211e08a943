"""Giving a dataset's classes the numbers that a model has for them."""

import difflib
import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..darknet.text import placeholder_names
from ..support.errors import InputError
from .problems import Problems
from .record import Dataset

# Darknet's coco.names keeps Pascal VOC's words. Its other two differ from COCO's only by a space.
_SYNONYMS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}

log = logging.getLogger(__name__)


def name_key(name: str) -> str:
    """What is left of a name without its letter case, word separators and spelling."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    key = re.sub(r"(?<=\w)[\s_-]+(?=\w)", "", plain)
    return _SYNONYMS.get(key, key)


def list_some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def match_classes(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Return the data with the class ids of a model that has these `names`.

    The data may hold only some of the model's classes. A box of any other class is an error.
    """
    names = tuple(names)
    if dataset.names == names:
        return dataset
    if dataset.names is None:
        _check_range(dataset, len(names))
        return replace(dataset, names=names)
    if names == placeholder_names(len(names)):
        return _match_by_order(dataset, len(names))
    new_ids = _ids_by_name(dataset, dataset.names, names)
    category_ids = None
    if dataset.category_ids:
        known = dict(zip(new_ids, dataset.category_ids, strict=True))
        category_ids = tuple(known.get(class_id) for class_id in range(len(names)))
    table = np.array(new_ids, np.int32)
    return replace(
        dataset,
        images=tuple(replace(image, class_ids=table[image.class_ids]) for image in dataset.images),
        names=names,
        numbered=True,
        category_ids=category_ids,
        first_use={new_ids[class_id]: place for class_id, place in dataset.first_use.items()},
    )


def _check_range(dataset: Dataset, classes: int) -> None:
    problems = Problems(dataset.source)
    for class_id, place in dataset.first_use.items():
        if class_id >= classes:
            problems.add(
                f"class {class_id} is out of range; the model has classes 0 to {classes - 1}",
                *place,
            )
    problems.raise_any()


def _match_by_order(dataset: Dataset, classes: int) -> Dataset:
    if dataset.classes != classes or not (dataset.numbered or classes == 1):
        raise InputError(
            f"names its classes ({list_some(dataset.names or ())}), but the model's {classes} "
            "have no names to match them with; give --names, in the model's order",
            dataset.source,
        )
    log.warning("the model's classes have no names, so they are taken to be in the data's order")
    return dataset


def _ids_by_name(dataset: Dataset, own: Sequence[str], names: Sequence[str]) -> list[int]:
    """The model's id for each of the data's classes; -1 for one that it lacks and no box has."""
    by_key: dict[str, list[int]] = {}
    for class_id, name in enumerate(names):
        by_key.setdefault(name_key(name), []).append(class_id)
    problems, new_ids = Problems(dataset.source), []
    for class_id, name in enumerate(own):
        alike = by_key.get(name_key(name), [])
        matches = [match for match in alike if names[match] == name] or alike
        new_ids.append(matches[0] if len(matches) == 1 else -1)
        if len(matches) == 1 or class_id not in dataset.first_use:
            continue
        if matches:
            problem = f"class {name!r} fits {len(matches)} of the model's names; make them differ"
        else:
            close = difflib.get_close_matches(name, names, 1, 0.75)
            hint = f"the nearest is {close[0]!r}" if close else f"it has {list_some(names, 4)}"
            problem = (
                f"the model has no class {name!r} ({hint}); "
                "check the model and the label, or rename the model's classes with --names"
            )
        problems.add(problem, *dataset.first_use[class_id])
    problems.raise_any()
    return new_ids
