"""What a solver is given: rows with their summary or, if they are too wide for one, with their moments alone."""

import math
from abc import abstractmethod
from functools import partial
from typing import Self

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, Indexes
from gradfit.certificates.flat import copied_terms, flat_mixture
from gradfit.certificates.rank import Alias
from gradfit.descent.losses import SQUARED, Likelihood, Loss, ResidualLoss
from gradfit.descent.penalty import Penalty
from gradfit.objectives.likelihood import LikelihoodObjective
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.objectives.scaling import Scaling
from gradfit.options import ObjectiveOptions
from gradfit.passes.block import Block
from gradfit.passes.likelihood import Targets
from gradfit.passes.moments import Moments
from gradfit.passes.roles import TARGET
from gradfit.passes.root import rooted, rooted_by_relations
from gradfit.passes.stream import LocalStream, Stream
from gradfit.passes.summary import Summary, summarize
from gradfit.records import cached_property, replace
from gradfit.routes import MOST_SUSPECTS, Route, Shape
from gradfit.solvers.design import Design

ILL_CONDITIONED = 3e3  # past this ‖T‖, cross-products keep too few digits for rank and standard errors
_ILL_CONDITIONED_IF_TINY = 100  # where a QR pass costs nothing, so that every digit may as well be right


def cost_factor(cost: str, weight: float) -> float:
    """What turns the mean loss into the named cost."""
    return {"half-mse": 1.0, "mse": 2.0, "ssr": 2 * weight, "half-ssr": weight}[cost]


class Rank(Struct, frozen=True):
    aliases: tuple[Alias, ...] = ()  # the terms that are left out, since earlier ones determine them
    flat: Floats | None = None  # a `flat_mixture` of terms that are too many for any to be chosen and left out
    unevenness: float = 0.0  # the root mean square by which that still moves the predictions
    least_curvature: float = 1.0  # of the terms that were looked into


