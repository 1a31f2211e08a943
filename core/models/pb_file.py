"""Reading a frozen graph or SavedModel without importing TensorFlow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from core.darknet.layers import Convolutional
from core.darknet.text import refuse_stand_in
from core.darknet.weights import ConvWeights
from core.detection.description import INPUT_NAME, METADATA_KEY, Description
from core.errors import InputError
from core.models.locate import Format, ModelFile
from core.models.model import Model

# TensorFlow and other readers pass over attributes that begin with an underscore.
DESCRIPTION_ATTRIBUTE = f"_{METADATA_KEY}"
CONVOLUTION_OPS = ("Conv2D", "DepthwiseConv2dNative")
MAX_BYTES = 2**31  # protobuf's own limit

# The few fields that we read, as name, number and type; `*` repeats. All others pass through.
_SCHEMA = {
    "SavedModel": [("meta_graphs", 2, "*MetaGraph")],
    "MetaGraph": [("graph_def", 2, "Graph")],
    "Graph": [("node", 1, "*Node"), ("library", 2, "bytes")],
    "Node": [
        ("name", 1, "string"),
        ("op", 2, "string"),
        ("input", 3, "*string"),
        ("attr", 5, "*Attr"),
    ],
    "Attr": [("key", 1, "string"), ("value", 2, "Value")],
    "Value": [("s", 2, "bytes"), ("tensor", 8, "Tensor")],
    "Tensor": [("tensor_content", 4, "bytes")],
}


@cache
def _message(name: str) -> Any:
    field_proto = descriptor_pb2.FieldDescriptorProto
    plain = {"string": field_proto.TYPE_STRING, "bytes": field_proto.TYPE_BYTES}
    schema = descriptor_pb2.FileDescriptorProto(name="graph.proto", syntax="proto3")
    for message_name, fields in _SCHEMA.items():
        message = schema.message_type.add(name=message_name)
        for field_name, number, written in fields:
            kind = written.lstrip("*")
            message.field.add(
                name=field_name,
                number=number,
                label=field_proto.LABEL_OPTIONAL if kind == written else field_proto.LABEL_REPEATED,
                type=plain.get(kind, field_proto.TYPE_MESSAGE),
                type_name=None if kind in plain else f".{kind}",
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def _attribute(node: Any, key: str) -> Any:
    return next((entry.value for entry in node.attr if entry.key == key), None)


def keep_ancestors(graph: Any, outputs: Iterable[str]) -> None:
    """Remove, in place, the nodes that these outputs do not need. The order stays."""
    nodes = {node.name: node for node in graph.node}
    needed, waiting = set(), list(outputs)
    while waiting:
        name = waiting.pop().lstrip("^").partition(":")[0]
        if name not in needed:
            needed.add(name)
            waiting += nodes[name].input
    for index in reversed(range(len(graph.node))):
        if graph.node[index].name not in needed:
            del graph.node[index]


@dataclass(frozen=True, eq=False)
class PbFile:
    path: Path
    description: Description
    heads: Any  # the graph, cut down to what lies between `inputs` and the feature maps

    def model(self) -> Model:
        """The weights as the file has them, with batch norm folded."""
        description = self.description
        if description.tuned or description.precision != "float32":
            raise InputError(
                "a tuned or reduced-precision graph no longer holds the original weights; "
                "start from the checkpoint or .weights that it was made from",
                self.path,
            )
        layers = tuple(
            replace(layer, batch_normalize=False) if isinstance(layer, Convolutional) else layer
            for layer in description.network.layers
        )
        network = replace(description.network, layers=layers)
        nodes = {node.name: node for node in self.heads.node}

        def constant(user: Any) -> Any:
            content = _attribute(nodes[user.input[1]], "value").tensor.tensor_content
            return np.frombuffer(content, "<f4")

        weights = []
        try:
            for conv, (parts, bias) in zip(
                network.convolutions, convolution_nodes(self.heads.node), strict=True
            ):
                shape = (*conv.kernel_shape[:3], -1)
                kernel = np.concatenate([constant(part).reshape(shape) for part in parts], axis=-1)
                weights.append(ConvWeights(kernel.reshape(conv.kernel_shape), constant(bias)))
        except (ValueError, AttributeError):
            raise InputError(
                "another tool has changed this graph; freeze again", self.path
            ) from None
        return Model(replace(description, network=network, kind="heads"), weights)


def convolution_nodes(nodes: Iterable[Any]) -> list[tuple[Sequence[Any], Any]]:
    """For each convolutional layer of a frozen graph: a node for each group, and its BiasAdd."""
    layers: list[tuple[Sequence[Any], Any]] = []
    parts = []
    for node in nodes:
        if node.op in CONVOLUTION_OPS:
            parts.append(node)
        elif node.op == "BiasAdd":
            layers.append((parts, node))
            parts = []
    return layers


def _parse(file: ModelFile) -> Any:
    if file.path.stat().st_size >= MAX_BYTES:
        raise InputError(f"larger than the 2 GB that a {file.format.value} can be", file.path)
    content = file.path.read_bytes()
    if not content:
        raise InputError("is empty; make or copy it again", file.path)
    refuse_stand_in(content[:512], file.path)
    if file.format is Format.SAVED_MODEL:
        return _message("SavedModel").FromString(content).meta_graphs[0].graph_def
    return _message("Graph").FromString(content)


def read_pb(file: ModelFile) -> PbFile:
    try:
        graph = _parse(file)
        inputs = next((node for node in graph.node if node.name == INPUT_NAME), None)
        stored = inputs and _attribute(inputs, DESCRIPTION_ATTRIBUTE)
        if not inputs or not stored:
            raise InputError(
                "was not written by yolov3-slim, so its anchors and classes are unknown; "
                "run `yolov3 freeze` on the checkpoint or .weights that it came from",
                file.path,
            )
        description = Description.from_json(stored.s, file.path)
        inputs.op = "Placeholder"
        del inputs.input[:]
        graph.ClearField("library")  # only the NMS loop has functions
        keep_ancestors(graph, (head.name for head in description.network.heads))
    except (DecodeError, IndexError, KeyError):
        raise InputError(
            f"is cut short, or no {file.format.value}; make or copy it again", file.path
        ) from None
    return PbFile(file.path, description, graph)
