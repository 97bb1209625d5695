"""The cost as a textbook writes it, in the coordinates that a textbook run descends in."""

from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.distance import distance_estimate
from gradfit.descent.linear import MeanLoss
from gradfit.descent.loop import Objective, Point
from gradfit.descent.losses import SQUARED, Huber, Likelihood, Loss
from gradfit.descent.penalty import Penalized, Penalty
from gradfit.objectives.hessian import largest_eigenvalue
from gradfit.objectives.scaling import Line, Scaling
from gradfit.passes.block import Block
from gradfit.passes.likelihood import most_curvature
from gradfit.passes.roles import TERMS
from gradfit.records import cached_property, replace
from gradfit.solvers.automatic import find_optimum
from gradfit.solvers.problems import Problem
from gradfit.solvers.solution import Solution
from gradfit.terms.matrix import dense


class TextbookCost(Struct, frozen=True, dict=True):
    """J(θ) for the prediction h = θ₀ + Σ θⱼ (xⱼ − originⱼ) ÷ unitⱼ. Unless standardized, that is just xⱼ."""

    problem: Problem
    name: str
    standardized: bool

    @cached_property
    def _coordinates(self) -> Scaling:
        """The scaling whose z is θ. The target is never shifted or scaled."""
        scaling = self.problem.scaling
        return replace(
            scaling,
            x_center=scaling.x_center * self.standardized,
            x_scale=(scaling.x_scale * self.problem.spread_correction) ** self.standardized,
            y_center=0.0,
            y_scale=1.0,
            centered=scaling.centered and self.standardized,
        )

    @property
    def origin(self) -> Floats:
        """With a last entry of zero, for the target."""
        return self._coordinates.center

    @cached_property
    def units(self) -> Floats:
        """θ ÷ units is θ₀ and the slopes."""
        return np.append(1.0, self._coordinates.x_scale)

    @cached_property
    def movable(self) -> Floats:
        """1 for each parameter, but 0 for θ₀ in a model without an intercept."""
        has_intercept = self.problem.scaling.centered if self.standardized else self.problem.intercept
        return np.append(has_intercept, np.ones(self.problem.size - 1))

    @cached_property
    def factor(self) -> float:
        return self.problem.cost_factor(self.name)

    @cached_property
    def mean_weight(self) -> float:
        return self.problem.summary.weight / self.problem.summary.rows

    def share(self, rows: int) -> float:
        """What turns the sums over a mini-batch of so many rows into its cost and its gradient."""
        weight = rows * self.mean_weight
        return self.problem.cost_factor(self.name, weight) / weight

    @cached_property
    def ridge_of_a_row(self) -> Floats:
        """Each row brings this part of the ridge into those sums."""
        return 0 * self.units if self.penalty is None else self.penalty.l2 / self.factor * self.mean_weight

    @cached_property
    def optimum(self) -> Solution:
        """By the automatic descent. A run needs it only to judge where it is."""
        return find_optimum(self.problem)

    @cached_property
    def loss(self) -> Loss:
        """Huber's threshold, unless it is given, is the one that the automatic descent finds."""
        return self.optimum.loss if self.problem.loss == Huber() else self.problem.loss

    @cached_property
    def penalty(self) -> Penalty | None:
        problem = self.problem
        if not problem.objective.penalized:
            return None
        return problem.penalty.rescaled(self.factor * problem.cost_unit, problem.scaling.units * self.units)

    @cached_property
    def objective(self) -> Objective:
        unpenalized = self._objective(self.loss)
        return unpenalized if self.penalty is None else Penalized(unpenalized, self.penalty)

    @cached_property
    def _squared(self) -> Objective:
        return self.objective if self.loss.quadratic and self.penalty is None else self._objective(SQUARED)

    def design(self, rows: Block) -> Floats:
        """The matrix whose product with θ is the rows' predictions."""
        x = dense(rows.x) - self.origin[TERMS]
        return np.column_stack([np.full(len(rows), self.movable[0]), x / self.units[1:]])

    def _objective(self, loss: Loss) -> Objective:
        problem = self.problem
        if problem.shape.literal and (rows := problem.whole) is not None:
            return MeanLoss(self.design(rows), np.asarray(rows.y, float), loss, rows.weights, self.factor, rows.offset)
        if loss.quadratic:
            return _InTextbookUnits(problem.squared_loss, self)
        if isinstance(loss, Likelihood):
            return _InTextbookUnits(problem.likelihood, self)
        return _InTextbookUnits(replace(problem.on_rows(), loss=loss), self)

    @property
    def from_rows(self) -> bool:
        """Whether each step takes a pass over many rows."""
        return not self.problem.shape.literal and self.problem.route != "summary"

    def at(self, theta: Floats) -> Point:
        return self.objective.at(theta)

    def squares(self, theta: Floats) -> float:
        """Σ w r², or a likelihood's deviance."""
        if isinstance(self.loss, Likelihood):
            return self.problem.likelihood.at(self.to_z(theta)).squares
        if self.from_rows:  # the summary's would lose the ordinary rows beside an outlier
            return self.problem.on_rows().at(self.to_z(theta)).squares
        return 2 * self._squared.at(theta).cost / (self.factor / self.problem.summary.weight)

    @cached_property
    def row_curvature(self) -> float:
        """The most ℓ″ that a descent should meet. No robust loss curves more than the squared one."""
        if not isinstance(self.loss, Likelihood) or self.problem.rows is None:
            return 1.0
        return self.problem.rows.map(partial(most_curvature, loss=self.loss)).reduce(max)

    @cached_property
    def largest_curvature(self) -> float:
        """If every row had `row_curvature`, with the ridge."""
        zero = np.zeros(self.problem.size)
        origin = Point(zero, 0.0, zero)
        ridge = 0.0 if self.penalty is None else self.penalty.l2
        return largest_eigenvalue(
            lambda d: self.row_curvature * self._squared.hessian_times(origin, d) + ridge * d, len(zero)
        )

    @cached_property
    def _shift(self) -> Floats:
        return np.append(0.0, self.problem.scaling.x_center - self.origin[TERMS])

    def to_z(self, theta: Floats, target: float = 1.0) -> Floats:
        """The automatic descent's parameters for θ. With `target` at 0, its move for a move θ."""
        slopes = theta / self.units
        scaling = self.problem.scaling
        slopes[0] += self._shift.dot(slopes) - target * scaling.y_center
        return slopes / scaling.units

    def from_z(self, gradient: Floats) -> Floats:
        """The chain rule: a gradient with respect to z, as one with respect to θ."""
        centered = gradient / self.problem.scaling.units
        return np.asarray((centered + self._shift * centered[0]) * self._chain)

    @cached_property
    def _chain(self) -> Floats:
        return self.movable / self.units * (self.factor * self.problem.cost_unit)

    def theta(self, parameters: Floats) -> Floats:
        """θ for an intercept and slopes."""
        theta = self._coordinates.standardized(parameters)
        if self.standardized:  # a centered constant column is all zeros: its part has just gone into θ₀
            theta[1:][self.problem.scaling.constant] = 0.0
        return theta

    def parameters(self, theta: Floats) -> Floats:
        """The intercept and slopes for θ, or for each row of it."""
        return self._coordinates.parameters(theta)

    def line(self, theta: Floats) -> Line:
        return self._coordinates.line(theta)

    def certificate(self, point: Point) -> Certificate:
        """The distance to the automatic descent's optimum, plus that one's own bound."""
        problem = self.problem
        scaling = problem.scaling
        optimum = self.optimum
        best = optimum.point.theta
        size = scaling.size(best)
        if optimum.separation is not None:
            return optimum.certificate
        if optimum.least_curvature is not None:  # there may be many optima, so the gradient has to tell
            gradient = (point.gradient if self.penalty is None else self.penalty.subgradient(point)) * self.units
            slope = length((gradient - self._shift * gradient[0]) * scaling.units) / self.factor / problem.cost_unit
            return distance_estimate(slope, optimum.least_curvature, size, problem.tolerance)
        z = self.to_z(point.theta)
        z[1:][scaling.constant] = best[1:][scaling.constant]
        for alias in problem.aliases:
            z[alias.parents] += z[alias.index] * alias.shares
            z[alias.index] = 0.0
        terms = abs(point.theta[0]) + np.abs(self._shift) @ np.abs(point.theta / self.units)
        rounding = 4 * UNIT * (terms / scaling.y_scale * bool(self._shift.any()) + length(z) + length(best))
        distance = (scaling.distance(z - best) + rounding) / size
        return Certificate(float(distance * self._inflation + optimum.certificate.error), "bound", problem.tolerance)

    @cached_property
    def _inflation(self) -> float:
        """The yardstick itself rests on the spreads and the optimum's size, and so has their errors."""
        return 1 + self.problem.size * self.problem.spread_rounding + 2 * min(self.optimum.certificate.error, 1.0)


class _InTextbookUnits(Struct, frozen=True):
    """An objective on z, as one on θ."""

    on_z: Objective
    cost: TextbookCost

    def at(self, theta: Floats) -> Point:
        cost = self.cost
        point = self.on_z.at(cost.to_z(theta))
        return Point(theta, point.cost * cost.factor * cost.problem.cost_unit, cost.from_z(point.gradient))

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        cost = self.cost
        at = replace(point, theta=cost.to_z(point.theta))
        return cost.from_z(self.on_z.hessian_times(at, cost.to_z(direction * cost.movable, target=0.0)))
