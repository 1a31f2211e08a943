"""Pictures in, detections out, on whichever runtime fits the model's file."""

import os
from collections.abc import Iterable, Iterator

import numpy as np

from .darknet.text import AnchorSource
from .detection.postprocess import DEFAULT_IOU, DEFAULT_SCORE, find_objects
from .detection.resize import network_input
from .detection.result import Detections
from .media.images import ImageSource, load_pixels
from .models.locate import locate
from .models.model import Model, ModelOptions
from .runtimes import open_runtime
from .support.errors import InputError
from .support.files import PathName
from .support.parallel import ordered_map, usable_cores
from .support.size import Size

DEFAULT_MODEL = "yolov3"
_MOST_STREAM_WORKERS = 4


def _threshold(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise InputError(f"{name} is {value}; expected a number from 0 to 1")
    return float(value)


def _snapshot(image: ImageSource) -> ImageSource:
    """A source may refill one array or image for every frame, while the last is still in use."""
    if isinstance(image, str | os.PathLike):
        return image
    pixels = load_pixels(image)
    is_frozen = pixels.base is None and not pixels.flags.writeable
    return pixels.copy() if isinstance(image, np.ndarray) and not is_frozen else pixels


class Detector:
    """Runs one model. Several threads may share it.

    `model` is a .pb, a checkpoint, a training run, a .weights file, an exported model or an
    official model's name. The keywords mean what the flags of `yolov3 detect` do.
    """

    def __init__(
        self,
        model: PathName | Model = DEFAULT_MODEL,
        *,
        score: float = DEFAULT_SCORE,
        iou: float = DEFAULT_IOU,
        runtime: str | None = None,
        threads: int | None = None,
        tune: bool = True,
        cfg: PathName | None = None,
        names: PathName | None = None,
        anchors: AnchorSource | None = None,
        size: Size | int | str | None = None,
        resize: str | None = None,
    ) -> None:
        self.score, self.iou = _threshold("score", score), _threshold("iou", iou)
        if threads is not None and threads < 1:
            raise InputError(f"threads is {threads}; expected a whole number from 1 up")
        source = model if isinstance(model, Model) else locate(model)
        options = ModelOptions(cfg, names, anchors, size, resize)
        self.runtime, self.description = open_runtime(source, options, runtime, threads, tune)
        self.description.require_picture_input()
        self._closed = False
        # Two keep the network busy. With many cores, decoding the pictures needs more.
        self._stream_workers = min(max(2, (threads or usable_cores()) // 2), _MOST_STREAM_WORKERS)

    @property
    def names(self) -> tuple[str, ...]:
        return self.description.names

    def detect(
        self, image: ImageSource, *, score: float | None = None, iou: float | None = None
    ) -> Detections:
        """Find the objects in a file, a PIL image or an RGB array."""
        if self._closed:
            raise InputError("this Detector has been closed; make a new one")
        score = self.score if score is None else _threshold("score", score)
        iou = self.iou if iou is None else _threshold("iou", iou)
        description, network = self.description, self.description.network
        canvas, placement = network_input(
            load_pixels(image), network.size, description.resize, network.channels
        )
        feature_maps = [maps[0] for maps in self.runtime.run(canvas[None])]
        return find_objects(feature_maps, description, placement, score, iou)

    def stream(self, images: Iterable[ImageSource]) -> Iterator[Detections]:
        """Yield each picture's detections in order, as soon as they are ready.

        Another thread iterates over `images`, and takes a picture only when work on it can start.
        """
        is_one_array = isinstance(images, np.ndarray) and images.ndim < 4
        if (
            is_one_array
            or isinstance(images, str | os.PathLike)
            or not isinstance(images, Iterable)
        ):
            raise InputError(
                f"got one {type(images).__name__}; expected an iterable of pictures, such as a "
                "list of paths. For one picture, call detect"
            )
        return ordered_map(self.detect, map(_snapshot, images), self._stream_workers)

    def close(self) -> None:
        self._closed = True
        self.runtime.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
