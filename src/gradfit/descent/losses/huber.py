"""Huber's loss (1964), under which no outlier pulls harder than a residual of δ."""

import math
from dataclasses import dataclass

import numpy as np

from ..vectors import Number
from .loss import Loss


@dataclass(frozen=True)
class Huber(Loss):
    """ρ(r) = r²/2 for |r| ≤ δ, and δ(|r| − δ/2) beyond.

    >>> Huber(2.0).value(np.array([1.0, 5.0])).tolist()
    [0.5, 8.0]
    """

    name = "huber"
    error_name = "mean absolute error"  # δ differs from fold to fold, so the loss itself would not compare

    huber_delta: float = math.inf

    def value(self, r: Number) -> Number:
        clipped = self.derivative(r)
        return clipped * (r - clipped / 2)

    def derivative(self, r: Number) -> Number:
        return np.minimum(np.maximum(r, -self.huber_delta), self.huber_delta)

    def curvature(self, r: Number) -> Number:
        return 1.0 * (np.abs(r) <= self.huber_delta)

    def error(self, r: Number) -> Number:
        return np.abs(r)

    def conjugate(self, slope: Number) -> Number:
        """ρ*(u), the most that u·r − ρ(r) can be, for a slope u that the loss has."""
        return slope * slope / 2
