"""Which columns the earlier ones determine."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, Indexes, length
from gradfit.objectives.scaling import Scaling
from gradfit.passes.summary import Root, stack_roots

OWN_ROUNDING = 64 * UNIT  # what is left of a relation between numbers that were saved with 15 digits
_SUSPECT = 1e-4  # a column that keeps more of its spread than this is never dropped


class Alias(Struct, frozen=True):
    """Standardized column `index` is Σ `shares` × columns `parents`. Index 0 is the intercept's."""

    index: int
    parents: Indexes
    shares: Floats

    @property
    def parent_terms(self) -> Indexes:
        """The columns, counted from 0 without the intercept, that really take part in the relation."""
        return np.sort(self.parents[(np.abs(self.shares) > 1e-6 * length(self.shares)) & (self.parents > 0)]) - 1


def find_aliases(root: Root, sizes: Floats, scaling: Scaling, order: Indexes) -> list[Alias]:
    """Take the columns in `order`. A column's pivot in R is the part of it that the earlier ones do not explain."""
    # How much of each standardized column may be rounding: its own, and the factorization's.
    own = OWN_ROUNDING * np.append(0.0, np.hypot(1.0, scaling.x_center / scaling.x_scale))
    noise = own + 16 * root.rounding * sizes
    kept = order
    triangle = stack_roots(root.matrix[:, order])
    aliases: list[Alias] = []
    place = 1
    while place < len(kept):
        pivot = abs(triangle[place, place]) if place < len(triangle) else 0.0
        if pivot < _SUSPECT:
            from scipy.linalg import qr_delete, solve_triangular

            shares = solve_triangular(triangle[:place, :place], triangle[:place, place], check_finite=False)
            if pivot <= noise[kept[place]] + noise[kept[:place]] @ np.abs(shares):
                aliases.append(Alias(int(kept[place]), kept[:place], shares))
                triangle = qr_delete(np.eye(len(triangle)), triangle, place, which="col", check_finite=False)[1]
                kept = np.delete(kept, place)
                continue
        place += 1
    return aliases
