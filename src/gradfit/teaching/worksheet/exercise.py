"""A lesson's questions, each with its short answer."""

from collections.abc import Iterable, Iterator, Sequence

from gradfit.messages import listed
from gradfit.teaching.working import Working
from gradfit.teaching.worksheet.notation import Notation, indexed
from gradfit.teaching.worksheet.step import batch_words


def _equal(pairs: Iterable[Sequence[str]]) -> str:
    equations = [f"${left} = {right}$" for left, right in pairs]
    return listed(equations, len(equations)) + "."


def questions(working: Working, notation: Notation, worked: int) -> Iterator[tuple[str, str]]:
    """Both are prose, with formulas between dollar signs."""
    formulas = _equal((notation.partials[j], notation.derivative(j)) for j in notation.used)
    yield "Use the chain rule to find the derivative of $J$ with respect to each parameter.", formulas
    for step in working.steps[:worked]:
        rows = step.rows
        opening = f"Step {step.number:,}" + f", on {batch_words(rows)}" * bool(rows.epoch)
        which = f"the first {len(rows.y)} residuals" if rows.abridged else "each residual"
        found = zip([*indexed("u", rows.numbers), "J"], notation.figures([*step.residuals, step.cost]), strict=True)
        yield f"{opening}: find {which} $u = {notation.model} - y$, and the cost $J$.", _equal(found)
        yield f"{opening}: find the value of each derivative.", _equal(notation.each(notation.partials, step.gradient))
        if working.momentum:
            yield f"{opening}: update the velocities.", _equal(notation.each(notation.velocities, step.velocity))
        yield f"{opening}: update the parameters.", _equal(notation.each(notation.parameters, step.updated))
    if (last := len(working.steps)) > worked:
        final = _equal(notation.each(notation.parameters, working.thetas[-1]))
        yield f"Write a loop that goes on to step {last:,}. What are the parameters then?", final
    figures = {"J": notation.figure(working.costs[-1])}
    if working.loss.quadratic and (r_squared := working.model.quality.r_squared) is not None:
        figures["R²"] = notation.figure(r_squared)
    yield f"With the last parameters, find ${'$ and $'.join(figures)}$ over all the rows.", _equal(figures.items())
