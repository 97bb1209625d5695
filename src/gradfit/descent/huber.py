"""Huber's loss: r²/2 for |r| ≤ δ, and δ(|r| − δ/2) beyond.

Unless it is given, δ = 1.345 × median|r| ÷ 0.67449, where r are the residuals of the fit that δ itself gives.
"""

from dataclasses import replace

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.bound import UNBOUNDED, Geometry
from gradfit.descent.clipped import ClippedDescent
from gradfit.descent.least_squares import FINEST_GOAL
from gradfit.descent.problem import Optimum, Problem, Record
from gradfit.descent.refine import PreciseLoss, refine

_PER_MEDIAN = 1.345 / 0.6744897501960817
_STAGES = 200
_MARGIN = 1e-3  # rows this near the threshold are not counted on for curvature
_LIGHTEST = 1e-6  # nor are rows this far below the mean weight


def huber(problem: Problem, descent: ClippedDescent, start: Optimum, record: Record) -> Optimum:
    """From `start`, the least-squares fit."""
    unit, weight = problem.scaling.scale[-1], problem.summary.weight
    accuracy, first = min(problem.tolerance, 1e-9) / 10, True

    def descend_at(z: Floats, delta: float, accuracy: float, keep_band: bool = False) -> Floats:
        nonlocal first
        descent.use((-delta, delta), descent.penalty, keep_band)
        point = descent.at(z)
        if record is not None and first:
            record(point)
        first = False
        return descent.descend(point, max(accuracy * delta / unit, descent.noise(z)), record).theta

    z, given = start.z, problem.objective.huber_delta
    least = 64 * descent.noise(z) * unit  # more than half the rows may lie on one line, with a median of zero
    typical = np.sqrt(start.squares / weight)
    if typical <= least:
        return replace(start, huber_delta=given or least)
    delta = max(_PER_MEDIAN * descent.median_residual(z, 0.0, 2 * typical, 1e-2), least)

    if given is not None:
        while (delta := max(delta / 10, given)) > given:  # a band that narrows by stages always holds enough rows
            z = descend_at(z, delta, 1e-3)
    else:
        search, change = _FixedPoint(), 0.1
        for _ in range(_STAGES):
            fine = max(1e-3 * change, accuracy / 10) if not problem.small else accuracy / 100
            z = descend_at(z, delta, fine, keep_band=change < 1e-2)
            median, window = delta / _PER_MEDIAN, max(change, 1e-3)
            implied = _PER_MEDIAN * descent.median_residual(z, median * (1 - window), median * (1 + window), fine)
            least = 64 * descent.noise(z) * unit
            if abs(implied - delta) <= accuracy * delta + least or max(implied, delta) <= 2 * least:
                break
            following = max(search.following(delta, implied), least)
            change, delta = min(abs(following / delta - 1), 1.0), following
    return _certified(problem, descent, start, descend_at(z, delta, accuracy / 10, given is None), delta, record)


class _FixedPoint:
    """Seeks δ = f(δ) by secant steps. Once there is a δ on each side of the answer, it stays between them."""

    def __init__(self) -> None:
        self._low, self._high = 0.0, np.inf
        self._before: tuple[float, float] | None = None

    def following(self, delta: float, implied: float) -> float:
        excess, guess = implied - delta, implied
        self._low, self._high = (delta, self._high) if excess > 0 else (self._low, delta)
        if self._before is not None and delta != self._before[0]:
            slope = (excess - self._before[1]) / (delta - self._before[0])
            guess = min(max(delta - excess / slope, delta / 20), delta * 20) if slope < 0 else guess
        self._before = delta, excess
        if self._low < guess < self._high:
            return guess
        self._low, self._high, middle = 0.0, np.inf, (self._low + self._high) / 2  # the sides may have been rough
        return middle if np.isfinite(middle) else implied


def _certified(
    problem: Problem, descent: ClippedDescent, start: Optimum, z: Floats, delta: float, record: Record
) -> Optimum:
    """Near z, the rows well inside the band stay inside it, so the loss curves at least as much as their squares do."""
    scaling, rows, weight = problem.scaling, problem.summary.rows, problem.summary.weight
    loss = PreciseLoss(descent.loss.rows, weight, scaling, descent.penalty, delta)
    safe = delta * (1 - _MARGIN)
    band = descent.band(z, (-safe, safe), _LIGHTEST * weight / rows)
    if band is None:
        point, bound = loss.at(scaling.pair(z), z), UNBOUNDED
    else:
        goal = FINEST_GOAL if problem.small else problem.tolerance
        point, bound = refine(loss, Geometry(band, descent.penalty, scaling), z, goal, record)
    optimum = replace(start, z=point.theta, pair=point.pair, cost=point.cost, squares=point.squares, huber_delta=delta)
    if bound.energy * np.sqrt(rows / _LIGHTEST) * scaling.scale[-1] <= _MARGIN * delta / 2:
        return replace(optimum, error=bound.error, error_kind="bound")
    # Some direction has no curvature, as when both rows of a level are outliers: the optimum may be a whole segment.
    norm = descent.whitener.norm if start.error_kind == "bound" else 1.0
    estimate = 2 * norm * descent.slope(point) / scaling.size(z)
    return replace(optimum, error=estimate, error_kind="estimate", softness=norm**2)
