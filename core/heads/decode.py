"""Decoding whole feature maps in the graph."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from ..darknet.layers import DetectionLayer
from ..detection.arrays import Array
from ..detection.decode import decode_boxes, objectness, split_head
from .arrays import TENSORFLOW


class Predictions(NamedTuple):
    """Along n: head, row, column, anchor, which is Darknet's order."""

    boxes: tf.Tensor  # [batch, n, 4]: x0, y0, x1, y1 in network pixels
    confidences: tf.Tensor  # [batch, n, 1]
    probabilities: tf.Tensor  # [batch, n, classes]


def decode_head(feature_map: tf.Tensor, head: DetectionLayer, input_size: Array) -> Predictions:
    """`input_size` is the network's width and height."""
    batch, rows, columns = tf.unstack(tf.shape(feature_map)[:3])
    grid, slots = [batch, rows, columns, len(head.mask)], [batch, rows * columns * len(head.mask)]
    raw = tf.reshape(feature_map, [*slots, head.values_per_anchor])
    box, probabilities = split_head(raw, head, TENSORFLOW)
    cells = tf.stack(tf.meshgrid(tf.range(columns), tf.range(rows)), axis=-1)[:, :, None]
    stride = tf.cast(input_size, tf.float32) / tf.cast([columns, rows], tf.float32)
    anchors = tf.constant(head.own_anchors, tf.float32)
    boxes = decode_boxes(
        tf.reshape(box, [*grid, 4]), tf.cast(cells, tf.float32), anchors, stride, head, TENSORFLOW
    )
    confidences = objectness(raw, head, TENSORFLOW)
    return Predictions(tf.reshape(boxes, [*slots, 4]), confidences, probabilities)


def decode_heads(
    feature_maps: Sequence[tf.Tensor], heads: Sequence[DetectionLayer], input_size: Array
) -> Predictions:
    decoded = [
        decode_head(feature_map, head, input_size)
        for feature_map, head in zip(feature_maps, heads, strict=True)
    ]
    return Predictions(*(tf.concat(parts, axis=1) for parts in zip(*decoded, strict=True)))
