"""A whole lesson: the data, the start, each step, and where the steps have led."""

from collections.abc import Iterator

import numpy as np

from gradfit.messages import counted, plain
from gradfit.model.lessons import Working
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import INTERCEPT
from gradfit.views.printout import PrintedTable, number
from gradfit.views.worked.document import (
    Document,
    Equations,
    Heading,
    Notes,
    Part,
    Prose,
    Symbol,
    figure,
    indexed,
    operand,
)
from gradfit.views.worked.formulas import Notation, functions
from gradfit.views.worked.step import arithmetic, is_long, matrix_form, written_sum

_TABLE_COLUMNS = 6
_MILESTONES = (1, 2, 3, 10, 100, 1000)


def lesson(working: Working, matrix: bool = False) -> Document:
    model, notation = working.model, Notation(working)
    rows = f"{model.quality.rows_used:,} of {counted(model.quality.rows_read, 'row')} used"
    parts: Document = [Heading(f"Gradient descent by hand, for {plain(name_of(model.plan.target))}: {rows}", 1)]
    parts += [Notes([plain(note.message) for note in model.notes])] if model.notes else []
    parts += [*_data(working), *_start(working), *functions(working, notation)]
    for step in working.steps:
        parts += [Heading(f"Step {step.number:,}"), *arithmetic(working, notation, step)]
        parts += matrix_form(working, notation, step) if matrix else []
    return [*parts, *_outcome(working), *_r_squared(working, notation)]


def _tables(label: str, rows: list[str], columns: dict[str, list[str]]) -> Iterator[PrintedTable]:
    """A few columns to a table, so that each fits a page."""
    for start in range(0, len(columns), _TABLE_COLUMNS):
        names = list(columns)[start : start + _TABLE_COLUMNS]
        cells = zip(rows, *(columns[name] for name in names), strict=True)
        yield PrintedTable([label, *map(Symbol, names)], [list(row) for row in cells])


def _data(working: Working) -> Iterator[Part]:
    plan, shown = working.model.plan, working.shown
    symbols = [indexed("x", j + 1) for j in range(plan.width)]
    legend = [[plain(name), Symbol(symbol)] for name, symbol in zip(plan.names, symbols, strict=True)]
    legend.append([plain(name_of(plan.target)), Symbol("y")])
    columns = {**dict(zip(symbols, working.x.T, strict=True)), "y": shown.y}
    size = f"There are $m = {working.model.quality.rows_used}$ rows"
    if shown.weights is not None:
        legend.append([plain(plan.weights or "weights"), Symbol("w")])
        columns["w"] = shown.weights
        size += f", whose weights add up to $W = {figure(working.total_weight)}$"
    yield Heading("The data")
    if working.run.standardized:
        how = "subtract its mean, and divide by its population standard deviation"
        yield Prose(f"Each term is standardized: {how if not working.first else 'divide it by its root mean square'}.")
        scales = [[figure(origin), figure(unit)] for origin, unit in zip(working.origin, working.units, strict=True)]
        rows = [row + (scales[j] if j < plan.width else ["", ""]) for j, row in enumerate(legend)]
        yield PrintedTable(["Column", "Symbol", "Subtract", "Divide by"], rows)
    else:
        yield PrintedTable(["Column", "Symbol"], legend)
    yield Prose(f"{size}." + f" The first {len(shown)} are shown, and every sum is over them all." * is_long(working))
    numbers = [str(row + 1) for row in range(len(shown))]
    yield from _tables("Row", numbers, {name: list(map(figure, values)) for name, values in columns.items()})


def _start(working: Working) -> Iterator[Part]:
    intercept = "There is no intercept $θ₀$" if working.first else "$θ₀$ is the intercept"
    slopes = ["", ", and $θ₁$ is the slope", ", and $θ₁$, $θ₂$ and so on are the slopes"][min(len(working.units), 2)]
    yield Heading("The starting parameters")
    yield Prose(f"{intercept}{slopes}. Some books write $β₀$, $β₁$.")
    yield Equations([[indexed("θ", j), figure(working.start[j])] for j in working.parameters])
    limit, rate = working.run.stable_limit, f"The learning rate is $α = {figure(working.rate)}$."
    if limit is None:
        yield Prose(f"{rate} The cost is flat, so any rate will do.")
        return
    stable = f"this table's stable limit, ${number(limit, 7)}$ (2 divided by the cost's largest curvature)"
    if not working.rate_given:
        yield Prose(
            f"{rate} None was given, so this is the largest round number within half of {stable}. "
            "At such a rate, every step lowers the cost."
        )
    elif working.rate > limit:
        yield Prose(f"{rate} That is above {stable}, so the steps will overshoot.")
    else:
        yield Prose(f"{rate} That is within {stable}.")


