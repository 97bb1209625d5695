"""Which columns the earlier ones determine."""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import UNIT, Floats, Indexes, Mask, length
from gradfit.descent.scaling import Scaling
from gradfit.passes.summary import Root, stack_roots

_OWN_ROUNDING = 64 * UNIT  # what is left of a relation between numbers that were saved with 15 digits
_SUSPECT = 1e-4  # a column that keeps more of its spread than this is never dropped


@dataclass(frozen=True)
class Alias:
    """Standardized column `index` is Σ `shares` × columns `parents`. Index 0 is the intercept's."""

    index: int
    parents: Indexes
    shares: Floats


def column_noise(root: Root, sizes: Floats, scaling: Scaling) -> Floats:
    """How much of each standardized column may be rounding: its own, and the factorization's."""
    magnitudes = np.concatenate([[0.0], np.hypot(1.0, scaling.center[:-1] / scaling.scale[:-1])])
    return np.asarray(_OWN_ROUNDING * magnitudes + 16 * root.rounding * sizes[:-1])


def find_aliases(root: Floats, candidates: Mask, noise: Floats) -> list[Alias]:
    """Go through the columns in order. A column's pivot in R is the part of it that the earlier ones do not explain."""
    kept = np.flatnonzero(candidates)
    triangle = stack_roots(root[:, kept])
    aliases: list[Alias] = []
    place = 1
    while place < len(kept):
        pivot = abs(triangle[place, place])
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


def named_parents(alias: Alias) -> Indexes:
    """The columns, counted from 0 without the intercept, that really take part in the relation."""
    return alias.parents[(np.abs(alias.shares) > 1e-6 * length(alias.shares)) & (alias.parents > 0)] - 1
