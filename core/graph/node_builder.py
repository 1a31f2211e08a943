"""Writing the nodes of a graph, without TensorFlow."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..models.graph_def import Graph, Node
from ..support.arrays import Floats

FLOAT, INT = np.dtype(np.float32), np.dtype(np.int32)
_ALIGNMENT = 64  # bytes; runtimes use an aligned array in place and copy any other


def aligned_floats(shape: Sequence[int]) -> Floats:
    count = math.prod(shape)
    spacious = np.empty(count + _ALIGNMENT // FLOAT.itemsize, FLOAT)
    start = -spacious.ctypes.data % _ALIGNMENT // FLOAT.itemsize
    return spacious[start : start + count].reshape(shape)


class Builder:
    """New nodes are named after `scope`, the node that they stand in for."""

    def __init__(self) -> None:
        self.graph: Graph = {}
        self.scope = ""

    def keep(self, node: Node) -> str:
        self.graph[node.name] = node
        return node.name

    def _name(self, op: str) -> str:
        return f"{self.scope}/{op}_{len(self.graph)}"

    def _tensor(self, source: str | ArrayLike) -> str:
        if isinstance(source, str):
            return source
        value = np.asarray(source)
        value = value if value.dtype == FLOAT else value.astype(INT)
        return self.keep(
            Node(self._name("Const"), "Const", attr={"dtype": value.dtype, "value": value})
        )

    def add(self, op: str, *inputs: str | ArrayLike, name: str = "", **attr: Any) -> str:
        """Inputs are names, or float32 or integer values, which become constants."""
        names = tuple(map(self._tensor, inputs))
        types = {"Tparams": FLOAT, "Tindices": INT, "Taxis": INT} if op == "GatherV2" else {}
        return self.keep(Node(name or self._name(op), op, names, (types or {"T": FLOAT}) | attr))

    def reshape(self, source: str, shape: Sequence[int], name: str = "") -> str:
        return self.add("Reshape", source, shape, name=name)
