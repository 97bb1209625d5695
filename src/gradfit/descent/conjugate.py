"""Conjugate gradients: gradient descent with momentum, where the rate and the momentum are computed exactly."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .loop import Objective, Point
from .vectors import Floats, Number


@dataclass(slots=True)
class Conjugacy:
    direction: Floats  # d, for the next step
    size: float  # gᵀDg
    mark: float  # what `size` was when the gradient last fell tenfold
    waited: int  # the steps since then
    least_curvature: float  # the smallest dᵀHd ÷ dᵀD⁻¹d so far, which is at least the smallest eigenvalue of DH
    square: float  # dᵀD⁻¹d


@dataclass(frozen=True)
class ConjugateGradients:
    """For a quadratic with Hessian H (Hestenes and Stiefel, 1952):

        θ ← θ + αd,   with α = gᵀDg ÷ dᵀHd, the lowest point along d
        d ← βd − Dg,  with β = gᵀDg ÷ its value at the step before

    D is 1, a `scale` for each parameter, or a function that multiplies by a preconditioner. The rule has stalled when
    `patience` steps do not shrink the gradient tenfold, as happens where columns are nearly collinear.

    In exact arithmetic it needs no more steps than there are parameters:

    >>> import numpy as np
    >>> from gradfit.descent.linear import MeanLoss
    >>> from gradfit.descent.loop import descend
    >>> cost = MeanLoss(np.array([[1.0, 1], [1, 2], [1, 4]]), np.array([2.0, 4, 7]))
    >>> descend(cost, ConjugateGradients(), cost.at(np.zeros(2)), steps=2).point.theta.round(4).tolist()
    [0.5, 1.6429]
    """

    scale: Floats | Callable[[Floats], Floats] | None = None
    patience: float = math.inf

    def start(self, point: Point) -> Conjugacy:
        scaled = self._scaled(point.gradient)
        size = self._dot(point.gradient, scaled)
        return Conjugacy(-scaled, size, size, 0, math.inf, size)

    def step(self, objective: Objective, point: Point, state: Conjugacy) -> tuple[Point, Conjugacy] | None:
        hessian_direction = objective.hessian_times(point, state.direction)
        curvature = self._dot(state.direction, hessian_direction)
        if not (curvature > 0 and state.size > 0) or state.waited >= self.patience:
            return None
        alpha = state.size / curvature
        theta, gradient, direction, size = self._advance(point, state.direction, hessian_direction, alpha, state.size)

        beta = size / state.size
        fell_tenfold = size < state.mark / 100
        mark = size if fell_tenfold else state.mark
        waited = 0 if fell_tenfold else state.waited + 1
        least = min(state.least_curvature, curvature / state.square)
        square = size + beta * beta * state.square
        following = Point(theta, point.cost - alpha * state.size / 2, gradient)
        return following, Conjugacy(direction, size, mark, waited, least, square)

    def _advance(
        self, point: Point, direction: Floats, hessian_direction: Floats, alpha: Number, size_before: Number
    ) -> tuple[Floats, Floats, Floats, Number]:
        """The two equations above: the next θ, g, d and gᵀDg."""
        theta = point.theta + alpha * direction
        gradient = point.gradient + alpha * hessian_direction

        scaled = self._scaled(gradient)
        size = self._dot(gradient, scaled)
        beta = size / size_before
        return theta, gradient, beta * direction - scaled, size

    @staticmethod
    def _dot(first: Floats, second: Floats) -> Number:
        return float(first.dot(second))

    def _scaled(self, gradient: Floats) -> Floats:
        if self.scale is None:
            return gradient
        return self.scale(gradient) if callable(self.scale) else self.scale * gradient
