"""A lesson's questions, each with its short answer."""

from collections.abc import Iterator
from typing import NamedTuple

from gradfit.messages import listed
from gradfit.teaching.lessons import WorkedStep, Working
from gradfit.teaching.worksheet.figures import indexed
from gradfit.teaching.worksheet.notation import Notation
from gradfit.teaching.worksheet.step import batch_words


class Question(NamedTuple):
    """Both are prose, with formulas between dollar signs."""

    text: str
    answer: str


def _equal(pairs: list[tuple[str, str]]) -> str:
    return listed((f"${left} = {right}$" for left, right in pairs), most=len(pairs)) + "."


def questions(working: Working, notation: Notation, worked: int) -> Iterator[Question]:
    used = working.parameters
    yield Question(
        "Use the chain rule to find the derivative of $J$ with respect to each parameter.",
        _equal([(notation.partial("J", j), notation.derivative(j)) for j in used]),
    )
    for step in working.steps[:worked]:
        yield from _of_a_step(working, notation, step)
    if (last := len(working.steps)) > worked:
        final = [(notation.parameter(j), notation.figure(working.steps[-1].updated[j])) for j in used]
        yield Question(f"Write a loop that goes on to step {last:,}. What are the parameters then?", _equal(final))
    figures = [("J", notation.figure(working.costs[-1]))]
    if notation.squared and working.model.quality.r_squared is not None:
        figures.append(("R²", notation.figure(working.model.quality.r_squared)))
    names = " and ".join(f"${name}$" for name, _ in figures)
    yield Question(f"With the last parameters, find {names} over all the rows.", _equal(figures))


def _of_a_step(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Question]:
    used = working.parameters
    rows = step.rows
    opening = f"Step {step.number:,}" + ("" if step.epoch is None else f", on {batch_words(rows)}")
    residuals = [(indexed("u", row), notation.figure(u)) for row, u in zip(rows.numbers, step.residuals, strict=True)]
    which = f"the first {len(residuals)} residuals" if rows.abridged else "each residual"
    yield Question(
        f"{opening}: find {which} $u = {notation.model} - y$, and the cost $J$.",
        _equal([*residuals, ("J", notation.figure(step.cost))]),
    )
    yield Question(
        f"{opening}: find the value of each derivative.",
        _equal([(notation.partial("J", j), notation.figure(step.gradient[j])) for j in used]),
    )
    if working.momentum:
        velocities = [(indexed(notation.velocity, j), notation.figure(step.velocity[j])) for j in used]
        yield Question(f"{opening}: update the velocities.", _equal(velocities))
    yield Question(
        f"{opening}: update the parameters.",
        _equal([(notation.parameter(j), notation.figure(step.updated[j])) for j in used]),
    )
