"""A verdict that a marking script can trust, and the slips that it names."""

from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pandas as pd
import pytest
from student import history, textbook

import gradfit

X, Y = [1, 2, 4], [2, 4, 7]
WIDE = np.array([[1, -2], [2, 0.5], [4, 3], [-1, 1], [0.5, 2]])
AMOUNTS = np.array([2, -4, 7, 1, 3.0])


def on_p(got=None, **options):
    return gradfit.check(X, Y, got, **{"cost": "ssr", "learning_rate": 0.01, **options})


def words(shown):
    return " ".join(str(shown).split())


def test_the_first_steps_numbers_do_not_pass_for_the_last(write):
    assert on_p({"b": 0.26, "w": 0.76}, steps=1000).causes == ["restarted", "early-return"]
    assert on_p(got_history=write("b,w\n0.26,0.76\n"), steps=1000).verdict == "explained"
    assert on_p(got_history=write("step,b,w\n1,0.26,0.76\n"), steps=1000).causes == ["step-count"]
    assert on_p([[0.26, 0.76], [0.398, 1.1644]], steps=1000).verdict == "undecided"
    assert on_p({"w": 1.1644, "b": 0.398}, steps=2).verdict == "match"
    assert on_p(got_history=write("b,w\n0.398,1.1644\n"), steps=2).verdict == "match"


def test_a_row_is_the_step_that_it_is_labelled_or_the_start_of_that_step():
    assert on_p({"step": 1, "b": 0.398, "w": 1.1644}).verdict == "unexplained"
    assert on_p(got_history={"step": [1, 2], "b": [0.398, 0.471104], "w": [1.1644, 1.379632]}).causes == ["step-count"]
    assert on_p(got_history={"step": [1, 2, 3], "b": [0, 0.26, 0.398], "w": [0, 0.76, 1.1644]}).verdict == "match"
    assert on_p(got_costs="epoch 1: loss 69.0000\nepoch 2: loss 19.5788\n", steps=2).verdict == "match"


def test_whole_numbers_that_many_loops_round_to_are_undecided():
    found = on_p([0.0, 1.0], steps=1)
    assert found.verdict == "undecided" and "Give more digits" in words(found)


def test_work_that_was_rounded_at_each_step_matches_with_a_remark():
    found = gradfit.check([2, 5, 4, 1], [4, 11, 11, 2], [0.184, 0.722], learning_rate=0.01, steps=3)
    assert found.verdict == "match" and "rounding after each step" in words(found)
    long = textbook(WIDE, AMOUNTS, 0.01, 60, rounded=lambda value: round(value, 4))
    assert gradfit.check(WIDE, AMOUNTS, long, learning_rate=0.01).verdict == "match"


def test_no_right_answer_that_was_rounded_by_hand_is_called_wrong():
    """25 tables, with 40 ways and lengths of rounding each."""
    random, verdicts = np.random.default_rng(0), []
    for _ in range(25):
        x = random.permutation(6)[: random.integers(3, 7)] + 1
        y, rate = 2 * x + random.integers(-2, 5, len(x)), float(random.choice([0.01, 0.02, 0.05]))
        rows = []
        for who in range(40):
            unit = Decimal(10) ** -int(random.integers(2, 5))
            every_number = who % 2

            def rounded(value, unit=unit):
                return float(Decimal(f"{value:.12f}").quantize(unit, ROUND_HALF_UP))

            each, b, w, steps = rounded if every_number else float, 0.0, 0.0, int(random.integers(1, 6))
            for _ in range(steps):
                errors = np.array([each(b + w * xi) for xi in x]) - y
                b, w = rounded(b - rate * each(errors.mean())), rounded(w - rate * each((errors * x).mean()))
            rows.append([who, steps, b, w])
        sheet = pd.DataFrame(rows, columns=["who", "step", "b", "w"])
        verdicts += gradfit.check(x, y, got_history=sheet, student="who", learning_rate=rate)["verdict"]
    print(verdicts.count("match"), "match of", len(verdicts))
    assert set(verdicts) == {"match", "undecided"} and verdicts.count("match") > 600


