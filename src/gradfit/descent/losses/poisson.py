"""Poisson regression, for counts."""

import math
from dataclasses import dataclass

import numpy as np

from ..vectors import Number
from .likelihood import Likelihood


@dataclass(frozen=True)
class Poisson(Likelihood):
    """ℓ = μ − y log μ + log y!, where μ = e^η is the expected count.

    >>> Poisson().value(np.zeros(2), np.array([0.0, 3.0])).round(3).tolist()
    [1.0, 2.792]
    """

    name = "poisson"
    targets = "a number that is not negative"

    def mean(self, eta: Number) -> Number:
        return np.exp(eta)

    @np.errstate(divide="ignore")
    def start(self, y: Number) -> Number:
        return np.log(y)

    def allows(self, y: Number) -> Number:
        return y >= 0

    def varying(self, eta: Number, y: Number) -> Number:
        return np.exp(eta) - y * eta

    def constant(self, y: Number) -> Number:
        counts, places = np.unique(y, return_inverse=True)
        return np.array(list(map(math.lgamma, (abs(counts) + 1).tolist())))[places]

    def derivative(self, eta: Number, y: Number) -> Number:
        return np.exp(eta) - y

    def curvature(self, eta: Number, y: Number) -> Number:
        return np.exp(eta)
