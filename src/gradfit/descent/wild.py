"""Targets so wild that the other rows' digits drown in the target's mean and spread, such as a fill value of 1e20.

A robust loss pulls equally hard on every residual outside its band. So those targets can be drawn in, to where they
are still far outside it, without moving the optimum.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from gradfit.arrays import UNIT, Floats
from gradfit.descent.clipped import median_residual
from gradfit.descent.problem import Problem, Run
from gradfit.descent.row_loss import totals_over
from gradfit.descent.scaling import Line
from gradfit.passes.block import Block
from gradfit.passes.gradient import row_totals
from gradfit.passes.summary import Summary, summarize

_WILD = 1e5  # the root mean square of the residuals ÷ their median
_STILL_FAR = 1e3


def _around(line: Line) -> tuple[Floats, Floats]:
    return np.append(line.center, 0.0), np.concatenate([[line.level], line.slopes])


def _drawn_in(block: Block, line: Line, reach: float) -> Block:
    predictions = row_totals(block, *_around(line), target=0.0)[1]
    return replace(block, y=block.y.clip(predictions - reach, predictions + reach))


def _ordinary_range(block: Block, line: Line, reach: float) -> Floats:
    """The lowest of the targets that are within reach, and the highest with its sign turned."""
    ordinary = block.y[_drawn_in(block, line, reach).y == block.y]
    return np.array([ordinary.min(initial=np.inf), (-ordinary).min(initial=np.inf)])


def tamed(problem: Problem, run: Run) -> Problem | None:
    """The same robust problem with its wild targets drawn in, if it has any."""
    assert problem.rows is not None
    typical, unit = np.sqrt(run.squares / problem.summary.weight), problem.scaling.scale[-1]
    if typical < unit / 10:  # the spread is that of the fitted values
        return None
    median = median_residual(problem.rows, *_around(run.line), (0.0, typical / _WILD), accuracy=1.0)
    reach = _STILL_FAR * max(median, run.optimum.huber_delta or 0.0, 1e3 * UNIT * unit)
    if reach > typical * _STILL_FAR / _WILD:
        return None
    low, high = problem.rows.map(partial(_ordinary_range, line=run.line, reach=reach)).reduce(np.minimum) * [1, -1]
    if low == high and reach <= 1e-6 * (abs(low) or 1.0):  # most targets are one number, and the fit has found it
        return None
    rows = problem.rows.map(partial(_drawn_in, line=run.line, reach=reach))
    summary = rows.map(summarize).reduce(Summary.merge)
    return (
        replace(problem, rows=rows, summary=summary, whole=None) if 0 < summary.moments.spread[-1] < unit / 10 else None
    )


def restored(problem: Problem, tame: Problem, run: Run, cost: str) -> Run:
    """The run on the `tame` problem, with the costs and the squares of the true targets."""
    assert problem.rows is not None and tame.rows is not None
    delta, tau = run.optimum.huber_delta, problem.objective.quantile
    limits = (-tau, 1 - tau) if delta is None else (-delta, delta)
    true, drawn = (totals_over(rows, *_around(run.line), limits) for rows in (problem.rows, tame.rows))
    added = (true.kinked - drawn.kinked) / problem.summary.weight * problem.cost_factor(cost)
    history, optimum = replace(run.history, cost=run.history.cost + added), replace(run.optimum, squares=true.squares)
    return replace(run, history=history, squares=true.squares, optimum=optimum)
