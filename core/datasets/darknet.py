"""Darknet and YOLO labels: a text file for each picture, with `class cx cy width height` rows."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..darknet.text import NUMBER_SEPARATORS, parse_numbers
from ..support.errors import InputError
from ..support.files import MEGABYTE, numbered_lines, read_text
from .classes import list_some
from .listing import Box, Entry, Listing
from .names import Names, names_near
from .paths import IMAGE_FOLDERS, Companions, child_named, files_by_stem, parallel_folders
from .problems import Problems

FORMAT = "Darknet labels"
_ROW = "`class cx cy width height`"
# A box may overhang the edge, but no fraction is this large.
_LARGEST_FRACTION = 2

log = logging.getLogger(__name__)


def _label_folders(folder: Path) -> list[Path]:
    """Where the labels of a folder's pictures may be, likeliest first."""
    places = [*parallel_folders(folder, IMAGE_FOLDERS, ["labels"]), folder]
    for holder in (folder, folder.parent):
        if labels := child_named(holder, "labels"):
            places += [labels / folder.name, labels]
    return places


def label_images(images: Sequence[str], home: Path, names: Names, problems: Problems) -> Listing:
    """Pair pictures with their label files. Without `names`, they are sought around `home`."""
    labels, entries = Companions(_label_folders, [".txt"]), []
    for image in images:
        file = labels.find(image)
        entries.append(Entry(image, file, _read_boxes(file, problems) if file else (), True))
    if not names.names:
        used = _folders_of(entry.label_file for entry in entries if entry.label_file)
        found = names_near(home, *map(Path, used)) if used else Names()
        names = Names(found.names, names.files + found.files)
    return Listing(FORMAT, entries, *names)


def _folders_of(files: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(os.path.dirname, files)))


def without_strays(entries: list[Entry]) -> list[Entry]:
    """A folder may also hold pictures that nobody has labelled, and labels of deleted ones."""
    used = {entry.label_file: entry.image for entry in entries if entry.label_file}
    if not used:
        return entries
    orphans = [
        file
        for folder in _folders_of(used)
        for file in files_by_stem(Path(folder), [".txt"]).values()
        if file not in used and _holds_boxes(file)
    ]
    if orphans:
        log.warning("labels left out, as their images are missing: %s", list_some(orphans, 3))
    bare = {*_folders_of(entry.image for entry in entries)} - {*_folders_of(used.values())}
    if not bare:
        return entries
    log.warning(
        "folders left out, as they have no label files (an empty one marks a negative image): %s",
        list_some(sorted(bare), 3),
    )
    return [entry for entry in entries if os.path.dirname(entry.image) not in bare]


def _holds_boxes(file: str) -> bool:
    with open(file, "rb") as opened:
        return bool(re.match(rb"\W*\d+\s+[\d.]+\s", opened.read(64)))


def _read_boxes(file: str, problems: Problems) -> Iterator[Box]:
    try:
        lines = list(numbered_lines(read_text(file, f"rows of {_ROW}", 16 * MEGABYTE)))
    except InputError as error:
        problems.keep(error)
        return
    for number, line in lines:
        try:
            rows = _parse_rows(line)
        except ValueError as error:
            is_title = number == lines[0][0] and len(lines) > 1 and not re.search(r"\d", line)
            if not is_title:
                problems.add(str(error), file, number)
            continue
        for label, x, y, width, height in rows:
            if max(x, y, width, height) > _LARGEST_FRACTION:
                problem = "these look like pixels; expected fractions of the image's size, 0 to 1"
                problems.add(problem, file, number)
            elif width < 0 or height < 0:
                problems.add("negative width or height; are the corners swapped?", file, number)
            else:
                corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
                yield Box(corners, int(label), number)


def _parse_rows(line: str) -> list[Sequence[float]]:
    try:
        label, x, y, width, height = line.split()
        return [(int(label), float(x), float(y), float(width), float(height))]
    except ValueError:
        return _parse_unusual_rows(line.partition("#")[0])


def _parse_unusual_rows(line: str) -> list[Sequence[float]]:
    words = [word.strip(",") for word in re.findall(r"[^\s;]*[^\s;,][^\s;]*", line)]
    if len(words) == 5:  # so any comma that is left is a decimal one
        line = " ".join(words).replace(",", ".")
    if not NUMBER_SEPARATORS.sub("", line):
        return []
    try:
        values = parse_numbers(line)
    except ValueError as error:
        raise ValueError(f"{error}; a row is {_ROW}") from None
    if len(values) % 5 == 0 and all(label.is_integer() for label in values[::5]):
        return [values[start : start + 5] for start in range(0, len(values), 5)]
    if len(values) == 5:
        raise ValueError(f"the class is {values[0]:g}; expected a whole number first, in {_ROW}")
    hint = "; export boxes, not scores, polygons or keypoints" if len(values) > 5 else ""
    raise ValueError(f"found {len(values)} numbers; expected {_ROW}{hint}")
