"""The automatic descent for a likelihood.

On a large table in memory, gradient steps do the work, preconditioned by the Hessian of a sample. Elsewhere a pass may
as well form the whole Hessian, and the steps are Newton's. If no bound can be had, the rows may be separated.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np

from gradfit.arrays import UNIT, Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.distance import distance_estimate
from gradfit.certificates.likelihood import likelihood_bound
from gradfit.certificates.separation import find_separation
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Reason, descend
from gradfit.descent.newton import Newton, newton_move
from gradfit.descent.penalty import Penalty
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic
from gradfit.descent.quasi_newton import QuasiNewton
from gradfit.objectives.hessian import Hessian, RoughHessian
from gradfit.objectives.likelihood import LikelihoodObjective, SmallLikelihood
from gradfit.objectives.measured import MeasuredPoint
from gradfit.passes.block import Block
from gradfit.passes.gradient import row_lengths
from gradfit.passes.sample import uniform
from gradfit.passes.stream import LocalStream, Stream
from gradfit.passes.summary import Summary, summarize_around
from gradfit.records import replace
from gradfit.solvers.least_squares import ASSUMED_CURVATURE
from gradfit.solvers.problems import Problem, SummaryProblem
from gradfit.solvers.solution import Separation, Solution
from gradfit.solvers.working_set import proximal_budget, working_set_move

_QUICK_STEPS = 20  # if these do not finish, rows are separated, or the sample has missed something that matters
_NEWTON_STEPS = 12  # in a round. Each takes a separated row's η further by about 1.
_ROUNDS = 20
_SETTLED = 1e-3  # a row whose |ℓ′| is below this may be on its way to infinity
_NEARLY_CERTAIN = 1e-6  # such a bound proves the optimum, and may be all worst-case rounding
_CONJUGATE_STEPS = 2000
_PRIOR = 0.003  # the share of the whole table's products that is mixed into a sample's, for the levels that it lacks


def maximum_likelihood(problem: Problem, start: Floats | None, recorder: Recorder) -> Solution:
    """In rounds, each of which ends with a certificate or with a search for separated rows."""
    descent = _Descent(problem, recorder)
    z, arrived = descent.approach(start)
    point = descent.measuring.at(z)
    if arrived or recorder.steps < 0:
        recorder.add(point)
    for _ in range(_ROUNDS):
        objective = descent.measuring
        solution = descent.newton_steps(point)
        point = solution.point
        if solution.certificate.converged:
            break
        ended = solution.reason != Reason.OUT_OF_STEPS or descent.is_near_rounding(point, 1.0)
        solution = descent.without_a_bound(solution, ended)
        if solution.separation or solution.certificate.converged:
            return solution
        if ended and objective.precise:
            if solution.certificate.error < _NEARLY_CERTAIN and (estimate := descent.estimate_by_step(point)).converged:
                solution = replace(solution, certificate=estimate)
            break
        if ended:
            descent.measuring = _in_double_double(objective, point)
            point = descent.measuring.at(point.theta)
    penalty = objective.penalty
    return replace(solution, factor=point.hessian.factor(penalty.movable) if point.hessian and penalty.absent else None)


def likelihood_path(problem: Problem, strengths: Floats) -> Iterator[Floats]:
    """The fit at each strength, from the last. Nothing is certified."""
    descent = _Descent(problem.with_strength(strengths[0]), Recorder(problem.size))
    z = None
    for strength in strengths:
        penalty = problem.with_strength(strength).restrictions
        descent.objective = descent.objective.under(penalty)
        descent.measuring = descent.measuring.under(penalty)
        z, arrived = descent.approach(z)
        if not arrived:
            z = descent.newton_steps(descent.measuring.at(z)).point.theta
        yield z


def null_deviance(problem: Problem) -> float:
    """Of the fit with no slopes: the offset, and the intercept if there is one."""
    objective = problem.likelihood
    if not objective.has_offset:
        level = objective.flat_line[0] * problem.scaling.centered
        mean = objective.targets.y / objective.weight
        return objective.deviance(objective.weight * objective.loss.varying(level, mean))
    slopes = np.arange(problem.size) > 0
    objective = objective.under(Penalty.none(problem.size).holding(slopes | problem.scaling.fixed))

    def move(point: MeasuredPoint) -> Floats:
        curvature = objective.hessian_times(point, np.where(slopes, 0.0, 1.0))[0]
        return np.asarray(-objective.penalty.subgradient(point) / curvature)

    def finished(point: MeasuredPoint) -> bool:
        return length(objective.penalty.subgradient(point)) <= 1e-9 * objective.typical_curvature

    return descend(objective, Newton(move), objective.at(objective.flat_line), 100, finished).point.squares


def _in_double_double(objective: LikelihoodObjective, point: MeasuredPoint) -> LikelihoodObjective:
    """With a QR pass too, if the Hessian's products have too few digits."""
    factor = point.hessian.factor(objective.penalty.free(point.theta)) if point.hessian else None
    return replace(objective, precise=True, with_root=factor is None or factor.slack > 1e-4)


