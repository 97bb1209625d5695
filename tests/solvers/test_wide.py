"""More terms than rows, yet few enough for a summary: an option that needs one gets it."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from sklearn.linear_model import Lasso, QuantileRegressor, Ridge

import gradfit
from gradfit.sklearn import GradientDescentRegressor

X = np.random.default_rng(0).normal(size=(30, 50))
Y = 3 * X[:, 0] + np.random.default_rng(1).standard_t(3, size=30)
RIDGE = {"l2": 0.5, "penalty_scale": "raw"}


@pytest.fixture(autouse=True)
def narrower_tables_count_as_wide(monkeypatch):
    monkeypatch.setattr("gradfit.routes.WIDE", 40)
    assert gradfit.fit(X, Y).route == "matrix-free"


@pytest.mark.parametrize("form", [np.asarray, lambda x: pd.DataFrame(x).add_prefix("x")], ids=["array", "frame"])
def test_a_wide_table_takes_a_robust_loss(form):
    result = gradfit.fit(form(X), Y, loss="quantile", l1=0.1, penalty_scale="raw", folds=3)
    assert result.coefficients == approx(QuantileRegressor(alpha=0.1).fit(X, Y).coef_, abs=1e-4)


def test_a_wide_fit_keeps_its_summary_on_request_and_is_updated():
    updated = gradfit.fit(X[:20], Y[:20], keep_summary=True, **RIDGE).update(X[20:], Y[20:])
    assert updated.coefficients == approx(Ridge(15).fit(X, Y).coef_, abs=1e-9)


def test_partial_fit_takes_batches_of_fewer_rows_than_terms():
    model = GradientDescentRegressor(**RIDGE).partial_fit(X[:20], Y[:20]).partial_fit(X[20:], Y[20:])
    assert model.coef_ == approx(Ridge(15).fit(X, Y).coef_, abs=1e-9)


def test_gradient_steps_finish_a_tall_sparse_lasso_that_uses_most_columns():
    random = np.random.default_rng(2)
    x = sparse.random(4000, 1000, 0.01, "csr", random_state=2)
    y = x @ random.normal(size=1000) + random.normal(size=4000)
    result = gradfit.fit(x, y, l1=2e-4, penalty_scale="raw")
    assert result.route == "matrix-free" and result.newton_steps == 0
    assert result.coefficients == approx(Lasso(2e-4, tol=1e-13).fit(x, y).coef_, abs=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_one_narrow_column_does_not_make_a_searched_ridge_vanish(form):
    random = np.random.default_rng(5)
    x = random.normal(size=(30, 3)) @ random.normal(size=(3, 200)) + 0.01 * random.normal(size=(30, 200))
    x[:, 0] *= 1e-6
    result = gradfit.fit(form(x), y := x[:, 1:].sum(axis=1), l2="cv", penalty_scale="raw")
    l2 = result.model.objective.l2
    assert l2 > 1e-7 and result.steps < 50
    assert result.coefficients == approx(Ridge(30 * l2, solver="svd").fit(x, y).coef_, abs=1e-8)


def test_a_ridge_on_a_short_sparse_matrix_keeps_a_summary_only_if_asked():
    random = np.random.default_rng(0)
    x, y = sparse.random_array((2000, 600), density=0.02, rng=random).tocsr(), random.normal(size=2000)
    expected = Ridge(0.5 * 2000).fit(x.toarray(), y).coef_
    for options, route in (({}, "matrix-free"), ({"keep_summary": True}, "summary")):
        result = gradfit.fit(x, y, **RIDGE, **options)
        assert (result.route, result.error_kind) == (route, "bound")
        assert result.coefficients == approx(expected, abs=1e-9)