class Problem(Struct, frozen=True, dict=True):
    summary: Summary | Moments
    rows: Stream[Block] | None  # None once the fit is over, or for an update
    intercept: bool = True
    objective: ObjectiveOptions = ObjectiveOptions()
    ranges: Floats | None = None  # the rows (low, high) of bounds on the slopes
    requested_tolerance: float | None = None
    whole: Block | None = None  # all the rows, when they are in memory
    precedence: Indexes | None = None  # the terms, in the order in which they are kept where some are collinear
    textbook_spread: str | None = None  # of a textbook run, which penalizes the parameters that it descends on

    @property
    @abstractmethod
    def route(self) -> Route: ...

    @property
    @abstractmethod
    def squared_loss(self) -> SummaryObjective | RowObjective:
        """Least squares on z, without the penalty."""

    @cached_property
    @abstractmethod
    def rank(self) -> Rank: ...

    @property
    def aliases(self) -> tuple[Alias, ...]:
        return self.rank.aliases

    @property
    def stream(self) -> Stream[Block]:
        """The rows, for work that cannot do without them."""
        assert self.rows is not None
        return self.rows

    @property
    def ranked_penalty(self) -> Penalty:
        """The `restrictions`, with the aliases held at zero too."""
        return self.restrictions.holding(np.isin(np.arange(self.size), [alias.index for alias in self.aliases]))

    @property
    def _drops_copies(self) -> bool:
        """A lasso on standardized columns gains nothing from a second copy of one."""
        return self.objective.penalty_scale == "standard" and not (self.penalty.ridged or self.penalty.bounded)

    def _among(self, terms: Indexes) -> tuple[list[Alias], Design]:
        """The aliases among these terms, by a QR pass over their columns alone; and the design of those."""
        rows = self.stream.map(partial(Block.columns, chosen=terms))
        order = None if self.precedence is None else np.argsort(np.argsort(self.precedence)[terms])
        summary = rows.map(summarize).reduce(Summary.merge)
        objective = replace(self.objective, loss=SQUARED.name)
        design = SummaryProblem(summary, rows, self.scaling.centered, objective, precedence=order).rooted_design
        places = np.append(0, terms + 1)
        return [Alias(int(places[a.index]), places[a.parents], a.shares) for a in design.aliases], design

    @property
    def best_summary(self) -> Summary | Moments:
        """With its root, if the descent needed one."""
        return self.summary

    @property
    def loss(self) -> Loss:
        return self.objective.loss_function

    @property
    def tolerance(self) -> float:
        return self.requested_tolerance or self.loss.tolerance

    @property
    def size(self) -> int:
        """The number of parameters, the intercept among them."""
        return len(self.summary.center)

    @property
    def shape(self) -> Shape:
        whole = self.whole
        return Shape(self.summary.rows, self.size - 1, whole is not None and whole.sparse, whole is not None)

    @cached_property
    def scaling(self) -> Scaling:
        scaling = Scaling.of(self.summary.moments, self.intercept, self.ranges)
        if isinstance(self.loss, Likelihood):  # η has no units
            return replace(scaling, y_center=0.0, y_scale=1.0)
        return scaling if self.loss.quadratic or self.rows is None else scaling.robust(self.rows)

    @property
    def cost_unit(self) -> float:
        """What turns a cost in standardized units into the mean loss."""
        return float(self.scaling.y_scale**self.loss.power)

    @cached_property
    def total_squares(self) -> float:
        """Around the target's mean or, without an intercept, around zero."""
        moments = self.summary.moments
        mean = 0.0 if self.scaling.centered else moments.mean_with()[TARGET]
        return float(moments.weight * (moments.spread[TARGET] ** 2 + mean**2))

    def cost_factor(self, cost: str, weight: float | None = None) -> float:
        return cost_factor(cost, weight or self.summary.weight)

    @property
    def spread_correction(self) -> float:
        """The spread that standardizes a column, over its population spread."""
        rows = self.summary.rows
        return math.sqrt(rows / (rows - 1)) if self.textbook_spread == "sample" else 1.0

    @cached_property
    def penalty(self) -> Penalty:
        """On z, in units of `cost_unit`."""
        scaling = self.scaling
        objective = self.objective
        none = Penalty.none(self.size)
        if not objective.penalized:
            return none
        standard = objective.penalty_scale == "standard"
        spread = scaling.x_scale * self.spread_correction if self.textbook_spread else scaling.x_spread
        per_z = np.append(0.0, (spread if standard else 1.0) * scaling.inverse_scale[1:])
        if scaling.anchor is not None:
            per_z[1 + scaling.anchor] = 0.0
        low, high = none.low, none.high
        if self.ranges is not None:
            low, high = np.column_stack([[-np.inf, np.inf], self.ranges / scaling.units[1:]])
        share = scaling.y_scale / self.cost_unit
        l1 = float(objective.l1) * share * per_z
        l2 = float(objective.l2) * (share * scaling.y_scale) * per_z * per_z
        return Penalty(l1, l2, low, high, rounding=8 * UNIT + (self.spread_rounding if standard else 0.0))

    @cached_property
    def restrictions(self) -> Penalty:
        """The penalty, which also holds constant columns and an absent intercept at zero."""
        return self.penalty.holding(self.scaling.fixed)

    @property
    def spread_rounding(self) -> float:
        """The share by which rounding can have changed a column's variance."""
        moments = self.summary.moments
        varying = moments.spread > 0
        cancellation = moments.squares[varying] / moments.weight / moments.spread[varying] ** 2
        return 4 * moments.rounding * float(cancellation.max(initial=1.0))

    def with_strength(self, strength: float) -> Self:
        """Of the penalty that is being searched."""
        return replace(self, objective=replace(self.objective, **{str(self.objective.searched): strength}))

    def with_rows(self, whole: Block | None) -> Self:
        """With a copy of the same rows, or with none. What has been worked out so far still holds, and is kept."""
        rows: Stream[Block] | None = None if whole is None else LocalStream(items=[whole])
        problem = replace(self, rows=rows, whole=whole, summary=self.best_summary)
        vars(problem).update(vars(self))
        return problem

    def on_rows(self, penalty: Penalty | None = None, precise: bool = False) -> RowObjective:
        """For a likelihood, this is least squares on the same columns."""
        loss = self.loss if isinstance(self.loss, ResidualLoss) else SQUARED
        penalty = penalty or Penalty.none(self.size)
        return RowObjective(self.stream, self.summary.weight, self.scaling, penalty, loss, precise)

    @property
    def likelihood(self) -> LikelihoodObjective:
        """Without the penalty."""
        assert isinstance(self.loss, Likelihood)
        none = Penalty.none(self.size)
        return LikelihoodObjective(self.stream, self.summary.weight, self.scaling, none, self.loss, self._targets)

    @cached_property
    def _targets(self) -> Targets:
        assert isinstance(self.loss, Likelihood)
        return Targets(*self.stream.map(partial(Targets.of, loss=self.loss)).reduce(np.add).tolist())


