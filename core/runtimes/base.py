"""What every runtime is given, and what it gives back."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..models.description import Description
from ..models.formats import FROZEN, ModelFile
from ..models.graph_def import Graph
from ..models.loading import load_model
from ..models.model import Model, ModelOptions
from ..support.arrays import Floats
from ..support.errors import InputError

Engine = Callable[[Floats], list[Floats]]  # from a batch of one picture, called from any thread


class Request(NamedTuple):
    """A runtime's module has `load(request) -> Engine`."""

    source: ModelFile | Model
    options: ModelOptions
    description: Description  # with the options applied
    threads: int | None
    tune: bool
    is_short_job: bool  # so short that the engine may go on reading the model's file
    side_by_side: int  # pictures at a time, which share the threads between them

    def graph(self) -> Graph:
        from ..graph.frozen import frozen_nodes
        from ..models.pb_file import read_pb

        if isinstance(self.source, ModelFile) and self.source.format in FROZEN:
            stored = read_pb(self.source)
            if stored.description.network.size == self.description.network.size:
                return stored.heads
        return frozen_nodes(load_model(self.source, self.options))


class Runtime:
    def __init__(self, name: str, engine: Engine) -> None:
        self.name = name
        self._engine: Engine | None = engine

    def run(self, batch: Floats) -> list[Floats]:
        """From `[batch, height, width, channels]` to NHWC maps in cfg order. Thread-safe."""
        if (engine := self._engine) is None:
            raise InputError("this Detector has been closed; make a new one")
        if len(batch) == 1:
            return engine(batch)
        results = [engine(picture[None]) for picture in batch]
        return [np.concatenate(maps) for maps in zip(*results, strict=True)]

    def close(self) -> None:
        self._engine = None  # each engine frees its model once nothing refers to it
