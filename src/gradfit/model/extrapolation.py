"""Telling when a row lies far outside the training data: beyond a numeric term's range by more than that range."""

import numpy as np

from gradfit.arrays import Floats, Mask, Matrix
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments
from gradfit.terms.plan import Plan

_FOLDED_ROWS = 64
_SHORT_ROW = 24
_CACHED_CELLS = 2**16


def _numeric_terms(plan: Plan, x: Matrix) -> Floats:
    x = x if len(plan.numeric_places) == x.shape[1] else x[:, plan.numeric_places]
    return x if isinstance(x, np.ndarray) else x.toarray()


def _extremes(x: Floats) -> tuple[Floats, Floats]:
    if len(x) < _FOLDED_ROWS**2 or not x.flags.c_contiguous:
        x = np.asfortranarray(x) if x.shape[1] < _SHORT_ROW and len(x) < _FOLDED_ROWS**2 else x
        return x.min(axis=0), x.max(axis=0)
    # NumPy is several times faster on long rows, so many are laid end to end.
    long = x[: len(x) - len(x) % _FOLDED_ROWS].reshape(-1, _FOLDED_ROWS * x.shape[1])
    low, high, step = long[0].copy(), long[0].copy(), max(16, _CACHED_CELLS // long.shape[1])
    for piece in (long[start : start + step] for start in range(0, len(long), step)):
        np.minimum(low, piece.min(axis=0), out=low)
        np.maximum(high, piece.max(axis=0), out=high)
    return _extremes(np.concatenate([low, high, x[-_FOLDED_ROWS:].ravel()]).reshape(-1, x.shape[1]))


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
    if len(terms) > _FOLDED_ROWS:
        # For columns of one scale, the extremes of the whole matrix settle it, and they are quicker to find.
        floor, ceiling = reach[0].max(), reach[1].min()
        if terms.flags.c_contiguous and all(
            floor <= rows.min() and rows.max() <= ceiling for rows in (terms[:8], terms)
        ):
            return None
        low, high = _extremes(terms)
        if (low >= reach[0]).all() and (high <= reach[1]).all():
            return None
    far = (terms < reach[0]) | (terms > reach[1])
    return far if far.any() else None
