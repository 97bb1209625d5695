import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from oracle import TEN_X, TEN_Y
from pytest import approx
from student import CODES, history

import gradfit
from gradfit import InputError

RANDOM = np.random.default_rng(0)
THREE_FEATURES = RANDOM.normal([1, -2, 3], [1, 2, 0.5], (12, 3))
HOUSES = RANDOM.uniform([800, 1, 0], [4000, 5, 60], (15, 3)).round()
TABLES = {
    "ten points": (TEN_X, TEN_Y, 0.01, None),
    "three points": ([1, 2, 4], [2, 4, 7], 0.02, [1, -1]),
    "three features": (THREE_FEATURES, THREE_FEATURES @ [2, 1, -1] + RANDOM.normal(4, 1, 12), 0.005, [1, 1, 1, 1]),
    "houses": (HOUSES, HOUSES @ [140, -9000, -300] + RANDOM.normal(9e4, 1e4, 15), 1e-8, None),
}
TEN = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(TEN_X, TEN_Y, strict=True))


def on_ten(got=None, **options):
    return gradfit.check(TEN_X, TEN_Y, got, **{"learning_rate": 0.01, **options})


def six_digits(row):
    return [f"{value:.6g}" for value in row]


@pytest.mark.parametrize("mistake", [None, *CODES])
def test_each_planted_mistake_is_named_and_no_other(mistake):
    expected = ("explained", [CODES[mistake]]) if mistake else ("match", [])
    for x, y, rate, start in TABLES.values():
        steps = history(x, y, rate, 7, mistake, start)
        # Beside areas in the thousands, an intercept that is updated too early moves only the eighth digit.
        hidden = mistake in ("intercept-first", None) and x is HOUSES
        if hidden:
            found = gradfit.check(x, y, six_digits(steps[-1]), learning_rate=rate, steps=7)
            assert found.verdict == "undecided" and "sequential-update" in str(found)
        for got in (steps[-1], steps, *[six_digits(steps[-1])] * (not hidden)):
            found = gradfit.check(x, y, got, learning_rate=rate, steps=7, start=start)
            assert (found.verdict, found.causes) == expected


def test_random_answers_get_no_cause():
    random = np.random.default_rng(1)
    for (x, y, rate, start), steps in product(TABLES.values(), [1, 2, 10, 50]):
        right = history(x, y, rate, steps, None, start)[-1]
        got = [six_digits(right * random.uniform(0.2, 2.2, len(right))) for _ in range(63)]
        sheet = pd.DataFrame(got).add_prefix("theta").reset_index(names="id")
        marks = gradfit.check(x, y, sheet, student="id", learning_rate=rate, steps=steps, start=start)
        assert (marks["verdict"], marks["causes"]) == (["unexplained"] * 63, [[]] * 63)
    assert "names no cause" in str(marks.diagnoses["0"])


def test_the_answer_of_step_4001_is_told_from_that_of_step_4000():
    found = on_ten([0.2455339, 0.50855582], steps=4000)
    assert found.causes == ["step-count"]
    assert "this is step 4,001, and not step 4,000" in str(found)
    assert on_ten([0.24553469, 0.50855539], steps=4000).verdict == "match"


def test_the_command_shows_the_first_number_that_differs_and_the_correction(command, write):
    arguments = "check", write(TEN), "--learning-rate", 0.01, "--steps", 1, "--got"
    status, printed, _ = command(*arguments, "0.0111,0.02036")
    assert status == 0
    assert "At step 1, the slope of 'x' should be 0.02055, and yours is 0.02036." in printed
    assert "sequential-update" in printed and "Fix: Work out every derivative" in printed
    for got, verdict in [("0.0111,0.02055", "match"), ("0.0111,0.02036", "explained"), ("-1,7", "unexplained")]:
        status, printed, _ = command(*arguments, got, "--json")
        assert (status, json.loads(printed)["verdict"]) == (0, verdict)


def test_a_late_answer_is_traced_to_the_step_at_which_its_mistake_first_shows():
    steps = history(TEN_X, TEN_Y, 0.01, 50, "not-reset")
    onset = on_ten(steps[-1], steps=50).findings[0].causes[0].onset
    assert (onset.step, onset.got, onset.expected) == (
        2,
        approx(steps[1, 0]),
        approx(history(TEN_X, TEN_Y, 0.01, 2)[1, 0]),
    )


