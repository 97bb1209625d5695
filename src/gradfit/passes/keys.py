"""Keys: columns that sort the rows into levels, such as workers or firms, held as one code for each row."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Mask, Matrix
from gradfit.passes.threads import CELLS_AT_ONCE
from gradfit.records import cached_property
from gradfit.sums import sums_by_code
from gradfit.tables.cells.codes import factorized

_CACHED_ROWS = CELLS_AT_ONCE // 2


class Key(Struct, frozen=True, dict=True):
    """Codes run from 0 to `size` − 1, and each of them occurs."""

    codes: Indexes
    counts: Indexes  # the rows of each level

    @classmethod
    def of(cls, values: Any) -> tuple["Key", Any]:
        """The key of an array of numbers, and the number that each code stands for, in rising order."""
        codes, counts, levels = factorized(values)
        return cls(codes, counts), levels

    @property
    def size(self) -> int:
        return len(self.counts)

    @cached_property
    def examples(self) -> Indexes:
        """One row of each level."""
        rows = np.empty(self.size, dtype=np.int64)
        rows[self.codes] = np.arange(len(self.codes))
        return rows

    def sums(self, values: Floats | None) -> Floats:
        """Within each level. None stands for ones."""
        return self.counts.astype(float) if values is None else sums_by_code(self.codes, values, self.size)

    def nested_in(self, groups: Any) -> bool:
        """Whether each level lies within one group. `groups` has a value for each row."""
        return bool(np.array_equal(groups.take(self.examples).take(self.codes), groups))


def summed(keys: Sequence[Key], effects: Sequence[Floats]) -> Iterator[tuple[slice, Floats]]:
    """A few rows at a time, with the sum of their levels' effects."""
    for start in range(0, len(keys[0].codes), _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        total = effects[0].take(keys[0].codes[rows], axis=0, mode="clip")
        for key, own in zip(keys[1:], effects[1:], strict=True):
            total += own.take(key.codes[rows], axis=0, mode="clip")
        yield rows, total


def combined(keys: Sequence[Key]) -> Key:
    """A level for each combination that occurs."""
    key = keys[0]
    for other in keys[1:]:
        key = Key.of(key.codes * other.size + other.codes)[0]
    return key


def cross_table(first: Key, second: Key, weights: Floats | None, dense: bool) -> Matrix:
    """The weight of the rows at each pair of levels."""
    shape = first.size, second.size
    cells = first.codes * second.size
    cells += second.codes
    if dense:
        return sums_by_code(cells, weights, first.size * second.size).reshape(shape)
    from scipy import sparse

    index = np.int32 if len(cells) < 2**31 else np.int64
    if weights is not None:
        return sparse.csr_array((weights, (first.codes.astype(index), second.codes.astype(index))), shape)
    # With no weights to carry along, one sort of the cells takes half of the time that SciPy takes to sort each row.
    cells = cells.astype(np.int32) if first.size * second.size < 2**31 else cells
    cells.sort()
    cells -= np.repeat(np.arange(first.size, dtype=cells.dtype) * second.size, first.counts)
    starts = np.append(0, first.counts.cumsum()).astype(index)
    table = sparse.csr_array((np.ones(len(cells)), cells.astype(index, copy=False), starts), shape)
    table.sum_duplicates()
    return table


def singletons(keys: Sequence[Key]) -> Mask | None:
    """The rows that are alone in a level, or come to be once others have gone. None if there are none.

    Each level keeps the sum of its rows' numbers, which names the row when only one is left. So a round takes time
    only for the rows that it drops.
    """
    if all(key.counts.min() > 1 for key in keys):
        return None
    dropped = np.zeros(len(keys[0].codes), dtype=bool)
    tallies = [(key.codes, key.counts.copy(), np.zeros(key.size, dtype=np.int64)) for key in keys]
    numbers = np.arange(len(dropped))
    for codes, _, totals in tallies:
        np.add.at(totals, codes, numbers)
    alone = [totals[counts == 1] for _, counts, totals in tallies]
    while len(rows := np.unique(np.concatenate(alone))):
        dropped[rows] = True
        alone = []
        for codes, counts, totals in tallies:
            levels = codes[rows]
            np.subtract.at(counts, levels, 1)
            np.subtract.at(totals, levels, rows)
            alone.append(totals[levels[counts[levels] == 1]])
    return dropped
