"""A route changes the speed, and never a coefficient, a warning or a range."""

import warnings

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import gradfit

NO_SUMMARY = {"SUMMARY_WIDTH": 0, "SPARSE_SUMMARY_WIDTH": 0}
LARGE = {"SMALL_CELLS": 0, "COSTLY_QR": 0, "SAMPLED_CELLS": 0, "SAMPLE_ROWS_A_TERM": 4}
THRESHOLDS = [LARGE, {"TINY_CELLS": 0}, {"MANY_TERMS": 0}, NO_SUMMARY, NO_SUMMARY | LARGE | {"WOODBURY_ROWS": 0}]
OBJECTIVES = [
    {},
    {"l2": 0.1},
    {"l2": 1e-5, "penalty_scale": "raw"},
    {"l1": 0.05},
    {"l1": 0.02, "l2": 0.05},
    {"loss": "logistic"},
    {"loss": "logistic", "l1": 0.01},
    {"loss": "poisson", "l2": 0.1},
]


def outcome(x, y, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = gradfit.fit(x, y, **options)
        fitted = len(caught)
        for far in (2.0, 400.0):
            result.predict(np.array([[far, 0, 1, far, 7, 0]]))
    messages = [str(warning.message) for warning in caught]
    return result, messages[:fitted], messages[fitted:]


@pytest.mark.parametrize("options", OBJECTIVES, ids=str)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_one_table_gives_one_result_by_every_route(monkeypatch, options, container):
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, 120))
    x = np.column_stack([a, 30 * b, c > 0, a, np.full(120, 7.0), random.random(120) < 0.2])
    y = a - b + random.normal(size=120)
    y = 1.0 * (y > 0) if "loss" in options else y
    first, on_fitting, on_predicting = outcome(container(x), y, **options)
    assert "constant" in on_fitting[0] and (container is not np.asarray or "outside" in on_predicting[-1])

    routes, spreads = {first.route}, x.std(axis=0) / (1 if "loss" in options else y.std())
    for thresholds in THRESHOLDS:
        with monkeypatch.context() as forced:
            for name, value in thresholds.items():
                forced.setattr(f"gradfit.routes.{name}", value)
            other, *messages = outcome(container(x), y, **options)
            assert messages == [on_fitting, on_predicting]
            distance = np.linalg.norm((other.coefficients - first.coefficients) * spreads)
            bounds = [fit.error_bound if fit.to_dict()["error_kind"] == "bound" else 1e-9 for fit in (first, other)]
            assert distance <= sum(bounds) * max(1, np.linalg.norm(first.coefficients * spreads))
            routes.add(other.route)
    assert routes == {first.route, "matrix-free"}


@pytest.mark.filterwarnings("ignore::gradfit.GradfitWarning")
@pytest.mark.parametrize("default", [{"confidence": 0.95}, {"std_errors": "classical"}, {"loss": "squared"}], ids=str)
def test_a_default_that_is_spelled_out_changes_nothing(default):
    x = np.random.default_rng(0).normal(size=(200, 1002))
    plain, spelled = (gradfit.fit(x[:, 1:], x[:, 0], **options) for options in ({}, default))
    assert spelled.to_dict() == plain.to_dict()


def test_a_slight_ridge_on_some_sparse_columns_takes_a_few_newton_steps():
    random = np.random.default_rng(0)
    x = sparse.random_array((100, 1000), density=0.05, rng=random) @ sparse.diags_array(np.geomspace(0.01, 100, 1000))
    y, centered = random.normal(size=100), x.toarray() - x.mean(axis=0)
    with pytest.warns(gradfit.GradfitWarning, match="constant"):
        result = gradfit.fit(x, y, l2=1e-4, penalty_scale="raw")
    dual = np.linalg.solve(centered @ centered.T + 1e-2 * np.eye(100), y - y.mean())
    assert result.coefficients == approx(dual @ centered, abs=1e-10)
    assert result.steps == result.newton_steps < 10
