"""The usual names of a dataset's folders, and one look at all that they hold."""

import logging
import os
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ..media.folders import file_names_under
from ..media.images import IMAGE_SUFFIXES
from .splits import is_split_folder

IMAGE_FOLDERS = ("images", "JPEGImages")
LABEL_FOLDERS = ("annotations", "labels", "xmls", "xml")
_LABEL_SUFFIXES = (".txt", ".xml", ".json", ".csv", ".tsv", ".ndjson", ".record", ".tfrecord")
_INNER_FOLDERS = (*IMAGE_FOLDERS, *LABEL_FOLDERS, "obj", "ImageSets", "Main")

log = logging.getLogger(__name__)


def _visible(names: Iterable[str]) -> list[str]:
    """In order, without hidden files and macOS's shadow copies."""
    return sorted(name for name in names if not name.startswith((".", "__MACOSX")))


def names_in(folder: Path) -> list[str]:
    return _visible(os.listdir(folder)) if os.path.isdir(folder) else []


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    endings = tuple(suffixes)
    named = (folder / name for name in names_in(folder) if name.lower().endswith(endings))
    return [file for file in named if file.is_file()]


def subfolders(folder: Path) -> list[Path]:
    _, names, _ = next(os.walk(folder), (folder, [], []))
    return [folder / name for name in _visible(names)]


def children_named(folder: Path, *names: str) -> list[Path]:
    """Those of these that the folder has, in any usual letter case."""
    found = []
    for name in names:
        spellings = dict.fromkeys([name, name.lower(), name.capitalize(), name.upper()])
        found += [folder / it for it in spellings if os.path.exists(os.path.join(folder, it))][:1]
    return found


def is_named(folder: Path, *names: str) -> bool:
    return folder.name.lower() in map(str.lower, names)


def parallel_folders(folder: Path, own: Collection[str], other: Sequence[str]) -> list[Path]:
    """The folders that mirror this one: `a/labels/val` for `a/images/val`."""
    mirrors = [
        twin / folder.relative_to(step)
        for step in (folder, *folder.parents)
        if is_named(step, *own)
        for twin in children_named(step.parent, *other)
    ]
    return [mirror for mirror in mirrors if mirror.is_dir()]


def enclosing_folders(folder: Path) -> list[Path]:
    """The folder, and those above it for as long as its name shows it to be a part of a dataset."""
    chain = [folder]
    while is_named(chain[-1], *_INNER_FOLDERS) or is_split_folder(chain[-1].name):
        chain.append(chain[-1].parent)
    return chain


class Inventory:
    """Every picture under a folder, and every file that may hold labels."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def _files(self) -> list[str]:
        found = file_names_under(
            self.root,
            {*IMAGE_SUFFIXES, *_LABEL_SUFFIXES},
            enter=lambda folder: folder.name != "__MACOSX",
            on_error=lambda error: log.warning("note: left out %s", error),
        )
        return list(found)

    @cached_property
    def pictures(self) -> list[str]:
        return [file for file in self._files if not file.lower().endswith(_LABEL_SUFFIXES)]

    @cached_property
    def others(self) -> list[str]:
        return [file for file in self._files if file.lower().endswith(_LABEL_SUFFIXES)]
