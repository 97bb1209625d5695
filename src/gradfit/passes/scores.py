"""The passes behind robust standard errors: sums of the rows' scores, and of their products.

A row's score is its term in the gradient, w ρ′(r) [1, x − center], here whitened: multiplied by a factor T of the
inverse Hessian.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Number
from gradfit.descent.losses import SQUARED, Loss
from gradfit.passes.block import Block
from gradfit.passes.clusters import ClusterSums, add_by_place, among, pair_keys
from gradfit.passes.gradient import residuals
from gradfit.passes.keys import Key
from gradfit.passes.roles import TARGET, TERMS
from gradfit.passes.several import along_lines
from gradfit.passes.summary import summarize_around
from gradfit.records import replace
from gradfit.terms.matrix import Coded

CLEAR = 300.0  # up to this ‖T‖, products of the rows as they are keep ten digits
SOLE = 1 - 1e-9  # a row with this leverage fixes a coefficient alone, and has no residual to learn from


class Scores(Struct, frozen=True):
    """A fit, as far as its scores depend on it. The residual is r = θ · [1, x − center] − (y − center)."""

    center: Floats  # of the columns, and then the target
    theta: Floats
    factor: Floats  # T, with TTᵀ the inverse of the Hessian Σ w ρ″(r) zzᵀ, for z = [1, x − center]
    loss: Loss = SQUARED
    unit: float = 1.0  # a typical w ρ′(r). Scores are divided by it, so that their squares stay in range.
    norm: float = 1.0  # ‖T‖, for standardized columns
    implicit: bool = False  # as for any pass

    @property
    def ill_conditioned(self) -> bool:
        """If so, each row is whitened before it is multiplied, which keeps twice the digits."""
        return self.norm > CLEAR

    def residuals(self, block: Block) -> Floats:
        return residuals(block, self.center, self.theta, implicit=self.implicit)

    def slopes(self, block: Block, r: Floats) -> Floats:
        """w ρ′(r), in the unit."""
        return np.asarray(block.weighted(self.loss.derivative(r, 0.0) / self.unit))

    def whitened(self, block: Block, least_rows: int = 256) -> Iterator[tuple[Block, Floats, Floats]]:
        """A few rows at a time: the rows, their residuals, and their [1, x − center] T."""
        lines = np.vstack([self.theta, self.factor.T])
        for part, _, found in along_lines(block, self.center, lines, least_rows=least_rows):
            yield part, found[0] - (part.net_y - self.center[TARGET]), found[1:].T

    def each(self, block: Block, least_rows: int = 256) -> Iterator[Floats]:
        """The scores of a few rows at a time."""
        for part, r, rows in self.whitened(block, least_rows):
            rows *= self.slopes(part, r)[:, None]
            yield rows

    def all(self, block: Block) -> Floats:
        return np.concatenate(list(self.each(block)))


def products(block: Block, scores: Scores) -> Floats:
    """Σ s sᵀ"""
    if scores.ill_conditioned:
        return np.asarray(sum(rows.T @ rows for rows in scores.each(block)))
    slopes = scores.slopes(block, scores.residuals(block))
    weighted = replace(block, weights=np.square(slopes, out=slopes), y=np.zeros(len(block)), offset=None)
    summary = summarize_around(weighted, center := np.append(scores.center[TERMS], 0.0))
    summary = summary.moved(center) if block.sparse else summary
    return np.asarray(scores.factor.T @ summary.gram @ scores.factor)


class LeveragedProducts(Struct, frozen=True):
    """Σ s sᵀ ÷ (1 − h) to some power, where h is a row's leverage."""

    products: Floats
    sole_rows: int

    @classmethod
    def of(cls, block: Block, scores: Scores, power: int) -> "LeveragedProducts":
        total, sole = np.zeros((scores.factor.shape[1],) * 2), 0
        for part, r, rows in scores.whitened(block):
            leverage = part.weighted(np.einsum("ij,ij->i", rows, rows))
            rows *= (scores.slopes(part, r) / (1 - np.minimum(leverage, SOLE)) ** (power / 2))[:, None]
            total += rows.T @ rows
            sole += int(np.count_nonzero(leverage >= SOLE))
        return cls(total, sole)

    def merge(self, other: "LeveragedProducts") -> "LeveragedProducts":
        return LeveragedProducts(self.products + other.products, self.sole_rows + other.sole_rows)


