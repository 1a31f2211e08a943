"""Where a picture lies in the network's input, and the way back for its boxes."""

from typing import NamedTuple

import numpy as np

from ..support.size import Size
from .arrays import NUMPY, Array, ArrayOps

RESIZE_MODES = ("letterbox", "stretch")
BORDER_GREY = 0.5
_SPARE_BORDER = 16  # network pixels; with none, yolov3-tiny loses a point of AP50


class Placement(NamedTuple):
    """Integer vectors, each as x then y."""

    picture: Array  # its size in its own pixels
    extent: Array  # its size in network pixels
    offset: Array  # its top-left corner in network pixels

    def to_fractions(self, boxes: Array, ops: ArrayOps = NUMPY) -> Array:
        """Boxes in network pixels become fractions of the picture, where Darknet runs NMS."""
        return (boxes - _per_corner(self.offset, ops)) / _per_corner(self.extent, ops)

    def to_pixels(self, fractions: Array, ops: ArrayOps = NUMPY) -> Array:
        """Boxes in fractions of the picture become its pixels, clipped to it."""
        return ops.minimum(ops.maximum(fractions, 0.0), 1.0) * _per_corner(self.picture, ops)


def _per_corner(pair: Array, ops: ArrayOps) -> Array:
    return ops.to_float(ops.join([pair, pair]))


def place(picture: Array, network: Size, resize: str, ops: ArrayOps = NUMPY) -> Placement:
    """Place a picture of `[width, height]` (int64) as Darknet does, flooring all sizes."""
    canvas = np.array(network, np.int64)
    extent = canvas
    if resize == "letterbox":
        # Each side as it would be if the other one filled the canvas.
        fitted = picture * canvas[::-1] // ops.join([picture[..., 1:], picture[..., :1]])
        extent = ops.maximum(ops.minimum(fitted, canvas), 1)
    return Placement(picture, extent, (canvas - extent) // 2)


def trimmed_size(picture: Size, network: Size, stride: int) -> Size:
    """The network's size, less the grey that this picture's letterbox does not need."""
    extent = place(np.array(picture, np.int64), network, "letterbox").extent
    sides = -(-(extent + _SPARE_BORDER) // stride) * stride
    return Size(*np.minimum(sides, network).tolist())
