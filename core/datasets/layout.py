"""Recognising a dataset from its path: which format it is in, and which splits it has."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from pathlib import Path

from ..darknet.text import read_names
from ..media.folders import files_under
from ..media.images import IMAGE_SUFFIXES
from ..support.errors import InputError
from ..support.files import PathName, numbered_lines, read_text
from . import coco, darknet, voc
from .classes import list_some
from .listing import WHOLE, Listing, Parts, Reader
from .lists import is_image_list, read_list
from .names import YAML_SUFFIXES, Names, dataset_yamls, read_yaml, yaml_names
from .paths import (
    IMAGE_FOLDERS,
    PathFinder,
    child_named,
    files_in,
    is_named,
    parallel_folders,
    subfolders,
)
from .problems import Problems
from .splits import TRAINING, is_split_folder, join, split_kind

_EXPECTED = "a dataset's folder, a .data or .yaml file, a COCO .json or a list of images"
_DEEPEST_SPLIT = 3

log = logging.getLogger(__name__)


def find_parts(source: PathName) -> Parts:
    path = Path(os.path.abspath(source))
    if path.is_dir():
        return _folder_parts(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"no such file or folder; expected {_EXPECTED}", source)
    if suffix in (*IMAGE_SUFFIXES, ".xml", ".zip", ".tar", ".gz", ".names", ".cfg", ".weights"):
        raise InputError(f"this is a {suffix} file; expected {_EXPECTED}", source)
    if suffix == ".json":
        return {WHOLE: partial(coco.read_coco, path)}
    if suffix == ".data" or suffix in YAML_SUFFIXES:
        if parts := _data_parts(path) if suffix == ".data" else _yaml_parts(path):
            return parts
        raise InputError("has no train, valid or test setting that says where images are", source)
    for root in path.parents[1:3]:
        if path.relative_to(root).parts[0].lower() == "imagesets":
            sets = voc.image_sets(root)
            if path.stem in sets:
                return {WHOLE: sets[path.stem]}
    return {WHOLE: partial(read_list, path, Names())}


def _folder_parts(folder: Path) -> Parts:
    for find in (_index_file, voc.image_sets, coco.annotation_files, _split_lists):
        if parts := find(folder):
            return parts
    inside = subfolders(folder)
    is_wrapper = len(inside) == 1 and not files_in(folder, [*IMAGE_SUFFIXES, ".xml"])
    if is_wrapper and not inside[0].is_symlink() and not is_split_folder(inside[0].name):
        parts = _folder_parts(inside[0])
        if WHOLE not in parts:
            return parts
    if years := [child.name for child in inside if voc.image_sets(child)]:
        raise InputError(f"holds separate datasets; give one of {list_some(years)}", folder)
    return _split_folders(folder) or {WHOLE: partial(_read_folder, folder, Names())}


def _index_file(folder: Path) -> Parts:
    """The splits of the folder's own .data or YAML file."""
    files = files_in(folder, [".data"]) or dataset_yamls(folder)
    if len(files) > 1:
        names = list_some([file.name for file in files])
        raise InputError(f"describes several datasets; give one of {names}", folder)
    if not files:
        return {}
    return (_data_parts if files[0].suffix.lower() == ".data" else _yaml_parts)(files[0])


def _data_parts(file: Path) -> Parts:
    settings: dict[str, tuple[str, int]] = {}
    for number, line in numbered_lines(read_text(file, "a Darknet .data file")):
        if match := re.fullmatch(r"(\w+)\s*[=:]\s*(\S.*)", re.split(r"\s#", line)[0]):
            settings.setdefault(match[1].lower(), (match[2].strip(), number))
    finder = PathFinder.around(file)

    def locate(key: str) -> Path:
        written, number = settings[key]
        if not (found := finder.find(written)):
            raise InputError(f"{key} is {written}, and there is no such file", file, number)
        return Path(found)

    def read(key: str, problems: Problems) -> Listing:
        names = Names(None, (str(file),))
        if "names" in settings:
            names = Names(read_names(locate("names")), (str(file), str(locate("names"))))
        _warn_if_training(key, settings[key][0], settings.get("train", ("",))[0], file)
        return _read_target(locate(key), names, problems)

    return {key: partial(read, key) for key in settings if is_split_folder(key)}


