"""Residuals, and the gradient from the rows in one fused pass, for objectives that no summary serves."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Number, is_sparse
from gradfit.descent.losses import SQUARED, ResidualLoss
from gradfit.passes.block import Block
from gradfit.passes.roles import TARGET, TERMS
from gradfit.terms.matrix import SHORT_RUN, in_runs, squared

PAIRWISE_DEPTH = 36  # of NumPy's own sums
LOSS_ROWS = 2**16  # at a time, so that a loss's intermediate arrays stay in the cache


class RowTotals(Struct, frozen=True):
    gradient: Floats  # Σ w ρ′(r) [1, x − center]
    loss: float  # Σ w ρ(r)
    squares: float  # Σ w r²
    depth: Number  # the most additions that any one term went through: in all the sums, or in each
    offsets: Floats  # the size of any center that was taken off after the sums, and so adds to their rounding

    def merge(self, other: "RowTotals") -> "RowTotals":
        return RowTotals(
            self.gradient + other.gradient,
            self.loss + other.loss,
            self.squares + other.squares,
            np.maximum(self.depth, other.depth) + 1,
            np.maximum(self.offsets, other.offsets),
        )


def residuals(block: Block, center: Floats, theta: Floats, target: float = 1.0, implicit: bool = False) -> Floats:
    """r = θ · [1, x − center] − target × (y − center). With `target` at 0, that is the change that a move θ makes."""
    return _pass(block, center, theta, None, target, implicit)[0]


def row_totals(
    block: Block,
    center: Floats,
    theta: Floats,
    loss: ResidualLoss = SQUARED,
    target: float = 1.0,
    implicit: bool = False,
) -> RowTotals:
    """With `target` at 0, the gradient of the squared loss is the Hessian times θ."""
    depth: Number
    r, gradient, depth = _pass(block, center, theta, loss, target, implicit)
    offsets = split_center(block, center, implicit)[1]
    gradient[1:] -= offsets * gradient[0]
    if block.sparse and target:  # a rare column's sum is short, and the bound is most sensitive to those
        depth = np.append(0, block.depths) + (len(block) // block.x.run if block.coded else 0) + PAIRWISE_DEPTH
    return RowTotals(gradient, *sums_of(block, r, loss), depth, np.abs(offsets))


def split_center(block: Block, center: Floats, implicit: bool) -> tuple[Floats, Floats]:
    """The part of the columns' center to subtract from each row, and the part that goes through the intercept.

    That is all of it if `implicit`, which saves a copy of the rows, and else that of a sparse column with zeros.
    """
    if implicit:
        return np.zeros(block.width), center[TERMS]
    shift = block.without_fill(center)[TERMS]
    return shift, center[TERMS] - shift


def _pass(
    block: Block, center: Floats, theta: Floats, loss: ResidualLoss | None, target: float, implicit: bool
) -> tuple[Floats, Floats, int]:
    """The residuals; the gradient, if there is a loss; and the `depth` of `RowTotals`."""
    shift, offsets = split_center(block, center, implicit)
    slopes = theta[1:]
    level = theta[0] - offsets.dot(slopes)
    r = block.net_y - center[TARGET]
    r = np.subtract(level, r, out=r) if target else np.full(len(r), level)
    gradient = np.zeros(len(theta))
    if block.repays("gradient", 1e-9) if is_sparse(block.x) else block.tiled("gradient"):
        from gradfit.passes.compiled import kernels
        from gradfit.passes.compiled.losses import as_record

        rest = r, block.weights, slopes, loss and as_record(loss), gradient
        if not block.sparse:
            return r, gradient, kernels.dense_gradient(block.x, shift, *rest)
        kernels.sparse_gradient(block.x.data, block.x.indices, block.x.indptr, shift if shift.any() else None, *rest)
        gradient[0] = block.weighted(loss.derivative(r)).sum() if loss else 0.0
        return r, gradient, len(block)
    done = parts = longest = 0
    few = slopes.nonzero()[0] if not block.sparse and 16 * np.count_nonzero(slopes) < block.width else None
    for part, x in block.centered(shift):
        these = r[done : done + len(part)]
        these += x @ slopes if few is None else x[:, few] @ slopes[few]
        if loss is not None:
            derivatives = part.weighted(loss.derivative(these))
            gradient[0] += derivatives.sum()
            gradient[1:] += in_runs(derivatives, x)
        done += len(part)
        parts += 1
        longest = max(longest, len(part))
    if not block.sparse:  # one long sum would leave a robust fit short of its tolerance
        longest = min(longest, SHORT_RUN + longest // SHORT_RUN + 1)
    return r, gradient, longest + parts


def sums_of(block: Block, r: Floats, loss: ResidualLoss) -> tuple[float, float]:
    """Σ w ρ(r), and Σ w r²."""
    squares = float(block.weighted(r).dot(r))
    if loss.quadratic:
        return squares / 2, squares
    parts = zip(block.spans(LOSS_ROWS), range(0, len(r), LOSS_ROWS), strict=True)
    return sum(float(part.weighted(loss.value(r[at : at + len(part)])).sum()) for part, at in parts), squares


def longest_row(block: Block, center: Floats, units: Floats) -> float:
    """The largest of `row_lengths`, each times its weight."""
    return float(block.weighted(row_lengths(block, center, units)).max())


def row_lengths(block: Block, center: Floats, units: Floats) -> Floats:
    """‖[1, (x − center) ÷ units]‖² for each row."""
    inverse = units**-2.0
    shift, offsets = split_center(block, center, implicit=False)
    lengths = [squared(x) @ inverse - x @ (2 * offsets * inverse) for _, x in block.centered(shift)]
    return np.asarray(1.0 + offsets**2 @ inverse + np.concatenate(lengths))
