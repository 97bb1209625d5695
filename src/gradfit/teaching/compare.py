"""`compare`: several learning rates or optimizers, side by side."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from numpy.typing import ArrayLike

from gradfit.arrays import as_json
from gradfit.descent.losses import Quantile
from gradfit.errors import InputError
from gradfit.files import PathLike
from gradfit.messages import counted, option, warn
from gradfit.options import OPTIMIZERS, Options, names_in, read_value, values
from gradfit.options.conflicts import check_conflicts, refuse
from gradfit.options.keywords import CompareKeywords
from gradfit.records import replace
from gradfit.sources.opening import open_source
from gradfit.teaching.runs import Trial, outcome_of, running, subject_of, textbook_options
from gradfit.terms.expressions import name_of
from gradfit.views.layout.document import Document, Lines, Notes, Table
from gradfit.views.layout.shown import Shown
from gradfit.views.numbers import number
from gradfit.views.pictures import check_plot, write_plot
from gradfit.views.plots.data import PlotData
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
_WIDER_SHARES = (0.001, 0.01, 0.1, 0.95, 3, 10)  # another loss curves less than that limit allows for


class Comparison(Shown):
    """Runs side by side. Print it for their table."""

    def __init__(self, first: PlotData, trials: list[Trial], inputs: tuple[Path, ...]) -> None:
        self._model = first.model  # of the first run: it says what they have in common
        self._lowest_cost = first.lowest_cost
        self._has_optimum = first.optimum is not None
        self._trials = trials
        self._inputs = inputs

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The cost curves. With a path that ends in .png, .svg or .pdf, they are also written there."""
        from gradfit.views.plots.curves import cost_curves

        check_plot(path, self._inputs)
        return write_plot(cost_curves(self._model, [run for run, _ in self._trials], self._lowest_cost), path)

    def to_dict(self) -> dict[str, Any]:
        """The object that `gradfit compare --json` prints."""
        runs = [{"steps": run.steps, **outcome_of(run), "converged_at": step} for run, step in self._trials]
        lowest = self._lowest_cost if self._has_optimum else None
        return dict(as_json(subject_of(self._model) | {"lowest_cost": lowest, "runs": runs}))

    def _document(self) -> Document:
        model = self._model
        columns = "standardized columns" if model.descent.standardized else "the columns as they are"
        title = f"{counted(len(self._trials), 'run')} for {name_of(model.plan.target)}, on {columns}"
        limited = any(run.stable_limit for run, _ in self._trials)
        rows = [
            {
                "Optimizer": run.optimizer,
                "Rate": number(run.learning_rate, 4),
                **({"Stable limit": number(run.stable_limit, 4)} if limited else {}),
                "Outcome": run.status,
                "Epochs" if model.descent.batch_size else "Steps": f"{run.steps:,}",
                "Final cost": number(run.cost, 8),
                "Distance": f"{run.error:.2g}" if math.isfinite(run.error) else "-",
                "Converged at": "-" if step is None else f"{step:,}",
            }
            for run, step in self._trials
        ]
        key = [
            f"The lowest possible cost ({cost_words(model)}) is {number(self._lowest_cost, 8)}.",
            "Distance is from the optimum, in standardized units. A run has converged when it is "
            f"{model.descent.tolerance:g} or less.",
        ]
        return [
            Notes([note.message for note in model.notes], f"{title}: {rows_words(model)}"),
            Table(list(rows[0]), [list(row.values()) for row in rows]),
            Lines(key if self._has_optimum else []),
        ]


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
            either, gradient descent runs at six rates, from far too slow to too fast.
        optimizers: A list of names. Default: gd.
        **options: Those of `fit`, but none for evaluation. `steps` is 1,000 unless given.

    >>> [run["status"] for run in compare([1, 2, 4], [2, 4, 7], [0.001, 0.2, 1]).to_dict()["runs"]]
    ['stopped', 'converged', 'diverged']
    """
    rates = _each("learning_rates", learning_rates, values.positive)
    names = _each("optimizers", optimizers, values.one_of(*OPTIMIZERS))
    read = _shared_options(options, rates, names)
    with (
        open_source(data, y, read) as source,
        running(source, source.prepare(repeatedly=read.needs_rows), read) as runner,
    ):
        if not rates and not names:
            rates = list(map(runner.rate_at, _SHARES_OF_THE_LIMIT if runner.cost.loss.quadratic else _WIDER_SHARES))
        trials = [runner.trial(name, rate) for name, rate in product(names or ["gd"], rates or [None])]
        first = runner.assessed(trials[0].run)
    warn(first.model.notes)
    return Comparison(first, trials, source.paths)


def _each(name: str, given: Any, read: values.Reader) -> list[Any]:
    if given is None:
        return []
    if not (listed := read_value(name, given, values.items)):
        raise InputError(f"{option(name)} is an empty list. Name some, or leave it out.")
    return list(dict.fromkeys(read_value(name, item, read) for item in listed))


def _shared_options(given: Mapping[str, Any], rates: list[float], names: list[str]) -> Options:
    for single in ("learning_rate", "optimizer"):
        if given.get(single) is not None:
            raise InputError(f"{option(single)} does not apply to a comparison. Use {option(single + 's')}.")
    options = Options.read(given, COMPARE_OPTIONS)
    if (runs := max(len(rates), 1) * max(len(names), 1)) > MOST_RUNS:
        raise InputError(f"At most {MOST_RUNS} runs can be compared, and these rates and optimizers make {runs:,}.")
    if searched := options.objective.searched:
        raise InputError(f"In a comparison, {option(searched)} is a number. Let fit choose it first.")
    if options.objective.loss_class is Quantile:
        refuse(options, ("loss",), "quantile has no runs to compare: its kink needs the automatic descent")
    standardize = options.descent.standardize
    if standardize is None:
        standardize = bool(names and not rates)
    # β is for the optimizers that have one, and an error only if none of them does.
    served = {"momentum"} if {"momentum", "nesterov", "adam"} & {*names} else set()
    for name in names or ["gd"]:
        check_conflicts(replace(textbook_options(options, name, standardize), given=options.given - served))
    if not options.given & {"steps", "epochs", "batch_size"}:
        options = replace(options, descent=replace(options.descent, steps=_STEPS))
    return textbook_options(options, "gd", standardize)
