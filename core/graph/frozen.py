"""A model as the nodes of a frozen graph, with batch norm folded. This needs no TensorFlow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..darknet.layers import Convolutional, Shape, slide
from ..darknet.weights import ConvWeights
from ..models.graph_def import Graph, ancestors
from ..models.model import Model
from ..models.pb_file import input_node
from ..support.arrays import Floats
from .layer_rules import apply_layers, head_inputs
from .node_builder import INT, Builder

_NHWC: dict[str, Any] = {"data_format": "NHWC"}


@dataclass(frozen=True)
class _Map:
    ops: "_FrozenOps"
    name: str
    shape: Shape

    def then(self, op: str, *inputs: Any, shape: Shape | None = None, **attr: Any) -> "_Map":
        others = (other.name if isinstance(other, _Map) else other for other in inputs)
        return _Map(self.ops, self.ops.add(op, self.name, *others, **attr), shape or self.shape)

    def __add__(self, other: "_Map | float") -> "_Map":
        return self.then("AddV2", other if isinstance(other, _Map) else np.float32(other))

    def __mul__(self, other: "_Map | float") -> "_Map":
        return self.then("Mul", other if isinstance(other, _Map) else np.float32(other))


def _spread(kernel: Floats, gap: int) -> Floats:
    """Dilation as zeros, since few engines dilate a depthwise convolution."""
    span = (len(kernel) - 1) * gap + 1
    spread = np.zeros((span, span, *kernel.shape[2:]), np.float32)
    spread[::gap, ::gap] = kernel
    return spread


class _FrozenOps(Builder):
    def __init__(self, weights: Iterator[ConvWeights]) -> None:
        super().__init__()
        self.scope, self._weights = "network", weights

    def sides(self, x: _Map) -> Shape:
        return x.shape

    def convolve(self, x: _Map, layer: Convolutional) -> _Map:
        kernel, bias, _ = next(self._weights).folded()
        stride, gap, groups = layer.stride, layer.dilation, layer.groups
        shape = slide(x.shape, layer.size, stride, 2 * layer.padding, layer.filters)
        is_same = stride == 1 and 2 * layer.padding == layer.size - 1
        if layer.padding and not is_same:
            x = self.pad(x, layer.padding, layer.padding, 0)
        attr: dict[str, Any] = {"strides": (1, stride, stride, 1), **_NHWC}
        attr["padding"] = "SAME" if is_same else "VALID"
        if layer.is_depthwise(x.shape.channels):
            kernel = _spread(kernel.reshape(*kernel.shape[:2], groups, -1), gap)
            name = self.add("DepthwiseConv2dNative", x.name, kernel, **attr)
        else:
            # Few engines import TensorFlow's own grouped convolution.
            split = self.add("Split", 3, x.name, num_split=groups) if groups > 1 else x.name
            attr["dilations"] = (1, gap, gap, 1)
            name, *others = (
                self.add("Conv2D", f"{split}:{group}" if group else split, part, **attr)
                for group, part in enumerate(np.split(kernel, groups, axis=3))
            )
            name = self._concat([name, *others]) if others else name
        return _Map(self, name, shape).then("BiasAdd", bias, **_NHWC)

    def activate(self, op: str, x: _Map, **attributes: Any) -> _Map:
        stored: dict[str, Any] = {key: float(np.float32(it)) for key, it in attributes.items()}
        return x.then(op, **stored)

    def pad(self, x: _Map, before: int, after: int, value: float) -> _Map:
        height, width, channels = x.shape
        shape = Shape(height + before + after, width + before + after, channels)
        margins = [(0, 0), (before, after), (before, after), (0, 0)]
        op, *fill = ("PadV2", np.float32(value)) if value else ("Pad",)
        return x.then(op, margins, *fill, shape=shape, Tpaddings=INT)

    def max_pool(self, x: _Map, size: int, stride: int, padding: str) -> _Map:
        shape = slide(x.shape, size, stride, (size - 1) * (padding == "SAME"), x.shape.channels)
        window: dict[str, Any] = {"ksize": (1, size, size, 1), "strides": (1, stride, stride, 1)}
        return x.then("MaxPool", shape=shape, padding=padding, **window, **_NHWC)

    def mean(self, x: _Map) -> _Map:
        return x.then("Mean", (1, 2), shape=Shape(1, 1, x.shape.channels), keep_dims=True, Tidx=INT)

    def resize(self, x: _Map, height: int, width: int) -> _Map:
        shape = Shape(height, width, x.shape.channels)
        corners: dict[str, Any] = {"align_corners": False, "half_pixel_centers": False}
        return x.then("ResizeNearestNeighbor", (height, width), shape=shape, **corners)

    def slice(self, x: _Map, first_channel: int, count: int) -> _Map:
        shape = x.shape._replace(channels=count)
        return x.then(
            "Slice", (0, 0, 0, first_channel), (-1, -1, -1, count), shape=shape, Index=INT
        )

    def _concat(self, names: Sequence[str]) -> str:
        return self.add("ConcatV2", *names, 3, N=len(names), Tidx=INT)

    def join(self, parts: Sequence[_Map]) -> _Map:
        shape = parts[0].shape._replace(channels=sum(part.shape.channels for part in parts))
        return _Map(self, self._concat([part.name for part in parts]), shape)

    def shuffle(self, x: _Map, step: int, to_space: bool) -> _Map:
        height, width, channels = x.shape
        if to_space:
            op, shape = "DepthToSpace", Shape(height * step, width * step, channels // step**2)
        else:
            op, shape = "SpaceToDepth", Shape(height // step, width // step, channels * step**2)
        return x.then(op, shape=shape, block_size=step, **_NHWC)

    def read_as(self, x: _Map, height: int, width: int, channels: int) -> _Map:
        planes = x.then("Transpose", (0, 3, 1, 2)).then("Reshape", (-1, channels, height, width))
        return planes.then("Transpose", (0, 2, 3, 1), shape=Shape(height, width, channels))


def frozen_nodes(model: Model) -> Graph:
    """From `inputs` to each `feature_map_N`, without the layers that no head depends on."""
    network, ops = model.description.network, _FrozenOps(iter(model.weights))
    picture = _Map(ops, ops.keep(input_node(network)), network.input_shape)
    maps = head_inputs(network, apply_layers(ops, network, picture))
    outputs = [
        ops.add("Identity", values.name, name=head.name)
        for head, values in zip(network.heads, maps, strict=True)
    ]
    needed = ancestors(lambda name: ops.graph[name].input, outputs)
    return {name: node for name, node in ops.graph.items() if name in needed}
