"""`check` takes what students have."""

import json

import numpy as np
import pandas as pd
import pytest
from student import history

import gradfit
from gradfit import InputError

X, Y = np.array([1.0, 2, 4, 3]), np.array([2.0, 4, 7, 5])
WIDE = pd.DataFrame({"area": X, "age": [3, -1, 0.5, 2]})
RIGHT, WRONG = history(X, Y, 0.02, 12), history(X, Y, 0.02, 12, "intercept-first")
TABLE = "x,y\n1,2\n2,4\n4,7\n3,5\n"


def checked(got=None, **options):
    return gradfit.check(X, Y, got, learning_rate=0.02, **options)


def cost_at(b, w):
    return np.mean((w * X + b - Y) ** 2) / 2


@pytest.mark.parametrize(
    "labelled",
    [
        lambda b, w: {"w": w, "b": b},
        lambda b, w: {"w": np.array([w]), "b": np.float64(b)},
        lambda b, w: pd.Series({"slope": w, "intercept": b}),
        lambda b, w: {"theta1": w, "theta0": b},
        lambda b, w: {"theta": [b, w]},
        lambda b, w: {"m": w, "c": b},
        lambda b, w: f"w={w:.6f}, b={b:.6f}",
        lambda b, w: pd.DataFrame({"w": [w], "b": [b]}),
    ],
)
def test_labelled_parameters_go_by_their_labels(labelled):
    assert checked(labelled(*RIGHT[-1]), steps=12).verdict == "match"
    assert checked(labelled(*WRONG[-1]), steps=12).causes == ["sequential-update"]


def test_several_slopes_go_by_their_columns_names_or_their_numbers():
    b, area, age = history(WIDE, Y, 0.02, 3)[-1]
    options = {"learning_rate": 0.02, "steps": 3}
    for got in ({"age": age, "b": b, "area": area}, {"w": [area, age], "b": b}, {"w2": age, "w1": area, "b": b}):
        assert gradfit.check(WIDE, Y, got, **options).verdict == "match"
    assert gradfit.check(WIDE, Y, (np.array([area, age]), b), notation="wb", **options).verdict == "match"
    assert gradfit.check(WIDE, Y, [b, area, age], notation="wb", **options).causes == ["swapped-parameters"]
    assert checked([{"w": w, "b": b} for b, w in RIGHT]).verdict == "match"


