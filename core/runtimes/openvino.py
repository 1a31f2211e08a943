"""Running a frozen graph, or an exported file, in OpenVINO."""

import threading
import time
from pathlib import Path
from typing import Any

from core.darknet.weights import Floats
from core.detection.description import Description
from core.errors import InputError
from core.models.graph_def import Graph
from core.parallel import usable_cores
from core.rewrites import tune as rewrites
from core.runtimes.batches import picture_by_picture
from core.runtimes.openvino_graph import to_openvino
from core.runtimes.openvino_import import openvino

# Pictures side by side gain a tenth or more, but need the model compiled again. That is done once
# calls have overlapped for this many times as long as compiling took.
_PATIENCE = 10


class _Compiled:
    def __init__(self, model: Any, config: dict[str, Any]) -> None:
        self._model = openvino.Core().compile_model(model, "CPU", config)
        self._idle: list[Any] = []

    def run(self, picture: Floats) -> list[Floats]:
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._model.create_infer_request()
        maps = list(request.infer([picture], share_inputs=True).values())
        self._idle.append(request)
        return maps


class OpenVinoRuntime:
    """One caller gets all the cores. Callers that keep overlapping get half each."""

    def __init__(self, model: Any, description: Description, threads: int | None) -> None:
        self._model = model
        self._config = {
            # Left alone, OpenVINO would drop to bfloat16 wherever the processor has it.
            "INFERENCE_PRECISION_HINT": "bf16" if description.precision == "bfloat16" else "f32",
            "INFERENCE_NUM_THREADS": threads or 0,
        }
        start = time.perf_counter()
        self._alone = _Compiled(model, self._config)
        self._patience = _PATIENCE * (time.perf_counter() - start)
        self._side_by_side: _Compiled | None = None
        self._can_split = (threads or usable_cores()) > 1
        self._lock = threading.Lock()
        self._running = 0
        self._crowded = False  # whether the last call left another one running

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

    def _run_one(self, picture: Floats) -> list[Floats]:
        with self._lock:
            compiled = self._alone
            if self._can_split and self._patience <= 0 and (self._running or self._crowded):
                if self._side_by_side is None:
                    self._side_by_side = _Compiled(self._model, self._config | {"NUM_STREAMS": 2})
                compiled = self._side_by_side
            self._running += 1
        start = time.perf_counter()
        try:
            return compiled.run(picture)
        finally:
            with self._lock:
                self._running -= 1
                self._crowded = self._running > 0
                if self._crowded:
                    self._patience -= (time.perf_counter() - start) / 2

    def run(self, batch: Floats) -> list[Floats]:
        return picture_by_picture(self._run_one, batch)

    def close(self) -> None:
        vars(self).clear()  # OpenVINO frees a model when nothing refers to it
