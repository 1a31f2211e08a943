"""Which predictions answer for which true boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from ..darknet.layers import DetectionLayer
from ..detection.arrays import Array
from ..detection.boxes import size_iou
from .arrays import TENSORFLOW


class Truths(NamedTuple):
    """A batch's true boxes as flat rows, without the padding."""

    images: tf.Tensor  # [n]: the index in the batch
    boxes: tf.Tensor  # [n, 4]: x0, y0, x1, y1 in network pixels
    classes: tf.Tensor  # [n]


class Positives(NamedTuple):
    """One row for each of a head's predictions that has a box to find."""

    slots: tf.Tensor  # [n]: the index in [batch, rows, columns, anchors], flattened
    boxes: tf.Tensor  # [n, 4]
    classes: tf.Tensor  # [n, classes]: 1 for each class that the box has
    cells: tf.Tensor  # [n, 2]: column and row
    anchors: tf.Tensor  # [n, 2]


def checked_labels(boxes: Array, classes: Array, num_classes: int) -> list[tf.Tensor]:
    """The same boxes and classes, which fail the run at a row that is neither right nor padding."""
    boxes, classes = tf.cast(boxes, tf.float32), tf.cast(classes, tf.float32)
    is_padding = tf.equal(classes, -1) | tf.reduce_all(tf.equal(boxes, 0), axis=-1)
    sizes = boxes[..., 2:] - boxes[..., :2]
    is_box = tf.reduce_all(tf.is_finite(sizes) & (sizes >= 0), axis=-1)
    is_class = tf.equal(classes, tf.clip_by_value(tf.round(classes), 0, num_classes - 1))

    def require(is_right: tf.Tensor, problem: str) -> tf.Operation:
        wrong = tf.cast(tf.where(~(is_right | is_padding)), tf.int32)
        message = f"{problem}. The first is at this picture and row: "
        return tf.Assert(tf.equal(tf.size(wrong), 0), [message, wrong[:1]])

    checks = [
        require(is_box, "a box has swapped corners or is not finite; expected x0, y0, x1, y1"),
        require(is_class, f"a class id is not one of 0 to {num_classes - 1}, or -1 for padding"),
    ]
    with tf.control_dependencies(checks):
        return [tf.identity(boxes), tf.identity(classes)]


def is_real(boxes: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    """Padding is a row with a negative class, or a box with no area."""
    return (classes >= 0) & tf.reduce_all(boxes[..., 2:] > boxes[..., :2], axis=-1)


def flatten_truths(boxes: tf.Tensor, classes: tf.Tensor) -> Truths:
    rows = tf.cast(tf.where(is_real(boxes, classes)), tf.int32)
    return Truths(rows[:, 0], tf.gather_nd(boxes, rows), tf.gather_nd(classes, rows))


def match_anchors(
    truths: Truths, heads: Sequence[DetectionLayer], threshold: float
) -> list[tf.Tensor]:
    """For each head, `[n, its anchors]`: true for a box's best anchor, and all above `threshold`.

    Only anchors that some head uses compete, so no box is left without a positive.
    """
    anchors = sorted({anchor for head in heads for anchor in head.own_anchors})
    sizes = truths.boxes[:, None, 2:] - truths.boxes[:, None, :2]
    fit = size_iou(sizes, tf.constant(anchors, tf.float32), TENSORFLOW)
    chosen = tf.one_hot(tf.argmax(fit, axis=1), len(anchors), True, False) | (fit > threshold)
    return [
        tf.gather(chosen, [anchors.index(anchor) for anchor in head.own_anchors], axis=1)
        for head in heads
    ]


def find_positives(
    truths: Truths, matches: tf.Tensor, head: DetectionLayer, grid: tf.Tensor, stride: tf.Tensor
) -> Positives:
    """`grid` is the head's columns and rows.

    Boxes that claim one prediction give it all their classes and the last one's place, as in
    Darknet.
    """
    rows, anchors = tf.unstack(tf.cast(tf.where(matches), tf.int32), 2, axis=1)
    boxes = tf.gather(truths.boxes, rows)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    cells = tf.clip_by_value(tf.cast(centres / stride, tf.int32), 0, grid - 1)
    places = (tf.gather(truths.images, rows) * grid[1] + cells[:, 1]) * grid[0] + cells[:, 0]
    slots, claims = tf.unique(places * len(head.mask) + anchors)
    last = tf.unsorted_segment_max(tf.range(tf.size(claims)), claims, tf.size(slots))
    classes = tf.one_hot(tf.gather(truths.classes, rows), head.classes)
    return Positives(
        slots,
        tf.gather(boxes, last),
        tf.unsorted_segment_max(classes, claims, tf.size(slots)),
        tf.cast(tf.gather(cells, last), tf.float32),
        tf.gather(tf.constant(head.own_anchors, tf.float32), tf.gather(anchors, last)),
    )
