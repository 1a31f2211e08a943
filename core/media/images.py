"""Any picture as the RGB bytes that its viewer would show."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from ..support.errors import InputError, require_extra
from ..support.files import PathName, existing_file
from ..support.size import Size

Pixels = NDArray[np.uint8]  # [height, width, 3], RGB
ImageSource = PathName | Image.Image | NDArray[Any]

MAX_PIXELS = 250_000_000  # the largest phone cameras give 200 million
_HEIF_SUFFIXES = (".heic", ".heif")
# What counts as a picture in a folder. A file that is named outright may end in anything.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif"}
    | {".bmp", ".dib", ".tif", ".tiff", ".jp2", ".j2k", ".jpx", ".tga", ".pcx", ".qoi", ".psd"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".sgi", ".ras", ".dds", ".ico", *_HEIF_SUFFIXES}
)

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_TOP_LAST = (3, 4, 7, 8)  # the top of the scene is the last stored row or column
_STRIP_PIXELS = 400_000


def load_pixels(image: ImageSource) -> Pixels:
    """Upright RGB bytes, with white behind whatever is transparent."""
    if isinstance(image, np.ndarray):
        return _from_array(image)
    return _upright_pixels(*_decoded(image))


def load_image(image: ImageSource) -> Image.Image:
    """As `load_pixels`, for Pillow. An image that is already upright RGB is not copied."""
    if isinstance(image, np.ndarray):
        return Image.fromarray(_from_array(image))
    return _upright(*_decoded(image))


def image_size(path: PathName) -> Size:
    """The size that `load_pixels` would give, from the file's header alone."""
    with opened_picture(path) as image:
        width, height = image.size
        return Size(height, width) if _orientation(image) in _SIDEWAYS else Size(width, height)


def _too_large(limit: int, path: PathName | None) -> InputError:
    return InputError(f"has more than {limit / 1e6:.0f} million pixels; shrink or tile it", path)


@contextmanager
def _explained(path: PathName | None) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError:
        found = "empty" if path and not os.path.getsize(path) else "not a picture, or damaged"
        raise InputError(f"{found}; expected a picture such as a JPEG or PNG", path) from None
    except Image.DecompressionBombError:
        raise _too_large(2 * (Image.MAX_IMAGE_PIXELS or 0), path) from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"could not be read: {reason}", path) from error


@contextmanager
def opened_picture(path: PathName) -> Iterator[Image.Image]:
    """Yield the file with only its header read. Pillow's errors become InputError."""
    file = existing_file(path, "a picture")
    if Path(path).suffix.lower() in _HEIF_SUFFIXES:
        require_extra("heic", f"{path}: reading HEIC", "pillow_heif")
        from pillow_heif import register_heif_opener

        register_heif_opener()
    with _explained(path), Image.open(file) as image:
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(MAX_PIXELS, path)
        yield image


def exif_value(image: Image.Image, tag: int) -> object:
    try:
        # PNG's own getexif would decode the whole picture first.
        return Image.Image.getexif(image).get(tag)
    except Exception:  # viewers take damaged EXIF for none
        return None


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":
        return 1  # Pillow turns these itself
    orientation = exif_value(image, ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) else 1


def _decoded(source: PathName | Image.Image) -> tuple[Image.Image, int]:
    """The picture in RGB as it is stored, and its orientation."""
    if isinstance(source, str | os.PathLike):
        with opened_picture(source) as opened:
            return _decoded(opened)
    if not isinstance(source, Image.Image):
        raise InputError(f"got {type(source).__name__}; expected a path, PIL image or NumPy array")
    if 0 in source.size:
        raise InputError(f"the picture is {Size(*source.size)}; expected at least one pixel")
    with _explained(getattr(source, "filename", None)):
        orientation = _orientation(source)
        source.load()
        return _to_rgb(source), orientation


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
        image.info = {}  # or the next reader would turn it again
    return image


def _upright_pixels(image: Image.Image, orientation: int) -> Pixels:
    """Strips stay in the cache, which makes a phone photo several times faster to turn and copy."""
    sideways = orientation in _SIDEWAYS
    width, height = image.size[::-1] if sideways else image.size
    pixels, rows = np.empty((height, width, 3), np.uint8), max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        bottom = min(top + rows, height)
        start, end = (height - bottom, height - top) if orientation in _TOP_LAST else (top, bottom)
        strip = image.crop((start, 0, end, width) if sideways else (0, start, width, end))
        pixels[top:bottom] = np.asarray(_upright(strip, orientation))
    return pixels


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_deep_grey_to_bytes(np.asarray(image)))
    elif image.has_transparency_data:
        colours = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(colours, mask=colours)
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):  # a damaged profile counts as none
            screen = ImageCms.createProfile("sRGB")
            shown = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB")
            image = shown or image
    return image if image.mode == "RGB" else image.convert("RGB")


def _deep_grey_to_bytes(values: NDArray[Any]) -> Pixels:
    """32-bit files state no white level, so take the first usual one that holds every value."""
    if values.dtype.itemsize == 2:
        return _scaled(values, 65535)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    brightest = float(values.max())
    # Resampling leaves a 0..1 picture with a few values a little above 1.
    if values.dtype.kind == "f" and brightest < 2:
        return _scaled(values, 1)
    return _scaled(values, 255 if brightest <= 255 else max(brightest, 65535))


def _scaled(values: NDArray[Any], white: float) -> Pixels:
    levels = np.multiply(values, 255 / white, dtype=np.float32)
    return np.rint(levels, out=levels).clip(0, 255, out=levels).astype(np.uint8)


def _array_to_bytes(array: NDArray[Any]) -> Pixels:
    kind = array.dtype.kind
    if array.dtype == np.uint8:
        return array
    if kind == "b":
        return _scaled(array, 1)
    if kind == "u" and array.dtype.itemsize == 2:
        return _scaled(array, 65535)
    if kind not in "iuf":
        raise InputError(f"the array holds {array.dtype}; expected uint8 from 0 to 255")
    low, high = float(array.min()), float(array.max())
    white = 1 if kind == "f" and high < 2 else 255
    slack = white / 4 if kind == "f" else 0  # for the overshoot of resampling
    if not -slack <= low <= high <= white + slack:
        raise InputError(
            f"the array's values run from {low:g} to {high:g}; expected 0 to 255, or floats "
            "from 0 to 1, with no mean taken off"
        )
    return _scaled(array, white)


def _from_array(array: NDArray[Any]) -> Pixels:
    planes = array[..., None] if array.ndim == 2 else array
    if planes.ndim != 3 or planes.shape[2] not in (1, 3, 4) or not planes.size:
        raise InputError(
            f"the array's shape is {array.shape}; expected one picture as [height, width, 3] in "
            "RGB order, or as grey or RGBA"
        )
    pixels = _array_to_bytes(planes)
    if pixels.shape[2] == 4:
        return np.asarray(_to_rgb(Image.fromarray(pixels)))
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)