@pytest.mark.parametrize("written", [float, str])
def test_a_float32_loop_matches_in_whatever_type_its_numbers_come(written):
    x, y, theta = np.float32(np.column_stack([np.ones(5), WIDE])), np.float32(AMOUNTS), np.zeros(3, np.float32)
    for _ in range(30):
        theta -= np.float32(0.01) * (x.T @ (x @ theta - y)) / 5
    assert gradfit.check(WIDE, AMOUNTS, list(map(written, theta)), learning_rate=0.01, steps=30).verdict == "match"


LOOP = """
def descend(x, y, rate):
    m, b, w = len(y), 0.0, 0.0
    before = [w * xi + b for xi in x]
    for step in range(5):
        db = dw = 0.0
        for i in range(m):
            error = w * x[i] + b - y[i]
            db += error
            dw += error * x[i]
            pass
        b, w = b - rate * db / m, w - rate * dw / m
    return b, w
"""


@pytest.mark.parametrize(
    ("edits", "causes"),
    [
        ({"+=": "="}, ["sum-overwritten"]),
        ({"dw +=": "dw ="}, ["sum-overwritten"]),
        ({"pass": "break"}, ["early-return"]),
        ({"    return": "        return"}, ["restarted", "early-return"]),
        (
            {
                "pass": "db, dw = db / m, dw / m",
                "b / m,": "b,",
                "dw / m\n    r": "dw\n    r",
                "= db, dw": "= db / m, dw",
            },
            ["divided-in-loop"],
        ),
        ({"db / m": "db"}, ["wrong-factor"]),
        ({"= b - rate": "= -rate"}, ["wrong-update"]),
        ({"error * x[i]": "error * x[i - 1]"}, ["wrong-derivative"]),
        ({"rate * ": ""}, ["wrong-rate"]),
        ({"rate * ": "rate / 10 * "}, ["wrong-rate"]),
        ({"rate * ": "0.003 * "}, ["wrong-rate"]),
        ({"/ m": "* (1 / 2 * m)"}, ["wrong-factor"]),
        ({"x[i] + b": "x[i]"}, ["wrong-prediction"]),
        ({"x[i] + b": "(x[i] + b)"}, ["wrong-prediction"]),
        ({"x[i] + b": "x[i] - b"}, ["wrong-prediction"]),
        ({"b - rate * db": "b - rate * dw", "w - rate * dw": "w - rate * db"}, ["swapped-gradients"]),
        ({"w * x[i] + b - y": "before[i] - y"}, ["stale-predictions"]),
        ({"w * x[i] + b - y[i]": "(w * x[i] + b - y[i]) ** 2"}, ["wrong-error"]),
        ({"w * x[i] + b - y[i]": "abs(w * x[i] + b - y[i])"}, ["wrong-sign"]),
        ({"error * x[i]": "w * x[i] + b - y[i] * x[i]"}, ["wrong-derivative"]),
        ({"db = dw = 0.0": "db = dw = b = 0.0"}, ["restarted"]),
        ({"/ m": "* 2 / m", "x[i] + b": "x[i]"}, ["other-cost", "wrong-prediction"]),
    ],
)
def test_an_ordinary_slip_is_named_from_the_last_parameters_alone(edits, causes):
    source = LOOP
    for old, new in edits.items():
        assert old in source
        source = source.replace(old, new)
    exec(source, scope := {})
    x, y = [1.5, 2, 4, 3, 0.5], [2, 4, 7, 5.5, 1]
    got = [f"{value:.7g}" for value in scope["descend"](x, y, 0.02)]
    assert gradfit.check(x, y, got, learning_rate=0.02, steps=5).causes == causes


