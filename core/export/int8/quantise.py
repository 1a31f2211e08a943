"""From a float32 LiteRT model to an int8 one with the same float32 input and outputs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike

from ...darknet.layers import Region
from ...models.description import Description
from ...support.arrays import Floats
from ..flatbuffer import LiteModel, Op
from .balance import CONVOLUTIONS, amplify, balance, filter_axis, passes_gains, per_kernel_channel
from .ranges import INT8_VERSIONS, Levels, choose_levels, takes_int8
from .statistics import Statistics, measure

# Past 8, a logit's probability is within 0.0004 of 0 or 1.
_LOGIT_LEVELS = Levels(step=1 / 16, zero=0)
# Boxes need finer steps and less room: tx and ty get -5.3 to 5.3, tw and th get -4 to 4.
_BOX_GAINS = (1.5, 1.5, 2, 2)
_SOFTMAX_GAIN = 0.4  # there only differences count, so large logits must stay apart
_ALIKE = 0.85  # how far neighbouring pixels are taken to agree


def _parameters(steps: ArrayLike, zero: int = 0, axis: int = 0) -> Any:
    parameters: Any = schema.QuantizationParametersT(quantizedDimension=axis)
    parameters.scale = np.array(steps, np.float32, ndmin=1)
    parameters.zeroPoint = np.full(len(parameters.scale), zero, np.int64)
    return parameters


def round_kernel(kernel: Floats) -> Floats:
    """Round to whole numbers so that the errors within each window nearly cancel.

    Neighbouring pixels are alike, so it is the sum of a window's errors that reaches the result.
    The values that are closest to a half are rounded the other way.
    """
    rounded = np.rint(kernel)
    errors = (kernel - rounded).reshape(len(kernel), -1, kernel.shape[3])
    excess = np.rint(_ALIKE * errors.sum(axis=1))
    while excess.any():
        filters, channels = np.nonzero(excess)
        signs = np.sign(excess[filters, channels])
        taps = (errors[filters, :, channels] * signs[:, None]).argmax(axis=1)
        errors[filters, taps, channels] -= signs
        excess[filters, channels] -= signs
    return np.rint(kernel - errors.reshape(kernel.shape)).clip(-127, 127)


def _prepare_heads(model: LiteModel, description: Description, levels: dict[int, Levels]) -> None:
    """Give the last convolutions the range that decoding can tell apart, whatever they reach."""
    graph = model.graph
    producers = {operator.outputs[0]: operator for operator in graph.operators}
    read_again = {index for operator in graph.operators for index in operator.inputs}
    for head, output in zip(description.network.heads, graph.outputs, strict=True):
        last = producers[output]
        if model.kind(last) == Op.LOGISTIC:
            levels[last.inputs[0]] = _LOGIT_LEVELS
        elif model.kind(last) in CONVOLUTIONS and passes_gains(last) and output not in read_again:
            slot = np.ones(head.layer.values_per_anchor, np.float32)
            slot[: head.layer.box_values : head.layer.box_values // 4] = _BOX_GAINS
            if isinstance(head.layer, Region):
                slot[5:] = _SOFTMAX_GAIN
            gains = np.tile(slot, len(head.layer.mask))
            amplify(model, last, gains)
            amplified = model.add_tensor(
                f"{head.name}/amplified", graph.tensors[output].shape, np.float32
            )
            last.outputs, levels[amplified] = [amplified], _LOGIT_LEVELS
            factors = model.add_constant(f"{head.name}/factors", 1 / gains)
            restore = model.new_operator(Op.MUL, [amplified, factors], output)
            restore.builtinOptionsType = schema.BuiltinOptions.MulOptions
            restore.builtinOptions = schema.MulOptionsT()
            graph.operators.append(restore)


class _Rewrite:
    """Each float32 tensor may get an int8 twin. Whichever of the two is missing is converted."""

    def __init__(
        self, model: LiteModel, statistics: dict[int, Statistics], levels: dict[int, Levels]
    ) -> None:
        self.model, self.statistics, self.levels = model, statistics, levels
        self.operators: list[Any] = []
        self._twins: dict[int, int] = {}
        self._only_int8: set[int] = set()

    def _new_twin(self, index: int) -> int:
        tensor = self.model.graph.tensors[index]
        self._twins[index] = self.model.add_tensor(
            f"{self.model.name(index)}/int8",
            tensor.shape,
            np.int8,
            _parameters(*self.levels[index]),
        )
        return self._twins[index]

    def _need_int8(self, index: int) -> int:
        if index not in self._twins:
            self.operators.append(
                self.model.new_operator(Op.QUANTIZE, [index], self._new_twin(index))
            )
        return self._twins[index]

    def need_float(self, index: int) -> None:
        if index in self._only_int8:
            self._only_int8.remove(index)
            self.operators.append(
                self.model.new_operator(Op.DEQUANTIZE, [self._twins[index]], index, version=2)
            )

    def _quantise_weights(self, convolution: Any) -> None:
        model = self.model
        source, kernel_index, bias_index = convolution.inputs
        kernel, bias = model.floats(kernel_index), model.floats(bias_index)
        axis, source_step = filter_axis(model, convolution), self.levels[source].step
        within_filter = tuple({0, 1, 2, 3} - {axis})
        peaks = np.abs(kernel).max(within_filter, keepdims=True)
        # A filter of almost nothing must still leave its bias room in 32 bits.
        least = np.maximum(np.abs(bias) / (source_step * 2**30), 1e-7).reshape(peaks.shape)
        steps = np.maximum(peaks / 127, least)
        rounded = round_kernel(kernel / steps)
        # Rounding shifts each filter's mean result, which the bias can take back.
        means = per_kernel_channel(self.statistics[source].sample.mean(axis=0), kernel)
        bias = bias - ((rounded * steps - kernel) * means).sum(within_filter)
        bias_steps = steps.ravel() * source_step
        convolution.inputs[1:] = (
            model.replace_constant(
                kernel_index, rounded.astype(np.int8), _parameters(steps.ravel(), axis=axis)
            ),
            model.replace_constant(
                bias_index, np.rint(bias / bias_steps).astype(np.int32), _parameters(bias_steps)
            ),
        )

    def add(self, operator: Any) -> None:
        model, kind = self.model, self.model.kind(operator)
        if kind in CONVOLUTIONS:
            self._quantise_weights(operator)
        elif kind == Op.PADV2:  # before a max pool, with a value that never wins
            source, _, value = operator.inputs
            operator.inputs[2] = model.replace_constant(
                value, np.array(-128, np.int8), _parameters(*self.levels[source])
            )
        if takes_int8(model, operator):
            operator.opcodeIndex = model.code(kind, INT8_VERSIONS[kind])
            operator.inputs = [
                self._need_int8(index) if model.is_activation(index) else index
                for index in operator.inputs
            ]
            self._only_int8.update(operator.outputs)
            operator.outputs = list(map(self._new_twin, operator.outputs))
        else:
            for index in operator.inputs:
                self.need_float(index)
        self.operators.append(operator)


def quantise(
    model: LiteModel, description: Description, canvases: Iterable[Floats], count: int
) -> None:
    """Change the model in place, calibrating on these `count` network inputs."""
    statistics = measure(model, description, canvases, count)
    balance(model, statistics)
    levels = choose_levels(model, statistics)
    _prepare_heads(model, description, levels)
    rewrite = _Rewrite(model, statistics, levels)
    for operator in model.graph.operators:
        rewrite.add(operator)
    for output in model.graph.outputs:
        rewrite.need_float(output)
    model.graph.operators = rewrite.operators
    model.drop_unused()
