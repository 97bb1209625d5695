"""`explain` beyond plain steps: a penalty, momentum, fewer digits, and sheets without answers."""

import json
import re

import numpy as np
import pytest
from pytest import approx
from student import textbook

import gradfit
from gradfit import InputError

P = {"data": [1, 2, 4], "y": [2, 4, 7], "learning_rate": 0.01, "cost": "ssr"}
X = np.array([[1, -2], [2, 0.5], [4, 3], [-1, 1], [0, 2]])
Y = np.array([2, -4, 7, 1, 3.0])


def words(shown):
    return " ".join(str(shown).split())


@pytest.mark.parametrize(
    "options", [{"l2": 0.4}, {"momentum": 0.6}, {"l2": 0.4, "momentum": 0.6, "batch_size": 2, "shuffle": False}]
)
def test_worked_steps_are_those_of_a_plain_loop(options):
    steps = gradfit.explain(X, Y, steps=7, learning_rate=0.05, **options).to_dict()["steps"]
    assert np.array([step["updated"] for step in steps]) == approx(textbook(X, Y, 0.05, 7, **options))


def test_without_a_rate_the_penalty_is_still_on_the_parameters_shown():
    lesson = gradfit.explain(X, Y, steps=3, l2=0.4).to_dict()
    assert lesson["steps"][-1]["updated"] == approx(textbook(X, Y, lesson["learning_rate"], 3, l2=0.4)[-1])


def test_a_start_on_standardized_columns_is_explained_and_the_advice_works():
    text = words(gradfit.explain(**P, standardize=True, start=[1, 1]))
    assert "The start 1,1 is in the table's own units" in text
    advised = re.search(r"give start='(.*?)'", text)[1]
    assert gradfit.explain(**P, standardize=True, start=advised).to_dict()["start"] == approx([1, 1])


def test_digits_round_the_results_and_not_what_was_given():
    text = str(gradfit.explain([1.2345, 2, 4], [2, 4, 7], learning_rate=0.0125, cost="ssr", steps=2, digits=2))
    longer = set(re.findall(r"\d+\.\d{3,}", text.replace("stable limit,", "")))
    assert {"1.2345", "0.0125"} <= longer and len(longer) == 3  # and the stable limit
    assert "θ₁ ← 0 - (-0.96) = 0.96" in text


@pytest.mark.parametrize("form", ["text", "markdown", "latex", "json"])
def test_a_sheet_without_answers_has_none_in_any_format(command, write, form):
    arguments = "--cost", "ssr", "--learning-rate", 0.01, "--steps", 2, "--no-answers", "--format", form
    status, sheet, _ = command("explain", write("x,y\n1,2\n2,4\n4,7\n"), *arguments)
    assert status == 0 and "Step 2: update the parameters." in sheet
    assert not re.search(r"Answers|69|0\.26|0\.76|1\.1644", sheet)
    assert form != "json" or json.loads(sheet)["start"] == [0, 0]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"digits": -1}, "digits must be"),
        ({"answers": False, "matrix": True}, "leaves out"),
        ({"l2": "cv"}, "is a number"),
        ({"loss": "huber"}, "squared, logistic or poisson"),
        ({"optimizer": "gd", "momentum": 0.5}, "momentum applies only"),
    ],
)
def test_what_cannot_be_worked_is_refused(options, reason):
    with pytest.raises(InputError, match=reason):
        gradfit.explain(**P, **options)


def test_a_run_has_converged_at_the_step_from_which_it_stays():
    """The rate 1 lands on the optimum at once, and the velocity carries it away again."""
    (run,) = gradfit.compare([1, 2, 4], [2, 4, 7], optimizers="momentum").to_dict()["runs"]
    x = (np.array([1, 2, 4]) - 7 / 3) / np.std([1, 2, 4])
    path = textbook(x, [2, 4, 7], 1.0, 1000, momentum=0.9)
    away = np.linalg.norm(path - path[0], axis=1)
    assert away[1] > 1 and run["converged_at"] > 300
    assert away[run["converged_at"] - 1 :].max() < 1e-8 < away[run["converged_at"] - 40 :].max()


def test_a_half_is_rounded_up_as_it_is_by_hand():
    text = str(gradfit.explain([1, 2, 4], [2, 4, 7], learning_rate=0.0125, cost="ssr", start=[2.675, 0], digits=2))
    assert "θ₀ = 2.68" in text
    assert "θ₀ ← 0 - (-0.33) = 0.33" in str(gradfit.explain(**P | {"learning_rate": 0.0125}, digits=2))  # 0.325
