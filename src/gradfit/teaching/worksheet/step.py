"""The arithmetic of one step, number by number."""

from collections.abc import Iterable, Iterator

from gradfit.messages import listed
from gradfit.teaching.working import WorkedRows, WorkedStep, Working
from gradfit.teaching.worksheet.formulas import derivation
from gradfit.teaching.worksheet.notation import Notation, bracketed, figure, indexed, tables
from gradfit.views.layout.document import Equations, Heading, Part, Prose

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


def _scaled(factor: str, terms: str, total: str, penalty: str) -> list[str]:
    """The sum written out, then its total; but no line twice, as a batch of one row would have."""
    written = f"({terms})" if factor and " + " in terms else terms
    totalled = [f"{factor}{total}{penalty}"] * bool(factor or penalty)
    return list(dict.fromkeys([f"{factor}{written}{penalty}", *totalled]))


def _label(step: WorkedStep, heading: str, words: str) -> list[Part]:
    return [Heading(heading, 3), Prose(words)] if step.number == 1 else [Prose(f"{heading}:")]


def arithmetic(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    if working.batch_size:
        yield Prose(f"This step of epoch {step.rows.epoch:,} takes {batch_words(step.rows)}.")
    yield from _predictions(notation, step)
    yield from _cost(notation, step)
    if step.number == 1:
        yield from derivation(working, notation)
    yield from _derivatives(notation, step)
    yield from _updates(working, notation, step)


def _predictions(notation: Notation, step: WorkedStep) -> Iterator[Part]:
    rows = step.rows
    link = notation.link
    into = f"$z$, and that into ${notation.predictor}$" if link else f"${notation.predictor}$"
    words = f"Put each row into {into}. Its residual $u$ is prediction minus target."
    yield from _label(step, "Predictions and residuals", words)
    predictions = notation.figures(step.predictions)
    chains = []
    for row, index in enumerate(indexed("", rows.numbers if notation.in_full else rows.numbers[:1])):
        terms = [notation.operand(step.theta[j]) + notation.times_x(rows, row, j) for j in notation.order]
        written = " + ".join(terms if notation.order[0] else [notation.figure(step.theta[0]), *terms[1:]])
        if link:
            z = notation.figure(step.linear[row])
            chains.append([f"z{index}", written, z])
            written = link.mean.format(z=z, minus_z=notation.figure(-step.linear[row]))
        chains.append([notation.predictor + index, written, predictions[row]])
    yield Equations(chains)
    columns = {
        notation.model: predictions,
        "y": map(figure, rows.y),
        f"u = {notation.model} - y": notation.figures(step.residuals),
        notation.row_cost: notation.figures(step.row_costs),
    }
    if rows.weights is not None:
        columns[f"{notation.weight} × {notation.row_cost}"] = notation.figures(rows.weights * step.row_costs)
    (table,) = tables("Row", list(map(str, rows.numbers)), columns)
    blanks = [""] * (len(columns) - 1)
    if rows.abridged:
        table.rows.append(["...", *blanks, "..."])
    if rows.count > 1:
        table.rows.append([f"Sum of {rows.count:,}", *blanks, notation.figure(step.total)])
    yield table


def written_penalty(notation: Notation, step: WorkedStep) -> str:
    squares = " + ".join(f"{notation.operand(step.theta[j])}²" for j in notation.penalized)
    return f" + {figure(step.strength)}/2 × ({squares})" * bool(squares)


def _cost(notation: Notation, step: WorkedStep) -> Iterator[Part]:
    rows = step.rows
    link = notation.link
    words = "Put the squared residuals into $J$."
    if link:
        words = "The table has each row's loss $L$. Here is how the first is found. Put them all into $J$."
    yield from _label(step, "The batch's cost" if rows.epoch else "The cost", words)
    terms = written_sum(rows, map(notation.operand, step.row_costs))
    sides = _scaled(notation.factors(rows)[0], terms, notation.operand(step.total), written_penalty(notation, step))
    formula = f"{notation.cost_factor}{notation.sum}{notation.row_cost}{notation.penalty}"
    chains = [["J", formula, *sides, notation.figure(step.cost)]]
    if link and step.number == 1:
        written = link.row_cost.format(h=notation.figure(step.predictions[0]), y=figure(rows.y[0]))
        chains.insert(0, [indexed("L", rows.numbers)[0], written, notation.figure(step.row_costs[0])])
    yield Equations(chains)


def _derivatives(notation: Notation, step: WorkedStep) -> Iterator[Part]:
    rows = step.rows
    words = "Put the residuals in. Together, these values are the gradient."
    yield from _label(step, "The values of the derivatives", words)
    chains = []
    for j in notation.used:
        products = (notation.operand(u) + notation.times_x(rows, row, j) for row, u in enumerate(step.residuals))
        ridge = f" + {figure(step.strength)} × {notation.operand(step.theta[j])}" * (j in notation.penalized)
        sides = _scaled(notation.factors(rows)[1], written_sum(rows, products), notation.operand(step.sums[j]), ridge)
        chains.append([notation.partials[j], notation.derivative(j, "u"), *sides, notation.figure(step.gradient[j])])
    yield Equations(chains)


def _updates(working: Working, notation: Notation, step: WorkedStep) -> Iterator[Part]:
    operand = notation.operand
    followed = notation.velocities if working.momentum else notation.partials
    if working.momentum:
        words = (
            f"Each velocity starts at 0. It keeps the share ${notation.momentum}$ of itself, and adds the derivative."
        )
        yield from _label(step, "The velocities", words)
        pairs = zip(step.velocity_before, step.gradient, strict=True)
        sums = [f"{figure(working.momentum)} × {operand(kept)} + {operand(added)}" for kept, added in pairs]
        yield Equations(notation.each(followed, sums, step.velocity), "←")
    what = "velocity" if working.momentum else "derivative"
    yield from _label(step, "The step sizes", f"Multiply each {what} by the learning rate $α$.")
    products = [f"{figure(working.rate)} × {operand(velocity)}" for velocity in step.velocity]
    sizes = notation.figures(step.step_sizes)
    yield Equations(notation.each([f"α × {name}" for name in followed], products, sizes))
    words = "The gradient points uphill, so subtract each step size. All the parameters change at once."
    yield from _label(step, "The updated parameters", words)
    moves = [f"{notation.figure(theta)} - {bracketed(size)}" for theta, size in zip(step.theta, sizes, strict=True)]
    yield Equations(notation.each(notation.parameters, moves, step.updated), "←")
