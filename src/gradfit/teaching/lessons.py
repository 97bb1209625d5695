"""What a lesson shows, as plain data: steps recorded from the loop, and runs side by side."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, finite
from gradfit.model.model import Model
from gradfit.solvers.solution import Run
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import INTERCEPT


class WorkedRows(Struct, frozen=True):
    """The rows that a sum runs over. Of many, only the first are here."""

    numbers: list[int]  # from 1, among the rows used
    x: Floats  # their terms as the descent sees them, standardized or not
    y: Floats
    weights: Floats | None
    count: int  # of them all
    weight: float  # what a mean over them is divided by

    @property
    def abridged(self) -> bool:
        return len(self.numbers) < self.count


class Batching(Struct, frozen=True):
    size: int
    shuffled: bool


class WorkedStep(Struct, frozen=True):
    """Vectors of parameters always have a first entry for θ₀. Sums are weighted, and run over all of `rows`."""

    number: int
    epoch: int | None  # of a step on a mini-batch
    rows: WorkedRows
    theta: Floats
    predictions: Floats  # of the rows that are shown
    residuals: Floats
    squares: float  # Σ u²
    cost: float
    sums: Floats  # Σ u, then Σ u xⱼ
    gradient: Floats
    step_sizes: Floats
    updated: Floats


class Working(Struct, frozen=True):
    """A run of plain gradient descent, with all that it takes to follow it by hand."""

    model: Model
    run: Run
    rows: WorkedRows
    batches: Batching | None
    spread: str
    origin: Floats
    units: Floats
    first: int  # the first parameter: 0, or 1 in a model without θ₀
    rate: float
    rate_given: bool
    start: Floats
    best: Floats  # θ at the optimum
    lowest_cost: float
    steps: list[WorkedStep]
    costs: Floats  # over all the rows, at the start and after each step
    last_residuals: Floats  # after the last step
    target_mean: float
    total_squares: float

    @property
    def parameters(self) -> range:
        return range(self.first, len(self.start))

    @np.errstate(over="ignore")
    def to_dict(self) -> dict[str, Any]:
        model, used = self.model, slice(self.first, None)
        steps = [
            {
                "step": step.number,
                **({} if step.epoch is None else {"epoch": step.epoch, "first_rows": step.rows.numbers}),
                "parameters": _numbers(step.theta[used]),
                "predictions": _numbers(step.predictions),
                "residuals": _numbers(step.residuals),
                "squared_residuals": _numbers(step.residuals**2),
                "sum_of_squares": finite(step.squares),
                "cost": finite(step.cost),
                "gradient": _numbers(step.gradient[used]),
                "step_sizes": _numbers(step.step_sizes[used]),
                "updated": _numbers(step.updated[used]),
            }
            for step in self.steps
        ]
        weights = None if self.rows.weights is None else self.rows.weights.tolist()
        return {
            **_subject(model),
            "parameter_names": [INTERCEPT, *model.plan.names][used],
            "first_rows": {"x": self.rows.x.tolist(), "y": self.rows.y.tolist(), "weights": weights},
            "start": _numbers(self.start[used]),
            "steps": steps,
            **_outcome(self.run),
            "intercept": finite(self.run.line.intercept),
            "coefficients": dict(zip(model.plan.names, _numbers(self.run.line.slopes), strict=True)),
            "total_sum_of_squares": finite(self.total_squares),
            "residual_sum_of_squares": finite(self.run.squares),
            "r_squared": model.quality.r_squared,
        }


class Trial(NamedTuple):
    run: Run
    converged_at: int | None  # the first step within the tolerance, in a run that converged


class Trials(Struct, frozen=True):
    """Runs on one table, toward one optimum."""

    model: Model  # of the first run: it says what they have in common
    lowest_cost: float
    trials: list[Trial]

    def to_dict(self) -> dict[str, Any]:
        runs = [
            {"steps": trial.run.steps, **_outcome(trial.run), "converged_at": trial.converged_at}
            for trial in self.trials
        ]
        return {**_subject(self.model), "lowest_cost": finite(self.lowest_cost), "runs": runs}


def _numbers(values: Floats) -> list[float | None]:
    return [finite(value) for value in values.tolist()]


def _subject(model: Model) -> dict[str, Any]:
    return {
        "target": name_of(model.plan.target),
        "rows_read": model.quality.rows_read,
        "rows_used": model.quality.rows_used,
        "cost_name": model.descent.cost_name,
        "notes": [{"code": note.code, "message": note.message} for note in model.notes],
    }


def _outcome(run: Run) -> dict[str, Any]:
    return {
        "optimizer": run.optimizer,
        "learning_rate": finite(run.learning_rate),
        "stable_limit": finite(run.stable_limit),
        "standardized": run.standardized,
        "status": run.status,
        "failure": run.failure,
        "cost": finite(run.cost),
        "error_bound": finite(run.error),
    }
