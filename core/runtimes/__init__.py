"""What runs a network: a batch in, feature maps out. One small file per runtime."""

import platform
from typing import Protocol

from ..models.description import Description
from ..models.graph_def import Graph
from ..models.loading import load_model
from ..models.locate import Format, ModelFile
from ..models.model import Model, ModelOptions
from ..models.pb_file import read_pb
from ..support.arrays import Floats
from ..support.errors import InputError, require_extra
from .exported import open_exported

RUNTIMES = ("tensorflow", "openvino", "onnxruntime", "litert")
# The rewrites lean on oneDNN's x86 kernels, and have been measured on no others.
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


class Runtime(Protocol):
    def run(self, batch: Floats) -> list[Floats]:
        """From `[batch, height, width, channels]` to NHWC maps in cfg order. Thread-safe."""

    def close(self) -> None: ...


def _network_graph(source: ModelFile | Model, options: ModelOptions) -> tuple[Graph, Description]:
    """Only a frozen graph at its own size comes without TensorFlow."""
    if isinstance(source, ModelFile) and source.format in (Format.PB, Format.SAVED_MODEL):
        stored = read_pb(source)
        description = options.apply_to_stored(stored.description, source.path)
        if description.network.size == stored.description.network.size:
            return stored.heads, description
    if isinstance(source, ModelFile):
        model = load_model(source, options)
    else:
        model = Model(options.apply(source.description), source.weights)
    from ..graph.freeze import heads_graph
    from ..graph.nodes import from_graph_def

    return from_graph_def(heads_graph(model), model.description), model.description


def open_runtime(
    source: ModelFile | Model,
    options: ModelOptions,
    runtime: str | None,
    threads: int | None,
    tune: bool = True,
) -> tuple[Runtime, Description]:
    if runtime not in (None, *RUNTIMES):
        raise InputError(f"runtime is {runtime!r}; expected one of {', '.join(RUNTIMES)}")
    if isinstance(source, ModelFile) and source.format in (Format.TFLITE, Format.ONNX):
        return open_exported(source, options, runtime, threads)
    if runtime not in (None, "tensorflow", "openvino"):
        raise InputError(
            f"{runtime} cannot run this model; choose tensorflow or openvino, "
            "or write a file for it with `yolov3 export`"
        )
    if runtime == "openvino":
        require_extra("openvino", "--runtime openvino", "openvino")
    graph, description = _network_graph(source, options)
    tune = tune and IS_X86 and description.precision == "float32" and not description.tuned
    if runtime == "openvino":
        from .openvino import OpenVinoRuntime

        return OpenVinoRuntime.from_graph(graph, description, threads, tune), description
    from .tensorflow import TensorFlowRuntime

    return TensorFlowRuntime(graph, description, threads, tune), description
