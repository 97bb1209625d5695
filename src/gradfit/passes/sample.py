"""A sample of the rows for plots and lessons. It is a copy, so that a later change to the data cannot reach it."""

import numpy as np
from msgspec import Struct

from gradfit import routes
from gradfit.arrays import Floats, Indexes
from gradfit.passes.block import Block, joined
from gradfit.records import cached_property, replace
from gradfit.terms.matrix import dense

_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 500_000
HEAD_ROWS = 12


def uniform(numbers: Indexes, seed: int) -> Floats:
    """A uniform number in [0, 1) for each whole number, by the SplitMix64 hash."""
    bits = (numbers.astype(np.uint64) + np.uint64((seed * 0xD1342543DE82EF95 + 1) % 2**64)) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return np.asarray(((bits ^ (bits >> 31)) >> 11) * 2.0**-53)


def kept_whole(block: Block) -> bool:
    return len(block) * (block.width + 1) <= routes.SMALL_CELLS


class Sample(Struct, frozen=True, dict=True):
    """The first rows, and one row at random from each of many equal stretches."""

    kept: Block  # all of a small block, so that the drawing can wait until it is wanted
    rows: int  # that it was drawn from
    first: Block | None = None  # unless they are the first of those kept

    @classmethod
    def of(cls, block: Block) -> "Sample":
        if kept_whole(block):
            return cls(block.copy(), len(block))
        # A late block has only its share of the final sample, so no more than that is drawn.
        count = -(-_size(block) * len(block) // (int(block.positions[0]) + len(block)))
        if (count := min(_size(block), 2 * count + 50)) >= len(block):
            return cls(block.copy(), len(block))
        return cls(_thinned(block, count), len(block), block.take(np.arange(HEAD_ROWS)))

    @property
    def head(self) -> Block:
        return _to_show(self._head)

    @cached_property
    def drawn(self) -> Block:
        return _to_show(self._drawn)

    @property
    def _head(self) -> Block:
        return self.first or self.kept.span(0, HEAD_ROWS)

    @cached_property
    def _drawn(self) -> Block:
        return _thinned(self.kept, _size(self.kept))

    def merge(self, later: "Sample") -> "Sample":
        parts = self, later
        share = min(_size(self._drawn) / (self.rows + later.rows), *(len(part._drawn) / part.rows for part in parts))
        first = max(1, round(share * self.rows))
        counts = first, max(1, round(share * (self.rows + later.rows)) - first)
        head = self._head if len(self._head) == HEAD_ROWS else joined([self._head, later._head]).span(0, HEAD_ROWS)
        drawn = joined([_thinned(part._drawn, count) for part, count in zip(parts, counts, strict=True)])
        return Sample(drawn, self.rows + later.rows, head)


def _to_show(block: Block) -> Block:
    """With a column for each level, unless that would take much room."""
    return replace(block, x=dense(block.x)) if block.coded and len(block) * block.width <= _SAMPLE_CELLS else block


def _thinned(block: Block, count: int) -> Block:
    if count >= len(block):
        return block
    edges = np.arange(count + 1) * len(block) // count
    offsets = uniform(edges[:-1], int(block.positions[0])) * (edges[1:] - edges[:-1])
    return block.take(edges[:-1] + offsets.astype(np.int64))


def _size(block: Block) -> int:
    return max(100, min(_SAMPLE_ROWS, _SAMPLE_CELLS // (1 + block.x.size // len(block))))
