"""The automatic descent for squared loss: descend on the summary, bound the error, and refine if need be."""

import dataclasses
import math
from functools import partial

import numpy as np

from gradfit.arrays import Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.distance import distance_bound, distance_estimate
from gradfit.certificates.gap import lasso_gap
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Point
from gradfit.descent.penalty import Penalized, Penalty
from gradfit.objectives.measured import MeasuredPoint
from gradfit.records import replace
from gradfit.solvers.design import Design
from gradfit.solvers.problems import ILL_CONDITIONED, Problem, SummaryProblem
from gradfit.solvers.quadratic import best_move, refine
from gradfit.solvers.solution import Solution

ASSUMED_CURVATURE = 0.01  # for estimates, where many points are optimal and no factor says how flat the cost is
_FINEST_GOAL = 1e-24  # so that even a tiny coefficient gets all its digits, and a zero is seen to be one
SQUARES_ACCURACY = 1e-7
_MANY_ROUNDINGS = 100  # terms, from which the worst case of rounding is far beyond any real one
_MOST_MAGNIFICATION = 100  # of rounding, before a tiny table is refined for the sake of its last digits


def least_squares(problem: SummaryProblem, design: Design, start: Floats, recorder: Recorder) -> Solution:
    solution = _on_the_summary(problem, design, start, recorder)
    if problem.rows is None:
        if not solution.certificate.converged:  # the summary is all there is to try again on
            solution = _on_the_summary(problem, design, solution.point.theta, recorder)
    elif design.hessian.root is None and _needs_a_root(problem, design, solution):
        return least_squares(problem, problem.rooted_design, solution.point.theta, recorder)
    elif solution.certificate.error > 0:
        solution = _refined(problem, design, solution, recorder)

    if design.hessian.row_space is not None:
        return replace(solution, least_curvature=design.hessian.row_space.norm**-2)
    return with_fallback(solution, problem, design.penalty)


def _on_the_summary(problem: Problem, design: Design, start: Floats, recorder: Recorder) -> Solution:
    objective = design.objective
    hessian = design.hessian
    penalty = design.penalty
    if hessian.row_space is not None:  # gradient steps would drift, by rounding, away from the smallest solution
        start = hessian.row_space.solve(hessian.times(start))
    point = (objective if penalty.absent else Penalized(objective, penalty)).at(penalty.within(start))
    move, reason = best_move(point, hessian, penalty, recorder, newton_only=hessian.row_space is not None)
    end = objective.measured(penalty.moved(point.theta, move), penalty)
    # On a wide table in memory, a pass over the rows tightens the bound sooner than a factorization does.
    quick = penalty.smooth and problem.whole is not None and 8 * problem.summary.rows < problem.size**2
    certificate = _certificate(end, problem, design, quick)
    if problem.rows is None and problem.size > _MANY_ROUNDINGS and not certificate.converged:
        certificate = _if_roundings_cancel(end, problem, design) or certificate
    return Solution(end, certificate, reason)


def _if_roundings_cancel(point: MeasuredPoint, problem: Problem, design: Design) -> Certificate | None:
    """The bound lets the p² products all round the worst way. With random signs, they do 1/p of that harm."""
    size = problem.size
    likely = dataclasses.replace(point, noise=point.noise / size, residual_noise=point.residual_noise / size**0.5)
    found = _certificate(likely, problem, design)
    return replace(found, kind="estimate") if found.converged and found.kind == "bound" else None


def _refined(problem: Problem, design: Design, solution: Solution, recorder: Recorder) -> Solution:
    """From the rows, if the summary has too few digits for the bound, the cost or the coefficients."""
    point = solution.point
    hessian = design.hessian
    rooted = hessian.root is not None
    loss = point.squares / design.objective.per_cost
    magnitude = design.objective.magnitude(point.theta)
    # Telling an exact fit from a close one takes all the digits there are.
    finest = loss < 1e-12 * magnitude**2 or (problem.shape.tiny and _last_digits_show(problem, design, point, loss))
    rough_squares = hessian.rounding * magnitude**2 > SQUARES_ACCURACY * loss
    # A table that needed a root is always refined, so that no bound rests on the root's allowance.
    if solution.certificate.converged and not (finest or rough_squares or rooted):
        return solution
    on_rows = problem.on_rows(design.penalty, precise=finest)
    return refine(
        on_rows,
        on_rows.at(point.theta),
        partial(best_move, hessian=hessian, penalty=design.penalty, recorder=recorder, newton_only=rooted),
        partial(_certificate, problem=problem, design=design),
        goal=_FINEST_GOAL if finest else 0.0,
    )


def _needs_a_root(problem: Problem, design: Design, solution: Solution) -> bool:
    """Under kinks or bounds, that shows only once the columns in use are known."""
    certificate = solution.certificate
    penalty = design.penalty
    if penalty.smooth or (certificate.kind == "bound" and certificate.converged):
        return False
    if certificate.kind == "gap" and certificate.converged:  # a bound would be better, where one is cheap to try
        return problem.shape.small and problem.size <= problem.summary.rows
    factor = design.hessian.factor(penalty.free(solution.point.theta))
    return certificate.kind != "bound" or factor is None or factor.norm > ILL_CONDITIONED


def _last_digits_show(problem: Problem, design: Design, point: Point, loss: float) -> bool:
    """Whether the columns' conditioning or a close fit magnifies the rounding, or 10 would read 10.000000000000002."""
    factor = design.hessian.factor(design.penalty.free(point.theta))
    if factor is None or max(factor.row_lengths.max(initial=0.0) ** 2, 0.5 / loss) > _MOST_MAGNIFICATION:
        return True
    parameters = problem.scaling.line(point.theta).parameters.tolist()
    return any(0 < abs(value - round(value * 1e6) / 1e6) < 1e-12 * (1 + abs(value)) for value in parameters)


def _certificate(point: MeasuredPoint, problem: Problem, design: Design, quick: bool = False) -> Certificate:
    penalty = design.penalty
    if not (penalty.smooth or penalty.ridged) and np.count_nonzero(penalty.movable) > problem.summary.rows:
        return without_unique_optimum(point, problem, penalty)
    bound = distance_bound(point, design.hessian, penalty, problem.scaling, problem.tolerance, quick)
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
