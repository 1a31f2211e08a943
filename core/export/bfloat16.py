"""A frozen network in bfloat16, with a float32 input and float32 outputs."""

from dataclasses import replace

import ml_dtypes
import numpy as np

from ..darknet.network import Network
from ..models.description import INPUT_NAME
from ..models.graph_def import Graph, Node

_FLOAT32, _BFLOAT16 = np.dtype(np.float32), np.dtype(ml_dtypes.bfloat16)
_ROUNDED_INPUT = f"{INPUT_NAME}/bfloat16"


def _rounded(node: Node) -> Node:
    attr = dict(node.attr)
    for key, value in node.attr.items():
        if isinstance(value, np.dtype) and value == _FLOAT32:
            attr[key] = _BFLOAT16
        elif isinstance(value, np.ndarray) and value.dtype == _FLOAT32:
            attr[key] = value.astype(_BFLOAT16)
    sources = tuple(_ROUNDED_INPUT if name == INPUT_NAME else name for name in node.input)
    return replace(node, input=sources, attr=attr)


def to_bfloat16(plain: Graph, network: Network) -> Graph:
    outputs = {head.name for head in network.heads}
    nodes = []
    for name, node in plain.items():
        if name == INPUT_NAME:
            cast = Node(_ROUNDED_INPUT, "Cast", (name,), {"SrcT": _FLOAT32, "DstT": _BFLOAT16})
            nodes += [node, cast]
        elif name in outputs:
            nodes.append(Node(name, "Cast", node.input, {"SrcT": _BFLOAT16, "DstT": _FLOAT32}))
        else:
            nodes.append(_rounded(node))
    return {node.name: node for node in nodes}
