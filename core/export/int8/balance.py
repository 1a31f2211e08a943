"""Making quiet channels louder, since all channels of a tensor share its 256 levels.

A gain on one convolution's filter passes unchanged through ReLUs, pools and sums, and the next
convolution divides it out again. The model computes the same function.
"""

from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType
from numpy.typing import NDArray

from ...support.arrays import Floats
from ..flatbuffer import LiteModel, Op
from .groups import group_labels
from .statistics import Statistics

CONVOLUTIONS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D)
_PASS_GAINS = (
    *(Op.LEAKY_RELU, Op.RELU, Op.MAX_POOL_2D, Op.PAD, Op.RESIZE_NEAREST_NEIGHBOR, Op.MEAN),
    Op.ADD,
)
_PINNED = 0  # the channel that stands for all whose gain must stay 1
# Evening the channels out fully would only move the unevenness into the next kernel, and leave no
# room for a channel that the calibration pictures happened not to excite.
_STRENGTH = 0.5
_DEPTHWISE_STRENGTH = 0.75  # such a kernel has its own steps for each channel
_MOST_GAIN = 4
_TINY = 1e-6


def filter_axis(model: LiteModel, convolution: Any) -> int:
    return 0 if model.kind(convolution) == Op.CONV_2D else 3


def passes_gains(operator: Any) -> bool:
    """Whether the activation that is fused into it, if any, has no ceiling."""
    fused = getattr(operator.builtinOptions, "fusedActivationFunction", ActivationFunctionType.NONE)
    return fused in (ActivationFunctionType.NONE, ActivationFunctionType.RELU)


def per_kernel_channel(values: Floats, kernel: Floats) -> Floats:
    """Line the input channels up with a kernel's last axis, where a depthwise one repeats each."""
    return values.repeat(kernel.shape[3] // len(values))


def _channel_groups(model: LiteModel) -> dict[int, NDArray[np.intp]]:
    """For each tensor, a label for each channel. Channels with one label must have one gain."""
    graph = model.graph
    channels: dict[int, range] = {}
    count = _PINNED + 1
    for index in filter(model.is_activation, range(len(graph.tensors))):
        channels[index] = range(count, count := count + graph.tensors[index].shape[-1])
    ties: list[tuple[int, int]] = []
    pinned = [*graph.inputs, *graph.outputs]
    for operator in graph.operators:
        kind, result = model.kind(operator), channels[operator.outputs[0]]
        sources = [index for index in operator.inputs if index in channels]
        if kind == Op.CONCATENATION:
            joined = [channel for source in sources for channel in channels[source]]
            ties += zip(joined, result, strict=True)
        elif kind in _PASS_GAINS and not model.has_float_constant(operator):
            for source in sources:
                ties += zip(channels[source], result, strict=True)
        elif kind not in CONVOLUTIONS:
            pinned += [*sources, *operator.outputs]
        if not passes_gains(operator):
            pinned += operator.outputs
    ties += [(_PINNED, channel) for index in pinned for channel in channels[index]]
    labels = group_labels(count, ties)
    return {index: labels[span] for index, span in channels.items()}


def amplify(model: LiteModel, convolution: Any, gains: Floats) -> None:
    """Multiply a convolution's result by these."""
    _, kernel, bias = convolution.inputs
    along = gains.reshape(-1, 1, 1, 1) if filter_axis(model, convolution) == 0 else gains
    convolution.inputs[1] = model.replace_constant(kernel, model.floats(kernel) * along)
    convolution.inputs[2] = model.replace_constant(bias, model.floats(bias) * gains)


def balance(model: LiteModel, statistics: dict[int, Statistics]) -> None:
    """Change the model, and its statistics to match."""
    labels = _channel_groups(model)
    convolutions = [op for op in model.graph.operators if model.kind(op) in CONVOLUTIONS]
    count = 1 + max(map(np.max, labels.values()))
    loudness = np.zeros(count, np.float32)
    strength = np.full(count, _DEPTHWISE_STRENGTH, np.float32)
    for convolution in convolutions:
        source = convolution.inputs[0]
        # Each side counts alike, since the negative one was as wide before the activation.
        for peaks in (statistics[source].high, -statistics[source].low):
            np.maximum.at(loudness, labels[source], peaks / max(peaks.max(), _TINY))
        if model.kind(convolution) == Op.CONV_2D:
            strength[labels[source]] = _STRENGTH
    gains = np.minimum(np.maximum(loudness, _TINY) ** -strength, _MOST_GAIN)
    gains[_PINNED] = 1
    for convolution in convolutions:
        source, kernel, _ = convolution.inputs
        values = model.floats(kernel)
        values = values / per_kernel_channel(gains[labels[source]], values)
        convolution.inputs[1] = model.replace_constant(kernel, values)
        amplify(model, convolution, gains[labels[convolution.outputs[0]]])
    for index, measured in statistics.items():
        statistics[index] = measured.scaled(gains[labels[index]])
