"""Running a model in NumPy, which starts at once and is slow per picture."""

import copy
import threading

from ..darknet.forward import feature_maps
from ..models.loading import load_model
from ..models.pb_file import ChangedGraph
from ..support.arrays import Floats
from ..support.errors import CannotRun
from .base import Engine, Request


def load(request: Request) -> Engine:
    try:
        model = load_model(request.source, request.options)
    except ChangedGraph as error:
        raise CannotRun(f"{error}, or choose another runtime") from None
    network = model.description.network
    # They are views of the file, which a training program may write over.
    weights = model.weights if request.is_short_job else copy.deepcopy(model.weights)
    one_at_a_time = threading.Lock()  # each matrix product uses every core

    def run(batch: Floats) -> list[Floats]:
        with one_at_a_time:
            return [values[None] for values in feature_maps(network, weights, batch[0])]

    return run
