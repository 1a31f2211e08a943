"""The convolution that every layer of the network is made of."""

from typing import Any

import tensorflow.compat.v1 as tf

from . import slim
from .darknet.layers import BATCH_NORM_EPSILON, LEAKY_SLOPE


def _conv2d_fixed_padding(
    inputs: tf.Tensor, filters: int, kernel_size: int, strides: int = 1
) -> tf.Tensor:
    if strides > 1:
        inputs = _fixed_padding(inputs, kernel_size)
    inputs = slim.conv2d(
        inputs, filters, kernel_size, stride=strides, padding=("SAME" if strides == 1 else "VALID")
    )
    return inputs


@slim.add_arg_scope
def _fixed_padding(
    inputs: tf.Tensor, kernel_size: int, *args: Any, mode: str = "CONSTANT", **kwargs: Any
) -> tf.Tensor:
    """Pad height and width by `kernel_size - 1` in total, whatever the input's size.

    With a stride, SAME pads an even input only after it, so its windows start one pixel later
    than Darknet's.
    """
    pad_total = kernel_size - 1
    pad_beg = pad_total // 2
    pad_end = pad_total - pad_beg

    padded_inputs = tf.pad(
        inputs, [[0, 0], [pad_beg, pad_end], [pad_beg, pad_end], [0, 0]], mode=mode
    )
    return padded_inputs


# ---- Additions, for other networks. The tutorial's code ends here, and uses none of them. ----


def layer_defaults(
    is_training: bool | tf.Tensor, batch_norm_decay: float = 0.9, leaky_relu: float = LEAKY_SLOPE
) -> slim.Scope:
    """The arg scope that `yolov3.forward` opens, for `darknet53` alone and for any cfg."""
    batch_norm_params = {
        "decay": batch_norm_decay,
        "epsilon": BATCH_NORM_EPSILON,
        "scale": True,
        "is_training": is_training,
        "fused": None,
    }
    with slim.arg_scope(
        [slim.conv2d],
        normalizer_fn=slim.batch_norm,
        normalizer_params=batch_norm_params,
        biases_initializer=None,
        activation_fn=lambda x: tf.nn.leaky_relu(x, alpha=leaky_relu),
    ) as scope:
        return scope


def shape_of(tensor: tf.Tensor) -> list[int | tf.Tensor]:
    """Each dimension as a number where it is known, which keeps frozen graphs simple."""
    known = tensor.shape.as_list()
    return [tf.shape(tensor)[axis] if side is None else side for axis, side in enumerate(known)]