@pytest.mark.parametrize("with_start", [False, True])
def test_a_history_shows_the_step_at_which_it_goes_wrong(with_start):
    steps = history(TEN_X, TEN_Y, 0.01, 9)
    right, steps[5, 1] = steps[5, 1], 0.5
    found = on_ten(np.vstack([[0, 0], steps]) if with_start else steps)
    difference = found.findings[0].difference
    assert (found.verdict, difference.step, difference.got, difference.expected) == (
        "unexplained",
        6,
        0.5,
        approx(right),
    )


@pytest.mark.parametrize(
    ("got", "verdict", "causes"),
    [
        ("0.0111, 0.021", "match", []),
        ("[0.0111 0.02055]", "match", []),
        ("0.011, 0.021", "undecided", []),  # updating the slope first gives 0.0107 and 0.02055
        ("[0.01 0.02055]", "undecided", []),
        ("0.0110, 0.0205", "unexplained", []),
        ([0.0, 0.02055], "explained", ["intercept-not-updated"]),
        ([[0.0111], [0.02055]], "match", []),
        ((0.0111, np.array([0.02055])), "match", []),
        (pd.Series([0.0111, 0.02055]), "match", []),
        (np.float32([0.011100001, 0.020550001]), "match", []),
        ([0.011100001, 0.020550001], "match", []),  # as float32 prints
        ([0.0111000001, 0.0205500001], "unexplained", []),
        ([np.nan, np.inf], "unexplained", []),
    ],
)
def test_numbers_are_compared_to_the_digits_given(got, verdict, causes):
    found = on_ten(got, steps=1)
    assert (found.verdict, found.causes) == (verdict, causes)
    json.dumps(found.to_dict(), allow_nan=False)


def test_an_answer_that_has_converged_says_that_it_could_hide_a_mistake():
    found = on_ten(history(TEN_X, TEN_Y, 0.3, 2000, "intercept-first")[-1], steps=2000, learning_rate=0.3)
    assert found.verdict == "undecided" and "sequential-update" in str(found)


@pytest.mark.parametrize("steps", [1, 20, 3000])
def test_a_right_loop_above_the_stable_limit_is_told_so(steps):
    with np.errstate(all="ignore"):
        found = on_ten(history(TEN_X, TEN_Y, 0.6, steps)[-1], steps=steps, learning_rate=0.6)
    assert (found.verdict, found.causes) == ("explained", ["diverged"])
    assert "0.4831" in str(found)


def test_numbers_that_have_overflowed_are_never_called_right():
    unstable, stable = (" ".join(str(on_ten([np.nan] * 2, steps=3000, learning_rate=a)).split()) for a in (0.6, 0.3))
    assert "Your descent diverges" in unstable and "match" not in unstable and "right parameters" not in unstable
    assert "The right loop does not overflow here" in stable and "other-cost" in stable


def test_zeros_that_were_printed_with_decimals_may_be_rounded_and_bare_ones_are_not():
    assert on_ten("0.000,0.000", steps=1, learning_rate=1e-5).verdict == "undecided"
    assert on_ten([0, 0], steps=2, learning_rate=1e-5).causes == ["not-updated"]


def test_a_history_of_right_steps_that_was_begun_elsewhere_or_not_copied_is_told_so():
    steps = history(TEN_X, TEN_Y, 0.01, 5, start=[1, -2])
    found = on_ten([[1, -2], *steps])
    assert found.causes == ["other-start"] and "at 1, -2" in " ".join(str(found).split())
    assert on_ten([[1, -2], *history(TEN_X, TEN_Y, 0.01, 5, "uphill", [1, -2])]).verdict == "unexplained"
    assert on_ten([steps[-1]] * 5).causes == ["history-not-copied"]


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist])
def test_a_history_may_be_what_print_wrote(write, form):
    rows = history(TEN_X, TEN_Y, 0.01, 5, "slopes-first", [-1, 10])
    for text in ("".join(f"{form(row)}\n" for row in rows), str(form(rows))):
        assert on_ten(got_history=write(text, "steps.txt"), start=[-1, 10]).causes == ["sequential-update"]


