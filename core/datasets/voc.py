"""Pascal VOC: an XML file for each picture."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.parsers.expat import ErrorString

from ..darknet.text import parse_numbers
from ..support.errors import InputError
from ..support.files import MEGABYTE, read_text
from .annotations import Box, Labels, stated_size
from .problems import Problems

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def stated_picture(file: str) -> str:
    return _parse(file)[0].findtext("filename", "").strip()


def read_labels(file: str, problems: Problems) -> Labels:
    root, lines = _parse(file)
    boxes = []
    for element in root.findall("object"):
        line = next(lines, None)
        try:
            boxes.append(_box(element, line))
        except ValueError as error:
            problems.add(str(error), file, line)
    return Labels(boxes, stated_size(root.findtext("size/width"), root.findtext("size/height")))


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
