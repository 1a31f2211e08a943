"""The description in a .tflite file's metadata, read without LiteRT or TensorFlow.

LiteRT's own schema module takes longer to import than a small model takes to run.
"""

import struct
from pathlib import Path

from ..support.errors import InputError
from .description import METADATA_KEY, Description
from .formats import ModelFile
from .mapped import map_file, undescribed
from .model import ModelOptions

FILE_IDENTIFIER = b"TFL3"
# Field numbers in the schema's tables Model, Metadata and Buffer.
_BUFFERS, _METADATA = 4, 6
_NAME, _BUFFER_INDEX = 0, 1
_DATA = 0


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
