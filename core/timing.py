"""Timing a model on this machine."""

import statistics
import time
from collections.abc import Callable
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .detector import Detector, DetectorKeywords
from .media.images import ImageSource, load_pixels
from .models.loading import ModelSource
from .support.errors import InputError
from .support.parallel import usable_cores

if TYPE_CHECKING:
    from typing_extensions import Unpack

_PHOTO_SHAPE = (480, 640, 3)


class Timings(NamedTuple):
    runtime: str
    device: str
    size: str
    precision: str
    threads: int
    load_ms: float
    first_ms: float
    steady_ms: float  # one picture at a time
    network_ms: float  # of that, the network alone
    stream_ms: float  # for each picture of a stream


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def _device(detector: Detector) -> str:
    if detector.runtime.name != "tensorflow":
        return "CPU"
    from .graph.devices import device_name, has_gpu

    return device_name() if has_gpu() else "CPU"


def benchmark(
    model: ModelSource,
    image: ImageSource | None = None,
    runs: int = 20,
    **options: "Unpack[DetectorKeywords]",
) -> Timings:
    """Time a `Detector` on this picture, or on 640x480 of noise."""
    if runs < 1:
        raise InputError(f"runs is {runs}; expected a whole number from 1 up")
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, _PHOTO_SHAPE, np.uint8) if image is None else load_pixels(image)
    start = time.perf_counter()
    with Detector(model, **options) as detector:
        load = 1000 * (time.perf_counter() - start)
        first = _milliseconds(lambda: detector.detect(pixels))
        description = detector.description_for(pixels)
        network = description.network
        batch = rng.random((1, *network.input_shape), np.float32)
        # In turns, so that a change in the machine's speed strikes both alike.
        whole, alone = [], []
        for _ in range(runs):
            whole.append(_milliseconds(lambda: detector.detect(pixels)))
            alone.append(_milliseconds(lambda: detector.runtime.run(batch)))
        stream = _milliseconds(lambda: list(detector.stream(repeat(pixels, runs)))) / runs
        times = (load, first, statistics.median(whole), statistics.median(alone), stream)
        threads = None if detector.runtime.name == "numpy" else options.get("threads")
        return Timings(
            detector.runtime.name,
            _device(detector),
            str(network.size),
            description.precision,
            threads or usable_cores(),
            *(round(milliseconds, 2) for milliseconds in times),
        )
