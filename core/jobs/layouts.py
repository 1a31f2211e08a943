"""A frame's detections as text: a line of JSON, rows of CSV, or a Darknet label file."""

import csv
import io
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..detection.result import Detections
from .sources import Frame

_COLUMNS = ("image", "frame", "time", "width", "height")
# What a spreadsheet would run, and the quote that stops it, so that the escape can be undone.
_FORMULA = re.compile(r"['\t\r\n]|\s*[-=+@－＝＋＠]")


def _about(frame: Frame, found: Detections) -> dict[str, Any]:
    about: dict[str, Any] = {"image": frame.source.name}
    if frame.timing:
        about |= {"frame": frame.timing.number, "time": round(float(frame.timing.time), 6)}
    return about | found.image_size._asdict()


def _json_line(frame: Frame, found: Detections) -> str:
    line = _about(frame, found) | {"detections": found.records()}
    return json.dumps(line, ensure_ascii=False) + "\n"


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _csv_rows(frame: Frame, found: Detections) -> str:
    shared = [*map(_as_text, map(_about(frame, found).get, _COLUMNS))]
    csv.writer(rows := io.StringIO()).writerows(
        [*shared, row["class_id"], _as_text(row["class_name"]), row["score"], *row["box"]]
        for row in found.records()
    )
    return rows.getvalue()


class ResultFormat(NamedTuple):
    name: str
    title: str
    format: Callable[[Frame, Detections], str]


JSON_LINES = ResultFormat("JSON", "", _json_line)
CSV = ResultFormat(
    "CSV", ",".join(_COLUMNS) + ",class_id,class_name,score,x0,y0,x1,y1\r\n", _csv_rows
)


def label_text(found: Detections) -> str:
    """`class cx cy width height`, in fractions of the picture. A box of no area is left out."""
    corners = found.boxes / np.tile(found.image_size, 2)
    low, high = corners[:, :2], corners[:, 2:]
    rows = np.hstack([(low + high) / 2, high - low]).round(6).tolist()
    return "".join(
        f"{class_id} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
        for class_id, (x, y, width, height) in zip(found.class_ids.tolist(), rows, strict=True)
        if width > 0 and height > 0
    )
