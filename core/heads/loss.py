"""YOLOv3's loss: L = λ1 L_conf + λ2 L_cla + λ3 L_loc."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ..darknet.layers import DetectionLayer, Yolo
from ..detection.arrays import Array
from ..detection.boxes import centre_distance, iou
from ..detection.decode import decode_boxes
from ..support.errors import InputError
from .arrays import TENSORFLOW
from .decode import decode_head
from .loss_options import LossOptions
from .targets import (
    Positives,
    checked_labels,
    find_positives,
    flatten_truths,
    is_real,
    match_anchors,
)

_LEAST_PROBABILITY = 1e-7


class Loss(NamedTuple):
    """Each is summed over an image and averaged over the batch. Only `total` has the λs in it."""

    total: tf.Tensor
    confidence: tf.Tensor
    classification: tf.Tensor
    localisation: tf.Tensor


def _cross_entropy(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    return tf.nn.sigmoid_cross_entropy_with_logits(logits=logits, labels=targets)


def _logits(raw: tf.Tensor, head: Yolo) -> tf.Tensor:
    """With new_coords, the convolution before the head has applied the sigmoid already."""
    if not head.new_coords:
        return raw
    return tf.log(raw + _LEAST_PROBABILITY) - tf.log(1 - raw + _LEAST_PROBABILITY)


def _box_errors(
    logits: tf.Tensor, positives: Positives, head: Yolo, stride: tf.Tensor, box_loss: str
) -> tf.Tensor:
    """`[n]`, for the two losses that compare tx, ty, tw, th with their targets."""
    low, high = positives.boxes[:, :2], positives.boxes[:, 2:]
    offsets = (low + high) / 2 / stride - positives.cells
    offsets = (offsets + (head.scale_x_y - 1) / 2) / head.scale_x_y
    log_scales = logits[:, 2:4]
    if head.new_coords:
        log_scales = 2 * (tf.log(2.0) + tf.log_sigmoid(log_scales))
    size_errors = tf.square(log_scales - tf.log((high - low) / positives.anchors))
    if box_loss == "darknet":
        return tf.reduce_sum(_cross_entropy(logits[:, :2], offsets) + size_errors / 2, axis=1)
    return tf.reduce_sum(tf.square(tf.sigmoid(logits[:, :2]) - offsets) + size_errors, axis=1)


def _best_overlaps(predicted: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """Each prediction's highest IoU with a box of its image, flat.

    One image at a time, so that a crowded picture costs neither time nor memory for the others.
    """

    def in_image(pair: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        own, padded = pair
        real = tf.boolean_mask(padded, padded[:, 2] > padded[:, 0])
        return tf.reduce_max(iou(own[None], real[:, None], TENSORFLOW), axis=0)

    both = tf.stop_gradient(predicted), tf.stop_gradient(boxes)
    return tf.reshape(tf.map_fn(in_image, both, fn_output_signature=tf.float32), [-1])


def _require_yolo(head: DetectionLayer) -> Yolo:
    if not isinstance(head, Yolo):
        raise InputError(f"the loss is for [yolo] heads, so a [{head.section}] cannot be trained")
    return head


def _anchor_weights(heads: Sequence[DetectionLayer], options: LossOptions) -> list[tf.Tensor]:
    counts = [len(head.mask) for head in heads]
    with suppress(TypeError, ValueError):
        weights = [np.array(own, np.float32) for own in options.anchor_weights]
        weights = weights or [np.ones(count, np.float32) for count in counts]
        fits = [own.shape for own in weights] == [(count,) for count in counts]
        if fits and all(0 <= value < np.inf for own in weights for value in own):
            return [tf.constant(own) for own in weights]
    raise InputError(f"anchor_weights must be lists of {counts} finite numbers, none negative")


def detection_loss(
    feature_maps: Sequence[tf.Tensor],
    heads: Sequence[DetectionLayer],
    input_size: Array,
    boxes: Array,
    classes: Array,
    options: LossOptions,
    *,
    check_labels: bool = True,
) -> Loss:
    """The loss of any network's feature maps. `input_size` is its width and height.

    `boxes` are `[batch, n, 4]` as x0, y0, x1, y1 in network pixels, and `classes` are `[batch, n]`.
    Rows with a class of -1 or a box of zeros are padding. A box with two classes takes two rows.
    `check_labels=False` is for labels that have been checked already.
    """
    heads = [_require_yolo(head) for head in heads]
    for name, value in vars(options).items():
        if isinstance(value, Real) and not 0 <= float(value) < np.inf:  # a λ may be a tensor
            raise InputError(f"{name} is {value}; expected a finite number, not negative")
    if check_labels:
        boxes, classes = checked_labels(boxes, classes, heads[0].classes)
    input_size = tf.cast(input_size, tf.float32)
    boxes, classes = tf.cast(boxes, tf.float32), tf.cast(classes, tf.int32)
    boxes *= tf.cast(is_real(boxes, classes), tf.float32)[..., None]
    truths = flatten_truths(boxes, classes)
    matches = match_anchors(truths, heads, options.anchor_threshold)
    terms = []
    per_head = zip(feature_maps, heads, matches, _anchor_weights(heads, options), strict=True)
    for feature_map, head, match, weights in per_head:
        feature_map = tf.cast(feature_map, tf.float32)
        grid = tf.shape(feature_map)[2:0:-1]
        stride = input_size / tf.cast(grid, tf.float32)
        positives = find_positives(truths, match, head, grid, stride)
        slots = positives.slots[:, None]
        every = tf.reshape(feature_map, [-1, 5 + head.classes])
        raw = tf.gather_nd(every, slots)
        logits = _logits(raw, head)

        found = decode_boxes(
            raw[:, :4], positives.cells, positives.anchors, stride, head, TENSORFLOW
        )
        overlaps = iou(found, positives.boxes, TENSORFLOW)
        if options.box_loss == "diou":
            errors = 1 - overlaps + centre_distance(found, positives.boxes, TENSORFLOW)
        else:
            errors = _box_errors(logits, positives, head, stride, options.box_loss)
        if options.size_weight:
            shares = (positives.boxes[:, 2:] - positives.boxes[:, :2]) / input_size
            errors *= 2 - tf.reduce_prod(shares, axis=1)

        objectness = _logits(every[:, 4], head)
        ones = tf.ones_like(overlaps)
        wanted = tf.stop_gradient(overlaps) if options.soft_confidence else ones
        confidence = _cross_entropy(objectness, tf.scatter_nd(slots, wanted, tf.shape(objectness)))
        if options.ignore_threshold < 1:
            best = _best_overlaps(decode_head(feature_map, head, input_size).boxes, boxes)
            counts = tf.cast(best <= options.ignore_threshold, tf.float32)
            confidence *= tf.tensor_scatter_nd_update(counts, slots, ones)

        classification = _cross_entropy(logits[:, 5:], positives.classes)
        own = tf.gather(weights, positives.slots % len(head.mask))
        confidence = tf.reshape(confidence, [-1, len(head.mask)]) * weights
        weighted = (confidence, classification * own[:, None], errors * own)
        terms.append([tf.reduce_sum(term) for term in weighted])

    means = tf.reduce_sum(terms, axis=0) / tf.cast(tf.shape(boxes)[0], tf.float32)
    lambdas = [options.lambda_conf, options.lambda_class, options.lambda_loc]
    return Loss(tf.reduce_sum(means * lambdas), *tf.unstack(means))
