"""Any batch on a network that takes one picture."""

from collections.abc import Callable

import numpy as np

from ..support.arrays import Floats


def picture_by_picture(run: Callable[[Floats], list[Floats]], batch: Floats) -> list[Floats]:
    if len(batch) == 1:
        return run(batch)
    results = [run(picture[None]) for picture in batch]
    return [np.concatenate(maps) for maps in zip(*results, strict=True)]
