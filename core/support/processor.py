"""What kind of processor this is, and TensorFlow's best kernels for it."""

import os
import platform

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def prefer_onednn() -> None:
    """TensorFlow turns it on by itself only for recent processors. Call this before its import."""
    if IS_X86:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
