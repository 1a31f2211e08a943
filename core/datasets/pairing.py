"""Giving each picture its own label file, in the formats that have one for each."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PureWindowsPath

from ..support.errors import InputError
from . import darknet, labelme, voc
from .annotations import AnnotationSet, ClassList, ImageAnnotation, LabelReader
from .folders import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    children_named,
    is_named,
    names_in,
    parallel_folders,
)
from .names import find_classes
from .recognise import DARKNET, LABELME, VOC, recognise, refuse_foreign

_FORMATS = {".txt": DARKNET, ".xml": VOC, ".json": LABELME}
_STATED_PICTURE = {VOC: voc.stated_picture, LABELME: labelme.stated_picture}


def format_of(label_file: str) -> str:
    return _FORMATS[label_file[label_file.rindex(".") :].lower()]


def _stem(path: str) -> str:
    return os.path.basename(path).rpartition(".")[0]


def _label_folders(folder: Path) -> list[Path]:
    """Where the labels of a folder's pictures may be."""
    if is_named(folder, *LABEL_FOLDERS) and children_named(folder.parent, *IMAGE_FOLDERS):
        return []  # these are masks or previews
    places = [*parallel_folders(folder, IMAGE_FOLDERS, LABEL_FOLDERS), folder]
    if is_named(folder, *IMAGE_FOLDERS):
        places.append(folder.parent)
    for holder in (folder, folder.parent):
        # Beside a folder called `images`, labels are for that folder alone.
        is_taken = bool(children_named(holder, *IMAGE_FOLDERS))
        for labels in children_named(holder, *LABEL_FOLDERS):
            places += [labels / folder.name] if is_taken else [labels / folder.name, labels]
    return [place for place in dict.fromkeys(places) if place.is_dir()]


def _files_by_stem(folder: Path) -> dict[str, list[str]]:
    prefix, found = os.path.join(folder, ""), defaultdict(list)
    for name in names_in(folder):
        stem, dot, suffix = name.rpartition(".")
        if dot + suffix.lower() in _FORMATS and name != "classes.txt":
            found[stem].append(prefix + name)
    return found


def label_files(pictures: Iterable[str], within: Path | None = None) -> dict[str, list[str]]:
    """All the label files of each picture that has any: `x.png.txt`, or else `x.txt`, and so on."""
    index = cache(_files_by_stem)

    @cache
    def places(folder: str) -> list[Path]:
        return [
            it for it in _label_folders(Path(folder)) if not within or it.is_relative_to(within)
        ]

    def is_labels(file: str) -> bool:
        if format_of(file) != LABELME:
            return True
        # Cameras and scrapers write JSON beside pictures too. Damaged JSON is not passed over.
        try:
            return recognise(file) == LABELME or labelme.is_labelme(file)
        except InputError:
            return True

    found, bare = {}, {}
    for picture in pictures:
        folder, name = os.path.split(picture)
        for stem in (name, _stem(name)):
            named = (file for place in places(folder) for file in index(place).get(stem, ()))
            if files := list(filter(is_labels, named)):
                found[picture] = files
                break
        else:
            bare.update({(place, _stem(name)): picture for place in places(folder)})
    # A file's own name comes first, as the name inside it goes stale when pictures are renamed.
    taken = {file for files in found.values() for file in files} if bare else set()
    for place in dict.fromkeys(place for place, _ in bare):
        for file in (it for files in index(place).values() for it in files if it not in taken):
            if (kind := format_of(file)) in _STATED_PICTURE and recognise(file) == kind:
                with suppress(InputError, KeyError):
                    stated = PureWindowsPath(_STATED_PICTURE[kind](file)).stem
                    found.setdefault(bare[place, stated], []).append(file)
    return found


def _one_each(candidates: dict[str, list[str]], preferred: str | None) -> dict[str, str]:
    if any(format_of(file) == preferred for files in candidates.values() for file in files):
        candidates = {
            picture: own
            for picture, files in candidates.items()
            # A picture that has only another format's labels must not pass for an empty one.
            if (own := [file for file in files if format_of(file) == preferred] or files)
        }
    for picture, (first, *others) in candidates.items():
        for other in others:
            if not filecmp.cmp(first, other, shallow=False):
                raise two_label_sets(first, other, picture)
    return {picture: files[0] for picture, files in candidates.items()}


def two_label_sets(first: str, second: str, place: str | Path) -> InputError:
    return InputError(
        f"has two sets of labels, {first} and {second}; move one set away, or give --data the "
        "file or folder that holds only the other",
        place,
    )


def _refuse_shared(pairs: dict[str, str]) -> None:
    owners: dict[str, str] = {}
    for picture, file in pairs.items():
        if owners.setdefault(file, picture) != picture:
            raise InputError(
                f"may label {owners[file]} or {picture}; move or rename one of them", file
            )


def pair_labels(
    pictures: Sequence[str],
    home: Path,
    stated: ClassList,
    *,
    preferred: str | None = None,
    within: Path | None = None,
    is_listed: bool = False,
) -> AnnotationSet:
    """Pictures with their labels. Those `within` a folder, or in a `preferred` format, come first.

    Darknet takes a picture without a label file for one of nothing. So do we, where it `is_listed`
    or others in its folder have Darknet labels. Otherwise nobody has labelled it, and it stays out.
    """
    pairs = _one_each(label_files(pictures, within), preferred)
    if not pairs:
        return AnnotationSet(DARKNET, [ImageAnnotation(picture) for picture in pictures], stated)
    if not is_listed:
        _refuse_shared(pairs)
    (found, example), *others = {format_of(file): file for file in pairs.values()}.items()
    if others:
        raise InputError(
            f"mixes {found} ({example}) with {others[0][0]} ({others[0][1]}); "
            "convert one to the other, or give --data a folder that has only one",
            home,
        )
    refuse_foreign(example)
    classes = find_classes(home, pairs.values(), stated)
    readers: dict[str, LabelReader] = {
        DARKNET: partial(darknet.read_labels, has_keypoints=classes.has_keypoints),
        VOC: voc.read_labels,
        LABELME: labelme.read_labels,
    }
    labelled = set(map(os.path.dirname, pairs)) if found == DARKNET else set()
    images = [
        ImageAnnotation(picture, pairs[picture], readers[found])
        if picture in pairs
        else ImageAnnotation(picture)
        for picture in pictures
        if picture in pairs or is_listed or os.path.dirname(picture) in labelled
    ]
    return AnnotationSet(found, images, classes)