class MatrixFreeProblem(Problem, frozen=True):
    """Every step is a pass over the rows."""

    summary: Moments

    @property
    def route(self) -> Route:
        return "matrix-free"

    @property
    def squared_loss(self) -> RowObjective:
        return self.on_rows()

    @cached_property
    def rank(self) -> Rank:
        """Passes find which terms are suspect. Those are then judged as they would be in a narrow table."""
        penalty = self.restrictions
        objective = self.on_rows(Penalty.none(self.size).holding(self.scaling.fixed))
        if penalty.absent and np.count_nonzero(penalty.movable) <= self.summary.rows:
            flat = flat_mixture(objective)
            if len(suspects := np.flatnonzero(flat[1:])) > MOST_SUSPECTS:
                return Rank(flat=flat, unevenness=math.sqrt(abs(flat.dot(objective.times(flat)))))
        elif not penalty.smooth and self._drops_copies:
            suspects = copied_terms(objective)
        else:  # a ridge, or the shortest of many fits, determines every term
            return Rank()
        if not 0 < len(suspects) <= MOST_SUSPECTS:
            return Rank()
        aliases, design = self._among(suspects)
        return Rank(tuple(aliases), least_curvature=min(design.whitener.norm**-2, 1.0) if penalty.absent else 1.0)


class SummaryProblem(Problem, frozen=True):
    """The products of the columns are at hand. They are the squared loss itself, and tell any loss the rank."""

    summary: Summary
    identities: Floats | None = None  # under a ridge and without rows: those of the plan, for the design to use
    to_be_updated: bool = False  # so that a root, if it needs one, must have all the digits of a QR pass

    @property
    def route(self) -> Route:
        return "summary" if self.loss.quadratic else "rows"

    @property
    def squared_loss(self) -> SummaryObjective:
        return SummaryObjective.of(self.summary, self.scaling)

    @cached_property
    def rank(self) -> Rank:
        return Rank(self.design.aliases)

    @property
    def ranked_penalty(self) -> Penalty:
        return self.design.penalty

    @cached_property
    def design(self) -> Design:
        """It takes a QR pass over the rows only if cross-products lose too many digits."""
        if self.summary.root is not None:
            return self.rooted_design
        design = Design.of(self.summary, self.scaling, self.restrictions)
        if self.rows is None:
            return design
        if not design.penalty.smooth:  # only the columns that end up in use must be told apart
            return self._without_copies(design) if self._drops_copies else design
        if self._is_well_conditioned(design):
            return design
        shortcut = self.shape.qr_is_costly and design.penalty.absent and not self.to_be_updated
        if shortcut and (summary := rooted_by_relations(self.summary, self.rows)):
            design = replace(self, summary=summary).rooted_design
            if self._is_well_conditioned(design):
                return design
        return self.rooted_design

    def _is_well_conditioned(self, design: Design) -> bool:
        limit = _ILL_CONDITIONED_IF_TINY if self.shape.tiny else ILL_CONDITIONED
        return (factor := design.factor) is not None and factor.norm <= limit

    @cached_property
    def rooted_design(self) -> Design:
        summary = self.summary
        if summary.root is None and self.rows is not None:
            summary = rooted(summary, self.rows)
        design = Design.of(summary, self.scaling, self.restrictions)
        if self.identities is not None:
            return design.pinned(self.identities / self.scaling.inverse_scale)
        order = np.arange(self.size) if self.precedence is None else np.append(0, self.precedence + 1)
        return design.ranked(self.scaling, order, copies_are_equal=self.objective.penalty_scale == "standard")

    def _without_copies(self, design: Design) -> Design:
        """The QR pass takes only the columns whose correlation with another is about ±1."""
        suspects = np.flatnonzero((np.abs(design.hessian.matrix[1:]) > 1 - 1e-8).sum(axis=1) > 1)
        return design.without(self._among(suspects)[0]) if len(suspects) else design

    def summary_for_updates(self) -> Summary:
        """With its root if that is cheap, since an update has no rows to refine on."""
        summary = self.design.summary
        return summary if summary.root or self.rows is None or not self.shape.small else rooted(summary, self.rows)

    @property
    def best_summary(self) -> Summary:
        return self.design.summary
