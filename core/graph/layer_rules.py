"""Each kind of layer as a few operations, written once for variables and for frozen graphs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Protocol

from ..darknet import layers
from ..darknet.network import Network
from ..models.graph_def import SLOPES_AFTER_A_SUM

Map = Any  # NHWC, with + and *: a TensorFlow tensor, or a node of a frozen graph

_BELOW_ANY_ACTIVATION = -1e30
_LAMBDA, _ALPHA = 1.0507, 1.6732  # Darknet's for selu, which are shorter than TensorFlow's


class LayerOps(Protocol):
    def sides(self, x: Map) -> Sequence[Any]:
        """Height, width and channels. Only the last is sure to be a number."""

    def convolve(self, x: Map, layer: layers.Convolutional) -> Map:
        """The next convolution, up to its activation. Its padding is centred, or 0."""

    def activate(self, op: str, x: Map, **attributes: float) -> Map:
        """`op` is TensorFlow's name for it."""

    def pad(self, x: Map, before: int, after: int, value: float) -> Map: ...

    def max_pool(self, x: Map, size: int, stride: int, padding: str) -> Map: ...

    def mean(self, x: Map) -> Map: ...

    def resize(self, x: Map, height: Any, width: Any) -> Map: ...

    def slice(self, x: Map, first_channel: int, count: int) -> Map: ...

    def join(self, parts: Sequence[Map]) -> Map: ...

    def shuffle(self, x: Map, step: int, to_space: bool) -> Map:
        """Space to depth, or back."""

    def read_as(self, x: Map, height: Any, width: Any, channels: int) -> Map:
        """Give the map another shape, in Darknet's order of memory."""


# Few operations, with constants on the right, so that every engine and rewrite takes them.
_ACTIVATIONS: dict[str, Callable[[Callable[..., Map], Map], Map]] = {
    "linear": lambda op, x: x,
    "leaky": lambda op, x: op("LeakyRelu", x, alpha=layers.LEAKY_SLOPE),
    "relu": lambda op, x: op("Relu", x),
    "relu6": lambda op, x: op("Relu6", x),
    "logistic": lambda op, x: op("Sigmoid", x),
    "tanh": lambda op, x: op("Tanh", x),
    "swish": lambda op, x: x * op("Sigmoid", x),
    "mish": lambda op, x: x * op("Tanh", op("Softplus", x)),
    "hard_mish": lambda op, x: x * (op("Relu6", x * 3 + 6) * (1 / 6)),
    "elu": lambda op, x: op("Elu", x),
    "selu": lambda op, x: (op("Elu", x) * _ALPHA + op("Relu", x) * (1 - _ALPHA)) * _LAMBDA,
    "gelu": lambda op, x: x * op("Sigmoid", x * (x * x * (2 * 0.035677) + 2 * 0.797885)),
}


