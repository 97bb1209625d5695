"""The weighted median of the residuals' sizes, from a histogram that merges like any other result of a pass.

Each bin remembers its smallest and largest value, so the median is exact once the window is narrow enough.
"""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats

_BINS = 1024


@dataclass(frozen=True)
class Histogram:
    """Bins across a window, with one more on each side for the values beyond it."""

    weights: Floats
    smallest: Floats
    largest: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats | None, low: float, high: float) -> "Histogram":
        bins = ((values - low) * (_BINS / max(high - low, 1e-15 * high, 1e-150)) + 1).clip(0, _BINS + 1).astype(np.intp)
        smallest, largest = np.full(_BINS + 2, np.inf), np.full(_BINS + 2, -np.inf)
        np.minimum.at(smallest, bins, values)
        np.maximum.at(largest, bins, values)
        return cls(np.bincount(bins, weights, _BINS + 2).astype(float), smallest, largest)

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
        if below != above:  # the two middle values lie in different bins
            middle = float(self.largest[below] + self.smallest[above]) / 2
            return middle, middle
        return float(self.smallest[below]), float(self.largest[below])
