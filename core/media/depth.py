"""Values of any depth as bytes."""

import logging
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..support.errors import InputError

_SENSOR_BITS = (8, 10, 12, 14)
# Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}

log = logging.getLogger(__name__)


def _scaled(values: NDArray[Any], white: float) -> NDArray[np.uint8]:
    levels = np.multiply(values, 255 / white, dtype=np.float32)
    return np.rint(levels, out=levels).clip(0, 255, out=levels).astype(np.uint8)


@cache
def _note_depth(bits: int) -> None:
    log.warning(
        "a deep picture has no value above %d, so it and others like it are read as %d-bit data",
        2**bits - 1,
        bits,
    )


def _sensor_white(brightest: float) -> float:
    """Cameras store 10 to 14 bits in 16 and do not say so. Take the first depth that fits."""
    for bits in _SENSOR_BITS:
        if 0 < brightest < 2**bits:
            _note_depth(bits)
            return 2**bits - 1
    return max(brightest, 65535)


def deep_to_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """For the values of a 16-bit or 32-bit file, which states no white level."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    brightest = float(values.max())
    # Resampling leaves a 0..1 picture with a few values a little above 1.
    if values.dtype.kind == "f" and brightest < 2:
        return _scaled(values, 1)
    return _scaled(values, _sensor_white(brightest))


def array_to_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """For `[height, width, channels]`."""
    kind = array.dtype.kind
    if array.dtype == np.uint8:
        return array
    if kind == "b":
        return _scaled(array, 1)
    if kind not in "iuf":
        raise InputError(f"the array holds {array.dtype}; expected uint8 from 0 to 255")
    low, high = float(array.min()), float(array.max())
    if kind != "f" and array.dtype.itemsize == 2 and low >= 0:
        white = _sensor_white(float(array[..., :3].max()))
        pixels = _scaled(array, white)
        if high > white:  # an alpha channel that uses all 16 bits
            pixels[..., 3] = _scaled(array[..., 3], 65535)
        return pixels
    white = 1 if kind == "f" and high < 2 else 255
    slack = white / 4 if kind == "f" else 0  # for the overshoot of resampling
    if not -slack <= low <= high <= white + slack:
        raise InputError(
            f"the array's values run from {low:g} to {high:g}; expected 0 to 255, uint16, or "
            "floats from 0 to 1, with no mean taken off"
        )
    return _scaled(array, white)


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _with_other_order(tile: Any) -> Any:
    mode = _raw_mode(tile)[:-1] + _OTHER_ORDER[_raw_mode(tile)[-1]]
    return tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)


def _decoded_twin(image: Any, low_bytes: bool) -> Image.Image:
    """The caller's own image stays undecoded, so that a second reading gives the same."""
    twin = Image.open(image.fp, formats=[image.format])
    twin.seek(image.tell())
    if low_bytes:
        twin.tile = [_with_other_order(tile) for tile in twin.tile]
    twin.load()
    return twin


def loaded(image: Image.Image) -> Image.Image:
    """Decode it. 16-bit colour that uses fewer bits is scaled, or it would be nearly black."""
    tiles = getattr(image, "tile", None) if image.format in ("PNG", "TIFF") else None
    if not (tiles and _raw_mode(tiles[0]).startswith(("RGB;16", "RGBA;16", "RGBX;16"))):
        image.load()
        return image
    high = np.asarray(whole := _decoded_twin(image, low_bytes=False))
    if high[..., :3].max() >= 2 ** (_SENSOR_BITS[-1] - 8):
        return whole
    low = np.asarray(_decoded_twin(image, low_bytes=True))
    return Image.fromarray(array_to_bytes(high.astype(np.uint16) << 8 | low))
