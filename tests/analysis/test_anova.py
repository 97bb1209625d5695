"""Analyses of variance and tests of whole categories, against comparisons of models on explicit dummies."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gradfit


def residual_squares(rows, terms):
    """With the rank of the design, in which every term has a column for each of its cells."""
    columns = [np.ones((len(rows), 1))]
    for term in terms:
        labels = [name for name in term.split(":") if rows[name].dtype.kind != "f"]
        numbers = rows[[name for name in term.split(":") if name not in labels]].prod(axis=1).to_numpy()
        cells = pd.get_dummies(rows[labels].agg("/".join, axis=1)).to_numpy() if labels else 1.0
        columns.append(cells * numbers[:, None])
    root = np.sqrt(rows.w.to_numpy())
    x, y = np.hstack(columns) * root[:, None], rows.y.to_numpy() * root
    solution, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-10)
    return np.sum((y - x @ solution) ** 2), rank


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(1)
    county = random.integers(7, size=160)
    frame = pd.DataFrame({"county": [f"c{code}" for code in county], "state": [f"s{code // 3}" for code in county]})
    frame = frame.assign(g=random.choice(list("pqr"), 160), h=random.choice(list("uvz"), 160), area=county**2.0)
    frame = frame.assign(a=random.normal(50, 9, 160), b=random.normal(size=160), w=random.uniform(1, 3, 160))
    frame = frame.assign(total=frame.a + frame.b, y=county // 3 + 0.1 * frame.a + random.normal(size=160))
    return frame[~(frame.g + frame.h).isin(["pu", "rz"])]


def test_a_nested_term_is_tested_for_what_it_adds():
    table = {"state": list("AAAABBBB"), "county": list("ppqqrrss"), "y": [1, 2, 2, 3, 11, 12, 11, 13]}
    result = gradfit.fit(table, "y ~ state + county")
    found = result.anova().to_pandas()
    assert found.df.tolist() == [0, 2]
    assert (found.sum_squares["county"], found.p["county"]) == approx((1.25, 0.543), rel=1e-3)
    assert (result.test("county").df, result.test("county").p) == approx((2, found.p["county"]))
    with pytest.raises(gradfit.InputError, match="other terms can take its place"):
        result.test("state")


@pytest.mark.parametrize("absorbed", [[], ["h"]])
@pytest.mark.parametrize(
    "right",
    ["state + county + a", "county + area + g", "a + b + total + g", "g*county", "state*a + county*a", "g*b + g*state"],
)
def test_nested_collinear_and_empty_cell_designs_match_comparisons_of_models(rows, right, absorbed):
    table = gradfit.fit(rows, f"y ~ {right}", weights="w", absorb=absorbed or None).anova().to_pandas()
    squares, rank = residual_squares(rows, [*table.index, *absorbed])
    for term, found in table.iterrows():
        others = [other for other in table.index if not set(term.split(":")) <= set(other.split(":"))] + absorbed
        (without, lower), (within, higher) = residual_squares(rows, others), residual_squares(rows, [*others, term])
        assert found.df == higher - lower
        if found.df:
            assert found.sum_squares == approx(without - within, rel=1e-7)
            assert found.f == approx((without - within) / found.df / (squares / (len(rows) - rank)), rel=1e-7)


def test_an_empty_cell_at_the_baseline_changes_nothing(rows):
    first, second = (gradfit.fit(rows, "y ~ g*h", baseline={"g": level}, std_errors="hc1") for level in "pq")
    assert first.anova()["df"].tolist() == [2, 2, 2]
    assert first.anova()["f"] == approx(second.anova()["f"]) and first.test("g:h").f == approx(second.anova()["f"][2])


@pytest.mark.parametrize("name", ["g:a", "a:g", "C(g):a", "a : C(g)"])
def test_an_interaction_is_tested_by_its_name_however_it_is_written(rows, name):
    result = gradfit.fit(rows, "y ~ g*a")
    assert (result.test(name).df, result.test(name).f) == approx((2, result.anova()["f"][2]))
