"""Lists with a picture on each line: Darknet's bare paths, or the slim ports' paths and boxes."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..darknet.text import parse_numbers, refuse_stand_in
from ..media.images import IMAGE_SUFFIXES
from ..support.errors import InputError
from ..support.files import MEGABYTE, numbered_lines, read_text
from ..support.size import Size
from . import darknet
from .listing import Box, Entry, Listing
from .names import Names, names_near
from .paths import PathFinder
from .problems import Problems

_LINE = "`path` or `path x0,y0,x1,y1,class ...`"
_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
# The path ends at the last image suffix, so it may hold spaces.
_PATH_AND_REST = re.compile(rf"""(.*(?:{_SUFFIX})["']?)(?:[\s,;]+(.*))?""", re.IGNORECASE)


def is_image_list(file: Path) -> bool:
    with file.open(encoding="utf-8", errors="replace") as opened:
        return bool(re.search(_SUFFIX, opened.read(4096), re.IGNORECASE))


def read_list(file: Path, names: Names, problems: Problems) -> Listing:
    names = names._replace(files=(*names.files, str(file)))
    rows = []
    for number, written, rest in _rows(file, problems):
        try:
            rows.append((number, *_parse_boxes(written, rest, number)))
        except ValueError as error:
            problems.add(str(error), file, number)
    images = PathFinder.around(file).find_all(row[1] for row in rows)
    found: dict[str, Entry] = {}
    for number, written, stated_size, boxes in rows:
        if not (image := images.get(written)):
            problems.add(f"no such image: {written}", file, number)
            continue
        if image in found:  # some lists have a line for each box
            earlier = list(found[image].boxes)
            known = {(box.corners, box.label) for box in earlier}
            boxes = earlier + [box for box in boxes if (box.corners, box.label) not in known]
        found[image] = Entry(image, str(file), boxes, stated_size=stated_size)
    if not any(entry.boxes for entry in found.values()):
        return darknet.label_images(list(found), file.parent, names, problems)
    near = Names() if names.names else names_near(file.parent)
    return Listing(
        "list of boxes", found.values(), names.names or near.names, names.files + near.files
    )


def _rows(file: Path, problems: Problems) -> Iterator[tuple[int, str, str]]:
    text = read_text(file, "a list of images", 1024 * MEGABYTE)
    refuse_stand_in(text[:512].encode(), file)
    if text.strip() and not re.search(_SUFFIX, text, re.IGNORECASE):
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
    stated_size, label_at = None, 4
    # One port writes `index path width height class x0 y0 x1 y1 ...`.
    if len(values) % 5 == 2 and (indexed := re.fullmatch(r"\d+\s+(.+)", written)):
        written, stated_size, label_at = indexed[1], Size(int(values[0]), int(values[1])), 0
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
    return written, stated_size, boxes
