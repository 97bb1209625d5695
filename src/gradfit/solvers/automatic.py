"""The automatic descent: choose the solver from the problem's shape and loss, and say why if it fails."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Point, Reason
from gradfit.descent.losses import Huber, Likelihood, Loss, Quantile
from gradfit.descent.penalty import Penalized
from gradfit.messages import counted, option
from gradfit.records import replace
from gradfit.solvers.huber import huber
from gradfit.solvers.least_squares import least_squares
from gradfit.solvers.likelihood import maximum_likelihood
from gradfit.solvers.matrix_free import matrix_free
from gradfit.solvers.problems import MatrixFreeProblem, Problem, SummaryProblem
from gradfit.solvers.quantile import quantile
from gradfit.solvers.robust import RobustDescent, smooth_loss
from gradfit.solvers.solution import Run, Separation, Solution

_OWN_SOLVERS: dict[type[Loss], Callable[[RobustDescent, Any], Solution]] = {Huber: huber, Quantile: quantile}
_NEARLY_COLLINEAR = 1e5  # ‖T‖
_EXTREME = 1e9  # in units of the ordinary targets


def find_optimum(problem: Problem, start: Floats | None = None, recorder: Recorder | None = None) -> Solution:
    """Descend from `start`, in standardized units. A robust loss chooses its own start."""
    recorder = recorder or Recorder(problem.size)
    if isinstance(problem.loss, Likelihood):
        return maximum_likelihood(problem, start, recorder)
    start = np.zeros(problem.size) if start is None else start
    if isinstance(problem, MatrixFreeProblem):
        return matrix_free(problem, start, recorder)
    assert isinstance(problem, SummaryProblem)
    design = problem.design
    if problem.loss.quadratic:
        return least_squares(problem, design, start, recorder)
    solver = _OWN_SOLVERS.get(type(problem.loss), smooth_loss)
    needs_precision = design.penalty.absent and design.whitener.norm > _NEARLY_COLLINEAR
    for precise in [True] if needs_precision else [False, True]:
        design = problem.rooted_design if precise else design
        with np.errstate(over="ignore"):
            solution = solver(RobustDescent(problem, design, recorder, precise), problem.loss)
        if solution.certificate.converged:
            break
    return solution


def run_automatic(problem: Problem, cost: str = "half-mse", start: Floats | None = None) -> Run:
    """`start` is an intercept and slopes."""
    scaling = problem.scaling
    cost_unit = problem.cost_factor(cost) * problem.cost_unit
    recorder = Recorder(problem.size, scaling.parameters, cost_unit)
    z = np.zeros(problem.size)
    if start is not None:
        z = np.where(np.append(False, scaling.constant), 0.0, scaling.standardized(start))
    if problem.loss.quadratic and start is not None:
        recorder.add(Penalized(problem.squared_loss, problem.penalty).at(z))
    elif problem.loss.quadratic:  # the flat line through the target's mean
        recorder.add(Point(z, problem.total_squares / problem.summary.weight / problem.cost_unit / 2, z))
    solution = find_optimum(problem, None if start is None else z, recorder)
    separation = solution.separation
    if separation and separation.summary and separation.summary.rows > 1 and not problem.objective.penalized:
        return _setting_aside(separation, run_automatic(separation.rest(problem), cost))
    if not recorder.steps and problem.loss.quadratic and not np.array_equal(solution.point.theta, z):
        recorder.add(solution.point)  # the start was outside the bounds

    line = solution.line(problem)
    cost_there = solution.point.cost * cost_unit
    certificate = solution.certificate
    failure = None if certificate.converged else _failure(problem, solution, recorder.steps)
    return Run(line, recorder, cost_there, solution.point.squares, certificate, solution, failure=failure, start=start)


def _setting_aside(first: Separation, rest: Run) -> Run:
    """The rows that remain may have been separated in their turn."""
    if (later := rest.separation) is not None:
        first = Separation(first.planes + later.planes, first.rows + later.rows, later.summary)
    return replace(rest, separation=first)


def no_optimum(problem: Problem, separation: Separation) -> str:
    if not len(separation.terms):
        return "No optimum: every target is the same, so the intercept would have to be infinite."
    rows = "every row" if separation.summary is None else counted(separation.rows, "row")
    what = "separates the classes" if problem.loss.name == "logistic" else "separates the zeros from the other targets"
    return (
        f"No optimum: a line {what}, and can fit {rows} perfectly.\n"
        "The cost keeps falling as the coefficients grow, so the steps would never end.\n"
        f"Add a penalty, such as {option('l2', 0.01)}, or leave out the terms that give the target away."
    )


def _failure(problem: Problem, solution: Solution, steps: int) -> str:
    if solution.separation is not None:
        return no_optimum(problem, solution.separation)
    error = solution.certificate.reported
    figure = "the duality gap" if solution.certificate.kind == "gap" else "the error bound"
    reached = f"is {error:.2g}" if math.isfinite(error) else "could not be established"
    happened = f"Not converged: {figure} {reached}, and the tolerance is {problem.tolerance:g}."
    ended = "ran out of steps" if solution.reason == Reason.OUT_OF_STEPS else "stopped making progress"
    ridge = "raise" if problem.objective.l2 else "add"
    why = f"The descent {ended} after {counted(steps, 'step')}"
    remedy = f"{ridge.capitalize()} {option('l2')}, or use"
    if error < 1e-12:
        why = "Rounding in float64 allows no better"
        remedy = "Use"
    elif not isinstance(problem, SummaryProblem):
        why += ". A matrix-free fit has no Newton steps to cross the flat valley that nearly collinear terms make"
    elif (factor := problem.design.factor) is None or factor.norm > _NEARLY_COLLINEAR:
        why = "The terms are too nearly collinear to be told apart that finely"
        remedy = (
            f"Leave some of them out, subtract a typical value before taking powers, {ridge} {option('l2')}, or use"
        )
    elif isinstance(problem.loss, Likelihood):
        why += ": some rows are fitted so nearly perfectly that the others barely determine the line"
    elif not problem.loss.quadratic and np.abs(solution.point.theta).max() > _EXTREME:
        why = "The fit passes through extreme targets, such as fill values, beside which the others lose their digits"
        remedy = f"Leave those rows out, name their value with {option('na')}, or use"
    elif not problem.loss.quadratic:
        why += ": the few rows that lie near the line barely determine it"
    return f"{happened}\n{why}.\n{remedy} a larger {option('tolerance')}."
