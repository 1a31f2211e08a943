"""What each tensor of a float32 model holds on real pictures."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from ...models.description import Description
from ...support.arrays import Floats
from ...support.parallel import usable_cores
from ..flatbuffer import LiteModel

_SAMPLE_VALUES = 400_000  # of each tensor, over all the pictures


class Statistics(NamedTuple):
    """The last axis is the channel."""

    low: Floats
    high: Floats
    sample: Floats  # of whole pixels

    def scaled(self, gains: Floats) -> "Statistics":
        return Statistics(*(values * gains for values in self))


def _watch(model: LiteModel, description: Description, tensors: list[int]) -> Interpreter:
    outputs, model.graph.outputs = model.graph.outputs, tensors
    interpreter = Interpreter(model_content=model.to_bytes(description), num_threads=usable_cores())
    model.graph.outputs = outputs
    interpreter.allocate_tensors()
    return interpreter


def measure(
    model: LiteModel, description: Description, canvases: Iterable[Floats], count: int
) -> dict[int, Statistics]:
    """Run the model on these `count` network inputs."""
    (source,) = model.graph.inputs
    results = [index for operator in model.graph.operators for index in operator.outputs]
    interpreter = _watch(model, description, results)
    seen: dict[int, list[Statistics]] = {index: [] for index in (source, *results)}
    rng = np.random.default_rng(0)
    for canvas in canvases:
        interpreter.set_tensor(source, canvas[None])
        interpreter.invoke()
        for index, parts in seen.items():
            values = interpreter.tensor(index)()[0] if index != source else canvas
            pixels = values.reshape(-1, values.shape[-1])
            rows = rng.integers(len(pixels), size=1 + _SAMPLE_VALUES // (count * pixels.shape[1]))
            # Whole rows of the map at a time are far quicker than its few channels at a time.
            low, high = (
                extreme(values, axis=0).reshape(-1, pixels.shape[1]) for extreme in (np.min, np.max)
            )
            parts.append(Statistics(low.min(axis=0), high.max(axis=0), pixels[rows]))
        del values, pixels  # the interpreter refuses to run while its memory is referred to
    return {
        index: Statistics(
            np.min([part.low for part in parts], axis=0),
            np.max([part.high for part in parts], axis=0),
            np.concatenate([part.sample for part in parts]),
        )
        for index, parts in seen.items()
    }
