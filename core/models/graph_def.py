"""A frozen graph as plain Python values, read straight from protobuf's wire format.

A protobuf parser would copy the weights twice. Here they stay views of the file's bytes, and
TensorFlow is not needed.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

# By their numbers in TensorFlow's DataType.
_DTYPES = {1: "float32", 3: "int32", 9: "int64"}
_BFLOAT16 = 14
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
# When oneDNN fuses a convolution, a bias, a sum and a leaky ReLU, TensorFlow forgets the slope and
# takes 0.2. Two leaky ReLUs with these slopes make Darknet's 0.1, with the first fused or not.
SLOPES_AFTER_A_SUM = (0.2, 0.5)


@dataclass(frozen=True, eq=False)
class Node:
    """An attribute is a str, number, bool, dtype, array, tuple of ints or, for a shape, a list."""

    name: str
    op: str
    input: tuple[str, ...] = ()
    attr: Mapping[str, Any] = field(default_factory=dict, repr=False)


Graph = dict[str, Node]  # by name, each node after its inputs


def constant_input(graph: Graph, node: Node, position: int = 1) -> NDArray[Any]:
    value: NDArray[Any] = graph[node.input[position]].attr["value"]
    return value


def ancestors(inputs: Callable[[str], Iterable[str]], outputs: Iterable[str]) -> set[str]:
    """The names of these nodes, and of all that they need."""
    needed, waiting = set(), list(outputs)
    while waiting:
        name = waiting.pop().lstrip("^").partition(":")[0]
        if name not in needed:
            needed.add(name)
            waiting += inputs(name)
    return needed


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    if (value := data[start]) < 0x80:
        return value, start + 1
    value = 0
    for length in range(10):
        byte = data[start + length]
        value |= (byte & 0x7F) << 7 * length
        if byte < 0x80:
            return value - (value >> 63 << 64), start + length + 1
    raise ValueError("an endless number")


def fields(message: memoryview) -> defaultdict[int, list[Any]]:
    """A message's values by field number: integers as such, all else as views of its bytes."""
    found: defaultdict[int, list[Any]] = defaultdict(list)
    position = 0
    while position < len(message):
        key, position = _varint(message, position)
        number, kind = key >> 3, key & 7
        if number < 1:
            raise ValueError("no such field")
        if kind == _VARINT:
            value, position = _varint(message, position)
            found[number].append(value)
            continue
        if kind == _DELIMITED:
            length, position = _varint(message, position)
        else:
            length = _FIXED_BYTES[kind]
        if not 0 <= length <= len(message) - position:
            raise ValueError("cut short")
        found[number].append(message[position : position + length])
        position += length
    return found


def _text(data: memoryview) -> str:
    return str(data, "utf-8")


def _integers(runs: Iterable[memoryview]) -> tuple[int, ...]:
    values = []
    for run in runs:
        position = 0
        while position < len(run):
            value, position = _varint(run, position)
            values.append(value)
    return tuple(values)


def _dtype(number: int) -> np.dtype[Any]:
    if number == _BFLOAT16:
        import ml_dtypes  # takes 0.4 s

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(_DTYPES[number])


def _shape(message: memoryview) -> list[int]:
    return [sum(fields(dimension)[1]) for dimension in fields(message)[2]]


def _tensor(message: memoryview) -> NDArray[Any]:
    tensor = fields(message)
    dtype, shape = _dtype(tensor[1][0]), _shape(tensor[2][0]) if tensor[2] else []
    if content := tensor[4] or tensor[5]:  # raw bytes, or a list of floats
        values = np.frombuffer(content[0], dtype)
    elif halves := tensor[13]:
        values = np.array(_integers(halves), np.uint16).view(dtype)
    else:
        values = np.array(_integers(tensor[7] + tensor[10]) or [0], dtype)
    return np.broadcast_to(values[0], shape) if values.size == 1 else values.reshape(shape)


# By their numbers in AttrValue.
_ATTRIBUTE_READERS: dict[int, Any] = {
    1: lambda data: _integers(fields(data)[3]),
    2: _text,
    3: int,
    4: lambda data: struct.unpack("<f", data)[0],
    5: bool,
    6: _dtype,
    7: _shape,
    8: _tensor,
}


class StoredNode:
    """A NodeDef whose attributes are read on demand: only the network's own are understood."""

    def __init__(self, message: memoryview) -> None:
        self._message = message
        # Writers put the name first, and most nodes are never asked for more.
        length, start = _varint(message, 1)
        self.name = _text(
            message[start : start + length] if message[0] == 10 else self._parts[1][0]
        )

    @cached_property
    def _parts(self) -> defaultdict[int, list[Any]]:
        return fields(self._message)

    @cached_property
    def _attr(self) -> dict[str, memoryview]:
        return {_text(entry[1][0]): entry[2][0] for entry in map(fields, self._parts[5])}

    @cached_property
    def input(self) -> tuple[str, ...]:
        return tuple(map(_text, self._parts[3]))

    def attribute(self, key: str) -> Any:
        if key not in self._attr:
            return None
        ((kind, values),) = fields(self._attr[key]).items()
        return _ATTRIBUTE_READERS[kind](values[0])

    def read(self) -> Node:
        attr = {key: self.attribute(key) for key in self._attr if not key.startswith("_")}
        return Node(self.name, _text(self._parts[2][0]), self.input, attr)


def is_whole(graph_def: memoryview) -> bool:
    """A graph that was cut between two nodes still parses, but its versions came last."""
    return bool(fields(graph_def)[4])


def stored_nodes(graph_def: memoryview) -> dict[str, StoredNode]:
    return {node.name: node for node in map(StoredNode, fields(graph_def)[1])}
