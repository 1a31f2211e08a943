"""TensorFlow's side of `core.detection.arrays`."""

import tensorflow.compat.v1 as tf

from ..detection.arrays import ArrayOps

TENSORFLOW = ArrayOps(
    exp=tf.exp,
    sigmoid=tf.sigmoid,
    softmax=tf.nn.softmax,
    minimum=tf.minimum,
    maximum=tf.maximum,
    join=lambda parts: tf.concat(parts, axis=-1),
    to_float=lambda values: tf.cast(values, tf.float32),
)
