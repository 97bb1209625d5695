import json
from fractions import Fraction

import numpy as np
import pytest
from oracle import TEN_X, TEN_Y, Exact, codes, correlated, note, parameters
from pytest import approx

import gradfit
from gradfit.passes import block

i = np.arange(12)
a = np.arange(1.0, 7)
c = a + 0.01 * np.array([1, -1, -1, 1, 1, -1])
large = np.array([850, 1200, 1600, 2100, 2750])


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        pytest.param(TEN_X, TEN_Y, [269 / 1100, 28 / 55], id="ten points"),
        pytest.param([1, 2, 4], [2, 4, 7], [1 / 2, 23 / 14], id="three points"),
        pytest.param(large, 40 + 0.15 * large, [40, 0.15], id="large scale"),
        pytest.param(2015 + i[:10], 3 * i[:10] + 10, [-6035, 3], id="large offset"),
        pytest.param(1.6e12 + 500 * i, 7 + 2 * i, [-6399999993, 0.004], id="timestamps"),
        pytest.param(i[:5] - 2, 0.001 * (2 * (i[:5] - 2) + 1), [0.001, 0.002], id="small target"),
        pytest.param(np.column_stack([a, c]), 3 * a - 2 * c, [0, 3, -2], id="flat valley"),
    ],
)
def test_known_answers(x, y, expected):
    result = gradfit.fit(x, y)
    assert result.status == "converged"
    assert list(parameters(result)) == approx(expected, rel=1e-13, abs=1e-14)


def test_timestamps_predict_to_the_last_digit():
    assert gradfit.fit(1.6e12 + 500 * i, 7 + 2 * i).predict([1.6e12 + 250]) == approx([8], rel=1e-15)


def test_an_exact_zero_is_reported_as_zero():
    assert list(parameters(gradfit.fit([1, 2, 4], [2, 4, 8]))) == [0, 2]


def test_a_constant_column_gets_zero_and_a_note():
    result = gradfit.fit([[0.1, 1], [0.1, 2], [0.1, 4]], [2, 4, 7])
    assert list(parameters(result)) == approx([1 / 2, 0, 23 / 14], rel=1e-15)
    assert "'x1' is constant" in note(result, "constant-column")


def test_a_column_that_varies_in_its_last_digit_is_not_constant():
    x = 1e15 + np.array([0, 0.125, 0.25, 0.125])
    assert gradfit.fit(x, [0, 1, 2, 1]).coefficients[0] == 8


@pytest.mark.parametrize("repeats", [1, 30_000])
def test_a_collinear_column_gets_zero_and_is_named_with_its_parent(repeats):
    celsius = np.tile([3.1, 11.7, 18.2, 24.9, 30.3], repeats)
    with pytest.warns(gradfit.GradfitWarning) as caught:
        result = gradfit.fit({"C": celsius, "F": 1.8 * celsius + 32, "y": 10 + 2 * celsius}, target="y")
    assert list(parameters(result)) == approx([10, 2, 0], rel=1e-14)
    assert "'F' is collinear with 'C'" in str(caught[0].message)


def test_the_same_time_in_seconds_and_milliseconds_is_collinear():
    seconds = 1.7e9 + np.random.default_rng(0).uniform(0, 60, 20)
    result = gradfit.fit(np.column_stack([seconds, seconds * 1000]), np.arange(20))
    assert result.coefficients[1] == 0 and "collinear-column" in codes(result)


def test_without_an_intercept_r_squared_is_uncentered():
    result = gradfit.fit([1, 2, 3, 4], [11, 10, 12, 11], intercept=False)
    assert (result.intercept, result.coefficients[0], result.r_squared) == (0, approx(3.7), approx(0.8451, abs=5e-5))
    assert "R² (uncentered)" in str(result)


def test_an_own_constant_column_acts_as_the_intercept():
    own, usual = (
        gradfit.fit(np.column_stack([np.full(10, 2), TEN_X]), TEN_Y, intercept=False),
        gradfit.fit(TEN_X, TEN_Y),
    )
    assert list(parameters(own)) == approx([0, usual.intercept / 2, usual.coefficients[0]])
    assert own.r_squared == approx(usual.r_squared)
    assert own.to_dict()["inference"]["x1"]["t"] == approx(usual.to_dict()["inference"]["(Intercept)"]["t"])
    assert own.predict([[2, 1.0]]) == approx(usual.predict([1.0]))


