"""Tables that once misled the solvers, and what does the work on ordinary ones."""

import numpy as np
import pytest
from interior_point import Program, decimals
from oracle import TEN_X, TEN_Y, parameters
from pytest import approx

import gradfit
from gradfit.descent import conjugate, loop
from gradfit.passes.stream import LocalStream
from gradfit.solvers import matrix_free, robust, textbook, textbook_cost


def chained(rows, columns):
    """Neighbouring columns correlate at 0.8, as in the benchmark."""
    random = np.random.default_rng(0)
    x = random.normal(size=(columns, rows))
    for j in range(1, columns):
        x[j] = 0.8 * x[j - 1] + 0.6 * x[j]
    y = 5 + random.normal(size=columns) @ x + random.normal(size=rows)
    return (x.T + random.normal(size=columns)) * 10 ** random.uniform(-1, 2, columns), y


@pytest.mark.parametrize("shape", [(10, 1), (1000, 10), (20_000, 20), (5000, 200)], ids=str)
@pytest.mark.parametrize("l2", [0, 0.01])
def test_gradient_steps_finish_a_well_conditioned_table_on_their_own(shape, l2):
    x, y = chained(*shape)
    result, z = gradfit.fit(x, y, l2=l2), (x - x.mean(0)) / x.std(0)
    expected = np.linalg.solve(z.T @ z / len(y) + l2 * np.eye(shape[1]), z.T @ (y - y.mean()) / len(y))
    assert result.coefficients * x.std(0) == approx(expected, abs=1e-11)
    assert result.newton_steps == result.to_dict()["newton_steps"] == 0 < result.steps and "Newton" not in str(result)


def test_newton_steps_take_over_where_gradient_steps_stall_and_are_named(monkeypatch):
    x = np.random.default_rng(0).uniform(1, 2, 300)
    result = gradfit.fit(x, np.sin(9 * x), degree=9)
    assert 0 < result.newton_steps < result.steps and f"{result.newton_steps} of them by Newton's" in " ".join(
        str(result).split()
    )
    monkeypatch.setattr(conjugate.ConjugateGradients, "step", lambda *_: None)
    result = gradfit.fit(*chained(1000, 10))
    assert result.newton_steps == result.steps == 1


def test_a_textbook_run_takes_its_steps_before_the_optimum_is_sought(monkeypatch):
    events = []
    for module, name in ((textbook, "descend"), (textbook_cost, "find_optimum")):
        work = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, name=name, work=work, **k: events.append(name) or work(*a, **k))
    gradfit.fit(TEN_X, TEN_Y, learning_rate=0.01, steps=1)
    assert events == ["descend", "find_optimum"]


def test_a_fill_value_in_one_level_counts_as_any_other_outlier():
    y = [0, 0.5, -0.5, 1, -1, 1.5, -1.5, 2, -2, 19, 19.5, 20, 20.5, 21, 1e20]
    result = gradfit.fit({"g": ["a"] * 9 + ["b"] * 6, "y": y}, target="y", loss="huber", huber_delta=2)
    assert parameters(result) == approx([0, 20.4], abs=1e-9)


@pytest.mark.parametrize("seed", [None, *range(8)])
def test_huber_on_spending_that_is_mostly_zero_gives_the_median(seed):
    paid = np.append(np.arange(10, 17), 10_000) if seed is None else np.random.default_rng(seed).lognormal(3, 2, 8)
    result = gradfit.fit(np.repeat([0, 1], [12, 8]), np.append(np.zeros(12), paid), loss="huber")
    low, high = np.sort(paid)[3:5]
    assert low - 1e-8 <= result.coefficients[0] <= high + 1e-8 and result.intercept == approx(0, abs=1e-8)


@pytest.mark.parametrize("trouble", ["heavy rows", "far cell"])
def test_a_quantile_fit_is_not_upset_by_a_few_rows(trouble):
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(200, 4)), np.where(np.arange(200) < 2, 1e8, 1.0)
    y = x.sum(axis=1) + random.normal(size=200)
    if trouble == "far cell":
        x[5, 1], weights = 1e12, None
    result, program = gradfit.fit(x, y, loss="quantile", weights=weights), Program(x, y, weights, -0.5, 0.5, 0)
    assert program.excess(decimals(parameters(result))) / program.cost(program.optimum) <= result.error_bound <= 1e-6
    assert parameters(result) == approx(program.optimum.astype(float), abs=1e-3)


@pytest.mark.parametrize("options", [{"l1": 0.01}, {"l1": 0.01, "penalty_scale": "raw"}, {"l1": 1e-11}], ids=str)
def test_a_lasso_with_one_row_far_out_in_three_columns(options):
    random = np.random.default_rng(0)
    x = random.normal(size=(45, 4))
    y, counts = x @ [1, 2, 3, 4] + random.normal(size=45), np.append(1, np.full(44, 1023))
    x[0, :3] = 1e12
    result = gradfit.fit(x.repeat(counts, axis=0), y.repeat(counts), **options)
    program = Program(x, y, counts, None, None, 1, options["l1"], raw="penalty_scale" in options)
    assert program.excess(decimals(parameters(result))) / program.cost(program.optimum) < 1e-9


@pytest.mark.parametrize("penalty", [{"l1": 1e-3}, {"l2": 1e-3}, {"l1": 1e-3, "l2": 1e-9}, {"l2": 1e-12}], ids=str)
def test_the_bound_counts_the_rounding_in_the_penalty_itself(penalty):
    for seed in range(6):
        random = np.random.default_rng(seed)
        x, weights = random.normal(size=(200, 4)), np.where(np.arange(200) < 2, 1e8, 1.0)
        x[:, 3] = x[:, 0].astype(np.float32)
        y = x.sum(axis=1) + random.normal(size=200)
        result, program = (
            gradfit.fit(x, y, weights=weights, **penalty),
            Program(x, y, weights, None, None, 1, **penalty),
        )
        theta = decimals(parameters(result))
        bounded = result.to_dict()["error_kind"] == "bound"
        assert (
            program.distance(theta) if bounded else program.excess(theta) / program.cost(theta)
        ) <= result.error_bound


def test_fill_values_cost_no_more_passes_and_every_step_is_counted(monkeypatch):
    x, y = chained(2000, 5)
    y[:20], counts = 1e20, {"steps": 0, "passes": 0}

    def descend(*arguments):
        outcome = loop.descend(*arguments)
        counts["steps"] += outcome.steps
        return outcome

    def fold(self, merge, fold=LocalStream.fold):
        counts["passes"] += 1
        return fold(self, merge)

    monkeypatch.setattr(robust, "descend", descend)
    monkeypatch.setattr(LocalStream, "fold", fold)
    result = gradfit.fit(x, y, loss="huber")
    assert counts["steps"] <= result.steps == result.newton_steps < counts["passes"] <= 60


def test_running_out_of_steps_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr(matrix_free, "_STEPS_A_ROUND", 1)
    x = np.random.default_rng(0).normal(size=(30, 1500)).cumsum(axis=0)
    with pytest.raises(gradfit.ConvergenceError, match="ran out of steps"):
        gradfit.fit(x, np.sin(np.arange(30)))


def test_a_fit_that_must_pass_through_a_fill_value_says_so():
    x, y = np.repeat([0, 1], [8, 3]), [1, 2, 3, 4, 5, 6, 7, 8, 9.97e36, 9.97e36, 3]
    with pytest.raises(gradfit.ConvergenceError, match="fill values"):
        gradfit.fit(x, y, loss="quantile", quantile=0.6)
