"""YOLOv3 in TF1-slim style, with Darknet's own results.

This source is installed under two names. `from yolov3_slim import Detector` runs a model, and
`from core import utils, yolov3` is the tutorials' network.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .datasets.inspection import inspect_dataset as inspect_dataset
    from .datasets.read import read_dataset as read_dataset
    from .datasets.record import Dataset as Dataset
    from .datasets.sample import make_sample_data as make_sample_data
    from .detection.result import Detection as Detection
    from .detection.result import Detections as Detections
    from .detector import Detector as Detector
    from .evaluation.anchor_report import find_anchors as find_anchors
    from .evaluation.job import evaluate_model as evaluate_model
    from .evaluation.report import EVAL_SCORE as EVAL_SCORE
    from .evaluation.report import evaluate as evaluate
    from .evaluation.verification import verify as verify
    from .export.write import convert as convert
    from .export.write import export_model as export_model
    from .export.write import freeze as freeze
    from .jobs.detect import JobSummary as JobSummary
    from .jobs.detect import detect_files as detect_files
    from .media.addresses import redact_address as redact_address
    from .media.drawing import draw as draw
    from .media.video import read_video as read_video
    from .models.inspection import inspect_model as inspect_model
    from .models.loading import describe_model as describe_model
    from .support.errors import InputError as InputError
    from .timing import benchmark as benchmark
    from .training.run import resume_training as resume_training
    from .training.run import train as train

__version__ = "0.2.0"

# Loaded on first use, so that `yolov3 --help` and `from core import yolov3` pay for none of them.
_HOMES = {
    "Dataset": ".datasets.record",
    "EVAL_SCORE": ".evaluation.report",
    "evaluate": ".evaluation.report",
    "evaluate_model": ".evaluation.job",
    "find_anchors": ".evaluation.anchor_report",
    "inspect_dataset": ".datasets.inspection",
    "make_sample_data": ".datasets.sample",
    "read_dataset": ".datasets.read",
    "Detection": ".detection.result",
    "Detections": ".detection.result",
    "Detector": ".detector",
    "InputError": ".support.errors",
    "benchmark": ".timing",
    "convert": ".export.write",
    "describe_model": ".models.loading",
    "export_model": ".export.write",
    "freeze": ".export.write",
    "inspect_model": ".models.inspection",
    "resume_training": ".training.run",
    "train": ".training.run",
    "verify": ".evaluation.verification",
    "JobSummary": ".jobs.detect",
    "detect_files": ".jobs.detect",
    "draw": ".media.drawing",
    "read_video": ".media.video",
    "redact_address": ".media.addresses",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("common", "slim", "utils", "yolov3"):  # Python asks here before it imports them
        from .support.errors import require_tensorflow

        require_tensorflow(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
