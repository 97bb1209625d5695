"""The gradient from the rows in one fused pass, for objectives that no summary serves.

Every loss here has the derivative ψ(r) = clip(r, low, high) in the residual r = prediction − target: squared loss has
no limits, Huber's loss has ±δ, and the smoothed quantile loss has unequal ones.
"""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats
from gradfit.passes.block import Block

Limits = tuple[float, float]
UNLIMITED: Limits = (-np.inf, np.inf)


@dataclass(frozen=True)
class RowTotals:
    gradient: Floats  # Σ w ψ [1, x − center]
    loss: float  # Σ w ψ (r − ψ/2)
    squares: float  # Σ w r²
    kinked: float = 0.0  # with limits: Σ w max(low r, high r), the loss if there were no band

    def merge(self, other: "RowTotals") -> "RowTotals":
        sums = self.loss + other.loss, self.squares + other.squares, self.kinked + other.kinked
        return RowTotals(self.gradient + other.gradient, *sums)


def row_totals(
    block: Block, center: Floats, theta: Floats, limits: Limits = UNLIMITED, target: float = 1.0
) -> tuple[RowTotals, Floats]:
    """The totals, and the residuals r = θ · [1, x − center] − target × (y − center).

    With `target` at 0 the gradient is the curvature times θ, which is what conjugate gradients ask for.
    """
    if block.sparse:
        from gradfit.passes.compiled import kernels

        # Columns that have zeros are centered implicitly, through the intercept.
        shift = np.where(block.stored == len(block), center[:-1], 0.0)
        implicit = center[:-1] - shift
        x, targets = block.x, target * (block.y - center[-1]) - (theta[0] - implicit @ theta[1:])
        gradient, residuals = kernels.sparse_gradient(
            x.data, x.indices, x.indptr, targets, block.weights, shift if shift.any() else None, theta[1:], *limits
        )
        gradient[1:] -= implicit * gradient[0]
    elif block.tiled:
        from gradfit.passes.compiled import kernels

        gradient, residuals = kernels.dense_gradient(block.x, block.y, block.weights, center, theta, target, *limits)
    else:
        direction, gradient, parts = np.concatenate([theta, [-target]]), np.zeros(len(theta)), []
        for part, z in block.shifted(center):
            parts.append(z @ direction)
            gradient += (part.weighted(_clipped(parts[-1], limits)) @ z)[:-1]
        residuals = parts[0] if len(parts) == 1 else np.concatenate(parts)
    weighted = block.weighted(residuals)
    squares = float(weighted @ residuals)
    if limits == UNLIMITED:
        return RowTotals(gradient, squares / 2, squares), residuals
    (low, high), pulls = limits, _clipped(residuals, limits)
    loss = float(pulls @ weighted - block.weighted(pulls) @ pulls / 2)
    kinked = float((high - low) * np.abs(weighted, out=pulls).sum() + (high + low) * weighted.sum()) / 2
    return RowTotals(gradient, loss, squares, kinked), residuals


def _clipped(residuals: Floats, limits: Limits) -> Floats:
    return residuals if limits == UNLIMITED else residuals.clip(*limits)


def longest_row(block: Block, center: Floats, units: Floats) -> float:
    """The largest of w ‖[1, (x − center) ÷ units]‖² over the rows."""
    inverse = units**-2.0
    if block.sparse:
        x, means = block.x, center[:-1]
        entries = type(x)((x.data * (x.data - 2 * means[x.indices]), x.indices, x.indptr), x.shape)
        lengths = entries @ inverse + means**2 @ inverse
    elif block.compiled:
        from gradfit.passes.compiled import kernels

        lengths = kernels.row_lengths(block.x, center, inverse)
    else:
        lengths = np.concatenate([z[:, 1:-1] ** 2 @ inverse for _, z in block.shifted(center)])
    return float(block.weighted(1.0 + lengths).max())
