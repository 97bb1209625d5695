"""The mathematics of t and F tests. SciPy is imported only when a test or an interval is wanted.

Degrees of freedom of None stand for infinitely many, which make t a normal z, and F a χ² over its own degrees.
"""

import numpy as np

from gradfit.arrays import Floats, Number, length
from gradfit.passes.summary import stack_roots

_SINGULAR = 1e-11
_ROUNDING = 1e-13


def f_tail(f: float, first: float, second: float | None) -> float:
    """P(F > f) with these degrees of freedom."""
    from scipy.special import chdtrc, fdtrc

    return float(chdtrc(first, first * f) if second is None else fdtrc(first, second, f))


def t_tail(t: Number, freedom: float | None) -> Number:
    """P(|T| > |t|)."""
    from scipy.special import ndtr, stdtr

    return 2 * (ndtr(-np.abs(t)) if freedom is None else stdtr(freedom, -np.abs(t)))


def t_critical(tail: float, freedom: float | None) -> float:
    """The t with P(|T| > t) = `tail`."""
    from scipy.special import ndtri, stdtrit

    return -float(ndtri(tail / 2) if freedom is None else stdtrit(freedom, tail / 2))


def errors_of(combinations: Floats, root: Floats) -> Floats:
    """The standard error of each row's combination of the coefficients. 0 if it is only what rounding left over."""
    spread = combinations.dot(root)
    errors = np.sqrt(np.vecdot(spread, spread))
    return np.asarray(errors * (errors > _ROUNDING * np.abs(combinations).dot(np.sqrt(np.vecdot(root, root)))))


def wald(estimates: Floats, root: Floats, last: int | None = None) -> float | None:
    """F for the hypothesis that all the estimates are zero, if their covariance is root @ rootᵀ.

    With `last`, it is for that many of them, given that those before are zero.
    None if the covariance is singular, as it is with more estimates than clusters.
    """
    largest = np.abs(root).max(axis=1, initial=0.0)
    if len(estimates) > root.shape[1] or not largest.all():
        return None
    triangle = stack_roots((root / largest[:, None]).T)
    if np.abs(triangle.diagonal()).min() < _SINGULAR:
        return None
    tested = last or len(estimates)
    return length(np.linalg.solve(triangle.T, estimates / largest)[-tested:]) ** 2 / tested
