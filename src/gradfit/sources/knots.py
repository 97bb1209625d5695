"""A spline's knots: exact quantiles of the training rows, which need not fit in memory."""

import math
from functools import partial
from itertools import pairwise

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


Window = tuple[int, Floats]  # how many values are at most its lower end, and those that lie strictly inside it


def _windows(values: Floats, ends: list[Floats]) -> list[Window]:
    return [(int(np.count_nonzero(values <= low)), values[(low < values) & (values < high)]) for low, high in ends]


def _merged(first: list[Window], second: list[Window]) -> list[Window]:
    return [(a[0] + b[0], np.concatenate([a[1], b[1]])) for a, b in zip(first, second, strict=True)]


def _between(ordered: Floats, rank: float) -> float:
    """The value of a rank that need not be whole. Beyond the ends, it is theirs."""
    whole = math.floor(rank)
    before, after = ordered.take([whole, whole + 1], mode="clip")
    return float(before + (after - before) * (rank - whole))


def quantiles(values: Stream[Floats], parts: int) -> list[float]:
    """The least value, those that cut them into equal parts, and the largest. Empty if there are no values.

    A sketch that had to leave values out still shows where each quantile lies, and a second pass gathers those near.
    """
    sketch = values.map(Sketch.of).fold(Sketch.merge)
    if sketch is None or not sketch.count:
        return []
    known, ranks = np.sort(sketch.values), np.arange(1, parts) * (sketch.count - 1) / parts
    if not sketch.slack:
        return [known[0], *(_between(known, rank) for rank in ranks), sketch.largest]
    padded, reach = np.append(known, sketch.largest), np.array([-1, 1]) * (sketch.slack + 2 * sketch.step)
    ends = [padded.take((int(rank) + reach) // sketch.step, mode="clip") for rank in ranks]
    found = []
    for rank, (low, high), (below, inside) in zip(
        ranks, ends, values.map(partial(_windows, ends=ends)).reduce(_merged), strict=True
    ):
        found.append(_between(np.concatenate([[low], np.sort(inside), [high]]), rank - below + 1))
    return [known[0], *found, sketch.largest]


def _finite(columns: Columns, of: Expression) -> Floats:
    values: Floats = evaluate(of, columns)
    return values if (finite := np.isfinite(values)).all() else values[finite]


def knots_of(spline: Call, rows: Stream[Columns]) -> tuple[Expression, ...]:
    """The ends of the rows' range, and between them the knots that the formula names, or else quantiles."""
    of, _, size, *named = spline.arguments
    found = list(map(float, quantiles(rows.map(partial(_finite, of=of)), int(evaluate(size, {})) or 1)))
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
