"""One pass that gives each of many small groups its own cross-products."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, Indexes
from gradfit.passes.block import Block
from gradfit.passes.keys import Key
from gradfit.passes.stream import in_threads
from gradfit.passes.summary import Summary
from gradfit.records import replace
from gradfit.terms.matrix import dense

_TILE_CELLS = 2**19
_MOST_PADDING = 1.25


class GroupedRows(Struct, frozen=True):
    """The block is sorted by group: group g has the rows from `starts[g]`, `counts[g]` of them."""

    block: Block
    counts: Indexes
    starts: Indexes
    threads: int

    @classmethod
    def of(cls, block: Block, key: Key, threads: int) -> "GroupedRows":
        codes, columns = key.codes, dense(block.x).T
        block = replace(block, x=columns.T[:, :0])
        if (codes[1:] < codes[:-1]).any():  # sorting numbers is several times quicker than finding their order
            order = np.sort(codes << 32 | np.arange(len(codes))) & 2**32 - 1
            block, given, columns = block.take(order), columns, np.empty(columns.shape, columns.dtype)
            in_threads(lambda term: given[term].take(order, out=columns[term], mode="clip"), range(len(given)), threads)
        return cls(replace(block, x=columns.T), key.counts, key.counts.cumsum() - key.counts, threads)

    def rows_of(self, group: int) -> Block:
        return self.block.span(int(self.starts[group]), int(self.starts[group] + self.counts[group]))

    def sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts)

    def extremes(self, x: Floats, places: Sequence[int]) -> Floats:
        """For each group, the rows (lowest, highest) of these columns."""

        def of_column(place: int) -> list[Floats]:
            return [end.reduceat(x[:, place], self.starts) for end in (np.fmin, np.fmax)]

        found = in_threads(of_column, places, self.threads)
        return np.array(found, float).reshape(len(places), 2, len(self.starts)).T

    def tiles(self, groups: Indexes) -> Iterator[Indexes]:
        """These groups, a cacheful at a time, each with others of nearly its own size."""
        groups = groups[np.argsort(self.counts[groups], kind="stable")]
        counts, first = self.counts[groups], 0
        while first < len(groups):
            alike = int(np.searchsorted(counts, int(_MOST_PADDING * counts[first]), "right"))
            last = min(alike, first + 1 + _TILE_CELLS // (int(counts[first]) * (self.block.width + 2)))
            yield groups[first:last]
            first = last


class StackedSummaries(Struct, frozen=True):
    """For each group, what a `Summary` holds. Its center is near the group's mean."""

    rows: Indexes
    center: Floats
    products: Floats
    log_weights: Floats
    rounding: float

    @classmethod
    def of(cls, grouped: GroupedRows, tile: Indexes) -> tuple["StackedSummaries", Floats]:
        """With each group's √w [1, x − center, y − center]. A short one is padded with zeros."""
        block, counts = grouped.block, grouped.counts[tile]
        places = np.arange(counts.max())
        real = places < counts[:, None]
        rows = grouped.starts[tile, None] + places * real
        z, center = np.empty((block.width + 2, *rows.shape)), np.empty((len(tile), block.width + 1))
        z[0] = real
        for place, column in enumerate([*block.x.T, block.net_y]):
            cells = column.take(rows) if column.flags.c_contiguous else column[rows]
            center[:, place] = cells @ np.full(len(places), 1 / len(places))
            np.subtract(cells, center[:, place, None], out=z[place + 1])
        log_weights = np.zeros(len(tile))
        if counts.min() < len(places):
            z[1:] *= real
        if block.weights is not None:
            weights = block.weights.take(rows)
            log_weights = np.log(weights).sum(axis=1, where=real)
            z *= np.sqrt(weights)
        z = z.swapaxes(0, 1)
        return cls(counts, center, z @ z.mT, log_weights, (len(places) + 16) * UNIT), z

    def summary(self, place: int) -> Summary:
        products = self.products[place]
        figures = np.sqrt(products.diagonal()), self.rounding, float(self.log_weights[place])
        return Summary(int(self.rows[place]), self.center[place], products, *figures)
