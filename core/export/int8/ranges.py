"""Which real numbers the 256 levels of each tensor stand for."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...darknet.layers import LEAKY_SLOPE
from ...support.arrays import Floats
from ..flatbuffer import LiteModel, Op
from .balance import CONVOLUTIONS
from .groups import group_labels
from .statistics import Statistics

# These only move values, so LiteRT wants the same levels on both sides.
_MOVES = (
    *(Op.MAX_POOL_2D, Op.PAD, Op.PADV2, Op.RESIZE_NEAREST_NEIGHBOR),
    *(Op.CONCATENATION, Op.SLICE, Op.SPLIT),
)
# The first version of each operation that takes int8. All others stay in float32, which keeps the
# exponentials of mish and swish exact.
INT8_VERSIONS = {
    **dict.fromkeys(CONVOLUTIONS, 3),
    **dict.fromkeys((*_MOVES, Op.LEAKY_RELU, Op.RELU, Op.ADD), 2),
}
_SHARES = 0.9 ** np.arange(20, dtype=np.float32)  # of the extremes, to try as the ends of a range
# The rare large values are the objects, so an error there counts for more than one elsewhere.
_CLIPPING_WEIGHT = 20


class Levels(NamedTuple):
    """A level q stands for step * (q - zero)."""

    step: float
    zero: int

    @classmethod
    def spanning(cls, low: float, high: float) -> "Levels":
        low, high = min(low, 0), max(high, 1e-6)
        step = (high - low) / 255
        return cls(step, round(-128 - low / step))


def takes_int8(model: LiteModel, operator: Any) -> bool:
    kind = model.kind(operator)
    return kind in INT8_VERSIONS and not (kind == Op.ADD and model.has_float_constant(operator))


def _clipping_errors(values: Floats, ends: Floats) -> Floats:
    """For each end, the summed square of what lies above it."""
    tail = np.sort(values[values > ends.min()])
    return np.array([np.square(tail[tail.searchsorted(end) :] - end).sum() for end in ends])


def _best_levels(parts: Sequence[Statistics], negative_slope: float) -> Levels:
    """The range with the least squared error once negative values have been multiplied so."""
    values = np.concatenate([part.sample.ravel() for part in parts])
    lows = _SHARES * max(0, *(-part.low.min() for part in parts))
    highs = _SHARES * max(0, *(part.high.max() for part in parts))
    negative_weight = negative_slope**2
    negatives = np.count_nonzero(values < 0)
    rounded = np.count_nonzero(values > 0) + negatives * negative_weight
    rounding = rounded * ((lows[:, None] + highs) / 255) ** 2 / 12
    clipping = negative_weight * _clipping_errors(-values, lows)[:, None]
    clipping = _CLIPPING_WEIGHT * (clipping + _clipping_errors(values, highs))
    low, high = np.unravel_index(np.argmin(rounding + clipping), rounding.shape)
    return Levels.spanning(-float(lows[low]), float(highs[high]))


def choose_levels(model: LiteModel, statistics: dict[int, Statistics]) -> dict[int, Levels]:
    graph = model.graph
    moves = [operator for operator in graph.operators if model.kind(operator) in _MOVES]
    ties = [
        (source, result)
        for operator in moves
        for source in filter(model.is_activation, operator.inputs)
        for result in operator.outputs
    ]
    labels = group_labels(len(graph.tensors), ties)
    # Only what is finally read matters: a max pool drops most of the far negative values.
    readers = defaultdict(set, {index: {Op.DEQUANTIZE} for index in graph.outputs})
    for operator in graph.operators:
        if (kind := model.kind(operator)) not in _MOVES:
            for source in filter(model.is_activation, operator.inputs):
                readers[source].add(kind)
    int8 = [operator for operator in graph.operators if takes_int8(model, operator)]
    needed = [index for operator in int8 for index in (*operator.inputs, *operator.outputs)]
    chosen = {}
    for label in set(labels[needed]) & set(labels[list(readers)]):
        read = [index for index in readers if labels[index] == label]
        is_leaky = all(readers[index] == {Op.LEAKY_RELU} for index in read)
        parts = [statistics[index] for index in read]
        chosen[label] = _best_levels(parts, LEAKY_SLOPE if is_leaky else 1)
    chosen[labels[graph.inputs[0]]] = Levels.spanning(0, 1)
    return {index: chosen[labels[index]] for index in statistics if labels[index] in chosen}
