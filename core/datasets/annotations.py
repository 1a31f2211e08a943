"""What each format's reader hands over: labels as they were written, not yet checked."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..support.size import Size
from .problems import Problems

Corners = tuple[float, float, float, float]  # x0, y0, x1, y1


class Box(NamedTuple):
    corners: Corners
    label: int | str  # a class id, or a name in formats that have no ids
    line: int | None
    difficult: bool = False
    crowd: bool = False
    area: float | None = None
    title: str = "the box"  # what messages call it
    drawn_as: Literal["box", "outline", "point or line"] = "box"


def bounding_box(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    return min(xs), min(ys), max(xs), max(ys)


def stated_size(width: Any, height: Any) -> Size | None:
    """The size that labels give for their picture. Tools leave it out, or write zeros."""
    try:
        size = Size(round(float(width)), round(float(height)))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None


class Labels(NamedTuple):
    """All that is said of one picture."""

    boxes: Sequence[Box] = ()
    stated_size: Size | None = None
    in_fractions: bool = False


LabelReader = Callable[[str, Problems], Labels]


class ImageAnnotation(NamedTuple):
    image: str
    label_file: str | None = None  # None where the picture has none
    labels: Labels | LabelReader = Labels()  # a picture's own file is read only when it is needed
    image_id: int | str | None = None


class ClassList(NamedTuple):
    """What a dataset says of its classes, outside its labels."""

    names: tuple[str, ...] | None = None
    files: tuple[str, ...] = ()  # that say it
    stated_count: int | None = None
    has_keypoints: bool = False  # which follow each box in its row


class Rival(NamedTuple):
    """A second set of labels, which must say the same of the pictures that it shares."""

    read: Callable[[Problems], "AnnotationSet"]
    is_same_part: bool = False  # it describes the same split, so it must share them all


class AnnotationSet(NamedTuple):
    format: str
    images: Sequence[ImageAnnotation]
    classes: ClassList = ClassList()
    files: tuple[str, ...] = ()  # lists and tables that were read
    category_ids: tuple[int, ...] | None = None
    folders: tuple[Path, ...] = ()  # that were taken whole, so all in them must be accounted for
    notes: tuple[str, ...] = ()
    rivals: tuple[Rival, ...] = ()

    @property
    def paths(self) -> set[str]:
        """Every file that it rests on."""
        own = (path for one in self.images for path in (one.image, one.label_file) if path)
        return {*self.files, *self.classes.files, *own}


class Split(NamedTuple):
    read: Callable[[Problems], AnnotationSet]
    files: tuple[str, ...] = ()  # its lists and tables, as far as they are known without reading
    is_empty: bool = False


# By the data's own names. Data that is not split has one, under WHOLE.
Splits = dict[str, Split]
WHOLE = ""
