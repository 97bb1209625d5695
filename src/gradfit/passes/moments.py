"""Means and spreads, which take time in proportion to the entries however wide the table is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradfit.arrays import UNIT, Floats, Indexes
from gradfit.passes.block import Block


@dataclass(frozen=True)
class Moments:
    """The count, mean and spread of each column and, last, of the target. Matrix-free fits keep no more than this."""

    rows: int
    weight: float
    center: Floats
    sums: Floats  # Σ w (x − center)
    squares: Floats  # Σ w (x − center)²
    rounding: float = 0.0  # as a share of `squares`

    def moved(self, center: Floats) -> "Moments":
        move = self.center - center
        sums = self.sums + self.weight * move
        squares = self.squares + move * (self.sums + sums)
        return Moments(self.rows, self.weight, center, sums, squares, self.rounding + 8 * UNIT)

    def mean_with(self, other: "Moments | None" = None) -> Floats:
        if other is None:
            return self.center + self.sums / self.weight
        return self.center + (self.sums + other.moved(self.center).sums) / (self.weight + other.weight)

    @np.errstate(all="ignore")
    def merge(self, other: "Moments") -> "Moments":
        center = self.mean_with(other)
        a, b = self.moved(center), other.moved(center)
        sums, squares, rounding = a.sums + b.sums, a.squares + b.squares, max(a.rounding, b.rounding)
        return Moments(a.rows + b.rows, a.weight + b.weight, center, sums, squares, rounding)

    @cached_property
    def spread(self) -> Floats:
        """The population standard deviations."""
        return np.sqrt(np.maximum(self.squares / self.weight - (self.sums / self.weight) ** 2, 0.0))

    @property
    def target_size(self) -> float:
        """Its root mean square."""
        return float(np.hypot(self.spread[-1], self.center[-1]))

    @property
    def moments(self) -> "Moments":
        return self


def near_mean(block: Block) -> Floats:
    """A mean of a few rows, taken so that a constant column gets exactly its own value."""
    stride = max(1, len(block) // 64)
    if block.sparse:  # a shift would fill in the zeros, so only columns without any get one
        full = np.flatnonzero(block.stored == len(block))
        center = np.zeros(block.width + 1)
        center[np.append(full, -1)] = _mean(np.column_stack([block.x[::stride][:, full].toarray(), block.y[::stride]]))
        return center
    return _mean(np.column_stack([block.x[::stride], block.y[::stride]]))


def _mean(rows: Floats) -> Floats:
    return np.asarray(rows[0] + (rows - rows[0]).mean(axis=0))


@np.errstate(all="ignore")
def measure(block: Block) -> Moments:
    """The moments of one block, in time proportional to its entries."""
    center = near_mean(block)
    if block.sparse:
        from gradfit.passes.compiled import kernels

        x = block.x
        sums, squares = kernels.sparse_moments(x.data, x.indices, x.indptr, block.y, block.weights, center)
    else:
        sums, squares = np.zeros((2, block.width + 1))
        for part, z in block.shifted(center):
            weights = part.weighted(z[:, 0])
            sums += weights @ z[:, 1:]
            squares += weights @ z[:, 1:] ** 2
    return Moments(len(block), block.weight, center, sums, squares, (len(block) + 8) * UNIT)


def farthest(block: Block, center: Floats, columns: Indexes) -> Floats:
    """The largest distance from `center` in each of these columns, where the target counts as the last."""
    features = columns[columns < block.width]
    chosen = np.append(features, block.width)
    distances = [np.abs(z[:, 1:]).max(axis=0) for _, z in block.columns(features).shifted(center[chosen])]
    return np.asarray(np.max(distances, axis=0)[: len(columns)])
