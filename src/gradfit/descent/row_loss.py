"""A loss whose gradient comes from a fused pass over the rows, in standardized units."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.loop import Point
from gradfit.descent.quadratic import largest_eigenvalue
from gradfit.descent.scaling import Scaling
from gradfit.passes.block import Block
from gradfit.passes.gradient import UNLIMITED, Limits, RowTotals, row_totals
from gradfit.passes.stream import Stream


def _totals(block: Block, center: Floats, theta: Floats, limits: Limits, target: float) -> RowTotals:
    return row_totals(block, center, theta, limits, target)[0]


def totals_over(
    rows: Stream[Block], center: Floats, theta: Floats, limits: Limits = UNLIMITED, target: float = 1.0
) -> RowTotals:
    return rows.map(partial(_totals, center=center, theta=theta, limits=limits, target=target)).reduce(RowTotals.merge)


@dataclass(frozen=True, slots=True)
class RowPoint(Point):
    smoothing: float  # how far the band puts the cost below that of the kinked loss


@dataclass(frozen=True)
class RowLoss:
    rows: Stream[Block]
    weight: float
    scaling: Scaling
    limits: Limits = UNLIMITED  # on the loss's derivative, in the target's units

    def at(self, z: Floats, target: float = 1.0) -> RowPoint:
        units, unit = self.scaling.units, self.scaling.scale[-1]
        totals = totals_over(self.rows, self.scaling.center, z * units, self.limits, target)
        cost, kinked = (total / self.weight / unit**2 for total in (totals.loss, totals.kinked))
        return RowPoint(z, cost, totals.gradient / self.weight / unit * (units / unit), kinked - cost)

    def times(self, direction: Floats) -> Floats:
        """For squared loss, the curvature times a direction: the gradient there if every target were zero."""
        return self.at(np.ravel(direction), target=0.0).gradient

    @cached_property
    def largest_curvature(self) -> float:
        return largest_eigenvalue(self.times, len(self.scaling.units))
