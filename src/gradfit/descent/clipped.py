"""Descent on a loss that is quadratic within a band of residuals and linear outside it.

Huber's loss is one, and so is the smoothed quantile loss. Only the rows within the band have any curvature, so their
summary is the preconditioner.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gradfit.arrays import UNIT, Floats, Mask, length
from gradfit.descent.bound import Geometry
from gradfit.descent.face import FacePreconditioner
from gradfit.descent.factor import Factor
from gradfit.descent.least_squares import ILL_CONDITIONED
from gradfit.descent.loop import Point, descend
from gradfit.descent.penalty import Penalty
from gradfit.descent.problem import Record
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic
from gradfit.descent.row_loss import RowLoss
from gradfit.passes.block import Block
from gradfit.passes.gradient import Limits, row_totals
from gradfit.passes.median import Histogram
from gradfit.passes.root import rooted
from gradfit.passes.stream import LocalStream, Stream
from gradfit.passes.summary import Summary, summarize

_BUDGET = 1000
_LEAST_DAMPING = 1e-9


def _band(block: Block, center: Floats, theta: Floats, limits: Limits, lightest: float, root: bool) -> Summary | None:
    residuals = row_totals(block, center, theta)[1]
    inside = (residuals >= limits[0]) & (residuals <= limits[1])
    band = block.where(inside if block.weights is None else inside & (block.weights >= lightest))
    if band is None:
        return None
    summary = summarize(band)
    return rooted(summary, LocalStream(items=[band])) if root else summary


def _sizes(block: Block, center: Floats, theta: Floats, low: float, high: float) -> Histogram:
    return Histogram.of(np.abs(row_totals(block, center, theta)[1]), block.weights, low, high)


def median_residual(rows: Stream[Block], center: Floats, theta: Floats, window: Limits, accuracy: float) -> float:
    """The median of |r|, within a relative `accuracy`. It is expected, but not required, to lie in the window."""
    low, high = window
    for _ in range(40):
        sizes = partial(_sizes, center=center, theta=theta, low=low, high=high)
        low, high = rows.map(sizes).reduce(Histogram.merge).median()
        if high - low <= accuracy * high:
            break
    return (low + high) / 2


@dataclass(frozen=True)
class _Model:
    """The quadratic with this curvature that touches the loss at `point`."""

    curvature: Quadratic
    point: Point

    def at(self, z: Floats) -> Point:
        move = z - self.point.theta
        bend = self.curvature.times(move)
        return Point(z, float(move @ (self.point.gradient + bend / 2)), self.point.gradient + bend)

    @property
    def largest_curvature(self) -> float:
        return self.curvature.largest_curvature


class ClippedDescent:
    """Preconditioned steps with a line search. `whole` is the geometry of squared loss over all the rows.

    The preconditioner is the band's curvature plus a share of the whole table's. That share grows when a step
    overshoots and shrinks when it does not (Levenberg and Marquardt), so a band of few rows does no harm.
    """

    def __init__(self, loss: RowLoss, whole: Geometry) -> None:
        self.loss, self.whole, self.penalty = loss, whole, whole.penalty
        self._damping = 1e-4
        self._band: Quadratic | None = None
        self._stale = True

    @cached_property
    def whitener(self) -> Factor:
        """A factor for the whole table, with the least ridge that makes one exist."""
        movable, ridges = self.whole.penalty.movable, (0.0, 1e-12, 1e-8, 1e-4, 1.0)
        factors = (self.whole.quadratic.factor(movable, np.full(len(movable), ridge)) for ridge in ridges)
        return next(factor for factor in factors if factor is not None)

    def use(self, limits: Limits, penalty: Penalty, keep_band: bool = False) -> None:
        self.loss, self.penalty, self._stale = replace(self.loss, limits=limits), penalty, not keep_band or self._stale

    def at(self, z: Floats) -> Point:
        point = self.loss.at(z)
        return replace(point, cost=point.cost + self.penalty.cost(z))

    def slope(self, point: Point) -> float:
        """The length of the whitened subgradient."""
        return length(self.whitener.whiten(self.penalty.steepest(point.theta, point.gradient)))

    def noise(self, z: Floats) -> float:
        """The rounding in a residual, in standardized units."""
        return 4 * UNIT * float(self.whole.quadratic.sizes[:-1] @ np.abs(z) + 1.0)

    def band(self, z: Floats, limits: Limits, lightest: float = 0.0) -> Quadratic | None:
        """Squared loss over the rows whose residuals at z lie within `limits`."""
        scaling, root = self.loss.scaling, self.whitener.norm > ILL_CONDITIONED
        of = partial(_band, center=scaling.center, theta=z * scaling.units, limits=limits, lightest=lightest, root=root)
        summary = self.loss.rows.map(of).fold(Summary.merge)
        return None if summary is None else Quadratic.of(summary, scaling, self.loss.weight)

    def median_residual(self, z: Floats, low: float, high: float, accuracy: float) -> float:
        scaling = self.loss.scaling
        return median_residual(self.loss.rows, scaling.center, z * scaling.units, (low, high), accuracy)

    def descend(self, start: Point, goal: float, record: Record) -> Point:
        """Until the whitened subgradient is within `goal`, or rounding leaves no way on."""
        return descend(start, self._step, lambda point: self.slope(point) <= goal, _BUDGET, record)

    def _step(self, point: Point) -> Point | None:
        if self._stale:
            self._band = self.band(point.theta, self.loss.limits)
        following, share = self._search(point, self._aim(point))
        if following is not None:
            self._damping = max(self._damping / 10, _LEAST_DAMPING) if share == 1 else min(self._damping / share, 1.0)
            self._stale = self.slope(following) > 0.05 * self.slope(point)
        return following

    def _preconditioner(self, face: Mask) -> tuple[Quadratic, Factor | None]:
        while True:
            curvature = self.whole.quadratic.plus(self._band, self._damping)
            factor = curvature.factor(face, self.penalty.l2)
            if factor is not None or self._damping >= 1 or not self.penalty.smooth:
                return curvature, factor
            self._damping = min(100 * self._damping, 1.0)

    def _aim(self, point: Point) -> Floats:
        """Where a full step would end."""
        penalty, z = self.penalty, point.theta
        curvature, factor = self._preconditioner(penalty.face(z))
        steepest = penalty.steepest(z, point.gradient)
        if penalty.smooth:
            return z - (factor or self.whitener).precondition(steepest)
        goal = max(1e-3 * length(steepest), 4 * UNIT * length(z) * curvature.largest_curvature)
        rule = ProximalGradient(_Model(curvature, point), penalty, FacePreconditioner(curvature))
        return rule.descend(z, lambda _: goal, warm=True).theta

    def _search(self, point: Point, aim: Floats) -> tuple[Point | None, float]:
        """Shorten the step until it goes downhill. The next try is where the tangents at its two ends cross."""

        direction = aim - point.theta

        def derivative(at: Point, forward: bool) -> float:
            below, above = self.penalty.slopes(at.theta, at.gradient)
            moving = direction != 0
            return float(np.where((direction > 0) == forward, above, below)[moving] @ direction[moving])

        z, share, falling = point.theta, 1.0, derivative(point, forward=True)
        blur = 64 * UNIT * point.cost
        # A step onto a kink or a bound counts however short it is, and must land exactly.
        lands = not np.array_equal(self.penalty.face(aim), self.penalty.face(z))
        size = length(self.whole.quadratic.sizes[:-1] * direction)
        while falling < 0 and (share * size > self.noise(z) or (lands and share == 1)):
            trial = self.at(self.penalty.within(aim if share == 1 else z + share * direction))
            rising, change = derivative(trial, forward=False), trial.cost - point.cost
            if rising <= 0 or change < -blur or (change <= blur and rising < -0.9 * falling):
                return trial, share
            share *= min(max((rising - change / share) / (rising - falling), 1e-4), 0.5)
        return None, share

    def toward_band(self, z: Floats, share: float) -> Floats:
        """z moved by `share` of the way to the least-squares fit of the latest band."""
        factor = self._preconditioner(self.penalty.face(z))[1]
        if self._band is None or factor is None:
            return z
        return self.penalty.within(z - share * factor.precondition(self._band.at(z).gradient))
