"""A frozen graph as an OpenVINO model, for one picture at a time.

OpenVINO can read a .pb itself, but not one that was tuned in memory, and it copies the weights.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..models.description import INPUT_NAME
from ..models.graph_def import Graph, Node, constant_input
from ..support.errors import CannotRun
from .openvino_import import openvino

ops = openvino.opset13
_TO_NCHW = (0, 3, 1, 2)
_AUTO_PAD = {"SAME": "same_upper", "VALID": "valid"}
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Identity": lambda x: x,
    "Cast": lambda x: x,  # the precision is chosen when the model is compiled
    "Relu": ops.relu,
    "Relu6": lambda x: ops.clamp(x, 0, 6),
    "Elu": lambda x: ops.elu(x, 1),
    "Sigmoid": ops.sigmoid,
    "Softplus": ops.softplus,
    "Tanh": ops.tanh,
    "AddV2": ops.add,
    "Mul": ops.multiply,
}


def _constant(value: np.ndarray) -> Any:
    value = np.require(value, np.float32, ["C", "ALIGNED", "WRITEABLE"])
    return ops.constant(value, shared_memory=True)


def _filters_first(kernel: np.ndarray) -> np.ndarray:
    """From HWIO to OIHW, a few channels at a time: they stay in the cache, and go 4x as fast."""
    turned = kernel.transpose(3, 2, 0, 1)
    result = np.empty(turned.shape, np.float32)
    step = 4 if kernel.shape[0] > 1 else 32
    for start in range(0, turned.shape[1], step):
        result[:, start : start + step] = turned[:, start : start + step]
    return result


class _Translation:
    """Each tensor in TensorFlow's own shape, in OpenVINO's NCHW, or both.

    NCHW is only nominal: OpenVINO keeps channels last in memory, so a change costs nothing.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._own: dict[str, Any] = {}
        self._nchw: dict[str, Any] = {}

    def own(self, name: str) -> Any:
        if name in self._own:
            return self._own[name]
        if name in self._nchw:
            _, channels, height, width = self._nchw[name].shape
            # In four dimensions, the transposition would really be carried out.
            pixels = ops.reshape(self._nchw[name], [1, channels, -1], False)
            tensor = ops.transpose(pixels, [0, 2, 1])
            self._own[name] = ops.reshape(tensor, [1, height, width, channels], False)
        else:
            self._own[name] = _constant(self.graph[name].attr["value"])
        return self._own[name]

    def nchw(self, name: str) -> Any:
        if name not in self._nchw:
            self._nchw[name] = ops.transpose(self.own(name), _TO_NCHW)
        return self._nchw[name]

    def _either(self, names: Sequence[str]) -> tuple[dict[str, Any], list[Any], Sequence[int]]:
        """For an operation that takes both: where its result goes, its operands, and their axes."""
        # A constant operand is a number, which suits both.
        maps = [name for name in names if name not in self.graph or self.graph[name].op != "Const"]
        if all(name in self._nchw and name not in self._own for name in maps):
            tensors = [self._nchw[name] if name in maps else self.own(name) for name in names]
            return self._nchw, tensors, _TO_NCHW
        tensors = [self.own(name) for name in names]
        return self._own, tensors, range(len(tensors[0].shape))

    def _convolution(self, node: Node) -> None:
        source, kernel = node.input[0], self._value(node)
        strides, gaps = node.attr["strides"][1:3], node.attr.get("dilations", (1,) * 4)[1:3]
        auto_pad, before, after = _AUTO_PAD[node.attr["padding"]], [0, 0], [0, 0]
        if auto_pad == "valid" and (pad := self.graph.get(source)) and pad.op == "Pad":
            before, after = self._value(pad)[1:3].T.tolist()
            auto_pad, source = "explicit", pad.input[0]
        if node.op == "DepthwiseConv2dNative":
            weights = _constant(kernel.transpose(2, 3, 0, 1)[:, :, None])
            convolve = ops.group_convolution
        elif kernel.shape[:2] == strides == (1, 1) and not any(before) and source not in self._nchw:
            # With three dimensions, this gets the kernel that fuses the activation.
            self._own[node.name] = ops.matmul(self.own(source), _constant(kernel[0]), False, False)
            return
        else:
            weights, convolve = _constant(_filters_first(kernel)), ops.convolution
        self._nchw[node.name] = convolve(
            self.nchw(source), weights, strides, before, after, gaps, auto_pad
        )

    def _is_group(self, name: str) -> bool:
        node = self.graph[name]
        return node.op == "Conv2D" and self.graph[node.input[0].partition(":")[0]].op == "Split"

    def _join_groups(self, node: Node) -> None:
        """One convolution, where the graph has one for each group."""
        convolutions = [self.graph[name] for name in node.input[:-1]]
        first = convolutions[0]
        kernels = np.stack([_filters_first(self._value(part)) for part in convolutions])
        source = self.graph[first.input[0]].input[1]
        self._nchw[node.name] = ops.group_convolution(
            self.nchw(source),
            _constant(kernels),
            first.attr["strides"][1:3],
            [0, 0],
            [0, 0],
            first.attr["dilations"][1:3],
            _AUTO_PAD[first.attr["padding"]],
        )

    def _value(self, node: Node, position: int = 1) -> np.ndarray:
        return constant_input(self.graph, node, position)

    def _gather(self, node: Node) -> Any:
        source = self.graph[node.input[0]]
        # Past the last row, OpenVINO's Gather gives zeros, so none need be added.
        rows = source.input[0] if source.op == "Pad" else source.name
        return ops.gather(self.own(rows), np.array(self._value(node)), 0)

    def _upsample(self, node: Node) -> Any:
        source = self.own(node.input[0])
        _, height, width, channels = source.shape
        new_height, new_width = self._value(node).tolist()
        y, x = np.ogrid[:new_height, :new_width]
        nearest = y * height // new_height * width + x * width // new_width
        return ops.gather(ops.reshape(source, [-1, channels], False), nearest[None], 0)

    def _in_either_layout(self, node: Node) -> None:
        count = len(node.input) if node.op in _ELEMENTWISE else 1
        sources = node.input[:-1] if node.op == "ConcatV2" else node.input[:count]
        results, tensors, axes = self._either(sources)
        source, channel_axis = tensors[0], 1 if axes == _TO_NCHW else len(axes) - 1
        match node.op:
            case "BiasAdd":
                shape = [-1 if axis == channel_axis else 1 for axis in range(len(axes))]
                result = ops.add(source, _constant(self._value(node).reshape(shape)))
            case "LeakyRelu":
                result = ops.prelu(source, np.array([node.attr["alpha"]], np.float32))
            case "ConcatV2":
                result = ops.concat(tensors, channel_axis)
            case "Slice":
                start, count = (int(self._value(node, position)[3]) for position in (1, 2))
                result = ops.slice(source, [start], [start + count], [1], [channel_axis])
            case "Mean":
                result = ops.reduce_mean(source, [axes.index(1), axes.index(2)], True)
            case "Pad" | "PadV2":
                before, after = self._value(node)[list(axes)].T.tolist()
                value = np.float32(self._value(node, 2) if node.op == "PadV2" else 0)
                result = ops.pad(source, before, after, "constant", value)
            case op if op in _ELEMENTWISE:
                result = _ELEMENTWISE[op](*tensors)
            case op:
                raise CannotRun(f"OpenVINO cannot be given this graph's {op}; freeze it again")
        results[node.name] = result

    def add(self, node: Node) -> None:
        name, own = node.name, self._own
        match node.op:
            case "SpaceToDepth" | "DepthToSpace":
                shuffle = ops.space_to_depth if node.op == "SpaceToDepth" else ops.depth_to_space
                source = self.nchw(node.input[0])
                self._nchw[name] = shuffle(source, "blocks_first", node.attr["block_size"])
            case "Const":
                pass  # each user takes it in the form that it needs
            case "Placeholder":
                own[name] = ops.parameter([1, *node.attr["shape"][1:]], np.float32, name)
            case "Split" | "Conv2D" if node.op == "Split" or self._is_group(name):
                pass  # the groups are translated together, where they are joined again
            case "ConcatV2" if self._is_group(node.input[0]):
                self._join_groups(node)
            case "Conv2D" | "DepthwiseConv2dNative":
                self._convolution(node)
            case "MaxPool":
                window, strides = (node.attr[key][1:3] for key in ("ksize", "strides"))
                self._nchw[name] = openvino.opset1.max_pool(
                    self.nchw(node.input[0]),
                    strides,
                    [0, 0],
                    [0, 0],
                    window,
                    auto_pad=_AUTO_PAD[node.attr["padding"]],
                )
            case "MatMul" | "BatchMatMulV2":
                own[name] = ops.matmul(*map(self.own, node.input), False, False)
            case "Reshape":
                own[name] = ops.reshape(self.own(node.input[0]), self._value(node).tolist(), False)
            case "Transpose":
                own[name] = ops.transpose(self.own(node.input[0]), self._value(node).tolist())
            case "GatherV2":
                own[name] = self._gather(node)
            case "ResizeNearestNeighbor":
                own[name] = self._upsample(node)
            case _:
                self._in_either_layout(node)


def to_openvino(graph: Graph, outputs: Sequence[str]) -> Any:
    translation = _Translation(graph)
    for node in graph.values():
        translation.add(node)
    return openvino.Model(list(map(translation.own, outputs)), [translation.own(INPUT_NAME)])
