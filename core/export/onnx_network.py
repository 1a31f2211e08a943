"""From TensorFlow's graphs to ONNX's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import onnx
import tensorflow.compat.v1 as tf
from tf2onnx import optimizer, tfonnx

from .. import __version__
from ..graph.node_builder import INT, Builder
from ..graph.nodes import to_graph_def
from ..models.description import INPUT_NAME, Description
from ..models.graph_def import Graph, Node, constant_input
from ..support.arrays import Floats

OPSET = 13  # old enough for TensorRT, OpenCV and the vendors' compilers


def convert(graph: tf.Graph, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    """The ends keep the names of their operations."""
    converted = tfonnx.process_tf_graph(
        graph,
        opset=OPSET,
        input_names=[f"{name}:0" for name in inputs],
        output_names=[f"{name}:0" for name in outputs],
        tensors_to_rename={f"{name}:0": name for name in (*inputs, *outputs)},
    )
    optimised = optimizer.optimize_graph(converted, catch_errors=False)
    model: onnx.ModelProto = optimised.make_model(f"yolov3-slim {__version__}")
    return model


def replace_ends(
    graph: onnx.GraphProto,
    inputs: Iterable[onnx.ValueInfoProto],
    outputs: Iterable[onnx.ValueInfoProto],
) -> None:
    """The network's own ends stay known by name, so that our runtimes can run it alone."""
    graph.value_info.extend([*graph.input, *graph.output])
    del graph.input[:], graph.output[:]
    graph.input.extend(inputs)
    graph.output.extend(outputs)


def _take_out_kernels(graph: Graph) -> dict[str, Floats]:
    """Leave placeholders, since each of tf2onnx's dozens of passes keeps a copy of the graph."""
    names = [node.input[1] for node in graph.values() if node.op in ("Conv2D", "BatchMatMulV2")]
    kernels = {name: graph[name].attr["value"] for name in names if graph[name].op == "Const"}
    for name, kernel in kernels.items():
        attr = {"dtype": kernel.dtype, "shape": list(kernel.shape)}
        graph[name] = Node(name, "Placeholder", attr=attr)
    return kernels


def _put_back(graph: onnx.GraphProto, kernels: dict[str, Floats]) -> None:
    """Store the kernels, already in the order that ONNX wants."""
    for end in [end for end in graph.input if end.name in kernels]:
        graph.input.remove(end)
    for node in [node for node in graph.node if node.op_type == "Transpose"]:
        if node.input[0] in kernels:
            order = onnx.helper.get_node_attr_value(node, "perm")
            kernels[node.output[0]] = kernels.pop(node.input[0]).transpose(order)
            graph.node.remove(node)
    for name, kernel in kernels.items():
        graph.initializer.add(
            name=name,
            data_type=onnx.TensorProto.FLOAT,
            dims=kernel.shape,
            raw_data=kernel.tobytes(),
        )


def _at_any_size(graph: Graph) -> Graph:
    """Each size that a node states becomes a multiple of its input's."""
    with tf.Graph().as_default() as fixed:
        tf.import_graph_def(to_graph_def(graph.values()), name="")
    free = Builder()
    for name, node in graph.items():
        if name == INPUT_NAME:
            node = replace(node, attr={**node.attr, "shape": [-1, -1, -1, node.attr["shape"][3]]})
        elif node.op in ("ResizeNearestNeighbor", "Reshape"):
            free.scope, source = name, node.input[0]
            before = [side or 1 for side in fixed.get_operation_by_name(name).inputs[0].shape]
            sides = free.add("Shape", source, out_type=INT)
            if node.op != "Reshape":
                sides, before = free.add("Slice", sides, [1], [2], T=INT, Index=INT), before[1:3]
            sides = free.add("Mul", sides, abs(constant_input(graph, node)), T=INT)
            node = replace(node, input=(source, free.add("FloorDiv", sides, before, T=INT)))
        free.keep(node)
    return free.graph


def convert_network(
    heads: Graph, description: Description, any_size: bool = False
) -> onnx.ModelProto:
    """The bare network. With `any_size`, it states its own size and does not depend on it."""
    graph, network = dict(heads), description.network
    kernels = _take_out_kernels(graph)
    if any_size:
        graph = _at_any_size(graph)
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(to_graph_def(graph.values()), name="")
        model = convert(imported, [INPUT_NAME, *kernels], [head.name for head in network.heads])
    _put_back(model.graph, kernels)
    shapes = {INPUT_NAME: network.input_shape} | {
        name: (grid.height, grid.width, layer.channels) for name, layer, grid, _ in network.heads
    }
    for end in (*model.graph.input, *model.graph.output):
        end.CopyFrom(float_tensor(end.name, "batch", *shapes[end.name]))
    return model


def float_tensor(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
