"""A fitted model, as plain data. All of it is saved, except `kept`, which is saved only on request."""

from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, finite
from gradfit.descent.losses import Likelihood, Loss, loss_named
from gradfit.inference.figures import Diagnostics, Inference, Quality
from gradfit.inference.tests import f_tail
from gradfit.messages import Note
from gradfit.model.absorbed import Absorbed
from gradfit.objectives.scaling import Line
from gradfit.options import ObjectiveOptions
from gradfit.passes.summary import Summary
from gradfit.records import Count, PositiveCount, Share, Size, cached_property
from gradfit.terms.extents import Extent
from gradfit.terms.plan import Plan


class Descent(Struct, frozen=True):
    status: str
    optimizer: str
    route: Literal["summary", "rows", "matrix-free"]
    steps: Count
    cost: float | None
    cost_name: Literal["half-mse", "mse", "ssr", "half-ssr"]
    error_bound: Size | None
    error_kind: str
    tolerance: Size
    learning_rate: float | None
    stable_limit: float | None
    standardized: bool
    batch_size: int | None
    newton_steps: int | None = 0  # how many of `steps`; None for a model saved in format version 1
    spread: Literal["population", "sample"] = "population"
    standardized_parameters: tuple[float | None, ...] | None = None  # of a textbook run on standardized columns

    @property
    def step_word(self) -> str:
        return "epoch" if self.batch_size else "step"


class Criterion(Struct, frozen=True, dict=True):
    """The loss, the penalties and the bounds that the fit minimized."""

    loss: str
    huber_delta: Size | None
    quantile: Share | None
    l1: Size
    l2: Size
    penalty_scale: Literal["standard", "raw"]
    nonnegative: bool
    bounds: tuple[tuple[str | int | None, float | None, float | None], ...]
    cross_validated: str | None  # the penalty whose strength was chosen that way

    @classmethod
    def of(cls, options: ObjectiveOptions, loss: Loss, searched: str | None = None) -> "Criterion":
        """`loss` has any threshold that the descent found for it."""
        return cls(
            loss.name,
            finite(getattr(loss, "huber_delta", None)),
            getattr(loss, "quantile", None),
            float(options.l1),
            float(options.l2),
            cast(Any, options.penalty_scale),
            options.nonnegative,
            tuple((term, finite(low), finite(high)) for term, low, high in options.bounds),
            searched,
        )

    @cached_property
    def loss_function(self) -> Loss:
        return loss_named(self.loss, self)

    @property
    def is_likelihood(self) -> bool:
        return isinstance(self.loss_function, Likelihood)

    @property
    def penalized(self) -> bool:
        return bool(self.l1 or self.l2 or self.nonnegative or self.bounds)


@dataclass(frozen=True)
class Score:
    r_squared: float | None
    rmse: float
    mae: float | None
    rows_used: Count
    rows_unscored: Count
    scale: str  # the column or expression in whose units these are
    centered: bool
    transformed_scale: str | None = None
    transformed_r_squared: float | None = None
    transformed_rmse: float | None = None
    rows_averaged: Count = 0  # scored with a category's mean effect, for a level that the training rows lacked
    mean_deviance: float | None = None  # of a likelihood, whose `r_squared` is the share of the deviance explained
    log_loss: float | None = None  # these three, of a logistic fit
    accuracy: float | None = None
    auc: float | None = None


class KeptSummary(Struct, frozen=True):
    """What `update` and intervals need. Cross-products can reveal the rows of a rare level."""

    summary: Summary
    # With z = [1, (x − center) ÷ scale], a prediction's standard error is ‖z @ covariance_root‖.
    scale: Floats
    covariance_root: Floats | None
    observed: dict[str, tuple[PositiveCount, float]]
    weighted: bool
    extents: dict[str, Extent] = {}
    extremes: Floats | None = None  # the rows (lowest, highest) of the numeric terms


class Relation(Struct, frozen=True):
    """Every training row has Σ `weights` × (term − `center`) = `offset`.

    So the first of these terms was left out, unless they were too many for a matrix-free fit to choose among.
    """

    terms: tuple[int, ...]
    weights: Floats
    center: Floats
    offset: float
    slack: Size  # what rounding can account for

    @property
    def departure(self) -> Line:
        """The line, in these terms, that says by how much a row misses the relation."""
        return Line(-self.offset - float(self.center @ self.weights), self.weights, self.center, -self.offset)


class Instruments(Struct, frozen=True):
    """A statistic is None where its covariance is singular, as it is for an exact fit or with too few clusters."""

    names: tuple[str, ...]
    first_stage: dict[str, Size | None]  # for each endogenous term, the F of the instruments
    test_df: PositiveCount | None
    overidentification: Size | None  # Sargan's statistic with classical errors, and Hansen's J with any others

    @property
    def surplus(self) -> int:
        """The instruments beyond those that are needed, and so the degrees of freedom of the test."""
        return len(self.names) - len(self.first_stage)

    @property
    def overidentification_p(self) -> float | None:
        statistic = self.overidentification
        return None if statistic is None else f_tail(statistic / self.surplus, self.surplus, None)

    def p_of(self, f: float | None) -> float | None:
        return None if f is None else f_tail(f, len(self.names), self.test_df)

    def first_stage_columns(self) -> dict[str, Any]:
        f = list(self.first_stage.values())
        return {
            "term": list(self.first_stage),
            "f": np.array(f, dtype=float),
            "df": [len(self.names)] * len(f),
            "p": np.array(list(map(self.p_of, f)), dtype=float),
        }


class Model(Struct, frozen=True):
    line: Line
    quality: Quality
    descent: Descent
    objective: Criterion
    plan: Plan
    notes: tuple[Note, ...]
    inference: Inference | None = None
    holdout: Score | None = None
    folds: int | None = None
    cross_validation: Score | None = None
    diagnostics: Diagnostics | None = None
    kept: KeptSummary | None = None
    level_counts: dict[str, tuple[Count, ...]] = {}  # the training rows of each level
    reach: Floats | None = None  # for each numeric term, the rows (lowest, highest) beyond which a value is far outside
    relations: tuple[Relation, ...] = ()
    absorbed: Absorbed | None = None
    instruments: Instruments | None = None

    def messages(self, *codes: str) -> list[str]:
        """Those of its notes that have any of these codes."""
        return [note.message for note in self.notes if note.code in codes]
