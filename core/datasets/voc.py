"""Pascal VOC: an XML file for each picture, and image sets that name the splits."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers.expat import ErrorString

from ..darknet.text import parse_numbers
from ..media.images import IMAGE_SUFFIXES
from ..support.errors import InputError
from ..support.files import MEGABYTE, numbered_lines, read_text
from ..support.size import Size
from .listing import Box, Entry, Listing, Parts
from .names import names_near
from .paths import (
    IMAGE_FOLDERS,
    Companions,
    child_named,
    files_by_stem,
    files_in,
    is_named,
    parallel_folders,
)
from .problems import Problems

ANNOTATION_FOLDERS = ("annotations", "labels", "xmls", "xml")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def image_sets(root: Path) -> Parts:
    sets = child_named(root, "ImageSets")
    if not sets or not (annotations := child_named(root, *ANNOTATION_FOLDERS)):
        return {}
    files = {file.stem: file for file in files_in(child_named(sets, "main") or sets, [".txt"])}
    return {
        name: partial(read_image_set, file, annotations)
        for name, file in files.items()
        # `cat_train` beside `train` is VOC's classification task.
        if "_" not in name or name.rpartition("_")[2] not in files
    }


def read_image_set(file: Path, annotations: Path, problems: Problems) -> Listing:
    index = cache(lambda folder: files_by_stem(annotations / folder, [".xml"]))
    found = []
    for number, line in numbered_lines(read_text(file, "a VOC image set", 256 * MEGABYTE)):
        folder, _, name = line.strip(',;"').replace("\\", "/").rpartition("/")
        stems = index(folder) or index("")
        if xml := stems.get(name) or stems.get(os.path.splitext(name)[0]):
            found.append(xml)
        elif name and not line.startswith("#"):
            problems.add(f"no {name}.xml in {annotations}", file, number)
    listing = read_annotations(dict.fromkeys(found), annotations, problems)
    return listing._replace(files=(*listing.files, str(file)))


def read_annotations(files: Iterable[str], home: Path, problems: Problems) -> Listing:
    return Listing("Pascal VOC", _entries(files, problems), *names_near(home))


def _image_folders(here: Path) -> list[Path]:
    places = [*parallel_folders(here, ANNOTATION_FOLDERS, IMAGE_FOLDERS), here]
    places.append(child_named(here, *IMAGE_FOLDERS) or here)
    if is_named(here, *ANNOTATION_FOLDERS):
        places.append(here.parent)
    return places


def _entries(files: Iterable[str], problems: Problems) -> Iterator[Entry]:
    images = Companions(_image_folders, IMAGE_SUFFIXES)
    for file in files:
        try:
            root, lines = _parse(file)
        except InputError as error:
            problems.keep(error)
            continue
        # The file's own name comes first: <filename> goes stale when pictures are renamed.
        stated = re.split(r"[/\\]", root.findtext("filename", "").strip())[-1]
        if not (image := images.find(file) or images.find(file, os.path.splitext(stated)[0])):
            problems.add(f"its image is missing; expected {Path(file).stem}.jpg or the like", file)
            continue
        boxes = []
        for element in root.findall("object"):
            line = next(lines, None)
            try:
                boxes.append(_box(element, line))
            except ValueError as error:
                problems.add(str(error), file, line)
        yield Entry(image, file, boxes, stated_size=_stated_size(root))


def _parse(file: str) -> tuple[ElementTree.Element, Iterator[int]]:
    """The document, and the line on which each <object> opens."""
    # Labelling tools write <path> in the local code page. Names are checked for that below.
    text = read_text(file, "a VOC annotation", 16 * MEGABYTE, errors="replace")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(
            f"not valid XML: {ErrorString(error.code)}", file, error.position[0]
        ) from None
    if root.tag != "annotation":
        raise InputError(f"opens with <{root.tag}>; expected Pascal VOC's <annotation>", file)
    return root, _object_lines(text)


def _object_lines(text: str) -> Iterator[int]:
    line, position = 1, 0
    for match in re.finditer(r"<!--.*?-->|(<object[\s/>])", text, re.DOTALL):
        if match[1]:
            line += text.count("\n", position, match.start())
            position = match.start()
            yield line


def _stated_size(root: ElementTree.Element) -> Size | None:
    sides = [root.findtext(f"size/{side}", "") for side in Size._fields]
    try:
        return Size(*(round(float(side)) for side in sides))
    except (ValueError, OverflowError):
        return None


def _box(element: ElementTree.Element, line: int | None) -> Box:
    name, box = element.findtext("name", "").strip(), element.find("bndbox")
    if not name or box is None:
        raise ValueError("expected a <name> and a <bndbox> in this <object>")
    if "\ufffd" in name:
        raise ValueError("this object's name is not UTF-8; save the file as UTF-8")
    x0, y0, x1, y1 = (_number(box, tag) for tag in _CORNERS)
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true", "yes")
    return Box((_edge(x0, x1), _edge(y0, y1), x1, y1), name, line, difficult)


def _number(box: ElementTree.Element, tag: str) -> float:
    try:
        (value,) = parse_numbers(box.findtext(tag, "").replace(",", "."))
    except ValueError:
        raise ValueError(
            f"expected a number in <{tag}>, not {box.findtext(tag, '')[:40]!r}"
        ) from None
    return value


def _edge(first: float, last: float) -> float:
    """VOC counts pixels from 1, and includes the last. Equal corners are a click, not a box."""
    return first if first >= last or first <= 0 else max(first - 1, 0)
