"""Logistic and Poisson regression in `explain`, `compare` and `check`."""

import json
import math
import re

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from student import textbook

import gradfit
from gradfit import InputError

X = np.arange(1.0, 9)
TARGETS = {"logistic": np.array([0.0, 0, 1, 0, 1, 0, 1, 1]), "poisson": np.array([0.0, 1, 1, 3, 2, 4, 3, 7])}
SEPARABLE = [[0.5, 1.5], [1, 1], [1.5, 0.5], [3, 0.5], [2, 2], [1, 2.5]], [0, 0, 0, 1, 1, 1]
each_loss = pytest.mark.parametrize("loss", TARGETS)


def words(shown):
    return " ".join(str(shown).split())


def costs_of(loss, rows):
    z, y = rows[:, :1] + rows[:, 1:] * X, TARGETS[loss]
    logs = stats.poisson.logpmf(y, np.exp(z)) if loss == "poisson" else stats.bernoulli.logpmf(y, stats.logistic.cdf(z))
    return -logs.mean(axis=1)


@each_loss
@pytest.mark.parametrize("options", [{}, {"l2": 0.2, "momentum": 0.5}, {"batch_size": 3, "shuffle": False}])
def test_worked_steps_are_those_of_a_plain_loop(loss, options):
    lesson = gradfit.explain(X, TARGETS[loss], steps=4, loss=loss, learning_rate=0.01, **options).to_dict()
    expected = textbook(X, TARGETS[loss], 0.01, 4, loss=loss, **options)
    assert np.array([step["updated"] for step in lesson["steps"]]) == approx(expected)
    assert options or [step["cost"] for step in lesson["steps"][1:]] == approx(costs_of(loss, expected[:-1]))
    json.dumps(lesson, allow_nan=False)


@each_loss
@pytest.mark.parametrize("cost", ["half-mse", "ssr"])
def test_the_written_arithmetic_is_true(loss, cost):
    options = {
        "loss": loss,
        "cost": cost,
        "learning_rate": 0.001,
        "start": [0.3, -0.2],
        "l2": 0.5,
        "weights": X % 3 + 1,
    }
    text, checked = str(gradfit.explain(X, TARGETS[loss], steps=2, **options)), 0
    names = {"exp": math.exp, "ln": math.log, "factorial": math.factorial}
    for line in re.findall("^    .*", re.sub(r"\n +(?=[=+])", " ", text), re.MULTILINE):
        sides = re.split(" [=←] ", re.sub(r"(\d+)!", r"factorial(\1)", line.replace("×", "*").replace("²", "**2")))[1:]
        values = [eval(side, names) for side in sides if re.fullmatch(r"([-+*/(). \d]|exp|ln|factorial)+", side)]
        assert values == approx(values[:1] * len(values), rel=1e-5, abs=1e-6), line
        checked += len(values) > 1
    assert checked >= 40


def test_the_chain_rule_goes_through_the_sigmoid_in_every_format():
    lesson = gradfit.explain(X, TARGETS["logistic"], loss="logistic", matrix=True, exercise=True, l2=0.1)
    assert "∂h/∂z = exp(-z)/(1 + exp(-z))² = h × (1 - h)" in str(lesson) and "R²" not in str(lesson)
    for tex in (lesson.to_markdown(), lesson.to_latex()):
        assert r"\frac{\exp(-z)}{(1 + \exp(-z))^{2}}" in tex and r"\frac{1 - y}{1 - h}" in tex
    assert lesson.to_latex().isascii() and "sigmoid" in lesson._repr_html_()


def test_no_step_is_worked_with_an_offset_left_out(tmp_path):
    with pytest.raises(InputError, match="offset does not apply"):
        gradfit.explain(X, TARGETS["poisson"], loss="poisson", offset=np.log(X))
    gradfit.fit(X, TARGETS["poisson"], loss="poisson", offset=np.log(X)).report(tmp_path / "fit.html")
    assert "since the model has an offset" in (tmp_path / "fit.html").read_text()


def test_a_step_that_raises_the_cost_is_pointed_out():
    assert "Step 1 overshoots" in words(gradfit.explain(X, TARGETS["logistic"], loss="logistic", learning_rate=0.5))


@each_loss
def test_compared_runs_reach_the_optimum(loss):
    compared = gradfit.compare(X, TARGETS[loss], optimizers="gd,momentum", loss=loss).to_dict()
    best = textbook(X, TARGETS[loss], 0.005, 6000, momentum=0.9, loss=loss)[-1:]
    assert [run["status"] for run in compared["runs"]] == ["converged"] * 2
    assert compared["lowest_cost"] == approx(costs_of(loss, best)[0])


def test_compared_runs_on_the_columns_as_they_are_penalize_those_slopes():
    (run,) = gradfit.compare(X, TARGETS["logistic"], [0.1], steps=5, loss="logistic", l2=0.5).to_dict()["runs"]
    last = textbook(X, TARGETS["logistic"], 0.1, 5, l2=0.5, loss="logistic")[-1:]
    assert run["cost"] == approx(costs_of("logistic", last)[0] + 0.25 * last[0, 1] ** 2)


