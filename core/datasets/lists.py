"""Lists with a picture on each line: Darknet's bare paths, or the slim ports' paths and boxes."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..darknet.text import parse_numbers, refuse_stand_in
from ..support.errors import InputError
from ..support.files import MEGABYTE, numbered_lines, read_text
from ..support.size import Size
from .annotations import AnnotationSet, Box, ClassList, ImageAnnotation, Labels, stated_size
from .names import find_classes
from .pairing import pair_labels
from .paths import PathFinder
from .problems import Problems
from .recognise import BOX_LIST, DARKNET, IMAGE_ENDING

_LINE = "`path` or `path x0,y0,x1,y1,class ...`"
# The path ends at the last image suffix, so it may hold spaces.
_PATH_AND_REST = re.compile(rf"""(.*(?:{IMAGE_ENDING})["']?)(?:[\s,;]+(.*))?""", re.IGNORECASE)


def is_blank(file: Path) -> bool:
    return file.stat().st_size < 100 and not file.read_bytes().strip(b"\xef\xbb\xbf \t\r\n")


def read_list(file: Path, stated: ClassList, problems: Problems) -> AnnotationSet:
    rows = []
    for number, written, rest in _rows(file, problems):
        try:
            rows.append((number, *_parse_boxes(written, rest, number)))
        except ValueError as error:
            problems.add(str(error), file, number)
    finder = PathFinder.for_pictures(file)
    paths = finder.find_all({written: number for number, written, _, _ in rows})
    found: dict[str, Labels] = {}
    for number, written, size, boxes in rows:
        if not (image := paths.get(written)):
            problems.add(f"no such image: {written}", file, number)
            continue
        if image in found:  # some lists have a line for each box
            known = {(box.corners, box.label) for box in found[image].boxes}
            boxes = [
                *found[image].boxes,
                *(it for it in boxes if (it.corners, it.label) not in known),
            ]
        found[image] = Labels(boxes, size)
    if any(labels.boxes for labels in found.values()):
        images = [ImageAnnotation(image, str(file), labels) for image, labels in found.items()]
        whole = AnnotationSet(BOX_LIST, images, find_classes(file.parent, (), stated))
    else:
        whole = pair_labels(list(found), file.parent, stated, preferred=DARKNET, is_listed=True)
    return whole._replace(files=(str(file), *whole.files), notes=finder.notes)


def _rows(file: Path, problems: Problems) -> Iterator[tuple[int, str, str]]:
    text = read_text(file, "a list of images", 1024 * MEGABYTE)
    refuse_stand_in(text[:512].encode(), file)
    if text.strip() and not re.search(IMAGE_ENDING, text, re.IGNORECASE):
        raise InputError(f"names no image; expected lines of {_LINE}, or a dataset's folder", file)
    started = False
    for number, line in numbered_lines(text):
        if line.startswith("#") or not line.strip(",; \t"):
            continue
        if match := _PATH_AND_REST.fullmatch(line):
            started = True
            yield number, match[1], (match[2] or "").partition("#")[0].strip(",; \t")
        elif started or re.search(r"[/\\]|\.\w", line):  # or else it is a title
            problems.add(f"found no image's name; expected {_LINE}", file, number)


def _parse_boxes(written: str, rest: str, line: int) -> tuple[str, Size | None, list[Box]]:
    values = parse_numbers(rest.replace('"', " ")) if rest else []
    size, label_at = None, 4
    # One port writes `index path width height class x0 y0 x1 y1 ...`.
    if len(values) % 5 == 2 and (indexed := re.fullmatch(r"\d+\s+(.+)", written)):
        written, size, label_at = indexed[1], stated_size(*values[:2]), 0
        del values[:2]
    if len(values) % 5:
        raise ValueError(f"found {len(values)} numbers; expected x0,y0,x1,y1,class for each box")
    boxes = []
    for start in range(0, len(values), 5):
        group = values[start : start + 5]
        label = group.pop(label_at)
        if not label.is_integer():
            raise ValueError(f"the class is {label:g}; expected x0,y0,x1,y1, then a whole number")
        x0, y0, x1, y1 = group
        boxes.append(Box((x0, y0, x1, y1), int(label), line, title=f"box {start // 5 + 1}"))
    return written, size, boxes
