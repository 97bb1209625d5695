"""Standard errors and what follows from them. The covariance is σ²TTᵀ ÷ Σw, with T the curvature's factor."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradfit.arrays import Floats, length
from gradfit.descent.factor import Factor
from gradfit.descent.problem import Problem, Run
from gradfit.errors import InputError
from gradfit.messages import counted, option
from gradfit.model.model import Diagnostics, Inference, InfluentialRow, Model, Quality
from gradfit.model.tails import f_tail, t_critical, t_tail
from gradfit.options import EvaluationOptions
from gradfit.passes.influence import Influence, influence
from gradfit.passes.root import square_root


def reason_to_withhold(problem: Problem, run: Run) -> str | None:
    """Why standard errors, and all that is built on them, would mislead."""
    optimum = run.optimum
    if run.status != "converged":
        return "the run stopped short of the optimum"
    if problem.objective.penalized:
        return "a penalty or a bound biases the coefficients, and the usual formulas do not hold"
    if problem.objective.loss != "squared":
        return f"the usual formulas hold only for squared loss, not for the {problem.objective.loss} loss"
    if optimum.geometry is None:
        return "a matrix-free fit has no summary to take them from"
    if np.count_nonzero(optimum.geometry.penalty.movable) >= problem.summary.rows:
        return "there are no residual degrees of freedom, with no more rows than coefficients"
    idle = problem.scaling.constant & (run.line.slopes != 0) & (np.arange(problem.size - 1) != problem.scaling.anchor)
    if run.optimizer != "auto" and (optimum.aliases or idle.any()):
        return "some columns are constant or collinear, so the data do not determine their coefficients"
    return None


def _factor(run: Run) -> Factor:
    factor = None if run.optimum.geometry is None else run.optimum.geometry.factor(run.optimum.z)
    assert factor is not None
    return factor


def row_influence(problem: Problem, run: Run, kind: str) -> Influence:
    """One more pass. Residuals are in standardized units."""
    scaling, factor = problem.scaling, _factor(run)
    per_column = scaling.units / scaling.scale[-1]
    whitening = np.zeros((problem.size, factor.inverse.shape[1]))
    whitening[factor.chosen] = factor.inverse * per_column[factor.chosen, None] / math.sqrt(problem.summary.weight)
    theta = np.append(run.optimum.z * per_column, -1 / scaling.scale[-1])
    assert problem.rows is not None
    of = partial(influence, center=scaling.center, theta=theta, whitening=whitening, kind=kind)
    return problem.rows.map(of).reduce(Influence.merge)


def infer(
    problem: Problem, run: Run, quality: Quality, options: EvaluationOptions, rows: Influence | None
) -> tuple[Inference, Floats]:
    """The inference, and a root of the covariance of the standardized coefficients in the target's units."""
    scaling, summary, factor, kind = problem.scaling, run.optimum.summary, _factor(run), options.std_errors
    assert summary is not None
    count, fitted, unit = summary.rows, len(factor.chosen), scaling.scale[-1]
    freedom = test_freedom = count - fitted
    model_freedom, squares = fitted - scaling.centered, 0.0 if quality.exact else run.squares
    sigma = math.sqrt(squares / freedom)
    root = np.zeros((problem.size, fitted))
    f_statistic = None
    if kind == "classical" or rows is None or quality.exact:
        root[factor.chosen] = factor.inverse * (sigma / math.sqrt(summary.weight))
        if squares and model_freedom and quality.r_squared is not None:
            f_statistic = max(total_squares(problem) - squares, 0.0) / model_freedom / (squares / freedom)
    else:
        meat, test_freedom = _meat(rows, kind, count, freedom)
        root[factor.chosen] = factor.inverse @ square_root(meat / summary.weight).T * unit
        f_statistic = _wald(factor, run.optimum.z, meat / summary.weight, int(scaling.centered))

    errors = np.full(problem.size, np.nan)
    errors[factor.chosen] = (np.sqrt(np.einsum("ij,ij->i", root, root)) * (scaling.units / unit))[factor.chosen]
    if scaling.centered:
        errors[0] = length(np.concatenate([[1.0], -scaling.center[:-1] / scaling.scale[:-1]]) @ root)
        if scaling.anchor is not None:
            errors[0], errors[1 + scaling.anchor] = np.nan, errors[0] / abs(scaling.center[scaling.anchor])
    adjusted = aic = bic = None
    if quality.r_squared is not None:
        adjusted = 1 - (1 - quality.r_squared) * (count - scaling.centered) / freedom
    if squares:
        deviance = count * (math.log(2 * math.pi * squares / count) + 1) - summary.log_weights
        aic, bic = deviance + 2 * fitted, deviance + math.log(count) * fitted
    figures = freedom, test_freedom, model_freedom, sigma, adjusted, f_statistic, aic, bic
    return Inference(kind, options.confidence, errors, *figures), root  # type: ignore[arg-type]


