import json

import numpy as np
import pytest
from scipy import sparse

import gradfit
from gradfit import InputError

X, Y = [1, 2, 4], [2, 4, 7]
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("rows", [8, 3000])
@pytest.mark.parametrize(
    "options", [{"cost": "mse"}, {"standardize": True}, {"intercept": False}, {"start": [1, 2, 3]}, {"degree": 2}]
)
def test_explain_shows_the_history_of_fit(rows, options):
    x, y, weights = RANDOM.normal(1, size=(rows, 2)), RANDOM.normal(size=rows), RANDOM.uniform(1, 2, rows)
    options = {"learning_rate": 0.01, "steps": 5, "weights": weights, **options}
    shown, result = gradfit.explain(x, y, **options).to_dict(), gradfit.fit(x, y, **options)
    assert [*(step["cost"] for step in shown["steps"]), shown["cost"]] == result.history.cost.tolist()
    assert [shown["intercept"], *shown["coefficients"].values()] == result.history.parameters[-1].tolist()
    assert shown["r_squared"] == result.r_squared
    if "standardize" not in options:
        updated = np.array([step["updated"] for step in shown["steps"]])
        assert np.array_equal(updated, result.history.parameters[1:, -updated.shape[1] :])


def test_explain_gives_the_numbers_of_a_step_as_data():
    step = gradfit.explain(sparse.csr_array([[1.0], [2], [4]]), Y, 2, learning_rate=0.01, cost="ssr").to_dict()[
        "steps"
    ][1]
    assert step["predictions"] == pytest.approx([1.02, 1.78, 3.3])
    assert step["residuals"] == pytest.approx([-0.98, -2.22, -3.7])
    assert step["step_sizes"] == pytest.approx([-0.138, -0.4044])


def test_without_a_rate_explain_picks_a_round_stable_one_on_the_raw_columns():
    explanation = gradfit.explain(X, Y, cost="ssr")
    assert explanation.to_dict()["learning_rate"] == 0.02  # half the limit is 0.0214
    assert explanation.to_dict()["steps"][0]["gradient"] == [-26, -76]
    assert "None was given" in str(explanation)


def test_explain_opens_with_the_rows_left_out():
    with pytest.warns(gradfit.GradfitWarning):
        text = str(gradfit.explain({"x": [1, 2, None, 4], "y": [2, 4, 5, 7]}, missing="drop"))
    opening = text.partition("The data")[0]
    assert "3 of 4 rows used" in opening and "'x'" in opening


def test_explain_follows_a_run_until_it_overflows():
    explanation = gradfit.explain(X, Y, steps=500, learning_rate=100, matrix=True)
    assert json.loads(json.dumps(explanation.to_dict(), allow_nan=False))["status"] == "diverged"
    assert "Diverged" in str(explanation)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: gradfit.explain(X, Y, l1=1), "l1 does not apply"),
        (lambda: gradfit.explain(X, Y, optimizer="adam"), "optimizer does not apply"),
        (lambda: gradfit.explain(X, Y, steps=5001), "At most 5,000 steps"),
        (lambda: gradfit.explain(X, Y, matrix="yes"), "True or False"),
        (lambda: gradfit.explain(np.eye(21), np.arange(21)), "At most 20 terms"),
        (lambda: gradfit.compare(X, Y, learning_rate=0.1), "Use learning_rates"),
        (lambda: gradfit.compare(X, Y, [0.1, -1]), "learning_rates must be a number above zero"),
        (lambda: gradfit.compare(X, Y, []), "empty"),
        (lambda: gradfit.compare(X, Y, optimizers=["auto"]), "one of gd"),
        (lambda: gradfit.compare(X, Y, np.arange(1, 38)), "At most 36 runs"),
        (lambda: gradfit.compare(X, Y, optimizers=["gd", "adagrad"], momentum=0.5), "momentum applies only"),
        (lambda: gradfit.compare(X, Y, optimizers=["gd", "adam"], l1=0.5), "l1 cannot be combined"),
        (lambda: gradfit.compare(X, Y, l1="cv"), "is a number"),
        (lambda: gradfit.compare(X, Y, loss="quantile"), "automatic descent"),
        (lambda: gradfit.compare(X, Y, folds=2), "folds does not apply"),
    ],
)
def test_what_cannot_apply_is_an_error(call, reason):
    with pytest.raises(InputError, match=reason):
        call()


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"l2": 0.3, "standardize": True}])
@pytest.mark.parametrize("rates", [None, [0.01, 0.03]])
def test_each_run_of_a_comparison_is_that_of_fit(rates, options):
    x, y = RANDOM.normal(size=(30, 2)), RANDOM.normal(size=30)
    runs = gradfit.compare(x, y, rates, ["gd", "adam"], steps=20, momentum=0.5, **options).to_dict()["runs"]
    assert [run["optimizer"] for run in runs] == [name for name in ("gd", "adam") for _ in rates or [None]]
    for run in runs:
        own = {"optimizer": run["optimizer"], "learning_rate": rates and run["learning_rate"]}
        result = gradfit.fit(x, y, steps=20, momentum=0.5 if run["optimizer"] == "adam" else None, **own, **options)
        assert (run["cost"], run["error_bound"]) == pytest.approx((result.cost, result.error_bound))


def test_by_default_a_comparison_runs_from_too_slow_to_divergent():
    compared = gradfit.compare(X, Y, cost="ssr").to_dict()
    assert [run["status"] for run in compared["runs"]] == [*["stopped"] * 3, "converged", "converged", "diverged"]
    assert compared["lowest_cost"] == pytest.approx(1 / 14)
    run = compared["runs"][3]
    assert run["converged_at"] == gradfit.fit(X, Y, cost="ssr", learning_rate=run["learning_rate"]).steps


def test_a_comparison_plots_a_curve_for_each_run():
    costs = gradfit.compare(X, Y, [0.01, 0.05], cost="ssr", steps=2).plot().axes[0]
    assert [line.get_ydata()[1] for line in costs.lines[:2]] == pytest.approx([19.5788, 123.87])
