"""Every pass gives on a block of codes what plain algebra gives on its dummies."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy.sparse import csr_array

import gradfit
from gradfit.descent.losses import SQUARED
from gradfit.passes.block import Block, joined
from gradfit.passes.gradient import longest_row, row_totals
from gradfit.passes.moments import measure
from gradfit.passes.precise import precise_totals
from gradfit.passes.root import rooted
from gradfit.passes.stream import LocalStream
from gradfit.passes.summary import summarize
from gradfit.records import replace
from gradfit.terms.matrix import Category, Coded, dense

ROWS = 300


@pytest.fixture(params=["plain", "weighted"])
def pair(request, monkeypatch):
    """A coded block, in several runs, and its matrix written out by hand."""
    monkeypatch.setattr("gradfit.terms.matrix._RUN", 64)
    monkeypatch.setattr("gradfit.passes.products._worth_filling_in", lambda block: False)
    random = np.random.default_rng(0)
    a, b, (u, v, y) = random.integers(3, size=ROWS), random.integers(2, size=ROWS), random.normal(3, 1, (3, ROWS))
    categories = (
        Category(a, np.array([-1, 1, 2])),
        Category(b, np.array([3, 4]), v),
        Category(0 * a + 1, np.array([-1, 5])),
    )
    x = Coded(np.column_stack([u, v]), np.array([0, 6]), categories, 7)
    weights = random.uniform(1, 9, ROWS) if request.param == "weighted" else None
    by_hand = np.column_stack([u, a == 1, a == 2, v * (b == 0), v * (b == 1), np.ones(ROWS), v])
    return Block(x, y, range(ROWS), weights), by_hand


def test_rows_and_columns_are_those_of_the_dummies(pair):
    block, x = pair
    assert np.array_equal(dense(joined([block.take(np.arange(9)), block.span(9, ROWS).copy()]).x), x)
    for chosen in ([6, 0], [4, 0, 2], [1]):
        assert np.array_equal(dense(block.columns(np.array(chosen)).x), x[:, chosen])


def test_summaries_are_the_products_of_the_dummies(pair):
    block, x = pair
    summary, weights = summarize(block), block.weighted(np.ones(ROWS))
    z = np.column_stack([np.ones(ROWS), np.column_stack([x, block.y]) - summary.center])
    assert summary.products == approx((z.T * weights) @ z, abs=1e-9)
    for moments in (summary.moments, measure(block)):
        assert moments.spread**2 == approx(np.cov(z[:, 1:].T, aweights=weights, ddof=0).diagonal())
        assert moments.spread[5] == 0


def test_a_root_taken_level_by_level_is_that_of_the_dummies(pair, monkeypatch):
    monkeypatch.setattr("gradfit.passes.root._MANY_DUMMIES", 0)
    monkeypatch.setattr("gradfit.passes.root._rows_at_once", lambda width: 40)
    block, by_hand = pair
    center = np.linspace(0.5, 3, 8)
    root = rooted(summarize(block).moved(center), LocalStream(items=[block])).root.matrix
    z = np.column_stack([np.ones(ROWS), np.column_stack([by_hand, block.y]) - center])
    assert root.T @ root == approx(block.weighted(z.T) @ z, rel=1e-11)


def test_a_trend_in_calendar_years_for_each_of_many_levels_is_that_of_each_level_alone():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.arange(9000) % 90, "year": random.integers(2010, 2015, 9000)})
    frame["y"] = np.sin(frame.g) * (frame.year - 2012) + random.normal(size=9000)
    lines = frame.groupby("g").apply(lambda own: np.polyfit(own.year - 2012, own.y, 1)[1])
    assert gradfit.fit(frame, "y ~ C(g)*year").predict(frame[:90].assign(year=2012)) == approx(list(lines), abs=1e-8)


@pytest.mark.filterwarnings("ignore::gradfit.GradfitWarning")
@pytest.mark.parametrize(("formula", "expected"), [("y ~ x + a", 2.2), ("y ~ a*x", 2.2), ("y ~ a", 2.75)])
def test_a_category_of_one_level_changes_no_prediction(formula, expected):
    result = gradfit.fit({"x": [1, 2, 3, 4], "a": ["north"] * 4, "y": [1, 3, 2, 5]}, formula)
    assert result.predict({"x": [2, 2], "a": ["north", "south"]}) == approx([expected, np.nan], nan_ok=True)


@pytest.mark.parametrize(("weights", "kind"), [(None, "bound"), ("w", "estimate")])
def test_a_model_with_hundreds_of_levels_can_be_updated(weights, kind):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"g": random.integers(400, size=8000), "w": random.exponential(size=8000)})
    frame["y"], frame["one"] = np.sin(frame.g) + random.normal(size=8000), 1.0
    result = gradfit.fit(frame[:4000], "y ~ C(g)", weights=weights).update(frame[4000:])
    w = frame[weights or "one"]
    means = (frame.y * w).groupby(frame.g).sum() / w.groupby(frame.g).sum()
    assert (result.status, result.error_kind) == ("converged", kind)
    assert result.predict({"g": means.index}) == approx(means.to_numpy(), abs=1e-11)


def test_each_product_of_a_merged_summary_is_within_the_rounding_of_its_columns(pair):
    block, x = pair
    summary = summarize(block.span(0, 290)).merge(summarize(block.span(290, ROWS)))
    roundings = np.full(9, summary.rounding) if summary.roundings is None else summary.roundings
    assert (roundings[2] < summary.rounding) == (block.weights is None)
    exact = np.vectorize(Fraction)
    z = exact(np.column_stack([np.ones(ROWS), x, block.y])) - exact(np.append(0.0, summary.center))
    errors = np.abs(exact(summary.products) - (z.T * exact(block.weighted(np.ones(ROWS)))) @ z)
    assert (errors <= np.maximum.outer(roundings, roundings) * np.outer(summary.sizes, summary.sizes)).all()


def test_hundreds_of_levels_meet_their_bound_in_one_pass(monkeypatch):
    monkeypatch.setattr("gradfit.solvers.least_squares.refine", None)
    random = np.random.default_rng(4)
    codes = {f"g{count}": random.integers(count, size=30_000) for count in (12, 50, 60, 150)}
    x = random.normal(size=30_000)
    effects = {name: random.normal(size=150) for name in codes}
    frame = pd.DataFrame({name: pd.Categorical(own) for name, own in codes.items()})
    frame = frame.assign(x=x, y=x + sum(effects[name][own] for name, own in codes.items()) + random.normal(size=30_000))
    dummies = pd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float).assign(one=1.0).to_numpy()
    slope = np.linalg.solve(dummies.T @ dummies, frame.y.to_numpy() @ dummies)[0]
    assert gradfit.fit(frame, target="y").to_pandas().coefficient["x"] == approx(slope, rel=1e-9)


def test_the_gradient_is_that_of_the_dummies(pair):
    block, x = pair
    center, theta = np.random.default_rng(1).normal(size=(2, 8))
    z = np.column_stack([np.ones(ROWS), x - center[:-1]])
    residuals = z @ theta - (block.y - center[-1])
    assert row_totals(block, center, theta).gradient == approx(block.weighted(residuals) @ z)
    assert longest_row(block, center, np.ones(7)) == approx(block.weighted((z * z).sum(axis=1)).max())


@pytest.mark.parametrize("coded", [True, False])
def test_the_precise_gradient_of_stored_entries_has_thirty_digits(pair, coded):
    block, x = pair
    theta = np.random.default_rng(1).normal(size=8) * 10.0 ** np.arange(-4, 4)
    totals = precise_totals(block if coded else replace(block, x=csr_array(x)), theta, 0 * theta, SQUARED)
    exact = np.vectorize(Fraction)
    z = exact(np.column_stack([np.ones(ROWS), x]))
    gradient = (exact(block.weighted(np.ones(ROWS))) * (z @ exact(theta) - exact(block.y))) @ z
    assert np.abs((exact(totals.high) + exact(totals.low)) / gradient - 1).max() < 1e-29


@pytest.mark.parametrize("kind", ["hc1", "hc3", "cluster"])
def test_errors_with_interacting_categories_match_statsmodels(kind):
    random = np.random.default_rng(2)
    frame = pd.DataFrame({name: random.choice(list("pqrs"), ROWS) for name in "ab"})
    frame = frame.assign(x=random.normal(50, 1, ROWS), y=random.normal(size=ROWS), w=random.uniform(1, 3, ROWS))
    frame["g"] = random.integers(30, size=ROWS)
    formula, clustered = "y ~ a * b + a * x", kind == "cluster"
    ours = gradfit.fit(frame, formula=formula, weights="w", **{"cluster": "g"} if clustered else {"std_errors": kind})
    how = {"cov_type": "cluster", "cov_kwds": {"groups": frame.g}} if clustered else {"cov_type": kind.upper()}
    theirs = smf.wls(formula, frame, weights=frame.w).fit(**how)
    assert sorted(ours.to_pandas().std_error) == approx(sorted(theirs.bse), rel=1e-8)


def test_many_far_off_numbers_beside_a_category_keep_their_digits_in_a_prediction():
    random = np.random.default_rng(3)
    x, level = random.integers(100, size=(ROWS, 12)), random.integers(3, size=ROWS)
    y = x @ random.normal(size=12) + level
    frame = (
        pd.DataFrame(x + 1e13).add_prefix("t").assign(g=np.array(list("pqr"))[level], y=y + random.normal(size=ROWS))
    )
    near = frame.assign(**{f"t{j}": x[:, j] for j in range(12)})
    assert gradfit.fit(frame, target="y").predict(frame) == approx(
        gradfit.fit(near, target="y").predict(near), abs=1e-7
    )
