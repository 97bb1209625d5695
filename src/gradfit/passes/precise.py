"""The gradient from the raw rows in double-double arithmetic: the pass behind refinement."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.descent.losses import SQUARED, ResidualLoss
from gradfit.passes import double
from gradfit.passes.block import Block
from gradfit.passes.gradient import RowTotals, sums_of
from gradfit.passes.roles import PARAMETERS
from gradfit.terms.matrix import entries

_CACHED_ENTRIES = 2**15


class PreciseTotals(Struct, frozen=True):
    """Σ w ρ′(r) [1, x] as `high` + `low`. The other fields are those of `RowTotals`."""

    high: Floats
    low: Floats
    loss: float
    squares: float
    depth: int

    def merge(self, other: "PreciseTotals") -> "PreciseTotals":
        high, low = double.add(self.high, self.low, other.high, other.low)
        depth = max(self.depth, other.depth) + 1
        return PreciseTotals(high, low, self.loss + other.loss, self.squares + other.squares, depth)

    def around(self, x_center: Floats) -> RowTotals:
        """Centered, which cancels many digits, and only then rounded to float64."""
        shifts = double.times(self.high[0], self.low[0], -np.append(0.0, x_center))
        return RowTotals(
            double.add(self.high, self.low, *shifts)[0], self.loss, self.squares, self.depth, np.abs(x_center)
        )


def precise_residuals(block: Block, high: Floats, low: Floats) -> Floats:
    return _sums(block, high, low, SQUARED)[1]


def precise_totals(block: Block, high: Floats, low: Floats, loss: ResidualLoss) -> PreciseTotals:
    """The totals at the parameters `high` + `low`, intercept first, in the table's own units."""
    sums, r, depth = _sums(block, high, low, loss)
    return PreciseTotals(*double.total(*sums), *sums_of(block, r, loss), depth)


def _sums(block: Block, high: Floats, low: Floats, loss: ResidualLoss) -> tuple[double.Pair, Floats, int]:
    """Partial sums of the gradient, a row for each; the residuals; and the depth."""
    if not block.coded and block.repays("precise", 5e-8 if block.sparse else 2e-8):
        from gradfit.passes.compiled import kernels
        from gradfit.passes.compiled.losses import as_record

        rest = block.net_y, block.weighted(np.ones(len(block))), high, low, as_record(loss)
        if block.sparse:
            x = block.x.tocsr()
            sums, r = kernels.sparse_precise(x.data, x.indices, x.indptr, *rest)
        else:
            sums, r = kernels.dense_precise(block.x, *rest)
        return sums, r, len(block) // len(sums[0]) + 16
    depth = 4 * len(block).bit_length()
    if block.sparse:
        rows = 1 + len(block) * max(_CACHED_ENTRIES, 4 * block.width) // (block.x.size + 1)
        parts = [_on_entries(part, high, low, loss) for part in block.spans(rows)]
        depth += min(rows, len(block))
    else:
        parts = [_on_cells(part, z, high, low, loss) for part, z in block.shifted(np.zeros(block.width + 1))]
    highs, lows, residuals = zip(*parts, strict=True)
    return (np.array(highs), np.array(lows)), np.concatenate(residuals), depth


def _slopes(block: Block, r: Floats, r_low: Floats, loss: ResidualLoss) -> double.Pair:
    """w ρ′(r)"""
    slopes = loss.derivative(r), loss.curvature(r) * r_low
    return slopes if block.weights is None else double.times(*slopes, block.weights)


def _on_cells(block: Block, z: Floats, high: Floats, low: Floats, loss: ResidualLoss) -> tuple[Floats, Floats, Floats]:
    r, r_low = double.total(*double.times(np.append(high, -1.0)[:, None], np.append(low, 0.0)[:, None], z.T))
    slope, slope_low = _slopes(block, r, r_low, loss)
    return *double.total(*double.times(slope[:, None], slope_low[:, None], z[:, PARAMETERS])), r


def _on_entries(block: Block, high: Floats, low: Floats, loss: ResidualLoss) -> tuple[Floats, Floats, Floats]:
    rows, columns, values = entries(block.x)
    explained = double.totals_by(rows, len(block), *double.times(high[1:][columns], low[1:][columns], values))
    r, r_low = double.add(*explained, *double.add(high[0], low[0], -block.net_y, 0.0))
    slope, slope_low = _slopes(block, r, r_low, loss)
    sums = double.totals_by(columns, block.width, *double.times(slope[rows], slope_low[rows], values))
    first = double.total(slope, slope_low)
    return np.append(first[0], sums[0]), np.append(first[1], sums[1]), r
