"""The quantile loss (Koenker and Bassett, 1978), whose fit has the share τ of the targets below it."""

from dataclasses import dataclass

import numpy as np

from ..vectors import Number
from .loss import Loss


@dataclass(frozen=True)
class Quantile(Loss):
    """ρ(r) = τ|r| where the prediction is too low, and (1 − τ)|r| where it is too high.

    Descent needs the kink at zero smoothed over a `width` h, which gives the derivative clip(r/h, −τ, 1 − τ). The
    smoothed loss lies just above the true one, and falls to it as h does.

    >>> Quantile(0.75).value(np.array([-4.0, 4.0])).tolist()
    [3.0, 1.0]
    """

    name = "quantile"
    power = 1
    tolerance = 1e-6

    quantile: float = 0.5
    width: float = 0.0

    def value(self, r: Number) -> Number:
        tau = self.quantile
        if not self.width:
            return np.maximum(-tau * r, (1 - tau) * r)
        slope = self.derivative(r)
        return slope * (r - self.width / 2 * slope) + self.width / 2 * max(tau, 1 - tau) ** 2

    def derivative(self, r: Number) -> Number:
        return np.minimum(np.maximum(r / self.width, -self.quantile), 1 - self.quantile)

    def curvature(self, r: Number) -> Number:
        return (np.abs(r + (self.quantile - 0.5) * self.width) <= self.width / 2) / self.width

    def conjugate(self, slope: Number) -> Number:
        """ρ*(u), the most that u·r − ρ(r) can be, for a slope u that the loss has."""
        return self.width / 2 * (slope * slope - max(self.quantile, 1 - self.quantile) ** 2)
