"""The model and its cost as a book writes them, and the derivation of the gradient."""

from collections.abc import Iterator

from gradfit.teaching.lessons import Working
from gradfit.teaching.worksheet.figures import figure
from gradfit.teaching.worksheet.notation import Notation
from gradfit.views.layout.document import (
    Equations,
    Heading,
    Part,
    Prose,
)


def functions(working: Working, notation: Notation) -> Iterator[Part]:
    yield Heading("The cost function")
    weights = f", each counted by its weight ${notation.weight}$" * notation.weighted
    yield Prose(
        f"The cost $J$ says how badly the predictions ${notation.model}$ miss. Here it is {notation.cost_words} "
        f"({working.model.descent.cost_name}). $Σ$ adds over the rows{weights}."
    )
    yield Equations([[f"J({notation.arguments})", f"{notation.cost_factor}{notation.sum}({notation.model} - y)²"]])
    yield Heading("The prediction function")
    start = " + ".join(f"{figure(working.start[j])}{notation.times_term(j)}" for j in notation.order)
    yield Equations([[notation.model, notation.prediction]])
    yield Prose("With the starting parameters, that is")
    yield Equations([[notation.model, start.replace("+ -", "- ")]])


def derivation(working: Working, notation: Notation) -> Iterator[Part]:
    used, residual, partial = working.parameters, f"{notation.prediction} - y", notation.partial
    outer = f"{notation.cost_factor}{notation.sum}"
    yield Heading("The partial derivatives, by the chain rule", 3)
    yield Prose("Name the residual $u$. The cost is then a function of $u$, and $u$ is a function of the parameters.")
    yield Equations([["u", f"{notation.model} - y", residual], ["J", f"{outer}u²"]])
    yield Prose("Differentiate. The square $u²$ gives $2u$, and the chain rule multiplies that by $u$'s derivative.")
    yield Equations([[partial("J", j), f"{outer}2u × {partial('u', j)}"] for j in used])
    yield Prose("Simplify. Each parameter stands in one term of $u$. The other terms are constants, and give 0.")
    inner = {j: notation.term(j) if j else "1" for j in used}
    chains = []
    for j in used:
        by_term = [" + ".join(inner[j] if k == j else "0" for k in notation.order) + " - 0"] * notation.in_full
        chains.append([partial("u", j), f"∂/∂{notation.parameter(j)} ({residual})", *by_term, inner[j]])
    yield Equations(chains)
    cancels = " The 2 cancels the half." * working.model.descent.cost_name.startswith("half")
    yield Prose(f"Merge the two.{cancels} These formulas serve every step.")
    merged = f"{notation.slope_factor}{notation.sum}({notation.model} - y)"
    yield Equations([[partial("J", j), f"{outer}2u × {inner[j]}", merged + notation.times_term(j)] for j in used])
