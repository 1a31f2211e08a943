"""The description in an .onnx file's metadata, read without ONNX or TensorFlow."""

from pathlib import Path

from ..support.errors import InputError
from .description import METADATA_KEY, Description
from .formats import ModelFile
from .graph_def import fields
from .mapped import map_file, undescribed
from .model import ModelOptions

# Field numbers in ModelProto, and in each of its metadata entries.
_GRAPH, _METADATA = 7, 14
_KEY, _VALUE = 1, 2


def _stored_description(path: Path) -> Description:
    try:
        model = fields(map_file(path))
        if not model[_GRAPH]:
            raise ValueError("no graph")
        for entry in map(fields, model[_METADATA]):
            if entry[_KEY] == [METADATA_KEY.encode()]:
                return Description.from_json(entry[_VALUE][0].tobytes(), path)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError("is cut short, or no ONNX model; make or copy it again", path) from None
    raise undescribed(path)


def describe(file: ModelFile, options: ModelOptions) -> Description:
    return options.apply_to_finished(_stored_description(file.path), file.path)
