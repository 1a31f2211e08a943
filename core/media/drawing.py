"""Labelled boxes, with lines and letters sized by each box."""

import colorsys
import logging
import math
import os
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ..detection.result import Detections
from ..support.errors import InputError
from ..support.files import PathName
from ..support.size import Size
from .fonts import font_for
from .images import ImageSource, Pixels, load_pixels

Colour = tuple[int, int, int]
Rectangle = tuple[int, int, int, int]
Boxes = NDArray[np.int64]  # [n, 4]

MAX_LABELS = 100  # more would hide the picture; the rest keep their boxes
_MOST_PROTECTED = 1000  # the best boxes, which labels keep clear of
_MAY_HIDE = 0.2  # of a box's area, at worst; half of that counts as nothing
_SMALLEST_TEXT = 10
_GOLDEN_RATIO = (5**0.5 - 1) / 2

log = logging.getLogger(__name__)


def draw(
    image: ImageSource, detections: Detections, font: PathName | None = None, *, labels: bool = True
) -> Image.Image:
    """Return an upright RGB copy of the picture with its detections drawn on it.

    `font` is a font file. A name that it cannot write is written in one of the system's.
    With `labels=False`, only the boxes are drawn.
    """
    return Image.fromarray(drawn_pixels(load_pixels(image), detections, font, labels))


def drawn_pixels(
    pixels: Pixels, detections: Detections, font: PathName | None, labels: bool
) -> Pixels:
    """As `draw`, from array to array: a video's frame would take longer to pass through Pillow."""
    canvas, picture = pixels.copy(), Size(*pixels.shape[1::-1])
    if picture != detections.image_size:
        raise InputError(
            f"the picture is {picture}, but the detections are of one that is "
            f"{detections.image_size}"
        )
    detections = detections[np.argsort(-detections.scores, kind="stable")]
    boxes = _pixel_boxes(detections.boxes, picture)
    # Mean sides, so that a panorama's labels suit its height as well as its width.
    side = math.sqrt(picture.width * picture.height)
    extents = boxes[:, 2:] - boxes[:, :2]
    sides = np.sqrt(extents.prod(axis=1))
    lines = np.minimum(np.ceil(sides / 40), math.ceil(side / 360)).astype(int)
    lines = np.minimum(lines, (extents.min(axis=1) + 3) // 4)
    rows = zip(boxes.tolist(), lines.tolist(), detections.class_ids.tolist(), strict=True)
    for (left, top, right, bottom), line, class_id in reversed(list(rows)):  # the best ends on top
        box = canvas[top:bottom, left:right]
        box[:line] = box[-line:] = box[:, :line] = box[:, -line:] = class_colour(class_id)
    if labels:
        least, most = (max(_SMALLEST_TEXT, round(side / share)) for share in (200, 40))
        sizes = np.rint(sides / 9).clip(least, most).astype(int).tolist()
        _draw_labels(canvas, detections, boxes, sizes, None if font is None else os.fspath(font))
    return canvas


def _draw_labels(
    canvas: Pixels, detections: Detections, boxes: Boxes, sizes: list[int], font: str | None
) -> None:
    taken: list[Rectangle] = []
    for row, box, size in zip(detections[:MAX_LABELS], boxes, sizes, strict=False):
        name = _writable_name(row.class_name, row.class_id, font)
        # Where it has no room, a label shrinks and then gives up its score.
        whole, small = (name, f"{row.score:.2f}"), max(_SMALLEST_TEXT, size * 2 // 3)
        for texts, height in ((whole, size), (whole, small), ((name,), small)):
            words = [_lettering(text, height, font) for text in texts]
            label = Size(sum(word.width for word in words), words[0].height)
            places = _places(box.tolist(), label, detections.image_size)
            if place := _best_place(places, taken, boxes[:_MOST_PROTECTED]):
                taken.append(place)
                _paint_label(canvas, place, words, class_colour(row.class_id))
                break


@lru_cache(maxsize=1024)
def class_colour(class_id: int) -> Colour:
    """Steps of the golden ratio round the colour wheel keep neighbouring classes far apart."""
    hue = (0.33 + class_id * _GOLDEN_RATIO) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.85 - 0.15 * (class_id % 3), 0.95)
    return round(red * 255), round(green * 255), round(blue * 255)


def _pixel_boxes(boxes: NDArray[np.float32], picture: Size) -> Boxes:
    """At least one pixel each way, inside the picture. The far edges are exclusive."""
    corners = np.rint(np.nan_to_num(boxes))
    near = corners[:, :2].clip(0, np.subtract(picture, 1))
    return np.hstack([near, corners[:, 2:].clip(near + 1, picture)]).astype(np.int64)


@lru_cache(maxsize=1024)
def _writable_name(name: str, class_id: int, font: str | None) -> str:
    if font_for(name, font):
        return name
    log.warning("no font here can write %r, so it is drawn as class %d; use --font", name, class_id)
    return f"class {class_id}"


@lru_cache(maxsize=2048)
def _lettering(text: str, size: int, preferred: str | None) -> Image.Image:
    """A mask of the text with its margins. Every font gets the same height and baseline."""
    found = font_for(text, preferred)
    if found is None:
        raise InputError("this Pillow was built without FreeType; reinstall it to draw labels")
    font, margin = found.font_variant(size=size), round(size / 5)
    mask = Image.new("L", (math.ceil(font.getlength(text)) + 2 * margin, round(size * 1.35)))
    ImageDraw.Draw(mask).text((margin, round(size * 1.03)), text, 255, font, anchor="ls")
    return mask


def _places(box: list[int], label: Size, picture: Size) -> Boxes:
    """The places on the box's edge that are inside the picture, the most usual first."""
    tops = (box[1] - label.height, box[1], box[3] - label.height, box[3])
    lefts = [max(0, min(x, picture.width - label.width)) for x in (box[0], box[2] - label.width)]
    places = [
        (left, top, left + label.width, top + label.height)
        for top in tops
        if 0 <= top <= picture.height - label.height
        for left in lefts
    ]
    return np.array(places, np.int64).reshape(-1, 4)


def _most_hidden(places: Boxes, boxes: Boxes) -> NDArray[np.float64]:
    """For each place, the largest share of any box that it covers."""
    low = np.maximum(places[:, None, :2], boxes[:, :2])
    shared = (np.minimum(places[:, None, 2:], boxes[:, 2:]) - low).clip(0).prod(axis=2)
    return (shared / (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)).max(axis=1, initial=0)


def _best_place(places: Boxes, taken: list[Rectangle], boxes: Boxes) -> Rectangle | None:
    """Of those that cover no better label, the first that leaves every object in full sight."""
    places = places[_most_hidden(places, np.array(taken, np.int64).reshape(-1, 4)) == 0]
    hidden = _most_hidden(places, boxes).clip(_MAY_HIDE / 2)
    return tuple(places[hidden.argmin()].tolist()) if (hidden <= _MAY_HIDE).any() else None


def _paint_label(
    canvas: Pixels, place: Rectangle, words: list[Image.Image], colour: Colour
) -> None:
    left, top, right, bottom = place
    label = Image.new("RGB", (right - left, bottom - top), colour)
    ink = (0, 0, 0) if np.dot(colour, (0.299, 0.587, 0.114)) > 125 else (255, 255, 255)
    start = 0
    for word in words:
        label.paste(ink, (start, 0), word)
        start += word.width
    covered = canvas[top:bottom, left:right]  # which is narrower in a very narrow picture
    covered[:] = np.asarray(label)[:, : covered.shape[1]]
