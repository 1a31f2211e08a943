"""Recognising a dataset from its path, and choosing one of its splits."""

import os
from pathlib import Path
from typing import NamedTuple

from ..media.images import IMAGE_SUFFIXES
from ..support.errors import InputError
from ..support.files import PathName
from .agreement import with_rivals
from .annotations import WHOLE, ClassList, Split, Splits
from .classes import list_some
from .folder_layouts import (
    file_split,
    find_tables,
    folder_splits,
    image_set_files,
    image_set_splits,
    table_splits,
)
from .folders import LABEL_FOLDERS, Inventory, children_named, files_in, is_named, subfolders
from .index_files import INDEX_SUFFIXES, index_splits
from .joining import joined
from .lists import is_blank
from .names import dataset_yamls
from .recognise import COCO, IMAGE_LIST, LABELME, recognise, refuse_foreign
from .splits import EVERYTHING, TRAINING, Purpose, find_split, split_kind

_EXPECTED = "a dataset's folder, a .data or .yaml file, a COCO .json, a .csv or a list of images"
_NO_DATASETS = (*IMAGE_SUFFIXES, ".xml", ".zip", ".tar", ".gz", ".names", ".cfg", ".weights")


class Layout(NamedTuple):
    source: PathName
    splits: Splits
    inventory: Inventory | None = None  # where the source is a folder

    @property
    def filled(self) -> list[str]:
        return [name for name, split in self.splits.items() if not split.is_empty]

    def choose(self, split: str | None, purpose: Purpose) -> tuple[str | None, Split]:
        """`purpose` chooses where `split` does not."""
        if WHOLE in self.splits:
            if split is not None and split.casefold() != EVERYTHING:
                raise InputError(
                    f"has no splits, so none called {split!r}; drop --split", self.source
                )
            return None, self.splits[WHOLE]
        if split is None:
            name = self._usual_split(purpose)
        elif not (name := find_split(self.splits, split)) and split.casefold() == EVERYTHING:
            return EVERYTHING, joined(list(self.splits.values()))
        if name:
            return name, self.splits[name]
        choices = list_some([*self.filled, EVERYTHING], 12)
        kind = "training" if purpose == "train" else "validation or test"
        raise InputError(
            f"has no single {kind} split; give --split, one of {choices}"
            if split is None
            else f"has no single split called {split!r}; choose from {choices}",
            self.source,
        )

    def _usual_split(self, purpose: Purpose) -> str | None:
        names = self.filled or list(self.splits)
        # Where there is a trainval, models are often trained on it, and so on val.
        scored = ("test", "val") if find_split(names, "trainval") else ("val", "test")
        for wanted in TRAINING if purpose == "train" else scored:
            if name := find_split(names, wanted):
                return name
        fits = len(self.splits) == 1 if purpose == "train" else split_kind(names[0]) not in TRAINING
        return names[0] if fits and len(names) == 1 else None


def find_layout(source: PathName) -> Layout:
    path = Path(os.path.abspath(source))
    if path.is_dir():
        inventory = Inventory(path)
        splits = _described_splits(inventory) or folder_splits(inventory, ClassList())
        return Layout(source, splits, inventory)
    if not path.is_file():
        raise InputError(f"no such file or folder; expected {_EXPECTED}", source)
    refuse_foreign(path)
    if (suffix := path.suffix.lower()) in _NO_DATASETS or recognise(path) == LABELME:
        raise InputError(f"this is a {suffix} file; expected {_EXPECTED}", source)
    if suffix in INDEX_SUFFIXES:
        if splits := index_splits(path):
            return Layout(source, splits)
        raise InputError("has no train, valid or test setting that says where images are", source)
    for root in path.parents[1:3]:
        if image_set_files(root).get(path.stem) == path:
            return Layout(source, {WHOLE: image_set_splits(Inventory(root))[path.stem]})
    return Layout(source, {WHOLE: file_split(path, ClassList())})


def _described_splits(inventory: Inventory) -> Splits:
    """The splits that the folder's own files name, or those of the one folder that it wraps."""
    folder = inventory.root
    indexes = {file: index_splits(file) for file in files_in(folder, [".data"])}
    indexes = {file: splits for file, splits in indexes.items() if splits} or {
        file: splits for file in dataset_yamls(folder) if (splits := index_splits(file))
    }
    if len(indexes) > 1:
        names = list_some([file.name for file in indexes])
        raise InputError(f"describes several datasets; give one of {names}", folder)
    if indexes:
        return next(iter(indexes.values()))
    if is_named(folder, "ImageSets"):
        return image_set_splits(Inventory(folder.parent))
    lists = [
        file
        for file in files_in(folder, [".txt"])
        if split_kind(file.stem) and (is_blank(file) or recognise(file) == IMAGE_LIST)
    ]
    lists = [] if all(map(is_blank, lists)) else lists
    if lists or image_set_files(folder):
        return _agreed_splits(inventory, lists)
    inside = subfolders(folder)
    if len(inside) == 1 and not inside[0].is_symlink() and not files_in(folder, IMAGE_SUFFIXES):
        return _described_splits(Inventory(inside[0]))
    for data in children_named(folder, "data"):  # where Darknet's own folder keeps a dataset
        splits = _described_splits(Inventory(data)) if files_in(data, [".data"]) else {}
        if any(split.files for split in splits.values()):
            return splits
    if years := [child.name for child in inside if image_set_files(child)]:
        raise InputError(f"holds separate datasets; give one of {list_some(years)}", folder)
    return {}


def _agreed_splits(inventory: Inventory, lists: list[Path]) -> Splits:
    """Of image sets, tables and lists, those with the most splits. The others must agree."""
    folder, stated = inventory.root, ClassList()
    places = (folder, *children_named(folder, *LABEL_FOLDERS))
    tables = find_tables(str(it) for place in places for it in files_in(place, [".json", ".csv"]))
    cocos = [file for file in tables if recognise(file) == COCO]
    found = [
        image_set_splits(inventory),
        table_splits(cocos, folder, stated),
        {file.stem: file_split(file, stated) for file in lists},
        table_splits([file for file in tables if file not in cocos], folder, stated),
    ]
    chosen = dict(best := max(found, key=lambda splits: len({*map(split_kind, splits)} - {None})))
    for name, rival in (it for splits in found if splits is not best for it in splits.items()):
        kind = split_kind(name)
        if kind and not (own := find_split(best, name) or find_split(best, kind)):
            first = next(iter(best.values())).files[0]
            raise InputError(
                f"is split in two ways; give --data {first} or {rival.files[0]}", folder
            )
        for key in [own] if kind and own else best:
            chosen[key] = with_rivals(chosen[key], [rival], is_same_part=bool(kind))
    return chosen
