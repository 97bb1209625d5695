"""Every option, declared once: its default, how its value is read, and its line in `--help`.

After a change here, run tests/options/test_keywords.py and tests/test_docs.py as scripts, to write what follows it.
"""

from dataclasses import dataclass, field
from typing import Any

from gradfit import limits
from gradfit.descent.losses import LOSSES, SQUARED, Loss, ResidualLoss, loss_named
from gradfit.descent.rules import OPTIMIZERS
from gradfit.options import values
from gradfit.options.values import one_of, switch, text, texts, whole
from gradfit.records import cached_property

COSTS = ("half-mse", "mse", "ssr", "half-ssr")


def _option(read: values.Reader, metavar: str, description: str, default: object = None) -> Any:
    return field(default=default, metadata={"read": read, "metavar": metavar, "help": description})


@dataclass(frozen=True)
class ModelOptions:
    target: str | None = _option(text, "NAME", "The column to predict.")
    features: tuple[str, ...] | None = _option(texts, "NAMES", "The columns to predict from. Default: the others.")
    exclude: tuple[str, ...] = _option(texts, "NAMES", "Columns to leave out.", ())
    formula: str | None = _option(text, "TEXT", "The whole model, as in 'log(price) ~ area + zone'.")
    degree: int = _option(whole(1, limits.DEGREE), "N", "Add the powers of each numeric feature up to N.", 1)
    intercept: bool = _option(switch, "", "Fit an intercept (the default).", True)
    weights: Any = _option(values.column, "NAME", "A column of precision weights, or an expression such as 1/sd^2.")
    offset: Any = _option(values.column, "NAME", "A column or an expression, such as log(years), whose slope is 1.")
    positive: str | None = _option(text, "LABEL", "For a logistic fit: which of the target's two labels counts as 1.")
    baseline: tuple[tuple[str, str], ...] = _option(
        values.levels, "LEVELS", "The level that a category's others are measured against, as in zone=south.", ()
    )
    missing: str | None = _option(
        one_of("auto", "drop", "fill", "error"), "RULE", "For missing features: auto, drop, fill or error."
    )


@dataclass(frozen=True)
class PanelOptions:
    absorb: tuple[str, ...] = _option(
        values.names, "NAMES", "Categories whose effects are fitted but not listed, as in 'worker,firm:year'.", ()
    )
    by: tuple[str, ...] = _option(values.names, "NAMES", "Columns whose groups each get a fit of their own.", ())


@dataclass(frozen=True)
class DescentOptions:
    optimizer: str = _option(one_of("auto", *OPTIMIZERS), "NAME", f"auto (default), {', '.join(OPTIMIZERS)}.", "auto")
    learning_rate: float | None = _option(values.positive, "RATE", "Run the textbook update at this rate.")
    momentum: float = _option(
        values.number("a number from 0 up to, but not including, 1", lambda value: 0 <= value < 1),
        "BETA",
        "β for momentum, nesterov and adam. Default: 0.9.",
        0.9,
    )
    steps: int | None = _option(whole(0, limits.STEPS), "N", "Take exactly N steps.")
    cost: str = _option(one_of(*COSTS), "NAME", "half-mse (default), mse, ssr or half-ssr.", "half-mse")
    start: tuple[float, ...] | None = _option(values.finite_numbers, "NUMBERS", "Where to start, intercept first.")
    standardize: bool | None = _option(switch, "", "Descend on standardized columns. Default: only without a rate.")
    spread: str = _option(
        one_of("population", "sample"),
        "NAME",
        "Standardize by the population (default) or sample spread.",
        "population",
    )
    tolerance: float | None = _option(values.positive, "BOUND", "The error bound to reach. Default: 1e-9.")
    batch_size: int | None = _option(whole(1), "N", "Rows in each update; 1 is stochastic descent.")
    epochs: int | None = _option(whole(0, limits.STEPS), "N", "Passes over the rows in mini-batches. Default: 50.")
    shuffle: bool = _option(switch, "", "Shuffle the rows for each epoch of mini-batches (the default).", True)
    schedule: str | None = _option(
        one_of("constant", "inverse-sqrt", "cosine"), "NAME", "How the rate decays: constant, inverse-sqrt or cosine."
    )
    seed: int = _option(whole(0), "N", "Seed for shuffling, the holdout and the folds. Default: 0.", 0)

    @property
    def automatic(self) -> bool:
        return self.optimizer == "auto" and self.learning_rate is None and self.batch_size is None

    @property
    def standardizes(self) -> bool:
        return self.learning_rate is None if self.standardize is None else self.standardize


