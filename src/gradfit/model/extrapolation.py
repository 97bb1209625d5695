"""Telling when a row lies far outside the training data: beyond a numeric term's range by more than that range."""

import numpy as np

from gradfit.arrays import Floats, Mask, Matrix, is_sparse
from gradfit.passes.extremes import column_extremes
from gradfit.terms.matrix import dense
from gradfit.terms.plan import Plan

_OUTWARD = np.array([[-1.0], [1.0]])
_FEW_ROWS = 64


def _numeric_terms(plan: Plan, x: Matrix) -> Matrix:
    return x if len(plan.numeric_places) == x.shape[1] else x[:, plan.numeric_places]


def extremes_of(plan: Plan, x: Matrix) -> Floats | None:
    """The rows (lowest, highest) of the numeric terms."""
    if not plan.numeric_places:
        return None
    x = _numeric_terms(plan, x)
    return np.vstack([dense(x.min(0)), dense(x.max(0))] if is_sparse(x) else column_extremes(x), dtype=float)


def reach_of(extremes: Floats) -> Floats:
    """The rows (lowest, highest) of the values that are not far outside. Groups may have an axis in front."""
    margin = np.diff(extremes, axis=-2)
    step = np.ldexp(0.25, np.frexp(margin)[1]) * _OUTWARD  # rounded outward, the ends give away no training cell
    return np.asarray(np.ceil((extremes + margin * _OUTWARD) / step) * step)


def outside(plan: Plan, reach: Floats | None, x: Matrix) -> Mask | None:
    """For each row and each numeric term, whether it is far outside. None if none is. Each row may have its reach."""
    if reach is None or is_sparse(x):
        return None
    terms = _numeric_terms(plan, x)
    if len(terms) > _FEW_ROWS and reach.ndim == 2:
        low, high = column_extremes(terms)
        if (low >= reach[0]).all() and (high <= reach[1]).all():
            return None
    far = (terms < reach[..., 0, :]) | (terms > reach[..., 1, :])
    return far if far.any() else None
