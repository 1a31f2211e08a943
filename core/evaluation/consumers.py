"""A model as `verify` runs it: in NumPy as the reference, or else as its consumer would."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..darknet.forward import feature_maps, layer_outputs
from ..detection.placement import Placement
from ..detection.postprocess import find_objects
from ..detection.resize import network_input
from ..detection.result import Detections
from ..media.images import Pixels
from ..models.description import INPUT_NAME, Description
from ..models.formats import CHECKPOINT, FROZEN, ModelFile
from ..models.loading import describe_model, load_model
from ..models.model import NO_OPTIONS, Model, ModelOptions
from ..models.pb_file import ChangedGraph
from ..runtimes.table import open_runtime, own_runtime
from ..support.arrays import Floats
from ..support.errors import require_tensorflow
from ..support.size import Size


class Output(NamedTuple):
    heads: list[Floats]
    found: Detections


class Consumer:
    """Gives the feature maps of a canvas. We resize before it, and decode after it."""

    title: str
    description: Description

    def heads(self, canvas: Floats) -> list[Floats]:
        raise NotImplementedError

    def layers(self, pixels: Pixels) -> Iterator[tuple[int, Floats]]:
        """Those layers' outputs that can be seen, after their positions, in order."""
        return iter(())

    def fit(self, pixels: Pixels) -> tuple[Floats, Placement]:
        network = self.description.network
        return network_input(pixels, network.size, self.description.resize, network.channels)

    def run(self, pixels: Pixels, score: float, iou: float) -> Output:
        canvas, placement = self.fit(pixels)
        heads = self.heads(canvas)
        return Output(heads, find_objects(heads, self.description, placement, score, iou))


class InNumPy(Consumer):
    title = "NumPy"

    def __init__(self, model: Model) -> None:
        self.description, self._weights = model.description, model.weights

    def heads(self, canvas: Floats) -> list[Floats]:
        return feature_maps(self.description.network, self._weights, canvas)

    def layers(self, pixels: Pixels) -> Iterator[tuple[int, Floats]]:
        canvas, _ = self.fit(pixels)
        return enumerate(layer_outputs(self.description.network, self._weights, canvas))


class InRuntime(Consumer):
    def __init__(self, file: ModelFile, options: ModelOptions, runtime: str) -> None:
        self.title, self.description = runtime, _describe(file, options)
        self._runtime = open_runtime(file, options, self.description, self.title, tune=False)

    def heads(self, canvas: Floats) -> list[Floats]:
        return [values[0] for values in self._runtime.run(canvas[None])]


class InSession(Consumer):
    """A graph of kind `detections` runs whole: it resizes, decodes and suppresses by itself."""

    title = "a stock TensorFlow session"

    def __init__(self, file: ModelFile, options: ModelOptions) -> None:
        require_tensorflow(f"{file.path}: verifying a {file.format.title}")
        model = load_model(file, options) if file.format is CHECKPOINT else None
        if model is None:
            self.description = options.apply_to_finished(_describe(file, NO_OPTIONS), file.path)
        from ..graph import stock_session

        self._tools = stock_session
        if model:
            self.description, self._session = model.description, stock_session.open_variables(model)
        else:
            self._session = stock_session.open_frozen(file)
        # Options change what the graph does around the network, so we then do that part.
        self._is_whole = self.description.kind == "detections" and (
            self.description == _describe(file, NO_OPTIONS)
        )
        self._heads = [head.name for head in self.description.network.heads]

    def _fetch(self, names: list[str], **feeds: Any) -> list[Any]:
        return [values[0] for values in self._tools.run(self._session, names, feeds)]

    def heads(self, canvas: Floats) -> list[Floats]:
        return self._fetch(self._heads, **{INPUT_NAME: canvas[None]})

    def layers(self, pixels: Pixels) -> Iterator[tuple[int, Floats]]:
        if self.description.is_plain:
            tensors = self._tools.layer_tensors(self._session, self.description.network)
            values = self._fetch(list(tensors.values()), **{INPUT_NAME: self.fit(pixels)[0][None]})
            yield from zip(tensors, values, strict=True)

    def run(self, pixels: Pixels, score: float, iou: float) -> Output:
        if not self._is_whole:
            return super().run(pixels, score, iou)
        *heads, boxes, scores, classes = self._fetch(
            [*self._heads, "boxes", "scores", "classes"],
            images=pixels[None],
            score_threshold=np.float32(score),
            iou_threshold=np.float32(iou),
        )
        size = Size(*pixels.shape[1::-1])
        return Output(heads, Detections(boxes, scores, classes, size, self.description.names))


def _describe(source: ModelFile | Model, options: ModelOptions) -> Description:
    return describe_model(source, **options._asdict())


def as_consumer_would(source: ModelFile | Model, options: ModelOptions = NO_OPTIONS) -> Consumer:
    """NumPy stands in for Darknet."""
    if isinstance(source, ModelFile) and source.format in (*FROZEN, CHECKPOINT):
        return InSession(source, options)
    if isinstance(source, ModelFile) and (runtime := own_runtime(source.format)):
        return InRuntime(source, options, runtime)
    return InNumPy(load_model(source, options))


def as_reference(source: ModelFile | Model, options: ModelOptions) -> Consumer:
    """In NumPy, where the file holds the trained weights."""
    holds_weights = isinstance(source, Model) or source.format.holds_weights
    if holds_weights and _describe(source, options).is_plain:
        with suppress(ChangedGraph):
            return InNumPy(load_model(source, options))
    return as_consumer_would(source, options)
