"""The lowest and the highest value of each column."""

import numpy as np

from gradfit.arrays import Floats, Matrix
from gradfit.passes.threads import CELLS_AT_ONCE
from gradfit.terms.matrix import Coded

_SHORT_ROW, _LONG_ROW = 24, 1024


def column_extremes(x: Floats) -> tuple[Floats, Floats]:
    """NaN aside."""
    width = x.shape[1]
    fold = _LONG_ROW // max(width, 1)
    if x.flags.c_contiguous and width > 1 < fold < len(x) // 12:
        # NumPy is several times faster on long rows, so many are laid end to end.
        long = x[: len(x) - len(x) % fold].reshape(-1, fold * width)
        x = np.concatenate([np.fmin.reduce(long), np.fmax.reduce(long), x[-fold:].ravel()]).reshape(-1, width)
    if width < _SHORT_ROW and x.strides[0] > x.strides[1]:
        x = np.asfortranarray(x)
    return np.fmin.reduce(x), np.fmax.reduce(x)


def widen(extremes: Floats | None, x: Matrix) -> None:
    """Move the rows (lowest, highest), if they are wanted, out to the numeric columns of x."""
    if extremes is None:
        return
    numbers, places = (x.numbers, x.places) if isinstance(x, Coded) else (x, slice(None))
    for start in range(0, len(numbers), rows := 1 + CELLS_AT_ONCE // (1 + numbers.shape[1])):
        low, high = column_extremes(numbers[start : start + rows])
        extremes[0, places] = np.fmin(extremes[0, places], low)
        extremes[1, places] = np.fmax(extremes[1, places], high)


def widest(first: Floats | None, second: Floats | None) -> Floats | None:
    if first is None or second is None:
        return None
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])
