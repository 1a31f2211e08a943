"""The bare network as an ONNX model."""

from pathlib import Path

import onnx
import tensorflow.compat.v1 as tf
from tf2onnx import optimizer, tfonnx

from .. import __version__
from ..graph.nodes import from_graph_def, to_graph_def
from ..models.description import INPUT_NAME, METADATA_KEY, Description
from ..models.graph_def import Graph, Node
from ..models.model import Model
from ..models.pb_file import PbFile
from ..support.arrays import Floats
from .frozen import frozen_network
from .options import ExportOptions

OPSET = 13  # old enough for TensorRT, OpenCV and the vendors' compilers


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


def to_onnx(heads: tf.GraphDef, description: Description) -> bytes:
    graph = from_graph_def(heads, description)
    kernels = _take_out_kernels(graph)
    inputs, outputs = (
        {f"{name}:0": name for name in names}
        for names in ([INPUT_NAME, *kernels], [head.name for head in description.network.heads])
    )
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(to_graph_def(graph.values()), name="")
        converted = tfonnx.process_tf_graph(
            imported,
            opset=OPSET,
            input_names=list(inputs),
            output_names=list(outputs),
            tensors_to_rename=inputs | outputs,
        )
    optimised = optimizer.optimize_graph(converted, catch_errors=False)
    model = optimised.make_model(f"yolov3-slim {__version__}")
    _put_back(model.graph, kernels)
    for end in (*model.graph.input, *model.graph.output):
        end.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.metadata_props.add(key=METADATA_KEY, value=description.to_json())
    return bytes(model.SerializeToString())


def write(source: Model | PbFile, options: ExportOptions, path: Path) -> None:
    path.write_bytes(to_onnx(*frozen_network(source, options)))
