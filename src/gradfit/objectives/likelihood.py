"""A likelihood from the rows. Each evaluation is one pass over them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from gradfit.arrays import UNIT, Floats, Number, length
from gradfit.descent.loop import Point
from gradfit.descent.losses import Likelihood
from gradfit.descent.penalty import Penalty
from gradfit.objectives.hessian import Hessian, RoughHessian
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.objectives.scaling import Scaling
from gradfit.passes.block import Block
from gradfit.passes.gradient import RowTotals
from gradfit.passes.likelihood import (
    Rounding,
    Targets,
    curved_at,
    likelihood_totals,
    measured_totals,
    precise_likelihood_totals,
)
from gradfit.passes.root import rooted
from gradfit.passes.stream import LocalStream, Stream
from gradfit.passes.summary import Summary, summarize_around
from gradfit.records import replace

_Parts = tuple[Any, ...]  # the totals, their rounding and any summary, each of which can be merged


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
    precise: bool = False  # in double-double arithmetic
    with_root: bool = False  # of the Hessian, from a QR factorization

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

    def at(self, theta: Floats) -> MeasuredPoint:
        share = self.scaling.inverse_scale / self.weight
        if not self.measures:
            of = partial(likelihood_totals, **self.scaling.for_pass(theta), loss=self.loss)
            totals = self.rows.map(of).reduce(RowTotals.merge)
            return self._point(theta, totals.loss, totals.gradient * share, None)
        sums, rounding, *summary = self.rows.map(self._measuring(theta)).reduce(_merged)
        totals = sums.around(self.scaling.x_center) if self.precise else sums
        gradient = totals.gradient * share
        noise, residual_noise = self._noise(totals, rounding, theta)
        hessian = self.hessian_of(summary[0]) if summary else None
        return self._point(theta, totals.loss, gradient, hessian, noise + 8 * UNIT * np.abs(gradient), residual_noise)

    def _point(
        self,
        z: Floats,
        varying: float,
        gradient: Floats,
        hessian: Hessian | None,
        noise: Number = math.inf,
        residual_noise: float = math.inf,
    ) -> MeasuredPoint:
        """From figures of the loss alone."""
        cost = float(varying + self.targets.constant) / self.weight
        point = MeasuredPoint(z, cost, gradient, self.deviance(varying), noise, residual_noise, hessian=hessian)
        return point.penalized(self.penalty)

    def deviance(self, varying: float) -> float:
        """From the sum of that part of the loss."""
        return max(2 * float(varying - self.targets.lowest), 0.0)

    def at_flat_line(self, squares: SummaryObjective) -> MeasuredPoint:
        """Where every row has the same η, the loss is linear in y, so least squares' summary spares a pass."""
        z = self.flat_line
        mean = self.targets.y / self.weight
        if self.has_offset or np.count_nonzero(z[1:]) or not mean:
            return self.at(z)
        at_zero = self.loss.derivative(z[0], 0.0)
        per_target = (self.loss.derivative(z[0], mean) - at_zero) / mean
        gradient = at_zero * squares.hessian.matrix[0] + per_target * squares.cross
        hessian = RoughHessian.of(squares.hessian.matrix * self.loss.curvature(z[0], mean))
        return self._point(z, self.weight * self.loss.varying(z[0], mean), gradient, hessian)

    def _measuring(self, z: Floats) -> Callable[[Block], _Parts]:
        if self.precise:
            high, low = self.scaling.precise_parameters(z, np.zeros_like(z))
            totals: Any = partial(precise_likelihood_totals, high=high, low=low, loss=self.loss)
        else:
            totals = partial(measured_totals, **self.scaling.for_pass(z), loss=self.loss)
        center = self.scaling.center if self.with_hessian else None
        return partial(_measured, totals_of=totals, center=center, root=self.with_root)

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
        return SummaryObjective.of(curved_rows, self.scaling, self.weight).hessian

    def curved_rows(self, z: Floats) -> Stream[Block]:
        return self.rows.map(partial(curved_at, **self.scaling.for_pass(z), loss=self.loss))

    def local_squares(self, z: Floats) -> RowObjective:
        """A least-squares cost with the Hessian that this one has at z. Rows in memory are reweighted only once."""
        rows = self.curved_rows(z)
        if isinstance(rows, LocalStream) and isinstance(rows.items, list):
            rows = LocalStream(items=list(rows), threads=rows.threads)
        return RowObjective(rows, self.weight, self.scaling, self.penalty)

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        return self.local_squares(point.theta).times(direction)

    def moved(self, point: Point, move: Floats) -> MeasuredPoint:
        return self.at(self.penalty.moved(point.theta, move))

    def resolves(self, point: Point, move: Floats) -> bool:
        return length(move) > 4 * UNIT * (1 + length(point.theta)) or self.penalty.changes_free(point.theta, move)

    def under(self, penalty: Penalty) -> "LikelihoodObjective":
        return replace(self, penalty=penalty)


class SmallLikelihood(LikelihoodObjective, frozen=True, kw_only=True):
    """For rows so few that the calls of a pass take longer than its sums. Each point has its Hessian, unmeasured."""

    block: Block
    columns: Floats  # standardized, after a row of ones

    @classmethod
    def of(cls, objective: LikelihoodObjective, block: Block) -> "SmallLikelihood":
        columns = np.ones((block.width + 1, len(block)))
        np.subtract(block.x.T, objective.scaling.x_center[:, None], out=columns[1:])
        columns *= objective.scaling.inverse_scale[:, None]
        return cls(*astuple(objective), block=block, columns=columns)

    def at(self, theta: Floats) -> MeasuredPoint:
        block = self.block
        eta = theta.dot(self.columns)
        if block.offset is not None:
            eta += block.offset
        total = block.weighted(self.loss.varying(eta, block.y)).sum()
        gradient = self.columns.dot(block.weighted(self.loss.derivative(eta, block.y))) / self.weight
        matrix = (self.columns * block.weighted(self.loss.curvature(eta, block.y))).dot(self.columns.T) / self.weight
        return self._point(theta, total, gradient, RoughHessian.of(matrix))


@np.errstate(all="ignore")  # a line search may try a point at which e^η overflows
def _measured(block: Block, totals_of: Callable[[Block], _Parts], center: Floats | None, root: bool) -> _Parts:
    totals, rounding, rows = totals_of(block)
    if center is None:
        return totals, rounding
    summary = summarize_around(rows, center)
    return totals, rounding, rooted(summary, LocalStream(items=[rows])) if root else summary


def _merged(first: _Parts, second: _Parts) -> _Parts:
    return tuple(earlier.merge(later) for earlier, later in zip(first, second, strict=True))
