"""The automatic descent for a likelihood.

On a large table in memory, gradient steps do the work, preconditioned by the Hessian of a sample. Elsewhere a pass may
as well form the whole Hessian, and the steps are Newton's. If no bound can be had, the rows may be separated.
"""

import math
from collections.abc import Iterator
from functools import partial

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
from gradfit.descent.quadratic import Quadratic
from gradfit.descent.quasi_newton import QuasiNewton
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.likelihood import CurvedPoint, LikelihoodObjective, SmallLikelihood
from gradfit.passes.block import Block
from gradfit.passes.gradient import row_lengths
from gradfit.passes.sample import uniform
from gradfit.passes.stream import LocalStream
from gradfit.passes.summary import Summary, summarize_around
from gradfit.records import replace
from gradfit.solvers.least_squares import ASSUMED_CURVATURE
from gradfit.solvers.problems import Problem, SummaryProblem
from gradfit.solvers.solution import Separation, Solution
from gradfit.solvers.working_set import working_set_move

_GRADIENT_STEPS = 20  # if these do not finish, the sample has missed something that matters
_NEWTON_STEPS = 12  # in a round. Each takes a separated row's η further by about 1.
_ROUNDS = 20
_SETTLED = 1e-3  # a row whose |ℓ′| is below this may be on its way to infinity
_NEARLY_CERTAIN = 1e-6  # such a bound proves the optimum, and may be all worst-case rounding
_CONJUGATE_STEPS = 2000
_PRIOR = 0.003  # the share of the whole table's products that is mixed into a sample's, for the levels that it lacks


def maximum_likelihood(problem: Problem, start: Floats | None, recorder: Recorder) -> Solution:
    """In rounds, each of which ends with a certificate or with a search for separated rows."""
    descent = _Descent(problem, recorder)
    matrix_free = problem.route == "matrix-free"
    longest = _longest_row(problem)
    accuracy = min(problem.tolerance, 1e-9) / 4
    z, last_step_pending = descent.approach(start, accuracy)
    point = descent.measuring.at(z)
    if last_step_pending or recorder.steps < 0:
        recorder.add(point)
    for _ in range(_ROUNDS):
        objective = descent.measuring
        point, reason = descent.newton_steps(objective, point, accuracy)
        certificate = likelihood_bound(objective, point, longest, problem.tolerance)
        if certificate.converged:
            break
        last_resort = objective.precise and reason != Reason.OUT_OF_STEPS
        if math.isinf(certificate.error) or (matrix_free and last_resort):  # a ridge may be too slight for a bound
            many_optima = descent.may_have_many_optima and reason != Reason.OUT_OF_STEPS
            settled = math.inf if (last_resort or many_optima) and not matrix_free else _SETTLED
            if plane := find_separation(objective, point.theta, settled, matrix_free):
                return Solution(point, certificate, reason, problem.loss, separation=Separation.by(plane, problem))
            if many_optima and (certificate := descent.estimate(point)).converged:
                return Solution(point, certificate, reason, problem.loss, descent.least_curvature)
        if last_resort and accuracy < UNIT:
            if certificate.error < _NEARLY_CERTAIN and (estimate := descent.estimate_by_step(point)).converged:
                certificate = estimate
            break
        if reason != Reason.OUT_OF_STEPS:  # the steps have ended short of the bound, so ask more of them
            if reason == Reason.STALLED or descent.is_near_rounding(point, 100):
                descent.measuring = _in_double_double(objective, point)
            point = descent.measuring.at(point.theta)
            accuracy /= 1000
    hessian = point.hessian
    factor = hessian.factor(objective.penalty.movable) if hessian and objective.penalty.absent else None
    return Solution(point, certificate, reason, problem.loss, factor=factor)


