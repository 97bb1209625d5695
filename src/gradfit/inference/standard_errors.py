"""A fit's standard errors, the figures that go with them, and its diagnostics."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradfit.arrays import Floats, length
from gradfit.descent.losses import Loss
from gradfit.inference.bread import WITHOUT_ROWS, Withheld, factor_of, rows_for_scores, scores_of
from gradfit.inference.covariance import covariance
from gradfit.inference.figures import Diagnostics, Inference, InfluentialRow, Variation
from gradfit.inference.tests import errors_of, wald
from gradfit.messages import Note
from gradfit.options import EvaluationOptions
from gradfit.passes.influence import Influence, influence, weighted_residuals
from gradfit.passes.summary import Summary
from gradfit.passes.timeline import Timeline
from gradfit.solvers.problems import Problem, SummaryProblem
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


def _reason_to_withhold(problem: Problem, run: Run, absorbed: int, needs_residuals: bool) -> str | None:
    """Why standard errors, and all that is built on them, would mislead."""
    if run.status != "converged":
        return "they hold only at the optimum"
    if problem.objective.penalized:
        return "a penalty or a bound biases the coefficients, and the usual formulas do not hold"
    if not isinstance(problem, SummaryProblem):
        return "a matrix-free fit has no summary to take them from"
    if np.count_nonzero(problem.design.penalty.movable) + absorbed + needs_residuals > problem.summary.rows:
        return "there are no residual degrees of freedom, with no more rows than coefficients"
    if run.optimizer == "auto":
        return None
    idle = problem.scaling.constant & (run.line.slopes != 0) & (np.arange(problem.size - 1) != problem.scaling.anchor)
    if problem.aliases or idle.any():
        return "some columns are constant or collinear, so the data do not determine their coefficients"
    return None


def infer(
    problem: Problem,
    run: Run,
    variation: Variation,
    options: EvaluationOptions,
    timeline: Timeline | None,
) -> Inferred:
    """Raises `Withheld` if the figures would mislead."""
    known_variance = variation.likelihood and options.std_errors == "classical"
    if (reason := _reason_to_withhold(problem, run, variation.absorbed, not known_variance)) is not None:
        raise Withheld(reason)
    scaling, summary, chosen = problem.scaling, problem.summary, factor_of(problem).chosen
    assert isinstance(summary, Summary)
    robust_loss = not (variation.least_squares or variation.likelihood)
    kind = "hc1" if options.std_errors == "classical" and robust_loss else options.std_errors
    if kind != "classical" and problem.rows is None:
        raise Withheld(WITHOUT_ROWS)
    scores = scores_of(problem, run, independent=kind not in ("hac", "cluster"))
    freedom = variation.freedom(len(chosen)) + (variation.absorbed - variation.in_clusters) * (kind == "cluster")
    sigma = 1.0 if known_variance else variation.residual_sd(len(chosen))
    typical = _typical_score(scores.loss, summary) if robust_loss and not variation.exact else sigma
    if variation.likelihood and kind == "cluster":  # as in Stata, which leaves only the factor G ÷ (G − 1)
        freedom = summary.rows - 1
    found = covariance(
        kind, scores, rows_for_scores(problem, run), summary.rows, freedom, typical, options.lags, timeline
    )

    root, slopes = found.root / scaling.inverse_scale[:, None], chosen[int(scaling.centered) :]
    errors, notes, robust = _errors(problem, root), found.notes, dict[str, Any]()
    if kind != "classical" or variation.likelihood:
        tested = sigma and len(slopes) and variation.explainable
        f = wald(run.optimum.point.theta[slopes], root[slopes] / scaling.y_scale, root) if tested else None
        robust = {"kind": kind, "f_statistic": f, "test_df": None if variation.likelihood else found.test_df}
        robust |= {"clusters": found.clusters, "lags": found.lags}
        if not variation.exact and (vanished := errors == 0).any():
            errors[vanished], notes = np.nan, (*notes, _VANISHED)
    return Inferred(variation.inference(options.confidence, errors, len(chosen), len(slopes), **robust), root, notes)


def _typical_score(loss: Loss, summary: Summary) -> float:
    """What takes the place of the residual standard deviation, which outliers would inflate."""
    return float(loss.derivative(math.inf, 0.0)) * math.sqrt(summary.weight / summary.rows / loss.curvature(0.0, 0.0))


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


def diagnose(problem: Problem, run: Run, exact: bool, timeline: Timeline | None) -> Diagnostics:
    factor, unit = factor_of(problem), problem.scaling.y_scale
    inflation = np.full(problem.size, np.nan)
    inflation[factor.chosen] = factor.row_lengths**2
    if exact or problem.rows is None:
        return Diagnostics(inflation[1:], None, ())
    rows = problem.rows.map(partial(influence, scores=scores_of(problem, run), unit=unit)).reduce(Influence.merge)
    squares, fitted = run.squares / unit**2, len(factor.chosen)
    per_distance = fitted * squares / (problem.summary.rows - fitted)
    influential = tuple(
        InfluentialRow(int(row) + 1, float(cook / per_distance), float(leverage), float(-residual))
        for row, (cook, leverage, residual) in zip(rows.top_rows, rows.top, strict=True)
    )
    differences = rows.differences
    if timeline is not None:
        series = timeline.series(problem.rows, partial(weighted_residuals, scores=scores_of(problem, run), unit=unit))
        differences = length(np.diff(series.values)[series.steps < series.span]) ** 2
    return Diagnostics(inflation[1:], float(differences / squares), influential)
