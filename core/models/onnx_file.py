"""The description and the bare network in an .onnx file, read without ONNX or TensorFlow."""

from collections.abc import Iterator
from pathlib import Path

from ..darknet.layers import DetectionLayer, Region
from ..darknet.network import Network
from ..support.errors import InputError
from .description import INPUT_NAME, METADATA_KEY, Description
from .formats import ModelFile
from .graph_def import fields
from .mapped import map_file, undescribed
from .model import ModelOptions

BLOB_NAME = "data"  # the input of kind `opencv`

# Field numbers in ModelProto, its metadata entries, GraphProto, NodeProto and the graph's tensors.
_IR_VERSION, _GRAPH, _OPSETS, _METADATA = 1, 7, 8, 14
_KEY, _VALUE = 1, 2
_NODES, _STORED, _INPUTS, _OUTPUTS, _INNER_TENSORS = 1, 5, 11, 12, 13
_READS, _WRITES = 1, 2
_NAME, _STORED_NAME = 1, 8


def row_names(network: Network) -> list[str]:
    """The outputs of kind `opencv`, as OpenCV 4's Darknet importer named them."""
    return [
        "detection_out" if isinstance(layer, Region) and len(network.heads) == 1 else f"yolo_{at}"
        for at, layer in enumerate(network.layers)
        if isinstance(layer, DetectionLayer)
    ]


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


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, *parts: bytes | memoryview) -> list[bytes | memoryview]:
    return [_varint(number << 3 | 2) + _varint(sum(map(len, parts))), *parts]


def _names(message: memoryview, number: int) -> list[str]:
    return [str(name, "utf-8") for name in fields(message)[number]]


def _network_fields(whole: memoryview, heads: list[str]) -> Iterator[tuple[int, memoryview]]:
    graph, needed, nodes = fields(whole), set(heads), []
    for node in reversed(graph[_NODES]):
        if needed.intersection(_names(node, _WRITES)):
            needed |= {*_names(node, _READS)} - {INPUT_NAME}
            nodes.append(node)
    yield from ((_NODES, node) for node in reversed(nodes))
    for tensor in graph[_STORED]:
        if needed.intersection(_names(tensor, _STORED_NAME)):
            yield _STORED, tensor
    inner = {_names(tensor, _NAME)[0]: tensor for tensor in graph[_INNER_TENSORS]}
    yield _INPUTS, inner[INPUT_NAME]
    yield from ((_OUTPUTS, inner[name]) for name in heads)


def bare_network(path: Path, network: Network) -> bytes:
    """A model of kind `heads`, cut out of a file of another kind."""
    model, heads = fields(map_file(path)), [head.name for head in network.heads]
    try:
        kept = list(_network_fields(model[_GRAPH][0], heads))
    except (ValueError, LookupError, TypeError):
        raise InputError("has been changed since its export; make it again", path) from None
    parts = _field(_GRAPH, *(part for field in kept for part in _field(*field)))
    parts += [part for opset in model[_OPSETS] for part in _field(_OPSETS, opset)]
    return b"".join([_varint(_IR_VERSION << 3), *map(_varint, model[_IR_VERSION]), *parts])
