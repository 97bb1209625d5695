"""One pass that gives each of many small groups its own cross-products."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, Indexes
from gradfit.passes.block import Block
from gradfit.passes.keys import Key
from gradfit.passes.summary import Summary

_TILE_CELLS = 2**19
_MOST_PADDING = 1.25


class GroupedRows(Struct, frozen=True):
    """Group g has the rows `order[starts[g] :][: counts[g]]`. There is no `order` if they are sorted already."""

    block: Block
    counts: Indexes
    starts: Indexes
    order: Indexes | None

    @classmethod
    def of(cls, block: Block, key: Key) -> "GroupedRows":
        codes, order = key.codes, None
        if (codes[1:] < codes[:-1]).any():  # sorting numbers is several times quicker than finding their order
            order = np.sort(codes << 32 | np.arange(len(codes))) & 2**32 - 1
        return cls(block, key.counts, key.counts.cumsum() - key.counts, order)

    def rows_of(self, group: int) -> Block:
        start, stop = int(self.starts[group]), int(self.starts[group] + self.counts[group])
        return self.block.span(start, stop) if self.order is None else self.block.take(self.order[start:stop])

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
    """For each group, what a `Summary` holds. Its center is the group's first row."""

    rows: Indexes
    center: Floats
    products: Floats
    log_weights: Floats
    rounding: float

    @classmethod
    def of(cls, grouped: GroupedRows, tile: Indexes) -> "StackedSummaries":
        """A short group is padded with its first row, which the shift turns into zeros."""
        block, counts = grouped.block, grouped.counts[tile]
        places = np.arange(counts.max())
        real = places < counts[:, None]
        rows = grouped.starts[tile, None] + places * real
        rows = rows if grouped.order is None else grouped.order.take(rows)
        z, center = np.empty((block.width + 2, *rows.shape)), np.empty((len(tile), block.width + 1))
        z[0] = real
        for place, column in enumerate([*block.x.T, block.net_y]):
            cells = column.take(rows) if column.flags.c_contiguous else column[rows]
            center[:, place] = cells[:, 0]
            np.subtract(cells, center[:, place, None], out=z[place + 1])
        log_weights = np.zeros(len(tile))
        if block.weights is not None:
            weights = block.weights.take(rows)
            log_weights = np.log(weights).sum(axis=1, where=real)
            z *= np.sqrt(weights)
        products = z.transpose(1, 0, 2) @ z.transpose(1, 2, 0)
        return cls(counts, center, products, log_weights, (len(places) + 16) * UNIT)

    def summary(self, place: int) -> Summary:
        products = self.products[place]
        figures = np.sqrt(products.diagonal()), self.rounding, float(self.log_weights[place])
        return Summary(int(self.rows[place]), self.center[place], products, *figures)
