"""Running a frozen graph, or an exported file, in OpenVINO."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..models import onnx_file, tflite_file
from ..models.formats import ONNX, ModelFile
from ..support.arrays import Floats
from ..support.errors import CannotRun
from .base import Engine, Request
from .openvino_graph import to_openvino
from .openvino_import import openvino
from .rewrites import tune as rewrites


def _model(request: Request, core: Any) -> Any:
    source, network = request.source, request.description.network
    outputs = [head.name for head in network.heads]
    if isinstance(source, ModelFile) and not source.format.holds_weights:
        if request.description.kind == "heads":
            stored = core.read_model(source.path)
        elif source.format is ONNX:
            stored = core.read_model(onnx_file.bare_network(source.path, network))
        else:
            with TemporaryDirectory() as folder:  # OpenVINO reads this format only from a file
                bare = Path(folder, "network.tflite")
                bare.write_bytes(tflite_file.bare_network(source.path, network))
                stored = core.read_model(bare)
        stored.reshape([1, *network.input_shape])
        return openvino.Model(list(map(stored.output, outputs)), stored.get_parameters())
    graph = request.graph()
    if request.tune:
        graph = rewrites.tune(graph, network, rewrites.OPENVINO)
    return to_openvino(graph, outputs)


def load(request: Request) -> Engine:
    core, is_rounded = openvino.Core(), request.description.precision == "bfloat16"
    path = request.source.path if isinstance(request.source, ModelFile) else None
    config = {
        # Left alone, OpenVINO would drop to bfloat16 wherever the processor has it. Where it
        # has none, the file's rounded weights run in float32.
        "INFERENCE_PRECISION_HINT": "bf16" if is_rounded else "f32",
        "INFERENCE_NUM_THREADS": request.threads or 0,
        "NUM_STREAMS": request.side_by_side,
    }
    try:
        compiled = core.compile_model(_model(request, core), "CPU", config)
    except RuntimeError:
        raise CannotRun("OpenVINO cannot run this file; choose another runtime", path) from None
    idle: list[Any] = []

    def run(batch: Floats) -> list[Floats]:
        try:
            inference = idle.pop()
        except IndexError:
            inference = compiled.create_infer_request()
        maps = list(inference.infer([batch], share_inputs=True).values())
        idle.append(inference)
        return maps

    return run
