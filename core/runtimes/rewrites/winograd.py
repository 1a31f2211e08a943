"""Winograd's minimal filtering for 3x3 kernels: its matrices, and when it pays.

For a tile of outputs `y` and the patch `d` that it sees, both flattened, with the kernel `g`:
`y = outputs @ ((kernel @ g) * (inputs @ d))`. See Lavin and Gray, arXiv:1509.09308.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ...darknet.network import Convolution
from ...support.arrays import Floats

# Where the polynomials are evaluated, beside infinity. These round less than 0, ±1, ±2.
_POINTS = {2: (0, 1, -1), 3: (0, 1, -1, 2), 4: (0, 1, -1, 0.5, -2)}

# Costs, in the time of one multiply-add of a direct convolution. Fitted to timed layers.
_PER_WEIGHT = 13  # fetching it from memory
_PER_VALUE = 35  # writing a transformed value and reading it back
_PER_VALUE_PAST_CACHE = 70
_CACHED_VALUES = 7_000_000
_MARGIN = 0.9  # a close call stays direct


class Transforms(NamedTuple):
    inputs: Floats  # [positions, positions], with (tile + 2)² positions
    kernel: Floats  # [positions, 9]
    outputs: Floats  # [tile², positions]


@cache
def transforms(tile: int) -> Transforms:
    """Toom-Cook's evaluation and interpolation matrices, squared for two dimensions."""

    def evaluation(terms: int) -> np.ndarray:
        powers = np.vander(np.array(_POINTS[tile], np.float64), terms, increasing=True)
        return np.vstack([powers, np.eye(terms)[-1]])

    matrices = (np.linalg.inv(evaluation(tile + 2)).T, evaluation(3), evaluation(tile).T)
    # Rounding makes the inverse's zeros exact.
    return Transforms(*(np.kron(m, m).round(12).astype(np.float32, order="C") for m in matrices))


def best_tile(conv: Convolution, overhead: float) -> int | None:
    """The cheapest tile side, or None if the layer is best left direct.

    `overhead` is what the runtime charges for starting the extra operations.
    """
    layer = conv.layer
    if (layer.size, layer.stride, layer.padding, layer.groups) != (3, 1, 1, 1):
        return None
    height, width, filters = conv.output
    channels = conv.kernel_shape[2]

    def cost(tile: int) -> float:
        tiles, positions = math.ceil(height / tile) * math.ceil(width / tile), (tile + 2) ** 2
        products = positions * channels * filters * (tiles + _PER_WEIGHT)
        transforming = tiles * positions * (positions * channels + tile**2 * filters)
        values = tiles * positions * (channels + filters)
        moving = values * (_PER_VALUE if values <= _CACHED_VALUES else _PER_VALUE_PAST_CACHE)
        return products + transforming + moving + overhead

    tile = min(_POINTS, key=cost)
    direct = 9 * channels * filters * (height * width + _PER_WEIGHT)
    return tile if cost(tile) < _MARGIN * direct else None