def total_squares(problem: Problem) -> float:
    """Around the target's mean or, without an intercept, around zero."""
    moments = problem.summary.moments
    mean = 0.0 if problem.scaling.centered else moments.mean_with()[-1]
    return float(moments.weight * (moments.spread[-1] ** 2 + mean**2))


def _meat(rows: Influence, kind: str, count: int, freedom: int) -> tuple[Floats, int]:
    """The middle of the sandwich estimator, and the degrees of freedom for its tests."""
    if kind == "hc1":
        return rows.meat * count / freedom, freedom
    if kind == "hc3":
        if rows.sole_rows:
            raise InputError(
                f"HC3 errors are undefined here: {counted(rows.sole_rows, 'row')} alone determine a coefficient, as "
                f"the only row of a level does. Use {option('std_errors', 'hc1')}."
            )
        return rows.meat, freedom
    groups = len(rows.clusters)
    if groups < 2:
        raise InputError(f"{option('cluster')} puts all the rows in one cluster; it takes at least two.")
    return rows.cluster_sums.T @ rows.cluster_sums * (groups / (groups - 1) * (count - 1) / freedom), groups - 1


def _wald(factor: Factor, z: Floats, covariance: Floats, first: int) -> float | None:
    """F for all the slopes. T is triangular, so they are zero exactly when their whitened values are."""
    whitened, covariance = np.linalg.solve(factor.inverse, z[factor.chosen])[first:], covariance[first:, first:]
    if not len(whitened) or np.linalg.matrix_rank(covariance, rtol=1e-10, hermitian=True) < len(whitened):
        return None
    return float(whitened @ np.linalg.solve(covariance, whitened)) / len(whitened)


def diagnose(problem: Problem, run: Run, quality: Quality, rows: Influence) -> Diagnostics:
    factor, unit = _factor(run), problem.scaling.scale[-1]
    inflation = np.full(problem.size, np.nan)
    inflation[factor.chosen] = factor.row_lengths**2
    if quality.exact:
        return Diagnostics(inflation[1:], None, ())
    squares, fitted = run.squares / unit**2, len(factor.chosen)
    per_distance = fitted * squares / (problem.summary.rows - fitted)
    influential = tuple(
        InfluentialRow(int(row) + 1, float(cook / per_distance), float(leverage), float(-residual * unit))
        for row, (cook, leverage, residual) in zip(rows.top_rows, rows.top, strict=True)
    )
    return Diagnostics(inflation[1:], float(rows.differences / squares), influential)


@dataclass(frozen=True)
class Tests:
    """For each parameter, intercept first. NaN stands for a figure that is withheld."""

    t: Floats
    p: Floats
    lower: Floats
    upper: Floats
    f_p: float | None


def critical_value(inference: Inference, confidence: float) -> float:
    return t_critical(1 - confidence, inference.test_df)


def tests_of(model: Model, inference: Inference) -> Tests:
    values, errors = model.line.parameters, inference.std_errors
    t = values / np.where(errors > 0, errors, np.nan)
    reach = critical_value(inference, inference.confidence) * errors
    f = inference.f_statistic
    f_p = None if f is None else f_tail(f, inference.model_df, inference.test_df)
    p = np.array([t_tail(value, inference.test_df) for value in t.tolist()])
    return Tests(t, p, values - reach, values + reach, f_p)
