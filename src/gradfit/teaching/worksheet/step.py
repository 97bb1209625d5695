"""The arithmetic of one step, number by number and as matrix products."""

from collections.abc import Iterable, Iterator

import numpy as np

from gradfit.arrays import Floats
from gradfit.messages import listed
from gradfit.teaching.lessons import WorkedRows, WorkedStep, Working
from gradfit.teaching.worksheet.figures import figure, indexed, operand
from gradfit.teaching.worksheet.formulas import derivation
from gradfit.teaching.worksheet.notation import Notation
from gradfit.views.layout.document import (
    Equations,
    Grid,
    Heading,
    Matrices,
    Part,
    Prose,
    Table,
    symbol,
)

_TERMS_OF_A_LONG_SUM = 3


def written_sum(rows: WorkedRows, terms: Iterable[str]) -> str:
    """A sum over the rows, given the terms of those that are shown."""
    if rows.weights is not None:
        terms = (f"{figure(weight)}×{term}" for weight, term in zip(rows.weights, terms, strict=True))
    return " + ".join([*list(terms)[:_TERMS_OF_A_LONG_SUM], "⋯"] if rows.abridged else terms)


def batch_words(rows: WorkedRows) -> str:
    """`row 3`, or `rows 1, 4 and 2`."""
    numbers = [f"{number:,}" for number in rows.numbers] + [f"{rows.count - len(rows.numbers):,} more"] * rows.abridged
    return f"row{'s' * (rows.count > 1)} {listed(numbers)}"


def _scaled(factor: str, terms: str, total: float, value: float) -> list[str]:
    """The sum written out, then its total, then the value; but no line twice, as a batch of one row would have."""
    if not factor:
        return [terms, figure(value)]
    written = f"({terms})" if " + " in terms else terms
    return [*dict.fromkeys([f"{factor}{written}", f"{factor}{operand(total)}"]), figure(value)]


