"""The automatic descent for squared loss on tables too wide for a summary: every step is a pass over the rows."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gradfit.arrays import Floats, Indexes, length
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.distance import distance_estimate, ridge_bound
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Point, Reason, descend
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.passes.block import Block
from gradfit.passes.summary import Summary, summarize_around
from gradfit.solvers.least_squares import best_move, with_fallback, without_unique_optimum
from gradfit.solvers.problem import Problem
from gradfit.solvers.rounds import in_rounds
from gradfit.solvers.solution import Solution

_STEPS_A_ROUND = 20_000
_GAIN_A_ROUND = 1e-11  # beyond this, the gradient that conjugate gradients carry along may be mere rounding
_CAUTION = 100  # the least curvature seen so far may be well above the least there is
_WORKING_SET = 1500


def matrix_free(problem: Problem, start: Floats, recorder: Recorder) -> Solution:
    penalty = problem.penalty.holding(problem.scaling.fixed)
    objective, start = problem.on_rows(penalty), penalty.within(start)
    if penalty.smooth:
        rounds = _ConjugateRounds(objective, problem.tolerance, recorder)
        solution = in_rounds(objective, start, rounds.best_move, rounds.certify)
        return solution if penalty.ridged else replace(solution, least_curvature=rounds.least_curvature)

    def certify(point: MeasuredPoint) -> Certificate:
        bound = ridge_bound(point, penalty, problem.scaling, problem.tolerance)
        return without_unique_optimum(point, problem, penalty) if math.isinf(bound.error) else bound

    move = partial(_working_set_move, objective=objective, recorder=recorder)
    return with_fallback(in_rounds(objective, start, move, certify), problem, penalty)


@dataclass
class _ConjugateRounds:
    """Conjugate gradients on the rows, which also learn how flat the cost can be."""

    objective: RowObjective
    tolerance: float
    recorder: Recorder
    least_curvature: float = 1.0
    rounds: int = 0

    def best_move(self, point: MeasuredPoint) -> tuple[Floats, Reason]:
        penalty, scaling = self.objective.penalty, self.objective.scaling
        quadratic = Quadratic(point, self.objective, penalty)
        goal = _GAIN_A_ROUND * quadratic.slope(quadratic.origin)

        def finished(move: Point) -> bool:
            if not penalty.ridged:
                return quadratic.slope(move) <= goal
            whole = replace(move, theta=point.theta + move.theta)
            return quadratic.slope(move) <= goal or ridge_bound(whole, penalty, scaling, self.tolerance / 2).converged

        rule = ConjugateGradients(1 / (1 + penalty.l2))
        end = descend(quadratic, rule, quadratic.origin, _STEPS_A_ROUND, finished, self.recorder.moves_from(point))
        self.least_curvature, self.rounds = min(self.least_curvature, end.state.least_curvature), self.rounds + 1
        return end.point.theta, end.reason

    def certify(self, point: MeasuredPoint) -> Certificate:
        penalty, scaling = self.objective.penalty, self.objective.scaling
        # A very flat direction hides below what is left after one round. Only a second can see it.
        if penalty.ridged or (self.rounds < 2 and point.gradient.any()):
            return ridge_bound(point, penalty, scaling, self.tolerance)
        slope = scaling.stretch * length(penalty.subgradient(point))
        return distance_estimate(slope, self.least_curvature / _CAUTION, scaling.size(point.theta), self.tolerance)


def _working_set_move(point: MeasuredPoint, objective: RowObjective, recorder: Recorder) -> tuple[Floats, Reason]:
    """One Newton step: to the lowest point over the columns that are in use, and those that are most wanted."""
    penalty, free = objective.penalty, objective.penalty.free(point.theta)
    wanted, count = np.where(free, np.inf, np.abs(penalty.subgradient(point))), np.count_nonzero(free)
    wanted[0] = np.inf
    chosen = np.sort(np.argsort(-wanted)[: min(np.count_nonzero(wanted), max(2 * count, count + 32))])
    if len(chosen) > _WORKING_SET:
        quadratic, goal = Quadratic(point, objective, penalty), 1e-13 * (1 + length(point.theta))
        rule, record = ProximalGradient(1 / (1 + penalty.l2)), recorder.moves_from(point)
        end = descend(quadratic, rule, quadratic.origin, _STEPS_A_ROUND, lambda at: quadratic.slope(at) <= goal, record)
        return end.point.theta, end.reason

    within, narrow = Point(point.theta[chosen], point.cost, point.gradient[chosen]), penalty.of(chosen)
    hessian, move = _hessian_of(objective, chosen[1:] - 1).under(narrow), np.zeros(len(wanted))
    move[chosen], reason = best_move(within, hessian, narrow, Recorder(len(chosen)))
    recorder.add(Point(point.theta + move, point.cost + Quadratic(within, hessian, narrow).at(move[chosen]).cost, move))
    recorder.newton_steps += 1
    return move, reason


def _hessian_of(objective: RowObjective, columns: Indexes) -> Hessian:
    whole = objective.scaling
    scaling = replace(whole, x_center=whole.x_center[columns], x_scale=whole.x_scale[columns])
    narrow = objective.rows.map(partial(Block.columns, chosen=columns))
    summary = narrow.map(partial(summarize_around, center=scaling.center)).reduce(Summary.merge)
    return SummaryObjective.of(summary, scaling).hessian
