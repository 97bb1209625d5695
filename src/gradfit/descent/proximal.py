"""Accelerated proximal gradient descent, for a quadratic loss under a penalty with kinks or bounds."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gradfit.arrays import Floats, Mask, length
from gradfit.descent.factor import Factor
from gradfit.descent.loop import Point, descend
from gradfit.descent.penalty import Penalty

_BUDGET = 20_000
_LONGEST_WAIT = 200


class QuadraticLoss(Protocol):
    def at(self, z: Floats) -> Point: ...

    def factor(self, face: Mask, ridge: Floats) -> Factor | None: ...

    @property
    def largest_curvature(self) -> float: ...


class ProximalGradient:
    """FISTA (Beck and Teboulle, 2009), which drops its momentum when that opposes the move:

        ahead ← θ + β(θ − θ before)
        θ ← prox(ahead − g(ahead) / L)

    The proximal step puts parameters exactly on their kinks and bounds. Once those stop changing, the rest is a smooth
    problem, and a preconditioned step within that face finishes what plain steps would need thousands for.
    """

    def __init__(self, loss: QuadraticLoss, penalty: Penalty) -> None:
        self._loss, self._penalty = loss, penalty
        self._before: Point | None = None
        self._since_restart = self._steady = self._waited = 0

    def step(self, point: Point) -> Point:
        face = self._penalty.face(point.theta)
        if self._steady > 1 + np.count_nonzero(face) // 16 or self._waited > _LONGEST_WAIT:
            self._steady = self._waited = 0
            if (following := self._within_face(point, face)) is not None:
                self._before, self._since_restart = None, 0
                return following
        following = self._accelerated(point)
        self._steady = self._steady + 1 if np.array_equal(self._penalty.face(following.theta), face) else 0
        self._waited += 1
        return following

    def _at(self, theta: Floats) -> Point:
        return self._penalty.added(self._loss.at(theta))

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
        penalty, theta = self._penalty, point.theta
        # On a face with more terms than the rows can tell apart, a slight ridge lets the step run to the face's edge.
        factor = self._loss.factor(face, penalty.l2) or self._loss.factor(face, penalty.l2 + 1e-8)
        if factor is None:
            return None
        direction = -factor.precondition(penalty.steepest(theta, point.gradient))
        kinked = penalty.l1 > 0
        low = np.where(kinked & (theta > 0), np.maximum(penalty.low, 0.0), penalty.low)
        high = np.where(kinked & (theta < 0), np.minimum(penalty.high, 0.0), penalty.high)
        stopped = np.clip(theta + direction, low, high)
        following, blocked = self._at(stopped), np.flatnonzero(stopped != theta + direction)
        if len(blocked):
            self._waited = _LONGEST_WAIT + 1  # carry on at once, in the smaller face
            if following.cost >= point.cost:
                shares = (stopped - theta)[blocked] / direction[blocked]
                first, shortened = blocked[shares.argmin()], np.clip(theta + shares.min() * direction, low, high)
                shortened[first] = stopped[first]
                following = self._at(shortened)
        return following


def descend_proximal(
    loss: QuadraticLoss,
    penalty: Penalty,
    z: Floats,
    goal: Callable[[Floats], float],
    record: Callable[[Point], None] | None = None,
) -> Point:
    """Descend from z until the smallest subgradient is no longer than `goal`(z)."""

    def finished(point: Point) -> bool:
        return length(penalty.steepest(point.theta, point.gradient)) <= goal(point.theta)

    start = penalty.added(loss.at(penalty.within(z)))
    return descend(start, ProximalGradient(loss, penalty).step, finished, _BUDGET, record)
