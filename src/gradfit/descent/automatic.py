"""The automatic descent: choose the route from the problem's shape and loss, and judge where it ends."""

from dataclasses import replace

import numpy as np

from gradfit.arrays import Floats, length
from gradfit.descent.bound import LAST_ROUNDING
from gradfit.descent.clipped import ClippedDescent
from gradfit.descent.history import Recorder
from gradfit.descent.huber import huber
from gradfit.descent.least_squares import ILL_CONDITIONED, least_squares
from gradfit.descent.loop import Point
from gradfit.descent.matrix_free import matrix_free
from gradfit.descent.problem import Optimum, Problem, Record, Run
from gradfit.descent.quantile import quantile
from gradfit.descent.row_loss import RowLoss
from gradfit.descent.scaling import Line
from gradfit.descent.whitened import Whitened
from gradfit.descent.wild import restored, tamed
from gradfit.messages import option
from gradfit.passes.summary import Summary

_TAMINGS = 14  # each gains ten digits or so, and no target is larger than 1e135


def find_optimum(problem: Problem, start: Floats | None = None, record: Record = None, whiten: bool = True) -> Optimum:
    """Descend from `start`, in standardized units. A robust loss starts, and records, from the least-squares fit."""
    summary, rows, loss = problem.summary, problem.rows, problem.objective.loss
    start = np.zeros(problem.size) if start is None else start
    if not isinstance(summary, Summary):
        assert rows is not None
        return matrix_free(problem, rows, start, record)
    if loss == "squared":
        return least_squares(problem, summary, start, record)
    fit = least_squares(replace(problem, requested_tolerance=1e-3), summary, start, None)
    assert rows is not None and fit.geometry is not None
    descent = ClippedDescent(RowLoss(rows, summary.weight, problem.scaling), fit.geometry)
    if loss == "huber":
        return huber(problem, descent, fit, record)
    if descent.whitener.norm > ILL_CONDITIONED and descent.penalty.absent and fit.softness is None and whiten:
        whitened = Whitened(problem, descent)
        return whitened.optimum(fit, find_optimum(whitened.problem, None, whitened.recorder(record), whiten=False))
    return quantile(problem, descent, fit, record)


def line_of(problem: Problem, optimum: Optimum) -> Line:
    """The optimum in the table's units, with parameters that are on a bound, or provably zero, exactly so."""
    scaling, pair = problem.scaling, optimum.pair.copy()
    if problem.ranges is not None:
        penalty = problem.penalty()
        for side, bound in zip(problem.ranges, (penalty.low, penalty.high), strict=True):
            reached = np.flatnonzero(optimum.z[1:] == bound[1:])
            pair[0, 1 + reached], pair[1, 1 + reached] = side[reached], 0.0
    if optimum.error_kind != "bound" or optimum.error > 1e-20:
        return scaling.line(pair)
    doubt = optimum.error * scaling.size(optimum.z)
    pair[:, np.abs(optimum.z) <= doubt] = 0.0
    line = scaling.line(pair)
    doubt *= scaling.scale[-1] * (1 + length(scaling.center[:-1] / scaling.scale[:-1]))
    return replace(line, intercept=0.0) if abs(line.intercept) <= doubt else line


def run_automatic(problem: Problem, cost: str = "half-mse", start: Floats | None = None) -> Run:
    """`start` is an intercept and slopes."""
    run, tame = _run(problem, cost, start), problem
    for _ in range(_TAMINGS * (problem.objective.loss != "squared")):
        if (tamer := tamed(tame, run)) is None:
            break
        run, tame = _run(tamer, cost, start), tamer
    return run if tame is problem else restored(problem, tame, run, cost)


def _run(problem: Problem, cost: str, start: Floats | None) -> Run:
    scaling, recorder = problem.scaling, Recorder(problem.size)
    cost_unit = problem.cost_factor(cost) * scaling.scale[-1] ** 2

    def record(point: Point) -> None:
        recorder.add(point.cost * cost_unit, scaling.parameters(point.theta))

    z = np.zeros(problem.size)
    if start is None and problem.objective.loss == "squared":  # the flat line through the target's mean
        moments = problem.summary.moments.moved(scaling.center)
        record(Point(z, moments.squares[-1] / moments.weight / scaling.scale[-1] ** 2 / 2, z))
    elif start is not None:
        assert problem.rows is not None
        z = scaling.standardized(start)
        z[1:][scaling.constant] = 0.0
        point = problem.penalty().added(RowLoss(problem.rows, problem.summary.weight, scaling).at(z))
        recorder.add(point.cost * cost_unit, start)
    optimum = find_optimum(problem, z, record)
    line, error = line_of(problem, optimum), optimum.error + LAST_ROUNDING
    if recorder.steps < 0 or (recorder.steps == 0 and not np.array_equal(optimum.z, z)):
        recorder.add(optimum.cost * cost_unit, line.parameters)
    recorder.amend(optimum.cost * cost_unit, line.parameters)
    run = Run(line, "converged", "auto", recorder.history(), optimum.squares, error, optimum.error_kind, optimum)
    return run if error <= problem.tolerance else replace(run, status="not-converged", failure=_failure(problem, error))


def _failure(problem: Problem, error: float) -> str:
    reached = f"is {error:.2g}" if np.isfinite(error) else "could not be established"
    happened = f"Not converged: the error bound {reached}, and the tolerance is {problem.tolerance:g}."
    if error < 1e-12:
        return f"{happened}\nRounding in float64 allows no better.\nUse a larger {option('tolerance')}."
    return (
        f"{happened}\nThe terms are too nearly collinear to be told apart that finely.\nLeave some of them out, "
        f"subtract a typical value before taking powers, add {option('l2')}, or use a larger {option('tolerance')}."
    )
