"""The description and the bare network in a .tflite file, read without LiteRT or TensorFlow.

LiteRT's own schema module takes longer to import than a small model takes to run.
"""

import struct
from pathlib import Path

from ..darknet.network import Network
from ..support.errors import InputError
from .description import INPUT_NAME, METADATA_KEY, Description
from .formats import ModelFile
from .mapped import map_file, undescribed
from .model import ModelOptions

FILE_IDENTIFIER = b"TFL3"
# Field numbers in the schema's tables Model, Metadata, Buffer, SubGraph, Tensor and Operator.
_SUBGRAPHS, _BUFFERS, _METADATA, _SIGNATURES = 2, 4, 6, 7
_NAME, _BUFFER_INDEX = 0, 1
_DATA = 0
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS = 0, 1, 2, 3
_TENSOR_NAME = 3
_WRITES = 2


class _FlatBuffer:
    """Tables and vectors are known by their positions in the file."""

    def __init__(self, content: memoryview) -> None:
        self._content = content

    def number(self, position: int, kind: str = "<I") -> int:
        return int(struct.unpack_from(kind, self._content, position)[0])

    def follow(self, position: int) -> int:
        return position + self.number(position)

    def field(self, table: int, index: int) -> int | None:
        layout, entry = table - self.number(table, "<i"), 4 + 2 * index
        offset = self.number(layout + entry, "<H") if entry < self.number(layout, "<H") else 0
        return table + offset if offset else None

    def vector(self, table: int, index: int, item_bytes: int = 4) -> range:
        if (field := self.field(table, index)) is None:
            return range(0)
        start = self.follow(field) + 4
        end = start + item_bytes * self.number(start - 4)
        if end > len(self._content):
            raise IndexError("cut short")
        return range(start, end, item_bytes)

    def text(self, table: int, index: int) -> bytes:
        span = self.vector(table, index, item_bytes=1)
        return bytes(self._content[span.start : span.stop])


def _stored_description(path: Path) -> Description:
    content = map_file(path)
    file = _FlatBuffer(content)
    try:
        if content[4:8] != FILE_IDENTIFIER:
            raise IndexError("another kind of file")
        model = file.follow(0)
        for entry in map(file.follow, file.vector(model, _METADATA)):
            index = file.field(entry, _BUFFER_INDEX)
            if index and file.text(entry, _NAME) == METADATA_KEY.encode():
                buffer = file.follow(file.vector(model, _BUFFERS)[file.number(index)])
                return Description.from_json(file.text(buffer, _DATA), path)
    except (struct.error, IndexError):
        raise InputError("is cut short, or no LiteRT model; make or copy it again", path) from None
    raise undescribed(path)


def describe(file: ModelFile, options: ModelOptions) -> Description:
    return options.apply_to_finished(_stored_description(file.path), file.path)


def _cut_to_network(content: bytearray, file: _FlatBuffer, heads: list[str]) -> None:
    def point(table: int, index: int, items: range) -> None:
        """Make this field the vector of these items. Its length overwrites what is before them."""
        if (field := file.field(table, index)) is not None:
            struct.pack_into("<I", content, field, items.start - 4 - field)
            struct.pack_into("<I", content, items.start - 4, len(items))

    model = file.follow(0)
    graph = file.follow(file.vector(model, _SUBGRAPHS)[0])
    tensors = map(file.follow, file.vector(graph, _TENSORS))
    names = [file.text(tensor, _TENSOR_NAME).decode() for tensor in tensors]
    operators = file.vector(graph, _OPERATORS)
    written = [
        names[file.number(file.vector(op, _WRITES)[0])] for op in map(file.follow, operators)
    ]
    network = slice(written.index(INPUT_NAME) + 1, max(map(written.index, heads)) + 1)
    point(graph, _OPERATORS, operators[network])
    point(model, _SUBGRAPHS, file.vector(model, _SUBGRAPHS)[:1])
    point(model, _SIGNATURES, file.vector(model, _SIGNATURES)[:0])
    for index, ends in ((_INPUTS, [INPUT_NAME]), (_OUTPUTS, heads)):
        content += bytes(4 + -len(content) % 4)
        start = len(content)
        content += struct.pack(f"<{len(ends)}i", *map(names.index, ends))
        point(graph, index, range(start, len(content), 4))


def bare_network(path: Path, network: Network) -> bytes:
    """A model of kind `heads`, cut out of a file of kind `detections`."""
    stored = map_file(path)
    content = bytearray(stored)
    try:
        _cut_to_network(content, _FlatBuffer(stored), [head.name for head in network.heads])
    except (struct.error, IndexError, ValueError):
        raise InputError("has been changed since its export; make it again", path) from None
    return bytes(content)
