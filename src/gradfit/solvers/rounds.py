"""Refinement: take the gradient afresh from the rows, descend on the quadratic there, and repeat."""

from collections.abc import Callable

import numpy as np

from gradfit.arrays import Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.descent.loop import Reason
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_rows import RowObjective
from gradfit.records import replace
from gradfit.solvers.solution import Solution

BestMove = Callable[[MeasuredPoint], tuple[Floats, Reason]]
_ROUNDS = 100
_NEAR_ROUNDING = 1e-11


def in_rounds(
    objective: RowObjective,
    z: Floats,
    best_move: BestMove,
    certify: Callable[[MeasuredPoint], Certificate],
    goal: float = 0.0,
) -> Solution:
    """Until the point is certified, to `goal` if one is given, or the moves stop shrinking.

    Once the gradient is down to the rounding of float64, the rounds go on in double-double arithmetic.
    """
    point, penalty = objective.at(z), objective.penalty
    last_size, reason = np.inf, Reason.FINISHED
    for _ in range(_ROUNDS):
        certificate = certify(point)
        if certificate.converged and (not goal or certificate.error <= goal):
            return Solution(point, certificate, Reason.FINISHED)
        rounding = _NEAR_ROUNDING * (1 + length(point.theta))
        if not objective.precise and (reason == Reason.STALLED or length(penalty.subgradient(point)) < rounding):
            objective, last_size, reason = replace(objective, precise=True), np.inf, Reason.FINISHED
            point = objective.at(point.theta)
            continue
        if reason != Reason.FINISHED:
            return Solution(point, certificate, reason)
        move, inner = best_move(point)
        same = not penalty.changes_free(point.theta, move)
        if same and not 0 < length(move) < 0.7 * last_size:
            reason = inner if inner == Reason.OUT_OF_STEPS else Reason.STALLED
        point, last_size = objective.moved(point, move), length(move) if same else np.inf
    return Solution(point, certify(point), Reason.OUT_OF_STEPS)
