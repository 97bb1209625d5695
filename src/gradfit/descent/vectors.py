"""Names for the kinds of array that descent works on."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indexes: TypeAlias = NDArray[np.int64]
Number: TypeAlias = Any  # a float or an array of them: the same lines serve whole arrays, and compile for one element

UNIT = 2.0**-53  # the unit roundoff: the largest relative error of one float64 operation


def length(vector: Floats) -> float:
    """The Euclidean norm."""
    return math.sqrt(vector.dot(vector))
