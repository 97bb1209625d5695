"""Where a numeric column's values lie, which the terms that are made of it do not always show."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from gradfit.terms.columns import Columns


class Extent(Struct, frozen=True):
    weight: float
    mean: float
    low: float
    high: float

    def merge(self, other: "Extent") -> "Extent":
        weight = self.weight + other.weight
        mean = self.mean + (other.mean - self.mean) * (other.weight / weight)
        return Extent(weight, mean, min(self.low, other.low), max(self.high, other.high))


@np.errstate(all="ignore")
def extents_of(columns: Columns, names: Sequence[str], weights: str | None) -> dict[str, Extent]:
    """Of each of these columns, in the rows that have it."""
    found: dict[str, Extent] = {}
    for name in filter(columns.gaps.__contains__, names):
        alone = Columns({own: columns[own] for own in (name, weights) if own is not None}, columns.rows)
        found |= extents_of(alone.where(~columns.gaps[name]), [name], weights)
    if not len(columns):
        return found
    names = [name for name in names if name not in columns.gaps]
    x, shares = columns.side_by_side(names), None if weights is None else columns[weights]
    weight = float(len(columns) if shares is None else shares.sum())
    means = (x.sum(axis=0) if shares is None else shares @ x) / weight
    figures = zip(names, means.tolist(), x.min(axis=0).tolist(), x.max(axis=0).tolist(), strict=True)
    return found | {name: Extent(weight, mean, low, high) for name, mean, low, high in figures}
