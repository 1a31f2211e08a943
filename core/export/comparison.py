"""A reduced-precision export beside the float32 model that it came from."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow.compat.v1 as tf

from ..detector import Detector
from ..evaluation.drift import SEARCH_SCORE, Drift, measure_drift
from ..models.model import Model
from ..support.errors import InputError
from ..support.progress import progress

log = logging.getLogger(__name__)

_TIMED_RUNS = 4  # the first also warms up


class Comparison(NamedTuple):
    drift: Drift
    float32_seconds: float  # for the network alone, on this processor
    seconds: float


def _seconds(detector: Detector) -> float:
    batch = np.full((1, *detector.description.network.input_shape), 0.5, np.float32)
    times = []
    for _ in range(_TIMED_RUNS):
        start = time.perf_counter()
        detector.runtime.run(batch)
        times.append(time.perf_counter() - start)
    return min(times)


def compare(model: Model, exported: Path, pictures: Sequence[str]) -> Comparison | None:
    """None if this processor cannot run the export, which may be meant for another."""
    with (
        Detector(model, score=SEARCH_SCORE) as exact,
        Detector(exported, score=SEARCH_SCORE) as reduced,
    ):
        try:
            seconds = _seconds(reduced)
        except (InputError, tf.errors.AbortedError):
            log.warning(
                "note: %s does not run on this processor, so the export was not compared with "
                "float32; where it is only emulated, it is slower",
                reduced.description.precision,
            )
            return None
        float32_seconds = _seconds(exact)
        drift = measure_drift(
            (exact.detect(picture), reduced.detect(picture))
            for picture in progress(pictures, "comparing")
        )
    return Comparison(drift, float32_seconds, seconds)
