"""Darknet's forward pass in plain NumPy, channels first as in Darknet.

It shares nothing with the graph builder, because every graph is checked against it. It also starts
at once, so it serves jobs that are too short to import TensorFlow for.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..support.arrays import Floats
from . import layers
from .network import Network
from .weights import ConvWeights

_STRIP_VALUES = 1 << 19  # of the windows that are laid out at a time


def _logistic(x: Floats) -> Any:
    return 0.5 + 0.5 * np.tanh(x / 2)  # the form that cannot overflow


ACTIVATIONS: dict[str, Callable[[Floats], Any]] = {
    "linear": lambda x: x,
    "leaky": lambda x: np.maximum(x, 0.1 * x),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "logistic": _logistic,
    "tanh": np.tanh,
    "swish": lambda x: x * _logistic(x),
    "mish": lambda x: x * np.tanh(np.log(1 + np.exp(np.minimum(x, 20)))),
    "hard_mish": lambda x: x * np.clip(x / 2 + 1, 0, 1),
    "elu": lambda x: np.where(x >= 0, x, np.exp(np.minimum(x, 0)) - 1),
    "selu": lambda x: 1.0507 * np.where(x >= 0, x, 1.6732 * (np.exp(np.minimum(x, 0)) - 1)),
    "gelu": lambda x: x / 2 * (1 + np.tanh(0.797885 * x + 0.035677 * x * x * x)),
}


def _padded(x: Floats, total: int, fill: float) -> Floats:
    if not total:
        return x
    (channels, height, width), before = x.shape, total // 2
    padded = np.full((channels, height + total, width + total), fill, np.float32)
    padded[:, before : before + height, before : before + width] = x
    return padded


def _windows(x: Floats, layer: layers.Convolutional) -> Floats:
    """`[channel, y in window, x in window, row, column]`"""
    stride, gap = layer.stride, layer.dilation
    span = (layer.size - 1) * gap + 1
    windows = sliding_window_view(_padded(x, 2 * layer.padding * gap, 0), (span, span), (1, 2))
    return windows[:, ::stride, ::stride, ::gap, ::gap].transpose(0, 3, 4, 1, 2)


def _convolve(x: Floats, layer: layers.Convolutional, weights: ConvWeights) -> Floats:
    groups, kernel, windows = layer.groups, weights.kernel, _windows(x, layer)
    rows, columns = windows.shape[3:]
    windows = windows.reshape(groups, -1, *windows.shape[1:])
    # The windows take whichever order the kernel has in memory, so that it is never rearranged.
    if kernel.flags.c_contiguous:
        kernel, windows = kernel.transpose(3, 0, 1, 2), windows.transpose(0, 2, 3, 1, 4, 5)
    else:
        kernel = kernel.transpose(3, 2, 0, 1)
    kernel = np.require(kernel.reshape(groups, layer.filters // groups, -1), requirements="A")

    scale, bias = weights.scale_and_bias()
    y = np.empty((layer.filters, rows, columns), np.float32)
    step = max(_STRIP_VALUES, kernel.size) // (groups * kernel.shape[2] * columns) + 1
    for top in range(0, rows, step):
        strip = windows[..., top : top + step, :].reshape(groups, kernel.shape[2], -1)
        sums = (kernel @ strip).reshape(layer.filters, -1, columns)
        if weights.batch_norm:
            sums *= scale[:, None, None]
        sums += bias[:, None, None]
        y[:, top : top + step] = ACTIVATIONS[layer.activation](sums)
    return y


def _maxpool(x: Floats, layer: layers.Maxpool) -> Floats:
    x = _padded(x, layer.padding, -np.inf)
    down = sliding_window_view(x, layer.size, 1)[:, :: layer.stride]
    x = reduce(np.maximum, np.moveaxis(down, 3, 0))
    across = sliding_window_view(x, layer.size, 2)[:, :, :: layer.stride]
    return reduce(np.maximum, np.moveaxis(across, 3, 0))


def _reorg(x: Floats, layer: layers.Reorg, output: layers.Shape) -> Floats:
    """Both kinds shuffle the flat buffer alike, and differ in the shape that they take it for."""
    step, shape = layer.stride, (output.channels, output.height, output.width)
    _, height, width = shape if isinstance(layer, layers.Reorg3d) else x.shape
    if layer.reverse:
        return x.reshape(step, step, -1, height, width).transpose(2, 3, 0, 4, 1).reshape(shape)
    return x.reshape(-1, height, step, width, step).transpose(2, 4, 0, 1, 3).reshape(shape)


def _weightless(layer: layers.Layer, inputs: Sequence[Floats], output: layers.Shape) -> Floats:
    x = inputs[0]
    match layer:
        case layers.Maxpool():
            return _maxpool(x, layer)
        case layers.Avgpool():
            return x.mean(axis=(1, 2), keepdims=True)
        case layers.Upsample():
            return (x * layer.scale).repeat(layer.stride, 2).repeat(layer.stride, 1)
        case layers.Reorg():
            return _reorg(x, layer, output)
        case layers.Route():
            return np.concatenate([np.split(part, layer.groups)[layer.group_id] for part in inputs])
        case layers.Shortcut():
            total = x.copy()
            for other in inputs[1:]:
                total[: len(other)] += other[: len(total)]
            return ACTIVATIONS[layer.activation](total)
        case layers.ScaleChannels() | layers.Sam():
            return ACTIVATIONS[layer.activation](x * inputs[1])
        case layers.Dropout() | layers.Softmax() | layers.DetectionLayer():
            return x  # decoding comes after the network
    raise NotImplementedError(f"the forward pass has no rule for {layer}")


def layer_outputs(
    network: Network, weights: Sequence[ConvWeights], picture: Floats
) -> Iterator[Floats]:
    """Yield each layer's output. The picture and the outputs are `[height, width, channels]`."""
    last_reader: Mapping[int, int] = {
        source: at for at, layer in enumerate(network.layers) for source in layer.inputs(at)
    }
    held, blocks = {-1: np.ascontiguousarray(picture.transpose(2, 0, 1))}, iter(weights)
    for at, layer in enumerate(network.layers):
        inputs = [held[source] for source in layer.inputs(at)]
        if isinstance(layer, layers.Convolutional):
            held[at] = _convolve(inputs[0], layer, next(blocks))
        else:
            held[at] = _weightless(layer, inputs, network.shapes[at])
        yield held[at].transpose(1, 2, 0)
        held = {source: x for source, x in held.items() if last_reader.get(source, at) > at}


def feature_maps(network: Network, weights: Sequence[ConvWeights], picture: Floats) -> list[Floats]:
    """What enters each head, in cfg order."""
    outputs = zip(network.layers, layer_outputs(network, weights, picture), strict=True)
    return [output for layer, output in outputs if isinstance(layer, layers.DetectionLayer)]