def _pad(ops: LayerOps, x: Map, total: int, value: float = 0) -> Map:
    return ops.pad(x, total // 2, total - total // 2, value) if total else x


def _every_nth(ops: LayerOps, x: Map, stride: int) -> Map:
    return ops.max_pool(x, 1, stride, "VALID") if stride > 1 else x


def _convolve(ops: LayerOps, x: Map, layer: layers.Convolutional) -> Map:
    if layer.dilation > 1:  # TensorFlow's kernels take a stride or a rate, not both
        return _every_nth(ops, ops.convolve(x, replace(layer, stride=1)), layer.stride)
    if 2 * layer.padding == layer.size - 1:
        return ops.convolve(x, layer)
    x, layer = _pad(ops, x, 2 * layer.padding), replace(layer, padding=0)
    if layer.size == 1:  # OpenVINO would move such a stride to before the padding
        x, layer = _every_nth(ops, x, layer.stride), replace(layer, stride=1)
    return ops.convolve(x, layer)


def _maxpool(ops: LayerOps, x: Map, layer: layers.Maxpool) -> Map:
    # Only in these cases do SAME's windows start where Darknet's do, whatever the input's size.
    if layer.padding == layer.size - 1 and (layer.stride == 1 or layer.size <= 2):
        return ops.max_pool(x, layer.size, layer.stride, "SAME")
    if layer.padding == layer.size - 1:  # pool everywhere and then pick, as OpenCV pads only zeros
        return _every_nth(ops, ops.max_pool(x, layer.size, 1, "SAME"), layer.stride)
    padded = _pad(ops, x, layer.padding, _BELOW_ANY_ACTIVATION)
    return ops.max_pool(padded, layer.size, layer.stride, "VALID")


def _upsample(ops: LayerOps, x: Map, layer: layers.Upsample) -> Map:
    height, width, _ = ops.sides(x)
    x = ops.resize(x, height * layer.stride, width * layer.stride)
    return x if layer.scale == 1 else x * layer.scale


def _reorg(ops: LayerOps, x: Map, layer: layers.Reorg) -> Map:
    step, (height, width, channels) = layer.stride, ops.sides(x)
    if step == 1:
        return x
    if not layer.scrambles:
        return ops.shuffle(x, step, layer.reverse)
    larger = (height * step, width * step, channels // step**2)
    smaller = (height // step, width // step, channels * step**2)
    shuffled = ops.shuffle(ops.read_as(x, *larger), step, layer.reverse)
    return ops.read_as(shuffled, *(larger if layer.reverse else smaller))


def _channels(ops: LayerOps, x: Map, first: int, count: int) -> Map:
    return x if count == ops.sides(x)[2] else ops.slice(x, first, count)


def _route(ops: LayerOps, sources: Sequence[Map], layer: layers.Route) -> Map:
    widths = [ops.sides(source)[2] // layer.groups for source in sources]
    parts = [
        _channels(ops, source, layer.group_id * width, width)
        for source, width in zip(sources, widths, strict=True)
    ]
    return ops.join(parts) if len(parts) > 1 else parts[0]


def _shortcut(ops: LayerOps, sources: Sequence[Map], layer: layers.Shortcut) -> Map:
    def add(x: Map, other: Map) -> Map:
        """Darknet adds the channels that both have, and keeps the shape of the first."""
        width = ops.sides(x)[2]
        shared = min(width, ops.sides(other)[2])
        total = _channels(ops, x, 0, shared) + _channels(ops, other, 0, shared)
        return total if shared == width else ops.join([total, ops.slice(x, shared, width - shared)])

    total = reduce(add, sources)
    if layer.activation == "leaky":
        for slope in SLOPES_AFTER_A_SUM:
            total = ops.activate("LeakyRelu", total, alpha=slope)
        return total
    if layer.activation == "mish":  # with no Tanh, which oneDNN would fuse here and then refuse
        return total * (ops.activate("Sigmoid", ops.activate("Softplus", total) * 2) * 2 + -1)
    return _ACTIVATIONS[layer.activation](ops.activate, total)


def _apply(ops: LayerOps, inputs: Sequence[Map], layer: layers.Layer) -> Map:
    x = inputs[0]
    match layer:
        case layers.Convolutional():
            return _ACTIVATIONS[layer.activation](ops.activate, _convolve(ops, x, layer))
        case layers.Maxpool():
            return _maxpool(ops, x, layer)
        case layers.Avgpool():
            return ops.mean(x)
        case layers.Upsample():
            return _upsample(ops, x, layer)
        case layers.Reorg():
            return _reorg(ops, x, layer)
        case layers.Route():
            return _route(ops, inputs, layer)
        case layers.Shortcut():
            return _shortcut(ops, inputs, layer)
        case layers.ScaleChannels() | layers.Sam():
            return _ACTIVATIONS[layer.activation](ops.activate, inputs[1] * x)
        case layers.Dropout() | layers.Softmax() | layers.DetectionLayer():
            return x  # decoding comes after the network
    raise NotImplementedError(f"the graph builder has no rule for {layer}")


def apply_layers(ops: LayerOps, network: Network, picture: Map) -> list[Map]:
    """Return every layer's output."""
    outputs: list[Map] = []
    for position, layer in enumerate(network.layers):
        inputs = [outputs[source] if source >= 0 else picture for source in layer.inputs(position)]
        outputs.append(_apply(ops, inputs, layer))
    return outputs


def head_inputs(network: Network, outputs: Sequence[Map]) -> list[Map]:
    pairs = zip(network.layers, outputs, strict=True)
    return [output for layer, output in pairs if isinstance(layer, layers.DetectionLayer)]
