"""Runs side by side, as a table."""

import math

from gradfit.messages import counted, plain
from gradfit.model.lessons import Trial, Trials
from gradfit.terms.expressions import name_of
from gradfit.views import html, text
from gradfit.views.printout import PrintedTable, cost_words, number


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


def _title(trials: Trials) -> str:
    model = trials.model
    columns = "standardized columns" if model.descent.standardized else "the columns as they are"
    return (
        f"{counted(len(trials.trials), 'run')} for {plain(name_of(model.plan.target))}, on {columns}: "
        f"{model.quality.rows_used:,} of {counted(model.quality.rows_read, 'row')} used"
    )


def _account(trials: Trials) -> list[str]:
    return [plain(note.message) for note in trials.model.notes]


def _table(trials: Trials) -> PrintedTable:
    limited = any(trial.run.stable_limit for trial in trials.trials)
    count = "Epochs" if trials.model.descent.batch_size else "Steps"
    header = ["Optimizer", "Rate", *["Stable limit"] * limited, "Outcome", count, "Final cost", "Distance"]
    return PrintedTable([*header, "Converged at"], [_row(trial, limited) for trial in trials.trials])


def _key(trials: Trials) -> list[str]:
    descent, cost = trials.model.descent, cost_words(trials.model)
    return [
        f"The lowest possible cost ({cost}) is {number(trials.lowest_cost, 8)}.",
        f"Distance is from the optimum, in standardized units. A run has converged when it is {descent.tolerance:g} "
        "or less.",
    ]


def as_text(trials: Trials) -> str:
    opening = "\n".join([_title(trials), *text.bullets(_account(trials))])
    return "\n\n".join([opening, text.table_text(_table(trials)), "\n".join(map(text.wrapped, _key(trials)))])


def as_html(trials: Trials) -> str:
    return (
        f'<div class="gradfit tex2jax_ignore mathjax_ignore"><p><strong>{html.text_html(_title(trials))}</strong></p>'
        f"{html.list_html(_account(trials))}{html.table_html(_table(trials))}"
        f"<p>{'<br>'.join(map(html.text_html, _key(trials)))}</p></div>"
    )
