"""YOLOv3 in TF1-slim style, with Darknet's own results.

`from core import Detector` runs a model. `from core import yolov3` is the documented network.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from core.detection.result import Detections
    from core.detector import Detector
    from core.errors import InputError
    from core.media.drawing import draw

__version__ = "0.1.0"
__all__ = ["Detections", "Detector", "InputError", "draw"]

# Loaded on first use, so that `yolov3 --help` and `from core import yolov3` pay for none of them.
_HOMES = {
    "Detections": "core.detection.result",
    "Detector": "core.detector",
    "InputError": "core.errors",
    "draw": "core.media.drawing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'core' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
