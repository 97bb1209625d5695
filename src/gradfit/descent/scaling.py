"""Standardized units, and the way back to the table's own.

The automatic descent works on z, where the prediction is
    center_y + scale_y × (z₀ + Σ zⱼ (xⱼ − centerⱼ) / scaleⱼ).
Without an intercept nothing may be centered: the centers are zero, and z₀ stays at zero.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradfit.arrays import Floats, Mask, length
from gradfit.passes.double import two_product
from gradfit.passes.moments import Moments


@dataclass(frozen=True)
class Line:
    """A fitted model. It predicts `level` + slopes · (x − center), which keeps the digits that `intercept` loses."""

    intercept: float
    slopes: Floats
    center: Floats
    level: float

    @property
    def parameters(self) -> Floats:
        return np.concatenate([[self.intercept], self.slopes])


@dataclass(frozen=True)
class Scaling:
    """`center`, `scale` and `spread` have an entry for each column and, last, the target."""

    center: Floats
    scale: Floats
    spread: Floats  # the standard deviations, with 1 for 0
    mean: Floats  # of each standardized column: about zero, if centered
    constant: Mask  # the columns that say nothing
    centered: bool
    anchor: int | None  # the user's own constant column, which stands in for the intercept

    @classmethod
    def of(cls, moments: Moments, intercept: bool, bounded: Mask | None = None) -> "Scaling":
        spread, means = moments.spread, moments.mean_with()
        constant = spread[:-1] == 0
        nonzero = np.flatnonzero(constant & (means[:-1] != 0))
        anchor = None if intercept or not len(nonzero) else int(nonzero[0])
        # A bound on the intercept is no simple range once the columns are centered.
        centered = intercept or (anchor is not None and (bounded is None or not bounded[anchor]))
        sizes = np.where(spread > 0, spread, 1.0)
        if centered:
            center, scale = means, sizes
        else:
            constant = constant & (means[:-1] == 0)
            center = np.zeros_like(means)
            scale = np.append(np.where(constant, 1.0, np.hypot(spread, means)[:-1]), sizes[-1])
        mean = ((moments.center - center) + moments.sums / moments.weight) / scale
        return cls(center, scale, sizes, mean[:-1], constant, centered, anchor)

    @cached_property
    def units(self) -> Floats:
        """z × units is the prediction at the center less the target's center, and then the slopes."""
        return np.asarray(self.scale[-1] / np.concatenate([[1.0], self.scale[:-1]]))

    @property
    def fixed(self) -> Mask:
        """The parameters that stay at zero."""
        return np.concatenate([[not self.centered], self.constant])

    def distance(self, change: Floats) -> float:
        """The size of a change in z, as `error_bound` measures it, before it is divided by `size`."""
        return math.hypot(change[0] + self.mean @ change[1:], length(change[1:] * self._standard))

    def size(self, z: Floats) -> float:
        return max(1.0, length(z[1:] * self._standard))

    @cached_property
    def _standard(self) -> Floats:
        return self.spread[:-1] / self.scale[:-1]

    @cached_property
    def stretch(self) -> float:
        """The most that `distance` can exceed the Euclidean norm by."""
        return float(self._standard.max(initial=1.0)) + length(self.mean)

    def standardized(self, parameters: Floats) -> Floats:
        """z for an intercept and slopes."""
        level = parameters[0] + self.center[:-1] @ parameters[1:] - self.center[-1]
        return np.asarray(np.concatenate([[level], parameters[1:]]) / self.units)

    def parameters(self, z: Floats) -> Floats:
        """The intercept and slopes for z, quickly."""
        parameters = z * self.units
        parameters[0] += self.center[-1] - self.center[:-1] @ parameters[1:]
        return self.anchored(parameters)

    def anchored(self, parameters: Floats) -> Floats:
        if self.anchor is not None and self.centered:
            parameters[1 + self.anchor] += parameters[0] / self.center[self.anchor]
            parameters[0] = 0.0
        return parameters

    def intercept(self, pair: Floats) -> tuple[float, float]:
        """The intercept in double-double, for parameters `pair` = (high, low) in units of z × units."""
        center = -self.center[:-1]
        products = [*two_product(center, pair[0, 1:]), center * pair[1, 1:]]
        parts = np.concatenate([self.center[-1:], pair[:, 0], *products]).tolist()
        high = math.fsum(parts)
        return high, math.fsum([*parts, -high])

    def line(self, pair: Floats) -> Line:
        parameters = self.anchored(np.concatenate([[self.intercept(pair)[0]], pair[0, 1:]]) + 0.0)
        return Line(float(parameters[0]), parameters[1:], self.center[:-1], math.fsum([self.center[-1], *pair[:, 0]]))

    def pair(self, z: Floats) -> Floats:
        return np.array([z * self.units, np.zeros_like(z)])
