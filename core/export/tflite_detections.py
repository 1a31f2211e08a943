"""What a .tflite of kind `detections` has around the network.

Every shape is fixed: one tensor of a changing size would keep delegates from the whole model.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from ..detection.nms import distance_exponent, is_suppressed
from ..detection.placement import place
from ..detection.resize import LUMA
from ..graph.detections import BatchDetections
from ..heads.arrays import TENSORFLOW
from ..heads.decode import decode_heads
from ..models.description import INPUT_NAME, Description

_WINDOW_PER_DETECTION, _LEAST_WINDOW = 4, 400  # pairs of a box and a class
_GONE = -1.0  # below any threshold


def _suppress(
    boxes: tf.Tensor, scores: tf.Tensor, classes: tf.Tensor, description: Description, most: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Greedy NMS, a box at a time. Return `most` rows, and how many of them count."""
    exponent = distance_exponent(description.network.heads[-1].layer)

    def goes_on(count: tf.Tensor, kept: tf.Tensor, waiting: tf.Tensor) -> tf.Tensor:
        return (count < most) & (tf.reduce_max(waiting) > description.score)

    def keep_best(count: tf.Tensor, kept: tf.Tensor, waiting: tf.Tensor) -> list[tf.Tensor]:
        best = tf.argmax(waiting, output_type=tf.int32)[None]
        is_near = is_suppressed(
            boxes, tf.gather(boxes, best), description.iou, exponent, TENSORFLOW
        )
        goes = is_near & tf.equal(classes, tf.gather(classes, best))
        goes |= tf.equal(tf.range(scores.shape[0]), best)
        kept = tf.where_v2(tf.equal(tf.range(most), count), best, kept)
        return [count + 1, kept, tf.where_v2(goes, _GONE, waiting)]

    start = [tf.constant(0), tf.zeros([most], tf.int32), scores]
    count, kept, _ = tf.while_loop(goes_on, keep_best, start)
    return kept, count


def _select(
    boxes: tf.Tensor, scores: tf.Tensor, description: Description, most: int
) -> list[tf.Tensor]:
    """Return the `most` places in `scores` that survive NMS, and how many of them count.

    NMS looks at a window of the best candidates. Should it use those up, the losers make room for
    the next best, and it starts again.
    """
    classes, total = description.network.classes, int(scores.shape[0])
    window = min(max(_WINDOW_PER_DETECTION * most, _LEAST_WINDOW), total)

    def once(
        places: tf.Tensor, count: tf.Tensor, goes_on: tf.Tensor, waiting: tf.Tensor
    ) -> list[tf.Tensor]:
        best, places = tf.math.top_k(waiting, window)
        rows = places // classes
        kept, count = _suppress(
            tf.gather(boxes, rows), best, places - rows * classes, description, most
        )
        has_room = count < min(most, window)
        seen = tf.scatter_nd(places[:, None], tf.ones([window]), [total])
        places, counts = tf.gather(places, kept), tf.cast(tf.range(most) < count, tf.float32)
        lost = seen > tf.scatter_nd(places[:, None], counts, [total])
        goes_on = has_room & (tf.reduce_min(best) > description.score)
        return [places, count, goes_on, tf.where_v2(lost, _GONE, waiting)]

    start = [tf.zeros([most], tf.int32), tf.constant(0), tf.constant(True), scores]
    return list(tf.while_loop(lambda places, count, goes_on, waiting: goes_on, once, start)[:2])


def _best_detections(maps: Sequence[tf.Tensor], description: Description) -> BatchDetections:
    network, most = description.network, description.max_detections
    assert most is not None
    layers = [head.layer for head in network.heads]
    slots = sum(head.grid.width * head.grid.height * len(head.layer.mask) for head in network.heads)
    boxes, confidences, probabilities = decode_heads(maps, layers, list(network.size))
    confidences *= tf.cast(confidences > description.score, tf.float32)
    scores = tf.reshape(confidences * probabilities, [slots * network.classes])
    placement = place(np.array(network.size, np.int64), network.size, "stretch")
    fractions = placement.to_fractions(tf.reshape(boxes, [slots, 4]))

    places, count = _select(fractions, scores, description, most)
    rows, counts = places // network.classes, tf.range(most) < count
    pixels = placement.to_pixels(tf.gather(fractions, rows), TENSORFLOW)
    return BatchDetections(
        tf.where_v2(counts[:, None], pixels, 0.0)[None],
        tf.where_v2(counts, tf.gather(scores, places), 0.0)[None],
        tf.where_v2(counts, places - rows * network.classes, 0)[None],
        count[None],
    )


def _converted(inputs: Sequence[tf.Tensor], outputs: dict[str, tf.Tensor]) -> bytes:
    named = [tf.identity(tensor, name) for name, tensor in outputs.items()]
    with tf.Session() as session:
        return bytes(tf.lite.TFLiteConverter.from_session(session, inputs, named).convert())


def before_network(description: Description) -> bytes:
    """From `images` to `inputs`."""
    network = description.network
    with tf.Graph().as_default():
        images = tf.placeholder(tf.uint8, [1, *network.input_shape[:2], 3], "images")
        pixels = tf.cast(images, tf.float32)
        if network.channels == 1:
            pixels = tf.reduce_sum(pixels * LUMA[:, 0], axis=3, keepdims=True)
        return _converted([images], {INPUT_NAME: pixels / 255})


def after_network(description: Description) -> bytes:
    """From the feature maps to the detections."""
    with tf.Graph().as_default():
        maps = [
            tf.placeholder(tf.float32, [1, grid.height, grid.width, layer.channels], name)
            for name, layer, grid, _ in description.network.heads
        ]
        with tf.name_scope("select"):
            found = _best_detections(maps, description)
        return _converted(maps, found._asdict())
