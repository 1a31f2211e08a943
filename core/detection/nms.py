"""Darknet's greedy per-class suppression, with all classes advancing together."""

import numpy as np
from numpy.typing import NDArray

from ..darknet.layers import DetectionLayer
from .arrays import NUMPY, Array, ArrayOps
from .boxes import centre_distance, iou

_GREEDY_EXPONENT = 0.6


def distance_exponent(last_head: DetectionLayer) -> float | None:
    """Darknet's other two kinds subtract a power of the distance between centres from the IoU."""
    return {"greedynms": _GREEDY_EXPONENT, "diounms": last_head.beta_nms}.get(last_head.nms_kind)


def suppress_once(
    boxes: Array,
    classes: Array,
    waiting: Array,
    threshold: Array,
    exponent: float | None,
    ops: ArrayOps = NUMPY,
) -> tuple[Array, Array]:
    """Keep each class's best waiting box. Return those, and the rows that they leave waiting.

    `waiting` holds at least one row of `boxes`, ordered by class and then by falling score.
    """
    boxes, classes = ops.take(boxes, waiting), ops.take(classes, waiting)
    is_best = classes > ops.join([classes[:1] - 1, classes[:-1]])
    best = ops.nonzero(is_best)
    rivals = ops.take(ops.take(boxes, best), ops.count_up(is_best) - 1)
    overlap = iou(boxes, rivals, ops)
    if exponent is not None:
        overlap = overlap - centre_distance(boxes, rivals, ops) ** exponent
    survives = ~(is_best | (overlap > threshold))
    return ops.take(waiting, best), ops.take(waiting, ops.nonzero(survives))


def suppress(
    boxes: NDArray[np.float32],
    scores: NDArray[np.float32],
    classes: NDArray[np.intp],
    threshold: float,
    exponent: float | None = None,
) -> NDArray[np.intp]:
    """Return the rows that stay, best score first."""
    waiting = np.lexsort((-scores, classes))
    stays = np.zeros(len(scores), bool)
    while len(waiting):
        best, waiting = suppress_once(boxes, classes, waiting, threshold, exponent)
        stays[best] = True
    rows = np.flatnonzero(stays)
    return rows[np.argsort(-scores[rows], kind="stable")]
