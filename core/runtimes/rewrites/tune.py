"""The pass: Winograd convolutions where they pay, with what lies between them in tile order."""

import math
from dataclasses import replace
from typing import NamedTuple

from ...darknet.layers import Shape
from ...darknet.network import Convolution, Network
from ...models.graph_def import Graph, Node, ancestors, constant_input
from ...models.pb_file import layer_nodes
from .tiled import Order, TileBuilder, Tiled
from .winograd import best_tile

_ACTIVATIONS = ("LeakyRelu", "Relu", "Relu6", "Elu", "Sigmoid", "Softplus", "Tanh")
_MOST_SPARE_PIXELS = 1.1  # past this, putting pixels back in order beats convolving the spare ones
_HALVING = (1, 2, 2, 1)


class Costs(NamedTuple):
    """What the pass needs to know of a runtime."""

    overhead: float  # of one rewritten layer's extra operations, in multiply-adds
    one_picture: bool = True  # whether the batch is fixed at 1
    largest_kernel: float = math.inf  # in values; a larger one becomes a matrix product


# TensorFlow copies a constant ten times over, and only a product is quick with a variable instead.
TENSORFLOW = Costs(overhead=60e6, largest_kernel=100_000)
OPENVINO = Costs(overhead=10e6)
ANY_BATCH = Costs(TENSORFLOW.overhead, one_picture=False)


class _Pass:
    """Each plain node is kept under its name, or has its result in `tiled`, or both."""

    def __init__(self, plain: Graph, costs: Costs) -> None:
        self.plain, self.costs = plain, costs
        self.builder = TileBuilder(costs.one_picture)
        self.tiled: dict[str, Tiled] = {}

    def nhwc(self, name: str) -> str:
        if name in self.tiled and name not in self.builder.graph:
            self.builder.to_nhwc(self.tiled[name], name)
        return name

    def unblocked(self, name: str, shape: Shape) -> Tiled:
        tiled = self.tiled.get(name)
        if tiled and tiled.order.blocks == 1:
            return tiled
        return self.builder.from_nhwc(self.nhwc(name), shape)

    def lean(self, name: str) -> Tiled | None:
        """The tiled form, if further work on it wastes little."""
        if (tiled := self.tiled.get(name)) is None:
            return None
        order = tiled.order
        is_lean = (
            order.blocks == 1 and order.rows <= _MOST_SPARE_PIXELS * order.height * order.width
        )
        return tiled if is_lean else None

    def repeat(self, node: Node, *sources: Tiled) -> Tiled:
        """The same operation, with these in place of its first inputs."""
        inputs = (*(source.name for source in sources), *node.input[len(sources) :])
        name = self.builder.keep(replace(node, name=f"{node.name}/tiled", input=inputs))
        return sources[0]._replace(name=name)

    def layer(self, conv: Convolution, node: Node, bias_add: Node) -> Tiled | None:
        builder, source = self.builder, node.input[0]
        height, width, filters = conv.output
        channels = conv.kernel_shape[2]
        layer, kernel = conv.layer, constant_input(self.plain, node)
        is_large = kernel.size > self.costs.largest_kernel
        if tile := best_tile(conv, self.costs.overhead):
            tiled = self.unblocked(source, conv.input)
            return builder.convolve(tiled, kernel, constant_input(self.plain, bias_add), tile)
        if (layer.size, layer.stride, layer.padding) == (1, 1, 0):
            lean = self.lean(source)
            if is_large:
                pixels = lean or builder.from_nhwc(self.nhwc(source), conv.input)
                return self.repeat(bias_add, builder.multiply(pixels, kernel))
            if lean:
                products = self.repeat(node, builder.view(lean, (1, 1, -1, channels)))
                products = products._replace(channels=filters, shape=(1, 1, -1, filters))
                return self.repeat(bias_add, products)
        elif is_large and node.attr["padding"] == "VALID" and height * width < 2 * filters:
            windows = builder.windows(self.nhwc(source), conv)
            return self.repeat(bias_add, builder.multiply(windows, kernel))
        return None

    def operation(self, node: Node) -> Tiled | None:
        builder = self.builder
        if not node.input or (first := self.tiled.get(node.input[0])) is None:
            return None
        order = first.order
        if node.op in _ACTIVATIONS:
            return self.repeat(node, first)
        if node.op in ("AddV2", "Mul"):
            if self.plain[node.input[1]].op == "Const":  # a number, as some activations have
                return self.repeat(node, first)
            second = self.tiled.get(node.input[1])
            if second is None or second.order != order:
                # Only a shortcut's operands are sure to have one shape.
                if node.op == "Mul" or not self.lean(node.input[0]):
                    return None
                shape = Shape(order.height, order.width, first.channels)
                second = builder.reorder(self.unblocked(node.input[1], shape), order)
            return self.repeat(node, first, builder.view(second, first.shape))
        if (
            node.op == "MaxPool"
            and node.attr["ksize"] == node.attr["strides"] == _HALVING
            and not (order.tile % 2 or order.height % 2 or order.width % 2)
        ):
            # Each window lies inside one tile, so the tiles pass for channels.
            pooled = self.repeat(node, builder.view(first, (1, order.tile, order.tile, -1)))
            half = Order(order.height // 2, order.width // 2, order.tile // 2, order.blocks)
            return pooled._replace(order=half, shape=(1, half.tile, half.tile, -1))
        return None


def tune(plain: Graph, network: Network, costs: Costs) -> Graph:
    """The same function of `inputs`, in fewer multiplications. `plain` is a float32 heads graph."""
    if (layers := layer_nodes(plain.values(), network)) is None:
        return plain  # another tool has been at it
    whole_layers = {
        parts[0].name: (conv, bias_add)
        for conv in network.convolutions
        for parts, bias_add in [layers.get(conv.position, ([], None))]
        if conv.layer.groups == conv.layer.dilation == len(parts) == 1
    }
    rewrite = _Pass(plain, costs)
    builder = rewrite.builder
    for node in plain.values():
        if node.name in rewrite.tiled:
            continue
        builder.scope = result = node.name
        if node.name in whole_layers:
            conv, bias_add = whole_layers[node.name]
            result, tiled = bias_add.name, rewrite.layer(conv, node, bias_add)
        else:
            tiled = rewrite.operation(node)
        if tiled:
            rewrite.tiled[result] = tiled
        else:
            for name in node.input:
                rewrite.nhwc(name)
            builder.keep(node)

    graph = builder.graph
    needed = ancestors(lambda name: graph[name].input, (head.name for head in network.heads))
    return {name: node for name, node in graph.items() if name in needed}
