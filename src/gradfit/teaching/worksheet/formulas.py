"""The model and its cost as a book writes them, and the derivation of the gradient."""

from collections.abc import Iterator

from gradfit.teaching.working import Working
from gradfit.teaching.worksheet.notation import Notation
from gradfit.views.layout.document import Equations, Grid, Heading, Part, Prose


def functions(working: Working, notation: Notation) -> Iterator[Part]:
    link = notation.link
    model = notation.model
    yield Heading("The cost function")
    weights = f", each counted by its weight ${notation.weight}$" * notation.weighted
    named = f" ({working.cost.name})" if link is None else ". Each row has a loss $L$"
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
    link = notation.link
    h = notation.predictor

    def derivatives(term: str) -> Grid:
        """∂J/∂θⱼ as a sum of this term, in which {theta} is θⱼ, and {x} what it multiplies."""
        each = (term.format(theta=theta, x=x) for theta, x in zip(notation.parameters, notation.terms, strict=True))
        sums = [f"{notation.cost_factor}{notation.sum}{text}{notation.ridge(j)}" for j, text in enumerate(each)]
        return notation.each(notation.partials, sums)

    yield Heading("The partial derivatives, by the chain rule", 3)
    if link:
        inside = "z"
        expression = notation.prediction
        remark = " They have the same form as in linear regression: only the prediction differs."
        yield Prose(
            f"A row's loss $L$ is a function of its prediction ${h}$, which is a function of $z$, which is a function "
            "of the parameters. The chain rule multiplies the three derivatives."
        )
        yield Equations(derivatives(f"∂L/∂{h} × ∂{h}/∂z × ∂z/∂{{theta}}"))
        yield Prose(f"Differentiate. The logarithm $ln({h})$ gives $1/{h}$. {link.about_the_slope}")
        yield Equations([[f"∂L/∂{h}", link.by_prediction.format(h=h)], [f"∂{h}/∂z", link.slope.format(h=h)]])
        yield Prose("In their product the fractions cancel, and leave the residual $u$.")
        yield Equations([[f"∂L/∂{h} × ∂{h}/∂z", link.multiplied.format(h=h), f"{h} - y", "u"]])
    else:
        inside = "u"
        expression = f"{notation.prediction} - y"
        remark = " The 2 cancels the half." * working.cost.name.startswith("half")
        yield Prose(
            "Name the residual $u$. The cost is then a function of $u$, and $u$ is a function of the parameters."
        )
        cost = f"{notation.cost_factor}{notation.sum}u²{notation.penalty}"
        yield Equations([["u", f"{notation.model} - y", expression], ["J", cost]])
        yield Prose(
            "Differentiate. The square $u²$ gives $2u$, and the chain rule multiplies that by $u$'s derivative."
        )
        yield Equations(derivatives("2u × ∂u/∂{theta}"))
    yield Prose(
        f"Simplify. Each parameter stands in one term of ${inside}$. The other terms are constants, and give 0."
    )
    chains = []
    for j in notation.used:
        theta = notation.parameters[j]
        x = notation.terms[j]
        by_term = " + ".join(x if k == j else "0" for k in notation.order) + ("" if link else " - 0")
        chains.append([f"∂{inside}/∂{theta}", f"∂/∂{theta} ({expression})", *[by_term] * notation.in_full, x])
    yield Equations(chains)
    penalty = " After the sum, the penalty adds $λ$ times the slope." * bool(notation.penalized)
    yield Prose(f"Merge the two.{remark}{penalty} These formulas serve every step.")
    merged = derivatives("u × {x}" if link else "2u × {x}")
    yield Equations([[*chain, notation.derivative(j)] for j, chain in enumerate(merged, working.first)])
