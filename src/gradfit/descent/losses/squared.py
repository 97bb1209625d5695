"""Least squares."""

from dataclasses import dataclass

from ..vectors import Number
from .loss import ResidualLoss


@dataclass(frozen=True)
class Squared(ResidualLoss):
    """ρ(r) = r²/2"""

    name = "squared"
    quadratic = True
    error_name = "mean squared error"

    def value(self, eta: Number, y: Number = 0.0) -> Number:
        return (eta - y) ** 2 / 2

    def derivative(self, eta: Number, y: Number = 0.0) -> Number:
        return eta - y

    def curvature(self, eta: Number, y: Number = 0.0) -> Number:
        return 0 * eta + 1.0

    def error(self, eta: Number, y: Number = 0.0) -> Number:
        return (eta - y) ** 2
