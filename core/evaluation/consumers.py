"""A model as `verify` runs it: in NumPy as the reference, or else as its consumer would."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ..darknet.forward import feature_maps, layer_outputs
from ..detection.nms import distance_exponent, suppress
from ..detection.placement import Placement
from ..detection.postprocess import find_objects
from ..detection.resize import network_input
from ..detection.result import Detections
from ..media.images import Pixels
from ..models.description import INPUT_NAME, Description
from ..models.formats import CHECKPOINT, FROZEN, PB, TFLITE, ModelFile
from ..models.loading import describe_model, load_model
from ..models.model import NO_OPTIONS, Model, ModelOptions
from ..models.onnx_file import bare_network, row_names
from ..models.pb_file import ChangedGraph
from ..runtimes.onnxruntime import open_session
from ..runtimes.table import open_runtime, own_runtime
from ..support.arrays import Floats
from ..support.errors import CannotRun, is_installed, require_tensorflow
from ..support.parallel import usable_cores
from ..support.size import Size

_RESULTS = ["boxes", "scores", "classes", "num_detections"]


class Outcome(NamedTuple):
    heads: list[Floats]
    found: Detections


class Consumer:
    """Gives the feature maps of a canvas. We resize before it, and decode after it."""

    title: str
    description: Description
    decodes_any_score = False  # whether the file itself decodes, down to the score that is asked

    def heads(self, canvas: Floats) -> list[Floats]:
        raise NotImplementedError

    def layers(self, pixels: Pixels) -> Iterator[tuple[int, Floats]]:
        """Those layers' outputs that can be seen, after their positions, in order."""
        return iter(())

    def prepare(self, pixels: Pixels) -> Pixels:
        """The picture as this model's caller would pass it, for both sides to see."""
        return pixels

    def fit(self, pixels: Pixels) -> tuple[Floats, Placement]:
        network = self.description.network
        return network_input(pixels, network.size, self.description.resize, network.channels)

    def run(self, pixels: Pixels, score: float, iou: float) -> Outcome:
        canvas, placement = self.fit(pixels)
        heads = self.heads(canvas)
        return Outcome(heads, find_objects(heads, self.description, placement, score, iou))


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


class WholeInRuntime(InRuntime):
    """A file of kind `detections` runs whole. Its network then runs alone, to show the heads."""

    def _results(self, images: Pixels, score: float, iou: float) -> Mapping[str, Any]:
        raise NotImplementedError

    def run(self, pixels: Pixels, score: float, iou: float) -> Outcome:
        results = self._results(pixels[None], score, iou)
        boxes, scores, classes, count = (results[name][0] for name in _RESULTS)
        size = Size(*pixels.shape[1::-1])
        found = Detections(boxes, scores, classes, size, self.description.names)
        return Outcome(self.heads(self.fit(pixels)[0]), found[:count])


class WholeInOnnxRuntime(WholeInRuntime):
    decodes_any_score = True

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file, NO_OPTIONS, "onnxruntime")
        self._session = open_session(file.path, file.path, usable_cores(), _RESULTS)

    def _results(self, images: Pixels, score: float, iou: float) -> Mapping[str, Any]:
        thresholds = {"score_threshold": score, "iou_threshold": iou}
        feeds = {name: np.array(value, np.float32) for name, value in thresholds.items()}
        values = self._session.run(_RESULTS, {"images": images, **feeds})
        return dict(zip(_RESULTS, values, strict=True))


class WholeInLiteRT(WholeInRuntime):
    """It applies the thresholds that it was exported with."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file, NO_OPTIONS, "litert")
        from ai_edge_litert.interpreter import Interpreter

        try:
            interpreter = Interpreter(str(file.path), num_threads=usable_cores())
            self._runner = interpreter.get_signature_runner()
        except (ValueError, RuntimeError):
            raise CannotRun("LiteRT cannot run this file; make it again", file.path) from None

    def prepare(self, pixels: Pixels) -> Pixels:
        canvas, _ = network_input(pixels, self.description.network.size, self.description.resize)
        return np.rint(255 * canvas).astype(np.uint8)

    def _results(self, images: Pixels, score: float, iou: float) -> Mapping[str, Any]:
        return dict(self._runner(images=images))


class InOpenCV(Consumer):
    """The detections come from the file's own rows, and the heads from its network alone."""

    def __init__(self, file: ModelFile) -> None:
        import cv2

        self.title, self.description = f"OpenCV {cv2.__version__}", _describe(file, NO_OPTIONS)
        self._cv2, self._path = cv2, file.path
        self.decodes_any_score = self.description.score == 0  # lower scores come out as 0
        bare = np.frombuffer(bare_network(file.path, self.description.network), np.uint8)
        with self._refusing():
            self._whole = cv2.dnn.readNetFromONNX(str(file.path))
            self._bare = cv2.dnn.readNetFromONNX(bare)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        logging = self._cv2.utils.logging  # which would print each error before it is raised
        level = logging.setLogLevel(logging.LOG_LEVEL_SILENT)
        try:
            yield
        except self._cv2.error:
            raise CannotRun(f"{self.title} cannot run this file", self._path) from None
        finally:
            logging.setLogLevel(level)

    def _forward(self, net: Any, batch: Floats, names: list[str]) -> list[Floats]:
        with self._refusing():
            net.setInput(np.ascontiguousarray(batch))
            return list(net.forward(names))

    def heads(self, canvas: Floats) -> list[Floats]:
        names = [head.name for head in self.description.network.heads]
        return [values[0] for values in self._forward(self._bare, canvas[None], names)]

    def run(self, pixels: Pixels, score: float, iou: float) -> Outcome:
        (canvas, placement), network = self.fit(pixels), self.description.network
        blob = canvas.transpose(2, 0, 1)[None]
        rows = np.concatenate(self._forward(self._whole, blob, row_names(network)))
        passed, classes = np.nonzero((rows[:, 5:] > score) & (rows[:, 4:5] > score))
        scores, centres, halves = rows[passed, 5 + classes], rows[passed, :2], rows[passed, 2:4] / 2
        boxes = np.hstack([centres - halves, centres + halves]) * np.tile(network.size, 2)
        fractions = placement.to_fractions(boxes.astype(np.float32))
        kept = suppress(fractions, scores, classes, iou, distance_exponent(network.heads[-1].layer))
        size, names = Size(*pixels.shape[1::-1]), self.description.names
        found = Detections(
            placement.to_pixels(fractions), scores, classes.astype(np.int32), size, names
        )
        return Outcome(self.heads(canvas), found[kept])


