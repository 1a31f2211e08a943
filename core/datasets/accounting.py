"""What became of the files that were not read. No reader has to remember to say."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..support.errors import InputError
from ..support.outputs import OutputGuard
from .annotations import AnnotationSet, Split
from .folders import Inventory
from .layout import Layout
from .problems import Problems
from .recognise import IMAGE_LIST, recognise
from .record import Unused
from .splits import is_split_folder, split_kind


def split_paths(split: Split) -> set[str]:
    """Every file of a split, as far as it can be read."""
    with suppress(InputError):
        return {*split.files, *split.read(Problems("", most=None)).paths}
    return set(split.files)


def _inventories(layout: Layout, folders: Iterable[Path]) -> list[Inventory]:
    """Of the source, and of the folders outside it that were taken whole."""
    found = [layout.inventory] if layout.inventory else []
    for folder in folders:
        if not any(folder.is_relative_to(one.root) for one in found):
            found.append(Inventory(folder))
    return found


def _without(files: Sequence[str], known: Collection[str]) -> list[str]:
    """A list may reach a folder by another way than we did, through a link."""
    real_folder = cache(os.path.realpath)

    def real(path: str) -> tuple[str, str]:
        folder, name = os.path.split(path)
        return real_folder(folder), name

    rest = [file for file in files if file not in known]
    reached = set(map(real, known)) if rest else set()
    return [file for file in rest if real(file) not in reached]


def _holds_labels(file: str) -> bool:
    return recognise(file) not in (None, IMAGE_LIST)


def find_unused(
    layout: Layout, read: Sequence[AnnotationSet], others: Collection[str] = ()
) -> Unused:
    """Sort all under the source that is not in `read`. `others` are the splits not read."""
    present = _inventories(layout, (folder for one in read for folder in one.folders))
    pictures = [file for one in present for file in one.pictures]
    used = {path for one in read for path in one.paths}
    is_picture = set(pictures).__contains__
    files = _without([*pictures, *(file for one in present for file in one.others)], used)
    rest = _without(files, {file for name in others for file in layout.splits[name].files})
    rest = list(_outside_split_folders(rest, layout, others))
    unusual: dict[str, int] = {}
    for name in sorted(others, key=lambda name: not split_kind(name)):
        if any(is_picture(file) or _holds_labels(file) for file in rest):
            before = sum(map(is_picture, rest))
            rest = _without(rest, split_paths(layout.splits[name]))
            if not split_kind(name):
                unusual[name] = before - sum(map(is_picture, rest))
    is_ours = OutputGuard().is_ours  # as a report that was written into the dataset's folder
    return Unused(
        tuple(file for file in rest if is_picture(file) and not is_ours(file)),
        tuple(file for file in rest if not is_picture(file) and _holds_labels(file)),
        sum(map(is_picture, files)) - sum(map(is_picture, rest)),
        {name: count for name, count in unusual.items() if count},
    )


def _outside_split_folders(
    files: Iterable[str], layout: Layout, others: Collection[str]
) -> Iterator[str]:
    """What lies in `train2017` is the training split's to account for, which saves reading that."""
    read_kinds = {split_kind(name) for name in layout.splits if name not in others}
    kinds = {split_kind(name) for name in others if not layout.splits[name].is_empty} - read_kinds
    root = layout.inventory.root if layout.inventory else None

    @cache
    def is_elsewhere(folder: str) -> bool:
        inside = root and Path(folder).is_relative_to(root)
        steps = Path(folder).relative_to(root).parts if root and inside else ()
        named = {split_kind(step) for step in steps if is_split_folder(step)}
        return bool(named) and named <= kinds

    return (file for file in files if not is_elsewhere(os.path.dirname(file)))
