"""Darknet's resize in NumPy: bilinear, corners aligned, no antialiasing, nothing rounded."""

import numpy as np
from numpy.typing import NDArray

from ..support.size import Size
from .placement import BORDER_GREY, Placement, place

# ITU-R 601, as Darknet's and Pillow's decoders turn colour to grey.
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
_STRIP_VALUES = 80_000  # few enough to stay in the cache between steps


def _taps(
    source: int, target: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
    step = np.float32(source - 1) / np.float32(max(target - 1, 1))
    positions = np.arange(target, dtype=np.float32) * step
    before = np.minimum(positions.astype(np.intp), source - 1)
    return before, np.minimum(before + 1, source - 1), positions - before.astype(np.float32)


def _blend(
    first: NDArray[np.generic], second: NDArray[np.generic], share: NDArray[np.float32]
) -> NDArray[np.float32]:
    start = first.astype(np.float32, copy=False)
    blended = second.astype(np.float32, copy=False)
    blended -= start
    blended *= share
    blended += start
    return blended


def resize_bilinear(pixels: NDArray[np.uint8], size: Size) -> NDArray[np.float32]:
    """Resize `[height, width, channels]`. Only the rows that are sampled are ever read."""
    height, width, channels = pixels.shape
    above, below, down = _taps(height, size.height)
    # Channels are laid along the row, since NumPy is slow over a last axis of three.
    left, right, across = _taps(width, size.width)
    left, right = (
        (side[:, None] * channels + np.arange(channels)).ravel() for side in (left, right)
    )
    across = across.repeat(channels)
    resized = np.empty((size.height, size.width * channels), np.float32)
    step = max(_STRIP_VALUES // (max(width, size.width) * channels), 1)
    for start in range(0, size.height, step):
        strip = slice(start, start + step)
        rows = _blend(pixels[above[strip]], pixels[below[strip]], down[strip, None, None])
        rows = rows.reshape(len(rows), -1)
        # Nothing wraps, but that mode checks its indices fastest.
        resized[strip] = _blend(
            rows.take(left, 1, mode="wrap"), rows.take(right, 1, mode="wrap"), across
        )
    return resized.reshape(size.height, size.width, channels)


def network_input(
    pixels: NDArray[np.uint8], size: Size, resize: str, channels: int = 3
) -> tuple[NDArray[np.float32], Placement]:
    """Turn RGB bytes into the network's `[height, width, channels]` in 0..1."""
    placement = place(np.array(pixels.shape[1::-1], np.int64), size, resize)
    (left, top), (width, height) = placement.offset, placement.extent
    resized = resize_bilinear(pixels, Size(width, height))
    if channels == 1:
        resized = resized @ LUMA
    canvas = np.full((size.height, size.width, channels), BORDER_GREY, np.float32)
    np.divide(resized, 255, out=canvas[top : top + height, left : left + width])
    return canvas, placement
