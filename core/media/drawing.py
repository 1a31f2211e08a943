"""Labelled boxes, scaled to the picture."""

import colorsys
import logging
import math
import os
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from ..detection.result import Detections
from ..support.errors import InputError
from ..support.files import PathName
from ..support.size import Size
from .fonts import font_for
from .images import ImageSource, load_image

Colour = tuple[int, int, int]
Rectangle = tuple[int, int, int, int]

MAX_LABELS = 100  # more would hide the picture; the rest keep their boxes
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
    canvas = load_image(image)
    if canvas is image:
        canvas = canvas.copy()
    if canvas.size != detections.image_size:
        raise InputError(
            f"the picture is {Size(*canvas.size)}, but the detections are of one that is "
            f"{detections.image_size}"
        )
    # The mean side, so that a panorama's labels suit its height as well as its width.
    side = math.sqrt(canvas.width * canvas.height)
    line, text_size = math.ceil(side / 280), max(_SMALLEST_TEXT, round(side / 40))
    boxes = [_pixel_box(box, Size(*canvas.size)) for box in detections.boxes.tolist()]
    class_ids = detections.class_ids.tolist()
    pen = ImageDraw.Draw(canvas)
    # Worst first, so that the best ends on top.
    for box, class_id in zip(boxes[::-1], class_ids[::-1], strict=True):
        thickness = min(line, (box[2] - box[0] + 1) // 2, (box[3] - box[1] + 1) // 2)
        corners = (box[0], box[1], box[2] - 1, box[3] - 1)
        pen.rectangle(corners, outline=class_colour(class_id), width=thickness)
    if not labels:
        return canvas
    taken: list[Rectangle] = []
    font = None if font is None else os.fspath(font)
    for box, class_id, score in zip(boxes[:MAX_LABELS], class_ids, detections.scores, strict=False):
        name = _writable_name(detections.names[class_id], class_id, font)
        words = [_lettering(word, text_size, font) for word in (name, f"{score:.2f}")]
        size = Size(sum(word.width for word in words), words[0].height)
        if place := _free_place(box, size, Size(*canvas.size), taken):
            taken.append(place)
            _paint_label(canvas, place, words, class_colour(class_id))
    return canvas


@lru_cache(maxsize=1024)
def class_colour(class_id: int) -> Colour:
    """Steps of the golden ratio round the colour wheel keep neighbouring classes far apart."""
    hue = (0.33 + class_id * _GOLDEN_RATIO) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.85 - 0.15 * (class_id % 3), 0.95)
    return round(red * 255), round(green * 255), round(blue * 255)


def _pixel_box(box: list[float], picture: Size) -> Rectangle:
    """At least one pixel each way, inside the picture. The far edges are exclusive."""
    left, top = min(round(box[0]), picture.width - 1), min(round(box[1]), picture.height - 1)
    return left, top, max(round(box[2]), left + 1), max(round(box[3]), top + 1)


@lru_cache(maxsize=1024)
def _writable_name(name: str, class_id: int, font: str | None) -> str:
    if font_for(name, font):
        return name
    log.warning("no font here can write %r, so it is drawn as class %d; use --font", name, class_id)
    return f"class {class_id}"


@lru_cache(maxsize=512)
def _lettering(text: str, size: int, preferred: str | None) -> Image.Image:
    """A mask of the text with its margins. Every font gets the same height and baseline."""
    found = font_for(text, preferred)
    if found is None:
        raise InputError("this Pillow was built without FreeType; reinstall it to draw labels")
    font, margin = found.font_variant(size=size), round(size / 5)
    mask = Image.new("L", (math.ceil(font.getlength(text)) + 2 * margin, round(size * 1.35)))
    ImageDraw.Draw(mask).text((margin, round(size * 1.03)), text, 255, font, anchor="ls")
    return mask


def _free_place(
    box: Rectangle, label: Size, picture: Size, taken: list[Rectangle]
) -> Rectangle | None:
    """A place on the box's edge that is inside the picture and covers no better label."""
    for top in (box[1] - label.height, box[1], box[3] - label.height, box[3]):
        if not 0 <= top <= picture.height - label.height:
            continue
        for wanted in (box[0], box[2] - label.width):
            left = max(0, min(wanted, picture.width - label.width))
            right, bottom = left + label.width, top + label.height
            if not any(
                left < x1 and x0 < right and top < y1 and y0 < bottom for x0, y0, x1, y1 in taken
            ):
                return left, top, right, bottom
    return None


def _paint_label(
    canvas: Image.Image, place: Rectangle, words: list[Image.Image], colour: Colour
) -> None:
    canvas.paste(colour, place)
    ink = (0, 0, 0) if np.dot(colour, (0.299, 0.587, 0.114)) > 125 else (255, 255, 255)
    left = place[0]
    for word in words:
        canvas.paste(ink, (left, place[1]), word)
        left += word.width
