"""The tails of the t and F distributions. SciPy is imported only when a test or an interval is wanted."""

import numpy as np

from gradfit.arrays import Number


def f_tail(f: float, first: float, second: float) -> float:
    """P(F > f) with these degrees of freedom."""
    from scipy.special import fdtrc

    return float(fdtrc(first, second, f))


def t_tail(t: Number, freedom: float) -> Number:
    """P(|T| > |t|)."""
    from scipy.special import stdtr

    return 2 * stdtr(freedom, -np.abs(t))


def t_critical(tail: float, freedom: float) -> float:
    """The t with P(|T| > t) = `tail`."""
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, tail / 2))
