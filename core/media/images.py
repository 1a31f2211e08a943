"""Any picture as the RGB bytes that its viewer would show."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache, partial
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from ..support.errors import InputError, require_extra
from ..support.files import PathName, require_file
from ..support.size import Size
from .addresses import is_address, redact_address
from .depth import array_to_bytes, deep_to_bytes, loaded


class HasArray(Protocol):
    def __array__(self) -> NDArray[Any]: ...


Pixels = NDArray[np.uint8]  # [height, width, 3], RGB
ImageSource = PathName | bytes | bytearray | memoryview | IO[bytes] | Image.Image | HasArray

MAX_PIXELS = 250_000_000  # the largest phone cameras give 200 million
_HEAD_BYTES = 64
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# What counts as a picture in a folder. A file that is named outright may end in anything.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif"}
    | {".bmp", ".dib", ".tif", ".tiff", ".jp2", ".j2k", ".jpx", ".tga", ".pcx", ".qoi", ".psd"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".sgi", ".ras", ".dds", ".ico", ".heic", ".heif"}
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
_ONE_PICTURE = ("MPO", "PSD")  # their further frames are a photo's previews, or its layers
_EXPECTED = "expected a picture such as a JPEG or PNG"

log = logging.getLogger(__name__)


def load_pixels(image: ImageSource) -> Pixels:
    """Upright RGB bytes, with white behind whatever is transparent.

    `image` is a path, a file's bytes, an open file, a PIL image, or an array of any library.
    """
    if hasattr(image, "__array__"):
        return _from_array(image)
    return _upright_pixels(*_decoded(image))


def load_image(image: ImageSource) -> Image.Image:
    """As `load_pixels`, for Pillow. An image that is already upright RGB is not copied."""
    if hasattr(image, "__array__"):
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
        raise InputError(f"not a picture, or damaged; {_EXPECTED}", path) from None
    except Image.DecompressionBombError:
        raise _too_large(2 * (Image.MAX_IMAGE_PIXELS or 0), path) from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"could not be read: {reason}", path) from error


@contextmanager
def _opened(file: PathName | IO[bytes], head: bytes, name: PathName) -> Iterator[Image.Image]:
    if not head:
        raise InputError(f"empty; {_EXPECTED}", name)
    # By content, since phones and messengers hand out HEIC under the name .jpg.
    if head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS and b"avif" not in head:
        require_extra("heic", f"{name}: reading HEIC", "pillow_heif")
        from pillow_heif import register_heif_opener

        register_heif_opener()
    with _explained(name), Image.open(file) as image:
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(MAX_PIXELS, name)
        # Pillow hands it to Ghostscript to run, which no upload or misnamed file may cause.
        if image.format == "EPS" and not str(file).lower().endswith((".eps", ".ps")):
            raise InputError(f"is a PostScript program; {_EXPECTED}", name)
        yield image


def opened_picture(path: PathName) -> AbstractContextManager[Image.Image]:
    """Open the file with only its header read. Pillow's errors become InputError."""
    if is_address(path):
        problem = "is an address; pass the picture's bytes, or the frames of read_video"
        raise InputError(problem, redact_address(str(path)))
    require_file(path, "a picture")
    with _explained(path), open(path, "rb", buffering=0) as stream:
        head = stream.read(_HEAD_BYTES)
    return _opened(path, head, path)


def _content(source: Any, name: str) -> bytes:
    """An open file is read from its start, wherever an earlier reader or writer left it."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, io.TextIOBase):
        raise InputError('opened as text; open it with mode "rb"', name)
    if not hasattr(source, "read"):
        raise InputError(
            f"got {type(source).__name__}; expected a path, bytes, an open file, a PIL image or "
            "an array"
        )
    with suppress(AttributeError, OSError, ValueError):  # pipes and downloads cannot go back
        source.seek(0)
    with _explained(name):
        return bytes(source.read())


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


@lru_cache(maxsize=4096)  # once, though training reads a picture in every epoch
def _note_once(note: str) -> None:
    log.warning("%s", note)


def _decoded(source: Any) -> tuple[Image.Image, int]:
    """The picture in RGB as it is stored, and its orientation."""
    if isinstance(source, Image.Image):
        return _decoded_frame(source)
    opening: Callable[[], AbstractContextManager[Image.Image]]
    if isinstance(source, str | os.PathLike):
        name, opening = os.fspath(source), partial(opened_picture, source)
    else:
        name = getattr(source, "name", None)
        name = name if isinstance(name, str) else f"the {type(source).__name__} given"
        content = _content(source, name)
        opening = partial(_opened, io.BytesIO(content), content[:_HEAD_BYTES], name)
    with opening() as image:
        is_several = image.format not in _ONE_PICTURE and getattr(image, "is_animated", False)
        decoded = _decoded_frame(image, name)
    if is_several:
        count = "its"
        with suppress(InputError), opening() as image:  # a later page may be damaged
            count = f"its {getattr(image, 'n_frames', '')}"
        _note_once(f"{name}: only the first of {count} pages or frames is read")
    return decoded


def _decoded_frame(source: Image.Image, name: str | None = None) -> tuple[Image.Image, int]:
    if 0 in source.size:
        raise InputError(f"the picture is {Size(*source.size)}; expected at least one pixel")
    with _explained(name or getattr(source, "filename", None)):
        orientation = _orientation(source)
        return _to_rgb(loaded(source)), orientation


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
        image = Image.fromarray(deep_to_bytes(np.asarray(image)))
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


def _from_array(source: Any) -> Pixels:
    try:
        array = np.asarray(source)
    except Exception as error:  # such as a tensor on a GPU, whose library says what to do
        raise InputError(f"the {type(source).__name__} gave no array: {error}") from error
    planes = array[..., None] if array.ndim == 2 else array
    if planes.ndim != 3 or planes.shape[2] not in (1, 3, 4) or not planes.size:
        raise InputError(
            f"the array's shape is {array.shape}; expected one picture as [height, width, 3] in "
            "RGB order, or as grey or RGBA"
        )
    pixels = array_to_bytes(planes)
    if pixels.shape[2] == 4:
        return np.asarray(_to_rgb(Image.fromarray(pixels)))
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def is_one_picture(given: object) -> bool:
    """Tells a picture from an iterable of pictures, though paths, files and arrays iterate too."""
    is_file = isinstance(given, str | os.PathLike | bytes | bytearray | memoryview | io.IOBase)
    return is_file or not isinstance(given, Iterable) or 1 < getattr(given, "ndim", 4) < 4
