"""What a lesson shows, as plain data: steps recorded from the loop, and runs side by side."""

from typing import Any, NamedTuple

from msgspec import Struct

from gradfit.arrays import Floats, finite
from gradfit.descent.losses import Loss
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
    linear: Floats  # of the rows that are shown, as the next three are
    predictions: Floats
    residuals: Floats
    row_costs: Floats  # u², or a likelihood's loss
    total: float  # of those
    strength: float  # λ
    cost: float
    sums: Floats  # Σ u, then Σ u xⱼ
    gradient: Floats
    velocity_before: Floats
    velocity: Floats  # without momentum, the gradient
    step_sizes: Floats
    updated: Floats


class Working(Struct, frozen=True):
    """A run of gradient descent, with all that it takes to follow it by hand."""

    model: Model
    run: Run
    rows: WorkedRows
    loss: Loss
    cost_name: str
    l2: float
    penalized: list[int]  # the parameters that it applies to
    momentum: float
    batches: Batching | None
    spread: str
    origin: Floats
    units: Floats
    first: int  # the first parameter: 0, or 1 in a model without θ₀
    rate: float
    rate_given: bool
    start: Floats
    start_as_given: tuple[Floats, Floats] | None  # in the table's units; and the start that would make θ those numbers
    best: Floats | None  # θ at the optimum, if there is one
    lowest_cost: float
    steps: list[WorkedStep]
    costs: Floats  # over all the rows, at the start and after each step
    last_residuals: Floats  # after the last step
    target_mean: float
    total_squares: float

    @property
    def parameters(self) -> range:
        return range(self.first, len(self.start))

    def setting(self) -> dict[str, Any]:
        """What an exercise gives."""
        used = slice(self.first, None)
        weights = None if self.rows.weights is None else self.rows.weights.tolist()
        return {
            **_subject(self.model),
            "parameter_names": [INTERCEPT, *self.model.plan.names][used],
            "first_rows": {"x": self.rows.x.tolist(), "y": self.rows.y.tolist(), "weights": weights},
            "start": _numbers(self.start[used]),
            "learning_rate": self.rate,
        }

    def to_dict(self) -> dict[str, Any]:
        model = self.model
        used = slice(self.first, None)
        squared = self.loss.quadratic
        steps = [
            {
                "step": step.number,
                **({} if step.epoch is None else {"epoch": step.epoch, "first_rows": step.rows.numbers}),
                "parameters": _numbers(step.theta[used]),
                "predictions": _numbers(step.predictions),
                "residuals": _numbers(step.residuals),
                "squared_residuals" if squared else "losses": _numbers(step.row_costs),
                "sum_of_squares" if squared else "sum_of_losses": finite(step.total),
                "cost": finite(step.cost),
                "gradient": _numbers(step.gradient[used]),
                **({"velocity": _numbers(step.velocity[used])} if self.momentum else {}),
                "step_sizes": _numbers(step.step_sizes[used]),
                "updated": _numbers(step.updated[used]),
            }
            for step in self.steps
        ]
        squares = {
            "total_sum_of_squares": finite(self.total_squares),
            "residual_sum_of_squares": finite(self.run.squares),
        }
        return {
            **self.setting(),
            "steps": steps,
            **_outcome(self.run),
            "intercept": finite(self.run.line.intercept),
            "coefficients": dict(zip(model.plan.names, _numbers(self.run.line.slopes), strict=True)),
            **(squares if squared else {}),
            "r_squared": model.quality.r_squared,
        }


class Trial(NamedTuple):
    run: Run
    converged_at: int | None  # the step from which it stays within the tolerance, in a run that converged


class Trials(Struct, frozen=True):
    """Runs on one table, toward one optimum."""

    model: Model  # of the first run: it says what they have in common
    lowest_cost: float
    trials: list[Trial]

    @property
    def has_optimum(self) -> bool:
        return self.trials[0].run.optimum.separation is None

    def to_dict(self) -> dict[str, Any]:
        runs = [
            {"steps": trial.run.steps, **_outcome(trial.run), "converged_at": trial.converged_at}
            for trial in self.trials
        ]
        lowest = finite(self.lowest_cost) if self.has_optimum else None
        return {**_subject(self.model), "lowest_cost": lowest, "runs": runs}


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
