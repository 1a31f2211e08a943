"""YOLOv3 in TF1-slim style, with Darknet's own results.

This source is installed under two names. `from yolov3_slim import Detector` runs a model, and
`from core import utils, yolov3` is the tutorials' network.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .detection.result import Detections as Detections
    from .detector import Detector as Detector
    from .media.addresses import redact_address as redact_address
    from .media.drawing import draw as draw
    from .media.video import read_video as read_video
    from .support.errors import InputError as InputError

__version__ = "0.2.0"

# Loaded on first use, so that `yolov3 --help` and `from core import yolov3` pay for none of them.
_HOMES = {
    "Detections": ".detection.result",
    "Detector": ".detector",
    "InputError": ".support.errors",
    "draw": ".media.drawing",
    "read_video": ".media.video",
    "redact_address": ".media.addresses",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
