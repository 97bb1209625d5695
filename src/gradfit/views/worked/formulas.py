"""The model and its cost as a book writes them, and the derivation of the gradient."""

from collections.abc import Iterator

from gradfit.model.lessons import Working
from gradfit.views.worked.document import Equations, Heading, Part, Prose, figure, indexed

# For each cost: its name in words, the factor before Σ u², and the factor before Σ u × x in its derivatives.
_COSTS = {
    "half-mse": ("half the mean of the squared residuals", "1/(2{times}{m}) × ", "1/{m} × "),
    "mse": ("the mean of the squared residuals", "1/{m} × ", "2/{m} × "),
    "ssr": ("the sum of the squared residuals", "", "2 × "),
    "half-ssr": ("half the sum of the squared residuals", "1/2 × ", ""),
}
_TERMS_IN_FULL = 4


class Notation:
    def __init__(self, working: Working) -> None:
        self.weighted = working.shown.weights is not None
        self.sum = "Σ w × " if self.weighted else "Σ "
        self.cost_words, *factors = _COSTS[working.model.descent.cost_name]
        size = "W" if self.weighted else "m"
        self.cost_factor, self.slope_factor = (text.format(m=size, times="") for text in factors)
        self.cost_figure, self.slope_figure = (
            text.format(m=figure(working.total_weight), times="×") for text in factors
        )
        terms = [indexed("θ", j) + (indexed("x", j) if j else "") for j in working.parameters]
        self.in_full = len(terms) <= _TERMS_IN_FULL
        self.prediction = " + ".join(terms if self.in_full else [*terms[:2], "⋯", terms[-1]])


def partial(of: str, j: int) -> str:
    return f"∂{of}/∂{indexed('θ', j)}"


def times_term(j: int) -> str:
    return f" × {indexed('x', j)}" if j else ""


def functions(working: Working, notation: Notation) -> Iterator[Part]:
    yield Heading("The cost function")
    weights = ", each counted by its weight $w$" * notation.weighted
    yield Prose(
        f"The cost $J$ says how badly the predictions $h(x)$ miss. Here it is {notation.cost_words} "
        f"({working.model.descent.cost_name}). $Σ$ adds over the rows{weights}."
    )
    yield Equations([["J(θ)", f"{notation.cost_factor}{notation.sum}(h(x) - y)²"]])
    yield Heading("The prediction function")
    start = " + ".join(f"{figure(working.start[j])}{times_term(j)}" for j in working.parameters)
    yield Equations([["h(x)", notation.prediction]])
    yield Prose("With the starting parameters, that is")
    yield Equations([["h(x)", start.replace("+ -", "- ")]])


def derivation(working: Working, notation: Notation) -> Iterator[Part]:
    used, residual = working.parameters, f"{notation.prediction} - y"
    yield Heading("The partial derivatives, by the chain rule", 3)
    yield Prose("Name the residual $u$. The cost is then a function of $u$, and $u$ is a function of the parameters.")
    yield Equations([["u", "h(x) - y", residual], ["J", f"{notation.cost_factor}{notation.sum}u²"]])
    yield Prose("Differentiate. The outer function $u²$ gives $2u$, and the chain rule multiplies it by the inner's.")
    yield Equations([[partial("J", j), f"{notation.cost_factor}{notation.sum}2u × {partial('u', j)}"] for j in used])
    yield Prose("Simplify. Each parameter stands in one term of $u$. The other terms are constants, and give 0.")
    inner = {j: indexed("x", j) if j else "1" for j in used}
    by_term = {j: [" + ".join(inner[j] if k == j else "0" for k in used) + " - 0"] * notation.in_full for j in used}
    yield Equations([[partial("u", j), f"∂/∂{indexed('θ', j)} ({residual})", *by_term[j], inner[j]] for j in used])
    cancels = " The 2 cancels the half." * working.model.descent.cost_name.startswith("half")
    yield Prose(f"Merge the two.{cancels} These formulas serve every step.")
    yield Equations(
        [
            [
                partial("J", j),
                f"{notation.cost_factor}{notation.sum}2u × {inner[j]}",
                f"{notation.slope_factor}{notation.sum}(h(x) - y){times_term(j)}",
            ]
            for j in used
        ]
    )
