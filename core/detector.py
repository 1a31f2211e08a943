"""Pictures in, detections out, on whichever runtime fits the model and the job."""

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from PIL import Image

from .datasets.classes import choose_classes
from .detection.placement import trimmed_size
from .detection.postprocess import DEFAULT_IOU, DEFAULT_SCORE, find_objects
from .detection.resize import network_input
from .detection.result import Detections
from .media.images import ImageSource, Pixels, is_one_picture, load_pixels
from .models.description import Description
from .models.loading import ModelSource, describe_model, find_model
from .models.model import ModelKeywords, ModelOptions
from .runtimes.table import open_runtime, refuse_forked
from .support.errors import InputError
from .support.parallel import ordered_map, usable_cores
from .support.size import Size

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_MODEL = "yolov3"
AUTO_SIZE = "auto"
_MOST_STREAM_WORKERS = 4


class DetectorKeywords(ModelKeywords, total=False):
    """What functions that make a `Detector` of their own pass on to it."""

    score: float
    iou: float
    classes: str | int | Iterable[str | int] | None
    one_class_per_box: bool
    runtime: str | None
    threads: int | None
    tune: bool


def require_fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise InputError(f"{name} is {value}; expected a number from 0 to 1")
    return float(value)


def describe_for_detector(model: ModelSource, options: ModelOptions) -> Description:
    """As `describe_model`, where the size may also be "auto". That keeps the model's own here."""
    if options.size != AUTO_SIZE:
        return describe_model(model, **options._asdict())
    description = describe_model(model, **options._replace(size=None)._asdict())
    if description.resize != "letterbox":
        raise InputError(
            "--size auto trims a letterbox, and this model stretches; give a size such as 416x256, "
            "or add --resize letterbox"
        )
    size, stride = description.network.size, description.network.stride
    if any(side % stride for side in size):
        raise InputError(f"--size auto needs a model whose sides divide by {stride}, not {size}")
    return description


def _is_array(image: object) -> bool:
    return hasattr(image, "__array__") and not isinstance(image, Image.Image)


class Detector:
    """Runs one model. Several threads may share it.

    `model` is a .pb, a checkpoint, a training run, a .weights file, an exported model or an
    official model's name. Most keywords mean what the flags of `yolov3 detect` do. `bgr` says that
    arrays are in OpenCV's order. `pictures`, the length of a job, helps to choose the runtime.
    """

    def __init__(
        self,
        model: ModelSource = DEFAULT_MODEL,
        *,
        score: float = DEFAULT_SCORE,
        iou: float = DEFAULT_IOU,
        classes: str | int | Iterable[str | int] | None = None,
        one_class_per_box: bool = False,
        bgr: bool = False,
        runtime: str | None = None,
        threads: int | None = None,
        tune: bool = True,
        pictures: float | None = None,
        **options: "Unpack[ModelKeywords]",
    ) -> None:
        self.score, self.iou = require_fraction("score", score), require_fraction("iou", iou)
        if threads is not None and threads < 1:
            raise InputError(f"threads is {threads}; expected a whole number from 1 up")
        source, given = find_model(model), ModelOptions(**options)
        self.description = describe_for_detector(source, given)
        self.trims = given.size == AUTO_SIZE
        given = given._replace(size=None) if self.trims else given
        self._at_size: dict[Size, Description] = {}
        self.class_ids = None if classes is None else choose_classes(classes, self.names)
        self._one_class_per_box, self._bgr = one_class_per_box, bgr
        self.runtime = open_runtime(
            source, given, self.description, runtime, threads, tune, pictures, self.trims
        )
        # Two keep the network busy. With many cores, decoding the pictures needs more.
        self.workers = min(max(2, (threads or usable_cores()) // 2), _MOST_STREAM_WORKERS)

    @property
    def names(self) -> tuple[str, ...]:
        return self.description.names

    def __repr__(self) -> str:
        fit = f"{self.description.network.size}, {self.description.resize}"
        return f"<Detector of {len(self.names)} classes, {fit}, in {self.runtime.name}>"

    def detect(
        self, image: ImageSource, *, score: float | None = None, iou: float | None = None
    ) -> Detections:
        """Find the objects in a picture: a path, bytes, an open file, a PIL image or an array."""
        score = self.score if score is None else require_fraction("score", score)
        iou = self.iou if iou is None else require_fraction("iou", iou)
        return self._find(self._pixels(image), score, iou)

    def _pixels(self, image: ImageSource) -> Pixels:
        pixels = load_pixels(image)
        return pixels[..., ::-1] if self._bgr and _is_array(image) else pixels

    def description_for(self, pixels: Pixels) -> Description:
        """The model as it runs on this picture, which differs only with `size="auto"`."""
        if not self.trims:
            return self.description
        network = self.description.network
        size = trimmed_size(Size(*pixels.shape[1::-1]), network.size, network.stride)
        if size not in self._at_size:
            self._at_size[size] = ModelOptions(size=size).apply(self.description)
        return self._at_size[size]

    def _find(self, pixels: Pixels, score: float, iou: float) -> Detections:
        refuse_forked(self.runtime.name)
        description = self.description_for(pixels)
        network = description.network
        canvas, placement = network_input(
            pixels, network.size, description.resize, network.channels
        )
        maps = [values[0] for values in self.runtime.run(canvas[None])]
        return find_objects(
            maps, description, placement, score, iou, self.class_ids, self._one_class_per_box
        )

    def _snapshot(self, image: ImageSource) -> ImageSource:
        """A source may refill one array, image or file, while the last picture is still in use."""
        if isinstance(image, str | os.PathLike | bytes):
            return image
        pixels = self._pixels(image)
        is_frozen = pixels.base is None and not pixels.flags.writeable
        return pixels.copy() if _is_array(image) and not is_frozen else pixels

    def stream(self, images: Iterable[ImageSource]) -> Iterator[Detections]:
        """Yield each picture's detections in order, as soon as they are ready.

        Another thread iterates over `images`, and takes a picture only when work on it can start.
        """
        if is_one_picture(images):
            raise InputError(
                f"got one {type(images).__name__}; expected an iterable of pictures, such as a "
                "list of paths. For one picture, call detect"
            )

        def find(snapshot: ImageSource) -> Detections:
            return self._find(load_pixels(snapshot), self.score, self.iou)

        return ordered_map(find, map(self._snapshot, images), self.workers)

    def close(self) -> None:
        self.runtime.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
