"""Runs side by side, as a table."""

import math

from gradfit.messages import counted
from gradfit.model.lessons import Trial, Trials
from gradfit.terms.expressions import name_of
from gradfit.views.layout.document import Document, Lines, Notes, Table
from gradfit.views.numbers import number
from gradfit.views.printout import cost_words, rows_words


def _row(trial: Trial, with_limit: bool) -> list[str]:
    run = trial.run
    return [
        run.optimizer,
        number(run.learning_rate, 4),
        *[number(run.stable_limit, 4)] * with_limit,
        run.status,
        f"{run.steps:,}",
        number(run.cost, 8),
        f"{run.error:.2g}" if math.isfinite(run.error) else "-",
        "-" if trial.converged_at is None else f"{trial.converged_at:,}",
    ]


def comparison_document(trials: Trials) -> Document:
    model = trials.model
    columns = "standardized columns" if model.descent.standardized else "the columns as they are"
    title = f"{counted(len(trials.trials), 'run')} for {name_of(model.plan.target)}, on {columns}: {rows_words(model)}"
    limited = any(trial.run.stable_limit for trial in trials.trials)
    count = "Epochs" if model.descent.batch_size else "Steps"
    header = ["Optimizer", "Rate", *["Stable limit"] * limited, "Outcome", count, "Final cost", "Distance"]
    key = [
        f"The lowest possible cost ({cost_words(model)}) is {number(trials.lowest_cost, 8)}.",
        "Distance is from the optimum, in standardized units. A run has converged when it is "
        f"{model.descent.tolerance:g} or less.",
    ]
    return [
        Notes([note.message for note in model.notes], title),
        Table([*header, "Converged at"], [_row(trial, limited) for trial in trials.trials]),
        Lines(key),
    ]
