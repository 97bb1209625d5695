"""What the columns can tell: the shape of the least-squares cost, and which columns to leave out."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, length
from gradfit.certificates.rank import Alias, find_aliases
from gradfit.descent.penalty import Penalty
from gradfit.objectives.factor import InverseFactor, over_row_space
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.objectives.scaling import Scaling
from gradfit.passes.summary import Summary
from gradfit.records import cached_property, replace


class Design(Struct, frozen=True, dict=True):
    summary: Summary
    objective: SummaryObjective
    hessian: Hessian  # with the ridge
    penalty: Penalty  # which holds the columns that are left out at zero
    aliases: tuple[Alias, ...] = ()

    @classmethod
    def of(cls, summary: Summary, scaling: Scaling, penalty: Penalty) -> "Design":
        objective = SummaryObjective.of(summary, scaling)
        hessian = objective.hessian.under(penalty)
        # Along collinear columns only an l1 has a slope. If it is faint, a step must be long to reach a kink.
        hessian.slightest_ridge = hessian.root is not None and bool(penalty.l1.any())
        return cls(summary, objective, hessian, penalty)

    @property
    def factor(self) -> InverseFactor | None:
        return self.hessian.factor(self.penalty.movable)

    @property
    def products(self) -> Hessian:
        """Of the columns alone, without any ridge."""
        return self.hessian if self.hessian.row_space else self.objective.hessian

    @cached_property
    def whitener(self) -> InverseFactor:
        """A factor of those, even if they are collinear."""
        return self.products.approximate_factor(self.penalty.movable)

    def pinned(self, flat: Floats) -> "Design":
        """The same optimum under a ridge, with more curvature along directions in which the loss is `flat`.

        Along such a direction n only the ridge pulls, so the optimum has Σ l2ⱼ nⱼ zⱼ = 0. A row that asks for just that
        costs nothing there.
        """
        rows = flat * self.penalty.l2 * self.penalty.movable
        rows = rows[rows.any(axis=1)]
        rows /= np.abs(rows).max(axis=1, keepdims=True)
        objective = self.objective.with_rows(rows, self.penalty.rounding)
        return replace(self, objective=objective, hessian=objective.hessian.under(self.penalty))

    def ranked(self, scaling: Scaling, order: Indexes, copies_are_equal: bool) -> "Design":
        """Without the columns that those before them in `order` determine. It takes a summary that has its root."""
        penalty = self.penalty
        root = self.hessian.root
        sizes = self.hessian.sizes
        # Under a ridge or bounds, leaving out any column would change the optimum.
        if root is None or penalty.ridged or penalty.bounded:
            return self
        order = order[penalty.movable[order]]
        if len(order) > self.summary.rows:
            if not penalty.absent:
                return self
            row_space = over_row_space(root.matrix, np.sort(order), root.rounding * length(sizes[order]))
            return replace(self, hessian=replace(self.hessian, row_space=row_space))
        aliases = find_aliases(root, sizes, scaling, order)
        if not penalty.smooth:  # a lasso may prefer a sum of columns to its parts; only a mere copy can go
            aliases = [alias for alias in aliases if copies_are_equal and len(alias.parent_terms) == 1]
        return self.without(aliases)

    def without(self, aliases: list[Alias]) -> "Design":
        dropped = np.zeros(len(self.penalty.l1), dtype=bool)
        dropped[[alias.index for alias in aliases]] = True
        return replace(self, penalty=self.penalty.holding(dropped), aliases=tuple(aliases))