@pytest.mark.parametrize("value", [0, 0.1, 1e100])
def test_a_constant_target_has_no_r_squared(value):
    result = gradfit.fit([1, 2, 4], [value] * 3)
    assert (list(parameters(result)), result.r_squared) == ([value, 0], None)


@pytest.mark.parametrize(
    ("rows", "columns", "route"), [(3, 3, "summary"), (20, 60, "summary"), (30, 1500, "matrix-free")]
)
def test_more_terms_than_rows_give_the_minimum_norm_fit(rows, columns, route):
    x, y = correlated(np.random.default_rng(0), rows, columns)
    result = gradfit.fit(x, y)
    smallest = np.linalg.pinv((x - x.mean(0)) / x.std(0), rtol=1e-10) @ (y - y.mean())
    assert result.coefficients * x.std(0) == approx(smallest, abs=1e-9 * y.std())
    assert result.route == route and "minimum-norm" in codes(result)


def test_the_automatic_descent_records_a_falling_cost_from_its_start():
    x, y = correlated(np.random.default_rng(0), 50, 4)
    start = [1, 2, 3, 4, 5]
    result = gradfit.fit(x, y, start=start, cost="ssr")
    theta = result.history.parameters
    assert list(theta[0]) == start and list(theta[-1]) == list(parameters(result))
    assert result.history.cost == approx(((theta[:, :1] + theta[:, 1:] @ x.T - y) ** 2).sum(axis=1), rel=1e-8)
    assert Exact(x, y).error_of(result) <= result.error_bound


def test_an_unreachable_tolerance_is_an_error():
    with pytest.raises(gradfit.ConvergenceError, match="tolerance"):
        gradfit.fit(TEN_X, TEN_Y, tolerance=1e-20)


def digits(value, certified):
    truth = Fraction(certified)
    error = abs(Fraction(value) - truth) / (abs(truth) or 1)
    return -np.log10(float(error)) if error else np.inf


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))]


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(public, name):
    certified = json.loads((public / "nist/certified.json").read_text())[name]
    options = {"degree": certified["degree"] or 1, "intercept": certified["intercept"]}
    result = gradfit.fit(public / f"nist/{name}.csv", target="y", **options)
    found, fit = parameters(result)[not certified["intercept"] :], result.to_dict()
    assert len(found) == len(certified["coefficients"])
    assert min(map(digits, found, certified["coefficients"])) >= (7 if name == "Filip" else 13)
    figures = [*(row["std_error"] for row in fit["inference"].values()), fit["residual_sd"], fit["r_squared"]]
    truths = [*certified["std_errors"], certified["residual_sd"], certified["r_squared"]]
    assert min(map(digits, figures, truths)) >= (6 if name == "Filip" else 10)
    assert fit["exact"] == ("exact-fit" in codes(result)) == (name in ("Wampler1", "Wampler2"))


