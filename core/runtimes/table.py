"""The table of runtimes, and the one rule that chooses among them and sets them up.

The rule takes whichever runtime would finish the job first, by an estimate from the network's
size. No clock is read, so the same job always runs the same way.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module

from ..models.description import Description
from ..models.formats import CHECKPOINT, FORMATS, ONNX, TFLITE, Format, ModelFile
from ..models.model import Model, ModelOptions
from ..support.errors import CannotRun, InputError, is_installed, require_extra, require_tensorflow
from ..support.parallel import usable_cores
from ..support.processor import IS_X86, has_avx512
from .any_size import load_for_any_size
from .base import Request, Runtime

_TENSORFLOW_IMPORT = 2.5  # seconds
_LONG_JOB = 16  # pictures
_WITHOUT_AVX512 = 3  # pictures then take so many times longer, and starting hardly any
_SMALL_NETWORK = 20e9  # FLOPs
_ENDLESS = 1e9
_CONVERTIBLE = tuple(format for format in FORMATS if format.holds_weights)
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA's, WSL's and AMD's


@dataclass(frozen=True)
class RuntimeKind:
    """The costs are rough ones, of two cores with AVX-512. Only their ratios matter."""

    name: str  # also of its module
    formats: tuple[Format, ...]
    gigaflops: Mapping[str, float]  # for each precision that it runs
    start_seconds: float
    seconds_per_weight: float
    seconds_per_value: float = 0  # that a layer puts out
    package: tuple[str, str] | None = None  # its extra and its module
    tunes_from: float = math.inf  # the pictures that it takes to earn the tuning back


RUNTIMES = {
    kind.name: kind
    for kind in (
        RuntimeKind(
            "tensorflow",
            _CONVERTIBLE,
            {"float32": 550, "bfloat16": 700},
            0.3,
            25e-9,
            2e-10,
            tunes_from=0,  # it loads the tuned graph faster than the plain one
        ),
        RuntimeKind(
            "openvino",
            (*_CONVERTIBLE, ONNX, TFLITE),
            {"float32": 560, "bfloat16": 1000, "int8": 1600},
            0.15,
            7e-9,
            package=("openvino", "openvino"),
            tunes_from=_LONG_JOB,
        ),
        RuntimeKind(
            "onnxruntime",
            (ONNX,),
            {"float32": 500},
            0.05,
            8e-9,
            package=("onnxruntime", "onnxruntime"),
        ),
        RuntimeKind(
            "litert",
            (TFLITE,),
            {"float32": 520, "int8": 1800},
            0.03,
            5e-9,
            package=("litert", "ai_edge_litert"),
        ),
        RuntimeKind("numpy", _CONVERTIBLE, {"float32": 350}, 0, 0, 2e-9),
    )
}

# By runtime, the process that started its threads. A forked child has none of them.
_started_in: dict[str, int] = {}


def refuse_forked(name: str) -> None:
    if name != "numpy" and _started_in.setdefault(name, os.getpid()) != os.getpid():
        raise InputError(
            f"{name} was started before this process was forked, and would hang here; use "
            'multiprocessing.get_context("spawn"), and make a Detector in each process'
        )


def own_runtime(format: Format) -> str | None:
    """The runtime that a finished format was made for."""
    return next((name for name, kind in RUNTIMES.items() if kind.formats == (format,)), None)


def _runs(kind: RuntimeKind, format: Format, description: Description) -> bool:
    if format not in kind.formats:
        return False
    if kind.name == "numpy":  # it needs the trained kernels
        return description.is_plain
    return description.precision in kind.gigaflops


def _seconds(kind: RuntimeKind, format: Format | None, request: Request, pictures: float) -> float:
    network = request.description.network
    start = kind.start_seconds + kind.seconds_per_weight * network.floats
    start += _TENSORFLOW_IMPORT * (kind.name == "tensorflow" or format is CHECKPOINT)
    each = network.flops / 1e9 / kind.gigaflops[request.description.precision]
    each += kind.seconds_per_value * sum(map(math.prod, network.shapes))
    return start + min(pictures, _ENDLESS) * each * (1 if has_avx512() else _WITHOUT_AVX512)


def _tensorflow_has_gpu() -> bool:
    """TensorFlow is asked only where there is a sign of one."""
    has_sign = any(map(os.path.exists, _GPU_DEVICES)) or is_installed("tensorflow-plugins")
    if not has_sign or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    from ..graph.devices import has_gpu

    return has_gpu()


def _require(kind: RuntimeKind) -> None:
    if kind.package:
        require_extra(kind.package[0], f"running this model in {kind.name}", kind.package[1])
    if kind.name == "tensorflow":
        require_tensorflow("--runtime tensorflow")


def _candidates(request: Request, wanted: str | None, pictures: float) -> list[RuntimeKind]:
    """The runtimes to try, the fastest first."""
    file = request.source if isinstance(request.source, ModelFile) else None
    format, description = file.format if file else None, request.description
    able = [kind for kind in RUNTIMES.values() if _runs(kind, format or CHECKPOINT, description)]
    if wanted:
        if RUNTIMES[wanted] not in able:
            others = " or ".join(kind.name for kind in able)
            raise InputError(
                f"{wanted} cannot run this file; choose {others}", file.path if file else None
            )
        able = [RUNTIMES[wanted]]
    ready, missing = [], []
    for kind in sorted(able, key=lambda kind: len(kind.formats)):  # a format's own comes first
        try:
            _require(kind)
            ready.append(kind)
        except InputError as error:
            missing.append(error)
    if not ready:
        raise missing[0]
    seconds = {kind.name: _seconds(kind, format, request, pictures) for kind in ready}
    if request.threads and request.threads < usable_cores():
        seconds["numpy"] = math.inf  # which takes every core, whatever it is told
    is_worth_importing = "tensorflow" in seconds and min(seconds.values()) > _TENSORFLOW_IMPORT
    if len(ready) > 1 and is_worth_importing and _tensorflow_has_gpu():
        seconds["tensorflow"] = 0
    return sorted(ready, key=lambda kind: seconds[kind.name])


def open_runtime(
    source: ModelFile | Model,
    options: ModelOptions,
    description: Description,
    wanted: str | None = None,
    threads: int | None = None,
    tune: bool = True,
    pictures: float | None = None,
    any_size: bool = False,
) -> Runtime:
    """`pictures` is the length of the job. None stands for any number, wanted one at a time."""
    if wanted not in (None, *RUNTIMES):
        raise InputError(f"runtime is {wanted!r}; expected one of {', '.join(RUNTIMES)}")
    description.require_picture_input()
    count = math.inf if pictures is None else pictures
    # Two pictures on half the cores each take less time than one after the other on all, unless
    # the kernels are so large that reading them twice over holds both up.
    is_long = pictures is not None and count >= _LONG_JOB
    is_small = description.network.flops < _SMALL_NETWORK
    shares = is_long and is_small and (threads or usable_cores()) > 1
    request = Request(source, options, description, threads, False, count < _LONG_JOB, 1 + shares)
    candidates = _candidates(request, wanted, count)
    while True:
        kind = candidates.pop(0)
        refuse_forked(kind.name)
        # The rewrites lean on oneDNN's x86 kernels, and have been measured on no others.
        tunes = tune and IS_X86 and description.is_plain and count >= kind.tunes_from
        load, request = (
            import_module(f".{kind.name}", __package__).load,
            request._replace(tune=tunes),
        )
        try:
            return Runtime(
                kind.name, load_for_any_size(load, request) if any_size else load(request)
            )
        except CannotRun:
            if not candidates:
                raise
