"""The arithmetic of one step, number by number."""

from collections.abc import Iterable, Iterator

from gradfit.messages import listed
from gradfit.teaching.lessons import WorkedRows, WorkedStep, Working
from gradfit.teaching.worksheet.figures import bracketed, figure, indexed
from gradfit.teaching.worksheet.formulas import LINKS, derivation
from gradfit.teaching.worksheet.notation import Notation
from gradfit.views.layout.document import Equations, Heading, Part, Prose, Table, symbol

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


def _scaled(factor: str, terms: str, total: str, penalty: str, value: str) -> list[str]:
    """The sum written out, then its total, then the value; but no line twice, as a batch of one row would have."""
    written = f"({terms})" if factor and " + " in terms else terms
    totalled = [f"{factor}{bracketed(total)}{penalty}"] * bool(factor or penalty)
    return [*dict.fromkeys([f"{factor}{written}{penalty}", *totalled]), value]


def _label(step: WorkedStep, heading: str, words: str) -> list[Part]:
    return [Heading(heading, 3), Prose(words)] if step.number == 1 else [Prose(f"{heading}:")]


def arithmetic(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    if step.epoch is not None:
        yield Prose(f"This step of epoch {step.epoch:,} takes {batch_words(step.rows)}.")
    yield from _predictions(working, notation, step)
    yield from _cost(working, notation, step)
    if step.number == 1:
        yield from derivation(working, notation)
    yield from _derivatives(working, notation, step)
    yield from _updates(working, notation, step)


def _predictions(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    rows = step.rows
    link = LINKS.get(working.loss.name)
    chains = []
    into = f"${notation.predictor}$" if link is None else f"$z$, and that into ${notation.predictor}$"
    words = f"Put each row into {into}. Its residual $u$ is prediction minus target."
    yield from _label(step, "Predictions and residuals", words)
    for row, number in enumerate(rows.numbers if notation.in_full else rows.numbers[:1]):
        terms = [
            notation.operand(step.theta[j]) + (f"×{bracketed(notation.x(rows.x[row, j - 1]))}" if j else "")
            for j in notation.order
        ]
        written = " + ".join(terms if notation.order[0] else [notation.figure(step.theta[0]), *terms[1:]])
        if link is not None:
            z = notation.figure(step.linear[row])
            chains.append([indexed("z", number), written, z])
            written = link.mean.format(z=z, minus_z=notation.figure(-step.linear[row]))
        chains.append([indexed(notation.predictor, number), written, notation.figure(step.predictions[row])])
    yield Equations(chains)
    model = notation.model
    name = notation.row_cost
    columns = {
        model: map(notation.figure, step.predictions),
        "y": map(figure, rows.y),
        f"u = {model} - y": map(notation.figure, step.residuals),
        name: map(notation.figure, step.row_costs),
    }
    if rows.weights is not None:
        columns[f"{notation.weight} × {name}"] = map(notation.figure, rows.weights * step.row_costs)
    lines = [[str(row), *values] for row, *values in zip(rows.numbers, *columns.values(), strict=True)]
    blanks = [""] * (len(columns) - 1)
    lines += [["...", *blanks, "..."]] * rows.abridged
    lines += [[f"Sum of {rows.count:,}", *blanks, notation.figure(step.total)]] * (rows.count > 1)
    yield Table(["Row", *map(symbol, columns)], lines)


def written_penalty(notation: Notation, step: WorkedStep) -> str:
    squares = " + ".join(f"{notation.operand(step.theta[j])}²" for j in notation.penalized)
    return f" + {figure(step.strength)}/2 × ({squares})" * bool(squares)


def _cost(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    rows = step.rows
    link = LINKS.get(working.loss.name)
    words = "Put the squared residuals into $J$."
    if link is not None:
        words = "The table has each row's loss $L$. Here is how the first is found. Put them all into $J$."
    yield from _label(step, "The cost" if step.epoch is None else "The batch's cost", words)
    terms = written_sum(rows, map(notation.operand, step.row_costs))
    total = notation.figure(step.total)
    value = notation.figure(step.cost)
    sides = _scaled(notation.factors(rows)[0], terms, total, written_penalty(notation, step), value)
    chains = [["J", f"{notation.cost_factor}{notation.sum}{notation.row_cost}{notation.penalty}", *sides]]
    if link is not None and step.number == 1:
        written = link.row_cost.format(h=notation.figure(step.predictions[0]), y=figure(rows.y[0]))
        chains.insert(0, [indexed("L", rows.numbers[0]), written, notation.figure(step.row_costs[0])])
    yield Equations(chains)


def _derivatives(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    rows = step.rows
    chains = []
    words = "Put the residuals in. Together, these values are the gradient."
    yield from _label(step, "The values of the derivatives", words)
    for j in working.parameters:
        products = [
            notation.operand(u) + (f"×{bracketed(notation.x(rows.x[row, j - 1]))}" if j else "")
            for row, u in enumerate(step.residuals)
        ]
        ridge = f" + {figure(step.strength)} × {notation.operand(step.theta[j])}" * (j in notation.penalized)
        total = notation.figure(step.sums[j])
        value = notation.figure(step.gradient[j])
        sides = _scaled(notation.factors(rows)[1], written_sum(rows, products), total, ridge, value)
        chains.append([notation.partial("J", j), notation.derivative(j, "u"), *sides])
    yield Equations(chains)


def _updates(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    used = working.parameters
    operand = notation.operand
    followed = {j: indexed(notation.velocity, j) if working.momentum else notation.partial("J", j) for j in used}
    if working.momentum:
        words = (
            f"Each velocity starts at 0. It keeps the share ${notation.momentum}$ of itself, and adds the derivative."
        )
        yield from _label(step, "The velocities", words)
        kept = [f"{figure(working.momentum)} × {operand(velocity)}" for velocity in step.velocity_before]
        yield Equations(
            [
                [followed[j], f"{kept[j]} + {operand(step.gradient[j])}", notation.figure(step.velocity[j])]
                for j in used
            ],
            "←",
        )
    what = "velocity" if working.momentum else "derivative"
    yield from _label(step, "The step sizes", f"Multiply each {what} by the learning rate $α$.")
    rate = figure(working.rate)
    sizes = step.step_sizes
    yield Equations(
        [[f"α × {followed[j]}", f"{rate} × {operand(step.velocity[j])}", notation.figure(sizes[j])] for j in used]
    )
    words = "The gradient points uphill, so subtract each step size. All the parameters change at once."
    yield from _label(step, "The updated parameters", words)
    moves = [f"{notation.figure(theta)} - {operand(size)}" for theta, size in zip(step.theta, sizes, strict=True)]
    yield Equations([[notation.parameter(j), moves[j], notation.figure(step.updated[j])] for j in used], "←")
