"""A sheet of a dataset's pictures with their labels, to show at a glance whether they fit."""

import os
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..media.drawing import Colour, class_colour
from ..media.fonts import font_for
from ..media.images import load_image
from .record import Dataset, LabelledImage

_COLUMNS, _MOST_TILES = 4, 24
_TILE_WIDTH, _CAPTION_HEIGHT, _GAP = 480, 22, 6
_NAMED_PER_CLASS = 3  # in one picture; the other boxes have their colour

Tile = tuple[Dataset, LabelledImage]


def write_text(
    pen: ImageDraw.ImageDraw, corner: tuple[float, float], text: str, colour: Colour, size: int
) -> float:
    """Return the text's width."""
    text = " ".join(text.split())
    usable = font_for(text)
    font = usable.font_variant(size=size) if usable else ImageFont.load_default(size)
    pen.text(corner, text, colour, font, stroke_width=2, stroke_fill="black")
    return pen.textlength(text, font)


def _choose(splits: Sequence[Dataset]) -> list[Tile]:
    """Some that EXIF turns, one for each of the rarest classes, and the rest evenly spread."""
    tiles: dict[str, Tile] = {}
    for data in splits:
        tiles |= {image.path: (data, image) for image in data.images if image.path not in tiles}
    by_class: dict[str, list[str]] = {}
    for path, (data, image) in tiles.items():
        for class_id in np.unique(image.class_ids).tolist():
            by_class.setdefault(data.class_name(class_id), []).append(path)
    turned = [path for data in splits for path in (*data.turned, *data.maybe_turned)]
    rare = [paths[0] for paths in sorted(by_class.values(), key=len)]
    chosen = dict.fromkeys([*turned[:_COLUMNS], *rare[: _MOST_TILES // 3]])
    rest = [path for path in tiles if path not in chosen]
    room = min(_MOST_TILES - len(chosen), len(rest))
    chosen.update(dict.fromkeys(rest[step * len(rest) // room] for step in range(room)))
    return [tiles[path] for path in chosen]


def _draw_tile(data: Dataset, image: LabelledImage, height: int, names: list[str]) -> Image.Image:
    scale = min(_TILE_WIDTH / image.size.width, height / image.size.height)
    across, down = (max(1, round(side * scale)) for side in image.size)
    tile = Image.new("RGB", (_TILE_WIDTH, height + _CAPTION_HEIGHT))
    tile.paste(load_image(image.path).resize((across, down), reducing_gap=2))
    pen, boxes = ImageDraw.Draw(tile), (image.boxes * scale).tolist()
    own = [data.class_name(class_id) for class_id in image.class_ids.tolist()]
    colours = {name: class_colour(names.index(name)) for name in set(own)}
    for box, name in zip(boxes, own, strict=True):
        is_small = min(box[2] - box[0], box[3] - box[1]) < 16
        pen.rectangle(box, outline=colours[name], width=1 if is_small else 2)
    for name, (red, green, blue) in sorted(colours.items()):
        colour = (128 + red // 2, 128 + green // 2, 128 + blue // 2)  # to stand out from black
        for box in [it for it, of in zip(boxes, own, strict=True) if of == name][:_NAMED_PER_CLASS]:
            write_text(pen, (min(box[0], _TILE_WIDTH - 60), max(box[1] - 15, 0)), name, colour, 13)
    caption = ": ".join(filter(None, (data.split, os.path.basename(image.path))))
    write_text(pen, (4, height + 3), caption, (255, 255, 255), 13)
    return tile


def draw_sheet(splits: Sequence[Dataset], names: list[str]) -> Image.Image:
    tiles = _choose(splits)
    shape = np.median([image.size.height / image.size.width for _, image in tiles])
    height = round(_TILE_WIDTH * float(np.clip(shape, 0.4, 1.5)))
    across, down = _TILE_WIDTH + _GAP, height + _CAPTION_HEIGHT + _GAP
    columns, rows = min(_COLUMNS, len(tiles)), -(-len(tiles) // _COLUMNS)
    sheet = Image.new("RGB", (columns * across - _GAP, rows * down - _GAP))
    for index, (data, image) in enumerate(tiles):
        corner = (index % _COLUMNS * across, index // _COLUMNS * down)
        sheet.paste(_draw_tile(data, image, height, names), corner)
    return sheet