def likelihood_path(problem: Problem, strengths: Floats, accuracy: float) -> Iterator[Floats]:
    """The fit at each strength, from the last. Nothing is certified."""
    descent = _Descent(problem.with_strength(strengths[0]), Recorder(problem.size))
    z = None
    for strength in strengths:
        penalty = problem.with_strength(strength).restrictions
        descent.objective = descent.objective.under(penalty)
        z, finished = descent.approach(z, accuracy)
        if not finished:
            objective = descent.measuring.under(penalty)
            z = descent.newton_steps(objective, objective.at(z), accuracy)[0].theta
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

    def move(point: CurvedPoint) -> Floats:
        curvature = objective.hessian_times(point, np.where(slopes, 0.0, 1.0))[0]
        return np.asarray(-objective.penalty.subgradient(point) / curvature)

    def finished(point: CurvedPoint) -> bool:
        return length(objective.penalty.subgradient(point)) <= 1e-9 * objective.typical_curvature

    return descend(objective, Newton(move), objective.at(objective.flat_line), 100, finished).point.squares


def _in_double_double(objective: LikelihoodObjective, point: CurvedPoint) -> LikelihoodObjective:
    """With a QR pass too, if the Hessian's products have too few digits."""
    factor = point.hessian.factor(objective.penalty.free(point.theta)) if point.hessian else None
    return replace(objective, precise=True, with_root=objective.with_root or factor is None or factor.slack > 1e-4)


def _longest_row(problem: Problem) -> float:
    """At least the length of any standardized row. Without weights, none holds more than all the columns' squares."""
    assert problem.rows is not None
    if problem.whole is not None and problem.whole.weights is None:
        return math.sqrt(2 * problem.summary.rows * problem.size)
    lengths = partial(row_lengths, center=problem.scaling.center, units=problem.scaling.x_scale)
    return math.sqrt(2 * problem.rows.map(lengths).map(np.max).reduce(max))


