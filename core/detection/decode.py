"""From a head's raw values to boxes and probabilities, for each kind of head.

`raw` is `[..., values per anchor]`. Everything that decodes goes through `split_head`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..darknet.layers import DetectionLayer, GaussianYolo, Region, Yolo
from .arrays import NUMPY, Array, ArrayOps

# e^30 anchors is no box in any picture, and its area still fits float32.
_MAX_LOG_SCALE = 30.0


class HeadValues(NamedTuple):
    box: Array  # [..., 4]: tx, ty, tw, th, for `decode_boxes`
    probabilities: Array  # [..., classes]. A class's score is this times the objectness


def _probability(raw: Array, head: DetectionLayer, ops: ArrayOps) -> Array:
    """With new_coords, the convolution before the head has applied the sigmoid already."""
    return raw if head.new_coords else ops.sigmoid(raw)


def _yolo(raw: Array, head: Yolo, ops: ArrayOps) -> HeadValues:
    return HeadValues(raw[..., :4], _probability(raw[..., 5:], head, ops))


def _region(raw: Array, head: Region, ops: ArrayOps) -> HeadValues:
    return HeadValues(raw[..., :4], ops.softmax(raw[..., 5:]) if head.softmax else raw[..., 5:])


def _gaussian(raw: Array, head: GaussianYolo, ops: ArrayOps) -> HeadValues:
    """Each box value is followed by the logit of its uncertainty, which lowers the score."""
    values, logits = ([raw[..., at : at + 1] for at in range(first, 8, 2)] for first in (0, 1))
    uncertainty = sum(map(ops.sigmoid, logits)) / 4
    return HeadValues(ops.join(values), ops.sigmoid(raw[..., 9:]) * (1 - uncertainty))


_KINDS: dict[type[DetectionLayer], Callable[[Array, Any, ArrayOps], HeadValues]] = {
    Yolo: _yolo,
    Region: _region,
    GaussianYolo: _gaussian,
}


def split_head(raw: Array, head: DetectionLayer, ops: ArrayOps = NUMPY) -> HeadValues:
    return _KINDS[type(head)](raw, head, ops)


def objectness(raw: Array, head: DetectionLayer, ops: ArrayOps = NUMPY) -> Array:
    """`[..., 1]`"""
    return _probability(raw[..., head.box_values : head.box_values + 1], head, ops)


def decode_boxes(
    raw: Array,
    cells: Array,
    anchors: Array,
    stride: Array,
    head: DetectionLayer,
    ops: ArrayOps = NUMPY,
) -> Array:
    """Turn `[..., 4]` of tx, ty, tw, th into x0, y0, x1, y1 in network pixels.

    `cells` (column, row), `anchors` and `stride` are float `[..., 2]`, broadcast against `raw`.
    """
    within = head.scale_x_y * _probability(raw[..., :2], head, ops) - (head.scale_x_y - 1) / 2
    centre = (cells + within) * stride
    if head.new_coords:
        scale = 4 * raw[..., 2:4] ** 2
    else:
        scale = ops.exp(ops.minimum(raw[..., 2:4], _MAX_LOG_SCALE))
    half = scale * (anchors * stride if head.anchors_in_cells else anchors) / 2
    return ops.join([centre - half, centre + half])
