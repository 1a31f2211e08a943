"""An engine that loads the model again for each size of input that it meets."""

import copy
import threading
from collections.abc import Callable
from functools import lru_cache

from ..models.formats import ModelFile
from ..models.loading import load_model
from ..models.model import ModelOptions
from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.size import Size
from .base import Engine, Request

_WEIGHTS_IN_MEMORY = 150_000_000  # over all sizes: 2 of yolov3, and 16 of yolov3-tiny
_MOST_SIZES = 16


def load_for_any_size(load: Callable[[Request], Engine], request: Request) -> Engine:
    source, own = request.source, request.description
    if isinstance(source, ModelFile) and not (source.format.holds_weights and own.is_plain):
        raise InputError(
            f"runs only at {own.network.size}; drop --size auto, or give the .weights or "
            "checkpoint that it was made from",
            source.path,
        )
    model = copy.deepcopy(load_model(source, request.options))  # its file may change
    room = _WEIGHTS_IN_MEMORY // max(model.description.network.floats, 1)
    loading = threading.Lock()

    @lru_cache(min(max(room, 2), _MOST_SIZES))
    def engine(size: Size) -> Engine:
        options = ModelOptions(size=size)
        description = options.apply(model.description)
        return load(request._replace(source=model, options=options, description=description))

    def run(batch: Floats) -> list[Floats]:
        with loading:
            sized = engine(Size(*batch.shape[2:0:-1]))
        return sized(batch)

    return run