class _Descent:
    """The steps on one problem. `objective` is quick, and `measuring` gives points that can be certified."""

    def __init__(self, problem: Problem, recorder: Recorder) -> None:
        self._problem = problem
        self._recorder = recorder
        design = problem.design if isinstance(problem, SummaryProblem) else None
        self.objective = problem.likelihood.under(problem.ranked_penalty)
        self.measuring = replace(self.objective, measures=True, with_hessian=design is not None)
        self.may_have_many_optima = not design or not design.penalty.smooth or design.hessian.row_space is not None
        self.least_curvature = ASSUMED_CURVATURE * self.objective.typical_curvature
        self._squares = design.objective if design else None
        self._sample = None
        if design and problem.whole is not None:
            if rows := problem.shape.sample_rows:
                self._sample = _Sample(problem.whole, rows, self.objective, design.objective.hessian.matrix)
            elif problem.small and not problem.whole.sparse:
                self.objective = SmallLikelihood.of(self.objective, problem.whole)

    def approach(self, start: Floats | None, accuracy: float) -> tuple[Floats, bool]:
        """By steps that count no rounding, and so are quick.

        Where they lead, and whether that should be the optimum. If so, the last step is yet to be evaluated.
        """
        objective = self.objective
        z = objective.flat_line if start is None else objective.penalty.within(start)
        if self._sample is None and not isinstance(objective, SmallLikelihood):
            return z, False
        first = objective.at_flat_line(self._squares) if start is None else objective.at(z)
        self._recorder.add(first)
        if self._sample is not None:
            return self._gradient_steps(self._sample, first, accuracy)
        point, reason = self.newton_steps(objective, first, math.sqrt(accuracy))  # the next step squares the error
        if reason != Reason.FINISHED:
            return point.theta, False
        self._recorder.newton_steps += 1
        return objective.penalty.moved(point.theta, self._newton_move(point)), True

    def _gradient_steps(self, sample: "_Sample", first: CurvedPoint, accuracy: float) -> tuple[Floats, bool]:
        hessians: list[Hessian] = []
        distances = [math.inf]

        def rough_hessian(point: CurvedPoint) -> Hessian:
            hessians.append(point.hessian or sample.hessian(point.theta).under(self.objective.penalty))
            return hessians[-1]

        def nearly_finished(point: CurvedPoint) -> bool:
            if not hessians:
                return False
            distances.append(self._distance(point, hessians[-1]))
            return distances[-1] * min(distances[-1] / distances[-2] or 1.0, 1.0) <= accuracy

        rule = QuasiNewton(rough_hessian)
        end = descend(self.objective, rule, first, _GRADIENT_STEPS, nearly_finished, self._recorder.add)
        self._recorder.newton_steps += min(len(hessians), end.steps)
        if end.reason != Reason.FINISHED or end.state is None:
            return end.point.theta, False
        penalty = self.objective.penalty
        return penalty.moved(end.point.theta, end.state.move(end.point, penalty)), True

    def newton_steps(
        self, objective: LikelihoodObjective, first: CurvedPoint, accuracy: float
    ) -> tuple[CurvedPoint, Reason]:
        def finished(point: CurvedPoint) -> bool:
            # Rounding is far below its worst case, and more so the more terms there are.
            share = 0.01 if point.hessian else 1e-4
            return self._distance(point, point.hessian) <= accuracy or self.is_near_rounding(point, share)

        end = descend(
            objective, Newton(self._newton_move), first, _NEWTON_STEPS, finished, self._recorder.add_newton_step
        )
        return end.point, end.reason

    def _newton_move(self, point: CurvedPoint) -> Floats:
        """Without a Hessian, by conjugate gradients or on a working set, as for least squares."""
        penalty = self.objective.penalty
        if point.hessian is not None:
            if penalty.smooth:
                return -point.hessian.solve(penalty.movable, point.gradient)
            return newton_move(point, point.hessian, penalty).theta
        local = self.objective.local_squares(point.theta)
        if not penalty.smooth:
            return working_set_move(point, local, Recorder(len(point.theta)))[0]
        quadratic = Quadratic(point, local, penalty)
        slope = quadratic.slope()
        typical = self.objective.typical_curvature
        goal = slope * min(max(math.sqrt(slope / typical), 1e-4), 0.1)  # far from the optimum, a rough move will do
        rule = ConjugateGradients(1 / (1 + penalty.l2 / typical))
        end = quadratic.minimize(rule, _CONJUGATE_STEPS, goal)
        self.least_curvature = min(self.least_curvature, ASSUMED_CURVATURE * end.state.least_curvature)
        return end.point.theta

    def _distance(self, point: CurvedPoint, hessian: Hessian | None) -> float:
        """About what the bound would be, but for rounding."""
        penalty = self.objective.penalty
        subgradient = penalty.subgradient(point)
        free = penalty.movable if penalty.smooth else penalty.free(point.theta) | (subgradient != 0)
        if hessian is None or (factor := hessian.factor(free)) is None:
            return self.estimate(point).error
        return factor.norm * length(factor.whiten(subgradient)) / self.objective.scaling.size(point.theta)

    def estimate(self, point: CurvedPoint) -> Certificate:
        slope = length(self.objective.penalty.subgradient(point))
        size = self.objective.scaling.size(point.theta)
        return distance_estimate(slope, self.least_curvature, size, self._problem.tolerance)

    def estimate_by_step(self, point: CurvedPoint) -> Certificate:
        """At the optimum, what is left of a Newton step shows what rounding really does."""
        step = length(self._newton_move(point)) / self.objective.scaling.size(point.theta)
        return Certificate(100 * max(step, UNIT), "estimate", self._problem.tolerance)

    def is_near_rounding(self, point: CurvedPoint, share: float) -> bool:
        """Whether no entry of the gradient is above that share of the most that rounding could make it."""
        if math.isinf(point.residual_noise):  # it was not measured
            return False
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
        own = self._mixed(summarize_around(rows, objective.scaling.center))
        ridge = 1e-8 * np.eye(len(products))  # for collinear columns
        self._map = np.linalg.solve(np.linalg.cholesky(own + ridge).T, np.linalg.cholesky(products + ridge).T).T

    def _mixed(self, summary: Summary) -> Floats:
        matrix = self._objective.hessian_of(summary).matrix
        return np.asarray(matrix + _PRIOR * matrix[0, 0] * self._products)

    def hessian(self, z: Floats) -> Hessian:
        summarize = partial(summarize_around, center=self._objective.scaling.center)
        matrix = (
            self._map @ self._mixed(self._objective.curved_rows(z).map(summarize).reduce(Summary.merge)) @ self._map.T
        )
        return Hessian(matrix, np.sqrt(np.abs(matrix.diagonal())), len(matrix) * UNIT)
