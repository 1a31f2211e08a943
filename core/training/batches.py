"""A run's batches. Each follows from the seed and its number alone, so a run can start anywhere."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..darknet.network import Network
from ..datasets.record import LabelledImage
from ..detection.placement import place
from ..models.description import Description
from ..support.size import Size
from .augment import Example, augment
from .cluster import ALONE, Cluster
from .recipe import Recipe

_STEPS_AT_ONE_SIZE = 10
_MOST_MAGNIFICATION = 1.4
_ORDER, _SIZE, _PICTURE = range(3)  # independent streams of one seed


class Batch(NamedTuple):
    pixels: NDArray[np.uint8]  # [batch, height, width, 3]
    boxes: NDArray[np.float32]  # [batch, n, 4], padded with zeros
    classes: NDArray[np.int32]  # [batch, n], padded with -1


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(count)


def _size_step(network: Network) -> int:
    """Sides that are multiples of this halve evenly all the way down."""
    widths = [shape.width for shape in network.shapes if shape[:2] != (1, 1)]
    return int(2 ** round(math.log2(network.size.width / min(widths, default=1))))


class Batches:
    """One worker's share of every batch."""

    def __init__(
        self,
        images: Sequence[LabelledImage],
        description: Description,
        recipe: Recipe,
        cluster: Cluster = ALONE,
    ) -> None:
        self._images, self._description, self._recipe = images, description, recipe
        each = recipe.batch // cluster.workers
        self._share = range(cluster.rank * each, (cluster.rank + 1) * each)
        # Grey borders teach nothing, so the canvas is only as large as most pictures need.
        sizes = np.array([image.size for image in images], np.int64)
        extents = place(sizes, description.network.size, description.resize).extent
        self._extent = np.quantile(np.broadcast_to(extents, sizes.shape), 0.8, axis=0)
        self._size_step = _size_step(description.network)

    def canvas(self, magnify: float = 1.0) -> Size:
        cells = np.ceil(self._extent * magnify / self._size_step - 0.25).clip(min=2)
        return Size(*(cells.astype(int) * self._size_step).tolist())

    @property
    def has_one_canvas(self) -> bool:
        is_whole = self.canvas() == self._description.network.size
        return not self._recipe.augmentation.multi_scale and (
            is_whole or not self._recipe.plain_steps
        )

    def examples(self, number: int) -> list[Example]:
        recipe, images, magnify = self._recipe, self._images, 1.0
        is_plain = number // recipe.accumulate >= recipe.steps - recipe.plain_steps
        settings = recipe.augmentation.flips_only() if is_plain else recipe.augmentation
        if settings.multi_scale:
            period = number // recipe.accumulate // _STEPS_AT_ONE_SIZE
            rng = np.random.default_rng([recipe.seed, _SIZE, period])
            magnify = _MOST_MAGNIFICATION ** rng.uniform(-1, 1)
        canvas = self._description.network.size if is_plain else self.canvas(magnify)
        examples = []
        for position in self._share:
            epoch, index = divmod(number * recipe.batch + position, len(images))
            image = images[_shuffled(len(images), recipe.seed, epoch)[index]]
            rng = np.random.default_rng([recipe.seed, _PICTURE, epoch, index])
            examples.append(
                augment(image, images, self._description, canvas, magnify, settings, rng)
            )
        return examples

    def __getitem__(self, number: int) -> Batch:
        examples = self.examples(number)
        most = max(len(example.boxes) for example in examples)
        boxes = np.zeros((len(examples), most, 4), np.float32)
        classes = np.full((len(examples), most), -1, np.int32)
        for row, example in enumerate(examples):
            boxes[row, : len(example.boxes)] = example.boxes
            classes[row, : len(example.boxes)] = example.classes
        return Batch(
            np.stack([np.asarray(example.picture) for example in examples]), boxes, classes
        )
