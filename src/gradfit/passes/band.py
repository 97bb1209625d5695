"""The Hessian from the rows: a summary in which each row is weighted by its curvature.

For Huber's loss and the quantile loss, only the rows in a band around the line have any.
"""

from collections.abc import Callable

import numpy as np

from gradfit.arrays import Floats, Number
from gradfit.descent.losses import ResidualLoss
from gradfit.passes.block import Block
from gradfit.passes.root import rooted
from gradfit.passes.stream import LocalStream
from gradfit.passes.summary import Summary, summarize_around
from gradfit.records import replace

Curvatures = Callable[[Floats, Number], Floats]  # for each row, from its residual and its weight


def damped_curvatures(r: Floats, weights: Number, loss: ResidualLoss, damping: float) -> Floats:
    """ρ″(r) + damping × ρ′(r)/r."""
    curvatures: Floats = loss.curvature(r)
    if not damping:
        return curvatures
    secants: Floats = np.divide(loss.derivative(r), r, out=curvatures.copy(), where=r != 0)
    return curvatures + damping * secants


def band_summary(
    block: Block, residuals: Callable[[Block], Floats], curvatures: Curvatures, center: Floats, root: bool
) -> Summary | None:
    """The residuals take the place of the targets."""
    r = residuals(block)
    weights = block.weighted(curvatures(r, 1.0 if block.weights is None else block.weights))
    curved = weights > 0
    count = np.count_nonzero(curved)
    if not count:
        return None
    band = replace(block, y=r, weights=weights, clusters=None, offset=None)
    band = band.take(curved) if count < len(block) / 3 else band
    summary = summarize_around(band, center)
    return rooted(summary, LocalStream(items=[band])) if root else summary