def _longest_row(problem: Problem) -> float:
    """At least the length of any standardized row. Without weights, none holds more than all the columns' squares."""
    if problem.whole is not None and problem.whole.weights is None:
        return math.sqrt(2 * problem.summary.rows * problem.size)
    lengths = partial(row_lengths, center=problem.scaling.center, units=problem.scaling.x_scale)
    return math.sqrt(2 * problem.stream.map(lengths).map(np.max).reduce(max))


class _Descent:
    """The steps on one problem. `objective` is quick, and `measuring` gives points that can be certified."""

    def __init__(self, problem: Problem, recorder: Recorder) -> None:
        self._problem = problem
        self._tolerance = problem.tolerance
        self._longest_row = _longest_row(problem)
        self._recorder = recorder
        design = problem.design if isinstance(problem, SummaryProblem) else None
        self.objective = problem.likelihood.under(problem.ranked_penalty)
        self.measuring = replace(self.objective, measures=True, with_hessian=design is not None)
        self._may_have_many_optima = not design or not design.penalty.smooth or design.hessian.row_space is not None
        self._least_curvature = ASSUMED_CURVATURE * self.objective.typical_curvature
        self._squares = design.objective if design else None
        self._sample = None
        if design and problem.whole is not None:
            if rows := problem.shape.sample_rows:
                self._sample = _Sample(problem.whole, rows, self.objective, design.objective.hessian.matrix)
            elif problem.shape.small and not problem.whole.sparse:
                self.objective = SmallLikelihood.of(self.objective, problem.whole)

    def approach(self, start: Floats | None) -> tuple[Floats, bool]:
        """By steps that count no rounding, and so are quick.

        Where they lead, and whether that should be the optimum. If so, the last step is yet to be evaluated.
        """
        objective = self.objective
        penalty = objective.penalty
        sample = self._sample
        z = objective.flat_line if start is None else penalty.within(start)
        if sample is None and not isinstance(objective, SmallLikelihood):
            return z, False
        first = objective.at_flat_line(self._squares) if self._squares and start is None else objective.at(z)
        self._recorder.add(first)

        def hessian_at(point: MeasuredPoint) -> Hessian:
            return point.hessian or cast(_Sample, sample).hessian(point.theta).under(penalty)

        accuracy = self._tolerance / 4 / math.sqrt(len(z))  # a bound can be that much above the distance
        rule = QuasiNewton(hessian_at, penalty, accuracy, exact=sample is None)
        end = descend(objective, rule, first, _QUICK_STEPS, record=self._recorder.add)
        arrived = end.state.left <= accuracy
        self._recorder.newton_steps += min(end.state.hessians, end.steps + arrived)
        return penalty.moved(end.point.theta, end.state.move) if arrived else end.point.theta, arrived

    def newton_steps(self, first: MeasuredPoint) -> Solution:
        """One round of them."""
        objective = self.measuring
        bounds = []

        def finished(point: MeasuredPoint) -> bool:
            bounds.append(bound := likelihood_bound(objective, point, self._longest_row, self._tolerance))
            if bound.converged or (not point.hessian and math.isinf(bound.error) and self._estimate(point).converged):
                return True
            # Rounding is far below its worst case, and more so the more terms there are.
            return self.is_near_rounding(point, 0.01 if point.hessian else 1e-4)

        rule = Newton(self._newton_move)
        end = descend(objective, rule, first, _NEWTON_STEPS, finished, self._recorder.add_newton_step)
        return Solution(end.point, bounds[-1], end.reason, objective.loss)

    def without_a_bound(self, solution: Solution, ended: bool) -> Solution:
        """Rows may be separated, or many points optimal. If the steps have `ended`, more of them would not tell."""
        point = solution.point
        matrix_free = point.hessian is None
        last_resort = ended and self.measuring.precise
        if math.isfinite(solution.certificate.error) and not (matrix_free and last_resort):
            return solution
        many_optima = ended and self._may_have_many_optima
        settled = math.inf if (last_resort or many_optima) and not matrix_free else _SETTLED
        if plane := find_separation(self.measuring, point.theta, settled, matrix_free):
            return replace(solution, separation=Separation.by(plane, self._problem))
        if many_optima:
            return replace(solution, certificate=self._estimate(point), least_curvature=self._least_curvature)
        return solution

    def _newton_move(self, point: MeasuredPoint) -> Floats:
        """Without a Hessian, by gradient steps or on a working set, as for least squares."""
        penalty = self.objective.penalty
        if point.hessian is not None:
            return newton_move(point, point.hessian, penalty).theta
        local = self.objective.local_squares(point.theta)
        quadratic = Quadratic(point, local, penalty)
        slope = quadratic.slope()
        typical = self.objective.typical_curvature
        goal = slope * min(max(math.sqrt(slope / typical), 1e-4), 0.1)  # far from the optimum, a rough move will do
        if penalty.smooth:
            end = quadratic.minimize(ConjugateGradients(1 / (1 + penalty.l2 / typical)), _CONJUGATE_STEPS, goal)
            self._least_curvature = min(self._least_curvature, ASSUMED_CURVATURE * end.state.least_curvature)
            return end.point.theta
        steps = proximal_budget(point, penalty, self._problem.whole)
        end = quadratic.minimize(ProximalGradient(1 / (typical + penalty.l2)), steps, goal)
        if end.reason == Reason.FINISHED:
            return end.point.theta
        return working_set_move(point, local, Recorder(len(point.theta)))[0]

    def _estimate(self, point: MeasuredPoint) -> Certificate:
        slope = length(self.objective.penalty.subgradient(point))
        size = self.objective.scaling.size(point.theta)
        return distance_estimate(slope, self._least_curvature, size, self._tolerance)

    def estimate_by_step(self, point: MeasuredPoint) -> Certificate:
        """At the optimum, what is left of a Newton step shows what rounding really does."""
        step = length(self._newton_move(point)) / self.objective.scaling.size(point.theta)
        return Certificate(100 * max(step, UNIT), "estimate", self._tolerance)

    def is_near_rounding(self, point: MeasuredPoint, share: float) -> bool:
        """Whether no entry of the gradient is above that share of the most that rounding could make it."""
        noise = point.noise + point.residual_noise * math.sqrt(self.objective.typical_curvature)
        return bool((np.abs(self.objective.penalty.subgradient(point)) <= share * noise).all())