def test_a_cost_without_its_square_is_named():
    found = gradfit.check(X, Y, cost_function=lambda x, y, theta: np.sum(x @ theta - y) / (2 * len(y)))
    assert found.causes == ["wrong-cost"] and "without squaring" in words(found)


def test_a_strange_factor_is_believed_only_if_further_numbers_confirm_it():
    steps = history(X, Y, 0.01 * 1.2345, 4)
    assert "off by a factor of 1.2345" in words(on_p(steps, cost="half-mse"))
    alone = on_p([0.26 * 1.2345, 0.76 * 1.777], steps=1)
    assert alone.verdict == "unexplained" and "It has moved 1.2345 times as far" in words(alone)
    assert alone.to_dict()["findings"][0]["first_difference"]["factor"] == pytest.approx(1.2345)


def test_the_words_fit_an_overflow_and_a_first_step():
    overflowing = words(on_p([1.0, 2.0], steps=5000, learning_rate=1))
    assert "overflows in a right loop" in overflowing and "nan" not in overflowing
    first = on_p([0.26, 0.76], steps=1)
    assert (
        first.verdict == "match" and "show only at a later step" in words(first) and "teps 1 and 2" not in words(first)
    )


EXTENSIONS = [{"l2": 0.4}, {"momentum": 0.6}, {"batch_size": 2}, {"l2": 0.4, "momentum": 0.6, "batch_size": 2}]


@pytest.mark.parametrize("options", EXTENSIONS)
@pytest.mark.parametrize("steps", [4, 25])
def test_a_penalty_momentum_and_batches_are_checked_and_missed_when_left_out(options, steps):
    codes = {"l2": "wrong-penalty", "momentum": "wrong-momentum", "batch_size": "wrong-batches"}
    for left_out in (None, *options):
        got = textbook(WIDE, AMOUNTS, 0.02, steps, **{name: options[name] for name in options if name != left_out})
        found = gradfit.check(WIDE, AMOUNTS, got[-1], learning_rate=0.02, steps=steps, **options)
        assert (found.verdict, found.causes) == (("explained", [codes[left_out]]) if left_out else ("match", []))


@pytest.mark.parametrize("cost", ["half-mse", "ssr"])
@pytest.mark.parametrize(
    "units", [{}, {"standardize": True, "spread": "sample"}, {"standardize": True, "intercept": False}]
)
def test_the_right_loop_is_the_one_that_fit_runs(cost, units):
    options = {"cost": cost, "learning_rate": 0.01, "l2": 0.4, "optimizer": "momentum", **units}
    for count in ({"steps": 9}, {"epochs": 3, "batch_size": 2, "shuffle": False}):
        run = gradfit.fit(WIDE, AMOUNTS, **options, **count).history
        parameters = run.parameters[:, "intercept" in units :]
        assert gradfit.check(WIDE, AMOUNTS, parameters, got_costs=run.cost, **options, **count).verdict == "match"


def test_a_textbook_run_penalizes_the_parameters_that_it_descends_on():
    result = gradfit.fit(X, Y, learning_rate=0.05, steps=30, l2=0.5)
    assert [result.intercept, *result.coefficients] == pytest.approx(textbook(X, Y, 0.05, 30, l2=0.5)[-1])


def test_a_history_too_coarse_to_show_where_it_starts_is_not_called_a_step_short():
    rows = history(X, Y, 0.0001, 8, start=[0.51, 1.64]).round(4)
    assert gradfit.check(X, Y, rows, learning_rate=0.0001, steps=8, start=[0.51, 1.64]).verdict == "undecided"


def test_a_converged_answer_is_undecided_in_either_kind_of_units():
    for optimum in ([0.5, 23 / 14], [13 / 3, 23 / 14 * np.std(X)]):
        assert gradfit.check(X, Y, optimum, learning_rate=0.5, steps=200, standardize=True).verdict == "undecided"
