import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracle import correlated, parameters
from pytest import approx
from scipy import sparse
from scipy.optimize import linprog

import gradfit


def wild_table(seed, rows=None, timestamps=False):
    random = np.random.default_rng(seed)
    rows = rows or int(random.integers(12, 300))
    x, y = correlated(random, rows, int(random.integers(1, 6)), noise=0)
    if timestamps:
        x[:, 0] = 1.6e12 + np.round(x[:, 0] / x[:, 0].std() * 1e4)
    return x, y + random.standard_t(1.5, rows)


def standardized(x):
    return np.column_stack([np.ones(len(x)), (x - x[0] - (x - x[0]).mean(0)) / (x - x[0]).std(0)])


def rlm(x, y):
    return sm.RLM(y, standardized(x)).fit(conv="coefs", tol=1e-12, maxiter=500)


def pinball(residuals, tau, weights=None):
    return np.average(np.maximum(tau * residuals, (tau - 1) * residuals), weights=weights)


def linear_program(x, y, tau, weights=None, l1=0.0, lowest=None):
    """The optimum, by HiGHS. The variables are the intercept, and the two signs of the slopes and of the residuals."""
    z, rows = standardized(x), len(y)
    share = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    costs = np.concatenate([[0], np.full(2 * x.shape[1], l1), tau * share, (1 - tau) * share])
    equations = sparse.hstack([z, -z[:, 1:], sparse.eye(rows), -sparse.eye(rows)])
    ranges = [(None, None), *[(0, None)] * x.shape[1], *[(0, lowest)] * x.shape[1], *[(0, None)] * (2 * rows)]
    return linprog(costs * rows, A_eq=equations, b_eq=y, bounds=ranges).fun / rows


@pytest.mark.parametrize("timestamps", [False, True])
def test_huber_matches_statsmodels(timestamps):
    for seed in range(25):
        x, y = wild_table(seed, 50_000 if seed == 0 else None, timestamps)
        result, peer = gradfit.fit(x, y, loss="huber"), rlm(x, y)
        assert result.coefficients * (x - x[0]).std(0) == approx(peer.params[1:], rel=1e-7, abs=1e-8), seed
        assert result.predict(x) == approx(peer.fittedvalues, abs=1e-7)
        assert result.to_dict()["huber_delta"] == approx(1.345 * peer.scale, rel=1e-7)
        assert (result.route, result.to_dict()["error_kind"]) == ("rows", "bound")


@pytest.mark.parametrize("timestamps", [False, True])
@pytest.mark.parametrize("tau", [0.5, 0.9, 0.02])
def test_the_quantile_objective_is_within_its_gap_of_the_linear_program(tau, timestamps):
    for seed in range(12):
        x, y = wild_table(seed, 3000 if seed == 0 else None, timestamps)
        result = gradfit.fit(x, y, loss="quantile", quantile=tau)
        excess = 1 - linear_program(x, y, tau) / pinball(y - result.predict(x), tau)
        assert excess - 1e-12 <= result.error_bound <= 1e-6, seed


@pytest.mark.parametrize(
    ("name", "target"),
    [("insurance.csv", "charges"), ("winequality-red.csv", "quality"), ("penguins.csv", "body_mass_g")],
)
def test_robust_losses_on_real_tables(public, name, target):
    frame = pd.read_csv(public / "real" / name, sep=None, engine="python").dropna()
    x, y = pd.get_dummies(frame.drop(columns=target), drop_first=True).to_numpy(float), frame[target].to_numpy(float)
    assert gradfit.fit(frame, target=target, loss="huber").predict(frame) == approx(
        rlm(x, y).fittedvalues, abs=1e-7 * y.std()
    )
    median = gradfit.fit(frame, target=target, loss="quantile")
    assert pinball(y - median.predict(frame), 0.5) == approx(linear_program(x, y, 0.5), rel=1e-6)


@pytest.mark.parametrize(
    "options", [{"loss": "huber"}, {"loss": "quantile"}, {"loss": "huber", "huber_delta": 0.3, "l1": 0.05}], ids=str
)
def test_whole_weights_act_as_repeated_rows(options):
    x, y = wild_table(3, 61)
    weights = np.random.default_rng(0).integers(0, 4, 61)
    repeated = gradfit.fit(x.repeat(weights, axis=0), y.repeat(weights), **options)
    assert parameters(gradfit.fit(x, y, weights=weights, **options)) == approx(parameters(repeated), rel=1e-4)


@pytest.mark.parametrize("options", [{"l1": 0.05}, {"l1": 0.3}, {"nonnegative": True}], ids=str)
def test_a_penalized_weighted_quantile_fit_matches_the_linear_program(options):
    for seed in range(6):
        x, y = wild_table(seed)
        weights, l1 = np.random.default_rng(seed).uniform(0.5, 2, len(y)), options.get("l1", 0)
        x = standardized(x)[:, 1:]
        result = gradfit.fit(
            x, y, loss="quantile", quantile=0.7, weights=weights, **options | ({"penalty_scale": "raw"} if l1 else {})
        )
        reached = pinball(y - result.predict(x), 0.7, weights) + l1 * np.abs(result.coefficients).sum()
        assert reached == approx(
            linear_program(x, y, 0.7, weights, l1, 0 if "nonnegative" in options else None), rel=1e-6
        )


