"""The weighted median of the residuals' sizes, from a histogram that merges like any other result of a pass.

Each bin remembers its smallest and largest value, so the median is exact once the window is narrow enough.
"""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats

_BINS = 4096


@dataclass(frozen=True)
class Histogram:
    """Bins across a window, with one more on each side, whose ends are only limits, for the values beyond it."""

    weights: Floats
    smallest: Floats
    largest: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats | None, low: float, high: float) -> "Histogram":
        under, over = values < low, values > high
        inside = np.flatnonzero(~(under | over))
        near = values[inside]
        bins = ((near - low) * ((_BINS - 1) / max(high - low, 1e-15 * high, 1e-150)) + 1).astype(np.intp)
        totals = np.bincount(bins, None if weights is None else weights[inside], _BINS + 2).astype(float)
        totals[[0, -1]] = [np.count_nonzero(side) if weights is None else weights @ side for side in (under, over)]
        smallest, largest = np.full(_BINS + 2, np.inf), np.full(_BINS + 2, -np.inf)
        np.minimum.at(smallest, bins, near)
        np.maximum.at(largest, bins, near)
        smallest[[0, -1]], largest[[0, -1]] = (0.0, high), (low, values.max())
        return cls(totals, smallest, largest)

    def merge(self, other: "Histogram") -> "Histogram":
        return Histogram(
            self.weights + other.weights,
            np.minimum(self.smallest, other.smallest),
            np.maximum(self.largest, other.largest),
        )

    def median(self) -> tuple[float, float]:
        """The least and the most that the median can be."""
        running = np.cumsum(self.weights)
        half, slack = running[-1] / 2, running[-1] * 1e-14
        below, above = np.searchsorted(running, [half - slack, half + slack])
        if 0 < below < above <= _BINS:  # the two middle values lie in different bins
            middle = float(self.largest[below] + self.smallest[above]) / 2
            return middle, middle
        return float(self.smallest[below]), float(self.largest[above])
