"""One randomly changed picture with its boxes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..datasets.record import LabelledImage
from ..detection.placement import BORDER_GREY, place
from ..detection.resize import LUMA
from ..media.images import load_image
from ..models.description import Description
from ..support.errors import InputError
from ..support.size import Size
from .recipe import Augmentation

# A box that is cut down to less than this share of itself is no longer an example of its class.
LEAST_VISIBLE = 0.3
_GREY = (round(255 * BORDER_GREY),) * 3


class Example(NamedTuple):
    picture: Image.Image
    boxes: NDArray[np.float32]
    classes: NDArray[np.int32]


def _factor(limit: float, rng: np.random.Generator) -> float:
    return float(limit ** rng.uniform(-1, 1))


def _colour_matrix(settings: Augmentation, rng: np.random.Generator) -> NDArray[np.float64]:
    """Hue, saturation and exposure as one linear map, which takes one pass over the pixels."""
    angle = 2 * math.pi * rng.uniform(-settings.hue, settings.hue)
    identity, towards_grey = np.eye(3), np.tile(LUMA.T, (3, 1))
    around_grey = (np.roll(identity, 1, axis=0) - np.roll(identity, 1, axis=1)) / math.sqrt(3)
    turn = math.cos(angle) * identity + math.sin(angle) * around_grey + (1 - math.cos(angle)) / 3
    saturate = towards_grey + _factor(settings.saturation, rng) * (identity - towards_grey)
    return _factor(settings.exposure, rng) * saturate @ turn


def _read(path: str, shrink: float) -> Image.Image:
    """A JPEG is decoded at a half, quarter or eighth of its size where that is enough."""
    try:
        with Image.open(path) as opened:
            opened.draft(
                None, (math.ceil(opened.width * shrink), math.ceil(opened.height * shrink))
            )
            return load_image(opened)
    except OSError as error:
        raise InputError(f"could not be read: {error.strerror or error}", path) from error


def _fill(
    image: LabelledImage,
    area: Size,
    scale: NDArray[np.float64],
    settings: Augmentation,
    rng: np.random.Generator,
) -> Example:
    """Fill `area` with the picture, at about `scale` times its size."""
    jitter, room = settings.jitter, np.array(area)
    scale = scale * _factor(settings.zoom, rng) * rng.uniform(1 - jitter, 1 + jitter, 2)
    extent = np.maximum(np.rint(scale * image.size), 1)
    scale = extent / image.size
    shift = rng.uniform(-jitter, jitter, 2) * np.minimum(room, extent) / 2
    offset = np.rint(rng.uniform(0, 1, 2) * (room - extent) + shift)
    offset = np.clip(offset, 1 - extent, room - 1)
    low, high = np.maximum(offset, 0), np.minimum(offset + extent, room)

    source = _read(image.path, scale.max())
    window = (np.stack([low, high]) - offset) / extent * source.size
    width, height = (high - low).astype(int).tolist()
    part = source.resize((width, height), Image.Resampling.BILINEAR, tuple(window.ravel().tolist()))
    matrix = np.pad(_colour_matrix(settings, rng), [(0, 0), (0, 1)])
    picture = Image.new("RGB", area, _GREY)
    picture.paste(part.convert("RGB", tuple(matrix.ravel())), (int(low[0]), int(low[1])))

    whole = image.boxes.reshape(-1, 2, 2) * scale + offset
    corners = np.clip(whole, 0, room)
    sides = corners[:, 1] - corners[:, 0]
    is_visible = sides.prod(axis=1) >= LEAST_VISIBLE * (whole[:, 1] - whole[:, 0]).prod(axis=1)
    kept = is_visible & (sides.min(axis=1) >= 1) & ~image.crowd
    flips = (Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM)
    for axis in range({"none": 0, "horizontal": 1, "both": 2}[settings.flip]):
        if rng.random() < 0.5:
            picture = picture.transpose(flips[axis])
            corners[:, :, axis] = room[axis] - corners[:, ::-1, axis]
    return Example(picture, corners[kept].reshape(-1, 4).astype(np.float32), image.class_ids[kept])


def augment(
    image: LabelledImage,
    others: Sequence[LabelledImage],
    description: Description,
    canvas: Size,
    magnify: float,
    settings: Augmentation,
    rng: np.random.Generator,
) -> Example:
    """Objects keep about the size that detection gives them, times `magnify`."""

    def fill(chosen: LabelledImage, area: Size) -> Example:
        size = np.array(chosen.size, np.int64)
        extent = place(size, description.network.size, description.resize).extent
        return _fill(chosen, area, magnify * extent / size, settings, rng)

    if rng.random() >= settings.mosaic:
        return fill(image, canvas)
    x, y = np.ceil(rng.uniform(0.25, 0.75, 2) * canvas).astype(int).tolist()
    picture, boxes, classes = Image.new("RGB", canvas), [], []
    for top, bottom in ((0, y), (y, canvas.height)):
        for left, right in ((0, x), (x, canvas.width)):
            part = fill(image, Size(right - left, bottom - top))
            picture.paste(part.picture, (left, top))
            boxes.append(part.boxes + np.array([left, top, left, top], np.float32))
            classes.append(part.classes)
            image = others[int(rng.integers(len(others)))]
    return Example(picture, np.concatenate(boxes), np.concatenate(classes))
