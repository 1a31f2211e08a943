"""OpenVINO, imported so that it sends nothing.

Its package loads a model converter that reports each import to Intel, and does without the
converter if that cannot be loaded.
"""

import sys
from importlib import import_module
from typing import Any

_CONVERTER = "openvino.tools.ovc"


def _import_without_converter() -> Any:
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]


openvino = _import_without_converter()
