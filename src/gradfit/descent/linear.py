"""The cost of a linear model, summed over the rows exactly as a textbook writes it."""

import numpy as np

from .loop import Point
from .losses import SQUARED, Loss
from .vectors import Floats


class MeanLoss:
    """J(θ) = (1/m) Σ ℓ(xᵢ·θ, yᵢ), whose gradient is (1/m) Σ ℓ′(xᵢ·θ, yᵢ) xᵢ.

    For an intercept, `x` has a column of ones. With weights, each term is multiplied by its weight, and m is their sum.
    `factor` scales the whole cost: 2 makes the squared loss the mean squared error. An `offset` is added to xᵢ·θ.

    >>> point = MeanLoss(np.array([[1.0, 1], [1, 2]]), np.array([2.0, 4])).at(np.zeros(2))
    >>> point.cost, point.gradient.tolist()
    (5.0, [-3.0, -5.0])
    """

    def __init__(
        self,
        x: Floats,
        y: Floats,
        loss: Loss = SQUARED,
        weights: Floats | None = None,
        factor: float = 1.0,
        offset: Floats | None = None,
    ) -> None:
        self.x = x
        self.y = y
        self.loss = loss
        self.weights = weights
        self.offset = offset
        self._share = factor / (len(y) if weights is None else float(weights.sum()))

    def at(self, theta: Floats) -> Point:
        eta = self._predictions(theta)
        derivatives = self.loss.derivative(eta, self.y)
        slopes = self._weighted(derivatives)
        total = (
            slopes.dot(derivatives) / 2 if self.loss.quadratic else self._weighted(self.loss.value(eta, self.y)).sum()
        )
        return Point(theta, float(total) * self._share, slopes.dot(self.x) * self._share)

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        curvatures = self._weighted(self.loss.curvature(self._predictions(point.theta), self.y))
        return np.asarray((curvatures * self.x.dot(direction)).dot(self.x) * self._share)

    def _predictions(self, theta: Floats) -> Floats:
        eta: Floats = self.x.dot(theta)
        return eta if self.offset is None else eta + self.offset

    def _weighted(self, terms: Floats) -> Floats:
        return terms if self.weights is None else terms * self.weights
