import math

import numpy as np
import pandas as pd
import pytest
from oracle import TEN_X, TEN_Y, Exact, codes, correlated, parameters
from pytest import approx

import gradfit
from gradfit.descent import history

THREE = [1, 2, 4], [2, 4, 7]


def shown(value):
    return approx(value, abs=0.5 * 10.0 ** -len(repr(value).partition(".")[2]))


def test_ten_points_match_to_every_digit_shown():
    result = gradfit.fit(TEN_X, TEN_Y, learning_rate=0.01, steps=4001)
    assert list(result.history.parameters[1]) == approx([0.0111, 0.02055], abs=1e-16)
    assert list(result.history.parameters[4000]) == [shown(0.24553469), shown(0.50855539)]
    assert list(parameters(result)) == [shown(0.2455339), shown(0.50855582)]
    assert result.r_squared == shown(0.96206043)
    entering_the_last_step = gradfit.fit(TEN_X, TEN_Y, learning_rate=0.01, steps=4000)
    assert list(entering_the_last_step.predict([0.8, 2.6])) == [shown(0.652379), shown(1.5677787)]
    assert result.to_dict()["stable_limit"] == shown(0.4830573)
    assert (result.status, result.steps, list(result.history.step)) == ("stopped", 4001, list(range(4002)))


def test_three_points_match_to_every_digit_shown():
    result = gradfit.fit(*THREE, learning_rate=0.01, steps=1000, cost="ssr")
    cost, theta = result.history.cost, result.history.parameters
    assert [cost[0], cost[1], cost[9], cost[999]] == [69, approx(19.5788), shown(0.07397825), shown(0.07142857)]
    assert theta[1:3] == approx(np.array([[0.26, 0.76], [0.398, 1.1644]]), abs=1e-15)
    assert list((theta[9] - theta[10]) / 0.01) == [shown(-0.02776594), shown(-0.28018163)]
    assert list(theta[10]) == [shown(0.54949861), shown(1.62258098)]
    assert list(theta[1000]) == [shown(0.50000034), shown(1.64285703)]
    assert result.to_dict()["stable_limit"] == shown(0.04273184)


def test_the_course_exercise_matches(public):
    result = gradfit.fit(public / "real/ex1data1.txt", learning_rate=0.01, steps=1500)
    assert list(parameters(result)) == [shown(-3.6303), shown(1.1664)]
    assert result.to_dict()["stable_limit"] == shown(0.024324)


def literal(x, y, optimizer, rate, steps, cost="half-mse", schedule="constant", batches=None):
    """Each published rule, written out again with nothing shared."""
    z = np.column_stack([np.ones(len(y)), x])
    theta, v, s, t, path = np.zeros(z.shape[1]), 0, 0, 0, []
    for step in range(steps):
        alpha = (
            rate
            * {"constant": 1, "inverse-sqrt": (1 + step) ** -0.5, "cosine": math.cos(math.pi * step / steps / 2) ** 2}[
                schedule
            ]
        )
        for rows in batches(step) if batches else [np.arange(len(y))]:
            m, t = len(rows), t + 1
            g = (
                z[rows].T
                @ (z[rows] @ theta - y[rows])
                * {"half-mse": 1 / m, "mse": 2 / m, "ssr": 2, "half-ssr": 1}[cost]
            )
            match optimizer:
                case "gd":
                    theta = theta - alpha * g
                case "momentum":
                    v = 0.9 * v + g
                    theta = theta - alpha * v
                case "nesterov":
                    v = 0.9 * v + g
                    theta = theta - alpha * g - alpha * 0.9 * v
                case "adagrad":
                    s = s + g * g
                    theta = theta - alpha / (s**0.5 + 1e-8) * g
                case "rmsprop":
                    s = 0.9 * s + 0.1 * g * g
                    theta = theta - alpha / (s**0.5 + 1e-8) * g
                case "adam":
                    v, s = 0.9 * v + 0.1 * g, 0.999 * s + 0.001 * g * g
                    theta = theta - alpha * (v / (1 - 0.9**t)) / ((s / (1 - 0.999**t)) ** 0.5 + 1e-8)
        path.append(theta)
    return np.array(path)


def table(rows):
    random = np.random.default_rng(rows)
    x = random.normal([1, 0, -1], size=(rows, 3))
    return x, 4 + x @ [2, -3, 5] + random.normal(size=rows)


