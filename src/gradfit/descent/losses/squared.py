"""Least squares."""

from dataclasses import dataclass

from ..vectors import Number
from .loss import Loss


@dataclass(frozen=True)
class Squared(Loss):
    """ρ(r) = r²/2"""

    name = "squared"
    quadratic = True
    error_name = "mean squared error"

    def value(self, r: Number) -> Number:
        return r * r / 2

    def derivative(self, r: Number) -> Number:
        return r

    def curvature(self, r: Number) -> Number:
        return 0 * r + 1.0

    def error(self, r: Number) -> Number:
        return r * r
