"""Anchors fitted to a dataset: k-means on 1 - IoU of the boxes as the network sees them."""

import numpy as np
from numpy.typing import NDArray

from ..darknet.layers import Anchors
from ..detection.boxes import size_iou
from ..detection.placement import place
from ..support.errors import InputError
from ..support.size import Size
from .record import Dataset

Sizes = NDArray[np.float32]  # [n, 2]: widths and heights in network pixels

MOST_ANCHORS = 100
_STARTS = 10
_MOST_ROUNDS = 100
# More boxes than this add time and no better fit.
_MOST_BOXES = 20_000


def box_sizes(dataset: Dataset, network: Size, resize: str = "letterbox") -> Sizes:
    """Crowd regions are left out: they are not objects."""
    images = dataset.images
    pictures = np.array([image.size for image in images], np.int64)
    scales = np.broadcast_to(place(pictures, network, resize).extent, pictures.shape) / pictures
    boxes = np.concatenate([image.boxes for image in images])
    scales = np.repeat(scales, [len(image.boxes) for image in images], axis=0)
    sizes = ((boxes[:, 2:] - boxes[:, :2]) * scales).astype(np.float32)
    return sizes[~np.concatenate([image.crowd for image in images])]


def overlaps(sizes: Sizes, anchors: Anchors | Sizes) -> NDArray[np.float32]:
    """[anchors, boxes]: the IoU of each pair, with their centres together."""
    return size_iou(np.asarray(anchors, np.float32)[:, None], np.asfortranarray(sizes))


def mean_best_iou(sizes: Sizes, anchors: Anchors | Sizes) -> float:
    return float(overlaps(sizes, anchors).max(axis=0).mean(dtype=np.float64))


def fit_anchors(sizes: Sizes, count: int = 9, seed: int = 0) -> Anchors:
    """Return whole-pixel anchors by rising area: the best of several seeded starts."""
    rng = np.random.default_rng(seed)
    if len(sizes) > _MOST_BOXES:
        sizes = rng.choice(sizes, _MOST_BOXES, replace=False)
    distinct = len(np.unique(_whole_pixels(sizes), axis=0))
    if distinct < count:
        raise InputError(
            f"{count} anchors need boxes of at least {count} different sizes, and the data has "
            f"{distinct}; ask for fewer anchors or label more images"
        )
    fits = (_whole_pixels(_k_means(sizes, _spread(sizes, count, rng))) for _ in range(_STARTS))
    best = max(fits, key=lambda anchors: mean_best_iou(sizes, anchors))
    pairs = ((width, height) for width, height in best.tolist())
    return tuple(sorted(pairs, key=lambda pair: (pair[0] * pair[1], pair)))


def _whole_pixels(sizes: Sizes) -> Sizes:
    return np.maximum(sizes.round(), 1)


def _spread(sizes: Sizes, count: int, rng: np.random.Generator) -> Sizes:
    """k-means++: each new centre is drawn far from those before it."""
    centres = sizes[[rng.integers(len(sizes))]]
    distance = np.ones(len(sizes))
    while len(centres) < count:
        distance = np.minimum(distance, 1 - overlaps(sizes, centres[-1:])[0])
        odds = distance**2 + 1e-12
        centres = np.vstack([centres, sizes[rng.choice(len(sizes), p=odds / odds.sum())]])
    return centres


def _k_means(sizes: Sizes, centres: Sizes) -> Sizes:
    """Centres are geometric means, because IoU depends on ratios."""
    logs, count = np.log(sizes.T, dtype=np.float64), len(centres)
    previous = np.full(len(sizes), -1)
    for _ in range(_MOST_ROUNDS):
        nearest = overlaps(sizes, centres).argmax(axis=0)
        if np.array_equal(nearest, previous):
            break
        members = np.bincount(nearest, minlength=count)[:, None]
        sums = np.stack([np.bincount(nearest, side, count) for side in logs], axis=1)
        means = np.exp(sums / np.maximum(members, 1)).astype(np.float32)
        centres, previous = np.where(members > 0, means, centres), nearest
    return centres
