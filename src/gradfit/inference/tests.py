"""t and F tests, and confidence intervals."""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats
from gradfit.inference.figures import Inference
from gradfit.inference.tails import f_tail, t_critical, t_tail


@dataclass(frozen=True)
class Tests:
    """For each parameter, intercept first. NaN stands for a figure that is withheld."""

    t: Floats
    p: Floats
    lower: Floats
    upper: Floats
    f_p: float | None


def critical_value(inference: Inference, confidence: float) -> float:
    return t_critical(1 - confidence, inference.test_df)


def tests_of(values: Floats, inference: Inference) -> Tests:
    errors = inference.std_errors
    t = values / np.where(errors > 0, errors, np.nan)
    reach = critical_value(inference, inference.confidence) * errors
    f = inference.f_statistic
    f_p = None if f is None else f_tail(f, inference.model_df, inference.test_df)
    return Tests(t, t_tail(t, inference.test_df), values - reach, values + reach, f_p)
