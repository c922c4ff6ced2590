"""Names for the types of array."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]  # What models take and give.
Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]
