"""The rows in the order of time, wherever they stand in the table."""

import operator
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes
from gradfit.errors import InputError
from gradfit.messages import option, quoted
from gradfit.passes.block import Block
from gradfit.passes.keys import Key
from gradfit.passes.stream import Stream

_CELLS_AT_ONCE = 2**16


class Timeline(Struct, frozen=True):
    """Each array has an entry for each position in the source."""

    time: str  # the names, for messages
    panel: str | None
    periods: Indexes  # from 0. A period that no row has is a gap
    units: Indexes | None

    def series(self, rows: Stream[Block], values_of: Callable[[Block], Floats]) -> "Series":
        """A row of values for each row, gathered in memory."""
        parts = rows.map(partial(_with_positions, values_of=values_of)).reduce(operator.add)
        positions, values = map(np.concatenate, zip(*parts, strict=True))
        periods = self.periods[positions]
        span = int(np.ptp(periods)) + 1
        # The units follow one another, so far apart that no lag reaches from one to the next.
        places = periods if self.units is None else periods + Key.of(self.units[positions])[0].codes * 2 * span
        order = np.argsort(places)
        steps = np.diff(places[order])
        if not steps.all():
            first, second = np.sort(positions[order[steps.argmin() :][:2]]) + 1
            same = f"Rows {first:,} and {second:,} have the same {quoted(self.time)}"
            raise InputError(
                f"{same} and {quoted(self.panel)}. A unit of {option('panel')} has one row for each time."
                if self.panel
                else f"{same}. If the table follows several units over time, name their column with {option('panel')}."
            )
        return Series(values.take(order, axis=0), steps, span)


def _with_positions(block: Block, values_of: Callable[[Block], Floats]) -> list[tuple[Indexes, Floats]]:
    return [(block.numbers, values_of(block))]


class Series(Struct, frozen=True):
    values: Floats  # by unit, and then by time
    steps: Indexes  # the periods from each row to the next
    span: int  # the periods from the first time to the last

    def with_gaps(self, lags: int) -> Iterator[Floats]:
        """A few periods at a time, with zeros for those that have no row. No gap need be longer than the lags."""
        places = np.append(0, np.minimum(self.steps, lags + 1).cumsum())
        size = max(_CELLS_AT_ONCE // (1 + self.values.shape[1]), 4 * lags, 1)
        for start in range(0, places[-1] + 1, size):
            rows = slice(*np.searchsorted(places, [start, start + size]))
            filled = np.zeros((size, self.values.shape[1]))
            filled[places[rows] - start] = self.values[rows]
            yield filled
