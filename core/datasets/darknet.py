"""Darknet and YOLO labels: a text file for each picture, with a box or a polygon in each row."""

import math
import re

from ..darknet.text import NUMBER_SEPARATORS, parse_numbers
from ..support.files import MEGABYTE, numbered_lines, read_text
from .annotations import Box, Labels, bounding_box
from .problems import Problems

_ROW = "`class cx cy width height`"
# A box may overhang the edge, but no fraction is this large.
_LARGEST_FRACTION = 2
_VISIBILITIES = {0, 1, 2}


def read_labels(file: str, problems: Problems, has_keypoints: bool = False) -> Labels:
    lines = list(numbered_lines(read_text(file, f"rows of {_ROW}", 16 * MEGABYTE)))
    boxes = []
    for number, line in lines:
        try:
            if values := _numbers(line):
                boxes.append(_box(values[:5] if has_keypoints else values, number))
        except ValueError as error:
            is_title = number == lines[0][0] and len(lines) > 1 and not re.search(r"\d", line)
            if not is_title:
                problems.add(str(error), file, number)
    return Labels(boxes, in_fractions=True)


def _numbers(line: str) -> list[float]:
    try:
        return list(map(float, line.split()))
    except ValueError:
        line = line.partition("#")[0]
    words = [word.strip(",") for word in re.findall(r"[^\s;]*[^\s;,][^\s;]*", line)]
    if len(words) >= 5 and "." not in line:  # so any comma that is left is a decimal one
        line = " ".join(words).replace(",", ".")
    try:
        return parse_numbers(line) if NUMBER_SEPARATORS.sub("", line) else []
    except ValueError as error:
        raise ValueError(f"{error}; a row is {_ROW}") from None


def _box(values: list[float], line: int) -> Box:
    label, rest = values[0], values[1:]
    if len(rest) < 4 or len(rest) % 2:
        hint = "; export boxes without scores, angles or keypoints" if len(rest) > 4 else ""
        raise ValueError(f"found {len(values)} numbers; expected {_ROW}, or a polygon{hint}")
    if not label.is_integer():
        raise ValueError(f"the class is {label:g}; expected a whole number first, in {_ROW}")
    if max(rest) > _LARGEST_FRACTION:
        raise ValueError("these look like pixels; expected fractions of the image's size, 0 to 1")
    if len(rest) == 4:
        x, y, width, height = rest
        if width < 0 or height < 0:
            raise ValueError("negative width or height; are the corners swapped?")
        return Box((x - width / 2, y - height / 2, x + width / 2, y + height / 2), int(label), line)
    if not all(map(math.isfinite, rest)):
        raise ValueError("the polygon has a value that is not a finite number")
    is_closed = rest[:2] == rest[-2:]  # as Roboflow's are, whose corners may lie at 0 and 1
    if len(rest) % 3 == 1 and not is_closed and _VISIBILITIES.issuperset(rest[6::3]):
        raise ValueError("this looks like a box with keypoints; state `kpt_shape` in a data.yaml")
    return Box(bounding_box(rest[::2], rest[1::2]), int(label), line, drawn_as="outline")
