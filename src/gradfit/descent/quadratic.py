"""The quadratic that touches a cost at one point. For least squares it is the cost itself."""

from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from .history import Recorder
from .loop import Outcome, Point, Rule, descend
from .penalty import Penalty
from .vectors import Floats, Mask, length


class Curvature(Protocol):
    """A Hessian H, as gradient steps need it. It includes any ridge."""

    def times(self, direction: Floats) -> Floats: ...


class Invertible(Curvature, Protocol):
    """A Hessian, as Newton steps need it."""

    def solve(self, free: Mask, gradient: Floats) -> Floats:
        """H⁻¹g over the `free` parameters, and zero for the others."""

    def singular(self, free: Mask) -> bool: ...


AnyCurvature = TypeVar("AnyCurvature", bound=Curvature, covariant=True)


class Quadratic(Generic[AnyCurvature]):
    """The change in cost for a move d from a point: gᵀd + dᵀHd/2, plus the change in the penalty's kinks.

    Its parameters are the move, which so keeps its own digits however small it is beside θ.
    """

    def __init__(self, point: Point, hessian: AnyCurvature, penalty: Penalty) -> None:
        self._point = point
        self._last: tuple[Point, Floats] | None = None
        self.hessian = hessian
        self.penalty = penalty.around(point.theta)
        self._movable = penalty.movable if penalty.limited else None
        self.origin = Point(
            np.zeros(len(point.theta)), 0.0, point.gradient if self._movable is None else point.gradient * self._movable
        )

    def at(self, theta: Floats) -> Point:
        change = self.hessian_times(self.origin, theta)
        kinks = 0.0 if self.penalty.smooth else self.penalty.kink_change(theta)
        cost = float(theta.dot(self.origin.gradient)) + float(theta.dot(change)) / 2 + kinks
        return Point(theta, cost, self.origin.gradient + change)

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        change = self.hessian.times(direction)
        return change if self._movable is None else change * self._movable

    def slope(self) -> float:
        """The length of the shortest subgradient at the origin."""
        return length(self.subgradient(self.origin))

    def subgradient(self, point: Point) -> Floats:
        """The loop asks whether it is small, and then the rule steps by it, so the last one is kept."""
        if self._last is None or self._last[0] is not point:
            self._last = point, self.penalty.subgradient(point)
        return self._last[1]

    def minimize(
        self,
        rule: Rule[Any, Point, Any],
        steps: int,
        goal: float | None = None,
        recorder: Recorder | None = None,
        start: Point | None = None,
    ) -> Outcome[Point, Any]:
        """Descend from no move at all, or from `start`, until the slope is within the goal."""
        finished = None if goal is None else partial(self._is_level, goal)
        record = partial(recorder.add, origin=self._point) if recorder else None
        return descend(self, rule, start or self.origin, steps, finished, record)

    def _is_level(self, goal: float, point: Point) -> bool:
        slopes = point.gradient if self.penalty.smooth else self.subgradient(point)
        return length(slopes) <= goal
