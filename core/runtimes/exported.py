"""Choosing the runtime for a .tflite or .onnx file."""

from typing import TYPE_CHECKING

from ..models.description import Description
from ..models.loading import describe_model
from ..models.locate import Format, ModelFile
from ..models.model import ModelOptions
from ..support.errors import InputError, require_extra

if TYPE_CHECKING:
    from . import Runtime

_OWN_RUNTIME = {Format.TFLITE: "litert", Format.ONNX: "onnxruntime"}


def open_exported(
    file: ModelFile, options: ModelOptions, runtime: str | None, threads: int | None
) -> tuple["Runtime", Description]:
    path, own = file.path, _OWN_RUNTIME[file.format]
    if runtime not in (None, own, "openvino"):
        raise InputError(f"{runtime} cannot run this file; choose {own} or openvino", path)
    stored = describe_model(file)
    description = options.apply_to_stored(stored, path)
    if (size := description.network.size) != stored.network.size:
        raise InputError(
            f"was exported at {stored.network.size} and runs at no other size; "
            f"export it again with --size {size}",
            path,
        )
    if runtime == "openvino":
        require_extra("openvino", "--runtime openvino", "openvino")
        from .openvino import OpenVinoRuntime

        return OpenVinoRuntime.from_file(path, description, threads), description
    if file.format is Format.TFLITE:
        require_extra("litert", "running a .tflite file", "ai_edge_litert")
        from .litert import LiteRtRuntime

        return LiteRtRuntime(path, description, threads), description
    require_extra("onnx", "running an .onnx file", "onnxruntime")
    from .onnxruntime import OnnxRuntime

    return OnnxRuntime(path, description, threads), description
