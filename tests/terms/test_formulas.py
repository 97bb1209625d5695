import random

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracle import codes, note, parameters
from pytest import approx

import gradfit


@pytest.fixture(scope="module")
def frame():
    draw = np.random.default_rng(0)
    numbers = {name: draw.uniform(1, 3, 80) for name in ("a", "b", "y", "lot area", "sepal.width")}
    return pd.DataFrame(
        numbers
        | {"g": draw.choice(list("pqr"), 80), "h": draw.choice(["up", "down"], 80), "k": draw.choice([2, 10, 4], 80)}
    )


@pytest.mark.parametrize(
    ("formula", "peer", "terms"),
    [
        ("y ~ a + b", None, ["a", "b"]),
        ("y ~ a*b", None, ["a", "b", "a:b"]),
        ("y ~ a*b - a:b", None, ["a", "b"]),
        ("y ~ (a + b):h", None, ["a:h[down]", "a:h[up]", "b:h[down]", "b:h[up]"]),
        ("y ~ a*g", None, ["a", "g[q]", "g[r]", "a:g[q]", "a:g[r]"]),
        ("y ~ g*h", None, ["g[q]", "g[r]", "h[up]", "g[q]:h[up]", "g[r]:h[up]"]),
        ("y ~ g + g:h", None, ["g[q]", "g[r]", "g[p]:h[up]", "g[q]:h[up]", "g[r]:h[up]"]),
        ("y ~ 0 + g + h", None, ["g[p]", "g[q]", "g[r]", "h[up]"]),
        ("y ~ a - 1", None, ["a"]),
        ("y ~ 1", None, []),
        ("y ~ C(k)", None, ["k[4]", "k[10]"]),
        ("y ~ a + a^2 + I(a**3)", "y ~ a + I(a**2) + I(a**3)", ["a", "a^2", "a^3"]),
        ("y ~ I(a/b - 2*(a + 1)) + b^-0.5", "y ~ I(a/b - 2*(a + 1)) + I(b**-0.5)", ["I(a/b-2*(a+1))", "b^(-0.5)"]),
        (
            "y ~ log(a) + log1p(b) + sqrt(a) + exp(b)",
            "y ~ np.log(a) + np.log1p(b) + np.sqrt(a) + np.exp(b)",
            ["log(a)", "log1p(b)", "sqrt(a)", "exp(b)"],
        ),
        ("y ~ `lot area` + sepal.width", "y ~ Q('lot area') + Q('sepal.width')", ["lot area", "sepal.width"]),
        ("Y ~ . - g - h - `Lot Area` - sepal.width", "y ~ a + b + k", ["a", "b", "k"]),
    ],
)
def test_formulas_give_the_terms_and_the_fit_of_statsmodels(frame, formula, peer, terms):
    result = gradfit.fit(frame, formula=formula)
    assert result.terms == terms
    assert result.predict(frame) == approx(smf.ols(peer or formula, frame).fit().fittedvalues.to_numpy(), rel=1e-9)


@pytest.mark.parametrize(
    ("left", "forward", "back"),
    [
        ("log(y)", np.log, np.exp),
        ("log1p(y)", np.log1p, np.expm1),
        ("sqrt(y)", np.sqrt, np.square),
        ("y^2", np.square, np.sqrt),
        ("I(1/y)", np.reciprocal, np.reciprocal),
        ("log10(y/4 - 0.1)", lambda y: np.log10(y / 4 - 0.1), lambda v: (10**v + 0.1) * 4),
    ],
)
def test_a_transformed_target_is_predicted_in_its_own_units(frame, left, forward, back):
    result = gradfit.fit(frame, formula=f"{left} ~ a")
    expected = back(np.polyval(np.polyfit(frame.a, forward(frame.y), 1), frame.a))
    assert result.predict(frame) == approx(expected)
    assert "median" in note(result, "transformed-target")
    score = result.score(frame)
    assert (score.scale, score.mae) == ("y", approx(np.abs(expected - frame.y).mean()))
    assert score.transformed_r_squared == approx(result.r_squared)
    middle, lower, upper = result.predict(frame, interval="confidence").T
    assert np.all((lower < middle) & (middle < upper))


def test_a_logarithm_of_zero_names_the_row_and_the_column(write):
    with pytest.raises(gradfit.InputError, match=r"log\(x\).*line 3.*column 'x' is 0"):
        gradfit.fit(write("x,y\n1,2\n0,3\n2,5\n"), formula="y ~ log(x)")


def test_degree_adds_powers_of_numbers_only(frame):
    result = gradfit.fit(frame, target="y", features=["a", "h"], degree=3)
    assert result.terms == ["a", "a^2", "a^3", "h[up]"]
    arrays = gradfit.fit(frame.a.to_numpy(), frame.y, degree=2)
    assert parameters(arrays) == approx(np.polyfit(frame.a, frame.y, 2)[::-1])
    assert arrays.predict([2.0]) == approx(parameters(arrays) @ [1, 2, 4]) and not codes(arrays)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y a", "needs a target"),
        ("y ~ a +", "ends"),
        ("y ~ lot area", "backticks"),
        ("y ~ aa", "Did you mean 'a'"),
        ("y ~ 2*a", r"I\(2\*x\)"),
        ("y ~ a/b", r"I\(a/b\)"),
        ("y ~ (a + b)^2", "ambiguous"),
        ("y ~ log(g)", "'g' is a category"),
        ("y ~ y + a", "is the target"),
        ("g ~ a", "'g'"),
        ("y ~ 0", "no feature"),
        ("y ~ __import__('os').system('true')", "no function"),
        ("y ~ " + "(" * 500 + "a" + ")" * 500, "limit"),
        ("y ~ I(a" + "/a" * 500 + ")", "limit"),
        ("y ~ " + "a + " * 10_000 + "a", "limit"),
        ("y ~ " + "*".join(f"a^{power}" for power in range(2, 40)), "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_formula_gets_a_message(frame, formula, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(frame, formula=formula)


def test_too_many_expanded_terms_are_refused_before_they_are_built():
    labels = [f"level{number % 300}" for number in range(900)]
    with pytest.raises(gradfit.InputError, match="limit"):
        gradfit.fit({"a": labels, "b": labels, "c": labels, "y": range(900)}, formula="y ~ a:b:c")


def test_random_formulas_give_a_fit_or_a_message(frame):
    draw, fitted = random.Random(0), 0
    atoms = ["a", "b", "g", "h", "k", ".", "y", "0", "1", "2", "1e99", "`lot area`", "`", "é", ""]

    def tree(depth):
        if depth == 0 or draw.random() < 0.3:
            return draw.choice(atoms[:5] if draw.random() < 0.7 else atoms)
        if draw.random() < 0.3:
            return f"{draw.choice(['log', 'exp', 'sqrt', 'I', 'C', '', '-'])}({tree(depth - 1)})"
        return tree(depth - 1) + draw.choice([*"+++-*::^/", "**", "~", ","]) + tree(depth - 1)

    for _ in range(400):
        try:
            result = gradfit.fit(frame, formula=f"{tree(2) if draw.random() < 0.3 else 'y'} ~ {tree(3)}")
        except (gradfit.InputError, gradfit.ConvergenceError):
            continue
        fitted += len(result.predict(frame)) == len(frame) and "Term" in str(result)
    assert fitted > 80
