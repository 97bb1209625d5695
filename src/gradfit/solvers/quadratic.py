"""Minimizing a quadratic: by gradient steps, by Newton steps where those stall, and by iterative refinement."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradfit.arrays import UNIT, Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.descent.active_set import ActiveSetNewton
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Outcome, Point, Reason, Rule, descend
from gradfit.descent.penalty import Penalty
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Invertible, Quadratic
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_rows import RowObjective
from gradfit.records import replace
from gradfit.solvers.solution import Solution

BestMove = Callable[[MeasuredPoint], tuple[Floats, Reason]]
_ROUNDS = 100
_NEAR_ROUNDING = 1e-11


def best_move(
    point: Point, hessian: Hessian, penalty: Penalty, recorder: Recorder, newton_only: bool = False
) -> tuple[Floats, Reason]:
    """The move from `point`, and why the last rule ended."""
    quadratic = Quadratic(point, hessian, penalty)
    if newton_only:
        return newton_steps(point, hessian, penalty, recorder)
    theta, reason = _gradient_steps(quadratic, _within_rounding(quadratic), recorder.moves_from(point))
    return (theta, reason) if reason == Reason.FINISHED else newton_steps(point, hessian, penalty, recorder, theta)


def newton_steps(
    point: Point, hessian: Invertible, penalty: Penalty, recorder: Recorder, so_far: Floats | None = None
) -> tuple[Floats, Reason]:
    quadratic = Quadratic(point, hessian, penalty)
    move = quadratic.origin if so_far is None else quadratic.at(so_far)
    budget = 100 + 10 * len(point.theta)
    end = descend(quadratic, ActiveSetNewton(), move, budget, _within_rounding(quadratic), recorder.moves_from(point))
    recorder.newton_steps += end.steps
    return end.point.theta, end.reason


def _within_rounding(quadratic: Quadratic[Any]) -> Callable[[Point], bool]:
    goal = 4 * UNIT * quadratic.slope(quadratic.origin)
    return lambda move: quadratic.slope(move) <= goal


def _gradient_steps(
    quadratic: Quadratic[Hessian], finished: Callable[[Point], bool], record: Callable[[Point], None]
) -> tuple[Floats, Reason]:
    penalty = quadratic.penalty
    size = len(quadratic.origin.theta)
    # On thousands of columns, a few dozen steps take as long as the factorization that makes a Newton step.
    budget = min(400, 25 + 50_000_000 // size**2)
    scale = 1 / (1 + penalty.l2) if penalty.ridged else None
    rule: Rule[Quadratic[Hessian], Point, Any]
    if penalty.smooth:
        rule = ConjugateGradients(scale, patience=min(size, 20) + 4)
    else:
        rule = ProximalGradient(1.0 if scale is None else scale, patience=1 + size // 64)
    end: Outcome[Point, Any] = descend(
        quadratic, rule, quadratic.origin, budget, finished if penalty.smooth else None, record
    )
    return end.point.theta, end.reason


def refine(
    objective: RowObjective,
    z: Floats,
    best_move: BestMove,
    certify: Callable[[MeasuredPoint], Certificate],
    goal: float = 0.0,
) -> Solution:
    """Take the gradient afresh from the rows, descend on the quadratic there, and repeat.

    It ends when the point is certified, to `goal` if one is given, or the moves stop shrinking. Once the gradient is
    down to the rounding of float64, the rounds go on in double-double arithmetic.
    """
    point = objective.at(z)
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
