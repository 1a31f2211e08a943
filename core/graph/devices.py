"""What TensorFlow computes on. Most of this can be set only before a process's first session."""

import logging
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache

import numpy as np
import tensorflow.compat.v1 as tf

from ..support.parallel import usable_cores
from ..support.processor import IS_X86, has_avx512

log = logging.getLogger(__name__)

_SECONDS_FOR_DRIVER = 10


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def set_up_devices(threads: int | None = None) -> None:
    """Call this before any session or eager operation. A later call cannot resize the pool."""
    # TF32 keeps 10 bits of each factor, too few to agree with Darknet within 1e-3.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    for gpu in tf.config.get_visible_devices("GPU"):
        # These mean that the calling program has set the GPU up itself, and its choice stands.
        with suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)
    if threads:
        # All sessions compute in one pool of threads, which the first of them sizes.
        config = session_config(threads)
        config.use_per_session_threads = True  # leaves the pool that schedules operations unmade
        tf.Session(graph=tf.Graph(), config=config).close()


def session_config(threads: int | None = None) -> tf.ConfigProto:
    config = tf.ConfigProto(intra_op_parallelism_threads=threads or 0)
    config.gpu_options.allow_growth = True
    return config


def has_onednn() -> bool:
    """Call this after `set_up_devices`."""
    config = session_config()
    config.use_per_session_threads = True  # a later session may size the shared ones
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        matrices, trace = tf.placeholder(tf.float32, [2, 2, 2]), tf.RunMetadata()
        feeds, options = {matrices: np.ones((2, 2, 2))}, tf.RunOptions(output_partition_graphs=True)
        session.run(tf.matmul(matrices, matrices), feeds, options, trace)
    return any("Mkl" in node.op for part in trace.partition_graphs for node in part.node)


@cache
def least_batch() -> int:
    """For a graph of variables, which is to get a lone picture so many times.

    Without AVX-512, oneDNN has only its reference code for one picture and a kernel in a variable.
    That is hundreds of times slower.
    """
    return 2 if IS_X86 and not has_avx512() and not has_gpu() and has_onednn() else 1


def device_name(threads: int | None = None) -> str:
    """As in "CPU, 4 threads" or "GPU, NVIDIA T4"."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        return f"GPU, {details.get('device_name', gpus[0].name)}"
    count = threads or usable_cores()
    return f"CPU, {count} thread{'s' * (count != 1)}"


def _driver_sees_gpu() -> bool:
    if program := shutil.which("nvidia-smi"):
        with suppress(OSError, subprocess.TimeoutExpired):
            listing = subprocess.run(
                [program, "-L"], capture_output=True, timeout=_SECONDS_FOR_DRIVER
            )
            if listing.stdout.startswith(b"GPU"):
                return True
    return os.path.exists("/dev/nvidia0")


def note_unusable_gpu() -> None:
    """TensorFlow's own warning is lost among the logs that the command hides."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or tf.config.list_physical_devices("GPU") or not _driver_sees_gpu():
        return
    remedy = (
        "on Windows it needs WSL2"
        if sys.platform == "win32"
        else 'in your yolov3-slim clone, run: pip install ".[gpu]" (YOLOV3_DEBUG=1 shows its log)'
    )
    log.warning("note: this machine has an NVIDIA GPU, but TensorFlow cannot use it; %s", remedy)
