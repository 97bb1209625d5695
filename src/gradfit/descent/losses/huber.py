"""Huber's loss (1964), under which no outlier pulls harder than a residual of δ."""

import math
from dataclasses import dataclass

import numpy as np

from ..vectors import Number
from .loss import ResidualLoss


@dataclass(frozen=True)
class Huber(ResidualLoss):
    """ρ(r) = r²/2 for |r| ≤ δ, and δ(|r| − δ/2) beyond.

    >>> Huber(2.0).value(np.array([1.0, 5.0])).tolist()
    [0.5, 8.0]
    """

    name = "huber"
    error_name = "mean absolute error"  # δ differs from fold to fold, so the loss itself would not compare

    huber_delta: float = math.inf

    def value(self, eta: Number, y: Number = 0.0) -> Number:
        clipped = self.derivative(eta, y)
        return clipped * (eta - y - clipped / 2)

    def derivative(self, eta: Number, y: Number = 0.0) -> Number:
        return np.minimum(np.maximum(eta - y, -self.huber_delta), self.huber_delta)

    def curvature(self, eta: Number, y: Number = 0.0) -> Number:
        return 1.0 * (np.abs(eta - y) <= self.huber_delta)

    def error(self, eta: Number, y: Number = 0.0) -> Number:
        return np.abs(eta - y)

    def conjugate(self, slope: Number) -> Number:
        """ρ*(u), the most that u·r − ρ(r) can be, for a slope u that the loss has."""
        return slope * slope / 2
