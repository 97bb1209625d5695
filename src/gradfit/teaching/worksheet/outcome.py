"""Where a lesson's steps have led."""

from collections.abc import Iterator

import numpy as np

from gradfit.arrays import Floats
from gradfit.messages import counted
from gradfit.teaching.lessons import Working
from gradfit.teaching.worksheet.figures import figure, tables
from gradfit.teaching.worksheet.notation import Notation
from gradfit.teaching.worksheet.step import written_sum
from gradfit.terms.plan import INTERCEPT
from gradfit.views.layout.document import (
    Equations,
    Heading,
    Notes,
    Part,
    Prose,
    Table,
)

_MILESTONES = (1, 2, 3, 10, 100, 1000)
_MOST_TABULATED = 30


def later_steps(working: Working, notation: Notation, worked: int) -> Iterator[Part]:
    """A line for each step after those that were worked or, of many, for the first and for round numbers."""
    rest = working.steps[worked:]
    last = len(working.steps)
    if not rest:
        return
    yield Heading(f"Steps {worked + 1:,} to {last:,}")
    if len(rest) > _MOST_TABULATED:
        rest = [step for step in rest if len(str(step.number).rstrip("0")) == 1 or step.number == last]
    selection = " These are some of them, and the JSON has all." * (len(rest) < last - worked)
    whose = "its" if working.batches is None else "its batch's"
    yield Prose(
        f"The other steps go the same way.{selection} Each line has {whose} cost and derivatives before the update, "
        "and the parameters after it."
    )
    columns = {"J": [notation.figure(step.cost) for step in rest]}
    columns |= {
        notation.partial("J", j): [notation.figure(step.gradient[j]) for step in rest] for j in working.parameters
    }
    columns |= {notation.parameter(j): [notation.figure(step.updated[j]) for step in rest] for j in working.parameters}
    yield from tables("Step", [f"{step.number:,}" for step in rest], columns)


def outcome(working: Working, notation: Notation) -> Iterator[Part]:
    run = working.run
    steps = working.steps
    yield Heading(f"After {counted(len(steps), 'step')}")
    if working.batches is not None:
        yield Prose("Here $J$ is the cost over all the rows.")
    marked = [step for step in steps if step.number in (*_MILESTONES, len(steps))]
    points = [working.start, *(step.updated for step in marked)]
    costs = [working.costs[0], *(working.costs[step.number] for step in marked)]
    labels = ["Start", *(f"Step {step.number:,}" for step in marked)]
    if working.best is not None:
        points.append(working.best)
        costs.append(working.lowest_cost)
        labels.append("Optimum")
    columns = {notation.parameter(j): [notation.figure(theta[j]) for theta in points] for j in working.parameters}
    columns["J"] = list(map(notation.figure, costs))
    yield from tables("After", labels, columns)
    if run.failure is not None:
        yield from () if working.best is None else _overshoot(working, notation, working.best)
        yield Notes(run.failure.split("\n"))
    elif working.best is None:
        yield Prose(
            "There is no optimum to reach. Some rows can be fitted perfectly, but only with $z$ at infinity. So the "
            "derivatives shrink without ever reaching zero, and the parameters grow for as long as the steps go on."
        )
    elif run.status == "converged":
        yield Prose("The parameters have reached the optimum, where every derivative is zero.")
    elif working.batches is not None:
        yield Prose(
            "Each batch pulls toward its own best fit, so further steps settle near the optimum, and not on it."
        )
    elif not working.momentum and (rises := np.flatnonzero(np.diff(working.costs) > 1e-9 * working.costs[0])).size:
        yield Prose(f"Step {rises[0] + 1:,} overshoots, and raises the cost. A smaller rate would lower it.")
    elif working.momentum or not notation.squared:
        yield Prose("The parameters have not reached the optimum yet.")
    else:
        yield Prose("Each further step would bring the parameters closer to the optimum.")
    if run.standardized:
        yield Prose("In the table's own units, the coefficients are now:")
        plan = working.model.plan
        named = zip([INTERCEPT, *plan.names], run.line.parameters, strict=True)
        yield Table(
            ["Term", "Coefficient"], [[name, notation.figure(value)] for name, value in named][not plan.intercept :]
        )


def _overshoot(working: Working, notation: Notation, optimum: Floats) -> Iterator[Part]:
    """The first step that carries a parameter past its best value, to farther away than it was."""
    for step in working.steps:
        before = step.theta - optimum
        after = step.updated - optimum
        crossed = np.flatnonzero((np.sign(before) == -np.sign(after)) & (np.abs(after) > np.abs(before)))
        if len(crossed):
            j = int(crossed[np.abs(step.step_sizes[crossed]).argmax()])
            old, best, new = (notation.figure(theta[j]) for theta in (step.theta, optimum, step.updated))
            yield Prose(
                f"Step {step.number:,} overshoots: ${notation.parameter(j)}$ goes from ${old}$, past its best value "
                f"${best}$, to ${new}$, which is farther away than it was. The slope is steeper there, so the step "
                "back is longer still."
            )
            return


def r_squared(working: Working, notation: Notation) -> Iterator[Part]:
    quality = working.model.quality
    rows = working.rows
    total = working.total_squares
    left = working.run.squares
    yield Heading("R²")
    if quality.centered:
        mean = notation.operand(working.target_mean)
        yield Prose(
            f"The total sum of squares is what remains when every prediction is the mean, $ȳ = "
            f"{notation.figure(working.target_mean)}$. The residual sum of squares is what remains with the "
            "parameters as they are now."
        )
        chain = [f"{notation.sum}(y - ȳ)²", written_sum(rows, (f"({figure(y)} - {mean})²" for y in rows.y))]
    else:
        yield Prose("Without an intercept, $R²$ is uncentered: the total sum of squares is measured from zero.")
        chain = [f"{notation.sum}y²", written_sum(rows, (f"({figure(y)})²" for y in rows.y))]
    remaining = written_sum(rows, (f"({notation.figure(u)})²" for u in working.last_residuals))
    residual = ["RSS", f"{notation.sum}({notation.model} - y)²", remaining, notation.figure(left)]
    yield Equations([["TSS", *chain, notation.figure(total)], residual])
    if quality.r_squared is None:
        yield Prose("$R²$ is undefined, since " + ("the residuals overflow." if total else "the target is constant."))
        return
    if quality.r_squared < 0:
        yield Prose(
            f"$R²$ is below zero, since the line predicts worse than {'the mean' if quality.centered else '0'}."
        )
    yield Equations(
        [
            [
                "R²",
                "1 - RSS/TSS",
                f"1 - {notation.figure(left)}/{notation.figure(total)}",
                notation.figure(quality.r_squared),
            ]
        ]
    )