class LaggedProducts(Struct, frozen=True):
    """Σᵢⱼ (L + 1 − |i − j|) sᵢ sⱼᵀ over the rows that are at most L apart.

    That many windows of L + 1 rows hold both i and j, so this is Σ S Sᵀ over the windows' sums S, at a cost that grows
    only with log L.
    """

    lags: int
    products: Floats
    first: Floats  # the first L scores, and the last, for the windows that reach into a neighbour
    last: Floats

    @classmethod
    def of(cls, block: Block, scores: Scores, lags: int) -> "LaggedProducts":
        return reduce(cls.merge, (cls.of_rows(rows, lags) for rows in scores.each(block, max(256, 4 * lags))))

    @classmethod
    def of_rows(cls, rows: Floats, lags: int) -> "LaggedProducts":
        # The columns lie end to end, with L zeros after each, so that every sum is one long addition.
        length = len(rows) + lags
        padded = np.zeros(lags + rows.shape[1] * length)
        padded[lags:].reshape(-1, length)[:, : len(rows)] = rows.T
        windows = _window_sums(padded, lags + 1).reshape(-1, length)
        return cls(lags, windows @ windows.T, rows[:lags].copy(), rows[max(len(rows) - lags, 0) :].copy())

    def merge(self, later: "LaggedProducts") -> "LaggedProducts":
        lags = self.lags
        # A window across the seam has a rows before it and L + 1 − a after it.
        before = self.last[::-1].cumsum(axis=0).take(np.arange(lags), axis=0, mode="clip")
        after = later.first.cumsum(axis=0).take(np.arange(lags)[::-1], axis=0, mode="clip")
        across, last = before.T @ after, np.vstack([self.last, later.last])
        ends = np.vstack([self.first, later.first])[:lags], last[len(last) - min(lags, len(last)) :]
        return LaggedProducts(lags, self.products + later.products + across + across.T, *ends)


def _window_sums(values: Floats, size: int) -> Floats:
    """The sum of each run of `size` values, from runs of half that size."""
    if size == 1:
        return values
    half = size // 2
    halves = _window_sums(values, half)
    sums = halves[:-half] + halves[half:]
    return np.add(sums[:-1], values[size - 1 :], out=sums[:-1]) if size % 2 else sums


def cluster_sums(block: Block, scores: Scores, keys: list[Any]) -> list[ClusterSums]:
    """Σ s in each cluster, for each of these ways to group the block's rows."""
    ways = [Key.of(each) for each in keys]
    if scores.ill_conditioned or not (_lies_by_column(block) or block.tiled("cluster sums")):
        totals = [np.zeros((key.size, scores.factor.shape[1])) for key, _ in ways]
        start = 0
        for rows in scores.each(block):
            for sums, (key, _) in zip(totals, ways, strict=True):
                add_by_place(sums, key.codes[start : start + len(rows)], rows)
            start += len(rows)
    else:
        slopes = scores.slopes(block, scores.residuals(block))
        totals = [_sums_by(key, block, scores.center[TERMS], slopes) @ scores.factor for key, _ in ways]
    return [ClusterSums(distinct, sums) for (_, distinct), sums in zip(ways, totals, strict=True)]


def _lies_by_column(block: Block) -> bool:
    return block.coded or (not block.sparse and block.x.strides[0] == block.x.itemsize)


def _sums_by(key: Key, block: Block, center: Floats, slopes: Floats) -> Floats:
    """Σ slope × [1, x − center], for the rows of each level of the key."""
    sums = np.zeros((key.size, block.width + 1))
    if not _lies_by_column(block):
        from gradfit.passes.compiled import kernels

        kernels.add_by_place(sums, key.codes, block.x, center, slopes)
        return sums
    sums[:, 0] = key.sums(slopes)
    x = block.x if block.coded else Coded(block.x, np.arange(block.width), (), block.width)
    for category in x.categories:
        used = category.columns >= 0
        sums[:, 1 + category.columns[used]] = category.sums_by(key.codes, key.size, slopes)[:, used]
    sums[:, 1:] -= np.outer(sums[:, 0], center)
    for place, column in zip(x.places, x.numbers.T, strict=True):
        sums[:, 1 + place] = key.sums(np.subtract(column, center[place], dtype=float) * slopes)
    return sums


class TwoWaySums(Struct, frozen=True):
    """The scores by each of two clusterings, and by the pair of them.

    In a panel most pairs have one row. Those go straight into `lone`, or their sums would be as large as the table.
    """

    ways: tuple[ClusterSums, ...]  # the first, the second, and the pairs that have several rows
    lone: Number  # Σ s sᵀ

    @classmethod
    def of(cls, block: Block, scores: Scores, repeated: Any) -> "TwoWaySums":
        pairs = pair_keys(block.clusters)
        shared = among(pairs, repeated)
        by_pair = ClusterSums(pairs[:0], np.zeros((0, scores.factor.shape[1])))
        if (together := block.where(shared)) is not None:
            by_pair = cluster_sums(together, scores, [pairs[shared]])[0]
        alone = block.where(~shared)
        ways = *cluster_sums(block, scores, list(block.clusters.T)), by_pair
        return cls(ways, 0.0 if alone is None else products(alone, scores))

    def merge(self, other: "TwoWaySums") -> "TwoWaySums":
        return TwoWaySums(tuple(map(ClusterSums.merge, self.ways, other.ways)), self.lone + other.lone)
