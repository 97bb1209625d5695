"""Wald tests, and the analysis of variance that is made of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.inference.figures import Inference
from gradfit.inference.tests import errors_of, f_tail, wald
from gradfit.messages import counted, quoted
from gradfit.model.coefficients import inference_for, own_intercept, standardized
from gradfit.model.model import KeptSummary, Model
from gradfit.passes.root import rooted_without_rows
from gradfit.passes.summary import stack_roots
from gradfit.terms.plan import INTERCEPT, Factor, Plan, term_name
from gradfit.terms.restrictions import Restriction, restrictions, term_places

_REDUNDANT = 1e-12
_UNMOVED = 1e-7  # in standardized units, where the shares of a real relation are far larger


@dataclass(frozen=True)
class WaldTest:
    """F has `df` and `test_df` degrees of freedom. The last four figures are only for a single restriction."""

    restrictions: tuple[str, ...]
    f: float
    p: float
    df: int
    test_df: int | None  # None for a likelihood, where f × df is χ²
    confidence: float
    estimate: float | None = None
    std_error: float | None = None
    lower: float | None = None
    upper: float | None = None


def _testable(model: Model, wanted: str) -> tuple[Inference, KeptSummary, Floats]:
    found = inference_for(model, wanted)
    if model.quality.exact:
        raise InputError(f"This model cannot give {wanted}: its fit is exact, so there is no error to test against.")
    return found


def wald_test(model: Model, hypothesis: str) -> WaldTest:
    inference, _, root = _testable(model, "a test")
    names = [INTERCEPT, *model.plan.names]
    given = restrictions(hypothesis, model.plan)
    for each in given:
        without = [place for place in each.weights if np.isnan(inference.std_errors[place])]
        if without and (not each.implied or model.line.parameters[without].any()):
            raise InputError(f"{quoted(names[without[0]])} has no standard error, so it cannot be tested.")
    matrix, values = _independent(given, len(names))
    implied = any(each.implied for each in given)
    if implied and np.isnan(inference.std_errors[1:]).any():
        matrix, values = _determined_part(model, matrix, values)
    estimates, combinations = matrix @ model.line.parameters, standardized(model, matrix)
    sizes = np.abs(combinations).max(axis=1)  # so that the squares stay in range
    errors = errors_of(combinations / sizes[:, None], root) * sizes
    if not errors.all() or (f := wald(estimates - values, combinations @ root, root)) is None:
        few = f", with only {counted(min(inference.clusters), 'cluster')}" if inference.clusters else ""
        raise InputError(f"The test is undefined: its covariance is singular{few}. Test fewer restrictions.")
    written = tuple(_written(each, names) for each in given)
    figures = written, f, f_tail(f, len(values), inference.test_df), len(values), inference.test_df
    if len(values) > 1 or (len(given) > 1 and implied):
        return WaldTest(*figures, inference.confidence)
    estimate, error = float(estimates[0]), float(errors[0])
    margin = inference.margin(error)
    return WaldTest(*figures, inference.confidence, estimate, error, estimate - margin, estimate + margin)


def _determined_part(model: Model, matrix: Floats, values: Floats) -> tuple[Floats, Floats]:
    """A category is tested for what it adds to the other terms, whichever of them were left out as collinear."""
    combinations = standardized(model, matrix)
    sizes = np.abs(combinations).max(axis=1)
    mixtures = _estimable(combinations / sizes[:, None] @ _geometry(model)[1]) / sizes
    if not len(mixtures):
        raise InputError("The test restricts no coefficient that the data determine: other terms can take its place.")
    return mixtures @ matrix, mixtures @ values


def _independent(given: list[Restriction], size: int) -> tuple[Floats, Floats]:
    """R and q of Rθ = q, without the restrictions that those before them imply."""
    places = sorted({place for each in given for place in each.weights})
    rows = np.array([[each.weights.get(place, 0.0) for place in places] for each in given])
    values = np.array([each.value for each in given])
    chosen: list[int] = []
    if rows.any():
        units = np.abs(rows).max(axis=0)
        rest = np.column_stack([rows / np.where(units > 0, units, 1.0), values])
        for index, row in enumerate(rest):  # Gaussian elimination
            if abs(row[pivot := np.abs(row[:-1]).argmax()]) > _REDUNDANT:
                later = index + 1 + np.flatnonzero(rest[index + 1 :, pivot])
                rest[later] -= np.outer(rest[later, pivot] / row[pivot], row)
                chosen.append(index)
            elif abs(row[-1]) > _REDUNDANT * np.abs(values).max():
                raise InputError("The restrictions contradict one another, so they cannot be tested together.")
    if not chosen:
        raise InputError("The test restricts no coefficient that the model estimated.")
    matrix = np.zeros((len(chosen), size))
    matrix[:, places] = rows[chosen]
    return matrix, values[chosen]


def _written(restriction: Restriction, names: list[str]) -> str:
    parts = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):.15g}*'}{names[place]}"
        for place, weight in restriction.weights.items()
    ]
    return f"{' '.join(parts).removeprefix('+ ')} = {restriction.value:.15g}"


def anova_columns(model: Model) -> dict[str, Any]:
    """Type II: the model without the terms that contain a term is compared with the one that lacks that term too.

    F comes from the model's own covariance, and a sum of squares from the classical one, which gives what least squares
    would lose without the term.
    """
    inference, kept, root = _testable(model, "an analysis of variance")
    terms: dict[tuple[str, ...], list[int]] = {}  # the curves of a spline are one term
    factors, anchor = [], own_intercept(model)
    for term, columns in zip(model.plan.terms, term_places(model.plan), strict=True):
        if anchor is not None and list(columns) == [1 + anchor]:  # as the intercept has no row
            continue
        if (names := tuple(_factor_name(factor, model.plan) for factor in term)) not in terms:
            factors.append({term_name((factor,)) for factor in term})
        terms.setdefault(names, []).extend(columns)
    slopes = np.append(0.0, model.line.slopes * kept.scale)
    spans = [np.array(span, dtype=np.int64) for span in terms.values()]
    products = [(each, span) for each, span in zip(factors, spans, strict=True) if len(each) > 1]
    unit_root, flat = _geometry(model)
    f, squares = np.full((2, len(terms)), np.nan)
    df = np.zeros(len(terms), dtype=np.int64)
    for index, (own, span) in enumerate(zip(factors, spans, strict=True)):
        places = np.concatenate([*(wider for each, wider in products if own < each), span])
        wider = np.pad(_estimable(flat[places[: len(places) - len(span)]]), [(0, 0), (0, len(span))])
        added = _estimable(np.column_stack([flat[places], wider.T]))
        df[index] = len(added)
        if not len(added):
            continue
        contrasts = np.vstack([wider, added])
        f[index] = wald(contrasts @ slopes[places], contrasts @ root[places], root, len(added))
        if inference.residual_sd is not None and model.instruments is None:
            squares[index] = wald(contrasts @ slopes[places], contrasts @ unit_root[places], unit_root, len(added))
    p = np.array([f_tail(value, count, inference.test_df) for value, count in zip(f, df.tolist(), strict=True)])
    return {"term": list(map(":".join, terms)), "sum_squares": squares * df, "df": df, "f": f, "p": p}


def _factor_name(factor: Factor, plan: Plan) -> str:
    """A category keeps its `C()` if the column is used as a number too."""
    return f"C({factor.of})" if factor.categorical and factor.of in plan.numbers else term_name((factor,))


def _geometry(model: Model) -> tuple[Floats, Floats]:
    """Like `covariance_root`, for classical errors and a residual variance of 1; and the flat directions.

    Each term that was left out gives one: a move of the standardized parameters that changes no fitted value.
    """
    inference, kept, _ = inference_for(model, "a test")
    fitted = np.isfinite(inference.std_errors) | (model.line.parameters != 0)
    fitted[0] = model.quality.centered
    fitted[1:] &= kept.summary.moments.spread[:-1] > 0
    chosen = np.flatnonzero(fitted)
    left_out = 1 + np.flatnonzero(~fitted[1:])
    summary = rooted_without_rows(kept.summary).moved(np.append(model.line.center, kept.summary.center[-1]))
    assert summary.root is not None
    order = np.append(chosen, left_out)
    triangle = stack_roots(summary.root.matrix[:, order] / np.append(1.0, kept.scale)[order])[: len(chosen)]
    unit_root = np.zeros((len(fitted), len(chosen)))
    unit_root[chosen] = np.linalg.inv(triangle[:, : len(chosen)])
    flat = -unit_root @ triangle[:, len(chosen) :]
    flat[left_out, np.arange(len(left_out))] = 1.0
    return unit_root, flat


def _estimable(changes: Floats) -> Floats:
    """`changes` has a row for each contrast, with how each flat direction moves it.

    The data determine only those combinations of the contrasts that none moves. Each row of the result is one.
    """
    if not changes.size:
        return np.eye(len(changes))
    vectors, values, _ = np.linalg.svd(changes, full_matrices=len(changes) > changes.shape[1])
    return np.asarray(vectors[:, np.count_nonzero(values > _UNMOVED) :].T)
