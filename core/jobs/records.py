"""A frame's detections as a line of JSON or as rows of CSV, and the way back for a resumed job."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

from ..detection.result import Detections
from .writer import Frame

CSV_COLUMNS = (
    *("image", "frame", "time", "width", "height"),
    *("class_id", "class_name", "score", "x0", "y0", "x1", "y1"),
)
CSV_TITLE = ",".join(CSV_COLUMNS) + "\r\n"
_JSON_START = b'{"image": '
# What a spreadsheet would run, and the quote that stops it, so that the escape can be undone.
_FORMULA = re.compile(r"['\t\r\n]|\s*[-=+@－＝＋＠]")


class Stored(NamedTuple):
    """A whole line or row of a results file."""

    image: str
    frame: int
    end: int  # in bytes from the start of the file


class ForeignLine(Exception):
    """A results file holds something that this program did not write."""

    def __init__(self, number: int) -> None:
        self.number = number


def _about(frame: Frame, found: Detections) -> dict[str, Any]:
    about: dict[str, Any] = {"image": frame.source.path}
    if frame.timing:
        about |= {"frame": frame.timing.number, "time": round(float(frame.timing.time), 6)}
    return about | found.image_size._asdict()


def json_line(frame: Frame, found: Detections) -> str:
    record = _about(frame, found) | {"detections": found.records()}
    return json.dumps(record, ensure_ascii=False) + "\n"


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def csv_rows(frame: Frame, found: Detections) -> str:
    about = _about(frame, found)
    shared = [_as_text(about.get(column)) for column in CSV_COLUMNS[:5]]
    rows = io.StringIO()
    csv.writer(rows).writerows(
        [*shared, record["class_id"], _as_text(record["class_name"]), record["score"]]
        + record["box"]
        for record in found.records()
    )
    return rows.getvalue()


def stored_json(file: BinaryIO) -> Iterator[Stored]:
    """A last line that was cut off is passed over."""
    end = 0
    for number, line in enumerate(file, start=1):
        end += len(line)
        if line.isspace():
            continue
        try:
            record = json.loads(line)
            if not isinstance(record["image"], str) or "detections" not in record:
                raise ForeignLine(number)
            yield Stored(record["image"], int(record.get("frame", 0)), end)
        except (ValueError, LookupError, TypeError, RecursionError):
            if line.endswith(b"\n") or not _JSON_START.startswith(line[: len(_JSON_START)]):
                raise ForeignLine(number) from None


def stored_csv(file: BinaryIO) -> Iterator[Stored]:
    """The title comes as a row of no image. A last row that was cut off is passed over."""
    title = file.readline()
    text = title.decode("utf-8-sig", "ignore")
    if text.rstrip() != CSV_TITLE.rstrip() and not CSV_TITLE.startswith(text):
        raise ForeignLine(1)
    if not text.endswith("\n"):
        return
    yield Stored("", 0, file.tell())

    def whole_lines() -> Iterable[str]:
        return (line.decode(errors="replace") for line in file if line.endswith(b"\n"))

    rows = csv.reader(whole_lines())
    try:
        for row in rows:
            if len(row) == len(CSV_COLUMNS):
                yield Stored(row[0].removeprefix("'"), int(row[1] or 0), file.tell())
            elif any(row) and file.read(1):
                raise ForeignLine(rows.line_num + 1)
    except (csv.Error, ValueError):
        raise ForeignLine(rows.line_num + 1) from None
