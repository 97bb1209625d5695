import numpy as np
import pandas as pd
import pytest
from oracle import Exact, codes, correlated, parameters
from pytest import approx
from scipy import sparse
from scipy.optimize import lsq_linear, nnls
from sklearn.linear_model import ElasticNet, Lasso, LassoCV, Ridge, RidgeCV
from sklearn.model_selection import PredefinedSplit

import gradfit
from gradfit.solvers import matrix_free
from gradfit.sources.splits import fold_of

TIGHT = {"tol": 1e-14, "max_iter": 1_000_000}


@pytest.fixture(params=["winequality-red.csv", "housing.csv", "prostate.data", "tall", "wide"])
def table(request):
    if request.param == "tall":
        return correlated(np.random.default_rng(0), 5000, 60, noise=5)
    if request.param == "wide":
        x, _ = correlated(np.random.default_rng(0), 200, 5000)
        return x, (x[:, :8] / x[:, :8].std(0)).sum(axis=1) + np.random.default_rng(1).normal(size=200)
    frame = pd.read_csv(request.getfixturevalue("public") / "real" / request.param, sep=None, engine="python")
    frame = frame.select_dtypes("number").dropna().drop(columns="train", errors="ignore")
    return frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1].to_numpy(float)


@pytest.mark.parametrize(("l1", "l2"), [(0, 0.3), (0.05, 0), (0.05, 0.1)])
def test_penalties_match_scikit_learn_with_the_same_zeros(table, l1, l2):
    x, y = table
    l1 *= y.std()
    peer = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), **TIGHT) if l1 else Ridge(len(y) * l2)
    expected = peer.fit((x - x.mean(0)) / x.std(0), y).coef_
    result = gradfit.fit(x, y, l1=l1, l2=l2)
    assert result.coefficients * x.std(0) == approx(expected, abs=1e-7 * y.std())
    assert np.array_equal(result.coefficients == 0, expected == 0)
    assert result.to_dict()["error_kind"] == ("gap" if x.shape[1] > len(y) and not l2 else "bound")
    assert result.to_dict()["inference"] is None


@pytest.mark.parametrize("intercept", [True, False])
def test_a_raw_weighted_lasso_matches_scikit_learn(intercept):
    x, y = correlated(np.random.default_rng(3), 80, 8)
    weights = np.random.default_rng(4).uniform(0.1, 5, 80)
    peer = Lasso(0.5, fit_intercept=intercept, **TIGHT).fit(x, y, weights)
    result = gradfit.fit(x, y, l1=0.5, penalty_scale="raw", weights=weights, intercept=intercept)
    assert parameters(result) == approx(np.append(peer.intercept_, peer.coef_), rel=1e-7, abs=0)


def test_a_raw_ridge_has_its_known_answer():
    result = gradfit.fit([-3, -1, 1, 3], [4, 8, 12, 16], l2=1, penalty_scale="raw")
    assert list(parameters(result)) == approx([10, 5 / 3], rel=1e-15)


def test_the_ridge_bound_holds_on_collinear_columns_which_are_all_kept():
    for seed in range(20):
        x, y = correlated(np.random.default_rng(seed), 20, 3)
        x, l2 = np.column_stack([x, 2 * x[:, 0], x[:, 1] + 1.6e12]), 10.0 ** (2 - seed / 2)
        result = gradfit.fit(x, y, l2=l2, penalty_scale="raw")
        assert Exact(x, y, l2=l2).error_of(result) <= result.error_bound <= 1e-9


def test_nonnegative_matches_nnls(table):
    x, y = table
    expected, residual = nnls(x - x.mean(0), y - y.mean(), maxiter=100_000)
    result = gradfit.fit(x, y, nonnegative=True)
    assert np.linalg.norm(result.predict(x) - y) == approx(residual, abs=1e-6)
    assert result.coefficients.min() == 0
    if len(y) > x.shape[1]:
        assert result.coefficients == approx(expected, rel=1e-6, abs=0)


def test_nonnegative_holds_an_own_column_of_ones_too():
    x, y = np.column_stack([np.ones(4), [1, 2, 3, 4]]), np.array([-1, 1, 3, 6])
    assert gradfit.fit(x, y, nonnegative=True, intercept=False).coefficients == approx(nnls(x, y)[0], abs=1e-14)


