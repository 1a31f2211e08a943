"""The array types that packages hand to each other."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
