"""What the `detections` graph has around the network: pictures in, final boxes out."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from ..detection.nms import distance_exponent, is_suppressed
from ..detection.placement import BORDER_GREY, Placement, place
from ..detection.resize import LUMA
from ..heads.arrays import TENSORFLOW
from ..heads.decode import decode_heads
from ..models.description import Description

# Pairs of a box and a class, in one picture. The graph's NMS takes time as their square, so it
# stops well short of NumPy's. A 4K input at a score of 0.001 brings tens of thousands.
MAX_GRAPH_CANDIDATES = 200_000


class BatchDetections(NamedTuple):
    """Best score first, and padded with zeros to the longest list in the batch."""

    boxes: tf.Tensor
    scores: tf.Tensor
    classes: tf.Tensor
    num_detections: tf.Tensor


def resize_images(images: tf.Tensor, description: Description) -> tuple[tf.Tensor, Placement]:
    """From uint8 RGB `[batch, height, width, 3]` of any size to the network's input."""
    network = description.network
    # No slice runs backwards, since tf2onnx mistranslates those.
    picture = tf.gather(tf.shape(images, out_type=tf.int64), [2, 1])
    placement = place(picture, network.size, description.resize, TENSORFLOW)
    extent, offset = (tf.gather(tf.cast(pair, tf.int32), [1, 0]) for pair in placement[1:])
    pixels = tf.raw_ops.ResizeBilinear(images=images, size=extent, align_corners=True)
    if network.channels == 1:
        pixels = tf.reduce_sum(pixels * LUMA[:, 0], axis=3, keepdims=True)
    margins = tf.stack([offset, network.input_shape[:2] - extent - offset], axis=1)
    canvas = tf.pad(pixels / 255, tf.pad(margins, [[1, 1], [0, 0]]), constant_values=BORDER_GREY)
    return canvas, placement


def _suppress(
    boxes: tf.Tensor, groups: tf.Tensor, order: tf.Tensor, iou: tf.Tensor, exponent: float | None
) -> tf.Tensor:
    """Each round keeps every group's best waiting box. `order` is by group, then falling score."""

    def once(kept: tf.Tensor, waiting: tf.Tensor) -> list[tf.Tensor]:
        own = tf.gather(groups, waiting)
        is_best = own > tf.concat([own[:1] - 1, own[:-1]], axis=0)
        best = tf.gather(waiting, tf.where(is_best)[:, 0])
        rivals = tf.gather(tf.gather(boxes, best), tf.cumsum(tf.cast(is_best, tf.int32)) - 1)
        lost = is_suppressed(tf.gather(boxes, waiting), rivals, iou, exponent, TENSORFLOW)
        survivors = tf.gather(waiting, tf.where(~(is_best | lost))[:, 0])
        return [tf.concat([kept, best], axis=0), survivors]

    kept, _ = tf.while_loop(
        lambda kept, waiting: tf.size(waiting) > 0,
        once,
        [order[:0], order],
        shape_invariants=[tf.TensorShape([None])] * 2,
        back_prop=False,
    )
    return kept


def _by_group_then_score(rows: tf.Tensor, groups: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    # TopK keeps the order of equal values, so two passes sort by both keys.
    for key in (scores, -groups):
        rows = tf.gather(rows, tf.math.top_k(tf.gather(key, rows), tf.size(rows)).indices)
    return rows


def _within_limit(images: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
    """The candidates' pictures, or an InvalidArgumentError when the graph runs."""
    most = tf.reduce_max(tf.math.unsorted_segment_sum(tf.ones_like(images), images, batch))
    problem = (
        f"NMS takes at most {MAX_GRAPH_CANDIDATES:,} candidates in a picture; "
        "raise the score threshold, which passed"
    )
    check = tf.raw_ops.Assert(condition=most <= MAX_GRAPH_CANDIDATES, data=[problem, most])
    with tf.control_dependencies([check]):
        return tf.identity(images)


def final_detections(
    feature_maps: Sequence[tf.Tensor],
    description: Description,
    placement: Placement,
    score: tf.Tensor,
    iou: tf.Tensor,
) -> BatchDetections:
    """The placement's vectors are `[2]` for the whole batch, or `[batch, 2]`."""
    network = description.network
    heads = [head.layer for head in network.heads]
    boxes, confidences, probabilities = decode_heads(feature_maps, heads, list(network.size))
    batch = tf.shape(boxes)[0]

    slots = tf.where(confidences[..., 0] > score)
    slot_scores = tf.gather_nd(confidences, slots) * tf.gather_nd(probabilities, slots)
    passed = tf.where(slot_scores > score)
    scores = tf.gather_nd(slot_scores, passed)
    slots, classes = tf.gather(slots, passed[:, 0]), tf.cast(passed[:, 1], tf.int32)
    images = _within_limit(tf.cast(slots[:, 0], tf.int32), batch)

    placement = Placement(
        *(tf.gather(tf.broadcast_to(pair, [batch, 2]), images) for pair in placement)
    )
    fractions = placement.to_fractions(tf.gather_nd(boxes, slots), TENSORFLOW)
    groups = images * network.classes + classes
    order = _by_group_then_score(tf.range(tf.size(scores)), groups, scores)
    kept = _suppress(fractions, groups, order, iou, distance_exponent(heads[-1]))
    kept = _by_group_then_score(tf.sort(kept), images, scores)

    owners = tf.gather(images, kept)
    # Not a segment sum, which fails in ONNX when nothing is found.
    counts = tf.reduce_sum(tf.cast(tf.equal(owners, tf.range(batch)[:, None]), tf.int32), axis=1)
    ranks = tf.range(tf.size(kept)) - tf.gather(tf.cumsum(counts, exclusive=True), owners)
    places = tf.stack([owners, ranks], axis=1)
    longest = tf.maximum(tf.reduce_max(counts), 0)

    def padded(values: tf.Tensor, *row_shape: int) -> tf.Tensor:
        return tf.scatter_nd(places, tf.gather(values, kept), [batch, longest, *row_shape])

    pixels = placement.to_pixels(fractions, TENSORFLOW)
    return BatchDetections(padded(pixels, 4), padded(scores), padded(classes), counts)
