"""Names for the kinds of array that gradfit passes around."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indexes: TypeAlias = NDArray[np.int64]
Matrix: TypeAlias = Any  # a NumPy array or a SciPy CSR array, with a row for each observation

UNIT = 2.0**-53  # the largest relative error of one float64 operation


def is_sparse(value: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def length(vector: Floats) -> float:
    """The Euclidean norm."""
    return float(np.sqrt(vector @ vector))
