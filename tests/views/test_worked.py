import re
import shutil
import subprocess

import numpy as np
import pytest

import gradfit
from gradfit.views.layout.tex import formula

THREE_POINTS = {"data": [1, 2, 4], "y": [2, 4, 7], "learning_rate": 0.01, "cost": "ssr"}
FIRST_STEPS = {"69", "-26", "-76", "0.26", "0.76", "19.5788", "-13.8", "-40.44", "0.398", "1.1644", "0.04273184"}


def numbers_in(text):
    return set(re.findall(r"-?\d+(?:\.\d+)?", text))


@pytest.mark.parametrize("form", ["__str__", "to_markdown", "to_latex", "_repr_html_"])
def test_every_format_shows_the_numbers_of_the_first_two_steps(form):
    assert numbers_in(getattr(gradfit.explain(**THREE_POINTS, steps=2), form)()) >= FIRST_STEPS


def test_later_steps_show_eight_decimals():
    steps = re.split(r"\n(?:Step [\d,]+|After .*)\n-", str(gradfit.explain(**THREE_POINTS, steps=10)))
    (last,) = re.findall("^ +1,000 .*", str(gradfit.explain(**THREE_POINTS, steps=1000)), re.MULTILINE)
    assert numbers_in(steps[10]) >= {"0.07397825", "-0.02776594", "-0.28018163", "0.54949861", "1.62258098"}
    assert numbers_in(last) >= {"0.07142857", "0.50000034", "1.64285703"}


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
    "options",
    [
        *({}, {"weights": [1, 3, 2, 0.5]}, {"intercept": False}, {"standardize": True, "start": [1, -2, 3]}),
        {"batch_size": 3, "weights": [1, 3, 2, 0.5], "start": [-1, 2, 3], "notation": "wb"},
        {"batch_size": 2, "standardize": True, "spread": "sample", "notation": "beta"},
        {"l2": 0.3, "momentum": 0.5, "start": [1, -2, 3]},
        {"l2": 0.3, "momentum": 0.5, "batch_size": 3, "weights": [1, 3, 2, 0.5], "notation": "wb"},
    ],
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


def test_a_long_lesson_works_its_first_steps_and_tabulates_the_rest():
    lesson = gradfit.explain(**THREE_POINTS, steps=1000)
    text = str(lesson)
    assert re.findall(r"^Steps? [\d,]+.*(?=\n-)", text, re.MULTILINE) == [
        "Step 1",
        "Step 2",
        "Step 3",
        "Steps 4 to 1,000",
    ]
    assert text.count("\n") < 400
    assert len(lesson.to_dict()["steps"]) == 1000
    (tenth,) = re.findall("^ +10 .*", text, re.MULTILINE)
    assert tenth.split()[1:] == ["0.07397825", "-0.02776594", "-0.28018163", "0.54949861", "1.62258098"]


@pytest.mark.parametrize(
    ("notation", "lines"),
    [
        ("beta", ["ŷ = β₀ + β₁x₁", "β₁ ← 0 - (-0.76) = 0.76", "∂J/∂β₀ = 2 × Σ u ="]),
        ("wb", ["f(x) = wx + b", "w ← 0 - (-0.76) = 0.76", "∂J/∂b = 2 × Σ u =", "J(w, b) ="]),
    ],
)
def test_another_notation_replaces_every_symbol(notation, lines):
    lesson = gradfit.explain(**THREE_POINTS | {"learning_rate": 0.01}, steps=12, notation=notation, exercise=True)
    assert all(line in str(lesson) for line in lines)
    assert not re.search(r"θ|h\(x\)|h₁", str(lesson))
    assert lesson.to_latex().isascii()


def test_weights_and_slopes_have_different_letters():
    text = str(gradfit.explain([[1, 0], [2, 1], [4, 1]], [2, 4, 7], weights=[1, 2, 3], notation="wb"))
    assert "f(x) = w₁x₁ + w₂x₂ + b" in text and "Σ v × (f(x) - y)²" in text


@pytest.mark.parametrize("form", ["__str__", "to_markdown", "to_latex", "_repr_html_"])
def test_an_exercise_gives_nothing_away_before_its_answers(form):
    lesson = gradfit.explain(**THREE_POINTS, steps=2, exercise=True)
    sheet, answers = getattr(lesson, form)().split("Answers")
    assert "Step 2: update the parameters." in sheet
    assert numbers_in(sheet) & FIRST_STEPS == {"0.04273184"}  # the stable limit
    assert numbers_in(answers) >= FIRST_STEPS - {"0.04273184"}
    assert lesson.to_dict()["questions"][3] == {
        "question": "Step 1: update the parameters.",
        "answer": "θ₀ = 0.26 and θ₁ = 0.76.",
    }


def test_stochastic_steps_are_worked_row_by_row():
    lesson = gradfit.explain([1, 2, 4], [2, 4, 7], 4, learning_rate=0.1, batch_size=1, shuffle=False)
    steps = lesson.to_dict()["steps"]
    assert [(step["epoch"], step["first_rows"]) for step in steps] == [(1, [1]), (1, [2]), (1, [3]), (2, [1])]
    assert np.array([step["updated"] for step in steps[:3]]) == pytest.approx(
        np.array([[0.2, 0.2], [0.54, 0.88], [0.834, 2.056]])
    )
    assert "This step of epoch 1 takes row 2." in str(lesson) and "h₂ = 0.2 + 0.2×2 = 0.6" in str(lesson)
    assert "Diverged" in str(gradfit.explain([1, 2, 4], [2, 4, 7], 900, learning_rate=5, batch_size=1))


def test_a_batch_of_one_row_is_not_summed_twice():
    text = str(gradfit.explain([1, 2, 4], [2, 4, 7], learning_rate=0.1, batch_size=1, shuffle=False))
    assert "∂J/∂θ₀ = 1/m × Σ u = 1/1 × (-2) = -2\n" in text
    assert "∂J/∂θ₁ = 1/m × Σ u × x₁ = 1/1 × (-2)×1 = 1/1 × (-2) = -2\n" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="There is no pdflatex on PATH.")
def test_pdflatex_compiles_a_worksheet_with_no_line_past_the_margin(tmp_path):
    table = {"größe_%": [1, 2, 4], "温度 (°C)": [-3e-7, 5, 1], "cost $": [2, 4, 7]}
    lesson = gradfit.explain(table, target="cost $", steps=40, matrix=True, exercise=True, standardize=True)
    (tmp_path / "sheet.tex").write_text(lesson.to_latex(), "utf-8")
    run = subprocess.run(["pdflatex", "-halt-on-error", "sheet"], cwd=tmp_path, input=b"", capture_output=True)
    assert run.returncode == 0 and b"Overfull" not in run.stdout, run.stdout.decode(errors="replace")
