"""Standardized units, and the way back to the table's own.

The automatic descent works on z, where the prediction is
    y_center + y_scale × (z₀ + Σ zⱼ (xⱼ − x_centerⱼ) / x_scaleⱼ).
Without an intercept nothing may be centered: the centers are zero, and z₀ stays at zero.
"""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Mask, length
from gradfit.passes import double
from gradfit.passes.block import Block
from gradfit.passes.moments import NEAR_ZERO, Moments
from gradfit.passes.roles import TARGET, TERMS
from gradfit.passes.stream import Stream
from gradfit.records import cached_property, replace

_SAMPLED_TARGETS = 512


class Line(Struct, frozen=True):
    """A fitted model. It predicts `level` + slopes · (x − center), which keeps the digits that `intercept` loses."""

    intercept: float
    slopes: Floats
    center: Floats
    level: float

    @property
    def parameters(self) -> Floats:
        return np.concatenate([[self.intercept], self.slopes])


class Scaling(Struct, frozen=True, dict=True):
    x_center: Floats
    x_scale: Floats
    x_spread: Floats  # the standard deviations, with 1 for 0
    y_center: float
    y_scale: float
    mean: Floats  # of each standardized column: about zero, if centered
    constant: Mask  # the columns that say nothing
    centered: bool
    anchor: int | None  # the user's own constant column, which stands in for the intercept

    @classmethod
    def of(cls, moments: Moments, intercept: bool, ranges: Floats | None = None) -> "Scaling":
        offsets = moments.sums / moments.weight
        means = moments.center + offsets
        varies = moments.spread > 0
        spreads = np.where(varies, moments.spread, 1.0)
        constant = ~varies[TERMS]
        anchor = None if intercept else next(iter(np.flatnonzero(constant & (means[TERMS] != 0)).tolist()), None)
        # A bound on the intercept is no simple range once the columns are centered.
        centered = intercept or (anchor is not None and (ranges is None or bool(np.isinf(ranges[:, anchor]).all())))
        # Moving a summary's center takes time, and gains nothing where only rounding keeps it from the mean.
        near = not np.count_nonzero(np.abs(offsets) > 1e-14 * moments.spread)
        center = moments.center if near else means
        scale = spreads[TERMS]
        if not centered:
            center = np.zeros_like(means)
            constant = constant & (means[TERMS] == 0)
            scale = np.where(constant, 1.0, np.hypot(moments.spread, means)[TERMS])
        mean = ((moments.center - center) + offsets)[TERMS] / scale
        return cls(
            center[TERMS],
            scale,
            spreads[TERMS],
            float(center[TARGET]),
            float(spreads[TARGET]),
            mean,
            constant,
            centered,
            anchor,
        )

    def of_columns(self, columns: Indexes) -> "Scaling":
        names = "x_center", "x_scale", "x_spread", "mean", "constant"
        return replace(self, anchor=None, **{name: getattr(self, name)[columns] for name in names})

    def robust(self, rows: Stream[Block]) -> "Scaling":
        """With the target's center and scale from its ordinary values, where a fill value of 1e20 would drown them."""
        targets = np.sort(rows.map(_some_targets).reduce(_merged_targets))
        center = float(targets[len(targets) // 2]) if self.centered else 0.0
        deviations = np.sort(np.abs(targets[targets != center] - center))
        scale = float(deviations[(len(deviations) - 1) // 2]) if len(deviations) else math.inf
        return replace(self, y_center=center, y_scale=min(self.y_scale, max(scale, 1e-60 * self.y_scale)))

    @cached_property
    def center(self) -> Floats:
        """Of the columns and then the target, as passes take it."""
        return np.concatenate([self.x_center, [self.y_center]])

    @cached_property
    def implicit(self) -> bool:
        """Whether the columns lie so near zero that a pass can skip centering them."""
        return not np.count_nonzero(np.abs(self.x_center) > NEAR_ZERO * self.x_scale)

    def for_pass(self, z: Floats) -> dict[str, Any]:
        """The arguments with which a pass over the rows finds the predictions of z, or of each row of it."""
        return {"center": self.center, "theta": z * self.units, "implicit": self.implicit}

    @cached_property
    def inverse_scale(self) -> Floats:
        """What standardizes [1, x − center]."""
        return np.reciprocal(np.concatenate([[1.0], self.x_scale], dtype=float))

    @cached_property
    def units(self) -> Floats:
        """z × units is the prediction at the center less the target's center, and then the slopes."""
        return self.y_scale * self.inverse_scale

    @cached_property
    def fixed(self) -> Mask:
        """The parameters that stay at zero."""
        return np.concatenate([[not self.centered], self.constant])

    def distance(self, change: Floats) -> float:
        """The size of a change in z, as `error_bound` measures it, before it is divided by `size`."""
        return math.hypot(change[0] + self.mean.dot(change[1:]), self._length(change))

    def size(self, z: Floats) -> float:
        return max(1.0, self._length(z))

    def _length(self, z: Floats) -> float:
        return length(z[1:] if self.centered else z[1:] * self.x_spread / self.x_scale)

    @cached_property
    def stretch(self) -> float:
        """The most that `distance` can exceed the Euclidean norm by."""
        return 1 + length(self.mean)

    def standardized(self, parameters: Floats) -> Floats:
        """z for an intercept and slopes."""
        level = parameters[0] + self.x_center @ parameters[1:] - self.y_center
        return np.asarray(np.concatenate([[level], parameters[1:]]) / self.units)

    def parameters(self, z: Floats) -> Floats:
        """The intercept and slopes for z, or for each row of it, quickly."""
        parameters = z * self.units
        parameters[..., 0] += self.y_center - parameters[..., 1:].dot(self.x_center)
        return self.anchored(parameters)

    def anchored(self, parameters: Floats) -> Floats:
        if self.anchor is not None and self.centered:
            parameters[..., 1 + self.anchor] += parameters[..., 0] / self.x_center[self.anchor]
            parameters[..., 0] = 0.0
        return parameters

    def precise_parameters(self, z: Floats, z_low: Floats) -> double.Pair:
        """The intercept and slopes for z + z_low, in double-double."""
        high, low = double.two_sum(*double.times(z, z_low, self.units))
        products = np.concatenate(double.times(high[1:], low[1:], -self.x_center)).tolist()
        terms = [self.y_center, high[0], low[0], *products]
        high[0] = math.fsum(terms)
        low[0] = math.fsum([*terms, -high[0]])
        return high, low

    def line(self, z: Floats, z_low: Floats | None = None) -> Line:
        if z_low is None:
            parameters = z * self.units
            level = [self.y_center, float(parameters[0])]
            parameters[0] = math.fsum(level + (-self.x_center * parameters[1:]).tolist())
        else:
            parameters = self.precise_parameters(z, z_low)[0]
            level = [self.y_center, *double.times(z[0], z_low[0], self.y_scale)]
        parameters = self.anchored(parameters + 0.0)  # no negative zeros
        return Line(float(parameters[0]), parameters[1:], self.x_center, math.fsum(level))


def _some_targets(block: Block) -> Floats:
    return block.net_y[:: 1 + len(block) // _SAMPLED_TARGETS]


def _merged_targets(first: Floats, second: Floats) -> Floats:
    return np.concatenate([first, second])[:: 1 + (len(first) + len(second) > 2 * _SAMPLED_TARGETS)]
