"""Running the loop for a lesson, and keeping what it passes through."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gradfit.arrays import Floats, Indexes
from gradfit.descent import rules
from gradfit.descent.loop import Objective, Point, Reason, descend
from gradfit.messages import counted, option
from gradfit.passes.block import Block
from gradfit.passes.sample import HEAD_ROWS
from gradfit.records import replace
from gradfit.solvers.batches import batches_of
from gradfit.solvers.inputs import start_for
from gradfit.solvers.solution import Run
from gradfit.solvers.textbook import STILL_RISING
from gradfit.teaching.lessons import Batching, WorkedRows, WorkedStep, Working
from gradfit.teaching.runs import Runner
from gradfit.terms.plan import Plan

MOST_STEPS = 5000
_ROWS_OF_A_LONG_TABLE = 5
_Taken = tuple[int | None, WorkedRows, Point]  # a step's epoch and rows, with the cost and the gradient over them


@np.errstate(all="ignore")
def work(runner: Runner, plan: Plan, rows: Block) -> Working:
    """Take `options.steps` steps of gd or momentum. `rows` are the first ones or, for mini-batches, all."""
    cost = runner.cost
    options = runner.options
    problem = runner.cost.problem
    rate = options.learning_rate or runner.round_rate
    momentum = options.momentum if options.optimizer == "momentum" else 0.0
    table = _shown(runner, rows, np.arange(len(rows)), problem.summary.rows, problem.summary.weight)
    taken: list[_Taken] = []
    if options.batch_size is None:
        points: list[Point] = []
        run = runner.run(options.optimizer, rate, points.append, overshoot=math.inf)
        taken += [(None, table, point) for point in points[:-1]]
    else:
        run, points = _on_batches(runner, _BatchByBatch(runner, rows, rate, momentum, taken))
    given = start_for(problem, options)
    return Working(
        model=runner.model(run, plan),
        run=run,
        rows=table,
        loss=cost.loss,
        cost_name=options.cost,
        l2=float(problem.objective.l2),
        penalized=[] if cost.penalty is None else np.flatnonzero(cost.penalty.l2).tolist(),
        momentum=momentum,
        batches=None if options.batch_size is None else Batching(min(options.batch_size, len(rows)), options.shuffle),
        spread=options.spread,
        origin=cost.origin[:-1],
        units=cost.units[1:],
        first=0 if cost.movable[0] else 1,
        rate=rate,
        rate_given=options.learning_rate is not None,
        start=points[0].theta,
        start_as_given=None if given is None else (given, cost.parameters(given)),
        best=None if cost.optimum.separation else runner.theta(runner.optimum),
        lowest_cost=runner.lowest_cost,
        steps=list(_steps(runner, rate, momentum, taken, points[1:])),
        costs=np.array([point.cost for point in points]),
        last_residuals=points[-1].theta[0] + table.x @ points[-1].theta[1:] - table.y,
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


def _ridge(runner: Runner, rows: WorkedRows) -> Floats:
    """Each parameter's λ, in the cost of these rows."""
    cost = runner.cost
    if cost.penalty is None:
        return np.zeros(cost.problem.size)
    return cost.penalty.l2 * cost.problem.cost_factor(cost.name, rows.weight) / cost.factor


def _steps(
    runner: Runner, rate: float, momentum: float, taken: list[_Taken], after: Iterable[Point]
) -> Iterator[WorkedStep]:
    loss = runner.cost.loss
    velocity = np.zeros(runner.cost.problem.size)
    doubled = 2 if loss.quadratic else 1  # a lesson adds up u², which is twice the loss
    for number, ((epoch, rows, at), updated) in enumerate(zip(taken, after, strict=False), 1):
        factor = runner.cost.problem.cost_factor(runner.options.cost, rows.weight)
        ridge = _ridge(runner, rows) * at.theta
        linear = at.theta[0] + rows.x @ at.theta[1:]
        before = velocity
        _, velocity = rules.momentum(at.theta, at.gradient, before, rate, momentum)
        yield WorkedStep(
            number=number,
            epoch=epoch,
            rows=rows,
            theta=at.theta,
            linear=linear,
            predictions=loss.mean(linear),
            residuals=loss.derivative(linear, rows.y),
            row_costs=doubled * loss.value(linear, rows.y),
            total=doubled * (at.cost - float(ridge @ at.theta) / 2) * rows.weight / factor,
            strength=float(runner.cost.problem.objective.l2) * factor,
            cost=at.cost,
            sums=(at.gradient - ridge) * rows.weight / factor,
            gradient=at.gradient,
            velocity_before=before,
            velocity=velocity,
            step_sizes=rate * velocity,
            updated=updated.theta,
        )


class _BatchByBatch:
    """A rule whose every step follows the gradient of the next batch, and adds it to `taken`."""

    def __init__(self, runner: Runner, rows: Block, rate: float, momentum: float, taken: list[_Taken]) -> None:
        self._runner = runner
        self._rows = rows
        self._batches = batches_of(runner.cost, rows, runner.options.batch_size or 1, runner.options)
        self._momentum = momentum
        self._taken = taken
        self.rate = rate

    def start(self, point: Point) -> Floats:
        return np.zeros_like(point.theta)

    def step(self, objective: Objective, point: Point, velocity: Floats) -> tuple[Point, Floats]:
        batch = next(self._batches)
        rows = _shown(self._runner, self._rows, batch.rows, len(batch.rows), batch.weight)
        at = batch.objective.at(point.theta)
        ridge = _ridge(self._runner, rows) * point.theta
        at = Point(at.theta, at.cost + float(ridge @ at.theta) / 2, at.gradient + ridge)
        self._taken.append((batch.epoch, rows, at))
        theta, velocity = rules.momentum(at.theta, at.gradient, velocity, self.rate, self._momentum)
        return objective.at(theta), velocity


def _on_batches(runner: Runner, rule: _BatchByBatch) -> tuple[Run, list[Point]]:
    cost = runner.cost
    points = [cost.at(runner.start)]
    end = descend(cost.objective, rule, points[0], runner.options.steps or 0, record=points.append)
    run = runner.judged(end.point.theta, rule.rate)
    if end.reason == Reason.DIVERGED or run.cost > STILL_RISING * max(points[0].cost, cost.at(0 * runner.start).cost):
        failure = (
            f"Diverged: the cost rose from {points[0].cost:.4g} to {run.cost:.4g} in {counted(end.steps, 'step')}.\n"
            f"The learning rate {rule.rate:g} is too large for these batches.\n"
            f"Use a smaller rate, or leave out {option('learning_rate')}."
        )
        run = replace(run, diverged=True, failure=failure)
    return run, points
