"""From a head's raw values to boxes and probabilities."""

from ..darknet.layers import Yolo
from .arrays import NUMPY, Array, ArrayOps

# e^30 anchors is no box in any picture, and its area still fits float32.
_MAX_LOG_SCALE = 30.0


def probabilities(raw: Array, head: Yolo, ops: ArrayOps = NUMPY) -> Array:
    """With new_coords, the convolution before the head has applied the sigmoid already."""
    return raw if head.new_coords else ops.sigmoid(raw)


def decode_boxes(
    raw: Array, cells: Array, anchors: Array, stride: Array, head: Yolo, ops: ArrayOps = NUMPY
) -> Array:
    """Turn `[..., 4]` of tx, ty, tw, th into x0, y0, x1, y1 in network pixels.

    `cells` (column, row), `anchors` and `stride` are float `[..., 2]`, broadcast against `raw`.
    """
    within = head.scale_x_y * probabilities(raw[..., :2], head, ops) - (head.scale_x_y - 1) / 2
    centre = (cells + within) * stride
    if head.new_coords:
        scale = 4 * raw[..., 2:4] ** 2
    else:
        scale = ops.exp(ops.minimum(raw[..., 2:4], _MAX_LOG_SCALE))
    half = scale * anchors / 2
    return ops.join([centre - half, centre + half])
