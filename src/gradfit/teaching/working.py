"""Running the loop for a lesson, and keeping what it passes through."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from gradfit.arrays import Indexes
from gradfit.descent.loop import Objective, Point, Reason, descend
from gradfit.descent.rules import gd
from gradfit.messages import counted, option
from gradfit.passes.block import Block
from gradfit.passes.sample import HEAD_ROWS
from gradfit.records import replace
from gradfit.solvers.batches import MiniBatch, batches_of
from gradfit.solvers.solution import Run
from gradfit.solvers.textbook import STILL_RISING
from gradfit.teaching.lessons import Batching, WorkedRows, WorkedStep, Working
from gradfit.teaching.runs import Runner
from gradfit.terms.plan import Plan

MOST_STEPS = 5000
_ROWS_OF_A_LONG_TABLE = 5


def work(runner: Runner, plan: Plan, rows: Block) -> Working:
    """Take `options.steps` steps of gradient descent. `rows` are the first ones or, for mini-batches, all."""
    cost, options, problem = runner.cost, runner.options, runner.cost.problem
    rate = options.learning_rate or runner.round_rate
    table = _shown(runner, rows, np.arange(len(rows)), problem.summary.rows, problem.summary.weight)
    with np.errstate(over="ignore", invalid="ignore"):
        if options.batch_size is None:
            run, points, steps = _on_all_rows(runner, rate, table)
        else:
            run, points, steps = _on_batches(runner, rate, rows, options.batch_size)
        last_residuals = points[-1].theta[0] + table.x @ points[-1].theta[1:] - table.y
    return Working(
        model=runner.model(run, plan),
        run=run,
        rows=table,
        batches=None if options.batch_size is None else Batching(min(options.batch_size, len(rows)), options.shuffle),
        spread=options.spread,
        origin=cost.origin[:-1],
        units=cost.units[1:],
        first=0 if cost.movable[0] else 1,
        rate=rate,
        rate_given=options.learning_rate is not None,
        start=points[0].theta,
        best=runner.theta(runner.optimum),
        lowest_cost=runner.lowest_cost,
        steps=steps,
        costs=np.array([point.cost for point in points]),
        last_residuals=last_residuals,
        target_mean=float(problem.summary.moments.mean_with()[-1]),
        total_squares=problem.total_squares,
    )


def _shown(runner: Runner, rows: Block, chosen: Indexes, count: int, weight: float) -> WorkedRows:
    """`chosen` are the first of `count` rows."""
    block = rows.take(chosen[: HEAD_ROWS if count <= HEAD_ROWS else _ROWS_OF_A_LONG_TABLE])
    numbers = (chosen[: len(block)] + 1).tolist()
    return WorkedRows(
        numbers, runner.cost.design(block)[:, 1:], np.asarray(block.y, float), block.weights, count, weight
    )


def _step(
    runner: Runner, rate: float, number: int, epoch: int | None, rows: WorkedRows, at: Point, after: Point
) -> WorkedStep:
    """`at` has the cost and the gradient over these rows."""
    share = runner.cost.problem.cost_factor(runner.options.cost, rows.weight) / rows.weight
    predictions = at.theta[0] + rows.x @ at.theta[1:]
    return WorkedStep(
        number=number,
        epoch=epoch,
        rows=rows,
        theta=at.theta,
        predictions=predictions,
        residuals=predictions - rows.y,
        squares=2 * at.cost / share,
        cost=at.cost,
        sums=at.gradient / share,
        gradient=at.gradient,
        step_sizes=rate * at.gradient,
        updated=after.theta,
    )


def _on_all_rows(runner: Runner, rate: float, table: WorkedRows) -> tuple[Run, list[Point], list[WorkedStep]]:
    points: list[Point] = []
    run = runner.run("gd", rate, points.append, overshoot=math.inf)
    steps = [_step(runner, rate, n, None, table, points[n - 1], points[n]) for n in range(1, len(points))]
    return run, points, steps


_Taken = tuple[MiniBatch, Point]  # a batch, with its cost and gradient


class _BatchByBatch(Struct, frozen=True):
    """A rule whose every step follows the gradient of the next batch. Its state is the list of those."""

    batches: Iterator[MiniBatch]
    rate: float

    def start(self, point: Point) -> list[_Taken]:
        return []

    def step(self, objective: Objective, point: Point, state: list[_Taken]) -> tuple[Point, list[_Taken]]:
        on_batch = (batch := next(self.batches)).objective.at(point.theta)
        state.append((batch, on_batch))
        return objective.at(gd(point.theta, on_batch.gradient, self.rate)), state


def _on_batches(runner: Runner, rate: float, rows: Block, size: int) -> tuple[Run, list[Point], list[WorkedStep]]:
    cost, options = runner.cost, runner.options
    points, rule = [cost.at(runner.start)], _BatchByBatch(batches_of(cost, rows, size, options), rate)
    end = descend(cost.objective, rule, points[0], options.steps or 0, record=points.append)
    steps = [
        _step(runner, rate, n, batch.epoch, _shown(runner, rows, batch.rows, len(batch.rows), batch.weight), at, after)
        for n, ((batch, at), after) in enumerate(zip(end.state, points[1:], strict=False), 1)
    ]
    run = runner.judged(end.point.theta, rate)
    if end.reason == Reason.DIVERGED or run.cost > STILL_RISING * max(points[0].cost, cost.at(0 * runner.start).cost):
        failure = (
            f"Diverged: the cost rose from {points[0].cost:.4g} to {run.cost:.4g} in {counted(end.steps, 'step')}.\n"
            f"The learning rate {rate:g} is too large for these batches.\n"
            f"Use a smaller rate, or leave out {option('learning_rate')}."
        )
        run = replace(run, diverged=True, failure=failure)
    return run, points, steps
