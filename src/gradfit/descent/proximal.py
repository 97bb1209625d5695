"""Accelerated proximal gradient descent, for a quadratic under a penalty with kinks or bounds."""

import math
from dataclasses import dataclass

from .loop import Point
from .quadratic import Curvature, Quadratic
from .vectors import Number


@dataclass(slots=True)
class Acceleration:
    before: Point
    since_restart: int
    largest_curvature: float  # L
    free: bytes  # which parameters are at no kink and no bound
    steady: int  # the steps since that last changed


@dataclass(frozen=True)
class ProximalGradient:
    """FISTA (Beck and Teboulle, 2009), which drops its momentum when that opposes the move:

        ahead ← θ + β(θ − θ before)
        θ ← prox(ahead − D g(ahead) / L)

    D is a `scale` for each parameter. L grows whenever a step meets more curvature than it allowed for. The proximal
    step puts parameters exactly on their kinks and bounds. When those have not changed for `patience` steps, what is
    left is a smooth problem on which these steps are slow, and the rule has stalled.
    """

    scale: Number = 1.0
    patience: float = math.inf

    def start(self, point: Point) -> Acceleration:
        return Acceleration(point, 0, 1.0, b"", 0)

    def step(
        self, objective: Quadratic[Curvature], point: Point, state: Acceleration
    ) -> tuple[Point, Acceleration] | None:
        if state.steady >= self.patience:
            return None
        penalty = objective.penalty
        largest = state.largest_curvature
        beta = state.since_restart / (state.since_restart + 3)
        ahead = point.theta + beta * (point.theta - state.before.theta)
        gradient = point.gradient + beta * (point.gradient - state.before.gradient)  # exact, since it is linear in θ
        while True:
            rate = self.scale / largest
            following = objective.at(penalty.proximal(ahead - rate * gradient, rate))
            move = following.theta - ahead
            met = float(move.dot(following.gradient - gradient))
            allowed = float(move.dot(move / rate))
            if not met > 1.01 * allowed > 0:
                break
            largest *= 1.25 * min(met / allowed, 8.0)

        since_restart = 0 if move.dot(following.theta - point.theta) < 0 else state.since_restart + 1
        free = penalty.free(following.theta).tobytes()
        return following, Acceleration(
            point, since_restart, largest, free, state.steady + 1 if free == state.free else 0
        )
