"""Choosing rows: a sample for the plots, a holdout, and folds. Each choice depends on a row's position alone."""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats, Indexes, Mask
from gradfit.passes.block import Block, joined

_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 500_000
HEAD_ROWS = 12


def _draws(numbers: Indexes, seed: int) -> Floats:
    """A uniform number in [0, 1) for each whole number, by the SplitMix64 hash."""
    bits = (numbers.astype(np.uint64) + np.uint64((seed * 0xD1342543DE82EF95 + 1) % 2**64)) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return np.asarray(((bits ^ (bits >> 31)) >> 11) * 2.0**-53)


def fold_of(positions: Indexes, folds: int, seed: int) -> Indexes:
    """Each run of `folds` rows gives one row to every fold, starting at a random one, so the folds are equal."""
    runs = positions // folds
    first = int(runs.min(initial=0) if not len(runs) else runs[0])
    turns = (_draws(np.arange(first, runs.max(initial=first) + 1), seed) * folds).astype(np.int64)
    return np.asarray((positions + turns[runs - first]) % folds)


def held_out(positions: Indexes, count: int, rows: int, seed: int | None) -> Mask:
    """`count` of `rows` rows: one at random from each of `count` equal stretches or, with no seed, the last ones."""
    if seed is None:
        return positions >= rows - count
    stretch = positions * count // rows
    start, stop = -(-stretch * rows // count), -(-(stretch + 1) * rows // count)
    return np.asarray(positions == start + (_draws(stretch, seed) * (stop - start)).astype(np.int64))


@dataclass(frozen=True)
class Sample:
    """The first rows, and rows drawn at random: those with the smallest `keys`, in their original order."""

    head: Block
    drawn: Block
    keys: Floats

    @classmethod
    def of(cls, block: Block) -> "Sample":
        # Few rows of a late block can make it into the sample, so not many more than those are drawn.
        likely = _size(block) * max(len(block), 100_000) // (int(block.positions[0]) + 1)
        count = min(len(block), _size(block), 50 + 2 * likely)
        random = np.random.default_rng(int(block.positions[0]))
        gaps = random.exponential(size=count)
        # These are the smallest `count` of len(block) uniform numbers, without drawing the others.
        keys = np.cumsum(gaps) / (gaps.sum() + random.gamma(len(block) + 1 - count))
        rows = np.sort(random.choice(len(block), count, replace=False))
        return cls(block.take(np.arange(min(len(block), HEAD_ROWS))), block.take(rows), random.permutation(keys))

    def merge(self, other: "Sample") -> "Sample":
        keys = np.concatenate([self.keys, other.keys])
        rows = np.sort(np.argsort(keys)[: _size(self.drawn)])
        head = self.head if len(self.head) == HEAD_ROWS else joined([self.head, other.head]).span(0, HEAD_ROWS)
        return Sample(head, joined([self.drawn, other.drawn]).take(rows), keys[rows])


def _size(block: Block) -> int:
    return _SAMPLE_ROWS if block.sparse else max(100, min(_SAMPLE_ROWS, _SAMPLE_CELLS // (block.width + 1)))
