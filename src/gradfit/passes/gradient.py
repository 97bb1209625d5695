"""Residuals, and the gradient from the rows in one fused pass, for objectives that no summary serves."""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats, Number
from gradfit.descent.losses import SQUARED, Loss
from gradfit.passes.block import Block


@dataclass(frozen=True)
class RowTotals:
    gradient: Floats  # Σ w ρ′(r) [1, x − center]
    loss: float  # Σ w ρ(r)
    squares: float  # Σ w r²
    depth: int  # the most additions that any one term went through
    offsets: Number = 0.0  # the size of any center that was taken off after the sums, and so adds to their rounding

    def merge(self, other: "RowTotals") -> "RowTotals":
        return RowTotals(
            self.gradient + other.gradient,
            self.loss + other.loss,
            self.squares + other.squares,
            max(self.depth, other.depth) + 1,
            np.maximum(self.offsets, other.offsets),
        )


def residuals(block: Block, center: Floats, theta: Floats, target: float = 1.0) -> Floats:
    """r = θ · [1, x − center] − target × (y − center). With `target` at 0, that is the change that a move θ makes."""
    if block.sparse or block.tiled:
        return _compiled(block, center, theta, None, target)[1]
    direction = np.append(theta, -target)
    parts = [z.dot(direction) for _, z in block.shifted(center)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def row_totals(block: Block, center: Floats, theta: Floats, loss: Loss = SQUARED, target: float = 1.0) -> RowTotals:
    """With `target` at 0, the gradient of the squared loss is the Hessian times θ."""
    offsets: Number = 0.0
    if block.sparse or block.tiled:
        gradient, r, depth, offsets = _compiled(block, center, theta, loss, target)
    else:
        direction, gradient, parts = np.append(theta, -target), np.zeros(len(theta)), []
        for part, z in block.shifted(center):
            parts.append(z.dot(direction))
            gradient += part.weighted(loss.derivative(parts[-1])).dot(z)[:-1]
        r, depth = parts[0] if len(parts) == 1 else np.concatenate(parts), len(parts[0]) + len(parts)
    return RowTotals(gradient, *sums_of(block, r, loss), depth, offsets)


def sums_of(block: Block, r: Floats, loss: Loss) -> tuple[float, float]:
    """Σ w ρ(r), and Σ w r²."""
    squares = float(block.weighted(r).dot(r))
    if loss.quadratic:
        return squares / 2, squares
    # A few rows at a time, so that the loss's intermediate arrays stay in the cache.
    parts = zip(block.spans(2**14), range(0, len(r), 2**14), strict=True)
    return sum(float(part.weighted(loss.value(r[at : at + len(part)])).sum()) for part, at in parts), squares


def _compiled(
    block: Block, center: Floats, theta: Floats, loss: Loss | None, target: float
) -> tuple[Floats, Floats, int, Number]:
    """The gradient, if there is a loss; the residuals; and the `depth` and `offsets` of `RowTotals`."""
    from gradfit.passes.compiled import kernels
    from gradfit.passes.compiled.losses import as_record

    x, record = block.x, loss and as_record(loss)
    if not block.sparse:
        return *kernels.dense_gradient(x, block.y, block.weights, center, theta, target, record), 0.0
    # Columns that have zeros are centered implicitly, through the intercept.
    shift = np.where(block.stored == len(block), center[:-1], 0.0)
    implicit = center[:-1] - shift
    targets = target * (block.y - center[-1]) - (theta[0] - implicit @ theta[1:])
    gradient, r = kernels.sparse_gradient(
        x.data, x.indices, x.indptr, targets, block.weights, shift if shift.any() else None, theta[1:], record
    )
    gradient[1:] -= implicit * gradient[0]
    return gradient, r, len(block), np.abs(implicit, out=implicit)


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