def test_bounds_are_met_exactly():
    x, y = correlated(np.random.default_rng(5), 60, 4)
    free = gradfit.fit(x, y).coefficients
    low, high = np.array([free[0] + 0.1, -np.inf, -50, 0.3]), np.array([np.inf, free[1] - 0.1, 50, 0.3])
    result = gradfit.fit(x, y, bounds={"x1": (low[0], None), "x2": (None, high[1]), "x3": (-50, 50), "x4": (0.3, 0.3)})
    centered = x - x.mean(0)
    expected = lsq_linear(centered[:, :3], y - y.mean() - 0.3 * centered[:, 3], (low[:3], high[:3]), method="bvls").x
    assert result.coefficients[:3] == approx(expected)
    assert result.coefficients[3] == 0.3 and np.all((low <= result.coefficients) & (result.coefficients <= high))
    assert result.predict(x).mean() == approx(y.mean())


def test_a_lasso_may_prefer_a_sum_to_its_parts():
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 2))
    x, y = np.column_stack([x, x.sum(axis=1)]), x.sum(axis=1) + 0.1 * random.normal(size=100)
    expected = Lasso(0.1, **TIGHT).fit(x, y).coef_
    assert expected[2] > 0.8
    assert gradfit.fit(x, y, l1=0.1, penalty_scale="raw").coefficients == approx(expected, abs=1e-8)


@pytest.mark.parametrize("degree", [4, 7, 10])
def test_penalties_converge_on_ill_conditioned_powers(degree):
    random = np.random.default_rng(degree)
    x = random.uniform(1, 5, 100)
    y = np.sin(2 * x) + 0.1 * random.normal(size=100)
    z = x[:, None] ** np.arange(1, degree + 1)
    z = (z - z.mean(0)) / z.std(0)
    result = gradfit.fit(x, y, degree=degree, l1=1e-5)
    pull, active = z.T @ (y - result.predict(x)) / 100, result.coefficients != 0
    assert pull[active] == approx(1e-5 * np.sign(result.coefficients[active]), rel=1e-4)
    assert np.all(np.abs(pull[~active]) < 1e-5)


@pytest.mark.parametrize(
    ("penalty", "descent"),
    [
        ({"l1": 0.3, "l2": 0.1}, {"optimizer": "gd"}),
        ({"nonnegative": True}, {"learning_rate": 0.1, "standardize": True, "cost": "mse"}),
        ({"l2": 0.2}, {"optimizer": "nesterov", "cost": "ssr"}),
        ({"l2": 0.2, "penalty_scale": "raw"}, {"optimizer": "momentum"}),
        ({"l2": 0.2}, {"batch_size": 40, "epochs": 2000, "cost": "half-ssr"}),
        ({"loss": "huber", "l2": 0.1}, {"optimizer": "momentum"}),
    ],
)
def test_descent_options_change_the_path_and_not_the_optimum(penalty, descent):
    x, y = correlated(np.random.default_rng(6), 40, 4)
    assert parameters(gradfit.fit(x, y, **penalty, **descent)) == approx(
        parameters(gradfit.fit(x, y, **penalty)), rel=1e-6
    )


def test_cross_validated_lasso_matches_scikit_learn_on_the_same_folds():
    x, y = correlated(np.random.default_rng(7), 150, 12, noise=4)
    x /= x.std(0)
    result = gradfit.fit(x, y, l1="cv", penalty_scale="raw")
    path = result.workings.path
    peer = LassoCV(alphas=path.strengths, cv=PredefinedSplit(fold_of(np.arange(150), 5, 0)), **TIGHT).fit(x, y)
    assert approx(peer.mse_path_, rel=1e-4) == path.errors.T
    assert result.to_dict()["l1"] == peer.alpha_ and "penalty-chosen" in codes(result)
    assert result.coefficients == approx(peer.coef_, abs=1e-8)


def test_cross_validated_ridge_finds_a_strength_near_the_leave_one_out_choice():
    x, y = correlated(np.random.default_rng(8), 100, 40, noise=6)
    peer = RidgeCV(np.geomspace(0.01, 1e4, 100)).fit((x - x.mean(0)) / x.std(0), y)
    assert np.log10(gradfit.fit(x, y, l2="cv", folds=20).to_dict()["l2"]) == approx(
        np.log10(peer.alpha_ / 100), abs=0.3
    )


