"""Standard errors and what follows from them. The covariance is σ²TTᵀ ÷ Σw, with T the curvature's factor."""

import math
from functools import partial

import numpy as np

from gradfit.arrays import Floats, length
from gradfit.errors import InputError
from gradfit.inference.figures import Diagnostics, Inference, InfluentialRow, Quality
from gradfit.messages import counted, option
from gradfit.objectives.factor import InverseFactor
from gradfit.options import EvaluationOptions
from gradfit.passes.influence import Influence, influence
from gradfit.passes.root import square_root
from gradfit.passes.summary import Summary
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Run


def reason_to_withhold(problem: Problem, run: Run) -> str | None:
    """Why standard errors, and all that is built on them, would mislead."""
    design = problem.design
    if run.status != "converged":
        return "they hold only at the optimum"
    if problem.objective.penalized:
        return "a penalty or a bound biases the coefficients, and the usual formulas do not hold"
    if not problem.loss.quadratic:
        return f"the usual formulas hold only for squared loss, not for the {problem.objective.loss} loss"
    if design is None:
        return "a matrix-free fit has no summary to take them from"
    if np.count_nonzero(design.penalty.movable) >= problem.summary.rows:
        return "there are no residual degrees of freedom, with no more rows than coefficients"
    if run.optimizer == "auto":
        return None
    idle = problem.scaling.constant & (run.line.slopes != 0) & (np.arange(problem.size - 1) != problem.scaling.anchor)
    if design.aliases or idle.any():
        return "some columns are constant or collinear, so the data do not determine their coefficients"
    return None


def _factor(problem: Problem) -> InverseFactor:
    assert problem.design is not None and problem.design.factor is not None
    return problem.design.factor


def row_influence(problem: Problem, run: Run, kind: str) -> Influence:
    """One more pass. Residuals are in standardized units."""
    scaling, factor = problem.scaling, _factor(problem)
    per_column = scaling.inverse_scale
    whitening = np.zeros((problem.size, factor.matrix.shape[1]))
    whitening[factor.chosen] = factor.matrix * per_column[factor.chosen, None] / math.sqrt(problem.summary.weight)
    theta = np.append(run.optimum.point.theta * per_column, -1 / scaling.y_scale)
    assert problem.rows is not None
    of = partial(influence, center=scaling.center, theta=theta, whitening=whitening, kind=kind)
    return problem.rows.map(of).reduce(Influence.merge)


def infer(
    problem: Problem, run: Run, quality: Quality, options: EvaluationOptions, rows: Influence | None
) -> tuple[Inference, Floats]:
    """The inference, and a root of the covariance of the standardized coefficients in the target's units."""
    scaling, summary, factor, kind = problem.scaling, problem.summary, _factor(problem), options.std_errors
    assert isinstance(summary, Summary)
    count, fitted, unit = summary.rows, len(factor.chosen), scaling.y_scale
    freedom = test_freedom = count - fitted
    model_freedom, squares = fitted - scaling.centered, 0.0 if quality.exact else run.squares
    sigma = math.sqrt(squares / freedom)
    root = np.zeros((problem.size, fitted))
    f_statistic = None
    if kind == "classical" or rows is None or quality.exact:
        root[factor.chosen] = factor.matrix * (sigma / math.sqrt(summary.weight))
        if squares and model_freedom and quality.r_squared is not None:
            f_statistic = max(problem.total_squares - squares, 0.0) / model_freedom / (squares / freedom)
    else:
        meat, test_freedom = _meat(rows, kind, count, freedom)
        root[factor.chosen] = factor.matrix @ square_root(meat / summary.weight).T * unit
        f_statistic = _wald(factor, run.optimum.point.theta, meat / summary.weight, int(scaling.centered))

    errors = np.full(problem.size, np.nan)
    errors[factor.chosen] = (np.sqrt(np.einsum("ij,ij->i", root, root)) * scaling.inverse_scale)[factor.chosen]
    if scaling.centered:
        errors[0] = length(np.concatenate([[1.0], -scaling.x_center / scaling.x_scale]) @ root)
        if scaling.anchor is not None:
            errors[0], errors[1 + scaling.anchor] = np.nan, errors[0] / abs(scaling.x_center[scaling.anchor])
    adjusted = aic = bic = None
    if quality.r_squared is not None:
        adjusted = 1 - (1 - quality.r_squared) * (count - scaling.centered) / freedom
    if squares:
        deviance = count * (math.log(2 * math.pi * squares / count) + 1) - summary.log_weights
        aic, bic = deviance + 2 * fitted, deviance + math.log(count) * fitted
    figures = freedom, test_freedom, model_freedom, sigma, adjusted, f_statistic, aic, bic
    return Inference(kind, options.confidence, errors, *figures), root  # type: ignore[arg-type]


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


def _wald(factor: InverseFactor, z: Floats, covariance: Floats, first: int) -> float | None:
    """F for all the slopes. T is triangular, so they are zero exactly when their whitened values are."""
    whitened, covariance = np.linalg.solve(factor.matrix, z[factor.chosen])[first:], covariance[first:, first:]
    if not len(whitened) or np.linalg.matrix_rank(covariance, rtol=1e-10, hermitian=True) < len(whitened):
        return None
    return float(whitened @ np.linalg.solve(covariance, whitened)) / len(whitened)


def diagnose(problem: Problem, run: Run, quality: Quality, rows: Influence) -> Diagnostics:
    factor, unit = _factor(problem), problem.scaling.y_scale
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