def _yaml_parts(file: Path) -> Parts:
    settings = read_yaml(file)
    root = settings.get("path")
    stated_root = isinstance(root, str) and PathFinder.around(file).find(root)
    finder = PathFinder.around(file, Path(stated_root or file.parent))

    def locate(key: str, written: object) -> Path:
        if isinstance(written, str):
            # Roboflow writes ../train/images for a folder that lies beside the file.
            beside = file.parent / written.removeprefix("../")
            if (
                found := beside
                if written.startswith("../") and beside.exists()
                else finder.find(written)
            ):
                return Path(found)
        raise InputError(f"{key} names no file or folder that is there: {written!s:.200}", file)

    def read(key: str, problems: Problems) -> Listing:
        names = yaml_names(settings, file)
        targets = settings[key] if isinstance(settings[key], list) else [settings[key]]
        readers = [partial(_read_target, locate(key, target), names) for target in targets]
        _warn_if_training(key, settings[key], settings.get("train"), file)
        return join(readers, problems)

    keys = [key for key, value in settings.items() if value and value not in ("null", "~")]
    return {key: partial(read, key) for key in keys if is_split_folder(key)}


def _warn_if_training(key: str, target: object, training: object, file: Path) -> None:
    if key != "train" and target == training:
        log.warning("%s: %s is the same as train, so these are the training images", file, key)


def _read_target(path: Path, names: Names, problems: Problems) -> Listing:
    return (_read_folder if path.is_dir() else read_list)(path, names, problems)


def _split_lists(folder: Path) -> Parts:
    return {
        file.stem: partial(read_list, file, Names())
        for file in files_in(folder, [".txt"])
        if split_kind(file.stem) and is_image_list(file)
    }


def _split_folders(root: Path) -> Parts:
    """train/images, images/train and the like."""
    level, splits = [root], []
    for _ in range(_DEEPEST_SPLIT):
        level = [
            child
            for folder in level
            for child in subfolders(folder)
            if not is_named(child, *voc.ANNOTATION_FOLDERS)
        ]
        if splits := [folder for folder in level if is_split_folder(folder.name)]:
            break
    if splits and not any(split_kind(folder.name) in TRAINING for folder in splits):
        # The training pictures go by some other name, as in Darknet's obj/ beside test/.
        splits += [other for other in level if other not in splits and any(files_under(other))]
    readers: defaultdict[str, list[Reader]] = defaultdict(list)
    for folder in splits:
        readers[folder.name].append(partial(_read_folder, folder, Names()))
    return {name: partial(join, own) for name, own in readers.items()}


def _walk(folder: Path, suffixes: Collection[str]) -> list[str]:
    return [str(file) for file in files_under(folder, suffixes)]


def _read_folder(folder: Path, names: Names, problems: Problems) -> Listing:
    """A folder that is one split, or not split at all."""
    if parts := coco.annotation_files(folder):
        return join(parts.values(), problems)
    if box_list := child_named(folder, "_annotations.txt"):  # Roboflow's name
        return read_list(box_list, names, problems)
    for mirror in parallel_folders(folder, ["labels"], IMAGE_FOLDERS)[:1]:
        folder = mirror
    images = _walk(child_named(folder, *IMAGE_FOLDERS) or folder, IMAGE_SUFFIXES)
    listing = darknet.label_images(images, folder, names, problems)
    labelled = sum(entry.label_file is not None for entry in listing.entries)
    if labelled < len(images) or not images:
        places = [*parallel_folders(folder, IMAGE_FOLDERS, voc.ANNOTATION_FOLDERS), folder]
        annotations = _walk(places[0], [".xml"])
        if len(annotations) > labelled:
            return voc.read_annotations(annotations, places[0], problems)
    return listing._replace(entries=darknet.without_strays(list(listing.entries)))
