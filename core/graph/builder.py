"""Building any supported cfg from the same layer functions as the documented classes."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

import tensorflow.compat.v1 as tf

from .. import common, slim
from ..darknet import layers
from ..darknet.network import Network
from ..models.checkpoint_files import CFG_SCOPE, DOCUMENTED_SCOPE, is_documented
from ..models.graph_def import SLOPES_AFTER_A_SUM
from ..yolov3 import yolov3

_BELOW_ANY_ACTIVATION = -1e30
_LAMBDA, _ALPHA = 1.0507, 1.6732  # Darknet's for selu, which are shorter than TensorFlow's
# Few operations, with constants on the right, so that every engine and rewrite takes them.
_ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "linear": lambda x: x,
    "leaky": lambda x: tf.nn.leaky_relu(x, alpha=layers.LEAKY_SLOPE),
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "logistic": tf.sigmoid,
    "tanh": tf.tanh,
    "swish": lambda x: x * tf.sigmoid(x),
    "mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
    "hard_mish": lambda x: x * (tf.nn.relu6(x * 3 + 6) * (1 / 6)),
    "elu": tf.nn.elu,
    "selu": lambda x: (tf.nn.elu(x) * _ALPHA + tf.nn.relu(x) * (1 - _ALPHA)) * _LAMBDA,
    "gelu": lambda x: x * tf.sigmoid(x * (x * x * (2 * 0.035677) + 2 * 0.797885)),
}


def _pad(inputs: tf.Tensor, before: int, after: int, value: float = 0) -> tf.Tensor:
    if before == after == 0:
        return inputs
    return tf.pad(inputs, [[0, 0], [before, after], [before, after], [0, 0]], constant_values=value)


def _every_nth(inputs: tf.Tensor, stride: int) -> tf.Tensor:
    return tf.nn.max_pool2d(inputs, 1, stride, "VALID") if stride > 1 else inputs


def _convolutional(inputs: tf.Tensor, layer: layers.Convolutional) -> tf.Tensor:
    with_bias = {"normalizer_fn": None, "biases_initializer": tf.zeros_initializer()}
    with slim.arg_scope(
        [slim.conv2d],
        groups=layer.groups,
        activation_fn=_ACTIVATIONS[layer.activation],
        **({} if layer.batch_normalize else with_bias),
    ):
        if layer.dilation > 1:  # TensorFlow's kernels take a stride or a rate, not both
            everywhere = slim.conv2d(inputs, layer.filters, layer.size, rate=layer.dilation)
            return _every_nth(everywhere, layer.stride)
        if 2 * layer.padding == layer.size - 1:
            return common._conv2d_fixed_padding(inputs, layer.filters, layer.size, layer.stride)
        padded = _pad(inputs, layer.padding, layer.padding)
        if layer.size == 1:  # OpenVINO would move such a stride to before the padding
            return slim.conv2d(_every_nth(padded, layer.stride), layer.filters, 1)
        return slim.conv2d(padded, layer.filters, layer.size, layer.stride, "VALID")


def _maxpool(inputs: tf.Tensor, layer: layers.Maxpool) -> tf.Tensor:
    # Only in these cases do SAME's windows start where Darknet's do, whatever the input's size.
    if layer.padding == layer.size - 1 and (layer.stride == 1 or layer.size <= 2):
        return tf.nn.max_pool2d(inputs, layer.size, layer.stride, "SAME")
    if layer.padding == layer.size - 1:  # pool everywhere and then pick, as OpenCV pads only zeros
        return _every_nth(tf.nn.max_pool2d(inputs, layer.size, 1, "SAME"), layer.stride)
    before = layer.padding // 2
    padded = _pad(inputs, before, layer.padding - before, _BELOW_ANY_ACTIVATION)
    return tf.nn.max_pool2d(padded, layer.size, layer.stride, "VALID")


def _upsample(inputs: tf.Tensor, layer: layers.Upsample) -> tf.Tensor:
    out_shape = [side * layer.stride for side in common.shape_of(inputs)]
    outputs = yolov3._upsample(inputs, out_shape)
    return outputs if layer.scale == 1 else outputs * layer.scale


def _read_as(inputs: tf.Tensor, shape: Sequence[int | tf.Tensor]) -> tf.Tensor:
    """Give the map another height, width and channel count, in Darknet's order of memory."""
    height, width, channels = shape
    planes = tf.reshape(tf.transpose(inputs, [0, 3, 1, 2]), [-1, channels, height, width])
    return tf.transpose(planes, [0, 2, 3, 1])


