"""Passes for several lines at once, a row of `theta` for each. They take little longer than a pass for one."""

from collections.abc import Iterator

import numpy as np

from gradfit.arrays import Floats, Matrix
from gradfit.descent.losses import Loss
from gradfit.passes.block import Block
from gradfit.passes.gradient import split_center
from gradfit.passes.roles import TARGET
from gradfit.passes.threads import CELLS_AT_ONCE
from gradfit.terms.matrix import minus


def along_lines(
    block: Block, center: Floats, theta: Floats, implicit: bool = False, least_rows: int = 256
) -> Iterator[tuple[Block, Matrix, Floats]]:
    """A few rows at a time: the rows, their shifted x, and a row of θ · [1, x − center] for each line."""
    shift, offsets = split_center(block, center, implicit)
    levels = theta[:, :1] - theta[:, 1:] @ offsets[:, None]
    used = np.flatnonzero(theta[:, 1:].any(axis=0))
    chosen = used if not block.sparse and 8 * len(used) < block.width else slice(None)
    slopes = theta[:, 1:][:, chosen]
    rows = CELLS_AT_ONCE // max(len(theta), 1 if block.sparse else 2 * block.width)
    for part in block.spans(max(least_rows, rows)):
        x = minus(part.x, shift) if shift.any() else part.x
        # NumPy is quicker along such long rows than along short ones.
        found = (x @ slopes.T).T if block.sparse else slopes @ x.T[chosen]
        found += levels
        yield part, x, found


def total_errors(block: Block, center: Floats, theta: Floats, loss: Loss, implicit: bool) -> Floats:
    """Σ w × what a held-out row counts for."""
    errors = np.zeros(len(theta))
    for part, _, eta in along_lines(block, center, theta, implicit):
        errors += part.weighted(loss.error(eta, part.net_y - center[TARGET])).sum(axis=1)
    return errors


def total_gradients(block: Block, center: Floats, theta: Floats, implicit: bool) -> Floats:
    """Σ w r [1, x − center]."""
    gradients = np.zeros_like(theta)
    for part, x, eta in along_lines(block, center, theta, implicit):
        weighted = part.weighted(eta - (part.net_y - center[TARGET]))
        gradients[:, 0] += weighted.sum(axis=1)
        gradients[:, 1:] += weighted @ x
    gradients[:, 1:] -= np.outer(gradients[:, 0], split_center(block, center, implicit)[1])
    return gradients
