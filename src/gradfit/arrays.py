"""Names for the kinds of array that gradfit passes around."""

import math
import sys
from typing import Any, TypeAlias

import numpy as np

from gradfit.descent.vectors import UNIT, Floats, Indexes, Mask, Number, length

__all__ = [
    "UNIT",
    "Floats",
    "Indexes",
    "Mask",
    "Matrix",
    "Number",
    "as_json",
    "finite",
    "is_sparse",
    "length",
    "sparse_view",
]

Matrix: TypeAlias = Any  # a NumPy array or a SciPy CSR array, with a row for each observation


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def as_json(value: Any) -> Any:
    """Plain lists, dicts and numbers, with None for a number that is not finite."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return list(map(as_json, value))
    return finite(value) if isinstance(value, float) else value


def is_sparse(value: object) -> bool:
    if type(value) is np.ndarray:
        return False
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def sparse_view(values: Floats, columns: Indexes, starts: Indexes, width: int) -> Matrix:
    """A CSR array of these very entries. SciPy's constructor copies any that are a small part of a larger array."""
    from scipy.sparse import csr_array

    view = csr_array((len(starts) - 1, width), dtype=values.dtype)
    view.data, view.indices, view.indptr = values, columns, starts
    return view
