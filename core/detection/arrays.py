"""The few array functions that box arithmetic needs, so that it is written once.

Code that takes `ops` runs on NumPy arrays with `NUMPY`, and builds a graph with
`heads.arrays.TENSORFLOW`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any  # a NumPy array or a TensorFlow tensor


@dataclass(frozen=True)
class ArrayOps:
    exp: Callable[[Array], Array]
    sigmoid: Callable[[Array], Array]
    softmax: Callable[[Array], Array]  # along the last axis
    minimum: Callable[[Array, Array], Array]
    maximum: Callable[[Array, Array], Array]
    join: Callable[[list[Array]], Array]  # along the last axis
    to_float: Callable[[Array], Array]


def _sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(np.minimum(-logits, 80)))  # float32 overflows past e^88


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


NUMPY = ArrayOps(
    exp=np.exp,
    sigmoid=_sigmoid,
    softmax=_softmax,
    minimum=np.minimum,
    maximum=np.maximum,
    join=lambda parts: np.concatenate(parts, axis=-1),
    to_float=lambda values: np.asarray(values, np.float32),
)
