"""What differs from course to course."""

import json
import warnings

import numpy as np
import pytest
from oracle import TEN_X, TEN_Y
from pytest import approx
from student import history

import gradfit
from gradfit import InputError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal([5, -20], [1, 8], (11, 2))
Y = X @ [2, 1] + RANDOM.normal(size=11)


def test_the_course_exercise_on_standardized_columns_matches(public, command):
    path = public / "real/ex1data2.txt"
    result = gradfit.fit(path, standardize=True, spread="sample", learning_rate=0.01, steps=400)
    assert result.standardized_parameters.round(2).tolist() == [334302.06, 100087.12, 3673.55]
    printed = command("fit", path, "--standardize", "--spread", "sample", "--learning-rate", 0.01, "--steps", 400)[1]
    assert "(sample spread): 334302.06, 100087.12, 3673.5485" in printed


@pytest.mark.parametrize("rows", [1, 200], ids=["on the rows", "on the summary"])
@pytest.mark.parametrize("spread", ["population", "sample"])
def test_standardized_parameters_are_those_of_a_students_loop(spread, rows, tmp_path):
    x, y = np.tile(X, (rows, 1)), np.tile(Y, rows)
    options = {"standardize": True, "spread": spread, "learning_rate": 0.1, "steps": 5}
    expected, result = history(x, y, 0.1, 5, spread)[-1], gradfit.fit(x, y, **options)
    result.save(tmp_path / "model.json")
    for held in (
        result.standardized_parameters,
        json.loads(json.dumps(result.to_dict()))["standardized_parameters"],
        gradfit.load(tmp_path / "model.json").standardized_parameters,
        gradfit.explain(x, y, **options).to_dict()["steps"][-1]["updated"],
    ):
        assert held == approx(expected, rel=1e-12)
    assert result.predict(x) == approx(expected[0] + (x - x.mean(0)) / x.std(0, ddof=spread == "sample") @ expected[1:])


def test_any_fit_with_a_summary_has_standardized_parameters():
    z = np.column_stack([np.ones(11), (X - X.mean(axis=0)) / X.std(axis=0)])
    assert gradfit.fit(X, Y).standardized_parameters == approx(np.linalg.lstsq(z, Y)[0])


def test_without_shuffling_the_rows_come_in_their_own_order():
    options = {"batch_size": 1, "epochs": 3, "learning_rate": 0.001}
    steps = gradfit.fit(X, Y, shuffle=False, **options).history.parameters[1:]
    assert steps == approx(history(X, Y, 0.001, 3, "row-by-row"))
    assert gradfit.fit(X, Y, **options).history.parameters[1:] != approx(steps)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 1, "seed": 3},
        {"batch_size": 4, "shuffle": False, "cost": "ssr"},
        {"batch_size": 3, "weights": np.arange(1, 12), "standardize": True, "spread": "sample", "start": [1, 2, 3]},
        {"batch_size": 50, "intercept": False},
    ],
)
def test_worked_mini_batches_end_each_epoch_where_fit_does(options):
    shown = gradfit.explain(X, Y, epochs=2, learning_rate=1e-4, **options).to_dict()
    result = gradfit.fit(X, Y, epochs=2, learning_rate=1e-4, **options)
    assert len(shown["steps"]) == 2 * -(-11 // options["batch_size"])
    assert [shown["intercept"], *shown["coefficients"].values()] == approx(result.history.parameters[-1], rel=1e-12)
    assert (shown["cost"], shown["r_squared"]) == approx((result.cost, result.r_squared))


def test_a_run_that_takes_the_steps_asked_for_does_not_read_as_a_failure():
    with warnings.catch_warnings(action="error"):
        text = str(gradfit.fit(TEN_X, TEN_Y, learning_rate=0.01, steps=10))
    assert "Took 10 steps of gd at rate 0.01" in text and "from the optimum" in text
    assert not any(word in text.lower() for word in ("stopped", "short", "not converged", "tolerance"))


def test_an_own_column_of_ones_is_the_intercept_of_a_textbook_run():
    x, options = np.column_stack([np.ones(10), TEN_X]), {"learning_rate": 0.01, "steps": 3}
    expected, result = history(TEN_X, TEN_Y, 0.01, 3)[-1], gradfit.fit(x, TEN_Y, **options)
    assert [result.intercept, *result.coefficients] == approx([0, *expected])
    assert "own-intercept" in [note.code for note in result.notes]
    assert gradfit.explain(x, TEN_Y, **options).to_dict()["steps"][-1]["updated"] == approx(expected)
    assert gradfit.compare(x, TEN_Y, [0.01], steps=3).to_dict()["runs"][0]["cost"] == result.cost
    assert gradfit.fit(x, TEN_Y, intercept=True, **options).intercept != 0


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: gradfit.fit(X, Y, spread="sample"), "spread does not apply to the automatic"),
        (lambda: gradfit.fit(X, Y, spread="sample", learning_rate=0.1), "spread applies only with standardize"),
        (lambda: gradfit.compare(X, Y, spread="sample"), "spread applies only with standardize"),
        (lambda: gradfit.explain(X, Y, spread="sample"), "spread applies only with standardize"),
        (lambda: gradfit.fit(X, Y, shuffle=False, learning_rate=0.1), "only to mini-batches"),
        (lambda: gradfit.fit(X, Y, shuffle=False, batch_size=2, seed=1), "nothing in this run is random"),
        (lambda: gradfit.explain(X, Y, 2, batch_size=2, epochs=1), "both give a count"),
        (lambda: gradfit.explain(X, Y, batch_size=1, epochs=500), "this takes 5,500"),
    ],
)
def test_a_convention_that_cannot_apply_is_an_error(call, reason):
    with pytest.raises(InputError, match=reason):
        call()


@pytest.mark.parametrize(
    ("lesson", "options"),
    [(gradfit.explain, {}), (gradfit.compare, {}), (gradfit.check, {"got": [1, 2], "steps": 1, "learning_rate": 0.1})],
)
def test_rows_that_a_condition_leaves_out_count_as_read(lesson, options):
    table = {"x": [1, 2, 4, 5, 7, 9], "y": [2, 4, 7, 8, 9, 15]}
    assert "4 of 6 rows" in str(lesson(table, target="y", where="x < 6", **options))
