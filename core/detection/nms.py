"""Darknet's greedy per-class suppression."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..darknet.layers import DetectionLayer
from ..support.errors import InputError
from .arrays import NUMPY, Array, ArrayOps
from .boxes import centre_distance, iou
from .nearby import NearbyBoxes, Rows

# Pairs of a box and a class, in one picture. A 4K input at a score of 0.001 brings tens of
# thousands, and yolov3 at 608 has 1.8 million in all.
MAX_CANDIDATES = 5_000_000
_GREEDY_EXPONENT = 0.6
_BLOCK = 512  # candidates whose overlaps are worked out together
_MOST_PAIRS = 50_000  # at once: they stay in the cache, and little is wasted on a dense crowd


def distance_exponent(last_head: DetectionLayer) -> float | None:
    """Darknet's other two kinds subtract a power of the distance between centres from the IoU."""
    return {"greedynms": _GREEDY_EXPONENT, "diounms": last_head.beta_nms}.get(last_head.nms_kind)


def is_suppressed(
    boxes: Array, better: Array, threshold: Array, exponent: float | None, ops: ArrayOps = NUMPY
) -> Array:
    """Whether each box gives way to the better one in the same row."""
    overlap = iou(boxes, better, ops)
    if exponent is not None:
        overlap = overlap - centre_distance(boxes, better, ops) ** exponent
    return overlap > threshold


class _Overlaps(dict[int, Rows]):
    """The boxes that each box suppresses. They are found when first needed, for all classes."""

    def __init__(self, boxes: NDArray[np.float32], threshold: float, exponent: float | None):
        self._columns, self._threshold, self._exponent = boxes.T.copy(), threshold, exponent
        self._nearby = NearbyBoxes(boxes, threshold)

    def find(self, wanted: list[int]) -> None:
        """Add the first of these boxes, and as many of the rest as is cheap."""
        rows = np.array([row for row in dict.fromkeys(wanted) if row not in self])
        others, counts = self._nearby.pairs(rows, _MOST_PAIRS)
        # With each coordinate contiguous, NumPy is several times faster.
        boxes = self._columns.take(others, axis=1).T
        better = self._columns[:, rows[: len(counts)]].repeat(counts, axis=1).T
        hits = np.flatnonzero(is_suppressed(boxes, better, self._threshold, self._exponent))
        others, ends = others[hits], np.searchsorted(hits, np.cumsum(counts)).tolist()
        for row, (start, end) in zip(rows.tolist(), pairwise([0, *ends]), strict=False):
            self[row] = others[start:end]


def suppress(
    boxes: NDArray[np.float32],
    scores: NDArray[np.float32],
    classes: NDArray[np.intp],
    threshold: float,
    exponent: float | None = None,
) -> Rows:
    """Return the rows that stay, best score first. `threshold` is from 0 to 1."""
    if len(scores) > MAX_CANDIDATES:
        raise InputError(
            f"{len(scores):,} candidates pass the score threshold, and NMS takes at most "
            f"{MAX_CANDIDATES:,} in a picture; raise the threshold"
        )
    order = np.argsort(-scores, kind="stable")
    if len(order) < 2:
        return order
    # A box comes once for each of its classes, in rows that follow one another.
    is_new = np.append(True, (boxes[1:] != boxes[:-1]).any(axis=1))
    box_ids = np.cumsum(is_new) - 1
    overlaps = _Overlaps(boxes[is_new], threshold, exponent)
    classes = np.unique(classes, return_inverse=True)[1]
    gone = np.zeros((classes.max() + 1, box_ids[-1] + 1), bool)
    gone_by_class, stays = list(gone), np.zeros(len(order), bool)
    for start in range(0, len(order), _BLOCK):
        rows = order[start : start + _BLOCK]
        rows = rows[~gone[classes[rows], box_ids[rows]]]
        block = zip(rows.tolist(), classes[rows].tolist(), box_ids[rows].tolist(), strict=True)
        for place, (row, class_id, box_id) in enumerate(block):
            if gone_by_class[class_id][box_id]:
                continue
            if box_id not in overlaps:
                rest = rows[place:]
                overlaps.find(box_ids[rest][~gone[classes[rest], box_ids[rest]]].tolist())
            gone_by_class[class_id][overlaps[box_id]] = True
            stays[row] = True
    return order[stays[order]]
