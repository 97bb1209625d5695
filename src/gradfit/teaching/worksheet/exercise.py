"""A lesson's questions, each with its short answer."""

from collections.abc import Iterator

from msgspec import Struct

from gradfit.messages import listed
from gradfit.teaching.lessons import WorkedStep, Working
from gradfit.teaching.worksheet.figures import figure, indexed
from gradfit.teaching.worksheet.notation import Notation
from gradfit.teaching.worksheet.step import batch_words


class Question(Struct, frozen=True):
    """Both are prose, with formulas between dollar signs."""

    text: str
    answer: str


def _equal(pairs: list[tuple[str, str]]) -> str:
    return listed((f"${left} = {right}$" for left, right in pairs), most=len(pairs)) + "."


def questions(working: Working, notation: Notation, worked: int) -> Iterator[Question]:
    used, merged = working.parameters, f"{notation.slope_factor}{notation.sum}({notation.model} - y)"
    yield Question(
        "Use the chain rule to find the derivative of $J$ with respect to each parameter.",
        _equal([(notation.partial("J", j), merged + notation.times_term(j)) for j in used]),
    )
    for step in working.steps[:worked]:
        yield from _of_a_step(working, notation, step)
    if (last := len(working.steps)) > worked:
        final = [(notation.parameter(j), figure(working.steps[-1].updated[j])) for j in used]
        yield Question(f"Write a loop that goes on to step {last:,}. What are the parameters then?", _equal(final))
    figures = [("J", figure(working.costs[-1]))]
    if working.model.quality.r_squared is not None:
        figures.append(("R²", figure(working.model.quality.r_squared)))
    names = " and ".join(f"${name}$" for name, _ in figures)
    yield Question(f"With the last parameters, find {names} over all the rows.", _equal(figures))


def _of_a_step(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Question]:
    used, rows = working.parameters, step.rows
    opening = f"Step {step.number:,}" + ("" if step.epoch is None else f", on {batch_words(rows)}")
    residuals = [(indexed("u", row), figure(u)) for row, u in zip(rows.numbers, step.residuals, strict=True)]
    which = f"the first {len(residuals)} residuals" if rows.abridged else "each residual"
    yield Question(
        f"{opening}: find {which} $u = {notation.model} - y$, and the cost $J$.",
        _equal([*residuals, ("J", figure(step.cost))]),
    )
    yield Question(
        f"{opening}: find the value of each derivative.",
        _equal([(notation.partial("J", j), figure(step.gradient[j])) for j in used]),
    )
    yield Question(
        f"{opening}: update the parameters.", _equal([(notation.parameter(j), figure(step.updated[j])) for j in used])
    )
