"""The automatic descent for squared loss on tables too wide for a summary: every step is a pass over the rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from gradfit.arrays import UNIT, Floats, Indexes, length
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.face import FacePreconditioner
from gradfit.descent.least_squares import without_unique_optimum
from gradfit.descent.loop import Point, descend
from gradfit.descent.penalty import Penalty
from gradfit.descent.problem import Optimum, Problem, Record
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic
from gradfit.descent.refine import PreciseLoss, PrecisePoint
from gradfit.descent.row_loss import RowLoss
from gradfit.descent.scaling import Scaling
from gradfit.passes.block import Block
from gradfit.passes.stream import Stream
from gradfit.passes.summary import Summary, summarize

_ROUNDS = 5
_STEPS_A_ROUND = 20_000
_GAIN_A_ROUND = 1e-11  # beyond this, the gradient that conjugate gradients carry along may be mere rounding
_CAUTION = 100  # the smallest curvature seen so far may be well above the smallest there is
_WORKING_SET = 1500


def matrix_free(problem: Problem, rows: Stream[Block], start: Floats, record: Record) -> Optimum:
    scaling, weight = problem.scaling, problem.summary.weight
    penalty = problem.penalty().holding(scaling.fixed)
    loss, precise = RowLoss(rows, weight, scaling), PreciseLoss(rows, weight, scaling, penalty)
    if penalty.smooth:
        return _conjugate_rounds(problem, loss, precise, penalty.within(start), record)
    z = _working_sets(loss, penalty, penalty.within(start), record)
    point = precise.at(scaling.pair(z), z)
    error = _ridge_bound(scaling, penalty, point)
    optimum = Optimum(z, point.pair, point.cost, point.squares, error, "bound")
    return optimum if error <= problem.tolerance else without_unique_optimum(optimum, point, problem)


def _ridge_bound(scaling: Scaling, penalty: Penalty, point: Point) -> float:
    """The ridge is a floor under the curvature of every slope, and the centered intercept's is 1."""
    floor = (
        np.concatenate([[1.0], penalty.l2[1:]])[penalty.movable] / (1 + length(scaling.mean) * scaling.centered) ** 2
    )
    if not floor.all():
        return np.inf
    gradient, residual_noise = point.gradient, 0.0
    if isinstance(point, PrecisePoint):
        noise = point.evidence.gradient_noise + 8 * UNIT * (penalty.l1 + penalty.l2 * np.abs(point.theta))
        gradient = np.abs(penalty.steepest(point.theta, gradient)) + noise * penalty.face(point.theta)
        residual_noise = point.evidence.residual_noise
    energy = length(gradient[penalty.movable] / np.sqrt(floor)) + residual_noise
    return float(scaling.stretch * energy / np.sqrt(floor.min(initial=np.inf)) / scaling.size(point.theta))


def _conjugate_rounds(problem: Problem, loss: RowLoss, precise: PreciseLoss, z: Floats, record: Record) -> Optimum:
    """Conjugate gradients with a diagonal preconditioner. A precise pass checks each round, and starts the next."""
    scaling, penalty = loss.scaling, precise.penalty
    diagonal = penalty.movable / (1 + penalty.l2)
    ridged = bool(penalty.l2.any())
    point, pair, curvature = penalty.added(loss.at(z)), scaling.pair(z), 1.0

    def estimate(gradient: Floats, z: Floats, curvature: float) -> float:
        return _CAUTION * scaling.stretch * length(gradient * np.sqrt(diagonal)) / curvature / scaling.size(z)

    def correction(point: Point, seen: float) -> tuple[Floats, float]:
        """The change that one round makes, which is kept apart from z so that it keeps its own digits."""
        rule = ConjugateGradients(lambda d: penalty.movable * (loss.times(d) + penalty.l2 * d), diagonal.__mul__)
        start = Point(np.zeros_like(point.theta), point.cost, penalty.steepest(point.theta, point.gradient))
        least = _GAIN_A_ROUND * length(start.gradient)

        def whole(change: Point) -> Point:
            return replace(change, theta=point.theta + change.theta)

        def finished(change: Point) -> bool:
            near = ridged and _ridge_bound(scaling, penalty, whole(change)) <= problem.tolerance / 2
            return near or length(change.gradient) <= least

        recorded = None if record is None else lambda change: record(whole(change))
        end = descend(start, rule.step, finished, _STEPS_A_ROUND, recorded)
        return end.theta, min(seen, rule.smallest_curvature_seen())

    for rounds in range(1, _ROUNDS + 1):
        change, curvature = correction(point, curvature)
        point = checked = precise.moved(pair, point.theta, change)
        pair, z = checked.pair, checked.theta
        bound, estimated = _ridge_bound(scaling, penalty, checked), np.inf
        if bound > problem.tolerance:
            estimated = estimate(penalty.steepest(z, checked.gradient), z, curvature)
        # A very flat direction hides below what is left after one round. Only a second can see it.
        if bound <= problem.tolerance or (not ridged and rounds > 1 and estimated <= problem.tolerance):
            break
    error, kind = (bound, "bound") if bound <= estimated else (estimated, "estimate")
    return Optimum(z, pair, checked.cost, checked.squares, error, kind, softness=None if ridged else 1 / curvature)


def _working_sets(loss: RowLoss, penalty: Penalty, z: Floats, record: Record) -> Floats:
    """Descend on a summary of the columns that are in use or most wanted, until no other column wants in."""
    working = np.zeros(len(z), dtype=bool)
    while True:
        wanted = np.abs(penalty.steepest(z, loss.at(z).gradient))
        outside = np.flatnonzero((wanted > 1e-13) & ~working & (z == 0))
        if working.any() and not len(outside):
            return z
        working |= z != 0
        working[0] = True
        working[outside[np.argsort(-wanted[outside])[: max(32, np.count_nonzero(z))]]] = True
        chosen = np.flatnonzero(working)
        if len(chosen) > _WORKING_SET:
            return ProximalGradient(loss, penalty, None).descend(z, lambda z: 1e-13 * (1 + length(z)), record).theta
        end = _descend_within(loss, penalty, z, chosen)
        z = np.zeros_like(z)
        z[chosen] = end.theta
        if record is not None:
            record(replace(end, theta=z))


def _descend_within(loss: RowLoss, penalty: Penalty, z: Floats, chosen: Indexes) -> Point:
    columns = chosen[1:] - 1
    summary = loss.rows.map(partial(Block.columns, chosen=columns)).map(summarize).reduce(Summary.merge)
    with_target = np.append(columns, -1)
    narrow = replace(loss.scaling, center=loss.scaling.center[with_target], scale=loss.scaling.scale[with_target])
    quadratic = Quadratic.of(summary, narrow)
    rule = ProximalGradient(quadratic, penalty.of(chosen), FacePreconditioner(quadratic))
    return rule.descend(z[chosen], quadratic.gradient_floor, warm=True)
