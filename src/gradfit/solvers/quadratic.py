"""Minimizing a quadratic: by gradient steps, by Newton steps where those stall, and by iterative refinement."""

from collections.abc import Callable

import numpy as np

from gradfit.arrays import UNIT, Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.descent.active_set import ActiveSetNewton
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Point, Reason
from gradfit.descent.penalty import Penalty
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Invertible, Quadratic
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_rows import RowObjective
from gradfit.records import replace
from gradfit.solvers.solution import Solution

BestMove = Callable[[MeasuredPoint], tuple[Floats, Reason]]
_ROUNDS = 100
_NEAR_ROUNDING = 1e-11


def best_move(
    point: Point, hessian: Invertible, penalty: Penalty, recorder: Recorder, newton_only: bool = False
) -> tuple[Floats, Reason]:
    """The move from `point`, and why the last rule ended."""
    quadratic = Quadratic(point, hessian, penalty)
    goal = 4 * UNIT * quadratic.slope()
    size = len(point.theta)
    move = None
    if not newton_only:
        # On thousands of columns, a few dozen steps take as long as the factorization that makes a Newton step.
        budget = min(400, 25 + 50_000_000 // size**2)
        scale = 1 / (1 + penalty.l2) if penalty.ridged else None
        if penalty.smooth:
            end = quadratic.minimize(ConjugateGradients(scale, patience=min(size, 20) + 4), budget, goal, recorder)
        else:
            rule = ProximalGradient(1.0 if scale is None else scale, patience=1 + size // 64)
            end = quadratic.minimize(rule, budget, None, recorder)
        if end.reason == Reason.FINISHED:
            return end.point.theta, end.reason
        move = quadratic.at(end.point.theta)
    end = quadratic.minimize(ActiveSetNewton(), 100 + 10 * size, goal, recorder, move)
    recorder.newton_steps += end.steps
    return end.point.theta, end.reason


def refine(
    objective: RowObjective,
    point: MeasuredPoint,
    best_move: BestMove,
    certify: Callable[[MeasuredPoint], Certificate],
    goal: float = 0.0,
) -> Solution:
    """Take the gradient afresh from the rows, descend on the quadratic there, and repeat.

    It ends when the point is certified, to `goal` if one is given, or the moves stop shrinking. Once the gradient is
    down to the rounding of float64, the rounds go on in double-double arithmetic.
    """
    penalty = objective.penalty
    last_size = np.inf
    reason = Reason.FINISHED
    for _ in range(_ROUNDS):
        certificate = certify(point)
        if certificate.converged and (not goal or certificate.error <= goal):
            return Solution(point, certificate, Reason.FINISHED)
        rounding = _NEAR_ROUNDING * (1 + length(point.theta))
        if not objective.precise and (reason == Reason.STALLED or length(penalty.subgradient(point)) < rounding):
            objective = replace(objective, precise=True)
            last_size = np.inf
            reason = Reason.FINISHED
            point = objective.at(point.theta)
            continue
        if reason != Reason.FINISHED:
            return Solution(point, certificate, reason)
        move, inner = best_move(point)
        same = not penalty.changes_free(point.theta, move)
        if same and not 0 < length(move) < 0.7 * last_size:
            reason = inner if inner == Reason.OUT_OF_STEPS else Reason.STALLED
        point = objective.moved(point, move)
        last_size = length(move) if same else np.inf
    return Solution(point, certify(point), Reason.OUT_OF_STEPS)
