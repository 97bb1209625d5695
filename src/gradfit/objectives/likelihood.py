"""A likelihood from the rows. Each evaluation is one pass over them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, length
from gradfit.descent.loop import Point
from gradfit.descent.losses import Likelihood
from gradfit.descent.penalty import Penalty
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.objectives.scaling import Scaling
from gradfit.passes.block import Block
from gradfit.passes.gradient import RowTotals
from gradfit.passes.likelihood import (
    Rounding,
    Targets,
    curved,
    likelihood_totals,
    measured_totals,
    precise_likelihood_totals,
    predictions,
)
from gradfit.passes.root import rooted
from gradfit.passes.stream import LocalStream, Stream
from gradfit.passes.summary import Summary, summarize_around
from gradfit.records import replace

_Parts = tuple[Any, ...]  # the totals, their rounding and any summary, each of which can be merged


@dataclass(slots=True)
class CurvedPoint(MeasuredPoint):
    """Its `squares` are the deviance."""

    hessian: Hessian | None = None


class LikelihoodObjective(Struct, frozen=True):
    """The mean loss over rows of total `weight`, plus the penalty."""

    rows: Stream[Block]
    weight: float
    scaling: Scaling
    penalty: Penalty
    loss: Likelihood
    targets: Targets
    measures: bool = False  # each point also knows its rounding, without which nothing can be certified
    with_hessian: bool = False  # and its Hessian, from the same pass
    precise: bool = False  # in double-double arithmetic, and the Hessian with its root

    @property
    def has_offset(self) -> bool:
        return not math.isnan(self.targets.offsets)

    @property
    def flat_line(self) -> Floats:
        """The z that predicts the mean target on average, with no slopes."""
        z = np.zeros(len(self.penalty.l1))
        level = self.loss.start(self.targets.y / self.weight)
        if self.has_offset:
            level -= self.loss.start(self.targets.offsets / self.weight)
        z[0] = level if math.isfinite(level) else 0.0
        return self.penalty.within(z)

    @property
    def typical_curvature(self) -> float:
        """That of the flat line."""
        mean = self.targets.y / self.weight
        curvature = float(self.loss.curvature(self.loss.start(mean), mean))
        return curvature if curvature > 0 else 1.0

    def at(self, theta: Floats) -> CurvedPoint:
        scaling = self.scaling
        hessian = None
        if self.measures:
            totals, rounding, *summary = self.rows.map(self._measuring(theta)).reduce(_merged)
            totals = totals.around(scaling.x_center) if self.precise else totals
            noise, residual_noise = self._noise(totals, rounding, theta)
            hessian = self.hessian_of(summary[0]) if summary else None
        else:
            of = partial(likelihood_totals, **scaling.for_pass(theta), loss=self.loss)
            totals = self.rows.map(of).reduce(RowTotals.merge)
            noise, residual_noise = np.full(len(theta), np.inf), math.inf
        gradient = totals.gradient * scaling.inverse_scale / self.weight
        noise += 8 * UNIT * np.abs(gradient)
        point = CurvedPoint(theta, *self._costs(totals.loss, gradient), noise, residual_noise, hessian=hessian)
        return point.penalized(self.penalty)

    def _costs(self, varying: float, gradient: Floats) -> tuple[float, Floats, float]:
        return (varying + self.targets.constant) / self.weight, gradient, self.deviance(varying)

    def deviance(self, varying: float) -> float:
        """From the sum of that part of the loss."""
        return max(2 * float(varying - self.targets.lowest), 0.0)

    def at_flat_line(self, squares: SummaryObjective | None) -> CurvedPoint:
        """Where every row has the same η, the loss is linear in y, so least squares' summary spares a pass."""
        z = self.flat_line
        mean = self.targets.y / self.weight
        if squares is None or self.has_offset or np.count_nonzero(z[1:]) or not mean:
            return self.at(z)
        at_zero = self.loss.derivative(z[0], 0.0)
        per_target = (self.loss.derivative(z[0], mean) - at_zero) / mean
        gradient = at_zero * squares.hessian.matrix[0] + per_target * squares.cross
        costs = self._costs(self.weight * self.loss.varying(z[0], mean), gradient)
        hessian = squares.hessian.scaled(self.loss.curvature(z[0], mean)).under(self.penalty)
        return CurvedPoint(z, *costs, np.zeros(len(z)), math.inf, hessian=hessian).penalized(self.penalty)

    def _measuring(self, z: Floats) -> Callable[[Block], _Parts]:
        if self.precise:
            high, low = self.scaling.precise_parameters(z, np.zeros_like(z))
            totals: Any = partial(precise_likelihood_totals, high=high, low=low, loss=self.loss)
        else:
            totals = partial(measured_totals, **self.scaling.for_pass(z), loss=self.loss)
        center = self.scaling.center if self.with_hessian else None
        return partial(_measured, totals_of=totals, center=center, root=self.precise)

    def _noise(self, totals: RowTotals, rounding: Rounding, z: Floats) -> tuple[Floats, float]:
        """The most that rounding can have changed each entry of the gradient; and, besides that, √(gᵀH⁻¹g)."""
        roundoff = 16 * UNIT**2 if self.precise else UNIT
        magnitudes = np.ones(len(z))  # of the columns, as they were summed
        magnitudes[1:] += totals.offsets / self.scaling.x_scale
        depths = np.full(len(z), totals.depth + 16.0)
        depths[1:] += rounding.depths
        of_sums = roundoff * math.sqrt(totals.squares / self.weight) * depths * magnitudes
        of_eta = roundoff * (2 * (len(z) + 4) * magnitudes.dot(np.abs(z)) + 2 * rounding.largest_eta + 8)
        plain = UNIT * math.sqrt(rounding.plain / self.weight)
        whitened = UNIT * math.sqrt(rounding.whitened / self.weight)
        return of_sums + plain, float(of_eta) * math.sqrt(rounding.most_curvature) + whitened

    def hessian_of(self, curved_rows: Summary) -> Hessian:
        return SummaryObjective.of(curved_rows, self.scaling, self.weight).hessian.under(self.penalty)

    def curved_rows(self, z: Floats) -> Stream[Block]:
        return self.rows.map(partial(_curved, eta_of=partial(predictions, **self.scaling.for_pass(z)), loss=self.loss))

    def local_squares(self, z: Floats) -> RowObjective:
        """A least-squares cost with the Hessian that this one has at z. Rows in memory are reweighted only once."""
        rows = self.curved_rows(z)
        if isinstance(rows, LocalStream) and isinstance(rows.items, list):
            rows = LocalStream(items=list(rows), threads=rows.threads)
        return RowObjective(rows, self.weight, self.scaling, self.penalty)

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        return self.local_squares(point.theta).times(direction)

    def moved(self, point: Point, move: Floats) -> CurvedPoint:
        return self.at(self.penalty.moved(point.theta, move))

    def resolves(self, point: Point, move: Floats) -> bool:
        return length(move) > 4 * UNIT * (1 + length(point.theta)) or self.penalty.changes_free(point.theta, move)

    def under(self, penalty: Penalty) -> "LikelihoodObjective":
        return replace(self, penalty=penalty)


def _curved(block: Block, eta_of: Callable[[Block], Floats], loss: Likelihood) -> Block:
    return curved(block, eta_of(block), loss)


@np.errstate(all="ignore")  # a line search may try a point at which e^η overflows
def _measured(block: Block, totals_of: Callable[[Block], _Parts], center: Floats | None, root: bool) -> _Parts:
    totals, rounding, rows = totals_of(block)
    if center is None:
        return totals, rounding
    summary = summarize_around(rows, center)
    return totals, rounding, rooted(summary, LocalStream(items=[rows])) if root else summary


def _merged(first: _Parts, second: _Parts) -> _Parts:
    return tuple(earlier.merge(later) for earlier, later in zip(first, second, strict=True))
