"""Huber's loss. Unless it is given, δ = 1.345 × median|r| ÷ 0.67449, where r are the residuals of the fit at that δ."""

import math

from gradfit.certificates.certificate import Certificate
from gradfit.certificates.gap import robust_gap
from gradfit.descent.loop import Reason
from gradfit.descent.losses import Huber
from gradfit.records import replace
from gradfit.solvers.robust import RobustDescent
from gradfit.solvers.solution import Solution

_PER_MEDIAN = 1.345 / 0.6744897501960817
_STAGES = 200
_LARGEST_CHANGE = 10  # a band that narrows by stages always holds enough rows


def huber(descent: RobustDescent, loss: Huber) -> Solution:
    tolerance = descent.problem.tolerance
    given = loss.huber_delta
    accuracy = min(tolerance, 1e-9) / 10
    delta = max(_PER_MEDIAN * descent.typical, _least_threshold(descent))
    if math.isinf(given):
        if not _seek_threshold(descent, delta, accuracy):
            return replace(descent.solution(Certificate(math.inf, "bound", tolerance)), reason=Reason.OUT_OF_STEPS)
    else:
        descent.use(Huber(delta := max(delta, given)))
        while delta > given:
            descent.descend(1e-3)
            delta = _change(descent, delta, max(delta / _LARGEST_CHANGE, given))

    if (certificate := descent.finish()).converged:
        return descent.solution(certificate)
    # Some direction has no curvature, as when both rows of a level are outliers: the optimum may be a whole segment.
    objective = descent.objective
    point = descent.point
    assert isinstance(objective.loss, Huber)
    gaps = robust_gap(objective, point, objective.hessian(point, 0.0), descent.design.hessian, objective.loss)
    unbounded = math.isinf(certificate.error) or objective.precise
    return descent.solution(Certificate(sum(gaps), "gap", tolerance) if unbounded else certificate)


def _least_threshold(descent: RobustDescent) -> float:
    """More than half the rows may lie on one line, with a median of zero."""
    return max(1e-11 * descent.unit, 64 * descent.rounding())


def _change(descent: RobustDescent, delta: float, following: float) -> float:
    if following < delta / 2:
        descent.narrow(Huber(following), descent.objective.band(descent.point), following / delta)
    else:
        descent.use(Huber(following), similar=abs(following / delta - 1) < 1e-2)
    return following


def _seek_threshold(descent: RobustDescent, delta: float, accuracy: float) -> bool:
    search = _FixedPoint()
    change = 0.1
    descent.use(Huber(delta))
    for _ in range(_STAGES):
        fine = max(1e-3 * change, accuracy / 10)
        descent.descend(fine)
        median = delta / _PER_MEDIAN
        window = max(change, 1e-3)
        implied = _PER_MEDIAN * descent.median_residual(median * (1 - window), median * (1 + window), fine)
        least = _least_threshold(descent)
        if abs(implied - delta) <= accuracy * delta + 4 * descent.rounding() or max(implied, delta) <= 2 * least:
            return True
        following = max(search.following(delta, implied), least)
        change = min(abs(following / delta - 1), 1.0)
        delta = _change(descent, delta, following)
    return False


class _FixedPoint:
    """Seeks δ = f(δ) by secant steps. Once there is a δ on each side of the answer, it stays between them."""

    def __init__(self) -> None:
        self._low, self._high = 0.0, math.inf
        self._before: tuple[float, float] | None = None

    def following(self, delta: float, implied: float) -> float:
        excess = implied - delta
        guess = implied
        self._low, self._high = (delta, self._high) if excess > 0 else (self._low, delta)
        if self._before is not None and delta != self._before[0]:
            slope = (excess - self._before[1]) / (delta - self._before[0])
            guess = delta - excess / slope if slope < 0 else delta * _LARGEST_CHANGE ** math.copysign(0.5, excess)
        self._before = (delta, excess)
        guess = min(max(guess, delta / _LARGEST_CHANGE), delta * _LARGEST_CHANGE)
        if self._low < guess < self._high:
            return guess
        middle = (self._low + self._high) / 2
        self._low, self._high = 0.0, math.inf  # the sides may have been rough
        return middle if math.isfinite(middle) else implied
