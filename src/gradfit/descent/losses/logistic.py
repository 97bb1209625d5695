"""Logistic regression: the cross-entropy of a yes or a no."""

from dataclasses import dataclass

import numpy as np

from ..vectors import Number
from .likelihood import Likelihood

_OVERFLOW = 700.0  # e to a higher power would soon be infinite


@dataclass(frozen=True)
class Logistic(Likelihood):
    """ℓ = −y log σ − (1 − y) log(1 − σ), where σ = 1 ÷ (1 + e^−η) is the probability of a 1.

    Each formula is arranged to keep its digits where σ is near 0 or 1.

    >>> Logistic().value(np.array([0.0, 2.0]), np.array([1.0, 0.0])).round(3).tolist()
    [0.693, 2.127]
    """

    name = "logistic"
    targets = "0 or 1, or a share between them"

    def mean(self, eta: Number) -> Number:
        return 1 / (1 + np.exp(-np.maximum(eta, -_OVERFLOW)))

    @np.errstate(all="ignore")
    def start(self, y: Number) -> Number:
        return np.log(y) - np.log1p(-y)

    def allows(self, y: Number) -> Number:
        return (y >= 0) & (y <= 1)

    def varying(self, eta: Number, y: Number) -> Number:
        return np.maximum(eta, 0.0) - y * eta + np.log1p(np.exp(-np.abs(eta)))

    def derivative(self, eta: Number, y: Number) -> Number:
        """σ − y"""
        odds_against = np.exp(-np.maximum(eta, -_OVERFLOW))
        return (1 - y - y * odds_against) / (1 + odds_against)

    def curvature(self, eta: Number, y: Number) -> Number:
        """σ(1 − σ)"""
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2
