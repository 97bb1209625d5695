import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from oracle import Exact, correlated
from pytest import approx
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gradfit
from gradfit.sklearn import GradientDescentClassifier, GradientDescentRegressor


@parametrize_with_checks(
    [
        GradientDescentRegressor(),
        GradientDescentRegressor(l1=0.01, l2=0.01),
        GradientDescentClassifier(),
        GradientDescentRegressor(loss="poisson"),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_importing_gradfit_loads_nothing_heavy():
    code = "import sys, gradfit; gradfit.fit([1, 2, 4], [2, 4, 7]); print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "gradfit" in loaded and not loaded & {"sklearn", "numba", "polars", "matplotlib", "dask", "pandas", "scipy"}


@pytest.mark.parametrize("sizes", [(3, 3), (1,) * 6, (5, 1), (1, 5)])
def test_rows_in_lots_give_the_fit_on_all(sizes):
    x, y, model = np.arange(1, 7)[:, None], np.array([2, 4, 6, 7, 8, 9]), GradientDescentRegressor()
    for rows in np.split(np.arange(6), np.cumsum(sizes)[:-1]):
        model.partial_fit(x[rows], y[rows])
    assert [model.intercept_, *model.coef_] == approx([1.2, 48 / 35], rel=1e-14)


@pytest.mark.parametrize("intercept", [True, False])
def test_partial_fit_stays_within_its_bound_row_by_row(intercept):
    x, y = correlated(np.random.default_rng(0), 60, 4)
    x[:, 0] += 1.6e12 * intercept
    weights = np.random.default_rng(1).integers(0, 3, 60)
    model = GradientDescentRegressor(fit_intercept=intercept).fit(x[:12], y[:12], weights[:12])
    for row in range(12, 60):
        model.partial_fit(x[[row]], y[[row]], weights[[row]])
        exact = Exact(x[: row + 1], y[: row + 1], weights[: row + 1], intercept)
        assert exact.error(model.intercept_, model.coef_) <= model.error_bound_ <= 1e-9


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_partial_fit_keeps_its_digits_as_the_rows_drift(container):
    x, y = correlated(np.random.default_rng(3), 1500, 3)
    x[:, 0] += 1.6e12 + np.arange(1500) ** 2
    x[700:, 1] += 1e6
    model = GradientDescentRegressor()
    for rows in np.split(np.arange(1500), 150):
        model.partial_fit(container(x[rows]), y[rows])
    assert Exact(x, y).error(model.intercept_, model.coef_) <= model.error_bound_ <= 1e-9


def test_partial_fit_treats_wide_and_collinear_stages_as_fit_does():
    x, y = correlated(np.random.default_rng(2), 12, 4)
    x, model = np.column_stack([x, x[:, 0] - x[:, 1]]), GradientDescentRegressor()
    for row in range(12):
        model.partial_fit(x[[row]], y[[row]])
        if row:
            assert model.coef_ == approx(GradientDescentRegressor().fit(x[: row + 1], y[: row + 1]).coef_, rel=1e-8)


def test_partial_fit_warns_when_its_bound_misses_the_tolerance():
    x = np.linspace(1, 2, 40)[:, None] ** np.arange(1, 8)
    with pytest.warns(ConvergenceWarning, match="error bound"):
        model = GradientDescentRegressor().partial_fit(x, np.sin(9 * x[:, 0]))
    assert (
        model.error_bound_ > 1e-9
        and Exact(x, np.sin(9 * x[:, 0])).error(model.intercept_, model.coef_) <= model.error_bound_
    )


def test_partial_fit_exists_only_where_it_is_exact():
    assert not hasattr(GradientDescentRegressor(loss="huber"), "partial_fit")
    assert not hasattr(GradientDescentRegressor(learning_rate=0.1), "partial_fit")


def test_attributes_and_score_follow_scikit_learn():
    x, y = correlated(np.random.default_rng(3), 50, 2)
    frame = pd.DataFrame(x, columns=["a", "b"])
    model = GradientDescentRegressor(fit_intercept=False, bounds={"b": (5, 6)}).fit(frame, y)
    assert list(model.feature_names_in_) == ["a", "b"] and model.coef_[1] == 5
    assert len(model.loss_curve_) == model.n_iter_ + 1
    assert model.score(frame, y) == approx(r2_score(y, x @ model.coef_))
    assert list(pickle.loads(pickle.dumps(model)).predict(frame)) == list(model.predict(frame))


def test_a_grid_search_over_a_pipeline_runs_in_two_processes():
    x, y = correlated(np.random.default_rng(4), 100, 20, noise=5)
    ours = GridSearchCV(
        make_pipeline(StandardScaler(), GradientDescentRegressor()),
        {"gradientdescentregressor__l2": [0.01, 1]},
        n_jobs=2,
    )
    peer = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [0.8, 80]})
    assert ours.fit(x, y).cv_results_["mean_test_score"] == approx(peer.fit(x, y).cv_results_["mean_test_score"])


