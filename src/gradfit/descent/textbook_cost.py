"""The cost as a textbook writes it, in the coordinates that a textbook run descends in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradfit.arrays import UNIT, Floats, length
from gradfit.descent.loop import Point
from gradfit.descent.penalty import Penalty
from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.quadratic import largest_eigenvalue
from gradfit.descent.row_loss import RowLoss, totals_over
from gradfit.descent.scaling import Line
from gradfit.passes.block import Block
from gradfit.passes.gradient import UNLIMITED, Limits, row_totals

LITERAL_CELLS = 5000  # up to here the sums are taken over the rows, so that even their last digits are a student's


@dataclass(frozen=True)
class TextbookCost:
    """J(θ) for the prediction h = θ₀ + Σ θⱼ (xⱼ − originⱼ) ÷ unitⱼ. Unless standardized, that is just xⱼ."""

    problem: Problem
    optimum: Optimum
    name: str
    standardized: bool

    @cached_property
    def origin(self) -> Floats:
        """With a last entry of zero, since the target is never shifted."""
        return np.append(self.problem.scaling.center[:-1] * self.standardized, 0.0)

    @cached_property
    def units(self) -> Floats:
        """θ ÷ units is θ₀ and the slopes."""
        return np.concatenate([[1.0], self.problem.scaling.scale[:-1] ** self.standardized])

    @cached_property
    def movable(self) -> Floats:
        """1 for each parameter, but 0 for θ₀ in a model without an intercept."""
        has_intercept = self.problem.scaling.centered if self.standardized else self.problem.intercept
        return np.concatenate([[has_intercept], np.ones(self.problem.size - 1)])

    @cached_property
    def factor(self) -> float:
        return self.problem.cost_factor(self.name)

    @cached_property
    def limits(self) -> Limits:
        delta = self.optimum.huber_delta
        return UNLIMITED if delta is None else (-delta, delta)

    @cached_property
    def penalty(self) -> Penalty | None:
        problem, scaling = self.problem, self.problem.scaling
        penalty = problem.penalty().in_units(scaling.units * self.units).times(self.factor * scaling.scale[-1] ** 2)
        return penalty if problem.objective.penalized else None

    @cached_property
    def _shift(self) -> Floats:
        return np.concatenate([[0.0], (self.problem.scaling.center - self.origin)[:-1]])

    @cached_property
    def _literal(self) -> Block | None:
        whole = self.problem.whole
        return whole if whole is not None and len(whole) * self.problem.size <= LITERAL_CELLS else None

    @property
    def from_rows(self) -> bool:
        """Whether each step takes a pass over many rows."""
        return self._literal is None and (self.optimum.geometry is None or self.limits != UNLIMITED)

    def at(self, theta: Floats) -> Point:
        cost, gradient = self._loss(theta)
        if self.penalty is not None:
            cost, gradient = cost + self.penalty.cost(theta), gradient + self.penalty.l2 * theta
        return Point(theta, cost, gradient * self.movable)

    def _loss(self, theta: Floats) -> tuple[float, Floats]:
        problem, geometry = self.problem, self.optimum.geometry
        if self._literal is not None:
            totals = row_totals(self._literal, self.origin, theta / self.units, self.limits)[0]
        elif geometry is None or self.from_rows:
            assert problem.rows is not None
            totals = totals_over(problem.rows, self.origin, theta / self.units, self.limits)
        else:
            point, unit = geometry.quadratic.at(self._to_z(theta)), self.factor * problem.scaling.scale[-1] ** 2
            return point.cost * unit, self._from_z(point.gradient) * unit
        share = self.factor / problem.summary.weight
        return totals.loss * share, totals.gradient * share / self.units

    def squares(self, theta: Floats) -> float:
        """Σ w r²."""
        if self.limits == UNLIMITED:
            return 2 * self._loss(theta)[0] / (self.factor / self.problem.summary.weight)
        assert self.problem.rows is not None
        return totals_over(self.problem.rows, self.origin, theta / self.units).squares

    def residuals(self, block: Block, theta: Floats) -> Floats:
        return row_totals(block, self.origin, theta / self.units)[1]

    def _to_z(self, theta: Floats, target: float = 1.0) -> Floats:
        slopes, scaling = theta / self.units, self.problem.scaling
        slopes[0] += self._shift @ slopes - target * scaling.center[-1]
        return slopes / scaling.units

    def _from_z(self, gradient: Floats) -> Floats:
        """The chain rule: a gradient with respect to z, as one with respect to θ."""
        centered = gradient / self.problem.scaling.units
        return np.asarray((centered + self._shift * centered[0]) / self.units)

    @cached_property
    def largest_curvature(self) -> float:
        problem, geometry = self.problem, self.optimum.geometry
        times: Callable[[Floats], Floats]
        if geometry is not None:
            times = geometry.quadratic.times
        else:
            assert problem.rows is not None
            times = RowLoss(problem.rows, problem.summary.weight, problem.scaling).times
        unit, ridge = (
            self.factor * float(problem.scaling.scale[-1]) ** 2,
            0.0 if self.penalty is None else self.penalty.l2,
        )

        def curvature_times(direction: Floats) -> Floats:
            direction = np.ravel(direction) * self.movable
            return (self._from_z(times(self._to_z(direction, target=0.0))) * unit + ridge * direction) * self.movable

        return largest_eigenvalue(curvature_times, problem.size)

    def theta(self, parameters: Floats) -> Floats:
        """θ for an intercept and slopes."""
        theta = parameters * self.units
        theta[0] += self.origin[:-1] @ parameters[1:]
        if self.standardized:  # a centered constant column is all zeros: its part has just gone into θ₀
            theta[1:][self.problem.scaling.constant] = 0.0
        return theta

    def parameters(self, theta: Floats) -> Floats:
        """The intercept and slopes for θ."""
        if not self.standardized:
            return theta
        parameters = theta / self.units
        parameters[0] -= self.origin[:-1] @ parameters[1:]
        return self.problem.scaling.anchored(parameters)

    def line(self, theta: Floats) -> Line:
        parameters = self.parameters(theta)
        return Line(float(parameters[0]), parameters[1:], self.origin[:-1], float(theta[0]))

    def error(self, point: Point) -> float:
        """The distance to the automatic descent's optimum, plus that one's own bound."""
        scaling, optimum = self.problem.scaling, self.optimum
        if optimum.softness is not None:  # there may be many optima, so the gradient has to tell
            gradient = point.gradient
            if self.penalty is not None:
                gradient = self.penalty.steepest(point.theta, gradient - self.penalty.l2 * point.theta) * self.movable
            gradient = gradient * self.units
            gradient = (gradient - self._shift * gradient[0]) * scaling.units / (self.factor * scaling.scale[-1] ** 2)
            return optimum.softness * length(gradient) / scaling.size(optimum.z)
        z = self._to_z(point.theta)
        z[1:][scaling.constant] = optimum.z[1:][scaling.constant]
        for alias in optimum.aliases:
            z[alias.parents] += z[alias.index] * alias.shares
            z[alias.index] = 0.0
        terms = abs(point.theta[0]) + np.abs(self._shift) @ np.abs(point.theta / self.units)
        rounding = 4 * UNIT * (terms / scaling.scale[-1] * bool(self._shift.any()) + length(z) + length(optimum.z))
        return float((scaling.distance(z - optimum.z) + rounding) / scaling.size(optimum.z) + optimum.error)
