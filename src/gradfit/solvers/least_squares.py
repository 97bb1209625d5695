"""The automatic descent for squared loss: descend on the summary, bound the error, and refine if need be."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.arrays import UNIT, Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.distance import distance_bound, distance_estimate
from gradfit.certificates.gap import lasso_gap
from gradfit.descent.active_set import ActiveSetNewton
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Point, Reason, Rule, descend
from gradfit.descent.penalty import Penalty
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.measured import MeasuredPoint
from gradfit.solvers.design import Design
from gradfit.solvers.problem import ILL_CONDITIONED, Problem
from gradfit.solvers.rounds import in_rounds
from gradfit.solvers.solution import Solution

ASSUMED_CURVATURE = 0.01  # for estimates, where many points are optimal and no factor says how flat the cost is
_FINEST_GOAL = 1e-24  # so that even a tiny coefficient gets all its digits, and a zero is seen to be one
_SQUARES_ACCURACY = 1e-7
_MOST_MAGNIFICATION = 100  # of rounding, before a tiny table is refined for the sake of its last digits


def best_move(
    point: Point, hessian: Hessian, penalty: Penalty, recorder: Recorder, newton_only: bool = False
) -> tuple[Floats, Reason]:
    """To the lowest point of the quadratic at `point`: by gradient steps, and where those stall by Newton steps."""
    quadratic, record, size = Quadratic(point, hessian, penalty), recorder.moves_from(point), len(point.theta)
    move, goal = quadratic.origin, 4 * UNIT * quadratic.slope(quadratic.origin)

    def finished(move: Point) -> bool:
        return quadratic.slope(move) <= goal

    if not newton_only and goal:
        scale = 1 / (1 + penalty.l2) if penalty.ridged else None
        rule: Rule[Quadratic[Hessian], Point, Any] = (
            ConjugateGradients(scale, patience=min(size, 20) + 4)
            if penalty.smooth
            else ProximalGradient(1.0 if scale is None else scale, patience=1 + size // 64)
        )
        first = descend(quadratic, rule, move, _gradient_budget(size), finished if penalty.smooth else None, record)
        if first.reason == Reason.FINISHED:
            return first.point.theta, first.reason
        move = quadratic.at(first.point.theta)
    last = descend(quadratic, ActiveSetNewton(), move, 100 + 10 * size, finished, record)
    recorder.newton_steps += last.steps
    return last.point.theta, last.reason


def _gradient_budget(size: int) -> int:
    """On thousands of columns, a few dozen steps take as long as the factorization that makes a Newton step."""
    return min(400, 25 + 10**8 // size**2 // 2)


def least_squares(problem: Problem, design: Design, start: Floats, recorder: Recorder) -> Solution:
    objective, hessian, penalty = design.objective, design.hessian, design.penalty
    certify = partial(_certificate, problem=problem, design=design)
    if hessian.row_space is not None:  # gradient steps would drift, by rounding, away from the smallest solution
        start = hessian.row_space.solve(hessian.times(start))
    point, newton_only = objective.measured(penalty.within(start), penalty), hessian.row_space is not None
    for _ in range(2):  # without the rows, the summary is all there is to try again on
        move, reason = best_move(point, hessian, penalty, recorder, newton_only)
        point = objective.measured(penalty.moved(point.theta, move), penalty)
        solution, newton_only = Solution(point, certify(point), reason), hessian.root is not None
        if solution.certificate.converged or problem.rows is not None:
            break

    if problem.rows is not None and hessian.root is None and _needs_a_root(problem, design, solution):
        return least_squares(problem, problem.rooted_design, point.theta, recorder)
    if problem.rows is not None and solution.certificate.error > 0:
        loss, reach = point.squares / objective.per_cost, objective.reach(point.theta)
        # Telling an exact fit from a close one takes all the digits there are.
        finest = loss < 1e-12 * reach**2 or (problem.tiny and _last_digits_show(problem, design, point, loss))
        rough_squares = hessian.rounding * reach**2 > _SQUARES_ACCURACY * loss
        # A table that needed a root is always refined, so that no bound rests on the root's allowance.
        if finest or rough_squares or hessian.root is not None or not solution.certificate.converged:
            on_rows = problem.on_rows(penalty, precise=finest)
            move_from = partial(best_move, hessian=hessian, penalty=penalty, recorder=recorder, newton_only=newton_only)
            solution = in_rounds(on_rows, point.theta, move_from, certify, _FINEST_GOAL if finest else 0.0)

    if hessian.row_space is not None:
        return replace(solution, least_curvature=hessian.row_space.norm**-2)
    return with_fallback(solution, problem, penalty)


def _needs_a_root(problem: Problem, design: Design, solution: Solution) -> bool:
    """Under kinks or bounds, that shows only once the columns in use are known."""
    certificate, penalty = solution.certificate, design.penalty
    if penalty.smooth or (certificate.kind == "bound" and certificate.converged):
        return False
    if certificate.kind == "gap" and certificate.converged:  # a bound would be better, where one is cheap to try
        return problem.small and problem.size <= problem.summary.rows
    factor = design.hessian.factor(penalty.free(solution.point.theta))
    return certificate.kind != "bound" or factor is None or factor.norm > ILL_CONDITIONED


def _last_digits_show(problem: Problem, design: Design, point: Point, loss: float) -> bool:
    """Whether the columns' conditioning or a close fit magnifies the rounding, or 10 would read 10.000000000000002."""
    factor = design.hessian.factor(design.penalty.free(point.theta))
    if factor is None or max(factor.row_lengths.max(initial=0.0) ** 2, 0.5 / loss) > _MOST_MAGNIFICATION:
        return True
    parameters = problem.scaling.line(point.theta).parameters.tolist()
    return any(0 < abs(value - round(value * 1e6) / 1e6) < 1e-12 * (1 + abs(value)) for value in parameters)


def _certificate(point: MeasuredPoint, problem: Problem, design: Design) -> Certificate:
    penalty = design.penalty
    if not (penalty.smooth or penalty.ridged) and np.count_nonzero(penalty.movable) > problem.summary.rows:
        return without_unique_optimum(point, problem, penalty)
    bound = distance_bound(point, design.hessian, penalty, problem.scaling, problem.tolerance)
    return without_unique_optimum(point, problem, penalty) if math.isinf(bound.error) and not penalty.smooth else bound


def without_unique_optimum(point: Point, problem: Problem, penalty: Penalty) -> Certificate:
    """No distance can be bounded. A penalty has a duality gap; bounds alone leave an estimate from the subgradient."""
    if penalty.l1.any() or penalty.ridged:
        return lasso_gap(point, penalty, problem.tolerance)
    size = problem.scaling.size(point.theta)
    return distance_estimate(length(penalty.subgradient(point)), ASSUMED_CURVATURE, size, problem.tolerance)


def with_fallback(solution: Solution, problem: Problem, penalty: Penalty) -> Solution:
    """A lasso whose columns are too nearly collinear for a bound may still have a gap."""
    if penalty.smooth or (solution.certificate.converged and solution.certificate.kind == "bound"):
        return solution
    if penalty.l1.any() and (gap := lasso_gap(solution.point, penalty, problem.tolerance)).converged:
        solution = replace(solution, certificate=gap)
    return solution if solution.certificate.kind == "bound" else replace(solution, least_curvature=ASSUMED_CURVATURE)
