"""Running an .onnx file in ONNX Runtime."""

import os

from ..models.description import INPUT_NAME
from ..models.formats import ModelFile
from ..support.arrays import Floats
from ..support.errors import CannotRun
from ..support.parallel import usable_cores
from .base import Engine, Request


def load(request: Request) -> Engine:
    # The official builds report to Microsoft unless this is set before they start.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    assert isinstance(request.source, ModelFile)
    path, options = request.source.path, onnxruntime.SessionOptions()
    # Each caller's own thread joins the work, beside a pool of one thread fewer than this.
    options.intra_op_num_threads = (request.threads or usable_cores()) + 1 - request.side_by_side
    # Between runs, a spinning thread would hold the core that decodes the next picture.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    outputs = [head.name for head in request.description.network.heads]
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        if not {*outputs} <= {output.name for output in session.get_outputs()}:
            raise KeyError("another tool has renamed the outputs")
    except Exception:  # its errors share no base class
        raise CannotRun("ONNX Runtime cannot run this file; make or copy it again", path) from None

    def run(batch: Floats) -> list[Floats]:
        return list(session.run(outputs, {INPUT_NAME: batch}))

    return run
