"""The splits of a folder that no .data or YAML file describes."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

from ..support.errors import InputError
from ..support.files import MEGABYTE, numbered_lines, read_text
from ..support.outputs import OutputGuard
from .agreement import with_rivals
from .annotations import WHOLE, AnnotationSet, ClassList, ImageAnnotation, Split, Splits
from .coco import read_coco
from .csv_table import read_table
from .folders import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    Inventory,
    children_named,
    files_in,
    parallel_folders,
)
from .joining import joined
from .lists import is_blank, read_list
from .pairing import format_of, label_files, pair_labels, refuse_shared
from .paths import split_name
from .problems import Problems
from .recognise import COCO, CSV, IMAGE_LIST, TABLES, VOC, recognise, refuse_foreign
from .record import list_some
from .splits import is_split_folder, split_kind

_OTHER_COCO_TASKS = ("captions_", "person_keypoints_", "image_info_", "panoptic_", "stuff_")
_TABLE_SUFFIXES = {".json": COCO, ".csv": CSV, ".tsv": CSV}
_UNSPLIT = "other"  # pictures that lie loose beside split folders


def file_split(file: Path, stated: ClassList) -> Split:
    """A table of labels, or a list of pictures."""
    kind = _TABLE_SUFFIXES.get(file.suffix.lower())

    def read(problems: Problems) -> AnnotationSet:
        refuse_foreign(file)
        if kind is None:
            return read_list(file, stated, problems)
        return read_coco(file, problems) if kind == COCO else read_table(file, stated, problems)

    return Split(read, (str(file),), is_blank(file))


def find_tables(files: Iterable[str]) -> list[Path]:
    possible = (
        file for file in files if file.lower().endswith((*_TABLE_SUFFIXES, "_annotations.txt"))
    )
    return [
        Path(file)
        for file in possible
        if not os.path.basename(file).startswith(_OTHER_COCO_TASKS) and recognise(file) in TABLES
    ]


def folder_splits(inventory: Inventory, stated: ClassList, preferred: str | None = None) -> Splits:
    """By its tables, or else by its pictures' folders."""
    root, pictures, within = inventory.root, inventory.pictures, None
    tables = find_tables(inventory.others)
    mirrors = parallel_folders(root, LABEL_FOLDERS, IMAGE_FOLDERS)
    if tables:
        own = tuple(file for files in label_files(pictures).values() for file in files)
        if any(format_of(file) == preferred for file in own):
            tables = []
        elif not own:
            return table_splits(tables, root, stated)
        elif cocos := [file for file in tables if recognise(file) == COCO]:  # it says the most
            rivals = [Split(lambda problems: pair_labels(pictures, root, stated), own)]
            rivals += [file_split(file, stated) for file in tables if file not in cocos]
            splits = table_splits(cocos, root, stated)
            return {name: with_rivals(split, rivals) for name, split in splits.items()}
    elif mirrors or (not pictures and root.name.lower() in LABEL_FOLDERS):
        # A folder of labels stands for its pictures, with these labels and no others.
        within, inventory = root, Inventory(mirrors[0] if mirrors else root.parent)
        mirrors = mirrors[:1]
    else:
        mirrors = parallel_folders(root, IMAGE_FOLDERS, LABEL_FOLDERS)

    def read(own: list[str], problems: Problems) -> AnnotationSet:
        found = pair_labels(own, root, stated, preferred=preferred, within=within)
        is_ours = OutputGuard().is_ours  # a chart of ours is no picture of nothing
        images = [one for one in found.images if one.label_file or not is_ours(one.image)]
        is_all = WHOLE in groups and not preferred
        notes = _unheeded_splits(set(inventory.others) - found.paths) if is_all else ()
        return found._replace(images=images or found.images, folders=(root, *mirrors), notes=notes)

    groups = _by_split_folder(inventory.pictures, inventory.root)
    if (
        len(groups) > 1
        and children_named(root, *LABEL_FOLDERS)
        and not children_named(root, *IMAGE_FOLDERS)
    ):
        refuse_shared(label_files(pictures))  # one folder of labels may serve several splits
    rivals = [file_split(file, stated) for file in tables]
    return {
        name: with_rivals(Split(partial(read, own)), rivals)
        for name, own in groups.items()
        if name == WHOLE or is_split_folder(name) or label_files(own, within)
    }