def _reorg(inputs: tf.Tensor, layer: layers.Reorg) -> tf.Tensor:
    step, (height, width, channels) = layer.stride, common.shape_of(inputs)[1:]
    shuffle = tf.nn.depth_to_space if layer.reverse else tf.nn.space_to_depth
    if step == 1:
        return inputs
    if not layer.scrambles:
        return shuffle(inputs, step)
    larger = (height * step, width * step, channels // step**2)
    smaller = (height // step, width // step, channels * step**2)
    return _read_as(shuffle(_read_as(inputs, larger), step), larger if layer.reverse else smaller)


def _channels(inputs: tf.Tensor, start: int, count: int) -> tf.Tensor:
    if count == inputs.shape[3]:
        return inputs
    return tf.slice(inputs, [0, 0, 0, start], [-1, -1, -1, count])


def _route(sources: Sequence[tf.Tensor], layer: layers.Route) -> tf.Tensor:
    widths = [int(source.shape[3]) // layer.groups for source in sources]
    parts = [
        _channels(source, layer.group_id * width, width)
        for source, width in zip(sources, widths, strict=True)
    ]
    return tf.concat(parts, axis=3) if len(parts) > 1 else parts[0]


def _add(inputs: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
    """Darknet adds the channels that both have, and keeps the shape of `inputs`."""
    width = int(inputs.shape[3])
    shared = min(width, int(source.shape[3]))
    total = _channels(inputs, 0, shared) + _channels(source, 0, shared)
    if shared == width:
        return total
    return tf.concat([total, _channels(inputs, shared, width - shared)], axis=3)


def _shortcut(inputs: tf.Tensor, sources: Sequence[tf.Tensor], layer: layers.Shortcut) -> tf.Tensor:
    total = reduce(_add, sources, inputs)
    if layer.activation == "leaky":
        return reduce(tf.nn.leaky_relu, SLOPES_AFTER_A_SUM, total)
    return _ACTIVATIONS[layer.activation](total)


def _apply(layer: layers.Layer, inputs: tf.Tensor, earlier: Sequence[tf.Tensor]) -> tf.Tensor:
    match layer:
        case layers.Convolutional():
            return _convolutional(inputs, layer)
        case layers.Maxpool():
            return _maxpool(inputs, layer)
        case layers.Avgpool():
            return tf.reduce_mean(inputs, axis=[1, 2], keepdims=True)
        case layers.Upsample():
            return _upsample(inputs, layer)
        case layers.Route():
            return _route([earlier[source] for source in layer.sources], layer)
        case layers.Shortcut():
            return _shortcut(inputs, [earlier[source] for source in layer.sources], layer)
        case layers.ScaleChannels() | layers.Sam():
            return _ACTIVATIONS[layer.activation](earlier[layer.source] * inputs)
        case layers.Reorg():
            return _reorg(inputs, layer)
        case layers.Dropout() | layers.Softmax() | layers.DetectionLayer():
            return inputs  # decoding comes after the network
    raise NotImplementedError(f"the graph builder has no rule for {layer}")


def build_layers(
    network: Network, inputs: tf.Tensor, is_training: bool | tf.Tensor = False
) -> list[tf.Tensor]:
    """Return every layer's output."""
    outputs: list[tf.Tensor] = []
    with slim.arg_scope(common.layer_defaults(is_training)):
        for layer in network.layers:
            outputs.append(_apply(layer, outputs[-1] if outputs else inputs, outputs))
    return outputs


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
        outputs = build_layers(network, inputs, is_training)
    return [
        output
        for layer, output in zip(network.layers, outputs, strict=True)
        if isinstance(layer, layers.DetectionLayer)
    ]
