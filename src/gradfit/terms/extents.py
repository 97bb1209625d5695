"""Where a numeric column's values lie, which the terms that are made of it do not always show."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from gradfit.terms.columns import Columns


@dataclass(frozen=True)
class Extent:
    weight: float
    mean: float
    low: float
    high: float

    def merge(self, other: "Extent") -> "Extent":
        weight = self.weight + other.weight
        mean = self.mean + (other.mean - self.mean) * (other.weight / weight)
        return Extent(weight, mean, min(self.low, other.low), max(self.high, other.high))


@np.errstate(all="ignore")
def extents_of(columns: Columns, names: Iterable[str], weights: str | None) -> dict[str, Extent]:
    """Of these columns, which have no gaps."""
    if not len(columns):
        return {}
    shares = None if weights is None else columns[weights]
    weight, found = float(len(columns) if shares is None else shares.sum()), {}
    for name in names:
        values = columns[name]
        total = values.sum() if shares is None else values.dot(shares)
        found[name] = Extent(weight, float(total / weight), float(values.min()), float(values.max()))
    return found


def merged_extents(first: Mapping[str, Extent], second: Mapping[str, Extent]) -> dict[str, Extent]:
    return {**first, **second, **{name: first[name].merge(second[name]) for name in first if name in second}}