def _outcome(working: Working) -> Iterator[Part]:
    run, steps, used = working.run, working.steps, working.parameters
    yield Heading(f"After {counted(len(steps), 'step')}")
    marked = [step for step in steps if step.number in (*_MILESTONES, len(steps))]
    points = [working.start, *(step.updated for step in marked), working.best]
    costs = [run.history.cost[0], *(run.history.cost[step.number] for step in marked)]
    columns = {indexed("θ", j): [figure(theta[j]) for theta in points] for j in used}
    columns["J"] = [*map(figure, costs), figure(working.lowest_cost)]
    yield from _tables("After", ["Start", *(f"Step {step.number:,}" for step in marked), "Optimum"], columns)
    if run.failure is not None:
        yield from _overshoot(working)
        yield Notes(run.failure.split("\n"))
    elif run.status == "converged":
        yield Prose("The parameters have reached the optimum, where every derivative is zero.")
    else:
        yield Prose("The parameters have not reached the optimum yet. More steps would bring them closer.")
    if run.standardized:
        yield Prose("In the table's own units, the coefficients are now:")
        plan = working.model.plan
        named = zip([INTERCEPT, *plan.names], run.line.parameters, strict=True)
        yield PrintedTable(
            ["Term", "Coefficient"], [[plain(name), figure(value)] for name, value in named][not plan.intercept :]
        )


def _overshoot(working: Working) -> Iterator[Part]:
    """The first step that carries a parameter past its best value, to farther away than it was."""
    for step in working.steps:
        before, after = step.theta - working.best, step.updated - working.best
        crossed = np.flatnonzero((np.sign(before) == -np.sign(after)) & (np.abs(after) > np.abs(before)))
        if len(crossed):
            j = int(crossed[np.abs(step.step_sizes[crossed]).argmax()])
            yield Prose(
                f"Step {step.number:,} overshoots: ${indexed('θ', j)}$ goes from ${figure(step.theta[j])}$, past its "
                f"best value ${figure(working.best[j])}$, to ${figure(step.updated[j])}$, which is farther away than "
                "it was. The slope is steeper there, so the step back is longer still."
            )
            return


def _r_squared(working: Working, notation: Notation) -> Iterator[Part]:
    quality, total, left = working.model.quality, working.total_squares, working.run.squares
    yield Heading("R²")
    if quality.centered:
        mean = operand(working.target_mean)
        yield Prose(
            f"The total sum of squares is what remains when every prediction is the mean, $ȳ = "
            f"{figure(working.target_mean)}$. The residual sum of squares is what remains with the parameters as "
            "they are now."
        )
        chain = [f"{notation.sum}(y - ȳ)²", written_sum(working, (f"({figure(y)} - {mean})²" for y in working.shown.y))]
    else:
        yield Prose("Without an intercept, $R²$ is uncentered: the total sum of squares is measured from zero.")
        chain = [f"{notation.sum}y²", written_sum(working, (f"({figure(y)})²" for y in working.shown.y))]
    remaining = written_sum(working, (f"({figure(u)})²" for u in working.last_residuals))
    yield Equations([["TSS", *chain, figure(total)], ["RSS", f"{notation.sum}(h(x) - y)²", remaining, figure(left)]])
    if quality.r_squared is None:
        yield Prose("$R²$ is undefined, since " + ("the residuals overflow." if total else "the target is constant."))
        return
    if quality.r_squared < 0:
        yield Prose(
            f"$R²$ is below zero, since the line predicts worse than {'the mean' if quality.centered else '0'}."
        )
    yield Equations([["R²", "1 - RSS/TSS", f"1 - {figure(left)}/{figure(total)}", figure(quality.r_squared)]])
