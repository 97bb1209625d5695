"""One step, as matrix products."""

from collections.abc import Callable, Iterator

from gradfit.arrays import Floats
from gradfit.teaching.working import WorkedStep, Working
from gradfit.teaching.worksheet.notation import Notation, figure
from gradfit.teaching.worksheet.step import written_penalty
from gradfit.views.layout.document import Grid, Heading, Matrices, Part, Prose


def _transposed(grid: Grid) -> Grid:
    return [[cell.replace("⋮", "⋯") for cell in column] for column in zip(*grid, strict=True)]


def matrix_form(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    rows = step.rows
    vector = notation.vector

    def by_row(values: Floats, written: Callable[[float], str] = notation.figure) -> Grid:
        grid = [[written(value) for value in row] for row in values.reshape(len(values), -1)]
        return grid + [["⋮"] * len(grid[0])] * rows.abridged

    x = by_row(rows.x[:, working.first :], notation.x)
    theta = notation.each(step.theta)
    gradient = notation.each(step.gradient)
    u = by_row(step.residuals)
    weighted = u
    name = "u"
    if rows.weights is not None:
        weighted = by_row(rows.weights * step.residuals)
        name = f"({notation.weight} ⊙ u)"
    if step.number == 1:
        yield Heading("The same step with matrices", 3)
        whole = "batch" if rows.epoch else "table"
        ones = f" Its first column is all ones, so that ${notation.parameters[0]}$ is multiplied like the others."
        entries = f" ${name[1:-1]}$ is each residual times its weight." * notation.weighted
        slopes = f" The vector $s$ is ${vector}$ with 0 for what has no penalty." * bool(notation.penalized)
        yield Prose(
            f"The vector ${vector}$ holds the parameters. The matrix $X$ has a row for each row of the {whole}."
            f"{ones * (not working.first)}{entries}{slopes}"
        )
    else:
        yield Prose("With matrices:")
    cost_factor, slope_factor = notation.factors(rows)
    y = by_row(rows.y, figure)
    if working.loss.quadratic:
        yield Matrices([["u"], [f"X{vector} - y"], [x, theta, "-", y], [u]])
        formula = f"{notation.cost_factor}uᵀ{name}" + " + λ/2 × sᵀs" * bool(notation.penalized)
        penalty = [written_penalty(notation, step).strip()] * bool(notation.penalized)
        yield Matrices(
            [["J"], [formula], [cost_factor, _transposed(u), weighted, *penalty], [notation.figure(step.cost)]]
        )
    else:
        yield Matrices([["z"], [f"X{vector}"], [x, theta], [by_row(step.linear)]])
        yield Matrices([["u"], [f"{notation.predictor} - y"], [by_row(step.predictions), "-", y], [u]])
    formula = f"{notation.slope_factor}Xᵀ{name}"
    numbers: list[str | Grid] = [slope_factor, _transposed(x), weighted]
    if notation.penalized:
        formula += " + λs"
        numbers += [f"+ {figure(step.strength)} ×", notation.each(step.theta * (rows.ridge > 0))]
    yield Matrices([["∇J"], [formula], numbers, [gradient]])
    followed = notation.velocity if working.momentum else "∇J"
    if working.momentum:
        numbers = [f"{figure(working.momentum)} ×", notation.each(step.velocity_before), "+", gradient]
        yield Matrices([[f"{followed} ← {notation.momentum}{followed} + ∇J"], numbers, [notation.each(step.velocity)]])
    numbers = [theta, f"- {figure(working.rate)} ×", notation.each(step.velocity)]
    yield Matrices([[f"{vector} ← {vector} - α{followed}"], numbers, [notation.each(step.updated)]])