def test_large_fits_run_side_by_side_on_threads_and_leave_blas_as_it_was():
    from threadpoolctl import threadpool_info

    x, y = correlated(np.random.default_rng(5), 300_000, 8)
    alone, before = GradientDescentRegressor().fit(x, y).coef_, threadpool_info()
    models = joblib.Parallel(4, prefer="threads")(
        joblib.delayed(GradientDescentRegressor().fit)(x, y) for _ in range(8)
    )
    assert all(list(model.coef_) == list(alone) for model in models)
    assert threadpool_info() == before


def test_the_estimator_shows_the_strength_that_cv_chose():
    x = np.random.default_rng(0).normal(size=(60, 5))
    chosen = GradientDescentRegressor(l1="cv").fit(x[:, 1:], x[:, 0] + x[:, 1])
    fixed = GradientDescentRegressor(l1=chosen.l1_).fit(x[:, 1:], x[:, 0] + x[:, 1])
    assert chosen.l1_ > 0 == chosen.l2_ and np.allclose(fixed.coef_, chosen.coef_)


def test_batches_that_wait_are_copies_and_never_reach_a_pickle():
    x, y = correlated(np.random.default_rng(3), 60, 3)
    model, buffer = GradientDescentRegressor(), np.empty((10, 3))
    for start in range(0, 60, 10):
        buffer[:] = x[start : start + 10]
        model.partial_fit(buffer, y[start : start + 10])
    saved = pickle.dumps(model)
    assert y[-1].tobytes() not in saved
    assert pickle.loads(saved).coef_ == approx(Exact(x, y).parameters[1:], rel=1e-12)


def test_sparse_and_dense_batches_wait_together():
    x, y = correlated(np.random.default_rng(5), 60, 3)
    x[::2, 1], model = 0, GradientDescentRegressor()
    for start, form in zip(range(0, 60, 10), [sparse.csr_matrix, np.asarray, sparse.csc_array] * 2, strict=True):
        model.partial_fit(form(x[start : start + 10]), y[start : start + 10])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(sparse.csr_array(np.full((2, 3), np.nan)), y[:2])
    assert model.coef_ == approx(Exact(x, y).parameters[1:], rel=1e-12)


def test_weighted_batches_wait_beside_others():
    x, y = correlated(np.random.default_rng(6), 60, 3)
    weights, model = np.where(np.arange(60) < 40, np.arange(60) % 4, 1.0), GradientDescentRegressor()
    for rows in np.arange(60).reshape(6, 10):
        model.partial_fit(x[rows], y[rows], weights[rows] if rows[0] < 40 else None)
    with pytest.raises(ValueError, match="negative"):
        model.partial_fit(x[:2], y[:2], [1, -1])
    assert model.coef_ == approx(Ridge(0).fit(x, y, weights).coef_, rel=1e-9)


def test_a_bad_batch_is_refused_at_once_and_loses_no_earlier_one():
    x, y = correlated(np.random.default_rng(4), 30, 2)
    model = GradientDescentRegressor().partial_fit(x[:10], y[:10]).partial_fit(x[10:], y[10:])
    for bad in (np.nan, 1e200):
        with pytest.raises(ValueError, match=r"NaN|limit"):
            model.partial_fit(np.full((2, 2), bad), y[:2])
    assert model.coef_ == approx(Exact(x, y).parameters[1:], rel=1e-12)


def after_misleading_rows(**parameters):
    x, y = correlated(np.random.default_rng(7), 2003, 3)
    y[:3], model = -y[:3], GradientDescentRegressor(**parameters)
    for rows in np.split(np.arange(2003), range(3, 2003, 10)):
        model.partial_fit(x[rows], y[rows])
    return x, y, model


def test_every_thread_predicts_from_all_the_batches():
    x, y, model = after_misleading_rows()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(model.predict, [x[:5]] * 8):
            assert found == approx(LinearRegression().fit(x, y).predict(x[:5]), rel=1e-9)


