"""Class names and anchors, as people save or type them."""

import math
import os
import re
from collections.abc import Sequence

from ..support.errors import InputError
from ..support.files import PathName, numbered_lines, read_text
from ..support.size import Size
from .layers import Anchors

NUMBER_SEPARATORS = re.compile(r"[\s,;，]+")
# `#` alone, `C#` and `player #7` are names.
_NAME_COMMENT = re.compile(r"(?:^|\s)#(?!\d).+")
_NAMES_TITLE = re.compile(r"(?i)(class[ _]?names?|names|classes|labels|categories):?")
# At 608 pixels the coarsest grid has 19 cells a side.
_LARGEST_GRID = 20
_LARGEST_ANCHOR = 100_000
_LARGEST_FRACTION = 1.5  # an anchor may be larger than the picture
_DIGITS = ".9g"  # all that Darknet's float32 holds

AnchorSource = PathName | Sequence[float] | Sequence[Sequence[float]]


def refuse_stand_in(start: bytes, file: PathName) -> None:
    """Name the two things that failed downloads leave in a file's place."""
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if start.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer, not the file; run `git lfs pull`", file)
    if re.match(rb"<(!doctype|html|head|body|\?xml|!--|script|meta)", start):
        raise InputError("this is an HTML page, not the file; download the raw file again", file)


def parse_numbers(text: str) -> list[float]:
    numbers = []
    for word in filter(None, NUMBER_SEPARATORS.split(text)):
        try:
            numbers.append(float(word))
        except ValueError:
            raise ValueError(f"expected a number, not {word[:40]!r}") from None
        if not math.isfinite(numbers[-1]):
            raise ValueError(f"expected a finite number, not {word[:40]!r}")
    if not numbers:
        raise ValueError("expected a number, and found none")
    return numbers


def pair_anchors(values: Sequence[float], in_cells: bool = False) -> Anchors:
    if len(values) % 2 or not values:
        raise ValueError(f"found {len(values)} numbers; expected pairs of width and height")
    if not all(0 <= value < _LARGEST_ANCHOR for value in values) or not any(values):
        raise ValueError(f"expected anchor sides from 0 to {_LARGEST_ANCHOR}, and not all 0")
    if max(values) <= _LARGEST_FRACTION and not in_cells:
        raise ValueError(
            "these anchors look like fractions of the image; expected network pixels, "
            "so multiply them by the network's size"
        )
    sides = [float(format(value, _DIGITS)) for value in values]  # as a stored cfg gives them back
    return tuple(zip(sides[::2], sides[1::2], strict=True))


def format_anchors(anchors: Anchors) -> str:
    return ", ".join(f"{width:{_DIGITS}},{height:{_DIGITS}}" for width, height in anchors)


def read_anchors(source: AnchorSource, fractions_of: Size | None = None) -> Anchors:
    """Read a file, a typed list such as `10,13, 16,30`, or a sequence of numbers or pairs.

    Fractions of the input are refused, unless `fractions_of` gives its size.
    """
    file, text = None, str(source)
    if not isinstance(source, str | os.PathLike):
        text = str([item.tolist() if hasattr(item, "tolist") else item for item in source])
    elif os.path.exists(source) or not re.match(r"[\s\[(]*(anchors\s*=|[-.\d]+[^/\\]*$)", text):
        file, text = source, read_text(source, "anchors: a file, or a list such as 10,13,16,30")
    values: list[float] = []
    for number, line in numbered_lines(text):
        line = re.sub(r"#.*|^\w+\s*[=:]|[\[\]()\"]|(?<=\d)[x×](?=\d)", " ", line).strip(" ,;\t")
        is_title = not values and not re.match(r"[-+.\d]", line)
        try:
            values += parse_numbers(line) if line and not is_title else []
        except ValueError as error:
            raise InputError(str(error), file or "--anchors", number if file else None) from None
    try:
        if fractions_of and values and max(values) <= _LARGEST_FRACTION:
            return pair_anchors([value * fractions_of[n % 2] for n, value in enumerate(values)])
        anchors = pair_anchors(values)
        if max(values) < _LARGEST_GRID and any(value % 1 or value == 1 for value in values):
            raise ValueError(
                "these anchors look like grid units; expected network pixels, so multiply each by "
                "its head's stride (8, 16 or 32). If they are pixels, give them in a cfg"
            )
    except ValueError as error:
        raise InputError(str(error), file or "--anchors") from None
    return anchors


def read_names(
    path: PathName, classes: int | None = None, counted_by: str = "the model has"
) -> tuple[str, ...]:
    """Read one name per line. With `classes`, refuse any other count.

    To Darknet a blank line is a class, and to people it is none, so only a count can tell.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError("names must be the path of a file with one name per line")
    text = read_text(path, "class names, one per line")
    refuse_stand_in(text[:512].encode(), path)
    lines = {at: _NAME_COMMENT.sub("", line).strip() for at, line in numbered_lines(text)}
    named = {at: name for at, line in lines.items() if (name := line.rstrip(", \t") or line)}
    if not named:
        raise InputError("is empty; expected class names, one per line", path)
    names, last = list(named.values()), max(named)
    if len(names) == 1 and classes != 1:
        names = [name.strip() for name in names[0].split(",")]
    blanks = [at for at in range(1, last) if at not in lines]
    # Nobody gives Darknet a file with comment lines, or a blank line after every name.
    is_double_spaced = len(named) > 2 and list(named) == list(range(1, last + 1, 2))
    if blanks and not is_double_spaced and len(lines) == len(named) == len(names) != classes:
        if classes is None:
            raise InputError(
                "Darknet counts this blank line as a class, and other tools do not; "
                "delete it, or write a name in it",
                path,
                blanks[0],
            )
        if classes == last:
            return tuple(named.get(at, name) for at, name in enumerate(placeholder_names(last), 1))
    if classes is None and _NAMES_TITLE.fullmatch(names[0]):
        raise InputError(
            f"{names[0]!r} looks like a title, not a class; delete it", path, min(named)
        )
    if classes is not None and len(names) != classes:
        raise InputError(
            f"has {len(names)} names, but {counted_by} {classes} classes; "
            "expected one name per line and no title",
            path,
        )
    return tuple(names)


def placeholder_names(classes: int) -> tuple[str, ...]:
    """What the classes of a model are called when nobody has named them."""
    return tuple(f"class_{index}" for index in range(classes))
