"""Building any supported cfg from the same layer functions as the documented classes."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tensorflow.compat.v1 as tf

from .. import common, slim
from ..darknet.layers import Convolutional
from ..darknet.network import Network
from ..models.checkpoint_files import CFG_SCOPE, DOCUMENTED_SCOPE, is_documented
from ..yolov3 import yolov3
from .layer_rules import apply_layers, head_inputs


class _SlimOps:
    """`LayerOps` on tensors and variables, under the arg scope of `common.layer_defaults`."""

    def sides(self, x: tf.Tensor) -> list[int | tf.Tensor]:
        return common.shape_of(x)[1:]

    def convolve(self, x: tf.Tensor, layer: Convolutional) -> tf.Tensor:
        with_bias = {"normalizer_fn": None, "biases_initializer": tf.zeros_initializer()}
        with slim.arg_scope(
            [slim.conv2d],
            groups=layer.groups,
            rate=layer.dilation,
            activation_fn=None,
            **({} if layer.batch_normalize else with_bias),
        ):
            if 2 * layer.padding == layer.size - 1:
                return common._conv2d_fixed_padding(x, layer.filters, layer.size, layer.stride)
            return slim.conv2d(x, layer.filters, layer.size, layer.stride, "VALID")

    def activate(self, op: str, x: tf.Tensor, **attributes: float) -> tf.Tensor:
        if op == "Tanh":  # or TensorFlow fuses it, alone or in mish, into a kernel that it lacks
            x = tf.ensure_shape(x, x.shape)
        operand = "x" if op in ("Sigmoid", "Tanh") else "features"
        return getattr(tf.raw_ops, op)(**{operand: x}, **attributes)

    def pad(self, x: tf.Tensor, before: int, after: int, value: float) -> tf.Tensor:
        return tf.pad(x, [[0, 0], [before, after], [before, after], [0, 0]], constant_values=value)

    def max_pool(self, x: tf.Tensor, size: int, stride: int, padding: str) -> tf.Tensor:
        return tf.nn.max_pool2d(x, size, stride, padding)

    def mean(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(x, axis=[1, 2], keepdims=True)

    def resize(self, x: tf.Tensor, height: Any, width: Any) -> tf.Tensor:
        return yolov3._upsample(x, [None, height, width])

    def slice(self, x: tf.Tensor, first_channel: int, count: int) -> tf.Tensor:
        return tf.slice(x, [0, 0, 0, first_channel], [-1, -1, -1, count])

    def join(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.concat(parts, axis=3)

    def shuffle(self, x: tf.Tensor, step: int, to_space: bool) -> tf.Tensor:
        return tf.nn.depth_to_space(x, step) if to_space else tf.nn.space_to_depth(x, step)

    def read_as(self, x: tf.Tensor, height: Any, width: Any, channels: int) -> tf.Tensor:
        planes = tf.reshape(tf.transpose(x, [0, 3, 1, 2]), [-1, channels, height, width])
        return tf.transpose(planes, [0, 2, 3, 1])


def build_layers(
    network: Network, inputs: tf.Tensor, is_training: bool | tf.Tensor = False
) -> list[tf.Tensor]:
    """Return every layer's output."""
    with slim.arg_scope(common.layer_defaults(is_training)):
        return apply_layers(_SlimOps(), network, inputs)


@contextmanager
def _without_resize_warning() -> Iterator[None]:
    """The tutorial's way to upsample is deprecated, which a model's user can do nothing about."""

    def is_other(record: logging.LogRecord) -> bool:
        return "resize_nearest_neighbor" not in record.getMessage()

    tf.get_logger().addFilter(is_other)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(is_other)


@_without_resize_warning()
def build_network(
    network: Network, inputs: tf.Tensor, is_training: bool | tf.Tensor = False
) -> list[tf.Tensor]:
    """Return the feature maps in cfg order. The variables are those of `variable_names`."""
    if is_documented(network):
        anchors = [anchor for head in network.heads[::-1] for anchor in head.layer.own_anchors]
        with tf.variable_scope(DOCUMENTED_SCOPE):
            return list(yolov3(network.classes, anchors).forward(inputs, is_training))
    with tf.variable_scope(CFG_SCOPE):
        return head_inputs(network, build_layers(network, inputs, is_training))
