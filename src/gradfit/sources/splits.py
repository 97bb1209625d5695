"""Holdouts and folds. They are drawn from the rows' positions, from whole clusters, or from whole periods."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Indexes, Mask
from gradfit.passes.block import Block
from gradfit.passes.sample import uniform
from gradfit.records import cached_property
from gradfit.terms.columns import Columns

Rows = Block | Columns
Select = tuple[Callable[[Rows], Mask], ...]  # tests, all of which a row must pass


def select_rows(rows: Any, select: Select) -> Any:
    """Those rows of a block, or of some columns, that pass."""
    return rows.where(np.all([test(rows) for test in select], axis=0)) if select else rows


def fold_of(numbers: Indexes, folds: int, seed: int) -> Indexes:
    """Each run of `folds` numbers gives one to every fold, starting at a random one, so the folds are equal."""
    runs = numbers // folds
    first = int(runs.min()) if len(runs) else 0
    turns = (uniform(np.arange(first, runs.max(initial=first) + 1), seed) * folds).astype(np.int64)
    return np.asarray((numbers + turns[runs - first]) % folds)


def held_out(numbers: Indexes, count: int, among: int, seed: int | None) -> Mask:
    """`count` of the numbers below `among`: one at random from each of `count` stretches or, with no seed, the last."""
    if seed is None:
        return numbers >= among - count
    stretch = numbers * count // among
    start, stop = -(-stretch * among // count), -(-(stretch + 1) * among // count)
    return np.asarray(numbers == start + (uniform(stretch, seed) * (stop - start)).astype(np.int64))


class Clusters(Struct, frozen=True, dict=True):
    """The distinct keys in sorted order, with the number of rows of each and the position of its last."""

    keys: Any
    sizes: Indexes
    ends: Indexes

    @classmethod
    def of(cls, columns: Columns) -> "Clusters":
        return cls(_first_way(columns), np.ones(len(columns), dtype=np.int64), columns.numbers)._distinct()

    def merge(self, later: "Clusters") -> "Clusters":
        pairs = (self.keys, later.keys), (self.sizes, later.sizes), (self.ends, later.ends)
        return Clusters(*map(np.concatenate, pairs))._distinct()

    def _distinct(self) -> "Clusters":
        keys, last, places = np.unique(self.keys[::-1], return_index=True, return_inverse=True)
        return Clusters(keys, np.bincount(places, self.sizes[::-1]).astype(np.int64), self.ends[::-1][last])

    @cached_property
    def ranks(self) -> Indexes:
        """Clusters are numbered by where they end, so that their names have no say in a split."""
        return np.argsort(np.argsort(self.ends))

    def numbers(self, rows: Rows) -> Indexes:
        return np.asarray(self.ranks[np.searchsorted(self.keys, _first_way(rows))])

    def covering(self, rows: int) -> int:
        """How many of the last clusters it takes to hold this many rows."""
        return int(np.searchsorted(self.sizes[np.argsort(-self.ends)].cumsum(), rows)) + 1


def _first_way(rows: Rows) -> Any:
    return rows.clusters if rows.clusters.ndim == 1 else rows.clusters[:, 0]


class Periods(Struct, frozen=True):
    """Like `Clusters`, for splits that go by time and keep each period whole."""

    ranks: Indexes  # of the period at each position
    sizes: Indexes  # the rows of each period

    def numbers(self, rows: Rows) -> Indexes:
        return self.ranks[rows.numbers]

    def covering(self, rows: int) -> int:
        return int(np.searchsorted(self.sizes[::-1].cumsum(), rows)) + 1


def _numbers(rows: Rows, clusters: Clusters | Periods | None) -> Indexes:
    return rows.numbers if clusters is None else clusters.numbers(rows)


class Holdout(Struct, frozen=True):
    count: int
    among: int
    seed: int | None
    clusters: Clusters | Periods | None

    def select(self, inside: bool) -> Select:
        return (lambda rows: held_out(_numbers(rows, self.clusters), self.count, self.among, self.seed) == inside,)


class Folds(Struct, frozen=True):
    count: int = 1
    seed: int = 0
    clusters: Clusters | Periods | None = None
    # Folds that run forward are stretches of this many periods in all. The first is only fitted, never scored.
    forward: int = 0

    def of(self, rows: Rows) -> Indexes:
        numbers = _numbers(rows, self.clusters)
        return numbers * self.count // self.forward if self.forward else fold_of(numbers, self.count, self.seed)

    def select(self, fold: int, inside: bool) -> Select:
        test = np.equal if inside else np.less if self.forward else np.not_equal
        return (lambda rows: test(self.of(rows), fold),)


ONE_FOLD = Folds()