def test_the_courses_conventions_can_be_stated():
    x, y, *_ = TABLES["houses"]
    options = {"learning_rate": 0.1, "steps": 20, "standardize": True}
    sample = history(x, y, 0.1, 20, "sample")[-1]
    assert gradfit.check(x, y, sample, spread="sample", **options).verdict == "match"
    assert gradfit.check(x, y, sample, **options).causes == ["standardized"]
    result = gradfit.fit(x, y, **options)
    assert gradfit.check(x, y, [result.intercept, *result.coefficients], **options).verdict == "match"
    assert on_ten(history(TEN_X, TEN_Y, 0.01, 5, "mse")[-1], steps=5, cost="mse").verdict == "match"
    assert on_ten(history(TEN_X, TEN_Y, 0.01, 5, "no-intercept")[-1, 1], steps=5, intercept=False).verdict == "match"
    own_ones = np.column_stack([np.ones(10), TEN_X])
    got = history(TEN_X, TEN_Y, 0.01, 5, "intercept-first")[-1]
    assert gradfit.check(own_ones, TEN_Y, got, learning_rate=0.01, steps=5).causes == ["sequential-update"]


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("theta0,theta1\n", "{b:.6f},{w:.6f}\n"),
        ("", "{b},{w}\n"),
        ("", "{step} {b:.5e} {w:.5e}\n"),
        ("iteration,cost,w,b\n", "{i},0.5,{w:.6f},{b:.6f}\n"),
        (",a,b\n", "{i},{b},{w}\n"),
        ("w,b,epoch,remarks\n", "{w},{b},{step},going down\n"),
        ("Schritt;t0;t1\n", "{step};{b:.6f};{w:.6f}\n"),
    ],
)
def test_a_history_file_is_read_as_students_write_it(command, write, header, line):
    for mistake, causes in [(None, []), ("slopes-first", ["sequential-update"])]:
        rows = history(TEN_X, TEN_Y, 0.01, 30, mistake)
        every = 5 if "{i}" in line or "{step}" in line else 1
        text = header + "".join(line.format(i=i, step=i + 1, b=b, w=w) for i, (b, w) in list(enumerate(rows))[::every])
        path = write(text.replace(".", ",") if ";" in text else text, "steps.csv")
        status, printed, said = command("check", write(TEN), "--learning-rate", 0.01, "--got-history", path, "--json")
        assert status == 0, said
        assert (json.loads(printed)["verdict"], json.loads(printed)["causes"]) == (
            "explained" if causes else "match",
            causes,
        )


def test_the_history_of_fit_and_one_that_overflows_can_be_checked(command, write):
    command("fit", table := write(TEN), "--learning-rate", 0.01, "--steps", 9, "--history", "own.csv")
    assert "history matches" in command("check", table, "--learning-rate", 0.01, "--got-history", "own.csv")[1]
    with np.errstate(all="ignore"):
        rows = history(TEN_X, TEN_Y, 1e9, 40)
    path = write("b,w\n" + "".join(f"{b},{w}\n" for b, w in rows), "steps.csv")
    assert np.isnan(rows[-1]).all() and on_ten(got_history=path, learning_rate=1e9).causes == ["diverged"]
    assert on_ten(pd.DataFrame(history(TEN_X, TEN_Y, 0.01, 4), columns=["b", "w"])).verdict == "match"


def accumulating():
    total = np.zeros(4)

    def gradient(x, y, theta):
        total[:] += x.T @ (x @ theta - y) / len(y)
        return total

    return gradient


def own_intercept(x, y, theta):
    errors = theta[0] + x @ theta[1:] - y
    return errors.mean(), x.T @ errors / len(y)


@pytest.mark.parametrize(
    ("role", "function", "causes"),
    [
        ("gradient", lambda x, y, t: x.T @ (x @ t - y) / len(y), []),
        ("gradient", own_intercept, []),
        ("gradient", lambda x, y, t: own_intercept(x, y, t)[::-1], ["swapped-parameters"]),
        ("gradient", lambda x, y, t: 2 * x.T @ (x @ t - y), ["other-cost"]),
        ("gradient", lambda x, y, t: x.T @ (y - x @ t) / len(y), ["wrong-sign"]),
        ("gradient", lambda x, y, t: [np.mean(x @ t - y)] * len(t), ["missing-feature-factor"]),
        ("gradient", lambda x, y, t: [0, *(x.T @ (x @ t - y) / len(y))[1:]], ["intercept-not-updated"]),
        ("gradient", lambda x, y, t: [np.mean((x @ t - y[:, None]) * c) for c in x.T], ["broadcast"]),
        ("gradient", accumulating(), ["gradient-not-reset"]),
        ("gradient", lambda x, y, t: x.T @ np.abs(x @ t - y) / len(y), ["wrong-sign"]),
        ("gradient", lambda x, y, t: x.T @ np.tanh(x @ t - y) / len(y), None),
        ("cost_function", lambda x, y, t: np.mean((x @ t - y) ** 2) / 2, []),
        ("cost_function", lambda x, y, t: np.mean((x @ t - y) ** 2), ["other-cost"]),
        ("cost_function", lambda x, y, t: np.sum((x @ t - y[:, None]) ** 2) / (2 * len(y)), ["broadcast"]),
        ("cost_function", lambda x, y, t: np.mean((x @ t[:-1] + t[-1] - y) ** 2) / 2, ["swapped-parameters"]),
        ("cost_function", lambda x, y, t: np.mean(x @ t - y) ** 2 / 2, ["wrong-cost"]),
        ("cost_function", lambda x, y, t: np.median((x @ t - y) ** 2) / 2, None),
        ("cost_function", lambda x, y, t: 1 / 2 * len(y) * np.sum((x @ t - y) ** 2), ["wrong-factor"]),
        ("gradient", lambda x, y, t: 0.01 * x.T @ (x @ t - y) / len(y), ["wrong-factor"]),
    ],
)
def test_functions_are_checked_with_or_without_a_column_of_ones(role, function, causes):
    found = gradfit.check(*TABLES["three features"][:2], **{role: function})
    assert (found.verdict, found.causes) == (
        "unexplained" if causes is None else "explained" if causes else "match",
        causes or [],
    )
    assert ("should be" in str(found)) == (causes != [])


