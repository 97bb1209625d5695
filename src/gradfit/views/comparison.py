"""Runs side by side, as a table."""

from gradfit.messages import counted, plain
from gradfit.model.lessons import Trial, Trials
from gradfit.terms.expressions import name_of
from gradfit.views import html, text
from gradfit.views.sheet import Sheet, Table, number


def _row(trial: Trial, with_limit: bool) -> list[str]:
    run = trial.run
    return [
        run.optimizer,
        number(run.learning_rate, 4),
        *[number(run.stable_limit, 4)] * with_limit,
        run.status,
        f"{run.steps:,}",
        number(run.cost, 8),
        number(run.error, 2),
        "-" if trial.converged_at is None else f"{trial.converged_at:,}",
    ]


def _sheet(trials: Trials) -> Sheet:
    model, descent = trials.model, trials.model.descent
    limited = any(trial.run.stable_limit for trial in trials.trials)
    count = "Epochs" if descent.batch_size else "Steps"
    header = ["Optimizer", "Rate", *["Stable limit"] * limited, "Outcome", count, "Final cost", "Distance"]
    columns = "standardized columns" if descent.standardized else "the columns as they are"
    cost = descent.cost_name if model.objective.loss == "squared" else "Huber's loss"
    return Sheet(
        f"{counted(len(trials.trials), 'run')} for {plain(name_of(model.plan.target))}, on {columns}: "
        f"{model.quality.rows_used:,} of {counted(model.quality.rows_read, 'row')} used",
        [plain(note.message) for note in model.notes],
        Table([*header, "Converged at"], [_row(trial, limited) for trial in trials.trials]),
        [
            f"The lowest possible cost ({cost}{', penalized' * model.objective.penalized}) is "
            f"{number(trials.lowest_cost, 8)}.",
            "Distance is from the optimum, in standardized units. "
            f"A run has converged when it is {descent.tolerance:g} or less.",
        ],
        [],
        [],
    )


def as_text(trials: Trials) -> str:
    sheet = _sheet(trials)
    opening = "\n".join([sheet.title, *text.bullets(sheet.account)])
    return "\n\n".join([opening, text.table_text(sheet.coefficients), "\n".join(map(text.wrapped, sheet.figures))])


def as_html(trials: Trials) -> str:
    sheet = _sheet(trials)
    return (
        f'<div class="gradfit tex2jax_ignore mathjax_ignore"><p><strong>{html._text(sheet.title)}</strong></p>'
        f"{html._list(sheet.account)}{html.table_html(sheet.coefficients)}"
        f"<p>{'<br>'.join(map(html._text, sheet.figures))}</p></div>"
    )
