"""Sums by cluster, which merge like any other result of a pass."""

from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Mask
from gradfit.passes.keys import Key
from gradfit.tables.cells.codes import SCATTER


def add_by_place(sums: Floats, places: Indexes, rows: Floats) -> None:
    """sums[places[i]] += rows[i]. NumPy is far quicker at this in one dimension than in two."""
    cells = np.arange(sums.shape[1])[:, None] + places * sums.shape[1]
    np.add.at(sums.reshape(-1), cells.reshape(-1), rows.T.reshape(-1))


class ClusterSums(Struct, frozen=True):
    keys: Any  # distinct, and sorted
    sums: Floats  # a row for each

    def merge(self, other: "ClusterSums") -> "ClusterSums":
        key, distinct = Key.of(np.concatenate([self.keys, other.keys]))
        first, second = np.split(key.codes, [len(self.keys)])
        sums = np.zeros((key.size, self.sums.shape[1]))
        sums[first] = self.sums
        sums[second] += other.sums
        return ClusterSums(distinct, sums)


def pair_keys(clusters: Any) -> Any:
    """One key for each row's two. Two different pairs share it about once in 2⁶⁴."""
    first, second = clusters.astype(np.uint64, copy=False).T
    for _ in range(2):
        first = (first ^ first >> np.uint64(32)) * SCATTER
    return first + second


class Repeats(Struct, frozen=True):
    """Finds the keys that occur more than once. `keys` is sorted, and holds no key more than twice."""

    keys: Any

    @classmethod
    def of(cls, keys: Any) -> "Repeats":
        keys, kept = np.sort(keys), np.ones(len(keys), dtype=bool)
        kept[2:] = keys[2:] != keys[:-2]
        return cls(keys[kept])

    def merge(self, other: "Repeats") -> "Repeats":
        return Repeats.of(np.concatenate([self.keys, other.keys]))

    @property
    def repeated(self) -> Any:
        return self.keys[1:][self.keys[1:] == self.keys[:-1]]


def among(keys: Any, known: Any) -> Mask:
    """Which of the keys are in `known`, which is sorted."""
    if not len(known):
        return np.zeros(len(keys), dtype=bool)
    key, distinct = Key.of(keys)
    return np.asarray((known.take(np.searchsorted(known, distinct), mode="clip") == distinct)[key.codes])
