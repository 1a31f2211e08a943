"""Reading a frozen graph or SavedModel without importing TensorFlow."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..darknet.network import Network
from ..darknet.weights import ConvWeights
from ..support.errors import InputError
from .description import INPUT_NAME, METADATA_KEY, Description
from .graph_def import (
    Graph,
    Node,
    StoredNode,
    ancestors,
    constant_input,
    fields,
    is_whole,
    stored_nodes,
)
from .locate import Format, ModelFile
from .mapped import map_file
from .model import Model

# TensorFlow and other readers pass over attributes that begin with an underscore.
DESCRIPTION_ATTRIBUTE = f"_{METADATA_KEY}"
CONVOLUTION_OPS = ("Conv2D", "DepthwiseConv2dNative")
MAX_BYTES = 2**31  # protobuf's own limit


def keep_ancestors(graph: Any, outputs: Iterable[str]) -> None:
    """Remove, in place, the nodes of a GraphDef that these outputs do not need. The order stays."""
    needed = ancestors({node.name: node.input for node in graph.node}, outputs)
    for index in reversed(range(len(graph.node))):
        if graph.node[index].name not in needed:
            del graph.node[index]


def network_graph(nodes: dict[str, StoredNode], network: Network) -> Graph:
    """What lies between `inputs` and the feature maps."""
    inputs = {name: node.input for name, node in nodes.items()} | {INPUT_NAME: ()}
    needed = ancestors(inputs, (head.name for head in network.heads)) - {INPUT_NAME}
    attr = {"dtype": np.dtype(np.float32), "shape": [-1, *network.input_shape]}
    graph = {INPUT_NAME: Node(INPUT_NAME, "Placeholder", attr=attr)}
    return graph | {name: node.read() for name, node in nodes.items() if name in needed}


@dataclass(frozen=True, eq=False)
class PbFile:
    path: Path
    description: Description
    heads: Graph

    def model(self) -> Model:
        """The weights as the file has them, with batch norm folded."""
        description = self.description
        if description.tuned or description.precision != "float32":
            raise InputError(
                "a tuned or reduced-precision graph no longer holds the original weights; "
                "start from the checkpoint or .weights that it was made from",
                self.path,
            )
        network = description.network.without_batch_norm()
        graph, weights = self.heads, []
        try:
            for conv, (parts, bias) in zip(
                network.convolutions, convolution_nodes(graph.values()), strict=True
            ):
                shape = (*conv.kernel_shape[:3], -1)
                groups = [constant_input(graph, part).reshape(shape) for part in parts]
                kernel = np.concatenate(groups, axis=-1).reshape(conv.kernel_shape)
                weights.append(ConvWeights(kernel, constant_input(graph, bias).copy()))
        except (ValueError, KeyError):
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


def _graph_def(file: ModelFile) -> memoryview:
    if file.path.stat().st_size >= MAX_BYTES:
        raise InputError(f"larger than the 2 GB that a {file.format.value} can be", file.path)
    content = map_file(file.path)
    if file.format is Format.SAVED_MODEL:
        meta_graph = fields(content)[2][0]
        content = fields(meta_graph)[2][0]
    return content


def read_pb(file: ModelFile) -> PbFile:
    try:
        nodes = stored_nodes(graph_def := _graph_def(file))
        stored = INPUT_NAME in nodes and nodes[INPUT_NAME].attribute(DESCRIPTION_ATTRIBUTE)
        if not stored:
            raise InputError(
                "was not written by yolov3-slim, so its anchors and classes are unknown; "
                "run `yolov3 freeze` on the checkpoint or .weights that it came from",
                file.path,
            )
        if not is_whole(graph_def):
            raise ValueError
        description = Description.from_json(stored, file.path)
        return PbFile(file.path, description, network_graph(nodes, description.network))
    except (ValueError, LookupError, TypeError, OverflowError, struct.error):
        raise InputError(
            f"is cut short, or no {file.format.value}; make or copy it again", file.path
        ) from None
