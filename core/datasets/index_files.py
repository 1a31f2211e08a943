"""The files that say where a dataset's splits are: Darknet's .data, and Ultralytics' YAML."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from ..darknet.text import read_names
from ..media.images import IMAGE_SUFFIXES
from ..support.errors import InputError
from ..support.files import numbered_lines, read_text
from .annotations import AnnotationSet, ClassList, Split, Splits
from .folder_layouts import file_split, folder_splits
from .folders import (
    IMAGE_FOLDERS,
    Inventory,
    children_named,
    files_in,
    is_named,
    names_in,
    subfolders,
)
from .joining import joined
from .lists import is_blank
from .names import YAML_SUFFIXES, class_count, read_yaml, yaml_classes
from .paths import PathFinder
from .problems import Problems
from .recognise import DARKNET
from .splits import is_split_folder, split_kind

INDEX_SUFFIXES = (".data", *YAML_SUFFIXES)


def index_splits(file: Path) -> Splits:
    return _data_splits(file) if file.suffix.lower() == ".data" else _yaml_splits(file)


def _data_splits(file: Path) -> Splits:
    settings: dict[str, tuple[str, int]] = {}
    for number, line in numbered_lines(read_text(file, "a Darknet .data file")):
        if match := re.fullmatch(r"(\w+)\s*[=:]\s*(\S.*)", re.split(r"\s#", line)[0]):
            key, value = match[1].lower(), match[2].strip()
            if settings.setdefault(key, (value, number))[0] != value:
                raise InputError(f"{key} is also set on line {settings[key][1]}", file, number)
    finder = PathFinder(file)

    def classes() -> ClassList:
        count = None
        if "classes" in settings:
            count = class_count(settings["classes"][0], "classes", file, settings["classes"][1])
        if "names" not in settings:
            return ClassList(None, (str(file),), count)
        names = _locate(file, finder, "names", *settings["names"])
        return ClassList(read_names(names, count, f"{file} states"), (str(names), str(file)), count)

    targets = {key: [setting] for key, setting in settings.items() if is_split_folder(key)}
    return _splits(file, finder, classes, targets)


def _yaml_splits(file: Path) -> Splits:
    settings = read_yaml(file)
    root = settings.get("path")
    found = PathFinder(file).find(root) if isinstance(root, str) else None
    targets = {
        key: [(str(target), None) for target in (value if isinstance(value, list) else [value])]
        for key, value in settings.items()
        if is_split_folder(key) and value and value not in ("null", "~")
    }
    finder = PathFinder(file, [file.parent, found or file.parent])
    return _splits(file, finder, partial(yaml_classes, settings, file), targets)


def _locate(file: Path, finder: PathFinder, key: str, written: str, line: int | None) -> Path:
    if found := finder.find(written, line):
        return found
    holders = (file.parent, *children_named(file.parent, *IMAGE_FOLDERS))
    folders = (it for holder in holders for it in subfolders(holder) if is_split_folder(it.name))
    alike = [folder for folder in folders if split_kind(folder.name) == split_kind(key)]
    if is_named(Path(written), *IMAGE_FOLDERS) and not alike:
        alike = [folder for folder in holders[1:] if files_in(folder, IMAGE_SUFFIXES)]
    remedy = f"correct it, or give --data {alike[0]}" if alike else "correct it"
    raise InputError(f"{key} is {written:.200}, which does not exist; {remedy}", file, line)


def _splits(
    file: Path,
    finder: PathFinder,
    classes: Callable[[], ClassList],
    targets: Mapping[str, Sequence[tuple[str, int | None]]],
) -> Splits:
    """A setting that leads nowhere is refused only when its split is read."""

    def paths(key: str) -> list[Path]:
        return [_locate(file, finder, key, *target) for target in targets[key]]

    def known(key: str) -> list[Path]:
        try:
            return paths(key) if key in targets else []
        except InputError:
            return []

    def read(key: str, problems: Problems) -> AnnotationSet:
        parts = [_target_split(path, classes()) for path in paths(key)]
        found = joined(parts, keep_unlabelled=True).read(problems)
        notes = found.notes
        if key != "train" and paths(key) == known("train"):
            notes += (f"{key} is the same as train, so these are the training images",)
        return found._replace(files=(*found.files, str(file)), notes=notes)

    def split(key: str) -> Split:
        found = known(key)
        blank = (not names_in(path) if path.is_dir() else is_blank(path) for path in found)
        return Split(partial(read, key), tuple(map(str, found)), bool(found) and all(blank))

    return {key: split(key) for key in targets}


def _target_split(path: Path, classes: ClassList) -> Split:
    if not path.is_dir():
        return file_split(path, classes)
    return joined(list(folder_splits(Inventory(path), classes, DARKNET).values()))
