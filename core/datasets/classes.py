"""The one rule for whether two class names are the same, and what is built on it."""

import difflib
import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np

from ..darknet.text import placeholder_names
from ..support.errors import InputError
from .problems import Problems
from .record import Dataset
from .record import list_some as list_some

# Darknet's coco.names keeps Pascal VOC's words. Its other two differ from COCO's only by a space.
_SYNONYMS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}

log = logging.getLogger(__name__)


def name_key(name: str) -> str:
    """What is left of a name without its letter case, word separators and spelling."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    key = re.sub(r"(?<=\w)[\s_-]+(?=\w)", "", plain)
    return _SYNONYMS.get(key, key)


class ClassMatcher:
    """Finds a name among `names`: as it is spelt, since `a` and `A` may both be there, or alike."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._by_key: dict[str, list[int]] = {}
        for class_id, name in enumerate(names):
            self._by_key.setdefault(name_key(name), []).append(class_id)

    def find(self, name: str) -> list[int]:
        alike = self._by_key.get(name_key(name), [])
        return [class_id for class_id in alike if self.names[class_id] == name] or alike

    def hint(self, name: str) -> str:
        """What to tell someone who asked for a name that is not there."""
        close = difflib.get_close_matches(name, self.names, 1, 0.7)
        return f"did you mean {close[0]!r}?" if close else f"it has {list_some(self.names, 4)}"


def map_classes(data_names: Sequence[str], model_names: Sequence[str]) -> list[int | None]:
    """For each of the data's classes, the model's id for it; None unless exactly one fits.

    A model whose classes have no names is taken in order, if it has as many as the data.
    """
    if tuple(model_names) in (tuple(data_names), placeholder_names(len(data_names))):
        return list(range(len(data_names)))
    matches = map(ClassMatcher(model_names).find, data_names)
    return [found[0] if len(found) == 1 else None for found in matches]


def choose_classes(choices: str | int | Iterable[str | int], names: Sequence[str]) -> list[int]:
    """The ids, in rising order, of some names and class numbers. Commas may part them in a text."""
    matcher, chosen = ClassMatcher(names), set()
    listed = (
        choices if isinstance(choices, Iterable) and not isinstance(choices, str) else [choices]
    )
    for choice in listed:
        if isinstance(choice, str):
            parts = [choice] if choice in names else choice.replace("，", ",").split(",")
            for part in filter(None, map(str.strip, parts)):
                if found := matcher.find(part):
                    chosen.update(found)
                elif re.fullmatch(r"-?\d{1,9}", part):
                    chosen.add(_class_number(int(part), names))
                else:
                    raise InputError(f"the model has no class {part!r}; {matcher.hint(part)}")
        else:
            chosen.add(_class_number(choice, names))
    if not chosen:
        raise InputError(f"no class is chosen; the model has {list_some(names)}")
    return sorted(chosen)


def _class_number(choice: object, names: Sequence[str]) -> int:
    if isinstance(choice, Integral) and type(choice) is not bool and 0 <= int(choice) < len(names):
        return int(choice)
    raise InputError(f"the model has no class {choice}; expected a name, or 0 to {len(names) - 1}")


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
    new_ids = map_classes(own, names)
    matcher, problems = ClassMatcher(names), Problems(dataset.source)
    for class_id, place in sorted(dataset.first_use.items()):
        if new_ids[class_id] is not None:
            continue
        name = own[class_id]
        if matches := matcher.find(name):
            problem = f"class {name!r} fits {len(matches)} of the model's names; make them differ"
        else:
            problem = (
                f"the model has no class {name!r} ({matcher.hint(name)}); "
                "check the model and the label, or rename the model's classes with --names"
            )
        problems.add(problem, *place)
    problems.raise_any()
    return [-1 if class_id is None else class_id for class_id in new_ids]
