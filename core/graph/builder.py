"""Building any supported cfg from the same layer functions as the documented classes."""

from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

from .. import common, slim
from ..darknet import layers
from ..darknet.network import Network
from ..models.checkpoint_files import CFG_SCOPE, DOCUMENTED_SCOPE, is_documented
from ..yolov3 import yolov3

_BELOW_ANY_ACTIVATION = -1e30
_ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "linear": lambda x: x,
    "leaky": lambda x: tf.nn.leaky_relu(x, alpha=layers.LEAKY_SLOPE),
    "relu": tf.nn.relu,
    "logistic": tf.sigmoid,
    "swish": lambda x: x * tf.sigmoid(x),
    "mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
}


def _pad(inputs: tf.Tensor, before: int, after: int, value: float = 0) -> tf.Tensor:
    if before == after == 0:
        return inputs
    return tf.pad(inputs, [[0, 0], [before, after], [before, after], [0, 0]], constant_values=value)


def _convolutional(inputs: tf.Tensor, layer: layers.Convolutional) -> tf.Tensor:
    with_bias = {"normalizer_fn": None, "biases_initializer": tf.zeros_initializer()}
    with slim.arg_scope(
        [slim.conv2d],
        groups=layer.groups,
        activation_fn=_ACTIVATIONS[layer.activation],
        **({} if layer.batch_normalize else with_bias),
    ):
        if 2 * layer.padding == layer.size - 1:
            return common._conv2d_fixed_padding(inputs, layer.filters, layer.size, layer.stride)
        padded = _pad(inputs, layer.padding, layer.padding)
        return slim.conv2d(padded, layer.filters, layer.size, layer.stride, "VALID")


def _maxpool(inputs: tf.Tensor, layer: layers.Maxpool) -> tf.Tensor:
    # Only in these cases do SAME's windows start where Darknet's do, whatever the input's size.
    if layer.padding == layer.size - 1 and (layer.stride == 1 or layer.size <= 2):
        return tf.nn.max_pool2d(inputs, layer.size, layer.stride, "SAME")
    if layer.padding == layer.size - 1:  # pool everywhere and then pick, as OpenCV pads only zeros
        everywhere = tf.nn.max_pool2d(inputs, layer.size, 1, "SAME")
        return tf.nn.max_pool2d(everywhere, 1, layer.stride, "VALID")
    before = layer.padding // 2
    padded = _pad(inputs, before, layer.padding - before, _BELOW_ANY_ACTIVATION)
    return tf.nn.max_pool2d(padded, layer.size, layer.stride, "VALID")


def _upsample(inputs: tf.Tensor, layer: layers.Upsample) -> tf.Tensor:
    out_shape = [side * layer.stride for side in common.shape_of(inputs)]
    outputs = yolov3._upsample(inputs, out_shape)
    return outputs if layer.scale == 1 else outputs * layer.scale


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
            for source in layer.sources:
                inputs = _add(inputs, earlier[source])
            return _ACTIVATIONS[layer.activation](inputs)
        case layers.ScaleChannels():
            return _ACTIVATIONS[layer.activation](earlier[layer.source] * inputs)
    return inputs  # dropout, softmax and yolo: decoding comes after the network


def build_layers(
    network: Network, inputs: tf.Tensor, is_training: bool | tf.Tensor = False
) -> list[tf.Tensor]:
    """Return every layer's output."""
    outputs: list[tf.Tensor] = []
    with slim.arg_scope(common.layer_defaults(is_training)):
        for layer in network.layers:
            outputs.append(_apply(layer, outputs[-1] if outputs else inputs, outputs))
    return outputs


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
        if isinstance(layer, layers.Yolo)
    ]
