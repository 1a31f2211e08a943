"""Values of any depth as bytes."""

import logging
import os
import struct
from functools import cache
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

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


def array_to_bytes(array: NDArray[Any], stated_white: int | None = None) -> NDArray[np.uint8]:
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
        white = stated_white or _sensor_white(float(array[..., :3].max()))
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
    if tile.codec_name == "ppm" and tile.args == ("RGB", 65535):
        return "RGB;16B"
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _colour_tile(tile: Any, low_bytes: bool) -> Any:
    mode = _raw_mode(tile)
    mode = mode[:-1] + _OTHER_ORDER[mode[-1]] if low_bytes else mode
    if tile.codec_name == "ppm":
        return tile._replace(codec_name="raw", args=mode)
    return tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)


def _decoded_twin(image: Any, low_bytes: bool | None = None) -> Image.Image:
    """The caller's own image stays undecoded, so that a second reading gives the same."""
    twin = Image.open(image.fp, formats=[image.format])
    twin.seek(image.tell())
    if low_bytes is not None:
        twin.tile = [_colour_tile(tile, low_bytes) for tile in twin.tile]
    twin.load()
    return twin


def _significant_bits(png: IO[bytes]) -> int | None:
    """From the sBIT chunk, which Pillow skips."""
    png.seek(8)
    while True:
        length, kind = struct.unpack(">I4s", png.read(8))
        if kind in (b"sBIT", b"IDAT"):
            return max(png.read(length)[:3], default=None) if kind == b"sBIT" else None
        png.seek(length + 4, os.SEEK_CUR)


def _stated_white(image: Any, values: NDArray[Any]) -> int | None:
    """A file's own word on its depth, unless its values belie it."""
    if image.format == "PPM":
        # Pillow has scaled by maxval. 65535 says nothing, as OpenCV writes it for any depth.
        args = image.tile[0].args
        return 65535 if isinstance(args, tuple) and args[-1] != 65535 else None
    if image.format == "TIFF":
        packed = 4095 if _raw_mode(image.tile[0]) == "I;12" else 0
        most = int(np.max(image.tag_v2.get(ExifTags.Base.MaxSampleValue, packed)))
        return 2 ** max(most.bit_length(), 8) - 1 if most and values.max() <= most else None
    if not (bits := _significant_bits(image.fp)) or bits > 16:
        return None
    # PNG wants the values spread over all 16 bits, which leaves gaps. Some cameras do not do so.
    is_unspread = values.max() < 2**bits and (values % 2 ** (16 - bits) > 1).any()
    return 2**bits - 1 if is_unspread else 65535


def loaded(image: Image.Image) -> Image.Image:
    """Decode it. 16-bit values that use fewer bits are scaled, or they would be nearly black."""
    tiles = getattr(image, "tile", None) if image.format in ("PNG", "TIFF", "PPM") else None
    if tiles and image.mode.startswith("I"):
        values = np.asarray(whole := _decoded_twin(image))
        white = _stated_white(image, values)
        return Image.fromarray(_scaled(values, white)) if white else whole
    if not (tiles and _raw_mode(tiles[0]).startswith(("RGB;16", "RGBA;16", "RGBX;16"))):
        image.load()
        return image
    high = np.asarray(whole := _decoded_twin(image, low_bytes=False))
    if high[..., :3].max() >= 2 ** (_SENSOR_BITS[-1] - 8):
        return whole
    values = high.astype(np.uint16) << 8 | np.asarray(_decoded_twin(image, low_bytes=True))
    return Image.fromarray(array_to_bytes(values, _stated_white(image, values[..., :3])))
