"""The tails of the t and F distributions. SciPy is imported only when a test or an interval is wanted.

Degrees of freedom of None stand for infinitely many, which make t a normal z, and F a χ² over its own degrees.
"""

import numpy as np

from gradfit.arrays import Number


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