def test_each_lesson_says_why_a_run_on_separable_classes_would_never_end():
    options = {"loss": "logistic", "steps": 50}
    got = textbook(*SEPARABLE, 0.1, 50, loss="logistic")[-1]
    found = gradfit.check(*SEPARABLE, got, learning_rate=0.1, **options)
    compared, lesson = gradfit.compare(*SEPARABLE, [0.1], **options), gradfit.explain(*SEPARABLE, **options)
    assert all(words(shown).count("would never end") == 1 for shown in (found, compared, lesson))
    assert found.verdict == "match" and compared.to_dict()["lowest_cost"] is None and "Optimum " not in str(lesson)
    assert "never end" not in words(gradfit.explain(*SEPARABLE, l2=0.1, **options))


@each_loss
def test_runs_costs_and_functions_are_checked(loss):
    y, options = TARGETS[loss], {"loss": loss, "learning_rate": 0.01}
    rows = textbook(X, y, 0.01, 8, loss=loss)
    assert gradfit.check(X, y, rows, got_costs=costs_of(loss, rows), **options).verdict == "match"
    assert gradfit.check(X, y, got_costs=-costs_of(loss, rows), **options).causes == ["wrong-cost"]
    assert "as in linear regression" in words(gradfit.check(X, y, textbook(X, y, 0.01, 8)[-1], steps=8, **options))

    def cost(x, y, w, b):
        z = w * x + b
        return np.mean(np.exp(z) - y * z if loss == "poisson" else np.logaddexp(0, z) - y * z)

    assert gradfit.check(X, y, cost_function=cost, loss=loss).verdict == "match"


@pytest.mark.parametrize(("positive", "y"), [("pass", TARGETS["logistic"]), ("fail", 1 - TARGETS["logistic"])])
def test_positive_says_which_label_is_one(positive, y):
    table = {"x": X, "result": ["pass" if passed else "fail" for passed in TARGETS["logistic"]]}
    options = {"target": "result", "loss": "logistic", "positive": positive, "steps": 3}
    rows = textbook(X, y, 0.1, 3, loss="logistic")
    assert gradfit.check(table, got=rows, learning_rate=0.1, **options).verdict == "match"
    assert gradfit.explain(table, learning_rate=0.1, **options).to_dict()["steps"][-1]["updated"] == approx(rows[-1])
    assert f"'{positive}' counts as 1" in words(gradfit.explain(table, **options))
    assert f"'{positive}' as 1" in words(gradfit.check(table, got=rows, learning_rate=0.1, **options))
    assert gradfit.compare(table, None, [0.1], **options).to_dict()["runs"][0]["status"] == "stopped"


@pytest.mark.parametrize(
    "lesson", [gradfit.explain, gradfit.compare, lambda *t, **o: gradfit.check(*t, gradient=len, **o)]
)
def test_a_target_that_the_loss_cannot_take_is_refused(lesson):
    with pytest.raises(InputError, match="0 or 1"):
        lesson(X, TARGETS["poisson"], loss="logistic")


@each_loss
def test_the_default_rates_run_from_too_slow_to_too_fast(loss):
    slowest, *_, fastest = runs = gradfit.compare(X, TARGETS[loss], loss=loss).to_dict()["runs"]
    lowest = min(run["cost"] for run in runs if run["cost"])
    assert slowest["cost"] > 1.05 * lowest and (fastest["status"] == "diverged" or fastest["cost"] > 1.05 * lowest)


@pytest.mark.parametrize("guard", [1e-5, 1e-7, 1e-9, 1e-15])
def test_a_logarithm_that_is_guarded_against_zero_is_right(guard):
    def cost(x, y, theta):
        h = stats.logistic.cdf(x @ theta)
        return -np.mean(y * np.log(h + guard) + (1 - y) * np.log(1 - h + guard))

    y = TARGETS["logistic"]
    costs = [cost(np.column_stack([X**0, X]), y, row) for row in textbook(X, y, 0.1, 5, loss="logistic")]
    assert (
        gradfit.check(X, y, cost_function=cost, got_costs=costs, learning_rate=0.1, loss="logistic").verdict == "match"
    )


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (lambda h, y: (h >= 0.5) - y, "predicted class"),
        (lambda h, y: stats.logistic.cdf(h) - y, "sigmoid twice"),
        (lambda h, y: (h - y) * h * (1 - h), "those of the squared error"),
    ],
)
def test_the_usual_slips_around_the_sigmoid_are_named(error, said):
    def gradient(x, y, theta):
        return x.T @ error(stats.logistic.cdf(x @ theta), y) / len(y)

    assert said in words(gradfit.check(X, TARGETS["logistic"], gradient=gradient, loss="logistic"))


def test_a_converged_run_is_undecided_even_if_it_is_too_large_to_try_wrong_loops():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(5000, 3)), random.integers(0, 2, 5000)
    design, theta = np.column_stack([np.ones(5000), x]), np.zeros(4)
    for _ in range(600):
        theta -= 2 * design.T @ (1 / (1 + np.exp(-design @ theta)) - y) / 5000  # twice the rate
    assert gradfit.check(x, y, theta, learning_rate=1, steps=600, loss="logistic").verdict == "undecided"