@pytest.mark.parametrize(("columns", "options"), [(1200, {}), (6, {"loss": "huber"}), (6, {"loss": "quantile"})])
def test_cross_validation_works_without_a_summary_and_finds_the_signal(columns, options):
    random = np.random.default_rng(9)
    x = random.normal(size=(80, columns))
    result = gradfit.fit(x, 3 * x[:, 0] + random.normal(size=80), l1="cv", **options)
    assert result.coefficients[0] == approx(3, abs=0.6) and np.abs(result.coefficients[1:]).max() < 0.5


def sparse_table(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    x = sparse.random_array((rows, columns - 1), density=8 / columns, random_state=random) @ sparse.diags_array(
        10 ** random.uniform(-1, 2, columns - 1)
    )
    x = sparse.hstack([x, 1.6e12 + random.uniform(0, 1e5, (rows, 1))], format="csr")
    return x, x @ (random.normal(size=columns) * np.append(np.full(columns - 1, 0.1), 0)) + random.normal(size=rows)


@pytest.mark.parametrize("limit", [2000, 10], ids=["summary", "matrix-free"])
@pytest.mark.parametrize(
    "options", [{}, {"l2": 0.01}, {"l1": 0.02}, {"nonnegative": True}, {"weights": np.arange(600) % 3}], ids=str
)
def test_sparse_and_dense_forms_agree_within_their_bounds(monkeypatch, limit, options):
    monkeypatch.setattr("gradfit.routes.SPARSE_SUMMARY_WIDTH", limit)
    x, y = sparse_table(600, 80)
    dense, result = gradfit.fit(x.toarray(), y, **options), gradfit.fit(x, y, **options)
    assert result.route == ("summary" if limit > 80 else "matrix-free")
    spreads = x.toarray().std(0) / y.std()
    gap = np.linalg.norm((result.coefficients - dense.coefficients) * spreads)
    allowed = 1e-9 if result.to_dict()["error_kind"] == "gap" else result.error_bound + dense.error_bound
    assert gap <= allowed * max(1, np.linalg.norm(dense.coefficients * spreads))
    assert result.predict(x) == approx(dense.predict(x.toarray()), abs=1e-7)


@pytest.mark.parametrize("form", [sparse.coo_matrix, sparse.csc_array, sparse.lil_matrix, sparse.dok_matrix])
def test_every_sparse_format_is_taken(form):
    x = np.array([[1, 0], [0, 2], [3, 0], [0, 0], [1, 1]])
    y = [1, 2, 4, 0, 3]
    assert parameters(gradfit.fit(form(x), y)) == approx(Exact(x, y).parameters)


def test_a_lasso_with_too_many_active_terms_for_a_working_set_still_converges(monkeypatch):
    monkeypatch.setattr("gradfit.routes.SPARSE_SUMMARY_WIDTH", 10)
    monkeypatch.setattr("gradfit.solvers.working_set._LARGEST", 20)
    x, y = sparse_table(600, 80)
    x = x[:, :-1]
    expected = Lasso(0.01, **TIGHT).fit(x.toarray() / x.toarray().std(0), y).coef_
    assert gradfit.fit(x, y, l1=0.01).coefficients * x.toarray().std(0) == approx(expected, abs=1e-8)


def test_a_category_with_very_many_levels_is_fitted_matrix_free():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": random.integers(0, 6000, 60_000), "x": random.normal(size=60_000)})
    frame["y"] = 2 * frame.x + np.sin(frame.shop) + random.normal(size=60_000)
    within = frame - frame.groupby("shop").transform("mean")
    result = gradfit.fit(frame, formula="y ~ x + C(shop)")
    assert result.route == "matrix-free" and len(result.terms) == frame.shop.nunique()
    assert result.coefficients[0] == approx(within.x @ within.y / (within.x @ within.x), rel=1e-9)
    assert len(str(result).splitlines()) < 100


def test_a_matrix_free_fit_is_not_fooled_by_a_flat_valley(monkeypatch):
    monkeypatch.setattr("gradfit.routes.SPARSE_SUMMARY_WIDTH", 10)
    monkeypatch.setattr(matrix_free, "_STEPS_A_ROUND", 300)
    random = np.random.default_rng(0)
    a, groups = random.normal(size=400), np.arange(400) % 40
    c = a + 1e-8 * random.normal(size=400)
    x = sparse.csr_array(np.column_stack([a, c, np.eye(40)[groups, 1:]]))
    try:
        result = gradfit.fit(x, 3 * a - 2 * c + np.sin(groups))
    except gradfit.ConvergenceError as error:
        result = error.result
    assert result.status == "not-converged" or result.coefficients[:2] == approx([3, -2], abs=1e-6)


@pytest.mark.parametrize("l2", [10, 1e-3, 1e-9, 1e-13])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_wide_ridge_steps_through_its_rows_unless_the_ridge_is_lost_in_rounding(l2, intercept):
    x, y = correlated(np.random.default_rng(0), 70, 600)
    weights = 1.0 + np.arange(70) % 3
    result = gradfit.fit(x, y, l2=l2, penalty_scale="raw", weights=weights, intercept=intercept)
    expected = Ridge(l2 * weights.sum(), fit_intercept=intercept, solver="svd").fit(x, y, weights).coef_
    assert result.coefficients == approx(expected, rel=1e-7, abs=1e-11)
    assert (result.route == "matrix-free" and result.newton_steps == result.steps) == (l2 > 1e-13)


def test_a_lasso_on_many_terms_keeps_a_summary_only_on_request():
    x, y = correlated(np.random.default_rng(0), 900, 500)
    spared, kept = gradfit.fit(x[:800], y[:800], l1=2), gradfit.fit(x[:800], y[:800], l1=2, keep_summary=True)
    assert (spared.route, kept.route) == ("matrix-free", "summary")
    assert spared.coefficients == approx(kept.coefficients, abs=1e-9)
    with pytest.raises(gradfit.InputError, match="keep_summary"):
        spared.update(x[800:], y[800:])
    assert kept.update(x[800:], y[800:]).coefficients == approx(gradfit.fit(x, y, l1=2).coefficients, abs=1e-8)


@pytest.mark.parametrize("options", [{}, {"bounds": (-0.05, 0.3)}, {"l2": 0.05}], ids=str)
def test_a_wide_lasso_path_is_the_path_on_the_summary(monkeypatch, options):
    monkeypatch.setattr("gradfit.routes.MANY_TERMS", 50)
    monkeypatch.setattr("gradfit.solvers.working_set._CANDIDATES", 5)
    x, y = correlated(np.random.default_rng(1), 30, 60)
    on_rows, on_summary = (gradfit.fit(x, y, l1="cv", keep_summary=keep, **options) for keep in (False, True))
    assert on_rows.route == "matrix-free"
    assert on_rows.workings.path.errors == approx(on_summary.workings.path.errors, rel=1e-2)


@pytest.mark.parametrize("columns", [8, 520], ids=["summary", "matrix-free"])
def test_a_ridge_path_matches_scikit_learn_on_the_same_folds(columns):
    x, y = correlated(np.random.default_rng(2), 50, columns)
    x, folds = x / x.std(0), fold_of(np.arange(50), 5, 0)
    path = gradfit.fit(x, y, l2="cv", penalty_scale="raw").workings.path
    for place in (0, 40, 99):
        peer = Ridge(40 * path.strengths[place]).fit(x[folds != 2], y[folds != 2])
        assert path.errors[2, place] == approx(np.mean((peer.predict(x) - y)[folds == 2] ** 2), rel=1e-3)


@pytest.mark.parametrize("dependent", [False, True])
def test_a_lasso_path_over_many_terms_is_that_of_scikit_learn(dependent):
    from sklearn.linear_model import lasso_path

    random = np.random.default_rng(0)
    x = random.normal(size=(300, 80))
    x[:, 1:] += 0.9 * x[:, :-1]
    x[:, 0] = x[:, 1] - x[:, 5] if dependent else x[:, 0]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = x[:, :20].sum(axis=1) + random.normal(size=300)
    path = gradfit.fit(x, y, l1="cv").workings.path
    expected = lasso_path(x, y - y.mean(), alphas=path.strengths[:70], tol=1e-12, max_iter=100_000)[1]
    assert x @ path.slopes[:70].T == approx(x @ expected, abs=1e-3)


@pytest.mark.filterwarnings("ignore::gradfit.GradfitWarning")
def test_a_copy_of_a_column_changes_nothing_in_a_search_for_l1():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 40))
    y = x[:, :3].sum(axis=1) + random.normal(size=60)
    plain, copied = (gradfit.fit(columns, y, l1="cv") for columns in (x, np.column_stack([x, x[:, 0]])))
    assert copied.coefficients == approx([*plain.coefficients, 0], abs=1e-8)
