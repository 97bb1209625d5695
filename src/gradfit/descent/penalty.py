"""Penalties and bounds: P(θ) = Σ l1ⱼ|θⱼ| + l2ⱼθⱼ²/2, with lowⱼ ≤ θⱼ ≤ highⱼ."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from .loop import Objective, Point
from .vectors import Floats, Indexes, Mask, Number


@dataclass(frozen=True)
class Penalty:
    """The ridge, l2, is smooth, and so counts in a point's gradient. The kinks of l1 and the bounds do not."""

    l1: Floats
    l2: Floats
    low: Floats
    high: Floats
    kink: Number = 0.0  # where the kinks are: zero, except in `around`
    rounding: float = 0.0  # the share by which l1 and l2 may differ from what was asked for

    @staticmethod
    @lru_cache(maxsize=16)
    def none(size: int) -> "Penalty":
        return Penalty(np.zeros(size), np.zeros(size), np.full(size, -np.inf), np.full(size, np.inf))

    @cached_property
    def movable(self) -> Mask:
        return self.low < self.high

    @cached_property
    def limited(self) -> bool:
        """Whether there is any bound at all."""
        return bool(np.count_nonzero(np.isfinite(self.low)) or np.count_nonzero(np.isfinite(self.high)))

    @cached_property
    def bounded(self) -> bool:
        """Whether any bound does more than hold a parameter at zero."""
        if not self.limited:
            return False
        held = (self.low == 0) & (self.high == 0)
        return not (held | (np.isinf(self.low) & np.isinf(self.high))).all()

    @cached_property
    def ridged(self) -> bool:
        return bool(np.count_nonzero(self.l2))

    @cached_property
    def smooth(self) -> bool:
        return not (np.count_nonzero(self.l1 * self.movable) or self.bounded)

    @property
    def absent(self) -> bool:
        return self.smooth and not self.ridged

    def holding(self, fixed: Mask) -> "Penalty":
        """With these parameters held at zero, or as near to it as their bounds allow."""
        if not np.count_nonzero(fixed):
            return self
        rest = self.within(np.zeros(len(fixed)))
        return replace(self, low=np.where(fixed, rest, self.low), high=np.where(fixed, rest, self.high))

    def rescaled(self, factor: float, units: Floats) -> "Penalty":
        """`factor` times this penalty, on θ × units."""
        return Penalty(self.l1 * factor / units, self.l2 * factor / units / units, self.low * units, self.high * units)

    def of(self, chosen: Indexes) -> "Penalty":
        return Penalty(self.l1[chosen], self.l2[chosen], self.low[chosen], self.high[chosen])

    def around(self, theta: Floats) -> "Penalty":
        """The kinks and bounds, as a move from θ meets them."""
        if self.smooth or not np.count_nonzero(theta):
            return self
        return Penalty(self.l1, self.l2, self.low - theta, self.high - theta, -theta)

    def moved(self, theta: Floats, move: Floats) -> Floats:
        """θ + move, exactly on any bound that the move reaches."""
        if not self.bounded:
            return theta + move
        inside = self.within(theta + move)
        return np.where(move <= self.low - theta, self.low, np.where(move >= self.high - theta, self.high, inside))

    def cost(self, theta: Floats) -> float:
        return float(self.l1.dot(np.abs(theta)) + (self.l2 * theta).dot(theta) / 2)

    def kink_change(self, move: Floats) -> float:
        """In `around`: the change in Σ l1|θ|, without the cancellation that would hide a small move."""
        if isinstance(self.kink, float):
            return float(self.l1.dot(np.abs(move)))
        side = np.copysign(1.0, -self.kink)
        beyond = np.maximum(side * (self.kink - move), 0.0)
        return float(self.l1.dot(side * move + 2 * beyond))

    def within(self, theta: Floats) -> Floats:
        return np.minimum(np.maximum(theta, self.low), self.high) if self.limited else theta

    def proximal(self, theta: Floats, rate: Number) -> Floats:
        """Soft thresholding: move toward the kink by rate × l1 without crossing it, and keep within the bounds."""
        threshold = rate * self.l1
        return self.within(np.minimum(np.maximum(self.kink, theta - threshold), theta + threshold))

    def free(self, theta: Floats) -> Mask:
        """The parameters that are at no kink and no bound, so that the objective is smooth in them."""
        if self.smooth:
            return self.movable
        free: Mask = (theta != self.kink) | (self.l1 == 0)
        return free & (self.low < theta) & (theta < self.high) if self.limited else free

    def changes_free(self, theta: Floats, move: Floats) -> bool:
        """Whether the move takes some parameter onto a kink or a bound, or off one."""
        return not np.array_equal(self.free(self.moved(theta, move)), self.free(theta))

    def slopes(self, point: Point) -> tuple[Floats, Floats]:
        """The objective's derivatives just below θ and just above it."""
        theta = point.theta
        falling = point.gradient - self.l1
        rising = point.gradient + self.l1
        below, above = np.where(theta > self.kink, rising, falling), np.where(theta < self.kink, falling, rising)
        if self.limited:
            below[theta <= self.low] = -np.inf
            above[theta >= self.high] = np.inf
        return below, above

    def subgradient(self, point: Point) -> Floats:
        """The objective's shortest subgradient: its gradient where it has one, and zero exactly at the optimum."""
        if self.smooth:
            return point.gradient * self.movable if self.limited else point.gradient
        below, above = self.slopes(point)
        return np.maximum(below, 0.0) + np.minimum(above, 0.0)


@dataclass(frozen=True)
class Penalized:
    """An objective plus a penalty."""

    objective: Objective
    penalty: Penalty

    def at(self, theta: Floats) -> Point:
        point = self.objective.at(theta)
        return Point(theta, point.cost + self.penalty.cost(theta), point.gradient + self.penalty.l2 * theta)

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        return self.objective.hessian_times(point, direction) + self.penalty.l2 * direction
