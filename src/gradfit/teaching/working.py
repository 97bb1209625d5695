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
from gradfit.solvers.textbook_cost import TextbookCost
from gradfit.teaching.runs import Runner, outcome_of, subject_of
from gradfit.terms.plan import INTERCEPT

_ROWS_OF_A_LONG_TABLE = 5


class WorkedRows:
    """The `count` rows that a sum runs over, of which the first are `chosen`. Of many, only a few are kept."""

    def __init__(
        self, cost: TextbookCost, rows: Block, chosen: Indexes, count: int, weight: float, epoch: int | None = None
    ) -> None:
        chosen = chosen[: HEAD_ROWS if count <= HEAD_ROWS else _ROWS_OF_A_LONG_TABLE]
        block = rows.take(chosen)
        self.numbers: list[int] = (chosen + 1).tolist()  # from 1, among the rows used
        self.x = cost.design(block)  # a column for each parameter, as the descent sees them: standardized or not
        self.y = np.asarray(block.y, float)
        self.weights = block.weights
        self.count = count
        self.weight = weight  # what a mean over them is divided by
        self.epoch = epoch  # of a mini-batch
        # What turns their mean loss into their cost, and each parameter's λ in that cost.
        self.factor = cost.problem.cost_factor(cost.name, weight)
        self.ridge = cost.penalty.l2 * self.factor / cost.factor if cost.penalty else 0.0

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
        self.strength = working.l2 * rows.factor
        ridge = rows.ridge * self.theta
        self.total = doubled * (self.cost - float(ridge @ self.theta) / 2) * rows.weight / rows.factor
        self.sums = (self.gradient - ridge) * rows.weight / rows.factor  # Σ u, then Σ u xⱼ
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
    def __init__(self, runner: Runner, rows: Block, steps: int, rate: float | None) -> None:
        """`rows` are the table's first ones or, for mini-batches, all. Without a `rate`, it takes a round one."""
        cost = runner.cost
        options = runner.options
        self.runner = runner
        self.cost = cost
        self.loss = cost.loss
        self.l2 = float(cost.problem.objective.l2)
        self.momentum = options.momentum if options.optimizer == "momentum" else 0.0
        self.given_rate = rate
        self.rate = rate or runner.round_rate
        self.batch_size = min(options.batch_size or 0, len(rows))
        self.first = 0 if cost.movable[0] else 1  # a model without θ₀ begins at θ₁
        summary = cost.problem.summary
        self.rows = WorkedRows(cost, rows, np.arange(len(rows)), summary.rows, summary.weight)
        self.steps: list[WorkedStep] = []
        points: list[Point] = []
        rule = _BatchByBatch(self, rows) if self.batch_size else None
        at_the_rate = replace(options, steps=steps, learning_rate=self.rate)
        self.run = run_textbook(cost, at_the_rate, runner.given_start, points.append, math.inf, rule)
        for point in () if rule else points:
            self.steps.append(WorkedStep(self, self.rows, point))
        self.thetas = np.array([point.theta for point in points])  # at the start, and after each step
        self.start = self.thetas[0]
        self.costs = np.array([point.cost for point in points])  # there, over all the rows
        del self.steps[len(points) - 1 :]  # none is taken from the last point
        fit = runner.assessed(self.run)
        self.model = fit.model
        self.best = None if fit.optimum is None else cost.theta(fit.optimum)
        self.lowest_cost = fit.lowest_cost

    def setting(self) -> dict[str, Any]:
        """What an exercise gives."""
        return subject_of(self.model) | {
            "parameter_names": [INTERCEPT, *self.model.plan.names][self.first :],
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
            "coefficients": dict(zip(self.model.plan.names, self.run.line.slopes, strict=True)),
            **(squares if squared else {}),
            "r_squared": self.model.quality.r_squared,
        }


class _BatchByBatch(Struct):
    """A rule whose every step is worked on the next batch."""

    working: Working
    rows: Block

    def start(self, point: Point) -> Iterator[MiniBatch]:
        return batches_of(self.working.cost, self.rows, self.working.batch_size, self.working.runner.options)

    def step(self, objective: Objective, point: Point, batches: Iterator[MiniBatch]) -> tuple[Point, Any]:
        working = self.working
        batch = next(batches)
        rows = WorkedRows(working.cost, self.rows, batch.rows, len(batch.rows), batch.weight, batch.epoch)
        theta = point.theta
        unpenalized = batch.objective.at(theta)
        ridge = rows.ridge * theta
        on_the_batch = Point(theta, unpenalized.cost + float(ridge @ theta) / 2, unpenalized.gradient + ridge)
        working.steps.append(step := WorkedStep(working, rows, on_the_batch))
        return objective.at(step.updated), batches