def _unheeded_splits(unread: Iterable[str]) -> tuple[str, ...]:
    """Lists and tables deeper in the folder may split what is read as one."""
    named = sorted(file for file in unread if split_kind(os.path.basename(file)))
    parts = [file for file in named if recognise(file) in (IMAGE_LIST, *TABLES)]
    note = f"this is all of the data; for one split, give --data one of {list_some(parts, 3)}"
    return (note,) if parts else ()


def _split_step(folder: Path, root: Path) -> str | None:
    return next(filter(is_split_folder, folder.relative_to(root).parts), None)


def _by_split_folder(pictures: list[str], root: Path) -> dict[str, list[str]]:
    """train/images, images/train and the like. Each folder beside them is a split of its own."""
    folders = {folder: Path(folder) for folder in dict.fromkeys(map(os.path.dirname, pictures))}
    # From where the pictures part, as `train_data` may hold both `train` and `val`.
    for top in (Path(os.path.commonpath(list(folders) or [str(root)])), root):
        if any(_split_step(folder, top) for folder in folders.values()):
            break
    else:
        return {WHOLE: pictures}
    names = {
        key: _split_step(folder, top) or (*folder.relative_to(top).parts, _UNSPLIT)[0]
        for key, folder in folders.items()
    }
    groups = defaultdict(list)
    for picture in pictures:
        groups[names[os.path.dirname(picture)]].append(picture)
    return groups


def table_splits(tables: list[Path], root: Path, stated: ClassList) -> Splits:
    """A table's split is named by its file, or else by its folder."""
    groups = defaultdict(list)
    for file in tables:
        name = split_name(file) if split_kind(file.stem) else _split_step(file.parent, root)
        groups[name or split_name(file)].append(file_split(file, stated))
    if len(groups) == 1 and not split_kind(*groups):
        return {WHOLE: joined(next(iter(groups.values())))}
    return {name: joined(splits) for name, splits in groups.items()}


def image_set_files(root: Path) -> dict[str, Path]:
    """Pascal VOC's lists of the pictures in each split."""
    if not (sets := children_named(root, "ImageSets")) or not children_named(root, *LABEL_FOLDERS):
        return {}
    folder = (*children_named(sets[0], "main"), sets[0])[0]
    files = {file.stem: file for file in files_in(folder, [".txt"])}
    # `cat_train` beside `train` is VOC's classification task.
    return {
        name: file
        for name, file in files.items()
        if "_" not in name or name.rpartition("_")[2] not in files
    }


def image_set_splits(inventory: Inventory) -> Splits:
    @cache
    def whole() -> AnnotationSet:
        return pair_labels(inventory.pictures, inventory.root, ClassList(), preferred=VOC)

    return {
        name: Split(partial(_read_image_set, file, whole), (str(file),), is_blank(file))
        for name, file in image_set_files(inventory.root).items()
    }


def _read_image_set(
    file: Path, whole: Callable[[], AnnotationSet], problems: Problems
) -> AnnotationSet:
    by_stem: defaultdict[str, list[ImageAnnotation]] = defaultdict(list)
    for one in whole().images:
        if one.label_file:
            by_stem[os.path.splitext(os.path.basename(one.label_file))[0]].append(one)
    chosen = {}
    for number, line in numbered_lines(read_text(file, "a VOC image set", 256 * MEGABYTE)):
        *steps, name = re.split(r"[/\\]", line.strip(',;"'))
        if not name or line.startswith("#"):
            continue
        named = by_stem.get(name) or by_stem.get(os.path.splitext(name)[0], [])
        folder = os.sep + os.sep.join(steps)
        fits = [one for one in named if os.path.dirname(one.image).endswith(folder)] or named
        if len(fits) > 1:
            raise InputError(f"{line} may mean {fits[0].image} or {fits[1].image}", file, number)
        if fits:
            chosen[fits[0].image] = fits[0]
        else:
            problems.add(f"no picture called {name} with its {name}.xml", file, number)
    return whole()._replace(images=list(chosen.values()), files=(str(file), *whole().files))
