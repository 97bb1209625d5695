"""Means and spreads, which take time in proportion to the entries however wide the table is."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, Indexes, Matrix
from gradfit.passes.block import Block
from gradfit.passes.extremes import widen, widest
from gradfit.passes.roles import TARGET, TERMS
from gradfit.records import cached_property
from gradfit.terms.matrix import squared

Gathered = TypeVar("Gathered", bound=Any)  # whatever has `moments`
NEAR_ZERO = 8  # spreads: a column whose mean is no farther from zero loses hardly a digit if it is not centered
_AVERAGED_CELLS = 2**15  # a longer sum would wake the threads of BLAS, which then spin beside ours


class Moments(Struct, frozen=True, dict=True):
    """The count, mean and spread of each column and, last, of the target. Matrix-free fits keep no more than this."""

    rows: int
    weight: float
    center: Floats
    sums: Floats  # Σ w (x − center)
    squares: Floats  # Σ w (x − center)²
    rounding: float = 0.0  # as a share of `squares`
    extremes: Floats | None = None  # rows (lowest, highest) of the terms. NaN for a category; None for a CSR array.

    def moved(self, center: Floats) -> "Moments":
        move = self.center - center
        sums = self.sums + self.weight * move
        squares = self.squares + move * (self.sums + sums)
        return Moments(self.rows, self.weight, center, sums, squares, self.rounding + 8 * UNIT, self.extremes)

    def mean_with(self, other: "Moments | None" = None) -> Floats:
        if other is None:
            return self.center + self.sums / self.weight
        return self.center + (self.sums + other.moved(self.center).sums) / (self.weight + other.weight)

    @np.errstate(all="ignore")
    def merge(self, other: "Moments") -> "Moments":
        center = self.mean_with(other)
        a, b = self.moved(center), other.moved(center)
        totals = a.rows + b.rows, a.weight + b.weight, center, a.sums + b.sums, a.squares + b.squares
        return Moments(*totals, max(a.rounding, b.rounding), widest(a.extremes, b.extremes))

    @cached_property
    def spread(self) -> Floats:
        """The population standard deviations."""
        return np.sqrt(np.maximum(self.squares / self.weight - (self.sums / self.weight) ** 2, 0.0))

    @property
    def target_size(self) -> float:
        """Its root mean square."""
        return float(np.hypot(self.spread[TARGET], self.center[TARGET]))

    @property
    def moments(self) -> "Moments":
        return self


def near_mean(block: Block) -> Floats:
    """The mean of a small block, or of a few rows of a large one."""
    stride = 1 + len(block) // (64 if block.sparse else max(64, _AVERAGED_CELLS // max(block.width, 4)))
    x, y, center = block.x[::stride], block.net_y[::stride], np.empty(block.width + 1)
    ones = np.ones(len(y))
    center[TERMS], center[TARGET] = ones @ x, np.add.reduce(y)
    center /= len(y)
    return block.without_fill(center)


def lies_near_zero(block: Block, means: Floats, spreads: float) -> bool:
    """Judging by a few rows, whether every term's mean is within so many spreads of zero."""
    return bool((np.abs(means[TERMS]) < spreads * block.x[:: 1 + len(block) // 64].std(axis=0)).all())


def target_alone(center: Floats) -> Floats:
    """A center that leaves the terms as they are, which saves a shifted copy of the rows."""
    return np.append(np.zeros(len(center) - 1), center[TARGET])


def no_extremes(block: Block) -> Floats | None:
    """For a pass to widen."""
    return None if block.sparse and not block.coded else np.full((2, block.width), np.nan)


def around_mean(block: Block, gather: Callable[[Block, Floats], Gathered], center: Floats, spreads: float) -> Gathered:
    """What `gather` finds around `center`; or around the mean, if that turns out to be more than `spreads` from it.

    Very unequal weights can put it there. A constant column always ends up exactly on its center.
    """
    gathered = gather(block, center)
    moments = gathered.moments
    if np.count_nonzero(far := moments.sums * moments.sums > moments.weight / (1 + spreads**-2) * moments.squares):
        better = block.without_fill(np.where(far, moments.mean_with(), center))
        return gathered if np.array_equal(better, center) else gather(block, better)
    return gathered


@np.errstate(all="ignore")
def measure(block: Block) -> Moments:
    """The moments of one block, in time proportional to its entries."""
    center = near_mean(block)
    if not block.sparse and lies_near_zero(block, center, NEAR_ZERO):
        center = target_alone(center)
    return around_mean(block, _measure_around, center, 2 * NEAR_ZERO)


def _measure_around(block: Block, center: Floats) -> Moments:
    sums, squares = np.zeros((2, block.width + 1))
    extremes = no_extremes(block)
    widen(extremes, block.x)
    for part, x in block.centered(center[TERMS], 2**14):
        weights = part.weighted(np.ones(len(part)))
        sums[TERMS] += weights @ x
        squares[TERMS] += _squares(x, weights, plain=part.weights is None)
    y = block.net_y - center[TARGET]
    sums[TARGET], squares[TARGET] = block.weighted(y).sum(), block.weighted(y).dot(y)
    return Moments(len(block), block.weight, center, sums, squares, (min(len(block), 2**15) + 8) * UNIT, extremes)


def _squares(x: Matrix, weights: Floats, plain: bool) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", x, x) if plain and isinstance(x, np.ndarray) else weights @ squared(x))


def farthest(block: Block, center: Floats, columns: Indexes) -> Floats:
    """The largest distance from `center` in each of these columns, where the target counts as the last."""
    features = columns[columns < block.width]
    chosen = np.append(features, block.width)
    distances = [np.abs(z[:, 1:]).max(axis=0) for _, z in block.columns(features).shifted(center[chosen])]
    return np.asarray(np.max(distances, axis=0)[: len(columns)])
