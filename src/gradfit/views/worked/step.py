"""The arithmetic of one step, number by number and as matrix products."""

from collections.abc import Iterable, Iterator

import numpy as np

from gradfit.arrays import Floats
from gradfit.model.lessons import WorkedStep, Working
from gradfit.views.printout import PrintedTable
from gradfit.views.worked.document import (
    Equations,
    Grid,
    Heading,
    Matrices,
    Part,
    Prose,
    Symbol,
    figure,
    indexed,
    operand,
)
from gradfit.views.worked.formulas import Notation, derivation, partial, times_term

_TERMS_OF_A_LONG_SUM = 3


def is_long(working: Working) -> bool:
    return len(working.shown) < working.model.quality.rows_used


def written_sum(working: Working, terms: Iterable[str]) -> str:
    """A sum over the rows, given the terms of those that are shown."""
    if working.shown.weights is not None:
        terms = (f"{figure(weight)}×{term}" for weight, term in zip(working.shown.weights, terms, strict=True))
    return " + ".join([*list(terms)[:_TERMS_OF_A_LONG_SUM], "⋯"] if is_long(working) else terms)


def _scaled(factor: str, terms: str, total: float, value: float) -> list[str]:
    return [f"{factor}({terms})", f"{factor}{operand(total)}", figure(value)] if factor else [terms, figure(value)]


def arithmetic(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    first, used, residuals = step.number == 1, working.parameters, step.residuals
    with np.errstate(over="ignore"):
        squares = residuals**2

    def label(heading: str, words: str) -> list[Part]:
        return [Heading(heading, 3), Prose(words)] if first else [Prose(f"{heading}:")]

    yield from label("Predictions and residuals", "Put each row into $h$. Its residual $u$ is prediction minus target.")
    rows = range(len(residuals) if notation.in_full else 1)
    yield Equations([[indexed("h", i + 1), _prediction(working, step, i), figure(step.predictions[i])] for i in rows])
    yield _residual_table(working, notation, step, squares)
    yield from label("The cost", "Put the squared residuals into $J$.")
    terms = _scaled(notation.cost_figure, written_sum(working, map(figure, squares)), step.squares, step.cost)
    yield Equations([["J", f"{notation.cost_factor}{notation.sum}u²", *terms]])
    if first:
        yield from derivation(working, notation)
    yield from label("The values of the derivatives", "Put the residuals in. Together, these values are the gradient.")
    chains = []
    for j in used:
        products = [operand(u) + (f"×{operand(working.x[i, j - 1])}" if j else "") for i, u in enumerate(residuals)]
        terms = _scaled(notation.slope_figure, written_sum(working, products), step.sums[j], step.gradient[j])
        chains.append([partial("J", j), f"{notation.slope_factor}{notation.sum}u{times_term(j)}", *terms])
    yield Equations(chains)
    yield from label("The step sizes", "Multiply each derivative by the learning rate $α$.")
    rate, sizes = figure(working.rate), step.step_sizes
    yield Equations(
        [[f"α × {partial('J', j)}", f"{rate} × {operand(step.gradient[j])}", figure(sizes[j])] for j in used]
    )
    yield from label(
        "The updated parameters",
        "The gradient points uphill, so subtract each step size. All the parameters change at once.",
    )
    yield Equations(
        [[indexed("θ", j), f"{figure(step.theta[j])} - {operand(sizes[j])}", figure(step.updated[j])] for j in used],
        "←",
    )


def _prediction(working: Working, step: WorkedStep, row: int) -> str:
    return " + ".join(
        f"{operand(step.theta[j])}×{operand(working.x[row, j - 1])}" if j else figure(step.theta[j])
        for j in working.parameters
    )


def _residual_table(working: Working, notation: Notation, step: WorkedStep, squares: Floats) -> PrintedTable:
    columns = {"h(x)": step.predictions, "y": working.shown.y, "u = h(x) - y": step.residuals, "u²": squares}
    if working.shown.weights is not None:
        columns["w × u²"] = working.shown.weights * squares
    rows = [[str(row), *map(figure, values)] for row, values in enumerate(zip(*columns.values(), strict=True), 1)]
    blanks = [""] * (len(columns) - 1)
    rows += [["...", *blanks, "..."]] * is_long(working)
    rows.append([f"Sum of {working.model.quality.rows_used:,}", *blanks, figure(step.squares)])
    return PrintedTable(["Row", *map(Symbol, columns)], rows)


def _column(values: Floats) -> Grid:
    return [[figure(value)] for value in values]


def _by_row(working: Working, values: Floats) -> Grid:
    grid = [[figure(value) for value in row] for row in values.reshape(len(values), -1)]
    return grid + [["⋮"] * len(grid[0])] * is_long(working)


def _transposed(grid: Grid) -> Grid:
    return [[cell.replace("⋮", "⋯") for cell in column] for column in zip(*grid, strict=True)]


def matrix_form(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    used, weights = slice(working.first, None), working.shown.weights
    x = _by_row(working, np.column_stack([np.ones(len(working.x)), working.x])[:, used])
    theta, gradient, u = _column(step.theta[used]), _column(step.gradient[used]), _by_row(working, step.residuals)
    pulls, name = (u, "u") if weights is None else (_by_row(working, weights * step.residuals), "(w ⊙ u)")
    if step.number == 1:
        yield Heading("The same step with matrices", 3)
        ones = "" if working.first else r" Its first column is all ones, so that $θ₀$ is multiplied like the others."
        entries = " $w ⊙ u$ is each residual times its weight." * notation.weighted
        yield Prose(f"The matrix $X$ has a row for each row of the table.{ones}{entries}")
    else:
        yield Prose("With matrices:")
    yield Matrices([["u"], ["Xθ - y"], [x, theta, "-", _by_row(working, working.shown.y)], [u]])
    numbers: list[str | Grid] = [notation.cost_figure, _transposed(u), pulls]
    yield Matrices([["J"], [f"{notation.cost_factor}uᵀ{name}"], numbers, [figure(step.cost)]])
    numbers = [notation.slope_figure, _transposed(x), pulls]
    yield Matrices([["∇J"], [f"{notation.slope_factor}Xᵀ{name}"], numbers, [gradient]])
    yield Matrices([["θ ← θ - α∇J"], [theta, f"- {figure(working.rate)} ×", gradient], [_column(step.updated[used])]])
