"""Wald tests, and the analysis of variance that is made of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.arrays import Floats, Indexes
from gradfit.errors import InputError
from gradfit.inference.figures import Inference
from gradfit.inference.tails import f_tail
from gradfit.inference.tests import critical_value, errors_of, wald
from gradfit.messages import counted, quoted
from gradfit.model.coefficients import inference_for, standardized
from gradfit.model.model import KeptSummary, Model
from gradfit.passes.root import rooted_without_rows
from gradfit.passes.summary import stack_roots
from gradfit.terms.plan import INTERCEPT, term_name
from gradfit.terms.restrictions import Restriction, restrictions, term_places

_REDUNDANT = 1e-12


@dataclass(frozen=True)
class WaldTest:
    """F has `df` and `test_df` degrees of freedom. The last four figures are only for a single restriction."""

    restrictions: tuple[str, ...]
    f: float
    p: float
    df: int
    test_df: int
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
    names, lacking = [INTERCEPT, *model.plan.names], np.isnan(inference.std_errors)
    kept = []
    for each in restrictions(hypothesis, model.plan):
        without = [place for place in each.weights if lacking[place]]
        left_out = each.implied and not model.line.parameters[without].any()
        if without and not left_out:
            raise InputError(f"{quoted(names[without[0]])} has no standard error, so it cannot be tested.")
        kept += [] if without else [each]
    matrix, values = _independent(kept, len(names))
    estimates, combinations = matrix @ model.line.parameters, standardized(model, matrix)
    sizes = np.abs(combinations).max(axis=1)  # so that the squares stay in range
    errors = errors_of(combinations / sizes[:, None], root) * sizes
    if not errors.all() or (f := wald(estimates - values, combinations @ root)) is None:
        few = f", with only {counted(min(inference.clusters), 'cluster')}" if inference.clusters else ""
        raise InputError(f"The test is undefined: its covariance is singular{few}. Test fewer restrictions.")
    written = tuple(_written(each, names) for each in kept)
    figures = written, f, f_tail(f, len(values), inference.test_df), len(values), inference.test_df
    if len(values) > 1:
        return WaldTest(*figures, inference.confidence)
    estimate, error = float(estimates[0]), float(errors[0])
    reach = critical_value(inference, inference.confidence) * error
    return WaldTest(*figures, inference.confidence, estimate, error, estimate - reach, estimate + reach)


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
    """Type II: each term is tested in the model that lacks the terms that contain it.

    F comes from the model's own covariance, and a sum of squares from the classical one, which gives what least squares
    would lose without the term.
    """
    inference, kept, root = _testable(model, "an analysis of variance")
    terms, slopes = model.plan.terms, np.append(0.0, model.line.slopes * kept.scale)
    fitted = np.isfinite(inference.std_errors) | (slopes != 0)
    fitted[1:] &= kept.summary.moments.spread[:-1] > 0
    spans = [np.array(span, dtype=np.int64)[fitted[span.start : span.stop]] for span in term_places(model.plan)]
    factors = [{(factor.of, factor.kind == "missing") for factor in term} for term in terms]
    products = [(each, span) for each, span in zip(factors, spans, strict=True) if len(each) > 1]
    unit_root = None
    if inference.residual_sd is not None:
        classical = inference.kind == "classical"
        unit_root = root / inference.residual_sd if classical else _unit_root(model, kept, np.concatenate(spans))
    f, squares = np.full((2, len(terms)), np.nan)
    for index, (own, span) in enumerate(zip(factors, spans, strict=True)):
        places = np.concatenate([*(wider for each, wider in products if own < each), span])
        if len(span):
            f[index] = wald(slopes[places], root[places], len(span))
        if len(span) and unit_root is not None:
            squares[index] = wald(slopes[places], unit_root[places], len(span))
    df = np.array([len(span) for span in spans], dtype=np.int64)
    p = np.array([f_tail(value, count, inference.test_df) for value, count in zip(f, df, strict=True)])
    return {"term": list(map(term_name, terms)), "sum_squares": squares * df, "df": df, "f": f, "p": p}


def _unit_root(model: Model, kept: KeptSummary, places: Indexes) -> Floats:
    """Like `covariance_root`, for classical errors and a residual variance of 1."""
    summary = rooted_without_rows(kept.summary).moved(np.append(model.line.center, kept.summary.center[-1]))
    assert summary.root is not None
    chosen = np.append(0, places) if model.quality.centered else places
    root = np.zeros((len(kept.scale) + 1, len(chosen)))
    root[chosen] = np.linalg.inv(stack_roots(summary.root.matrix[:, chosen] / np.append(1.0, kept.scale)[chosen]))
    return root
