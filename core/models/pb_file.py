"""Reading a frozen graph or SavedModel without importing TensorFlow."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..darknet.layers import LEAKY_SLOPE
from ..darknet.network import Convolution, Network
from ..darknet.weights import ConvWeights
from ..support.errors import InputError
from .description import INPUT_NAME, METADATA_KEY, Description
from .formats import SAVED_MODEL, ModelFile
from .graph_def import (
    SLOPES_AFTER_A_SUM,
    Graph,
    Node,
    StoredNode,
    ancestors,
    constant_input,
    fields,
    is_whole,
    stored_nodes,
)
from .mapped import map_file
from .model import Model, ModelOptions

# TensorFlow and other readers pass over attributes that begin with an underscore.
DESCRIPTION_ATTRIBUTE = f"_{METADATA_KEY}"
# A checksum of the network's operations, by which we know that no other tool has changed them.
STRUCTURE_ATTRIBUTE = f"_{METADATA_KEY}_structure"
_STRUCTURE_KEYS = ("alpha", "strides", "ksize", "padding")
CONVOLUTION_OPS = ("Conv2D", "DepthwiseConv2dNative")
MAX_BYTES = 2**31  # protobuf's own limit


def input_node(network: Network, batch: int = -1) -> Node:
    attr = {"dtype": np.dtype(np.float32), "shape": [batch, *network.input_shape]}
    return Node(INPUT_NAME, "Placeholder", attr=attr)


def network_graph(nodes: dict[str, StoredNode], network: Network) -> Graph:
    """What lies between `inputs` and the feature maps."""

    def inputs(name: str) -> tuple[str, ...]:
        return () if name == INPUT_NAME else nodes[name].input

    needed = ancestors(inputs, (head.name for head in network.heads)) - {INPUT_NAME}
    graph = {INPUT_NAME: input_node(network)}
    return graph | {name: node.read() for name, node in nodes.items() if name in needed}


def structure_checksum(nodes: Iterable[Node]) -> str:
    rows = [
        (node.name, node.op, node.input, *map(node.attr.get, _STRUCTURE_KEYS))
        for node in nodes
        if node.op != "Const" and node.name != INPUT_NAME and node.name[:12] != "feature_map_"
    ]
    return f"{zlib.crc32(repr(rows).encode()):08x}"


def _with_safe_slopes(graph: Graph) -> Graph:
    """Format version 1 has a single leaky ReLU after a sum. See `SLOPES_AFTER_A_SUM`."""
    safe: Graph = {}
    for name, node in graph.items():
        is_darknets = node.op == "LeakyRelu" and np.isclose(node.attr["alpha"], LEAKY_SLOPE)
        if is_darknets and graph[node.input[0]].op == "AddV2":
            first, second = ({**node.attr, "alpha": slope} for slope in SLOPES_AFTER_A_SUM)
            safe[f"{name}/first"] = replace(node, name=f"{name}/first", attr=first)
            node = replace(node, input=(f"{name}/first",), attr=second)
        safe[name] = node
    return safe


class ChangedGraph(InputError):
    """The weights cannot be had from this graph, though it may still run."""


@dataclass(frozen=True, eq=False)
class PbFile:
    path: Path
    description: Description
    heads: Graph
    is_as_written: bool = True

    def model(self) -> Model:
        """The weights as the file has them, with batch norm folded."""
        description = self.description
        if not description.is_plain:
            raise InputError(
                "a tuned or reduced-precision graph no longer holds the original weights; "
                "start from the checkpoint or .weights that it was made from",
                self.path,
            )
        network = description.network.without_batch_norm()
        changed = ChangedGraph("another tool has changed this graph; freeze again", self.path)
        nodes = layer_nodes(self.heads.values(), network)
        if nodes is None or not self.is_as_written:
            raise changed
        try:
            weights = [
                self._weights(conv, nodes.get(conv.position)) for conv in network.convolutions
            ]
        except (ValueError, KeyError):
            raise changed from None
        return Model(replace(description, network=network, kind="heads"), weights)

    def _weights(self, conv: Convolution, nodes: tuple[Sequence[Node], Node] | None) -> ConvWeights:
        shape = conv.kernel_shape
        if nodes is None:  # no head depends on this layer, so the graph has left it out
            return ConvWeights(np.zeros(shape, np.float32), np.ones(shape[3], np.float32))
        gap = conv.layer.dilation if nodes[0][0].op == "DepthwiseConv2dNative" else 1
        stored = (constant_input(self.heads, part)[::gap, ::gap] for part in nodes[0])
        groups = [values.reshape(*shape[:3], -1) for values in stored]
        kernel = groups[0] if len(groups) == 1 else np.concatenate(groups, axis=-1)
        return ConvWeights(kernel.reshape(shape), constant_input(self.heads, nodes[1]).copy())


def layer_nodes(nodes: Iterable[Any], network: Network) -> dict[int, Any] | None:
    """`convolution_nodes` by their layers' positions. None if they are not this network's."""
    needed, found = network.needed_layers, convolution_nodes(nodes)
    positions = [conv.position for conv in network.convolutions if conv.position in needed]
    return dict(zip(positions, found, strict=True)) if len(positions) == len(found) else None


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


def graph_def_bytes(file: ModelFile) -> memoryview:
    if file.path.stat().st_size >= MAX_BYTES:
        raise InputError(f"larger than the 2 GB that a {file.format.title} can be", file.path)
    content = map_file(file.path)
    if file.format is SAVED_MODEL:
        meta_graph = fields(content)[2][0]
        content = fields(meta_graph)[2][0]
    return content


@contextmanager
def _opened(file: ModelFile) -> Iterator[tuple[dict[str, StoredNode], Description]]:
    try:
        nodes = stored_nodes(graph_def := graph_def_bytes(file))
        stored = INPUT_NAME in nodes and nodes[INPUT_NAME].attribute(DESCRIPTION_ATTRIBUTE)
        if not stored:
            raise InputError(
                "was not written by yolov3-slim, so its anchors and classes are unknown; "
                "run `yolov3 freeze` on the checkpoint or .weights that it came from",
                file.path,
            )
        if not is_whole(graph_def):
            raise ValueError
        yield nodes, Description.from_json(stored, file.path)
    except (ValueError, LookupError, TypeError, OverflowError, struct.error):
        raise InputError(
            f"is cut short, or no {file.format.title}; make or copy it again", file.path
        ) from None


def read_pb(file: ModelFile) -> PbFile:
    with _opened(file) as (nodes, description):
        heads = network_graph(nodes, description.network)
        structure = nodes[INPUT_NAME].attribute(STRUCTURE_ATTRIBUTE)
        is_as_written = not structure or structure == structure_checksum(heads.values())
        return PbFile(file.path, description, _with_safe_slopes(heads), is_as_written)


def describe(file: ModelFile, options: ModelOptions) -> Description:
    with _opened(file) as (_, description):
        pass  # a fault in the options must not pass for one in the file
    return options.apply_to_stored(description, file.path)


def load(file: ModelFile, options: ModelOptions) -> Model:
    stored = read_pb(file)
    options.apply_to_stored(stored.description, file.path)
    model = stored.model()
    return replace(model, description=options.apply(model.description))