def test_a_changed_penalty_counts_from_the_next_batch():
    x, y, model = after_misleading_rows(penalty_scale="raw")
    model.l2 = 0.5
    x, y = np.vstack([x, x[:7]]), np.append(y, y[:7])
    assert model.partial_fit(x[-7:], y[-7:]).coef_ == approx(Ridge(0.5 * len(y)).fit(x, y).coef_, rel=1e-9)


def test_a_refused_fit_leaves_the_model_whole():
    x, y, model = after_misleading_rows()
    with pytest.raises(ValueError, match="negative"):
        model.fit(x[:, :2], y, sample_weight=-np.ones(len(y)))
    assert model.predict(x[:5]) == approx(LinearRegression().fit(x, y).predict(x[:5]), rel=1e-9)


@pytest.mark.parametrize("rows", [1, 200_000])
def test_predictions_follow_the_attributes(rows):
    x, y, model = after_misleading_rows()
    model.intercept_ += 100
    model.coef_[0] = 0
    truth, new = LinearRegression().fit(x, y), np.resize(x, (rows, 3))
    assert model.predict(new)[-1] == approx(truth.intercept_ + 100 + new[-1, 1:] @ truth.coef_[1:])


def test_a_row_of_zeros_among_one_hot_columns_gets_the_mean_of_the_levels():
    x, y = np.eye(3).repeat(2, axis=0), [10, 12, 20, 22, 90, 92]
    with pytest.warns(gradfit.GradfitWarning, match="shortest"):
        assert GradientDescentRegressor().fit(x, y).predict([[0, 0, 0]]) == approx([41])


@pytest.mark.parametrize(
    ("rows", "intercept", "ones"), [(30, True, 0), (30, False, 0), (30, False, 2), (4, True, 0), (4, False, 0)]
)
def test_among_equal_fits_the_estimator_takes_the_shortest(rows, intercept, ones):
    x, y = correlated(np.random.default_rng(8), rows, 5)
    x = np.column_stack([x * [1, 10, 1, 0.1, 1], x[:, 0] - x[:, 1] + ones, np.full(rows, ones)])
    shifted = x - x.mean(axis=0) * intercept
    model = GradientDescentRegressor(fit_intercept=intercept).fit(x, y)
    assert model.coef_ == approx(np.linalg.pinv(shifted, 1e-10) @ y, abs=1e-8)
    assert model.intercept_ == approx((y.mean() - x.mean(axis=0) @ model.coef_) * intercept, abs=1e-8)


def test_the_classifier_and_the_poisson_regressor_match_scikit_learn_s_without_a_penalty():
    draw = np.random.default_rng(9)
    x = draw.normal(size=(200, 3))
    counts, exact = draw.poisson(np.exp(x[:, 0] / 2)), {"solver": "newton-cholesky", "tol": 1e-12}
    labels = np.where(counts > 0, "some", "none")
    ours, peer = GradientDescentClassifier().fit(x, labels), LogisticRegression(C=np.inf, **exact).fit(x, labels)
    assert ours.coef_ == approx(peer.coef_, rel=1e-8) and list(ours.predict(x)) == list(peer.predict(x))
    assert ours.predict_proba(x) == approx(peer.predict_proba(x), rel=1e-8)
    expected = PoissonRegressor(alpha=0, **exact).fit(x, counts).predict(x)
    assert GradientDescentRegressor(loss="poisson").fit(x, counts).predict(x) == approx(expected, rel=1e-8)


@pytest.mark.parametrize("x", [[1, 2, 3, 4, 5, 6], [1, 2, 3, 3, 5, 6]], ids=["complete", "partial"])
def test_on_separable_classes_the_classifier_warns_and_still_predicts(x):
    with pytest.warns(ConvergenceWarning, match="perfectly"):
        model = GradientDescentClassifier().fit(np.array(x)[:, None], list("aaabbb"))
    assert model.predict_proba([[1], [6]])[:, 1] == approx([0, 1], abs=1e-6)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [5, 20_000])
@pytest.mark.parametrize("cell", [np.nan, np.inf])
def test_predict_refuses_a_cell_that_is_not_finite_even_under_a_slope_of_zero(container, rows, cell):
    x, y = correlated(np.random.default_rng(0), rows, 2)
    model = GradientDescentRegressor(l1=1e9).fit(x, y)
    x[-1, 1] = cell
    assert not model.coef_.any()
    with pytest.raises(ValueError, match="Input X contains"):
        model.predict(container(x))
