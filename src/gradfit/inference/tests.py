"""t and F tests, and confidence intervals."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, length
from gradfit.inference.figures import Inference
from gradfit.inference.tails import f_tail, t_critical, t_tail
from gradfit.passes.summary import stack_roots

_SINGULAR = 1e-11
_ROUNDING = 1e-13


class Tests(Struct, frozen=True):
    """For each parameter, intercept first. NaN stands for a figure that is withheld."""

    t: Floats
    p: Floats
    lower: Floats
    upper: Floats
    f_p: float | None


def critical_value(inference: Inference, confidence: float) -> float:
    return t_critical(1 - confidence, inference.test_df)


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


def tests_of(values: Floats, inference: Inference) -> Tests:
    errors = inference.std_errors
    t = values / np.where(errors > 0, errors, np.nan)
    reach = critical_value(inference, inference.confidence) * errors
    f = inference.f_statistic
    f_p = None if f is None else f_tail(f, inference.model_df, inference.test_df)
    return Tests(t, t_tail(t, inference.test_df), values - reach, values + reach, f_p)