@pytest.mark.parametrize(
    ("header", "line", "every"),
    [
        ("", "epoch {step}: w = {w:.4f}, b = {b:.4f}", 1),
        ("Training on 4 rows\n", "Epoch {step}/12 - loss: {cost:.3f} - b: {b:.6f} - w: {w:.6f}", 1),
        ("", "Iteration {i:4}: Cost {cost:0.2e}  dj_dw: -6.500e+02, dj_db: -4.0e+02   w: {w: 0.5e}, b:{b: 0.5e}", 3),
        ("", "step={step} theta=[{b:.7f} {w:.7f}]", 2),
        ("", "step {step} w {w:.6f} b {b:.6f}", 1),
        ("", "{i} [{b:.6f} {w:.6f}]", 3),
        ("", "(np.float64({b}), np.float64({w}))", 1),
        ("", "w: [{w:.6f}], b: {b:.6f}", 1),
        ("", "[[ {b:.6f}]\n [ {w:.6f}]]", 1),
        ("", "Iteration {step}: [{b:.6f}\n {w:.6f}]", 2),
        ("", "step {i}: w=tensor([{w:.6f}], requires_grad=True) b=tensor({b:.6f}, grad_fn=<Sub0>)", 1),
        ("b0,b1,dJ/db0,dJ/db1,MSE\n", "{b:.6f},{w:.6f},-1.5,-2.5,{cost}", 1),
        ("iter,alpha,dw,db,w,b,J(θ),note\n", "{step},0.02,1,2,{w},{b},{cost},ok: fine", 1),
    ],
)
def test_logs_and_sheets_are_read_as_they_are_written(write, header, line, every):
    for rows, causes in [(RIGHT, []), (WRONG, ["sequential-update"])]:
        lines = [line.format(i=i, step=i + 1, b=b, w=w, cost=cost_at(b, w)) for i, (b, w) in enumerate(rows)]
        found = checked(got_history=write(header + "\n".join(lines[::every]) + "\n", "log.txt"), steps=12)
        assert (found.verdict, found.causes) == ("explained" if causes else "match", causes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_log_is_read_as_any_shell_saves_it(tmp_path, encoding):
    (path := tmp_path / "log.txt").write_bytes("".join(f"θ0 = {b}, θ1 = {w}\r\n" for b, w in RIGHT).encode(encoding))
    assert checked(got_history=path).verdict == "match"


def test_a_list_of_costs_is_checked_from_the_start_or_from_step_one(write, command):
    costs = [cost_at(*row) for row in RIGHT]
    for given in (costs, [cost_at(0, 0), *costs[:-1]], np.float32(costs), pd.Series(costs)):
        assert checked(got_costs=given, steps=12).verdict == "match"
    assert checked(got_costs=[2 * cost for cost in costs]).causes == ["other-cost"]
    assert checked(got_costs=[cost_at(*row) for row in WRONG]).causes == ["sequential-update"]
    both = [2 * cost_at(*row) for row in history(X, Y, 0.02, 12, "mse")]
    assert checked(got_costs=both).causes == ["other-cost"] and checked(got_costs=both, cost="mse").verdict == "match"
    log = write("".join(f"Iteration {i:4d}: Cost {costs[i]:8.4f}\n" for i in range(0, 12, 2)), "costs.txt")
    for given in (log, ",".join(f"{cost:.5f}" for cost in costs), write("\n".join(map(str, costs)), "plain.txt")):
        assert "Your costs match" in command("check", write(TABLE), "--learning-rate", 0.02, "--got-costs", given)[1]


def test_pasted_lines_of_bare_numbers_are_a_history():
    assert checked(got_history="".join(f"{b} {w}\n" for b, w in RIGHT), steps=12).verdict == "match"


def test_a_cost_may_follow_its_step_without_a_label():
    lines = [f"Cost after iteration {i}: {cost_at(*row):f}\n" for i, row in enumerate(RIGHT)]
    assert checked(got_costs="".join(lines[::3])).verdict == "match"


def test_a_function_may_take_its_parameters_first():
    def gradient(theta, x, y, strength=0):
        return x.T @ (x @ theta - y) / len(y)

    assert gradfit.check(WIDE, Y, gradient=gradient).verdict == "match"
    assert gradfit.check(X, Y, gradient=lambda w, b, x, y: of_one_feature(x, y, w, b)).verdict == "match"


def compute_gradient(x, y, w, b, *argv):
    dj_dw, dj_db = np.zeros(x.shape[1]), 0.0
    for i in range(len(y)):
        error = np.dot(x[i], w) + b - y[i]
        dj_dw, dj_db = dj_dw + error * x[i], dj_db + error
    return dj_db / len(y), dj_dw / len(y)


def of_one_feature(x, y, w, b):
    errors = [w * x[i] + b - y[i] for i in range(len(y))]
    return np.dot(errors, x) / len(y), sum(errors) / len(y)


def test_functions_of_w_and_b_may_return_either_first():
    def cost(x, y, w, b):
        return np.mean((x @ w + b - y) ** 2) / 2

    assert gradfit.check(WIDE, Y, gradient=compute_gradient, cost_function=cost).verdict == "match"
    assert gradfit.check(WIDE, Y, gradient=lambda x, y, w, b: compute_gradient(x, y, w, b)[::-1]).verdict == "match"
    assert gradfit.check(X, Y, gradient=of_one_feature).verdict == "match"
    assert gradfit.check(X, Y, gradient=compute_gradient).verdict == "match"
    assert gradfit.check(X, Y, gradient=lambda x, y, w, b: of_one_feature(x, y, w, 0)).causes == ["wrong-prediction"]
    with pytest.raises(InputError, match=r"gradient\(X, y, w, b\)"):
        gradfit.check(X, Y, gradient=lambda x, y, w, b: w.missing)


def test_a_sheets_index_and_ids_are_not_taken_for_steps():
    histories = pd.DataFrame(np.vstack([RIGHT[:3], RIGHT[:3]]), columns=["b", "w"]).assign(name=list("AAABBB"))
    assert checked(got_history=histories.reset_index(), student="name")["verdict"] == ["match"] * 2
    finals = pd.DataFrame([RIGHT[2], RIGHT[2]], columns=["b", "w"]).assign(name=list("AB"), n=[7, 8])
    assert checked(got_history=finals, student="name", steps=3)["verdict"] == ["match"] * 2


def test_a_class_is_marked_from_one_file(write, command):
    answers = {"Ada": RIGHT, "=Bo\x1b": WRONG, "007": RIGHT * [1, 1.37] + 0.01}
    lines = [
        f"{who},{step},{b},{w}" for step in (1, 2, 3) for who, rows in answers.items() for b, w in [rows[step - 1]]
    ]
    sheet = write("\n".join(["name,step,b,w", *lines, "Di,1,,oops"]), "class.csv")
    marks = checked(got_history=sheet, student="name")
    assert marks.to_dict() == {
        "student": [*answers, "Di"],
        "verdict": ["match", "explained", "unexplained", "undecided"],
        "causes": [[], ["sequential-update"], [], []],
    }
    assert marks.to_pandas().verdict["Ada"] == marks.to_polars()["verdict"][0] == "match"
    assert "no column of numbers" in str(marks.diagnoses["Di"])
    arguments = "check", write(TABLE), "--learning-rate", 0.02, "--got-history", sheet, "--student", "name"
    assert json.loads(command(*arguments, "--json")[1]) == marks.to_dict()
    assert "4 students: 1 match" in (printed := command(*arguments)[1]) and "\x1b" not in printed


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"got_history": {"who": ["a"], "b": [1], "w": [1]}, "student": "woh"}, "no column 'woh'. Did you mean 'who'"),
        ({"got_history": {"who": ["a"], "b": [1]}, "student": "who"}, "the model has 2 parameters"),
        ({"got": [1, 2], "student": "who"}, "a file or a table"),
        ({"gradient": len, "student": "who"}, "needs one table"),
        ({"got_costs": [[1, 2], [3, 4]]}, "one cost for each step"),
        ({"got": [1, 2], "steps": 1, "batch_size": 2, "shuffle": True}, "random order"),
        ({"got": {"w": 1}, "steps": 1}, "the model has 2 parameters"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_reason(options, reason):
    with pytest.raises(InputError, match=reason):
        checked(**options)


@pytest.mark.parametrize("step", [{}, 1j, 10**400], ids=["dict", "complex", "huge"])
def test_a_step_that_is_no_count_is_passed_over(step):
    got = [{"step": step, "b": 0.26, "w": 0.76}]  # 0.01 × 2 Σy, and 0.01 × 2 Σxy
    assert gradfit.check([1, 2, 4], [2, 4, 7], got, learning_rate=0.01, steps=1, cost="ssr").verdict == "match"
