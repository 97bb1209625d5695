"""The gradient from the raw rows in double-double arithmetic: the pass behind refinement."""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats
from gradfit.passes import double
from gradfit.passes.block import Block

NO_LIMIT = 1e200  # finite, so that it can be multiplied by zero


@dataclass(frozen=True)
class PreciseTotals:
    """Σ w ψ(r) [1, x] as `high` + `low`, where ψ holds the residual r within ±limit."""

    high: Floats
    low: Floats
    squares: float  # Σ w r²
    loss: float  # Σ w ψ (r − ψ/2), which is Huber's loss
    depth: int  # the most additions that any one term went through

    def merge(self, other: "PreciseTotals") -> "PreciseTotals":
        high, low = double.add(self.high, self.low, other.high, other.low)
        depth = max(self.depth, other.depth) + 1
        return PreciseTotals(high, low, self.squares + other.squares, self.loss + other.loss, depth)


def precise_totals(block: Block, high: Floats, low: Floats, limit: float) -> PreciseTotals:
    """The totals at the parameters `high` + `low`, intercept first, in the table's own units."""
    weights = block.weighted(np.ones(len(block)))
    if block.sparse or block.compiled:
        from gradfit.passes.compiled import kernels

        x = block.x
        if block.sparse:
            sums, residuals = kernels.sparse_precise(x.data, x.indices, x.indptr, block.y, weights, high, low, limit)
        else:
            sums, residuals = kernels.dense_precise(x, block.y, weights, high, low, limit)
        depth = len(block) // len(sums[0]) + 16
    else:
        parts = [_with_numpy(part, z, high, low, limit) for part, z in block.shifted(np.zeros(block.width + 1))]
        sums = np.array([part[0] for part in parts]), np.array([part[1] for part in parts])
        residuals = np.concatenate([part[2] for part in parts])
        depth = 4 * len(block).bit_length()
    pulls = np.clip(residuals, -limit, limit)
    squares, loss = weights @ residuals**2, weights @ (pulls * (residuals - pulls / 2))
    return PreciseTotals(*double.total(*sums), float(squares), float(loss), depth)


def _with_numpy(block: Block, z: Floats, high: Floats, low: Floats, limit: float) -> tuple[Floats, Floats, Floats]:
    residuals = double.total(*double.times(np.append(high, -1.0)[:, None], np.append(low, 0.0)[:, None], z.T))
    pull_high, pull_low = double.pull(*residuals, limit, block.weighted(z[:, 0]))
    return *double.total(*double.times(pull_high[:, None], pull_low[:, None], z[:, :-1])), residuals[0]