def test_a_function_meets_the_shapes_that_its_author_holds():
    def cost(x, y, theta):
        return np.mean((theta[0] + theta[1] * x - y) ** 2) / 2

    assert gradfit.check(TEN_X, TEN_Y, cost_function=cost).verdict == "match"
    assert gradfit.check(np.array(TEN_X)[:, None], TEN_Y, cost_function=cost).causes == ["broadcast"]
    assert gradfit.check(TEN_X, np.array(TEN_Y)[:, None], cost_function=cost).causes == ["broadcast"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "nothing to check"),
        ({"got": [1, 2]}, "number of steps"),
        ({"got": [1, 2], "steps": 1, "learning_rate": None}, "give the learning_rate"),
        ({"got": [1, 2, 3], "steps": 1}, "3 numbers, and the model has 2 parameters"),
        ({"got": [[1, 2], [3]]}, "rows of 1 and 2 numbers"),
        ({"got": [], "steps": 1}, "0 numbers"),
        ({"got": "1,two", "steps": 1}, "must hold numbers. It has 'two'"),
        ({"got": [1, 2], "steps": 2e6}, "At most 1,000,000 steps"),
        ({"got": np.zeros((200_000, 2))}, "more than 200,000 numbers"),
        ({"got": [1, 2], "steps": 1, "start": [1]}, "start needs 2 numbers"),
        ({"got": [1, 2], "steps": 1, "optimizer": "adam"}, "optimizer does not apply"),
        ({"got": [1, 2], "got_history": "steps.csv"}, "Use one"),
        ({"got_history": {"a": [0.5], "b": [2], "c": [3]}}, "the columns 'a', 'b' and 'c'"),
        ({"got_history": {"step": [1, 2], "b": [0.5, 1]}}, "the column 'b', and the model has 2"),
        ({"got_history": {"b": [0.5, None], "w": [0.5, 1]}}, "no number in row 2 of the column 'b'"),
        ({"gradient": 3}, "must be a function"),
        ({"gradient": len, "steps": 3}, "steps applies only with got"),
        ({"gradient": lambda x, y, t: 1 / 0}, r"X of shape \(10, 2\).* raised ZeroDivisionError"),
        ({"gradient": lambda t: t}, r"called as gradient\(X, y, theta\)"),
        ({"gradient": lambda x, y, t: None}, "return statement"),
        ({"gradient": lambda x, y, t: x.T @ (x @ t - y[:, None])}, r"returned the shape \(2, 10\).*2 in all"),
        ({"cost_function": lambda x, y, t: (x @ t - y) ** 2}, r"returned the shape \(10,\).*Sum over the rows"),
        ({"cost_function": lambda x, y, t: "low"}, "'low', and not numbers"),
    ],
)
def test_what_cannot_be_checked_is_refused_with_the_reason(options, reason):
    with pytest.raises(InputError, match=reason):
        on_ten(**options)


def test_a_name_stays_text_in_a_finding():
    found = gradfit.check(
        {"<i>$a$\x1b": TEN_X, "y": TEN_Y}, target="y", got=[0.0111, 0.02036], learning_rate=0.01, steps=1
    )
    assert r"<i>$a$\x1b" in str(found) and "<i>" not in found._repr_html_()
