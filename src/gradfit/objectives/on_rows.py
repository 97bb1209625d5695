"""Any loss from the rows themselves. Each evaluation is a pass over them."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, length
from gradfit.descent.loop import Point
from gradfit.descent.losses import SQUARED, ResidualLoss
from gradfit.descent.penalty import Penalty
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.objectives.scaling import Scaling
from gradfit.passes import double
from gradfit.passes.band import Curvatures, band_summary, damped_curvatures
from gradfit.passes.block import Block
from gradfit.passes.gradient import RowTotals, residuals, row_totals
from gradfit.passes.precise import PreciseTotals, precise_residuals, precise_totals
from gradfit.passes.several import total_gradients
from gradfit.passes.stream import Stream
from gradfit.passes.summary import Summary
from gradfit.records import cached_property, replace


class RowObjective(Struct, frozen=True, dict=True):
    """The mean loss over rows of total `weight`, in units of `cost_unit`, plus the penalty.

    If `precise`, parameters, residuals and sums are carried in double-double arithmetic, and Hessians come with a root.
    """

    rows: Stream[Block]
    weight: float
    scaling: Scaling
    penalty: Penalty
    loss: ResidualLoss = SQUARED
    precise: bool = False

    @property
    def cost_unit(self) -> float:
        return float(self.scaling.y_scale**self.loss.power)

    @property
    def slope_unit(self) -> float:
        """Of ρ′."""
        return self.cost_unit / self.scaling.y_scale

    def at(self, theta: Floats, low: Floats | None = None) -> MeasuredPoint:
        if self.precise:
            low = np.zeros(len(theta)) if low is None else low
            totals = self._precise_totals(theta, low)
        else:
            low = None
            totals = self._totals(theta, self.loss)
        cost = totals.loss / self.weight / self.cost_unit
        gradient = totals.gradient / (self.weight * self.slope_unit) * self.scaling.inverse_scale
        noise, residual_noise = self._rounding(totals, theta)
        noise += 8 * UNIT * np.abs(gradient)
        return MeasuredPoint(theta, cost, gradient, totals.squares, noise, residual_noise, low).penalized(self.penalty)

    def _totals(self, z: Floats, loss: ResidualLoss, target: float = 1.0) -> RowTotals:
        of = partial(row_totals, **self.scaling.for_pass(z), loss=loss, target=target)
        return self.rows.map(of).reduce(RowTotals.merge)

    def _precise_totals(self, z: Floats, z_low: Floats) -> RowTotals:
        high, low = self.scaling.precise_parameters(z, z_low)
        of = partial(precise_totals, high=high, low=low, loss=self.loss)
        return self.rows.map(of).reduce(PreciseTotals.merge).around(self.scaling.x_center)

    def _rounding(self, totals: RowTotals, z: Floats) -> tuple[Floats, float]:
        """The most that it can have changed the gradient's sums, and the residuals."""
        scaling = self.scaling
        roundoff = 16 * UNIT**2 if self.precise else UNIT
        magnitudes = 1 + np.concatenate([[0.0], totals.offsets]) * scaling.inverse_scale  # of the columns, as summed
        typical = math.sqrt(totals.squares / self.weight)
        slope = 2 * float(max(self.loss.derivative(typical), -self.loss.derivative(-typical)))  # ≥ the mean of |ρ′|
        # Only rows on which the loss curves feel an error in their residual, and their targets are near the line.
        targets = min(typical, slope / self.most_curvature) + (abs(scaling.y_center) if self.precise else 0.0)
        terms = 2 * float(magnitudes.dot(np.abs(z))) + targets / scaling.y_scale
        return roundoff * (totals.depth + 8) * slope / self.slope_unit * magnitudes, roundoff * (len(z) + 4) * terms

    @cached_property
    def most_curvature(self) -> float:
        return float(self.loss.curvature(0.0))

    def moved(self, point: MeasuredPoint, move: Floats) -> MeasuredPoint:
        theta = self.penalty.moved(point.theta, move)
        if not self.precise:
            return self.at(theta)
        high, low = double.add(point.theta, 0.0 if point.low is None else point.low, move, 0.0)
        free = self.penalty.free(theta) & self.penalty.free(high)
        return self.at(np.where(free, high, theta), np.where(free, low, 0.0))

    def resolves(self, point: MeasuredPoint, move: Floats) -> bool:
        """A step onto a kink or a bound counts however short it is."""
        return length(move) * len(move) > point.residual_noise or self.penalty.changes_free(point.theta, move)

    def residuals_at(self, point: MeasuredPoint) -> Callable[[Block], Floats]:
        if point.low is None:
            return partial(residuals, **self.scaling.for_pass(point.theta))
        high, low = self.scaling.precise_parameters(point.theta, point.low)
        return partial(precise_residuals, high=high, low=low)

    def band(self, point: MeasuredPoint, curvatures: Curvatures | None = None) -> SummaryObjective:
        """Least squares for the residuals at `point`, with each row weighted by its curvature."""
        scaling = replace(self.scaling, y_center=0.0)
        curvatures = curvatures or partial(damped_curvatures, loss=self.loss, damping=0.0)
        of = partial(band_summary, residuals=self.residuals_at(point), curvatures=curvatures, center=scaling.center)
        summary = self.rows.map(partial(of, root=self.precise)).fold(Summary.merge)
        summary = summary or Summary.of_no_rows(scaling.center)
        return SummaryObjective.of(summary, scaling, self.weight * self.slope_unit / scaling.y_scale)

    def hessian(self, point: MeasuredPoint, damping: float) -> Hessian:
        return self.band(point, partial(damped_curvatures, loss=self.loss, damping=damping)).hessian.under(self.penalty)

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        """Of the squared loss, which bounds that of any other."""
        return self.times(direction)

    def gradients(self, z: Floats) -> Floats:
        """Of the squared loss alone, at each row of z."""
        scaling = self.scaling
        totals = self.rows.map(partial(total_gradients, **scaling.for_pass(z))).reduce(np.add)
        return totals * (scaling.inverse_scale / self.weight / scaling.y_scale)

    def times(self, direction: Floats) -> Floats:
        """The squared loss's Hessian times a direction: its gradient there if every target were zero."""
        share = self.scaling.inverse_scale / self.weight / self.scaling.y_scale
        return self._totals(direction, SQUARED, target=0.0).gradient * share + self.penalty.l2 * direction
