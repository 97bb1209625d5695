"""The weighted median of some sizes, or another quantile, from histograms that merge like any other result of a pass.

Each bin remembers its smallest and largest value, so the median is exact once the window is narrow enough.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.passes.block import Block
from gradfit.passes.stream import Stream

Sizes = tuple[Floats, Floats | None]  # values of zero or more, and their weights
_BITS = 11
_BINS = 2**_BITS


def sizes_of(block: Block, residuals: Callable[[Block], Floats]) -> Sizes:
    return np.abs(residuals(block)), block.weights


class Histogram(Struct, frozen=True):
    """Bins across a window, with one more on each side, whose ends are only limits, for the values beyond it."""

    weights: Floats
    smallest: Floats
    largest: Floats

    @classmethod
    def of(cls, sizes: Sizes, low: float, high: float) -> "Histogram":
        values, weights = sizes
        under, over = values < low, values > high
        inside = np.flatnonzero(~(under | over))
        near = values[inside]
        # Read as integers, positive floats keep their order, and so bins of equal width suit any range of sizes.
        first, last = np.array([low, high]).view(np.int64).tolist()
        bins = ((near.view(np.int64) - first) >> max((last - first).bit_length() - _BITS, 0)) + 1
        totals = np.bincount(bins, None if weights is None else weights[inside], _BINS + 2).astype(float)
        totals[0], totals[-1] = (
            np.count_nonzero(side) if weights is None else weights @ side for side in (under, over)
        )
        smallest, largest = np.full(_BINS + 2, np.inf), np.full(_BINS + 2, -np.inf)
        np.minimum.at(smallest, bins, near)
        np.maximum.at(largest, bins, near)
        smallest[0], largest[0], smallest[-1], largest[-1] = 0.0, low, high, np.inf
        return cls(totals, smallest, largest)

    def merge(self, other: "Histogram") -> "Histogram":
        return Histogram(
            self.weights + other.weights,
            np.minimum(self.smallest, other.smallest),
            np.maximum(self.largest, other.largest),
        )

    def median(self, share: float) -> tuple[float, float]:
        """The least and the most that the median can be."""
        running = np.cumsum(self.weights)
        half, slack = running[-1] * share, running[-1] * 1e-14
        below, above = np.searchsorted(running, [half - slack, half + slack])
        if 0 < below < above <= _BINS:  # the two middle values lie in different bins
            middle = float(self.largest[below] + self.smallest[above]) / 2
            return middle, middle
        return float(self.smallest[below]), float(self.largest[above])


def median(sizes: Stream[Sizes], low: float, high: float, accuracy: float, share: float = 0.5) -> float:
    """The size with that share of the weight below it.

    Within a relative `accuracy`. It is expected, but not required, to lie between `low` and `high`.
    """
    for _ in range(12):
        histogram = sizes.map(partial(Histogram.of, low=max(low, 0.0), high=high)).reduce(Histogram.merge)
        low, high = histogram.median(share)
        if high - low <= accuracy * low < math.inf:
            break
    return (low + high) / 2
