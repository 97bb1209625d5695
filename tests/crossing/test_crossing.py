"""Features that are drawn at random and used together agree with a plain reference, or are refused as the docs say.

`DRAWS=0:5000 pytest tests/crossing` takes more of them.
"""

import datetime
import math
import os
import re

import numpy as np
import pandas as pd
import pytest
from crossing.draws import CATEGORIES, CURVES, MEANS, TEXT_FILES, draw
from crossing.reference import Reference, basis_of, columns_of, rows_in_use
from pytest import approx

import gradfit

SEEDS = range(*map(int, os.environ.get("DRAWS", "0:120").split(":")))
if "DRAWS" not in os.environ:
    # Rare kinds: instruments beside collinear terms or no intercept; an empty cell; no term left; a constant term in
    # place of the intercept; separated rows; stages whose errors add up.
    SEEDS = [*SEEDS, 220, 252, 1003, 5089, 12103, 12735, 20504, 71603, 71760, 72459, 90753, 93267, 94490]


def close(expected, rel=1e-6):
    return approx(expected, rel=rel, abs=1e-7, nan_ok=True)


def is_refused(case):
    """The combinations that docs/limits.md lists."""
    errors = case.options.get("std_errors")
    if "absorb" in case.options or case.instrumented:
        return bool(case.options.keys() & {"l1", "l2", "loss", "by", "offset"}) or errors in ("hc2", "hc3")
    return (case.penalized and errors is not None) or (case.loss != "squared" and errors in ("hc2", "hc3"))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_draw_agrees_with_the_reference(seed, tmp_path):
    case = draw(seed)
    print(case)
    summarized = not (case.penalized and case.loss in ("huber", "quantile"))

    def fit(rows):
        return gradfit.fit(case.contained(rows, tmp_path), case.formula, keep_summary=summarized, **case.options)

    if is_refused(case):
        with pytest.raises(gradfit.InputError):
            fit(case.rows)
        return
    rows = rows_in_use(case)
    reference = Reference(case, rows, rows)
    leveraged = case.options.get("std_errors") in ("hc2", "hc3")
    if leveraged and "by" not in case.options and has_a_lone_row(reference):
        with pytest.raises(gradfit.InputError, match="alone"):
            fit(case.rows)
        return

    result = fit(case.rows)
    if can_update(case) and seed % 2:
        rest = case.contained(case.rows[100:], tmp_path)  # without the first rows, x:year costs the bound some digits
        result = fit(case.rows[:100]).update(rest, tolerance=1e-7)
    if seed % 3 == 0:
        result.save(tmp_path / "model.json")
        result = gradfit.load(tmp_path / "model.json")
    if "by" not in case.options:
        check_fit(result, reference, tmp_path)
        return

    [column] = case.options["by"]
    expected = np.full(len(case.new_rows), np.nan)
    for key, own in rows.groupby(column, observed=True):
        reference = Reference(case, own, rows)
        if len(own) < 2 or (leveraged and has_a_lone_row(reference)):
            assert key not in result
            continue
        predictions = check_fit(result[key], reference, tmp_path)
        expected = np.where(case.new_rows[column].isin([key]), predictions, expected)
    assert result.predict(case.contained(case.new_rows, tmp_path)) == close(expected)


def can_update(case):
    return (
        case.loss == "squared"
        and not case.instrumented
        and not case.options.keys() & {"absorb", "by", "std_errors", "cluster"}
        and "spline" not in case.formula
    )


def has_a_lone_row(reference):
    return (reference.span() ** 2).sum(axis=1).max() > 1 - 1e-8


def check_fit(result, reference, folder):
    """Gives the right predictions for the new rows."""
    case, new = reference.draw, reference.draw.new_rows
    before = reference.rows
    reference = Reference(case, before[~reference.separated()], reference.whole)
    assert (result.status, result.rows_used) == ("converged", len(reference.rows))
    by_name = not any(curve in case.formula for curve in CURVES)
    if by_name:
        check_terms(result, reference)
    if case.loss in ("squared", *MEANS) and not case.penalized:
        if by_name:
            check_coefficients(result, reference)
        check_tests(result, reference)
        band = reference.band(reference.design(new), reference.offset(new))
        expected = band[:, 0]
        if not reference.absorbed:
            check_interval(result.predict(case.contained(new, folder), "confidence"), band)
            check_effects(result, reference, before)
    else:
        x = reference.named_design(reference.rows, result.terms)
        cost = reference.cost(x, result.intercept, result.coefficients)
        assert cost <= reference.lowest_cost(x) * (1 + 2e-6) and result.cost == close(cost)
        expected = result.intercept + reference.named_design(new, result.terms) @ result.coefficients
        design = reference.design(new)
        determined = ~np.isnan(design).any(axis=1) if case.penalized else reference.coordinates(design)[1]
        expected = np.where(determined, reference.in_own_units(expected + reference.offset(new)), np.nan)

    assert result.predict(case.contained(new, folder)) == close(expected)
    check_score(result, case, expected, folder)
    if not reference.absorbed:
        check_equation(result, case, expected)
    return expected


def check_terms(result, reference):
    """The terms, as they are named, span what the formula asks for, and each category has the right baseline."""
    case, rows = reference.draw, reference.rows
    named = np.hstack([reference.design(rows, []), reference.named_design(rows, result.terms)])
    both = np.hstack([named, reference.design(rows)])
    assert basis_of(named).shape[1] == basis_of(both).shape[1] == reference.rank
    for column in {"g", "h", "year"} & {CATEGORIES.get(term) for term in case.terms} if case.intercept else ():
        levels = reference.levels(column)
        baseline = None if case.penalized else case.options.get("baseline", {}).get(column, levels[0])
        found = {name for name in result.terms if name.startswith(f"{column}[") and ":" not in name}
        assert found == {f"{column}[{level}]" for level in levels if level != baseline}


