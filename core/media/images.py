"""Any picture as the RGB bytes that its viewer would show."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from core.files import PathName

Pixels = NDArray[np.uint8]  # [height, width, 3], RGB
ImageSource = PathName | Image.Image | NDArray[np.generic]


def load_pixels(image: ImageSource) -> Pixels:
    if isinstance(image, np.ndarray):
        return image.astype(np.uint8, copy=False)
    if isinstance(image, Image.Image):
        return np.asarray(image.convert("RGB"))
    with Image.open(image) as opened:
        return load_pixels(opened)
