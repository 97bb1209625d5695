"""A fit's standard errors, the figures that go with them, and its diagnostics."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.losses import Loss
from gradfit.inference.bread import Withheld, factor_of, scores_of
from gradfit.inference.covariance import covariance
from gradfit.inference.figures import Diagnostics, Inference, InfluentialRow, Quality
from gradfit.inference.tests import errors_of, wald
from gradfit.messages import Note
from gradfit.options import EvaluationOptions
from gradfit.passes.influence import Influence, influence
from gradfit.passes.summary import Summary
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Run

_VANISHED = Note(
    "vanishing-errors",
    "Some standard errors are withheld. Their terms fit whole clusters, or single rows, so closely that no residual "
    "is left to show their uncertainty, and the formula gives 0.",
)


class Inferred(NamedTuple):
    inference: Inference
    root: Floats  # of the covariance of the standardized coefficients, in the target's units
    notes: tuple[Note, ...]


def _reason_to_withhold(problem: Problem, run: Run, absorbed: int) -> str | None:
    """Why standard errors, and all that is built on them, would mislead."""
    design = problem.design
    if run.status != "converged":
        return "they hold only at the optimum"
    if problem.objective.penalized:
        return "a penalty or a bound biases the coefficients, and the usual formulas do not hold"
    if design is None:
        return "a matrix-free fit has no summary to take them from"
    if np.count_nonzero(design.penalty.movable) + absorbed >= problem.summary.rows:
        return "there are no residual degrees of freedom, with no more rows than coefficients"
    if run.optimizer == "auto":
        return None
    idle = problem.scaling.constant & (run.line.slopes != 0) & (np.arange(problem.size - 1) != problem.scaling.anchor)
    if design.aliases or idle.any():
        return "some columns are constant or collinear, so the data do not determine their coefficients"
    return None


def infer(
    problem: Problem,
    run: Run,
    quality: Quality,
    options: EvaluationOptions,
    absorbed: int = 0,
    absorbed_in_clusters: int = 0,
) -> Inferred:
    """Raises `Withheld` if the figures would mislead.

    `absorbed` counts parameters that were taken out of the columns beforehand. Clusters may count fewer of them.
    """
    if (reason := _reason_to_withhold(problem, run, absorbed)) is not None:
        raise Withheld(reason)
    scaling, summary, chosen = problem.scaling, problem.summary, factor_of(problem).chosen
    assert isinstance(summary, Summary)
    squared, count, fitted = problem.loss.quadratic, summary.rows, len(chosen) + absorbed
    kind = "hc1" if options.std_errors == "classical" and not squared else options.std_errors
    freedom, model_freedom = count - fitted, len(chosen) - scaling.centered
    squares = 0.0 if quality.exact else run.squares
    sigma, scores = math.sqrt(squares / freedom), scores_of(problem, run, kind not in ("hac", "cluster"))
    for_errors = freedom + (absorbed - absorbed_in_clusters) * (kind == "cluster")
    typical = sigma if squared or quality.exact else _typical_score(scores.loss, summary)
    found = covariance(kind, scores, problem.rows, count, for_errors, typical, options.lags)
    root = found.root / scaling.inverse_scale[:, None]

    f_statistic = adjusted = aic = bic = None
    if squares and model_freedom and quality.r_squared is not None:
        if kind == "classical":
            f_statistic = max(problem.total_squares - squares, 0.0) / model_freedom / (squares / freedom)
        else:
            slopes = chosen[int(scaling.centered) :]
            f_statistic = wald(run.optimum.point.theta[slopes], root[slopes] / scaling.y_scale)
    if squared and quality.r_squared is not None:
        adjusted = 1 - (1 - quality.r_squared) * (count - scaling.centered) / freedom
    if squared and squares:
        aic, bic = information_criteria(squares, count, fitted, summary.log_weights)
    counts = freedom, found.test_df, model_freedom
    figures = sigma if squared else None, adjusted, f_statistic, aic, bic
    errors, notes = _errors(problem, root), found.notes
    if kind != "classical" and squares and (vanished := errors == 0).any():
        errors[vanished], notes = np.nan, (*notes, _VANISHED)
    inference = Inference(kind, options.confidence, errors, *counts, *figures, found.clusters, found.lags)
    return Inferred(inference, root, notes)


def information_criteria(squares: float, rows: int, fitted: int, log_weights: float) -> tuple[float, float]:
    """AIC and BIC."""
    deviance = rows * (math.log(2 * math.pi * squares / rows) + 1) - log_weights
    return deviance + 2 * fitted, deviance + math.log(rows) * fitted


def _typical_score(loss: Loss, summary: Summary) -> float:
    """What takes the place of the residual standard deviation, which outliers would inflate."""
    return float(loss.derivative(math.inf)) * math.sqrt(summary.weight / summary.rows / loss.curvature(0.0))


def _errors(problem: Problem, root: Floats) -> Floats:
    """In the table's units. NaN for a parameter that was not fitted."""
    scaling, chosen = problem.scaling, factor_of(problem).chosen
    errors: Floats = np.sqrt(np.vecdot(root, root)) * scaling.inverse_scale
    if len(chosen) < len(errors):
        errors[np.isin(np.arange(len(errors)), chosen, invert=True)] = np.nan
    if scaling.centered:
        errors[0] = errors_of(np.append(1.0, -scaling.x_center / scaling.x_scale)[None], root)[0]
        if scaling.anchor is not None:
            errors[0], errors[1 + scaling.anchor] = np.nan, errors[0] / abs(scaling.x_center[scaling.anchor])
    return errors


def diagnose(problem: Problem, run: Run, quality: Quality) -> Diagnostics:
    factor, unit = factor_of(problem), problem.scaling.y_scale
    inflation = np.full(problem.size, np.nan)
    inflation[factor.chosen] = factor.row_lengths**2
    if quality.exact:
        return Diagnostics(inflation[1:], None, ())
    assert problem.rows is not None
    rows = problem.rows.map(partial(influence, scores=scores_of(problem, run), unit=unit)).reduce(Influence.merge)
    squares, fitted = run.squares / unit**2, len(factor.chosen)
    per_distance = fitted * squares / (problem.summary.rows - fitted)
    influential = tuple(
        InfluentialRow(int(row) + 1, float(cook / per_distance), float(leverage), float(-residual))
        for row, (cook, leverage, residual) in zip(rows.top_rows, rows.top, strict=True)
    )
    return Diagnostics(inflation[1:], float(rows.differences / squares), influential)