def check_coefficients(result, reference):
    table = result.to_pandas()
    table = table[(table.coefficient != 0) | table.std_error.notna()]
    x = reference.named_design(reference.rows, table.index) * reference.root[:, None]
    sizes = np.linalg.norm(x, axis=0)
    effects = reference.span([]) if reference.absorbed else x[:, :0]
    assert len(table) + effects.shape[1] == reference.rank
    coefficients, covariance, _ = reference.estimates(np.hstack([x / sizes, effects]))
    errors = np.sqrt(np.abs(covariance.diagonal()[: len(table)])) / sizes
    assert table.coefficient.to_numpy() == close(coefficients[: len(table)] / sizes)
    assert table.std_error.fillna(0).to_numpy() == approx(errors, rel=1e-5, abs=1e-5)
    case = reference.draw
    if case.intercept and not (case.instrumented or case.options.keys() & {"loss", "offset"}):
        total = reference.w @ (reference.y - np.average(reference.y, weights=reference.w)) ** 2
        assert result.r_squared == close(1 - reference.squares()[0] / total)


def check_tests(result, reference):
    """Each term is tested by comparing the models with it and without it."""
    case, table = reference.draw, result.anova().to_pandas()
    if not case.intercept:  # then a model without a category is not a formula without it
        return
    factors = {term: {CATEGORIES.get(name, name) for name in term.split(":")} for term in case.terms}
    assert len(table) == len(case.terms)
    for term in case.terms:
        found = table.loc[term if term in table.index else re.sub(r"C\((\w+)\)", r"\1", term)]
        others = [other for other in case.terms if other != term and not factors[term] < factors[other]]
        without, lower = reference.squares(others)
        within, higher = reference.squares([*others, term])
        assert found.df == higher - lower
        if not found.df:
            continue
        if case.loss == "squared" and not case.instrumented:
            assert found.sum_squares == close(without - within, 1e-5)
        if len(others) == len(case.terms) - 1 and np.isfinite(found.f):
            assert found.f == close(wald(reference, others), 1e-5)
            assert result.test(term).f == close(found.f)


def wald(reference, others):
    """F for all that the other terms leave unexplained."""
    narrow, whole = reference.span(others), reference.span()
    added = np.linalg.svd(whole - narrow @ (narrow.T @ whole), full_matrices=False)[0][
        :, : whole.shape[1] - narrow.shape[1]
    ]
    coefficients, covariance, _ = reference.estimates(np.hstack([added, narrow]))
    count = added.shape[1]
    return coefficients[:count] @ np.linalg.solve(covariance[:count, :count], coefficients[:count]) / count


def check_interval(found, band):
    """A robust error that is zero but for rounding is withheld."""
    vanishing = np.abs(band[:, 2] - band[:, 1]) < 1e-4
    assert found[:, 0] == close(band[:, 0])
    assert found[~vanishing] == close(band[~vanishing], 1e-5)


def check_effects(result, reference, before):
    """`before` are the rows in use and those that were set aside as separated, which count in ranges and shares."""
    terms = " ".join(reference.draw.terms)
    two_uses = any(
        f"C({name})" in terms and name in columns_of(terms.replace(f"C({name})", "")) for name in ("year", "dose")
    )
    if "z" not in columns_of(terms) or two_uses or any(text in terms for text in ("I(dose", "(day", "I(h")):
        return
    ends = [before.z.min(), before.z.max()]
    expected = reference.band(np.array([reference.average_row("z", value, before) for value in ends]), 0.0)
    in_products = {factor for term in reference.draw.terms for factor in term.split(":")} - {*reference.draw.terms}
    categories = [CATEGORIES[factor] for factor in in_products & CATEGORIES.keys()]
    lost = any(before[name].nunique() > reference.rows[name].nunique() for name in categories)  # yet it keeps its share
    if lost or np.isnan(expected).any():
        with pytest.raises(gradfit.InputError, match="not determined"):
            result.effects("z")
        return
    found = result.effects("z").to_pandas().iloc[[0, -1]]
    assert found.index.to_numpy() == close(ends)
    check_interval(found.to_numpy(), expected)


def check_score(result, case, expected, folder):
    known = np.isfinite(expected) & case.new_rows.y.notna().to_numpy()
    if known.sum() > 1:
        scored, errors = result.score(case.contained(case.new_rows[known], folder)), (case.new_rows.y - expected)[known]
        assert (scored.rows_used, scored.rmse, scored.mae) == close(
            (known.sum(), errors.pow(2).mean() ** 0.5, errors.abs().mean())
        )


def check_equation(result, case, expected):
    code = compile(result.equation("python"), "equation", "eval")
    rows = case.new_rows.astype(dict.fromkeys(case.new_rows.select_dtypes("float32"), str))
    rows = rows.astype(dict.fromkeys(case.new_rows.select_dtypes("float32"), float))
    if case.container in TEXT_FILES and case.key == "close times":  # a label is the text that the file has
        rows["id"] = rows.id.astype(str)
    cells = [
        {name: None if pd.isna(cell) else cell for name, cell in row.items()}
        for row in rows.astype(object).to_dict("records")
    ]
    found = [eval(code, {"math": math, "datetime": datetime, "row": row}) for row in cells]
    assert found == close(list(expected), 1e-5)
