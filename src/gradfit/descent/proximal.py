"""Accelerated proximal gradient descent, for a quadratic loss under a penalty with kinks or bounds."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gradfit.arrays import Floats, Mask, length
from gradfit.descent.face import FacePreconditioner
from gradfit.descent.loop import Point, descend
from gradfit.descent.penalty import Penalty

_BUDGET = 20_000
_LONGEST_WAIT = 200
_EAGER_STEPS = 6


class QuadraticLoss(Protocol):
    def at(self, z: Floats) -> Point: ...

    @property
    def largest_curvature(self) -> float: ...


class ProximalGradient:
    """FISTA (Beck and Teboulle, 2009), which drops its momentum when that opposes the move:

        ahead ← θ + β(θ − θ before)
        θ ← prox(ahead − g(ahead) / L)

    The proximal step puts parameters exactly on their kinks and bounds. Once those stop changing, the rest is a smooth
    problem, and a preconditioned step within that face finishes what plain steps would need thousands for.
    """

    def __init__(self, loss: QuadraticLoss, penalty: Penalty, precondition: FacePreconditioner | None) -> None:
        self._loss, self._penalty, self._precondition = loss, penalty, precondition
        self._before: Point | None = None
        self._since_restart = self._steady = self._waited = self._eager = 0

    def descend(
        self,
        z: Floats,
        goal: Callable[[Floats], float],
        record: Callable[[Point], None] | None = None,
        warm: bool = False,
    ) -> Point:
        """From z until the smallest subgradient is no longer than `goal`(z). A `warm` start is near the optimum."""

        def finished(point: Point) -> bool:
            self._steepest = self._penalty.steepest(point.theta, point.gradient)
            return length(self._steepest) <= goal(point.theta)

        self._eager = _EAGER_STEPS if warm else 0
        return descend(self._at(self._penalty.within(z)), self._step, finished, _BUDGET, record)

    def _at(self, theta: Floats) -> Point:
        return self._penalty.added(self._loss.at(theta))

    def _step(self, point: Point) -> Point:
        face = self._penalty.face(point.theta)
        if self._eager or self._steady > 1 + np.count_nonzero(face) // 16 or self._waited > _LONGEST_WAIT:
            self._steady = self._waited = 0
            following = self._within_face(point, face | (self._steepest != 0) if self._eager else face)
            self._eager = max(self._eager - 1, 0) if following else 0
            if following is not None:
                self._before, self._since_restart = None, 0
                return following
        following = self._accelerated(point)
        self._steady = self._steady + 1 if np.array_equal(self._penalty.face(following.theta), face) else 0
        self._waited += 1
        return following

    def _accelerated(self, point: Point) -> Point:
        penalty, before, rate = self._penalty, self._before or point, 1 / self._loss.largest_curvature
        beta = self._since_restart / (self._since_restart + 3)
        ahead = point.theta + beta * (point.theta - before.theta)
        gradient = point.gradient + beta * (point.gradient - before.gradient)  # exact, since the gradient is linear
        theta = penalty.within(penalty.shrink(ahead - rate * gradient, rate) / (1 + rate * penalty.l2))
        opposed = (ahead - theta) @ (theta - point.theta) > 0
        self._before, self._since_restart = point, 0 if opposed else self._since_restart + 1
        return self._at(theta)

    def _within_face(self, point: Point, face: Mask) -> Point | None:
        """Step to the lowest point of the face. A parameter that would pass a kink or a bound stops there."""
        penalty, theta = self._penalty, point.theta
        uphill = None if self._precondition is None else self._precondition(face, penalty.l2, self._steepest)
        if uphill is None:
            return None
        aim, side = theta - uphill, np.where(theta != 0, theta, -self._steepest)
        stopped = penalty.within(np.where(aim * side * penalty.l1 < 0, 0.0, aim))
        following, blocked = self._at(stopped), np.flatnonzero(stopped != aim)
        if not len(blocked):
            return following
        self._waited = _LONGEST_WAIT + 1  # carry on at once, in the smaller face
        if following.cost < point.cost:
            return following
        shares = (theta - stopped)[blocked] / uphill[blocked]
        first, shortened = blocked[shares.argmin()], penalty.within(theta - shares.min() * uphill)
        shortened[first] = stopped[first]
        return self._at(shortened) if shares.min() > 0 else None
