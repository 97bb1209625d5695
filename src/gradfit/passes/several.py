"""Passes for several lines at once, a row of `theta` for each. They take little longer than a pass for one."""

from collections.abc import Iterator

import numpy as np

from gradfit.arrays import Floats, Matrix
from gradfit.descent.losses import Loss
from gradfit.passes.block import Block
from gradfit.passes.gradient import split_center
from gradfit.passes.roles import TARGET
from gradfit.terms.matrix import times_each

_ROWS_AT_ONCE = 4096


def _residuals(block: Block, center: Floats, theta: Floats, implicit: bool) -> Iterator[tuple[Floats, Matrix, Floats]]:
    """A few rows at a time: their weights, their shifted x, and a row of residuals for each line."""
    shift, offsets = split_center(block, center, implicit)
    levels, used = theta[:, 0] - theta[:, 1:] @ offsets, np.flatnonzero(theta[:, 1:].any(axis=0))
    few = not block.sparse and 8 * len(used) < block.width
    slopes = theta[:, 1 + used] if few else theta[:, 1:]
    for part, x in block.centered(shift, _ROWS_AT_ONCE):
        residuals = times_each(x[:, used] if few else x, slopes) + levels[:, None] - (part.net_y - center[TARGET])
        yield part.weighted(np.ones(len(part))), x, residuals


def total_errors(block: Block, center: Floats, theta: Floats, loss: Loss, implicit: bool) -> Floats:
    """Σ w × what a held-out row counts for."""
    parts = (
        loss.error(residuals, 0.0) @ weights for weights, _, residuals in _residuals(block, center, theta, implicit)
    )
    return np.asarray(sum(parts))


def total_gradients(block: Block, center: Floats, theta: Floats, implicit: bool) -> Floats:
    """Σ w r [1, x − center]."""
    gradients = np.zeros_like(theta)
    for weights, x, residuals in _residuals(block, center, theta, implicit):
        gradients[:, 0] += residuals @ weights
        gradients[:, 1:] += (residuals * weights) @ x
    gradients[:, 1:] -= np.outer(gradients[:, 0], split_center(block, center, implicit)[1])
    return gradients