def hard_table(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(8, 60), random.integers(1, 6)
    z = random.normal(size=(rows, columns))
    kind = ["float64", "float64", "float32", "int64"][seed % 4]
    if random.random() < 0.5:
        z[:, -1] = z[:, 0] + z[:, -1] * 10 ** -random.uniform(0, 10 if kind == "float64" else 4)
    y = z @ random.normal(size=columns) + random.normal(size=rows) * 10 ** -random.uniform(0, 12) + random.normal()
    x = z + (random.random(columns) < 0.5) * 10 ** random.uniform(0, 11 if kind == "float64" else 3, columns)
    x = x * 10 ** random.uniform(*{"float64": (-100, 100), "float32": (-20, 20), "int64": (5, 14)}[kind], columns)
    y = (y + (random.random() < 0.3) * 1e9) * 10 ** random.uniform(-100, 100)
    options = {"intercept": bool(random.random() < 0.8)}
    if random.random() < 0.3:
        options["weights"] = 10 ** random.uniform(-4, 4, rows)
    return np.array(x, dtype=kind, order="CF"[random.integers(2)]), y, options


@pytest.fixture(params=["refined", "summary alone", "compiled"])
def route(request, monkeypatch):
    """Small tables, sent the ways that large ones go."""
    if request.param != "refined":
        monkeypatch.setattr("gradfit.routes.SMALL_CELLS", 0)
    if request.param == "compiled":
        monkeypatch.setattr("gradfit.passes.compiled.LEAST_SECONDS", 0)
        monkeypatch.setattr(block, "LARGE_CELLS", 0)
        monkeypatch.setattr("gradfit.passes.compiled.LOADING_SECONDS", 0)
        monkeypatch.setattr(block, "_BLOCK_CELLS", 30)


def exact_over_kept(x, y, options, result):
    dropped = note(result, "collinear-column") + note(result, "constant-column")
    kept = np.array([f"'{term}' is co" not in dropped for term in result.terms])
    assert not result.coefficients[~kept].any()
    return Exact(x[:, kept], y, **options), kept


def test_the_bound_is_never_below_the_true_error(route):
    for seed in range(200):
        x, y, options = hard_table(seed)
        result = gradfit.fit(x, y, **options)
        exact, kept = exact_over_kept(x, y, options, result)
        assert exact.error(result.intercept, result.coefficients[kept]) <= result.error_bound <= 1e-9, seed


def test_shuffling_rows_and_rescaling_a_column_stay_within_the_bound(route):
    for seed in range(200, 260):
        x, y, options = hard_table(seed)
        exact, kept = exact_over_kept(x, y, options, gradfit.fit(x, y, **options))
        order = np.random.default_rng(seed).permutation(len(y))
        powers = 2.0 ** np.random.default_rng(seed).integers(-40, 40, x.shape[1])
        shuffled = {name: value[order] if name == "weights" else value for name, value in options.items()}
        result = gradfit.fit(x[order] * powers, y[order], **shuffled)
        assert exact.error(result.intercept, (result.coefficients * powers)[kept]) <= result.error_bound, seed


def test_the_bound_holds_for_runs_that_stop_short():
    for seed in range(40):
        x, y, options = hard_table(seed)
        exact, kept = exact_over_kept(x, y, options, gradfit.fit(x, y, **options))
        if kept.all():
            result = gradfit.fit(x, y, optimizer="momentum", steps=seed * 10, **options)
            assert exact.error_of(result) <= result.error_bound, seed


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("columns", [5, 70])
def test_large_arrays_recover_a_planted_optimum(order, columns):
    """Each row comes twice, with opposite noise, so the optimum is known exactly."""
    random = np.random.default_rng(0)
    x = random.integers(-1000, 1000, (1_100_000 // columns, columns)) + 1.6e12 * (np.arange(columns) == 1)
    slopes, noise = random.integers(-9, 9, columns), random.integers(0, 5000, len(x))
    x, y = np.array(np.vstack([x, x]), order=order), np.concatenate([x @ slopes + 7 + noise, x @ slopes + 7 - noise])
    before = x.copy()
    result = gradfit.fit(x, y)
    error = np.linalg.norm((result.coefficients - slopes) * x.std(0)) / np.linalg.norm(slopes * x.std(0))
    assert error <= result.error_bound <= 1e-9
    assert list(gradfit.fit(x, y, threads=1).coefficients) == list(result.coefficients)
    assert np.array_equal(x, before)


def test_the_bound_holds_on_a_large_table_of_ties():
    """Rounding errors do not cancel when the same values are added again and again."""
    groups = np.repeat([0, 1, 2], 2**15)
    y = np.concatenate([np.arange(2**15) < count for count in (9001, 20_001, 777)]).astype(float)
    result = gradfit.fit(np.eye(3)[groups], y)
    exact = Exact(
        np.eye(3)[[0, 0, 1, 1, 2, 2], :2], [1, 0] * 3, [n for c in (9001, 20_001, 777) for n in (c, 2**15 - c)]
    )
    assert exact.error(result.intercept, result.coefficients[:2]) <= result.error_bound
