"""A spline's knots: exact quantiles of the training rows, which need not fit in memory."""

import operator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import listed, quoted
from gradfit.passes.stream import Stream
from gradfit.records import replace
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import Call, Expression, evaluate, written

_MOST_VALUES = 2**22


class Sketch(Struct, frozen=True):
    """Some of `count` values, each standing for `step` of them. A rank among these is off by at most `slack`."""

    values: Floats
    count: int
    largest: float
    step: int = 1
    slack: int = 0

    @classmethod
    def of(cls, values: Floats) -> "Sketch":
        return cls(values, len(values), float(values.max(initial=-np.inf)))

    def halved(self) -> "Sketch":
        return replace(self, values=np.sort(self.values)[::2], step=2 * self.step, slack=self.slack + self.step)

    def merge(self, other: "Sketch") -> "Sketch":
        if self.step != other.step:
            return self.halved().merge(other) if self.step < other.step else other.merge(self)
        values, largest = np.concatenate([self.values, other.values]), max(self.largest, other.largest)
        merged = Sketch(values, self.count + other.count, largest, self.step, self.slack + other.slack)
        return merged.halved() if len(values) > _MOST_VALUES else merged


def _between(ordered: Floats, ranks: Any) -> Any:
    """The value of each rank, which need not be whole. Beyond the ends, it is theirs."""
    return np.interp(ranks, np.arange(len(ordered)), ordered)


def quantiles(values: Stream[Floats], parts: int) -> list[float]:
    """The least value, those that cut them into equal parts, and the largest. Empty if there are no values.

    A sketch that had to leave values out still shows where each quantile lies, and a second pass gathers those near.
    """
    sketch = values.map(Sketch.of).fold(Sketch.merge)
    if sketch is None or not sketch.count:
        return []
    known, ranks = np.sort(sketch.values), np.arange(1, parts) * (sketch.count - 1) / parts
    if not sketch.slack:
        return [known[0], *_between(known, ranks), sketch.largest]
    padded, reach = np.append(known, sketch.largest), np.array([-1, 1]) * (sketch.slack + 2 * sketch.step)
    ends = [padded.take((int(rank) + reach) // sketch.step, mode="clip") for rank in ranks]
    # For each span and each pair of ends: how many values are at most the lower, and those that lie between them.
    windows = values.map(lambda x: [[(np.sum(x <= low), x[(low < x) & (x < high)]) for low, high in ends]])
    found = []
    for rank, (low, high), *spans in zip(ranks, ends, *windows.reduce(operator.add), strict=True):
        below, inside = zip(*spans, strict=True)
        found.append(_between(np.sort(np.concatenate([[low, high], *inside])), rank - sum(below) + 1))
    return [known[0], *found, sketch.largest]


def knots_of(spline: Call, rows: Stream[Columns]) -> tuple[Expression, ...]:
    """The ends of the rows' range, and between them the knots that the formula names, or else quantiles."""
    of, _, size, *named = spline.arguments
    values = rows.map(partial(evaluate, of)).map(lambda x: x if (finite := np.isfinite(x)).all() else x[finite])
    found = list(map(float, quantiles(values, int(evaluate(size, {})) or 1)))
    if not found:
        raise InputError(f"No row has a value for {quoted(written(spline))}.")
    knots = (found[0], *(named[1:-1] or found[1:-1]), found[-1])
    if all(evaluate(before, {}) < evaluate(after, {}) for before, after in pairwise(knots)):
        return knots
    fault = (
        "Its knots must rise, and lie inside the range of the rows" if named[1:-1] else "Too many rows share a value"
    )
    raise InputError(
        f"{quoted(written(spline))} would have its ends and knots at {listed(map(written, knots), 12)}. {fault}. "
        "Ask for fewer terms, or name other knots, as in spline(x, knots=[20, 40])."
    )
