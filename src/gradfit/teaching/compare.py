"""`compare`: several learning rates or optimizers, side by side."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from numpy.typing import ArrayLike

from gradfit.descent.losses import Quantile
from gradfit.errors import InputError
from gradfit.files import PathLike
from gradfit.messages import counted, option, warn
from gradfit.options import OPTIMIZERS, Options, names_in, read_value, values
from gradfit.options.conflicts import check_conflicts, refuse
from gradfit.options.keywords import CompareKeywords
from gradfit.records import replace
from gradfit.solvers.inputs import with_own_intercept
from gradfit.solvers.solve import descending
from gradfit.sources.opening import open_source
from gradfit.sources.source import Source
from gradfit.teaching.lessons import Trial, Trials
from gradfit.teaching.rows import checked_problem
from gradfit.teaching.runs import Runner, with_account
from gradfit.terms.expressions import name_of
from gradfit.views.layout.document import Document, Lines, Notes, Table
from gradfit.views.layout.shown import Shown
from gradfit.views.numbers import number
from gradfit.views.pictures import check_plot, write_plot
from gradfit.views.printout import cost_words, rows_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMPARE_OPTIONS = tuple(
    name
    for name in names_in("model", "descent", "objective", "reading", "machines")
    if name not in ("optimizer", "learning_rate", "quantile")
)
MOST_RUNS = 36
_STEPS = 1000
_SHARES_OF_THE_LIMIT = (0.001, 0.01, 0.1, 0.5, 0.95, 1.1)


class Comparison(Shown):
    """Runs side by side. Print it for their table."""

    def __init__(self, trials: Trials, inputs: tuple[Path, ...]) -> None:
        self.trials = trials
        self._inputs = inputs

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The cost curves. With a path that ends in .png, .svg or .pdf, they are also written there."""
        from gradfit.views.plots.curves import cost_curves

        check_plot(path, self._inputs)
        runs = [trial.run for trial in self.trials.trials]
        return write_plot(cost_curves(self.trials.model, runs, self.trials.lowest_cost), path)

    def to_dict(self) -> dict[str, Any]:
        """The object that `gradfit compare --json` prints."""
        return self.trials.to_dict()

    def _document(self) -> Document:
        return _table_of(self.trials)


def compare(
    data: Any,
    y: Any = None,
    learning_rates: ArrayLike | None = None,
    optimizers: str | Iterable[str] | None = None,
    **options: Unpack[CompareKeywords],
) -> Comparison:
    """Run every optimizer at every learning rate. A run that diverges is a row of the table, and raises nothing.

    Args:
        data: As for `fit`.
        y: The target, one number for each row.
        learning_rates: A list of rates. Without it, each of `optimizers` derives its own from the data; without
            either, gradient descent runs at six rates from far below its stable limit to just above.
        optimizers: A list of names. Default: gd.
        **options: Those of `fit`, but none for evaluation. `steps` is 1,000 unless given.

    >>> [run["status"] for run in compare([1, 2, 4], [2, 4, 7], [0.001, 0.2, 1]).to_dict()["runs"]]
    ['stopped', 'converged', 'diverged']
    """
    read, rates, names = read_comparison(learning_rates, optimizers, options)
    with open_source(data, y, read) as source:
        compared = compare_source(source, read, rates, names)
    warn(compared.trials.model.notes)
    return compared


def _each(name: str, given: Any, read: values.Reader) -> list[Any]:
    if given is None:
        return []
    if not (listed := read_value(name, given, values.items)):
        raise InputError(f"{option(name)} is an empty list. Name some, or leave it out.")
    return list(dict.fromkeys(read_value(name, item, read) for item in listed))


def read_comparison(rates: Any, names: Any, given: Mapping[str, Any]) -> tuple[Options, list[float], list[str]]:
    """The options that the runs share, their rates and their optimizers, all checked."""
    for single in ("learning_rate", "optimizer"):
        if given.get(single) is not None:
            raise InputError(f"{option(single)} does not apply to a comparison. Use {option(single + 's')}.")
    options = Options.read(given, COMPARE_OPTIONS)
    rates = _each("learning_rates", rates, values.positive)
    names = _each("optimizers", names, values.one_of(*OPTIMIZERS))
    if (runs := max(len(rates), 1) * max(len(names), 1)) > MOST_RUNS:
        raise InputError(f"At most {MOST_RUNS} runs can be compared, and these rates and optimizers make {runs:,}.")
    if searched := options.objective.searched:
        raise InputError(f"In a comparison, {option(searched)} is a number. Let fit choose it first.")
    if options.objective.loss_class is Quantile:
        refuse(options, ("loss",), "quantile has no runs to compare: its kink needs the automatic descent")
    if options.descent.standardize is None:
        options = replace(options, descent=replace(options.descent, standardize=bool(names and not rates)))
    if not options.descent.standardize and "penalty_scale" not in options.given:  # as `fit` does with a rate
        options = replace(options, objective=replace(options.objective, penalty_scale="raw"))
    # β is for the optimizers that have one, and an error only if none of them does.
    served = {"momentum"} if {"momentum", "nesterov", "adam"} & {*names} else set()
    for name in names or ["gd"]:
        descent = replace(options.descent, optimizer=name)
        check_conflicts(replace(options, descent=descent, given=options.given - served))
    return options, rates, names


def compare_source(source: Source, options: Options, rates: list[float], names: list[str]) -> Comparison:
    shared = options.descent
    if not options.given & {"steps", "epochs", "batch_size"}:
        shared = replace(shared, steps=_STEPS)
    options = replace(options, descent=replace(shared, optimizer="gd"))
    prepared = with_own_intercept(source.prepare(repeatedly=options.needs_rows), options)
    problem = checked_problem(source, prepared, options)
    with descending(problem):
        runner = Runner.of(problem, shared)
        if not rates and not names:
            rates = [runner.rate_at(share) for share in _SHARES_OF_THE_LIMIT]
        choices: list[float | None] = [*rates] or [None]
        trials = [runner.trial(name, rate) for name, rate in product(names or ["gd"], choices)]
        model = with_account(runner.model(trials[0].run, prepared.plan), prepared.rows_read, prepared.notes)
    return Comparison(Trials(model, runner.lowest_cost, trials), source.paths)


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


def _table_of(trials: Trials) -> Document:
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
        Lines(key if trials.has_optimum else []),
    ]
