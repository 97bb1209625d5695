"""Telling when a row lies far outside the training data: beyond a numeric term's range by more than that range."""

import numpy as np

from gradfit.arrays import Floats, Mask, Matrix
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments
from gradfit.terms.plan import Plan

_FEW_ROWS = 64
_SHORT_ROW, _LONG_ROW = 24, 2048


def _numeric_terms(plan: Plan, x: Matrix) -> Floats:
    x = x if len(plan.numeric_places) == x.shape[1] else x[:, plan.numeric_places]
    return x if isinstance(x, np.ndarray) else x.toarray()


def _extremes(x: Floats) -> tuple[Floats, Floats]:
    """Of each column, NaN aside."""
    fold = _LONG_ROW // x.shape[1]
    if x.flags.c_contiguous and 1 < fold < len(x) // 12:
        # NumPy is several times faster on long rows, so many are laid end to end.
        long = x[: len(x) - len(x) % fold].reshape(-1, fold * x.shape[1])
        x = np.concatenate([np.fmin.reduce(long), np.fmax.reduce(long), x[-fold:].ravel()]).reshape(-1, x.shape[1])
    if x.shape[1] < _SHORT_ROW and x.strides[0] > x.strides[1]:
        x = np.asfortranarray(x)
    return np.fmin.reduce(x), np.fmax.reduce(x)


def reach_of(plan: Plan, moments: Moments, rows: Block | None) -> Floats | None:
    """The rows (lowest, highest) of the values that are not far outside. `rows` are all of them, or a sample."""
    if not plan.numeric_places or (rows is not None and rows.sparse and plan.plain):
        return None
    if rows is not None and len(rows) == moments.rows:
        low, high = _extremes(_numeric_terms(plan, rows.x))
        margin = high - low
    else:
        mean, spread = moments.mean_with()[plan.numeric_places], moments.spread[plan.numeric_places]
        low, high = (mean, mean) if rows is None else _extremes(_numeric_terms(plan, rows.x))
        # A range is at least two standard deviations, and no row is more than √n of them from the mean.
        missed = high - low < 2 * spread
        margin = np.where(missed, 3 * spread * np.sqrt(moments.rows), 10 * (high - low))
    step = np.ldexp(0.25, np.frexp(margin)[1])  # rounded outward, the ends give away no training cell
    return np.array([np.floor((low - margin) / step) * step, np.ceil((high + margin) / step) * step], dtype=float)


def outside(plan: Plan, reach: Floats | None, x: Matrix) -> Mask | None:
    """For each row and each numeric term, whether it is far outside. None if none is."""
    if reach is None or (plan.plain and not isinstance(x, np.ndarray)):
        return None
    terms = _numeric_terms(plan, x)
    if len(terms) > _FEW_ROWS:
        low, high = _extremes(terms)
        if (low >= reach[0]).all() and (high <= reach[1]).all():
            return None
    far = (terms < reach[0]) | (terms > reach[1])
    return far if far.any() else None
