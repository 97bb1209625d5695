"""A fit with no factor notices terms that the data cannot tell apart."""

import numpy as np
import pytest
from oracle import Exact, codes, note
from pytest import approx
from scipy import sparse

import gradfit

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.GradfitWarning")


@pytest.mark.parametrize("apart", [0, 4e-12])
def test_twins_in_a_wide_sparse_table_get_the_warning_of_a_narrow_one(apart):
    random = np.random.default_rng(0)
    a, levels = random.normal(size=6000), np.arange(6000) % 2000
    twins = np.column_stack([a, a + apart * random.normal(size=6000)])
    dummies = sparse.csr_array((np.ones(6000), (np.arange(6000), levels)))[:, 1:]
    y = twins @ [3, -2]
    wide, narrow = gradfit.fit(sparse.hstack([twins, dummies]), y + np.sin(levels)), gradfit.fit(twins, y)
    assert wide.route == "matrix-free"
    assert note(wide, "collinear-column") == note(narrow, "collinear-column") != ""
    assert wide.coefficients[:2] == approx([1, 0], abs=1e-9)


def test_too_many_terms_for_a_factor_are_named_all_the_same(monkeypatch):
    monkeypatch.setattr("gradfit.routes.SPARSE_SUMMARY_WIDTH", 5)
    monkeypatch.setattr("gradfit.solvers.problems.MOST_SUSPECTS", 5)
    random = np.random.default_rng(0)
    x = sparse.csr_array(np.column_stack([random.normal(size=80), np.eye(8)[np.arange(80) % 8]]))
    result = gradfit.fit(x, random.normal(size=80))
    assert [f"'{term}'" in note(result, "collinear-column") for term in result.terms] == [False] + [True] * 8
    assert np.isfinite(result.predict(x)).all()
    one_level, no_level, two_levels = [3, 1, *[0] * 7], [3, *[0] * 8], [3, 1, 1, *[0] * 6]
    assert np.isnan(result.predict([one_level, no_level, two_levels])).tolist() == [False, True, True]


def test_no_fit_with_near_twins_is_called_converged_wrongly_and_in_silence(monkeypatch):
    monkeypatch.setattr("gradfit.routes.SPARSE_SUMMARY_WIDTH", 2)
    random, outcomes = np.random.default_rng(0), set()
    for apart in 10.0 ** -np.arange(1, 17, 0.5):
        x = random.normal(size=(40, 5)) * 10 ** random.uniform(-2, 2, 5)
        x[:, 3] = x[:, 1] * random.choice([1, -2.5]) + apart * x[:, 1].std() * random.normal(size=40)
        y = x @ (random.normal(size=5) / x.std(axis=0)) + random.choice([0, 1]) * random.normal(size=40)
        try:
            result = gradfit.fit(sparse.csr_array(x), y)
        except gradfit.ConvergenceError:
            outcomes.add("failed")
            continue
        kept = [0, 1, 2, 4] if "collinear-column" in codes(result) else [0, 1, 2, 3, 4]
        assert Exact(x[:, kept], y).error(result.intercept, result.coefficients[kept]) <= 1e-9
        outcomes.add(len(kept))
    assert {4, 5} <= outcomes


def test_a_trend_in_timestamps_for_each_of_many_levels_is_not_called_flat():
    random = np.random.default_rng(0)
    table = {"g": np.arange(30_000) % 1500, "time": 1.7e9 + random.integers(3_000_000, size=30_000)}
    result = gradfit.fit(table | {"y": random.normal(size=30_000)}, "y ~ C(g)*time")
    assert result.route == "matrix-free"
    assert "collinear-column" not in codes(result)
