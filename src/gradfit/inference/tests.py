"""The mathematics of t and F tests. SciPy is imported only when a test or an interval is wanted.

Degrees of freedom of None stand for infinitely many, which make t a normal z, and F a χ² over its own degrees.
"""

from collections.abc import Iterable

import numpy as np

from gradfit.arrays import Floats, Number, length
from gradfit.passes.summary import stack_roots

_SINGULAR = 1e-11
_ROUNDING = 1e-13
_HALF_THE_DIGITS = 1e-7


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


def _leak(root: Floats) -> float:
    """What rounding leaves of a combination in which a robust covariance is zero, as a share of its parts.

    Such a direction is known to about half the digits. Nearly collinear columns cancel too, but no further than the
    root's condition allows.
    """
    if (used := root.any(axis=0)).all() or not used.any():
        return 0.0
    values = np.linalg.svd(root[:, used], compute_uv=False)
    return min(_HALF_THE_DIGITS, 0.01 * float(values.min() / values.max()))


def errors_of(combinations: Floats, root: Floats) -> Floats:
    """The standard error of each row's combination of the coefficients. 0 if it is only what rounding left over."""
    return errors_in_runs([combinations], root)


def errors_in_runs(runs: Iterable[Floats], root: Floats) -> Floats:
    """The same for combinations that come a few rows at a time. What concerns the root alone is worked out once."""
    sizes = np.sqrt(np.vecdot(root, root))
    found = []
    for combinations in runs:
        spread = combinations.dot(root)
        found.append([np.sqrt(np.vecdot(spread, spread)), np.abs(combinations).dot(sizes)])
    errors, parts = np.concatenate(found, axis=1)
    errors *= errors > _ROUNDING * parts
    if np.count_nonzero(errors[errors < _HALF_THE_DIGITS * parts]):
        errors *= errors > _leak(root) * parts
    return np.asarray(errors)


def wald(estimates: Floats, own: Floats, root: Floats, last: int | None = None) -> float | None:
    """F for the hypothesis that all the estimates are zero. Their covariance is own @ ownᵀ, from the rows of `root`.

    With `last`, it is for that many of them, given that those before are zero.
    None if the covariance is singular, as it is with more estimates than clusters.
    """
    largest = np.abs(own).max(axis=1, initial=0.0)
    if len(estimates) > np.count_nonzero(own.any(axis=0)) or not largest.all():
        return None
    triangle = stack_roots((own / largest[:, None]).T)
    if np.abs(triangle.diagonal()).min() < _SINGULAR:
        return None
    if not root.any(axis=0).all():
        least = np.linalg.svd(triangle, compute_uv=False).min()
        if least < _HALF_THE_DIGITS and least < _leak(root):
            return None
    tested = last or len(estimates)
    return length(np.linalg.solve(triangle.T, estimates / largest)[-tested:]) ** 2 / tested
