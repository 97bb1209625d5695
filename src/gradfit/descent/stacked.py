"""Many small quadratics side by side. θ has a row for each, and each row descends as it would alone."""

from dataclasses import dataclass

import numpy as np

from .conjugate import Conjugacy, ConjugateGradients
from .loop import Objective, Point
from .vectors import Floats, Number


@dataclass(frozen=True)
class StackedQuadratics:
    """The sum over the stack of θᵀHθ/2 − bᵀθ."""

    hessians: Floats
    cross: Floats  # b

    def at(self, theta: Floats) -> Point:
        gradient = self._times(theta) - self.cross
        return Point(theta, float(np.vdot(theta, gradient - self.cross)) / 2, gradient)

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        return self._times(direction)

    def _times(self, directions: Floats) -> Floats:
        return np.asarray(np.einsum("gij,gj->gi", self.hessians, directions))


class StackedConjugateGradients(ConjugateGradients):
    """The same rule, with a rate and a momentum for each row. It never stalls: a row that is done takes steps of 0.

    >>> from gradfit.descent.loop import descend
    >>> stack = StackedQuadratics(np.array([[[2.0, 1], [1, 2]], [[1, 0], [0, 4]]]), np.array([[3.0, 0], [1, 2]]))
    >>> descend(stack, StackedConjugateGradients(), stack.at(np.zeros((2, 2))), steps=2).point.theta.round(4).tolist()
    [[2.0, -1.0], [1.0, 0.5]]
    """

    @staticmethod
    def _dot(first: Floats, second: Floats) -> Number:
        return np.einsum("gi,gi->g", first, second)[:, None]

    def step(self, objective: Objective, point: Point, state: Conjugacy) -> tuple[Point, Conjugacy]:
        hessian_direction = objective.hessian_times(point, state.direction)
        curvature = self._dot(state.direction, hessian_direction)
        moving = (curvature > 0) & (state.size > 0)
        before = np.where(moving, state.size, 1.0)
        alpha = before / np.where(moving, curvature, np.inf)
        theta, gradient, direction, size = self._advance(point, state.direction, hessian_direction, alpha, before)
        following = Point(theta, point.cost - float(np.vdot(alpha, before)) / 2, gradient)
        return following, Conjugacy(direction, size, state.mark, 0, state.least_curvature, state.square)
