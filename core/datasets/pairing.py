"""Giving each picture its own label file, in the formats that have one for each."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PureWindowsPath

from ..support.errors import InputError
from . import darknet, labelme, voc
from .annotations import AnnotationSet, ClassList, ImageAnnotation, LabelReader, Rival
from .duplicates import fingerprint
from .folders import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    children_named,
    is_named,
    names_in,
    parallel_folders,
)
from .names import find_classes
from .problems import Problems
from .recognise import DARKNET, LABELME, VOC, recognise, refuse_foreign

_FORMATS = {".txt": DARKNET, ".xml": VOC, ".json": LABELME}
_STATED_PICTURE = {VOC: voc.stated_picture, LABELME: labelme.stated_picture}


def format_of(label_file: str) -> str:
    return _FORMATS[label_file[label_file.rindex(".") :].lower()]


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

    found, bare = {}, {}
    for picture in pictures:
        folder, name = os.path.split(picture)
        bare_name = name.rpartition(".")[0]
        for stem in (name, bare_name):
            named = [file for place in places(folder) for file in index(place).get(stem, ())]
            if files := [it for it in named if format_of(it) != LABELME or labelme.is_labelme(it)]:
                found[picture] = files
                break
        else:
            bare.update({(place, bare_name): picture for place in places(folder)})
    # A file's own name comes first, as the name inside it goes stale when pictures are renamed.
    taken = {file for files in found.values() for file in files} if bare else set()
    for place in dict.fromkeys(place for place, _ in bare):
        for file in (it for files in index(place).values() for it in files if it not in taken):
            if (kind := format_of(file)) in _STATED_PICTURE and recognise(file) == kind:
                with suppress(InputError, KeyError):
                    stated = PureWindowsPath(_STATED_PICTURE[kind](file)).stem
                    found.setdefault(bare[place, stated], []).append(file)
    return found


def _ranked(candidates: dict[str, list[str]], preferred: str | None) -> dict[str, list[str]]:
    """Each picture's files, led by the format that most pictures have, and then by Darknet's."""
    if all(len(files) == 1 for files in candidates.values()):
        return candidates
    counts = Counter(kind for files in candidates.values() for kind in {*map(format_of, files)})
    order = sorted(_FORMATS.values(), key=lambda kind: -counts[kind])
    return {
        # A picture that has only another format's labels must not pass for an empty one.
        picture: [file for file in files if format_of(file) == preferred]
        or sorted(files, key=lambda file: order.index(format_of(file)))
        for picture, files in candidates.items()
    }


def refuse_shared(candidates: dict[str, list[str]]) -> None:
    """Only copies of a picture may share a label file."""
    owners: dict[str, str] = {}
    for picture, (file, *_) in candidates.items():
        first = owners.setdefault(file, picture)
        if first != picture and fingerprint(first) != fingerprint(picture):
            raise InputError(f"may label {first} or {picture}; move or rename one of them", file)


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
    ranked = _ranked(label_files(pictures, within), preferred)
    pairs = {picture: files[0] for picture, files in ranked.items()}
    if not pairs:
        return AnnotationSet(DARKNET, [ImageAnnotation(picture) for picture in pictures], stated)
    if not is_listed:
        refuse_shared(ranked)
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
    seconds: defaultdict[tuple[str, int], list[ImageAnnotation]] = defaultdict(list)
    for picture, files in ranked.items():
        for rank, file in enumerate(files[1:]):
            kind = format_of(file)
            seconds[kind, rank].append(ImageAnnotation(picture, file, readers[kind]))

    def read_second(key: tuple[str, int], problems: Problems) -> AnnotationSet:
        return AnnotationSet(key[0], seconds[key], classes)

    rivals = tuple(Rival(partial(read_second, key)) for key in seconds)
    spare = tuple(file for files in ranked.values() for file in files[1:])
    return AnnotationSet(found, images, classes, spare, rivals=rivals)
