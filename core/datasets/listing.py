"""What each format's reader hands over: labels as they were written, not yet checked."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..support.size import Size
from .problems import Problems


class Box(NamedTuple):
    corners: tuple[float, float, float, float]  # x0, y0, x1, y1
    label: int | str  # a class id, or a name in formats that have no ids
    line: int | None
    difficult: bool = False
    crowd: bool = False
    area: float | None = None
    title: str = "the box"  # what messages call it


class Entry(NamedTuple):
    image: str
    label_file: str | None = None  # None where the picture has none
    boxes: Iterable[Box] = ()  # may be read only when it is iterated
    in_fractions: bool = False
    stated_size: Size | None = None
    image_id: int | str | None = None


class Listing(NamedTuple):
    format: str
    entries: Iterable[Entry]
    names: tuple[str, ...] | None = None
    files: tuple[str, ...] = ()  # lists and names that were read
    category_ids: tuple[int, ...] | None = None


Reader = Callable[[Problems], Listing]
# A dataset's readers by split. Data that is not split has one, under WHOLE.
Parts = dict[str, Reader]
WHOLE = ""
