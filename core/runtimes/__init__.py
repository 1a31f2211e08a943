"""What runs a network: a batch in, feature maps out. One small file per runtime."""

from typing import Protocol

from core.darknet.weights import Floats
from core.detection.description import Description
from core.errors import InputError
from core.graph.loading import load_model
from core.models.locate import Format, ModelFile
from core.models.model import Model, ModelOptions

RUNTIMES = ("tensorflow", "openvino", "onnxruntime", "litert")


class Runtime(Protocol):
    def run(self, batch: Floats) -> list[Floats]:
        """From `[batch, height, width, channels]` to NHWC maps in cfg order. Thread-safe."""

    def close(self) -> None: ...


def open_runtime(
    source: ModelFile | Model, options: ModelOptions, runtime: str | None, threads: int | None
) -> tuple[Runtime, Description]:
    if runtime not in (None, "tensorflow"):
        raise InputError(f"{runtime} cannot run this model")
    if isinstance(source, ModelFile) and source.format in (Format.PB, Format.SAVED_MODEL):
        from core.models.pb_file import read_pb

        stored = read_pb(source)
        description = options.apply_to_stored(stored.description, source.path)
        if description.network.size == stored.description.network.size:
            from core.runtimes.tensorflow import TensorFlowRuntime

            graph = stored.heads.SerializeToString()
            return TensorFlowRuntime(graph, description, threads), description
    if isinstance(source, ModelFile):
        model = load_model(source, options)
    else:
        model = Model(options.apply(source.description), source.weights)
    from core.graph.freeze import heads_graph
    from core.runtimes.tensorflow import TensorFlowRuntime

    graph = heads_graph(model).SerializeToString()
    return TensorFlowRuntime(graph, model.description, threads), model.description
