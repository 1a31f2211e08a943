"""The class names that lie around labels. All lists of them must agree."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..darknet.text import read_names
from ..support.errors import InputError
from ..support.files import read_text
from .annotations import ClassList
from .classes import name_key
from .folders import children_named, enclosing_folders, files_in

YAML_SUFFIXES = (".yaml", ".yml")
# Labelling tools write these, so they describe the labels beside them.
_TOOLS_FILES = ("classes.txt", "_darknet.labels", "_classes.txt")
_DARKNETS_FILES = ("coco.names", "voc.names", "openimages.names", "9k.names")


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


def class_count(written: object, key: str, file: Path, line: int | None = None) -> int:
    text = written.strip(" \t,;\"'") if isinstance(written, str) else ""
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise InputError(f"expected `{key}` as a whole number from 1 up", file, line)
    return int(text)


def yaml_classes(settings: dict[str, Any], file: Path) -> ClassList:
    count = class_count(settings["nc"], "nc", file) if settings.get("nc") else None
    stated = ClassList(None, (str(file),), count, "kpt_shape" in settings)
    if not (names := settings.get("names")):
        return stated
    if isinstance(names, dict):
        names = [names.get(str(class_id)) for class_id in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError("expected `names` as a list, or numbered from 0 without a gap", file)
    if count not in (None, len(names)):
        raise InputError(f"nc is {count}, but there are {len(names)} names; correct one", file)
    return stated._replace(names=tuple(name.strip() for name in names))


def dataset_yamls(folder: Path) -> list[Path]:
    """Other programs' settings may lie in the same folder, and need not even parse."""
    return [file for file in files_in(folder, YAML_SUFFIXES) if _has_names_key(file)]


def _has_names_key(file: Path) -> bool:
    with file.open("rb") as opened:
        return b"names:" in opened.read(1 << 16).replace(b"\0", b"").lower()


def find_classes(home: Path, label_files: Iterable[str], stated: ClassList) -> ClassList:
    """What is `stated`, or else listed in any folder from those of the labels up to `home`."""
    folders = dict.fromkeys(enclosing_folders(home))
    for folder in map(Path, dict.fromkeys(map(os.path.dirname, label_files))):
        between = [it for it in folder.parents if it.is_relative_to(home)]
        folders.update(dict.fromkeys([*enclosing_folders(folder), *between]))
    files = [file for folder in folders for file in children_named(folder, *_TOOLS_FILES)]
    found = [stated]
    if not stated.names:
        yamls = [file for folder in folders for file in dataset_yamls(folder)]
        found += [yaml_classes(read_yaml(file), file) for file in yamls]
        named = [file for folder in folders for file in files_in(folder, [".names"])]
        files += [file for file in named if file.name not in _DARKNETS_FILES]
        files = files or ([] if yamls else named)
    files = [file for file in files if str(file) not in stated.files]
    count = None if stated.names else stated.stated_count
    owner = f"{stated.files[0]} states" if count else ""
    found += [ClassList(read_names(file, count, owner), (str(file),)) for file in files]
    return agreed(found)


def agreed(lists: Iterable[ClassList]) -> ClassList:
    """One list may stop short of another, as a labelling tool's grows while the work goes on."""
    found = list(lists)
    longest = max(found, key=lambda one: len(one.names or ()))
    keys = list(map(name_key, longest.names or ()))
    for other in found:
        for class_id, name in enumerate(other.names or ()):
            if longest.names and name_key(name) != keys[class_id]:
                raise InputError(
                    f"two lists of names: class {class_id} is {longest.names[class_id]!r} here and "
                    f"{name!r} in {other.files[0]}; remove the wrong one, or make them agree",
                    longest.files[0],
                )
    counted = next((one for one in found if one.names and one.stated_count), longest)
    return ClassList(
        counted.names,
        tuple(dict.fromkeys(file for one in (counted, *found) for file in one.files)),
        found[0].stated_count,
        any(one.has_keypoints for one in found),
    )