class _Sample:
    """Estimates the Hessian from some of the rows.

    The sample's products G′ differ by chance from the table's G, which are known. Its Hessian differs in much the same
    way, so the map M that has M G′ Mᵀ = G corrects that too.
    """

    def __init__(self, whole: Block, count: int, objective: LikelihoodObjective, products: Floats) -> None:
        stride = len(whole) // count
        firsts = np.arange(count) * stride
        rows = whole.take(firsts + (uniform(firsts, 0) * stride).astype(np.int64))
        self._objective = replace(objective, rows=LocalStream(items=[rows]), weight=rows.weight)
        self._products = products
        own = self._mixed(self._objective.rows)
        ridge = 1e-8 * np.eye(len(products))  # for collinear columns
        self._map = np.linalg.solve(np.linalg.cholesky(own + ridge).T, np.linalg.cholesky(products + ridge).T).T

    def _mixed(self, rows: Stream[Block]) -> Floats:
        summary = rows.map(partial(summarize_around, center=self._objective.scaling.center)).reduce(Summary.merge)
        matrix = self._objective.hessian_of(summary).matrix
        return np.asarray(matrix + _PRIOR * matrix[0, 0] * self._products)

    def hessian(self, z: Floats) -> Hessian:
        return RoughHessian.of(self._map @ self._mixed(self._objective.curved_rows(z)) @ self._map.T)
