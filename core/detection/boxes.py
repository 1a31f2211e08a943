"""Overlap of boxes. Boxes are `[..., 4]` as x0, y0, x1, y1, and leading axes broadcast."""

from .arrays import NUMPY, Array, ArrayOps

_TINY = 1e-20  # keeps empty boxes from dividing 0 by 0


def _area(extent: Array) -> Array:
    return extent[..., 0] * extent[..., 1]


def iou(first: Array, second: Array, ops: ArrayOps = NUMPY) -> Array:
    """Intersection over union, continuous: no pixel is added to a side."""
    low = ops.maximum(first[..., :2], second[..., :2])
    high = ops.minimum(first[..., 2:], second[..., 2:])
    shared = _area(ops.maximum(high - low, 0.0))
    both = _area(first[..., 2:] - first[..., :2]) + _area(second[..., 2:] - second[..., :2])
    return shared / ops.maximum(both - shared, _TINY)


def size_iou(first: Array, second: Array, ops: ArrayOps = NUMPY) -> Array:
    """IoU of `[..., 2]` widths and heights that share a centre: how anchors are matched."""
    shared = _area(ops.minimum(first, second))
    return shared / ops.maximum(_area(first) + _area(second) - shared, _TINY)


def centre_distance(first: Array, second: Array, ops: ArrayOps = NUMPY) -> Array:
    """The squared distance between centres, over the squared diagonal of the enclosing box."""
    apart = ((first[..., :2] + first[..., 2:] - second[..., :2] - second[..., 2:]) / 2) ** 2
    low = ops.minimum(first[..., :2], second[..., :2])
    span = (ops.maximum(first[..., 2:], second[..., 2:]) - low) ** 2
    return (apart[..., 0] + apart[..., 1]) / ops.maximum(span[..., 0] + span[..., 1], _TINY)
