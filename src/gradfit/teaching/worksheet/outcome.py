"""Where a lesson's steps have led."""

from collections.abc import Iterator

import numpy as np

from gradfit.arrays import Floats
from gradfit.messages import counted
from gradfit.teaching.working import Working
from gradfit.teaching.worksheet.notation import Notation, bracketed, figure, tables
from gradfit.teaching.worksheet.step import written_sum
from gradfit.terms.plan import INTERCEPT
from gradfit.views.layout.document import Equations, Heading, Notes, Part, Prose, Table

_MILESTONES = (0, 1, 2, 3, 10, 100, 1000)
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
    whose = "its batch's" if working.batch_size else "its"
    yield Prose(
        f"The other steps go the same way.{selection} Each line has {whose} cost and derivatives before the update, "
        "and the parameters after it."
    )
    columns = {"J": notation.figures(step.cost for step in rest)}
    columns |= _columns(notation, notation.partials, [step.gradient for step in rest])
    columns |= _columns(notation, notation.parameters, [step.updated for step in rest])
    yield from tables("Step", [f"{step.number:,}" for step in rest], columns)


def _columns(notation: Notation, names: list[str], vectors: list[Floats]) -> dict[str, list[str]]:
    return {name: figures for name, *figures in notation.each(names, *vectors)}


def outcome(working: Working, notation: Notation) -> Iterator[Part]:
    run = working.run
    last = len(working.steps)
    yield Heading(f"After {counted(last, 'step')}")
    if working.batch_size:
        yield Prose("Here $J$ is the cost over all the rows.")
    marked = [number for number in _MILESTONES if number < last] + [last]
    labels = [f"Step {number:,}" if number else "Start" for number in marked]
    thetas = list(working.thetas[marked])
    costs = list(working.costs[marked])
    if working.best is not None:
        labels.append("Optimum")
        thetas.append(working.best)
        costs.append(working.lowest_cost)
    yield from tables("After", labels, _columns(notation, notation.parameters, thetas) | {"J": notation.figures(costs)})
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
    elif working.batch_size:
        yield Prose(
            "Each batch pulls toward its own best fit, so further steps settle near the optimum, and not on it."
        )
    elif not working.momentum and (rises := np.flatnonzero(np.diff(working.costs) > 1e-9 * working.costs[0])).size:
        yield Prose(f"Step {rises[0] + 1:,} overshoots, and raises the cost. A smaller rate would lower it.")
    elif working.momentum or not working.loss.quadratic:
        yield Prose("The parameters have not reached the optimum yet.")
    else:
        yield Prose("Each further step would bring the parameters closer to the optimum.")
    if run.standardized:
        yield Prose("In the table's own units, the coefficients are now:")
        lines = notation.each([INTERCEPT, *working.model.plan.names], run.line.parameters)
        yield Table(["Term", "Coefficient"], lines)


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
                f"Step {step.number:,} overshoots: ${notation.parameters[j]}$ goes from ${old}$, past its best value "
                f"${best}$, to ${new}$, which is farther away than it was. The slope is steeper there, so the step "
                "back is longer still."
            )
            return


def r_squared(working: Working, notation: Notation) -> Iterator[Part]:
    problem = working.cost.problem
    quality = working.model.quality
    rows = working.rows
    total = problem.total_squares
    left = working.run.squares
    yield Heading("R²")
    if quality.centered:
        mean = notation.figure(problem.summary.moments.mean_with()[-1])
        yield Prose(
            f"The total sum of squares is what remains when every prediction is the mean, $ȳ = {mean}$. The residual "
            "sum of squares is what remains with the parameters as they are now."
        )
        chain = [f"{notation.sum}(y - ȳ)²", written_sum(rows, (f"({figure(y)} - {bracketed(mean)})²" for y in rows.y))]
    else:
        yield Prose("Without an intercept, $R²$ is uncentered: the total sum of squares is measured from zero.")
        chain = [f"{notation.sum}y²", written_sum(rows, (f"({figure(y)})²" for y in rows.y))]
    remaining = written_sum(rows, (f"({notation.figure(u)})²" for u in rows.x @ working.thetas[-1] - rows.y))
    residual = ["RSS", f"{notation.sum}({notation.model} - y)²", remaining, notation.figure(left)]
    yield Equations([["TSS", *chain, notation.figure(total)], residual])
    if quality.r_squared is None:
        yield Prose("$R²$ is undefined, since " + ("the residuals overflow." if total else "the target is constant."))
        return
    if quality.r_squared < 0:
        yield Prose(
            f"$R²$ is below zero, since the line predicts worse than {'the mean' if quality.centered else '0'}."
        )
    ratio = f"1 - {notation.figure(left)}/{notation.figure(total)}"
    yield Equations([["R²", "1 - RSS/TSS", ratio, notation.figure(quality.r_squared)]])