class InSession(Consumer):
    """A graph of kind `detections` runs whole: it resizes, decodes and suppresses by itself."""

    title = "a stock TensorFlow session"

    def __init__(self, file: ModelFile, options: ModelOptions) -> None:
        require_tensorflow(f"{file.path}: verifying a {file.format.title}")
        model = load_model(file, options) if file.format is CHECKPOINT else None
        if model is None:
            self.description = options.apply_to_finished(_describe(file, NO_OPTIONS), file.path)
        from ..graph import devices, stock_session

        self._tools, self._copies = stock_session, 1
        if model:
            self.description, self._session = model.description, stock_session.open_variables(model)
            self._copies = devices.least_batch()
        else:
            self._session = stock_session.open_frozen(file)
        # Options change what the graph does around the network, so we then do that part.
        self._is_whole = self.description.kind == "detections" and (
            self.description == _describe(file, NO_OPTIONS)
        )
        self.decodes_any_score = self._is_whole and file.format is PB
        self._heads = [head.name for head in self.description.network.heads]

    def _fetch(self, names: list[str], **feeds: Any) -> list[Any]:
        return [values[0] for values in self._tools.run(self._session, names, feeds)]

    def _from_canvas(self, names: list[str], canvas: Floats) -> list[Floats]:
        return self._fetch(names, **{INPUT_NAME: np.stack([canvas] * self._copies)})

    def heads(self, canvas: Floats) -> list[Floats]:
        return self._from_canvas(self._heads, canvas)

    def layers(self, pixels: Pixels) -> Iterator[tuple[int, Floats]]:
        if self.description.is_plain:
            tensors = self._tools.layer_tensors(self._session, self.description.network)
            values = self._from_canvas(list(tensors.values()), self.fit(pixels)[0])
            yield from zip(tensors, values, strict=True)

    def run(self, pixels: Pixels, score: float, iou: float) -> Outcome:
        if not self._is_whole:
            return super().run(pixels, score, iou)
        *heads, boxes, scores, classes = self._fetch(
            [*self._heads, "boxes", "scores", "classes"],
            images=pixels[None],
            score_threshold=np.float32(score),
            iou_threshold=np.float32(iou),
        )
        size = Size(*pixels.shape[1::-1])
        return Outcome(heads, Detections(boxes, scores, classes, size, self.description.names))


def _describe(source: ModelFile | Model, options: ModelOptions) -> Description:
    return describe_model(source, **options._asdict())


def _finished(file: ModelFile, options: ModelOptions, runtime: str) -> Consumer:
    stored = _describe(file, NO_OPTIONS)
    # Options change what the file does around the network, so we then do that part.
    if stored.kind == "heads" or _describe(file, options) != stored:
        return InRuntime(file, options, runtime)
    if stored.kind == "detections":
        return WholeInLiteRT(file) if file.format is TFLITE else WholeInOnnxRuntime(file)
    reason = "OpenCV is not installed"
    if is_installed("cv2"):
        try:
            return InOpenCV(file)
        except CannotRun:
            if not import_module("cv2").__version__.startswith(("3.", "4.")):
                raise
            reason = "it takes OpenCV 5 to read this file"
    network = InRuntime(file, options, runtime)
    network.title += f" (the network alone, since {reason})"
    return network


def as_consumer_would(source: ModelFile | Model, options: ModelOptions = NO_OPTIONS) -> Consumer:
    """NumPy stands in for Darknet."""
    if isinstance(source, ModelFile) and source.format in (*FROZEN, CHECKPOINT):
        return InSession(source, options)
    if isinstance(source, ModelFile) and (runtime := own_runtime(source.format)):
        return _finished(source, options, runtime)
    return InNumPy(load_model(source, options))


def as_reference(source: ModelFile | Model, options: ModelOptions) -> Consumer:
    """In NumPy, where the file holds the trained weights."""
    holds_weights = isinstance(source, Model) or source.format.holds_weights
    if holds_weights and _describe(source, options).is_plain:
        try:
            return InNumPy(load_model(source, options))
        except ChangedGraph:
            pass
    return as_consumer_would(source, options)
