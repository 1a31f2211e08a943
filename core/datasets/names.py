"""The class names that lie around a folder or a list of labels."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from ..darknet.text import read_names
from ..support.errors import InputError
from ..support.files import read_text
from .paths import IMAGE_FOLDERS, child_named, files_in, is_named
from .splits import is_split_folder

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "_classes.txt")
# Folders that are a part of a dataset, so that its names may lie above them.
_INNER_FOLDERS = (*IMAGE_FOLDERS, "labels", "annotations", "obj")

log = logging.getLogger(__name__)


class Names(NamedTuple):
    names: tuple[str, ...] | None = None
    files: tuple[str, ...] = ()


def read_yaml(file: Path) -> dict[str, Any]:
    """Every value stays text, so classes called `no` and `007` keep their names."""
    import yaml

    try:
        settings = yaml.load(read_text(file, "a dataset's YAML file"), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(f"not valid YAML: {error.problem}", file, line) from None
    except (yaml.YAMLError, RecursionError):
        raise InputError("not valid YAML", file) from None
    return {key.lower(): value for key, value in settings.items()} if type(settings) is dict else {}


def yaml_names(settings: dict[str, Any], file: Path) -> Names:
    names = settings.get("names")
    if not names:
        return Names(None, (str(file),))
    if isinstance(names, dict):
        names = [names.get(str(class_id)) for class_id in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError("expected `names` as a list, or numbered from 0 without a gap", file)
    return Names(tuple(name.strip() for name in names), (str(file),))


def dataset_yamls(folder: Path) -> list[Path]:
    """Other programs' settings may lie in the same folder, and need not even parse."""
    return [file for file in files_in(folder, YAML_SUFFIXES) if _has_names_key(file)]


def _has_names_key(file: Path) -> bool:
    with file.open("rb") as opened:
        return b"names:" in opened.read(1 << 16).lower()


def names_near(*folders: Path) -> Names:
    """Look in each folder, then above those that are plainly inside a dataset."""
    queue = list(dict.fromkeys(folders))
    seen = set(queue)
    for folder in queue:
        if (found := _names_in(folder)).names:
            return found
        inner = is_named(folder, *_INNER_FOLDERS) or is_split_folder(folder.name)
        if inner and folder.parent not in seen:
            seen.add(folder.parent)
            queue.append(folder.parent)
    return Names()


def _names_in(folder: Path) -> Names:
    if usual := child_named(folder, *_NAME_FILES):
        return Names(read_names(usual), (str(usual),))
    found = [yaml_names(read_yaml(file), file) for file in dataset_yamls(folder)] or [
        Names(read_names(file), (str(file),)) for file in files_in(folder, [".names"])
    ]
    if len({one.names for one in found}) > 1:
        log.warning("%s has several lists of names, so none is used; call one classes.txt", folder)
        return Names()
    return found[0] if found else Names()
