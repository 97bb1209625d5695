"""What a solver is given."""

from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, Indexes
from gradfit.certificates.rank import Alias
from gradfit.descent.losses import Loss
from gradfit.descent.penalty import Penalty
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.scaling import Scaling
from gradfit.options import ObjectiveOptions
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments
from gradfit.passes.root import rooted, rooted_by_relations
from gradfit.passes.sample import KEPT_CELLS
from gradfit.passes.stream import LocalStream, Stream
from gradfit.passes.summary import Summary
from gradfit.records import cached_property, replace
from gradfit.solvers.design import Design

_SMALL_CELLS = KEPT_CELLS
_TINY_CELLS = 2000
_COSTLY_QR = 1e8  # rows × terms²
ILL_CONDITIONED = 3e3  # past this ‖T‖, cross-products keep too few digits for rank and standard errors
_ILL_CONDITIONED_IF_TINY = 100


class Problem(Struct, frozen=True, dict=True):
    summary: Summary | Moments  # only the moments, when the table is too wide for a summary
    rows: Stream[Block] | None  # None when only the summary is left
    intercept: bool = True
    objective: ObjectiveOptions = ObjectiveOptions()
    ranges: Floats | None = None  # the rows (low, high) of bounds on the slopes
    requested_tolerance: float | None = None
    whole: Block | None = None  # all the rows, when they are in memory
    precedence: Indexes | None = None  # the terms, in the order in which they are kept where some are collinear
    identities: Floats | None = None  # under a ridge and without rows: those of the plan, for the design to use
    to_be_updated: bool = False  # so that a root, if it needs one, must have all the digits of a QR pass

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
    def small(self) -> bool:
        """Whether a copy of the rows is cheap to keep."""
        return self.summary.rows * self.size <= _SMALL_CELLS

    @property
    def tiny(self) -> bool:
        """Whether even a pass in double-double arithmetic is nearly free."""
        return self.summary.rows * self.size <= min(_TINY_CELLS, _SMALL_CELLS)

    @cached_property
    def scaling(self) -> Scaling:
        scaling = Scaling.of(self.summary.moments, self.intercept, self.ranges)
        return scaling if self.loss.quadratic or self.rows is None else scaling.robust(self.rows)

    @property
    def cost_unit(self) -> float:
        """What turns a cost in standardized units into the mean loss."""
        return float(self.scaling.y_scale**self.loss.power)

    @cached_property
    def total_squares(self) -> float:
        """Around the target's mean or, without an intercept, around zero."""
        moments = self.summary.moments
        mean = 0.0 if self.scaling.centered else moments.mean_with()[-1]
        return float(moments.weight * (moments.spread[-1] ** 2 + mean**2))

    def cost_factor(self, cost: str, weight: float | None = None) -> float:
        """What turns the mean loss into the named cost."""
        total = weight or self.summary.weight
        return {"half-mse": 1.0, "mse": 2.0, "ssr": 2 * total, "half-ssr": total}[cost]

    @cached_property
    def penalty(self) -> Penalty:
        """On z, in units of `cost_unit`."""
        scaling, objective = self.scaling, self.objective
        if not objective.penalized:
            return Penalty.none(self.size)
        standard = objective.penalty_scale == "standard"
        per_z = scaling.inverse_scale * (np.concatenate([[1.0], scaling.x_spread]) if standard else 1.0)
        per_z[0] = 0.0
        if scaling.anchor is not None:
            per_z[1 + scaling.anchor] = 0.0
        low, high = Penalty.none(self.size).low, Penalty.none(self.size).high
        if self.ranges is not None:
            low, high = np.column_stack([[-np.inf, np.inf], self.ranges / scaling.units[1:]])
        share = scaling.y_scale / self.cost_unit
        l1, l2 = float(objective.l1) * share * per_z, float(objective.l2) * (share * scaling.y_scale) * per_z * per_z
        return Penalty(l1, l2, low, high, rounding=8 * UNIT + (self.spread_rounding if standard else 0.0))

    @property
    def spread_rounding(self) -> float:
        """The share by which rounding can have changed a column's variance."""
        moments = self.summary.moments
        varying = moments.spread > 0
        cancellation = moments.squares[varying] / moments.weight / moments.spread[varying] ** 2
        return 4 * moments.rounding * float(cancellation.max(initial=1.0))

    @cached_property
    def design(self) -> Design | None:
        """None for a matrix-free fit. It takes a QR pass over the rows only if cross-products lose too many digits."""
        if not isinstance(self.summary, Summary):
            return None
        if self.summary.root is not None:
            return self.rooted_design
        design = Design.of(self.summary, self.scaling, self.penalty.holding(self.scaling.fixed))
        if self.rows is None:
            return design
        if not design.penalty.smooth:  # only the columns that end up in use must be told apart
            return self._without_copies(design)
        if self._is_clear(design):
            return design
        costly = self.summary.rows * self.size**2 > _COSTLY_QR and self.summary.rows > 4 * self.size
        shortcut = costly and design.penalty.absent and not self.to_be_updated
        if shortcut and (summary := rooted_by_relations(self.summary, self.rows)):
            design = replace(self, summary=summary).rooted_design
            if self._is_clear(design):
                return design
        return self.rooted_design

    def _is_clear(self, design: Design) -> bool:
        limit = _ILL_CONDITIONED_IF_TINY if self.tiny else ILL_CONDITIONED
        return (factor := design.factor) is not None and factor.norm <= limit

    @cached_property
    def rooted_design(self) -> Design:
        summary, scaling = self.summary, self.scaling
        assert isinstance(summary, Summary)
        if summary.root is None and self.rows is not None:
            summary = rooted(summary, self.rows)
        order = np.arange(self.size) if self.precedence is None else np.append(0, self.precedence + 1)
        design = Design.of(summary, scaling, self.penalty.holding(scaling.fixed))
        if self.identities is not None:
            return design.pinned(self.identities / scaling.inverse_scale)
        return design.ranked(scaling, order, copies_are_equal=self.objective.penalty_scale == "standard")

    def _without_copies(self, design: Design) -> Design:
        """The QR pass takes only the columns whose correlation with another is about ±1."""
        if self.objective.penalty_scale != "standard" or design.penalty.ridged or design.penalty.bounded:
            return design
        suspects = np.flatnonzero(np.count_nonzero(np.abs(design.hessian.matrix[1:]) > 1 - 1e-8, axis=1) > 1)
        if not len(suspects):
            return design
        assert self.rows is not None
        rows = self.rows.map(partial(Block.columns, chosen=suspects))
        order = None if self.precedence is None else np.argsort(np.argsort(self.precedence)[suspects])
        narrow = replace(self, summary=design.summary.columns(suspects), rows=rows, whole=None, precedence=order)
        places = np.append(0, suspects + 1)
        aliases = (Alias(int(places[a.index]), places[a.parents], a.shares) for a in narrow.rooted_design.aliases)
        return design.without(list(aliases))

    def summary_for_updates(self) -> Summary:
        """With its root if that is cheap, since an update has no rows to refine on."""
        assert self.design is not None
        summary = self.design.summary
        return summary if summary.root or self.rows is None or not self.small else rooted(summary, self.rows)

    def with_rows(self, whole: Block | None) -> "Problem":
        """With a copy of the same rows, or with none. What has been worked out so far still holds, and is kept."""
        rows: Stream[Block] | None = None if whole is None else LocalStream(items=[whole])
        problem = replace(self, rows=rows, whole=whole, summary=self.design.summary if self.design else self.summary)
        vars(problem).update(vars(self))
        return problem

    def on_rows(self, penalty: Penalty, precise: bool = False) -> RowObjective:
        assert self.rows is not None
        return RowObjective(self.rows, self.summary.weight, self.scaling, penalty, self.loss, precise)
