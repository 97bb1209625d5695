"""The quantile loss (Koenker and Bassett, 1978), whose fit has the share τ of the targets below it."""

from dataclasses import dataclass

import numpy as np

from ..vectors import Number
from .loss import ResidualLoss


@dataclass(frozen=True)
class Quantile(ResidualLoss):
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

    def value(self, eta: Number, y: Number = 0.0) -> Number:
        r = eta - y
        tau = self.quantile
        if not self.width:
            return np.maximum(-tau * r, (1 - tau) * r)
        slope = self.derivative(r)
        return slope * (r - self.width / 2 * slope) + self.width / 2 * max(tau, 1 - tau) ** 2

    def derivative(self, eta: Number, y: Number = 0.0) -> Number:
        return np.minimum(np.maximum((eta - y) / self.width, -self.quantile), 1 - self.quantile)

    def curvature(self, eta: Number, y: Number = 0.0) -> Number:
        return (np.abs(eta - y + (self.quantile - 0.5) * self.width) <= self.width / 2) / self.width

    @property
    def parameters(self) -> dict[str, float]:
        return {"quantile": self.quantile}

    def conjugate(self, slope: Number) -> Number:
        """ρ*(u), the most that u·r − ρ(r) can be, for a slope u that the loss has."""
        return self.width / 2 * (slope * slope - max(self.quantile, 1 - self.quantile) ** 2)
