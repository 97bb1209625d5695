import re

import numpy as np
import pytest

import gradfit
from gradfit.views.worked.tex import formula

THREE_POINTS = {"data": [1, 2, 4], "y": [2, 4, 7], "learning_rate": 0.01, "cost": "ssr"}
FIRST_STEPS = {"69", "-26", "-76", "0.26", "0.76", "19.5788", "-13.8", "-40.44", "0.398", "1.1644", "0.04273184"}


def numbers_in(text):
    return set(re.findall(r"-?\d+(?:\.\d+)?", text))


@pytest.mark.parametrize("form", ["__str__", "to_markdown", "to_latex", "_repr_html_"])
def test_every_format_shows_the_numbers_of_the_first_two_steps(form):
    assert numbers_in(getattr(gradfit.explain(**THREE_POINTS, steps=2), form)()) >= FIRST_STEPS


def test_later_steps_show_eight_decimals():
    steps = re.split(r"\n(?:Step [\d,]+|After .*)\n-", str(gradfit.explain(**THREE_POINTS, steps=1000)))
    assert numbers_in(steps[10]) >= {"0.07397825", "-0.02776594", "-0.28018163", "0.54949861", "1.62258098"}
    assert numbers_in(steps[1000]) >= {"0.07142857", "0.50000034", "1.64285703"}


def test_the_lesson_goes_in_order_and_derives_once():
    headings = re.findall(r"^#+ (.*)", gradfit.explain(**THREE_POINTS, steps=2).to_markdown(), re.MULTILINE)
    assert headings[1:] == [
        *("The data", "The starting parameters", "The cost function", "The prediction function", "Step 1"),
        *("Predictions and residuals", "The cost", "The partial derivatives, by the chain rule"),
        *("The values of the derivatives", "The step sizes", "The updated parameters", "Step 2", "After 2 steps", "R²"),
    ]


def value_of(expression):
    """Of written arithmetic, as a student's calculator would have it. None if it has symbols in it."""
    expression = expression.replace("×", "*").replace("²", "**2")
    return eval(expression) if re.fullmatch(r"[-+*/(). \d]+(e[-+][-+*/(). \d]+)*", expression) else None


@pytest.mark.parametrize("cost", ["half-mse", "mse", "ssr", "half-ssr"])
@pytest.mark.parametrize(
    "options", [{}, {"weights": [1, 3, 2, 0.5]}, {"intercept": False}, {"standardize": True, "start": [1, -2, 3]}]
)
def test_the_written_arithmetic_is_true(cost, options):
    text = str(gradfit.explain([[1, -2], [2, 0.5], [4, 3], [-1, 1]], [2, -4, 7, 1], steps=2, cost=cost, **options))
    checked = 0
    for line in re.findall("^    .*", re.sub(r"\n +(?=[=+])", " ", text), re.MULTILINE):
        values = [value for side in re.split(" [=←] ", line)[1:] if (value := value_of(side)) is not None]
        assert values == pytest.approx(values[:1] * len(values), rel=1e-5, abs=1e-6), line
        checked += len(values) > 1
    assert checked >= 25


def test_the_matrix_form_has_the_column_of_ones():
    latex = gradfit.explain(**THREE_POINTS, matrix=True).to_latex()
    assert r"1 & 1 \\ 1 & 2 \\ 1 & 4" in latex
    assert r"-26 \\ -76" in latex
    assert "⎢ 1  2 ⎥" in str(gradfit.explain(**THREE_POINTS, matrix=True))


def test_a_long_table_shows_its_first_rows_and_the_true_totals():
    text = str(gradfit.explain(np.arange(1000), np.arange(1000), cost="ssr"))
    assert re.search(rf"Sum of 1,000 +{999 * 1000 * 1999 // 6}\n", text)
    assert "h₅" in text and "h₆" not in text


def test_an_unstable_rate_shows_the_overshoot_and_names_the_limit():
    text = " ".join(str(gradfit.explain(**THREE_POINTS | {"learning_rate": 0.05})).split())
    assert "θ₁ goes from 0, past its best value 1.64285714, to 3.8" in text
    assert "above this table's stable limit, 0.04273184" in text


@pytest.mark.parametrize(
    ("written", "tex"),
    [
        ("∂J/∂θ₁₂", r"\frac{\partial J}{\partial\theta_{12}}"),
        ("1/(2×3) × Σ u²", r"\frac{1}{2\times3} \times \sum u^{2}"),
        ("1 - 2.5e-07/4", r"1 - \frac{2.5{\cdot}10^{-7}}{4}"),
    ],
)
def test_formulas_become_tex(written, tex):
    assert formula(written) == tex
