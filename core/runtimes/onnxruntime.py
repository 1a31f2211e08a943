"""Running an .onnx file in ONNX Runtime."""

import os
from pathlib import Path

from ..models.description import INPUT_NAME, Description
from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.parallel import usable_cores
from .reloading import ReloadingRuntime
from .sharing import Engine


def _load(path: Path, description: Description, threads: int) -> Engine:
    # The official builds report to Microsoft unless this is set before they start.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Between runs, a spinning thread would hold the core that decodes the next picture.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    outputs = [head.name for head in description.network.heads]
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        if not {*outputs} <= {output.name for output in session.get_outputs()}:
            raise KeyError("another tool has renamed the outputs")
    except Exception:  # its errors share no base class
        raise InputError("ONNX Runtime cannot run this file; make or copy it again", path) from None

    def run(picture: Floats) -> list[Floats]:
        return list(session.run(outputs, {INPUT_NAME: picture}))

    return run


class OnnxRuntime(ReloadingRuntime):
    def __init__(self, path: Path, description: Description, threads: int | None) -> None:
        cores = threads or usable_cores()
        super().__init__(
            path,
            lambda: _load(path, description, cores),
            # Each caller's own thread joins the work, beside a pool of one thread fewer than this.
            lambda: _load(path, description, cores - 1),
            threads,
        )
