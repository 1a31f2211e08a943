"""What kind of processor this is, and TensorFlow's best kernels for it."""

import os
import platform
from functools import cache

import numpy as np

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


@cache
def has_avx512() -> bool:
    found = np.show_config("dicts")["SIMD Extensions"].get("found", ())
    return any(name.startswith(("AVX512", "X86_V4")) for name in found)


def prefer_onednn() -> None:
    """Call this before TensorFlow's import, which turns it on only for recent processors.

    Only the commands do. In a user's process it could slow their own graphs: see `least_batch`.
    """
    if IS_X86:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
