"""LabelMe: a JSON file of shapes for each picture."""

import math
from typing import Any

from ..support.errors import InputError
from .annotations import Box, Labels, bounding_box, stated_size
from .json_files import WRONG_FIELD, read_json
from .problems import Problems
from .recognise import LABELME, recognise

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def _load(file: str) -> dict[str, Any]:
    document = read_json(file, "a LabelMe file", megabytes=256)  # it may hold the picture too
    return document if isinstance(document, dict) else {}


def is_labelme(file: str) -> bool:
    """Cameras and scrapers write JSON beside pictures too. Damaged JSON is not passed over."""
    try:
        return recognise(file) == LABELME or "shapes" in _load(file)
    except InputError:
        return True


def stated_picture(file: str) -> str:
    return str(_load(file).get("imagePath"))


def read_labels(file: str, problems: Problems) -> Labels:
    document = _load(file)
    if not isinstance(document.get("shapes"), list):
        raise InputError('has no "shapes" list; expected a LabelMe file', file)
    objects: dict[object, Box] = {}
    for number, shape in enumerate(document["shapes"], start=1):
        try:
            box = _box(shape, f"shape {number}")
        except WRONG_FIELD:
            problems.add(f"shape {number} needs a label, and points as [x, y] pairs", file)
            continue
        # A group's outlines are the visible parts of one object.
        is_part = box.drawn_as == "outline" and shape.get("group_id") is not None
        key = (box.label, str(shape["group_id"])) if is_part else number
        corners = box.corners + objects.get(key, box).corners
        objects[key] = box._replace(corners=bounding_box(corners[::2], corners[1::2]))
    size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
    return Labels(list(objects.values()), size)


def _box(shape: dict[str, Any], title: str) -> Box:
    kind, name = shape.get("shape_type") or "polygon", shape["label"].strip()
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if not name or not all(math.isfinite(x + y) for x, y in points):
        raise ValueError
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    corners = bounding_box([x for x, _ in points], [y for _, y in points])
    box = Box(corners, name, None, difficult=shape.get("difficult") is True, title=title)
    if kind in _WITHOUT_AREA:
        return box._replace(drawn_as="point or line")
    return box if kind == "rectangle" else box._replace(drawn_as="outline")
