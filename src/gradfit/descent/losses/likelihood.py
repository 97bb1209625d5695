"""A negative log-likelihood: the loss of a generalized linear model."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ..vectors import Number
from .loss import Loss


@dataclass(frozen=True)
class Likelihood(Loss):
    """ℓ(η, y) = −log P(y), where y has the expected value `mean`(η).

    The error bound asks two things of it. Its curvature changes slowly: |ℓ‴| ≤ ℓ″. And `derivative` is right to within
    a few roundings of |ℓ′| + ℓ″.
    """

    power = 0

    @abstractmethod
    def varying(self, eta: Number, y: Number) -> Number:
        """The part of ℓ that depends on η. It is linear in y, and tends to zero where `start` is infinite."""

    def constant(self, y: Number) -> Number:
        """The rest, which a descent need work out only once."""
        return 0 * y

    def value(self, eta: Number, y: Number) -> Number:
        return self.varying(eta, y) + self.constant(y)

    @np.errstate(all="ignore")
    def lowest(self, y: Number) -> Number:
        """The least that `varying` can come to."""
        best = self.start(y)
        return np.where(np.isfinite(best), self.varying(best, y), 0.0)

    def deviance(self, eta: Number, y: Number) -> Number:
        """Twice what the row costs beyond a perfect prediction."""
        return 2 * (self.varying(eta, y) - self.lowest(y))

    def error(self, eta: Number, y: Number) -> Number:
        return self.deviance(eta, y)

    @property
    def error_name(self) -> str:
        return "mean deviance"
