"""Penalties and bounds: P(θ) = Σ l1ⱼ|θⱼ| + l2ⱼθⱼ²/2, with lowⱼ ≤ θⱼ ≤ highⱼ."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradfit.arrays import Floats, Indexes, Mask
from gradfit.descent.loop import Point


@dataclass(frozen=True)
class Penalty:
    l1: Floats
    l2: Floats
    low: Floats
    high: Floats

    @cached_property
    def movable(self) -> Mask:
        return self.low < self.high

    @cached_property
    def smooth(self) -> bool:
        """No kink, and no bound but those that hold a parameter at zero."""
        held = (self.low == 0) & (self.high == 0)
        return bool(np.all(held | ((self.l1 == 0) & np.isinf(self.low) & np.isinf(self.high))))

    @property
    def absent(self) -> bool:
        return self.smooth and not self.l2.any()

    def holding(self, fixed: Mask) -> "Penalty":
        """With these parameters held at zero, or as near to it as their bounds allow."""
        rest = np.clip(0.0, self.low, self.high)
        return replace(self, low=np.where(fixed, rest, self.low), high=np.where(fixed, rest, self.high))

    def times(self, factor: float) -> "Penalty":
        return replace(self, l1=self.l1 * factor, l2=self.l2 * factor)

    def in_units(self, units: Floats) -> "Penalty":
        """The same penalty, on θ × units."""
        return Penalty(self.l1 / units, self.l2 / units / units, self.low * units, self.high * units)

    def of(self, chosen: Indexes) -> "Penalty":
        return Penalty(self.l1[chosen], self.l2[chosen], self.low[chosen], self.high[chosen])

    def cost(self, theta: Floats) -> float:
        return float(self.l1 @ np.abs(theta) + (self.l2 * theta) @ theta / 2)

    def added(self, point: Point) -> Point:
        """The point with this penalty in its cost. The gradient remains that of the loss."""
        return Point(point.theta, point.cost + self.cost(point.theta), point.gradient)

    def within(self, theta: Floats) -> Floats:
        return np.minimum(np.maximum(theta, self.low), self.high)

    def shrink(self, theta: Floats, rate: float) -> Floats:
        """The proximal step of the kinks and bounds: move toward zero by rate × l1 without crossing it."""
        reach = rate * self.l1
        return theta - np.minimum(np.maximum(theta, -reach), reach)

    def face(self, theta: Floats) -> Mask:
        """The parameters that are at no kink and no bound, so that the objective is smooth in them."""
        return np.asarray((self.low < theta) & (theta < self.high) & ((theta != 0) | (self.l1 == 0)))

    def slopes(self, theta: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """The objective's derivatives just below and just above θ, given the gradient of the loss."""
        smooth = gradient + self.l2 * theta
        below = np.where(theta <= self.low, -np.inf, smooth + np.where(theta > 0, self.l1, -self.l1))
        above = np.where(theta >= self.high, np.inf, smooth + np.where(theta < 0, -self.l1, self.l1))
        return below, above

    def steepest(self, theta: Floats, gradient: Floats) -> Floats:
        """The objective's smallest subgradient: its gradient where it has one, and zero exactly at the optimum."""
        below, above = self.slopes(theta, gradient)
        return np.maximum(below, 0.0) + np.minimum(above, 0.0)

    def duality_gap(self, point: Point) -> float:
        """For squared loss, an upper bound on (cost − lowest cost) ÷ cost. The dual point is the shrunk residual."""
        theta, pull = point.theta, -point.gradient
        loss = point.cost - self.cost(theta)
        endless = (self.l2 == 0) & np.isinf(np.where(pull > 0, self.high, self.low))
        capped = endless & (self.l1 > 0) & (np.abs(pull) > self.l1)
        share = float((self.l1[capped] / np.abs(pull[capped])).min(initial=1.0))
        excess = np.where(endless, 0.0, self.shrink(share * pull, 1.0))
        with np.errstate(divide="ignore", invalid="ignore"):
            best = self.within(np.where(excess == 0, 0.0, excess / self.l2))
        free = endless & (self.l1 == 0)  # the intercept, whose curvature is 1
        moved = np.where(free, 0.0, best - theta)
        gap = (
            (1 - share) ** 2 * loss
            + self.cost(theta)
            - self.cost(best)
            + share * pull @ moved
            + pull[free] @ pull[free]
        )
        return abs(float(gap)) / point.cost if point.cost > 0 else 0.0
