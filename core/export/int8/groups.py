"""Sets of numbers that have been tied together."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def group_labels(count: int, ties: Iterable[tuple[int, int]]) -> NDArray[np.intp]:
    """For each number below `count`, the least one that a chain of ties joins it to."""
    parents = list(range(count))

    def root(number: int) -> int:
        while parents[number] != number:
            parents[number] = parents[parents[number]]
            number = parents[number]
        return number

    for tie in ties:
        least, other = sorted(map(root, tie))
        parents[other] = least
    return np.array([root(number) for number in range(count)])
