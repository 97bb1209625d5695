"""The model and its cost as a book writes them, and the derivation of the gradient."""

from collections.abc import Iterator

from msgspec import Struct

from gradfit.teaching.lessons import Working
from gradfit.teaching.worksheet.notation import Notation
from gradfit.views.layout.document import Equations, Heading, Part, Prose


class Link(Struct, frozen=True):
    """How a likelihood is written. {z} is the linear prediction, {minus_z} its negative, and {h} the prediction."""

    meaning: str
    mean: str
    row_cost: str
    by_prediction: str  # ∂L/∂h
    about_the_slope: str
    slope: str  # ∂h/∂z
    multiplied: str  # the product of those two, multiplied out


LINKS = {
    "logistic": Link(
        "The sigmoid turns the linear prediction $z$ into a number between 0 and 1: the probability that $y$ is 1.",
        "1/(1 + exp({minus_z}))",
        "-{y} × ln({h}) - (1 - {y}) × ln(1 - {h})",
        "-y/{h} + (1 - y)/(1 - {h})",
        "The sigmoid's derivative can be written with the sigmoid itself.",
        "exp(-z)/(1 + exp(-z))² = {h} × (1 - {h})",
        "-y × (1 - {h}) + (1 - y) × {h}",
    ),
    "poisson": Link(
        "The exponential turns the linear prediction $z$ into a number above 0: the expected count.",
        "exp({z})",
        "{h} - {y} × ln({h}) + ln({y}!)",
        "1 - y/{h}",
        "The exponential is its own derivative.",
        "exp(z) = {h}",
        "(1 - y/{h}) × {h}",
    ),
}


def functions(working: Working, notation: Notation) -> Iterator[Part]:
    link = LINKS.get(working.loss.name)
    model = notation.model
    yield Heading("The cost function")
    weights = f", each counted by its weight ${notation.weight}$" * notation.weighted
    named = f" ({working.cost_name})" if link is None else ". Each row has a loss $L$"
    yield Prose(
        f"The cost $J$ says how badly the predictions ${model}$ miss. Here it is {notation.cost_words}{named}. "
        f"$Σ$ adds over the rows{weights}."
    )
    row_cost = f"({model} - y)²" if link is None else "L"
    chains = [[f"J({notation.arguments})", f"{notation.cost_factor}{notation.sum}{row_cost}{notation.penalty}"]]
    yield Equations(chains if link is None else [*chains, ["L", link.row_cost.format(h=model, y="y")]])
    if notation.penalized:
        strength = working.steps[0].strength if working.steps else working.l2
        scaled = f", which is l2 times this cost's factor of {strength / working.l2:g}" * (strength != working.l2)
        spared = " The intercept has none." * (not working.first)
        yield Prose(
            f"The term with $λ$ is a penalty on large slopes. It is added once, after the sum over the rows.{spared} "
            f"Its strength is $λ = {strength:.10g}${scaled}."
        )
    yield Heading("The prediction function")
    linear = model if link is None else "z"
    if link is None:
        yield Equations([[model, notation.prediction]])
    else:
        yield Prose(link.meaning)
        yield Equations([["z", notation.prediction], [model, link.mean.format(z="z", minus_z="-z")]])
    start = " + ".join(f"{notation.figure(working.start[j])}{notation.times_term(j)}" for j in notation.order)
    yield Prose("With the starting parameters, that is")
    yield Equations([[linear, start.replace("+ -", "- ")]])


def derivation(working: Working, notation: Notation) -> Iterator[Part]:
    used = working.parameters
    partial = notation.partial
    link = LINKS.get(working.loss.name)
    outer = f"{notation.cost_factor}{notation.sum}"
    yield Heading("The partial derivatives, by the chain rule", 3)
    if link is None:
        inside = "u"
        expression = f"{notation.prediction} - y"
        minus_y = " - 0"
        outside = "2u"
        yield Prose(
            "Name the residual $u$. The cost is then a function of $u$, and $u$ is a function of the parameters."
        )
        yield Equations([["u", f"{notation.model} - y", expression], ["J", f"{outer}u²{notation.penalty}"]])
        yield Prose(
            "Differentiate. The square $u²$ gives $2u$, and the chain rule multiplies that by $u$'s derivative."
        )
        yield Equations([[partial("J", j), f"{outer}2u × {partial('u', j)}{notation.ridge(j)}"] for j in used])
    else:
        inside = "z"
        expression = notation.prediction
        minus_y = ""
        outside = "u"
        yield from _through_the_link(link, notation, used)
    yield Prose(
        f"Simplify. Each parameter stands in one term of ${inside}$. The other terms are constants, and give 0."
    )
    inner = {j: notation.term(j) if j else "1" for j in used}
    chains = []
    for j in used:
        by_term = [" + ".join(inner[j] if k == j else "0" for k in notation.order) + minus_y] * notation.in_full
        chains.append([partial(inside, j), f"∂/∂{notation.parameter(j)} ({expression})", *by_term, inner[j]])
    yield Equations(chains)
    remark = " The 2 cancels the half." * working.cost_name.startswith("half")
    if link is not None:
        remark = " They have the same form as in linear regression: only the prediction differs."
    penalty = " After the sum, the penalty adds $λ$ times the slope." * bool(notation.penalized)
    yield Prose(f"Merge the two.{remark}{penalty} These formulas serve every step.")
    yield Equations(
        [[partial("J", j), f"{outer}{outside} × {inner[j]}{notation.ridge(j)}", notation.derivative(j)] for j in used]
    )


def _through_the_link(link: Link, notation: Notation, used: range) -> Iterator[Part]:
    h = notation.predictor
    partial = notation.partial
    yield Prose(
        f"A row's loss $L$ is a function of its prediction ${h}$, which is a function of $z$, which is a function of "
        "the parameters. The chain rule multiplies the three derivatives."
    )
    product = f"{notation.cost_factor}{notation.sum}∂L/∂{h} × ∂{h}/∂z"
    yield Equations([[partial("J", j), f"{product} × {partial('z', j)}{notation.ridge(j)}"] for j in used])
    yield Prose(f"Differentiate. The logarithm $ln({h})$ gives $1/{h}$. {link.about_the_slope}")
    yield Equations([[f"∂L/∂{h}", link.by_prediction.format(h=h)], [f"∂{h}/∂z", link.slope.format(h=h)]])
    yield Prose("In their product the fractions cancel, and leave the residual $u$.")
    yield Equations([[f"∂L/∂{h} × ∂{h}/∂z", link.multiplied.format(h=h), f"{h} - y", "u"]])
