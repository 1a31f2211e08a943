"""A .tflite model as objects that can be changed, and back to bytes."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from ..models.description import METADATA_KEY, Description
from ..models.tflite_file import FILE_IDENTIFIER

Op = schema.BuiltinOperator
TYPES = {
    np.dtype(np.float32): schema.TensorType.FLOAT32,
    np.dtype(np.int32): schema.TensorType.INT32,
    np.dtype(np.int8): schema.TensorType.INT8,
}
_ALIGNMENT = 16  # the schema asks for it, but its Python code does not heed that


class _Packed(NamedTuple):
    """Stands for a table that is in the builder already."""

    offset: int

    def Pack(self, builder: flatbuffers.Builder) -> int:
        return self.offset


def _pack_buffer(builder: flatbuffers.Builder, data: NDArray[np.uint8] | None) -> _Packed:
    if data is not None:
        builder.Prep(_ALIGNMENT, len(data))
    return _Packed(schema.BufferT(data).Pack(builder))


class LiteModel:
    """Tensors are known by their index."""

    def __init__(self, content: bytes) -> None:
        self._model = schema.ModelT.InitFromPackedBuf(content)
        self.graph = self._model.subgraphs[0]  # any others are the parts of its loops
        self.graph.outputs = list(self.graph.outputs)
        for operator in self.graph.operators:
            operator.inputs, operator.outputs = list(operator.inputs), list(operator.outputs)

    def kind(self, operator: Any) -> int:
        return int(self._model.operatorCodes[operator.opcodeIndex].builtinCode)

    def name(self, index: int) -> str:
        name = self.graph.tensors[index].name
        return str(name, "utf-8") if isinstance(name, bytes) else str(name)

    def is_activation(self, index: int) -> bool:
        """Whether this tensor depends on the picture."""
        return self._model.buffers[self.graph.tensors[index].buffer].data is None

    def has_float_constant(self, operator: Any) -> bool:
        return any(
            self.graph.tensors[index].type == schema.TensorType.FLOAT32
            for index in operator.inputs
            if not self.is_activation(index)
        )

    def floats(self, index: int) -> NDArray[np.float32]:
        tensor = self.graph.tensors[index]
        data: NDArray[np.uint8] = self._model.buffers[tensor.buffer].data
        return data.view(np.float32).reshape(tensor.shape)

    def add_tensor(
        self, name: str, shape: Sequence[int], dtype: Any, quantization: Any = None
    ) -> int:
        tensor = schema.TensorT(list(shape), TYPES[np.dtype(dtype)], 0, name, quantization)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def add_constant(self, name: str, value: NDArray[Any], quantization: Any = None) -> int:
        index = self.add_tensor(name, value.shape, value.dtype, quantization)
        self.graph.tensors[index].buffer = len(self._model.buffers)
        self._model.buffers.append(schema.BufferT(value.ravel().view(np.uint8)))
        return index

    def replace_constant(self, index: int, value: NDArray[Any], quantization: Any = None) -> int:
        """A new constant of the same name. The converter lets equal constants share a tensor."""
        return self.add_constant(self.name(index), value, quantization)

    def new_operator(
        self, kind: int, inputs: Sequence[int], output: int, version: int = 1
    ) -> schema.OperatorT:
        return schema.OperatorT(self.code(kind, version), list(inputs), [output])

    def code(self, kind: int, version: int) -> int:
        """The index under which operators name this kind and version."""
        codes = self._model.operatorCodes
        known = [(code.builtinCode, code.version) for code in codes]
        if (kind, version) in known:
            return known.index((kind, version))
        old_code = min(kind, Op.PLACEHOLDER_FOR_GREATER_OP_CODES)
        codes.append(schema.OperatorCodeT(old_code, None, version, kind))
        return len(known)

    def _take_in(self, other: "LiteModel") -> Any:
        """Return the other's main graph, in our numbers. Ends of one name become one tensor."""
        graph, model = self.graph, self._model
        for part in other._model.subgraphs:
            for tensor in part.tensors:
                tensor.buffer += len(model.buffers)
            for operator in part.operators:
                version = other._model.operatorCodes[operator.opcodeIndex].version
                operator.opcodeIndex = self.code(other.kind(operator), version)
        model.buffers += other._model.buffers
        ends = {self.name(index): index for index in (*graph.inputs, *graph.outputs)}
        numbers = {}
        for index, tensor in enumerate(other.graph.tensors):
            numbers[index] = ends.get(other.name(index), len(graph.tensors))
            if numbers[index] == len(graph.tensors):
                graph.tensors.append(tensor)
        for user in (other.graph, *other.graph.operators):
            user.inputs = [numbers[index] for index in user.inputs]
            user.outputs = [numbers[index] for index in user.outputs]
        return other.graph

    def surround(self, before: "LiteModel", after: "LiteModel") -> None:
        """Run one model before this one, and one after it. Only the last may have loops."""
        first, last = self._take_in(before), self._take_in(after)
        self.graph.operators = [*first.operators, *self.graph.operators, *last.operators]
        self.graph.inputs, self.graph.outputs = first.inputs, last.outputs
        self._model.subgraphs += after._model.subgraphs[1:]

    def _signature(self) -> schema.SignatureDefT:
        inputs, outputs = (
            [schema.TensorMapT(self.graph.tensors[index].name, index) for index in ends]
            for ends in (self.graph.inputs, self.graph.outputs)
        )
        return schema.SignatureDefT(inputs, outputs, "serving_default")

    def drop_unused(self) -> None:
        graph, buffers = self.graph, self._model.buffers
        used = {index for op in graph.operators for index in (*op.inputs, *op.outputs)}
        renumbered = {old: new for new, old in enumerate(sorted(used))}
        graph.tensors = [graph.tensors[index] for index in sorted(used)]
        for user in (graph, *graph.operators):
            user.inputs = [renumbered[index] for index in user.inputs]
            user.outputs = [renumbered[index] for index in user.outputs]
        held = {owner.buffer for owner in (*graph.tensors, *self._model.metadata)}
        for index in set(range(len(buffers))) - held:
            buffers[index].data = None

    def to_bytes(self, description: Description) -> bytes:
        model = copy.copy(self._model)
        contents = [buffer.data for buffer in model.buffers]
        contents.append(np.frombuffer(description.to_json().encode(), np.uint8))
        room = sum(len(data) for data in contents if data is not None)
        builder = flatbuffers.Builder(room + 2**20)
        # A builder works backwards. The description so ends the file, and its reader sees any cut.
        model.buffers = [_pack_buffer(builder, data) for data in contents[::-1]][::-1]
        model.metadata = [*model.metadata, schema.MetadataT(METADATA_KEY, len(contents) - 1)]
        model.signatureDefs = [self._signature()]
        builder.Finish(model.Pack(builder), FILE_IDENTIFIER)
        return bytes(memoryview(builder.Bytes)[builder.Head() :])