def arithmetic(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    first, used, residuals, rows = step.number == 1, working.parameters, step.residuals, step.rows
    cost_factor, slope_factor = notation.factors(rows)
    with np.errstate(over="ignore"):
        squares = residuals**2

    def label(heading: str, words: str) -> list[Part]:
        return [Heading(heading, 3), Prose(words)] if first else [Prose(f"{heading}:")]

    if step.epoch is not None:
        yield Prose(f"This step of epoch {step.epoch:,} takes {batch_words(rows)}.")
    yield from label(
        "Predictions and residuals",
        f"Put each row into ${notation.predictor}$. Its residual $u$ is prediction minus target.",
    )
    yield Equations(
        [
            [indexed(notation.predictor, number), _prediction(notation, step, row), figure(step.predictions[row])]
            for row, number in enumerate(rows.numbers if notation.in_full else rows.numbers[:1])
        ]
    )
    yield _residual_table(notation, step, squares)
    yield from label("The cost" if step.epoch is None else "The batch's cost", "Put the squared residuals into $J$.")
    terms = _scaled(cost_factor, written_sum(rows, map(figure, squares)), step.squares, step.cost)
    yield Equations([["J", f"{notation.cost_factor}{notation.sum}u²", *terms]])
    if first:
        yield from derivation(working, notation)
    yield from label("The values of the derivatives", "Put the residuals in. Together, these values are the gradient.")
    chains = []
    for j in used:
        products = [operand(u) + (f"×{operand(rows.x[i, j - 1])}" if j else "") for i, u in enumerate(residuals)]
        terms = _scaled(slope_factor, written_sum(rows, products), step.sums[j], step.gradient[j])
        formula = f"{notation.slope_factor}{notation.sum}u{notation.times_term(j)}"
        chains.append([notation.partial("J", j), formula, *terms])
    yield Equations(chains)
    yield from label("The step sizes", "Multiply each derivative by the learning rate $α$.")
    rate, sizes = figure(working.rate), step.step_sizes
    yield Equations(
        [[f"α × {notation.partial('J', j)}", f"{rate} × {operand(step.gradient[j])}", figure(sizes[j])] for j in used]
    )
    yield from label(
        "The updated parameters",
        "The gradient points uphill, so subtract each step size. All the parameters change at once.",
    )
    updates = [[f"{figure(step.theta[j])} - {operand(sizes[j])}", figure(step.updated[j])] for j in used]
    yield Equations([[notation.parameter(j), *update] for j, update in zip(used, updates, strict=True)], "←")


def _prediction(notation: Notation, step: WorkedStep, row: int) -> str:
    terms = [
        f"{operand(step.theta[j])}×{operand(step.rows.x[row, j - 1])}" if j else operand(step.theta[j])
        for j in notation.order
    ]
    return " + ".join(terms if notation.order[0] else [figure(step.theta[0]), *terms[1:]])


def _residual_table(notation: Notation, step: WorkedStep, squares: Floats) -> Table:
    rows, model = step.rows, notation.model
    columns = {model: step.predictions, "y": rows.y, f"u = {model} - y": step.residuals, "u²": squares}
    if rows.weights is not None:
        columns[f"{notation.weight} × u²"] = rows.weights * squares
    lines = [[str(row), *map(figure, values)] for row, *values in zip(rows.numbers, *columns.values(), strict=True)]
    blanks = [""] * (len(columns) - 1)
    lines += [["...", *blanks, "..."]] * rows.abridged
    lines += [[f"Sum of {rows.count:,}", *blanks, figure(step.squares)]] * (rows.count > 1)
    return Table(["Row", *map(symbol, columns)], lines)


def _column(values: Floats) -> Grid:
    return [[figure(value)] for value in values]


def _by_row(rows: WorkedRows, values: Floats) -> Grid:
    grid = [[figure(value) for value in row] for row in values.reshape(len(values), -1)]
    return grid + [["⋮"] * len(grid[0])] * rows.abridged


def _transposed(grid: Grid) -> Grid:
    return [[cell.replace("⋮", "⋯") for cell in column] for column in zip(*grid, strict=True)]


def matrix_form(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    used, rows, vector = slice(working.first, None), step.rows, notation.vector
    x = _by_row(rows, np.column_stack([np.ones(len(rows.x)), rows.x])[:, used])
    theta, gradient, u = _column(step.theta[used]), _column(step.gradient[used]), _by_row(rows, step.residuals)
    weighted, name = u, "u"
    if rows.weights is not None:
        weighted, name = _by_row(rows, rows.weights * step.residuals), f"({notation.weight} ⊙ u)"
    if step.number == 1:
        yield Heading("The same step with matrices", 3)
        whole = "table" if step.epoch is None else "batch"
        ones = f" Its first column is all ones, so that ${notation.parameter(0)}$ is multiplied like the others."
        entries = f" ${name[1:-1]}$ is each residual times its weight." * notation.weighted
        yield Prose(
            f"The vector ${vector}$ holds the parameters. The matrix $X$ has a row for each row of the {whole}."
            f"{ones * (not working.first)}{entries}"
        )
    else:
        yield Prose("With matrices:")
    cost_factor, slope_factor = notation.factors(rows)
    yield Matrices([["u"], [f"X{vector} - y"], [x, theta, "-", _by_row(rows, rows.y)], [u]])
    numbers: list[str | Grid] = [cost_factor, _transposed(u), weighted]
    yield Matrices([["J"], [f"{notation.cost_factor}uᵀ{name}"], numbers, [figure(step.cost)]])
    numbers = [slope_factor, _transposed(x), weighted]
    yield Matrices([["∇J"], [f"{notation.slope_factor}Xᵀ{name}"], numbers, [gradient]])
    update: list[str | Grid] = [theta, f"- {figure(working.rate)} ×", gradient]
    yield Matrices([[f"{vector} ← {vector} - α∇J"], update, [_column(step.updated[used])]])