@pytest.mark.parametrize(("delta", "l1", "l2"), [(1, 0, 0), (1e-4, 0, 0), (1e6, 0, 0), (0.5, 0.1, 0), (0.5, 0.05, 0.2)])
def test_huber_with_a_given_threshold_meets_its_optimality_conditions(delta, l1, l2):
    for seed in range(6):
        x, y = wild_table(seed)
        result = gradfit.fit(x, y, loss="huber", huber_delta=delta, l1=l1, l2=l2)
        slopes = result.coefficients * x.std(0)
        pull = standardized(x).T @ np.clip(y - result.predict(x), -delta, delta) / len(y) - l2 * np.append(0, slopes)
        active = np.append(True, slopes != 0)
        assert pull[active] == approx(l1 * np.sign(np.append(0, slopes))[active], abs=1e-9 * min(delta, 1))
        assert np.all(np.abs(pull[~active]) <= l1)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@pytest.mark.parametrize("outliers", [[], [100.0, -50.0, 70.0]])
def test_most_rows_on_one_line_give_that_line(loss, outliers):
    x = np.arange(20.0)
    y = 1 + 2 * x
    y[5 : 5 + len(outliers)] += outliers
    assert list(parameters(gradfit.fit(x, y, loss=loss))) == approx([1, 2], abs=1e-6)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@pytest.mark.parametrize("size", [1e6, 1e9, 1e12, 1e20, 9.97e36])
def test_the_size_of_an_outlier_makes_no_difference(loss, size):
    x, y = wild_table(1, 101)
    mild, wild = y.copy(), y.copy()
    mild[0], wild[0] = 1e3, size
    expected = gradfit.fit(x, mild, loss=loss, tolerance=1e-8).predict(x)
    result = gradfit.fit(x, wild, loss=loss, tolerance=1e-8)
    assert result.predict(x) == approx(expected, abs=1e-3)
    slope = result.to_dict()["huber_delta"] or 0.5
    assert (result.cost, result.to_dict()["rmse"]) == approx((slope * size / 101, size / 101**0.5), rel=1e-3)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_robust_losses_survive_rare_levels_and_collinear_terms(public, loss):
    features = ["Gr Liv Area", "1st Flr SF", "2nd Flr SF", "Low Qual Fin SF", "Roof Matl", "Heating", "Neighborhood"]
    result = gradfit.fit(public / "real/AmesHousing.csv", target="SalePrice", features=features, loss=loss)
    squared = gradfit.fit(public / "real/AmesHousing.csv", target="SalePrice", features=features)
    assert result.score(public / "real/AmesHousing.csv").mae < squared.score(public / "real/AmesHousing.csv").mae


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_sparse_input_gives_the_same_robust_fit(loss):
    x, y = wild_table(2, 101, timestamps=True)
    expected = gradfit.fit(x, y, loss=loss).predict(x)
    assert gradfit.fit(sparse.csr_array(x), y, loss=loss).predict(x) == approx(expected, abs=1e-5)


def test_a_target_that_is_mostly_zero_has_a_median_of_zero():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(200, 3)), np.where(random.random(200) < 0.8, 0, random.exponential(100, 200))
    assert parameters(gradfit.fit(x, y, loss="quantile")) == approx(np.zeros(4), abs=1e-9)


@pytest.mark.parametrize(("low", "high", "degree"), [(1990, 2020, 4), (0, 10, 10)])
def test_a_quantile_fit_converges_on_high_powers(low, high, degree):
    random = np.random.default_rng(0)
    x = random.uniform(low, high, 100)
    y = np.sin(x) + random.normal(size=100)
    same_span = np.polynomial.chebyshev.chebvander(2 * (x - low) / (high - low) - 1, degree)[:, 1:]
    result = gradfit.fit(x, y, degree=degree, loss="quantile")
    assert pinball(y - result.predict(x), 0.5) == approx(linear_program(same_span, y, 0.5), rel=1e-5)
    assert result.history.cost[-1] == approx(pinball(y - result.predict(x), 0.5), rel=1e-5)


def test_bounded_quantile_fits_land_exactly_on_their_bounds():
    for seed in range(40):
        random = np.random.default_rng(seed)
        x, y = random.normal(size=(48, 3)), random.normal(size=48)
        result = gradfit.fit(x, y, loss="quantile", quantile=0.1, l1=2, bounds=(0.1, 2), intercept=False)
        assert list(result.coefficients) == [0.1] * 3  # the penalty outweighs any pull of the loss


@pytest.mark.parametrize("order", "CF")
def test_rounding_leaves_a_tall_huber_fit_well_within_its_tolerance(order):
    random = np.random.default_rng(0)
    x = random.normal(size=(50_000, 2)) @ [[1, 0.8], [0, 0.6]]
    y = x @ [1, -1] + random.standard_t(2, len(x))
    result = gradfit.fit(np.asarray(x, order=order), y, loss="huber", tolerance=5e-11)
    assert 1e-14 < result.error_bound < 5e-11  # double-double arithmetic would go lower, and take ten times as long
