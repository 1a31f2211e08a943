"""Running an .onnx file in ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

from ..models.description import INPUT_NAME
from ..models.formats import ModelFile
from ..models.onnx_file import bare_network
from ..support.arrays import Floats
from ..support.errors import CannotRun
from ..support.parallel import usable_cores
from .base import Engine, Request


def open_session(model: Path | bytes, path: Path, threads: int, outputs: list[str]) -> Any:
    # The official builds report to Microsoft unless this is set before they start.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # it warns of every input that has a default
    # Between runs, a spinning thread would hold the core that decodes the next picture.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        if not {*outputs} <= {output.name for output in session.get_outputs()}:
            raise KeyError("another tool has renamed the outputs")
    except Exception:  # its errors share no base class
        raise CannotRun("ONNX Runtime cannot run this file; make or copy it again", path) from None
    return session


def load(request: Request) -> Engine:
    assert isinstance(request.source, ModelFile)
    path, network = request.source.path, request.description.network
    model = path if request.description.kind == "heads" else bare_network(path, network)
    # Each caller's own thread joins the work, beside a pool of one thread fewer than this.
    threads = (request.threads or usable_cores()) + 1 - request.side_by_side
    outputs = [head.name for head in network.heads]
    session = open_session(model, path, threads, outputs)

    def run(batch: Floats) -> list[Floats]:
        return list(session.run(outputs, {INPUT_NAME: batch}))

    return run
