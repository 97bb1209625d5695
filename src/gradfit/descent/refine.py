"""Refinement: preconditioned steps whose gradient comes from the raw rows, in double-double arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradfit.arrays import UNIT, Floats, length
from gradfit.descent.bound import Bound, Evidence, Geometry
from gradfit.descent.loop import Point, descend
from gradfit.descent.penalty import Penalty
from gradfit.descent.scaling import Scaling
from gradfit.passes import double
from gradfit.passes.block import Block
from gradfit.passes.precise import NO_LIMIT, PreciseTotals, precise_totals
from gradfit.passes.stream import Stream

_BUDGET = 60


@dataclass(frozen=True, slots=True)
class PrecisePoint(Point):
    pair: Floats  # z × units, as the rows (high, low)
    squares: float  # Σ w r², in the target's units
    evidence: Evidence


@dataclass(frozen=True)
class PreciseLoss:
    """Squared loss, or with a `limit` Huber's, from the rows, whose total weight is `weight`."""

    rows: Stream[Block]
    weight: float
    scaling: Scaling
    penalty: Penalty
    limit: float = NO_LIMIT

    def at(self, pair: Floats, z: Floats) -> PrecisePoint:
        """`z` is `pair` ÷ units, rounded so that it lies exactly on any bound that it has reached."""
        scaling, uncentered = self.scaling, pair.copy()
        uncentered[:, 0] = scaling.intercept(pair)
        totals_of = partial(precise_totals, high=uncentered[0], low=uncentered[1], limit=self.limit)
        totals = self.rows.map(totals_of).reduce(PreciseTotals.merge)
        center, unit = np.concatenate([[0.0], scaling.center[:-1]]), scaling.scale[-1]
        centered = double.add(totals.high, totals.low, *double.times(totals.high[0], totals.low[0], -center))[0]
        gradient = centered / self.weight / unit * (scaling.units / unit)

        magnitudes = 1 + np.abs(center) * scaling.units / unit  # of the uncentered columns, in standardized units
        residual_size = min(np.sqrt(totals.squares / self.weight), self.limit) / unit
        terms = magnitudes @ np.abs(z) + (abs(uncentered[0, 0]) + abs(scaling.center[-1])) / unit + residual_size
        noise = 8 * UNIT * np.abs(gradient) + 16 * UNIT**2 * (totals.depth + 4) * magnitudes * residual_size
        evidence = Evidence(z, gradient, noise, 16 * UNIT**2 * (len(z) + 2) * terms)
        cost = totals.loss / self.weight / unit**2 + self.penalty.cost(z)
        return PrecisePoint(z, cost, gradient, pair, totals.squares, evidence)

    def moved(self, pair: Floats, z: Floats, change: Floats) -> PrecisePoint:
        """The point at z + change, or at the bounds where it would pass them."""
        units = self.scaling.units
        moved = np.array(double.add(pair[0], pair[1], change * units, 0.0))
        free = np.where(change == 0, z, moved[0] / units)
        held = self.penalty.within(free)
        return self.at(np.where(held == free, moved, self.scaling.pair(held)), held)


def refine(
    loss: PreciseLoss, geometry: Geometry, z: Floats, goal: float, record: Callable[[Point], None] | None
) -> tuple[PrecisePoint, Bound]:
    """Step θ ← θ − TTᵀg until the bound meets `goal`, or the steps stop shrinking."""
    last_size = np.inf

    def step(point: PrecisePoint) -> PrecisePoint | None:
        nonlocal last_size
        if (factor := geometry.factor(point.theta)) is None:
            return None
        steepest = loss.penalty.steepest(point.theta, point.gradient)
        size, before = length(factor.whiten(steepest)), last_size
        last_size = size
        return loss.moved(point.pair, point.theta, -factor.precondition(steepest)) if 0 < size < 0.7 * before else None

    start = loss.at(geometry.scaling.pair(z), z)
    end = descend(start, step, lambda point: geometry.bound(point.evidence).error <= goal, _BUDGET, record)
    return end, geometry.bound(end.evidence)
