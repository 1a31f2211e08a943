"""A CSV table with a box in each row, as in TensorFlow's tutorials, Roboflow and RetinaNet."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..support.errors import InputError
from ..support.files import MEGABYTE, read_text
from ..support.size import Size
from .annotations import AnnotationSet, Box, ClassList, ImageAnnotation, Labels, stated_size
from .names import find_classes
from .paths import PathFinder
from .problems import Problems
from .recognise import CSV, IMAGE_ENDING
from .splits import split_kind

_EXPECTED = "the columns filename, class, xmin, ymin, xmax and ymax"
_MOST_TITLE_LINES = 20
_CLASS_NUMBER = re.compile(r"\d{1,9}(\.0)?")  # pandas writes 1.0 in a column with an empty cell
# Each field's usual titles, likeliest first, without letter case and separators.
_TITLES = {
    "image": ("filename", "imagepath", "filepath", "path", "imagename", "image", "file", "imageid"),
    "label": ("class", "classname", "label", "labelname", "category", "name", "classid"),
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
    "split": ("split", "subset", "set"),
}
_CORNER_TITLES = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
)
_CORNERS = _CORNER_TITLES[0]
_RETINANET = {field: column for column, field in enumerate(("image", *_CORNERS, "label"))}


def _columns(row: list[str]) -> dict[str, int] | None:
    titles = [re.sub(r"[\W_]", "", cell).lower() for cell in row]
    columns = {
        field: titles.index(title)
        for field, usual in _TITLES.items()
        for title in reversed(usual)
        if title in titles
    }
    for corners in _CORNER_TITLES:
        # With an x3 they are the corners of a polygon.
        is_one_box = all(titles.count(title) == 1 for title in corners) and "x3" not in titles
        if is_one_box and {"image", "label"} <= {*columns}:
            return columns | dict(zip(_CORNERS, map(titles.index, corners), strict=True))
    return None


def _is_retinanet(row: list[str]) -> bool:
    """Its table has no titles: path, corners, class."""
    is_picture = len(row) == 6 and re.search(f"(?i)({IMAGE_ENDING})$", row[0].strip())
    return bool(is_picture) and all(re.fullmatch(r"[-\d.,\s]*", cell) for cell in row[1:5])


def _rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The separator is the one that parts the titles."""
    text = read_text(file, f"a table with {_EXPECTED}", 1024 * MEGABYTE)
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        columns, titles = None, []
        try:
            for row in reader:
                if not "".join(row).strip() or (row[0].startswith("#") and len(row) < 6):
                    continue
                if not columns and _is_retinanet(row):
                    columns, titles = _RETINANET, list(_RETINANET)
                if not columns:
                    if not (columns := _columns(row)) and reader.line_num > _MOST_TITLE_LINES:
                        break
                    titles = row
                elif row != titles:  # joined tables repeat them
                    if "".join(row[(width := len(titles)) :]).strip():
                        raise csv.Error(f"over {width} cells; quote any that holds {separator!r}")
                    cells = {key: row[at].strip() for key, at in columns.items() if at < len(row)}
                    yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"not valid CSV: {error}", file, reader.line_num) from None
        if columns:
            return
    raise InputError(f"expected {_EXPECTED}, with corners in pixels", file)


def _box(cells: dict[str, str], line: int) -> Box:
    corners = []
    for title in _CORNERS:
        text = cells.get(title, "")
        try:
            # 1,234 may be a thousand or one.
            corners.append(float(text if re.search(r",\d{3}$", text) else text.replace(",", ".")))
        except ValueError:
            raise ValueError(f"expected a plain number as {title}, not {text[:40]!r}") from None
    if not cells.get("label"):
        raise ValueError("this box has no class")
    x0, y0, x1, y1 = corners
    return Box((x0, y0, x1, y1), cells["label"], line)


def read_table(file: Path, stated: ClassList, problems: Problems) -> AnnotationSet:
    boxes: defaultdict[str, list[Box]] = defaultdict(list)
    lines: dict[str, int] = {}
    sizes: dict[str, Size] = {}
    splits: set[str] = set()
    boxless: dict[object, int] = {}  # by class, as "background" or "No finding"
    for line, cells in _rows(file):
        written = cells.get("image", "")
        lines.setdefault(written, line)
        splits.add(cells.get("split", ""))
        size = stated_size(cells.get("width"), cells.get("height"))
        try:
            if size and sizes.setdefault(written, size) != size:
                raise ValueError(f"{written} is {size} here, and {sizes[written]} further up")
            if any(map(cells.get, _CORNERS)):  # a row without them marks a picture of nothing
                boxes[written].append(_box(cells, line))
            else:
                boxless.setdefault(cells.get("label"), line)
        except ValueError as error:
            problems.add(str(error), file, line)
    for label in boxless.keys() & {box.label for it in boxes.values() for box in it}:
        problems.add(
            f"{label} has no corners here; add them, or clear the class", file, boxless[label]
        )
    if len({*map(split_kind, splits)} - {None}) > 1:
        raise InputError("mixes splits; save each apart, as train.csv, val.csv or test.csv", file)
    numbered = all(_CLASS_NUMBER.fullmatch(str(box.label)) for it in boxes.values() for box in it)
    classes = find_classes(file.parent, (), stated)
    # Where the numbers are in the list of names, as for digits, they are names.
    numbered = numbered and not any(map(_CLASS_NUMBER.fullmatch, classes.names or ()))
    finder = PathFinder.for_pictures(file)
    images: dict[str, Labels] = {}
    paths = finder.find_all(lines)
    for written, line in lines.items():
        if not (path := paths.get(written)):
            problems.add(f"no such image: {written}", file, line)
            continue
        own = [it._replace(label=int(float(it.label))) if numbered else it for it in boxes[written]]
        images[path] = Labels([*images.get(path, Labels()).boxes, *own], sizes.get(written))
    annotations = [ImageAnnotation(path, str(file), labels) for path, labels in images.items()]
    return AnnotationSet(CSV, annotations, classes, (str(file),), notes=finder.notes)
