"""Running the loop for a lesson, and keeping what it passes through."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes
from gradfit.descent import rules
from gradfit.descent.loop import Objective, Point
from gradfit.passes.block import Block
from gradfit.passes.sample import HEAD_ROWS
from gradfit.records import replace
from gradfit.solvers.batches import MiniBatch, batches_of
from gradfit.solvers.textbook import run_textbook
from gradfit.teaching.runs import Runner, outcome_of, subject_of
from gradfit.terms.plan import INTERCEPT, Plan

_ROWS_OF_A_LONG_TABLE = 5


class WorkedRows(Struct, frozen=True):
    """The rows that a sum runs over. Of many, only the first are here."""

    numbers: list[int]  # from 1, among the rows used
    x: Floats  # a column for each parameter, as the descent sees them: standardized or not
    y: Floats
    weights: Floats | None
    count: int  # of them all
    weight: float  # what a mean over them is divided by
    epoch: int | None  # of a mini-batch

    @property
    def abridged(self) -> bool:
        return len(self.numbers) < self.count


class WorkedStep:
    """The next step of `working`, from a point with the cost and the gradient over `rows`.

    Vectors of parameters always have a first entry for θ₀. Sums are weighted, and run over all the rows.
    """

    def __init__(self, working: "Working", rows: WorkedRows, point: Point) -> None:
        loss = working.loss
        self.number = len(working.steps) + 1
        self.rows = rows
        self.theta = point.theta
        self.cost = point.cost
        self.gradient = point.gradient
        self.linear = rows.x @ self.theta
        self.predictions = loss.mean(self.linear)
        self.residuals = loss.derivative(self.linear, rows.y)
        doubled = 2 if loss.quadratic else 1  # a lesson adds up u², which is twice the loss
        self.row_costs = doubled * loss.value(self.linear, rows.y)
        factor = working.factor(rows)
        self.strength = working.l2 * factor
        ridge = working.ridge(rows) * self.theta
        self.total = doubled * (self.cost - float(ridge @ self.theta) / 2) * rows.weight / factor
        self.sums = (self.gradient - ridge) * rows.weight / factor  # Σ u, then Σ u xⱼ
        self.velocity: Floats
        self.updated: Floats
        self.velocity_before = working.steps[-1].velocity if working.steps else np.zeros_like(self.theta)
        self.updated, self.velocity = rules.momentum(
            self.theta, self.gradient, self.velocity_before, working.rate, working.momentum
        )
        self.step_sizes = working.rate * self.velocity


class Working:
    """A run of gd or momentum, with all that it takes to follow it by hand."""

    @np.errstate(all="ignore")
    def __init__(self, runner: Runner, plan: Plan, rows: Block) -> None:
        """`rows` are the table's first ones or, for mini-batches, all."""
        self.runner = runner
        self.plan = plan
        self.cost = cost = runner.cost
        self.options = options = runner.options
        self.loss = cost.loss
        self.l2 = float(cost.problem.objective.l2)
        self.penalized = np.flatnonzero(cost.penalty.l2).tolist() if cost.penalty else []
        self.momentum = options.momentum if options.optimizer == "momentum" else 0.0
        self.rate = options.learning_rate or runner.round_rate
        self.batch_size = min(options.batch_size or 0, len(rows))
        self.first = 0 if cost.movable[0] else 1  # a model without θ₀ begins at θ₁
        self.best = None if cost.optimum.separation else cost.theta(runner.optimum)
        summary = cost.problem.summary
        self.rows = self._shown(rows, np.arange(len(rows)), summary.rows, summary.weight)
        self.steps: list[WorkedStep] = []
        points: list[Point] = []
        rule = _BatchByBatch(self, rows) if self.batch_size else None
        at_the_rate = replace(options, learning_rate=self.rate)
        self.run = run_textbook(cost, at_the_rate, runner.given_start, points.append, math.inf, rule)
        for point in () if rule else points:
            self.steps.append(WorkedStep(self, self.rows, point))
        self.thetas = np.array([point.theta for point in points])  # at the start, and after each step
        self.start = self.thetas[0]
        self.costs = np.array([point.cost for point in points])  # there, over all the rows
        del self.steps[len(points) - 1 :]  # none is taken from the last point
        self.model = runner.model(self.run, plan)

    def factor(self, rows: WorkedRows) -> float:
        return self.cost.problem.cost_factor(self.cost.name, rows.weight)

    def ridge(self, rows: WorkedRows) -> Floats | float:
        """Each parameter's λ, in the cost of these rows."""
        return self.cost.penalty.l2 * self.factor(rows) / self.cost.factor if self.cost.penalty else 0.0

    def _shown(self, rows: Block, chosen: Indexes, count: int, weight: float, epoch: int | None = None) -> WorkedRows:
        """`chosen` are the first of `count` rows."""
        chosen = chosen[: HEAD_ROWS if count <= HEAD_ROWS else _ROWS_OF_A_LONG_TABLE]
        block = rows.take(chosen)
        y = np.asarray(block.y, float)
        return WorkedRows((chosen + 1).tolist(), self.cost.design(block), y, block.weights, count, weight, epoch)

    def take(self, rows: Block, batch: MiniBatch, theta: Floats) -> Floats:
        """Work a step on one batch of the rows, and return where it leads."""
        shown = self._shown(rows, batch.rows, len(batch.rows), batch.weight, batch.epoch)
        point = batch.objective.at(theta)
        ridge = self.ridge(shown) * theta
        point = Point(theta, point.cost + float(ridge @ theta) / 2, point.gradient + ridge)
        self.steps.append(WorkedStep(self, shown, point))
        return self.steps[-1].updated

    def setting(self) -> dict[str, Any]:
        """What an exercise gives."""
        return subject_of(self.model) | {
            "parameter_names": [INTERCEPT, *self.plan.names][self.first :],
            "first_rows": {"x": self.rows.x[:, 1:], "y": self.rows.y, "weights": self.rows.weights},
            "start": self.start[self.first :],
            "learning_rate": self.rate,
        }

    def results(self) -> dict[str, Any]:
        used = slice(self.first, None)
        squared = self.loss.quadratic
        steps = [
            {
                "step": step.number,
                **({"epoch": step.rows.epoch, "first_rows": step.rows.numbers} if self.batch_size else {}),
                "parameters": step.theta[used],
                "predictions": step.predictions,
                "residuals": step.residuals,
                "squared_residuals" if squared else "losses": step.row_costs,
                "sum_of_squares" if squared else "sum_of_losses": step.total,
                "cost": step.cost,
                "gradient": step.gradient[used],
                **({"velocity": step.velocity[used]} if self.momentum else {}),
                "step_sizes": step.step_sizes[used],
                "updated": step.updated[used],
            }
            for step in self.steps
        ]
        squares = {"total_sum_of_squares": self.cost.problem.total_squares, "residual_sum_of_squares": self.run.squares}
        return {
            "steps": steps,
            **outcome_of(self.run),
            "intercept": self.run.line.intercept,
            "coefficients": dict(zip(self.plan.names, self.run.line.slopes, strict=True)),
            **(squares if squared else {}),
            "r_squared": self.model.quality.r_squared,
        }


class _BatchByBatch(Struct):
    """A rule whose every step is worked on the next batch."""

    working: Working
    rows: Block

    def start(self, point: Point) -> Iterator[MiniBatch]:
        return batches_of(self.working.cost, self.rows, self.working.batch_size, self.working.options)

    def step(self, objective: Objective, point: Point, batches: Iterator[MiniBatch]) -> tuple[Point, Any]:
        return objective.at(self.working.take(self.rows, next(batches), point.theta)), batches