OPTIMIZERS = ["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]


@pytest.mark.parametrize("rows", [30, 3000], ids=["rows", "summary"])
@pytest.mark.parametrize("schedule", ["constant", "inverse-sqrt", "cosine"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimizer_follows_its_equations(optimizer, schedule, rows):
    x, y = table(rows)
    result = gradfit.fit(x, y, optimizer=optimizer, learning_rate=0.01, steps=100, schedule=schedule)
    assert result.history.parameters[1:] == approx(literal(x, y, optimizer, 0.01, 100, schedule=schedule), abs=1e-10)


@pytest.mark.parametrize("rows", [30, 3000])
@pytest.mark.parametrize("cost", ["half-mse", "mse", "ssr", "half-ssr"])
def test_each_cost_scales_the_step_and_the_history(cost, rows):
    x, y = table(rows)
    rate = 0.01 / (rows if "ssr" in cost else 1)
    result = gradfit.fit(x, y, learning_rate=rate, steps=20, cost=cost)
    assert result.history.parameters[1:] == approx(literal(x, y, "gd", rate, 20, cost), abs=1e-12)
    assert result.history.cost[0] == approx(y @ y / {"half-mse": 2 * rows, "mse": rows, "ssr": 1, "half-ssr": 2}[cost])


@pytest.mark.parametrize(("size", "cost"), [(1, "half-mse"), (7, "mse"), (7, "ssr")])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_mini_batches_follow_the_same_equations(optimizer, size, cost):
    x, y = table(30)
    random = np.random.default_rng(5)

    def batches(_):
        return np.split(random.permutation(30), range(size, 30, size))

    result = gradfit.fit(x, y, optimizer=optimizer, learning_rate=0.001, batch_size=size, epochs=20, seed=5, cost=cost)
    assert result.history.parameters[1:] == approx(
        literal(x, y, optimizer, 0.001, 20, cost, batches=batches), abs=1e-10
    )


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_an_optimizer_without_a_rate_converges_on_unequal_columns(optimizer, scale):
    x, y = correlated(np.random.default_rng(1), 50, 3)
    result = gradfit.fit(x, y * scale, optimizer=optimizer)
    assert result.status == "converged"
    assert Exact(x, y * scale).error_of(result) <= result.error_bound <= 1e-9


@pytest.mark.parametrize("size", [1, 32])
@pytest.mark.parametrize(
    ("name", "target"),
    [("housing.csv", "median_house_value"), ("winequality-red.csv", "quality"), ("Advertising.csv", "Sales")],
)
def test_mini_batches_without_a_rate_come_close_on_real_tables(public, name, target, size):
    frame = pd.read_csv(public / "real" / name, sep=None, engine="python").select_dtypes("number").dropna()
    frame = frame.loc[:, ~frame.columns.str.startswith("Unnamed")]
    x, y = np.column_stack([np.ones(len(frame)), frame.drop(columns=target)]), frame[target].to_numpy()
    best = 1 - np.linalg.lstsq(x, y)[1][0] / len(y) / y.var()
    assert gradfit.fit(frame, target=target, batch_size=size, epochs=50).r_squared == approx(best, abs=0.005)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_rare_late_value_does_not_upset_stochastic_descent(optimizer):
    x = np.repeat([0.0, 1.0], [899, 101])
    result = gradfit.fit(x, 5 + 2 * x, batch_size=1, epochs=50, optimizer=optimizer)
    assert list(parameters(result)) == approx([5, 2], abs=0.01)


def test_one_very_large_row_does_not_make_a_derived_rate_diverge():
    x, y = table(1000)
    x[-1], y[-1] = [1e4, 0, 0], 2e4
    assert gradfit.fit(x, y, batch_size=3).r_squared > 0.9999


def test_the_seed_alone_decides_the_shuffle():
    first, again, other = (parameters(gradfit.fit(*table(100), batch_size=4, seed=seed)) for seed in (1, 1, 2))
    assert list(first) == list(again) != list(other)


def test_a_right_slope_with_a_wrong_intercept_has_not_converged():
    x = np.arange(-20, 21, 10)
    result = gradfit.fit(x, 1000 + 2 * x, learning_rate=0.005, steps=1)
    assert (list(parameters(result)), result.status) == (approx([5, 2]), "stopped")
    assert result.error_bound == approx(995 / (2 * x.std()))
    assert {"stopped-short", "inference-withheld"} <= set(codes(result))


def test_a_count_runs_in_full_even_past_convergence():
    result = gradfit.fit(TEN_X, TEN_Y, learning_rate=0.4, steps=5000)
    assert (result.status, result.steps) == ("converged", 5000)


def test_without_a_count_the_run_stops_at_the_tolerance():
    result = gradfit.fit(TEN_X, TEN_Y, learning_rate=0.4, tolerance=1e-6)
    assert 1e-7 < Exact(TEN_X, TEN_Y).error_of(result) <= result.error_bound <= 1e-6


def test_divergence_names_the_stable_limit_and_carries_the_run():
    x = np.array([850, 1200, 1600, 2100, 2750])
    with pytest.raises(gradfit.ConvergenceError, match=r"(?s)Diverged.*stable limit, 5\.99\d?e-07") as caught:
        gradfit.fit(x, 40 + 0.15 * x, learning_rate=0.01, steps=1000)
    partial = caught.value.result
    assert partial.status == "diverged" and partial.history.cost[-1] > partial.history.cost[0]


@pytest.mark.parametrize(("optimizer", "factor"), [("gd", 2), ("momentum", 3.8), ("nesterov", 3.8 / 2.8)])
def test_the_stable_limit_is_sharp(optimizer, factor):
    z = np.column_stack([np.ones(10), TEN_X])
    limit = factor / np.linalg.eigvalsh(z.T @ z / 10)[-1]
    assert gradfit.fit(TEN_X, TEN_Y, optimizer=optimizer, learning_rate=0.99 * limit).status == "converged"
    with pytest.raises(gradfit.ConvergenceError, match="stable limit") as caught:
        gradfit.fit(TEN_X, TEN_Y, optimizer=optimizer, learning_rate=1.01 * limit)
    assert caught.value.result.history.cost[-1] > caught.value.result.history.cost[0]


@pytest.mark.parametrize(
    "options",
    [{"learning_rate": 1e300}, {"learning_rate": 2, "batch_size": 1}, {"learning_rate": 1e308, "optimizer": "adam"}],
)
def test_runaway_runs_are_divergence_whatever_the_rule(options):
    with pytest.raises(gradfit.ConvergenceError, match="Diverged") as caught:
        gradfit.fit(TEN_X, TEN_Y, **options)
    assert "Diverged" in str(caught.value.result)


def test_an_exhausted_budget_says_what_to_do():
    with pytest.raises(gradfit.ConvergenceError, match=r"(?s)Not converged.*standardize"):
        gradfit.fit(np.arange(2015, 2025), np.arange(10), learning_rate=1e-7)


def test_standardized_runs_start_and_report_in_the_tables_units():
    x, y = correlated(np.random.default_rng(2), 40, 2)
    result = gradfit.fit(x, y, learning_rate=0.1, standardize=True, steps=5)
    theta = literal((x - x.mean(0)) / x.std(0), y, "gd", 0.1, 5)[-1]
    slopes = theta[1:] / x.std(0)
    assert parameters(result) == approx(np.append(theta[0] - slopes @ x.mean(0), slopes))
    resumed = gradfit.fit(x, y, learning_rate=0.1, standardize=True, steps=3, start=result.history.parameters[2])
    assert parameters(resumed) == approx(parameters(result))


def test_an_own_column_of_ones_gives_the_same_steps():
    own = gradfit.fit(np.column_stack([np.ones(10), TEN_X]), TEN_Y, intercept=False, learning_rate=0.01, steps=4001)
    assert (own.intercept, list(own.coefficients)) == (0, [shown(0.2455339), shown(0.50855582)])
    assert own.r_squared == shown(0.96206043)
    assert own.error_bound == approx(gradfit.fit(TEN_X, TEN_Y, learning_rate=0.01, steps=4001).error_bound)


def test_collinear_columns_are_kept_and_still_converge():
    x = np.column_stack([TEN_X, 2 * np.array(TEN_X)])
    result = gradfit.fit(x, TEN_Y, learning_rate=0.1)
    assert list(parameters(result)) == approx([0.24454545, 0.50909091 / 5, 0.50909091 * 2 / 5])


def test_a_long_history_is_thinned_evenly_and_keeps_its_ends(monkeypatch):
    full = gradfit.fit(*THREE, learning_rate=0.01, steps=1003).history
    monkeypatch.setattr(history, "MEMORY_LIMIT", 101 * 32)
    result = gradfit.fit(*THREE, learning_rate=0.01, steps=1003)
    assert list(result.history.step) == [*range(0, 1003, 16), 1003]
    assert np.array_equal(result.history.parameters, full.parameters[result.history.step])
    assert "history-thinned" in codes(result)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"standardize": True, "spread": "sample"}], ids=str)
def test_a_ridge_penalizes_the_parameters_that_the_run_descends_on(options):
    x, y = np.array([1.0, 2, 4]), np.array([2.0, 4, 7])
    spread = x.std(ddof="spread" in options) if options else 1
    z, b, w = (x - x.mean()) / spread if options else x, 0, 0
    for _ in range(20):
        errors = b + w * z - y
        b, w = b - 0.1 * errors.mean(), w - 0.1 * ((errors * z).mean() + 0.3 * w)
    assert gradfit.fit(x, y, learning_rate=0.1, steps=20, l2=0.3, **options).coefficients == approx([w / spread])
