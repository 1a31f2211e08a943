"""Running a frozen graph, or an exported file, in OpenVINO."""

from pathlib import Path
from typing import Any

from ..models.description import Description
from ..models.graph_def import Graph
from ..support.arrays import Floats
from ..support.errors import InputError
from .openvino_graph import to_openvino
from .openvino_import import openvino
from .rewrites import tune as rewrites
from .sharing import SharingRuntime


class _Compiled:
    def __init__(self, model: Any, config: dict[str, Any]) -> None:
        self._model = openvino.Core().compile_model(model, "CPU", config)
        self._idle: list[Any] = []

    def __call__(self, picture: Floats) -> list[Floats]:
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._model.create_infer_request()
        maps = list(request.infer([picture], share_inputs=True).values())
        self._idle.append(request)
        return maps


class OpenVinoRuntime(SharingRuntime):
    def __init__(self, model: Any, description: Description, threads: int | None) -> None:
        config = {
            # Left alone, OpenVINO would drop to bfloat16 wherever the processor has it.
            "INFERENCE_PRECISION_HINT": "bf16" if description.precision == "bfloat16" else "f32",
            "INFERENCE_NUM_THREADS": threads or 0,
        }
        super().__init__(
            lambda: _Compiled(model, config),
            lambda: _Compiled(model, config | {"NUM_STREAMS": 2}),
            threads,
        )

    @classmethod
    def from_graph(
        cls, graph: Graph, description: Description, threads: int | None, tune: bool
    ) -> "OpenVinoRuntime":
        network = description.network
        if tune:
            graph = rewrites.tune(graph, network, rewrites.OPENVINO)
        return cls(to_openvino(graph, [head.name for head in network.heads]), description, threads)

    @classmethod
    def from_file(
        cls, path: Path, description: Description, threads: int | None
    ) -> "OpenVinoRuntime":
        """From an exported .onnx or .tflite file of kind `heads`."""
        try:
            stored = openvino.Core().read_model(path)
            stored.reshape([1, *description.network.input_shape])
            outputs = [stored.output(head.name) for head in description.network.heads]
            return cls(openvino.Model(outputs, stored.get_parameters()), description, threads)
        except RuntimeError:
            raise InputError("OpenVINO cannot run this file; drop --runtime", path) from None