@dataclass(frozen=True)
class ObjectiveOptions:
    loss: str = _option(
        values.among(LOSSES), "NAME", f"One of {', '.join(LOSSES)}. Default: {SQUARED.name}.", SQUARED.name
    )
    huber_delta: float | None = _option(values.positive, "SIZE", "Huber's threshold, in the target's units.")
    quantile: float = _option(values.share, "Q", "The quantile to fit. Default: 0.5.", 0.5)
    l1: float | str = _option(values.strength, "STRENGTH", "Lasso penalty, or cv to choose it.", 0.0)
    l2: float | str = _option(values.strength, "STRENGTH", "Ridge penalty, or cv to choose it.", 0.0)
    penalty_scale: str = _option(
        one_of("standard", "raw"), "NAME", "Penalize standard (default) or raw coefficients.", "standard"
    )
    nonnegative: bool = _option(switch, "", "Keep every slope at zero or above.", False)
    bounds: tuple[tuple[str | int | None, float, float], ...] = _option(
        values.bounds, "RANGES", "Ranges for slopes, as in 'area=0:100,age=:0'.", ()
    )

    @property
    def loss_class(self) -> type[Loss]:
        return LOSSES[self.loss]

    @property
    def robust(self) -> bool:
        return issubclass(self.loss_class, ResidualLoss) and not self.loss_class.quadratic

    @cached_property
    def loss_function(self) -> Loss:
        return loss_named(self.loss, self)

    @property
    def searched(self) -> str | None:
        """The penalty whose strength is to be cross-validated."""
        return "l1" if self.l1 == "cv" else "l2" if self.l2 == "cv" else None

    @property
    def penalized(self) -> bool:
        return bool(self.l1 or self.l2 or self.nonnegative or self.bounds)


@dataclass(frozen=True)
class EvaluationOptions:
    std_errors: str = _option(
        one_of("classical", "hc1", "hc2", "hc3", "hac", "cluster"),
        "NAME",
        "classical (default), hc1, hc2, hc3, hac (Newey-West) or cluster.",
        "classical",
    )
    lags: int | None = _option(whole(0), "N", "For hac: how many periods apart errors may be correlated.")
    time: str | None = _option(text, "NAME", "The column that orders the rows: for hac, a last holdout, and folds.")
    panel: str | None = _option(text, "NAME", "With time: the column of units, within which hac counts its lags.")
    cluster: Any = _option(values.column, "NAMES", "The column, or two, that groups rows for cluster-robust errors.")
    confidence: float = _option(values.share, "LEVEL", "The level of intervals. Default: 0.95.", 0.95)
    holdout: tuple[float, bool] | None = _option(
        values.holdout, "SIZE", "Score on rows kept out of the fit: a seeded share (0.2), or the last (100, last:0.2)."
    )
    folds: int | None = _option(whole(2, limits.FOLDS), "K", "Cross-validate in K folds.")
    diagnostics: bool = _option(switch, "", "Add variance inflation, Durbin-Watson and Cook's distance.", False)
    keep_summary: bool = _option(switch, "", "Save the cross-products, for update and for intervals.", False)

    @property
    def holds_out_the_last(self) -> bool:
        return self.holdout is not None and self.holdout[1]

    @property
    def needs_time(self) -> bool:
        """Whether the result rests on which rows came first."""
        return self.std_errors == "hac" or self.holds_out_the_last


@dataclass(frozen=True)
class PredictionOptions:
    unseen: str = _option(
        one_of("blank", "average"),
        "RULE",
        "For a new level: blank (default), or the category's average effect.",
        "blank",
    )


@dataclass(frozen=True)
class ReadingOptions:
    separator: str | None = _option(values.character, "CHAR", "Between fields: a character, tab or space.")
    decimal: str | None = _option(one_of(".", ","), "MARK", "The decimal mark: . or ,")
    encoding: str | None = _option(text, "NAME", "The text encoding, such as cp1252.")
    header: bool | None = _option(switch, "", "Whether the first row names the columns.")
    header_rows: int | None = _option(whole(1), "N", "Rows that the header takes. The first names the columns.")
    names: tuple[str, ...] = _option(texts, "NAMES", "Names for the columns of a table that has no header.", ())
    skip_rows: int | None = _option(whole(0), "N", "Lines to skip above the table.")
    sheet: str | None = _option(text, "NAME", "The workbook's sheet, by name or number. Default: the first.")
    na: tuple[str, ...] = _option(texts, "VALUES", "More cell values that mean missing.", ())
    not_na: tuple[str, ...] = _option(texts, "VALUES", "Values that are labels, though they usually mean missing.", ())
    where: str | None = _option(text, "CONDITION", "The rows to use, as in \"year >= 2000 & zone != 'east'\".")
    totals: str | None = _option(one_of("keep", "drop"), "RULE", "Rows that are labelled as totals: keep or drop.")
    date_format: str | None = _option(text, "FORMAT", "How dates are written, such as %d/%m/%Y.")
    first_year: int | None = _option(whole(100, 9900), "YEAR", "The earliest year that two digits may stand for.")
    categorical: tuple[str, ...] = _option(texts, "NAMES", "Columns to take as categories.", ())
    numeric: tuple[str, ...] = _option(texts, "NAMES", "Columns to take as numbers, such as codes with labels.", ())
    label_case: str | None = _option(
        one_of("keep", "merge"), "RULE", "Labels that differ only in letter case: keep (apart) or merge."
    )


@dataclass(frozen=True)
class MachineOptions:
    threads: int | None = _option(whole(1, limits.THREADS), "N", "Threads to use. Default: the CPUs allowed.")
    compiled: bool | None = _option(
        switch, "", "Use compiled kernels on large tables. Default: once they repay the wait."
    )
    dask: Any = _option(
        lambda client: client, "ADDRESS", "A Dask scheduler's address, or local to start a cluster here."
    )
