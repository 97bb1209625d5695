"""The lowest point of a quadratic: by gradient steps, and where those stall by Newton steps."""

from collections.abc import Callable

from gradfit.arrays import UNIT, Floats
from gradfit.descent.active_set import ActiveSetNewton
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Point, Reason, descend
from gradfit.descent.penalty import Penalty
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic
from gradfit.objectives.hessian import Hessian


def best_move(
    point: Point, hessian: Hessian, penalty: Penalty, recorder: Recorder, newton_only: bool = False
) -> tuple[Floats, Reason]:
    """The move from `point`, and why the last rule ended."""
    quadratic, record = Quadratic(point, hessian, penalty), recorder.moves_from(point)
    move, goal = quadratic.origin, 4 * UNIT * quadratic.slope(quadratic.origin)

    def finished(move: Point) -> bool:
        return quadratic.slope(move) <= goal

    if goal and not newton_only:
        theta, reason = _gradient_steps(quadratic, finished, record)
        if reason == Reason.FINISHED:
            return theta, reason
        move = quadratic.at(theta)
    end = descend(quadratic, ActiveSetNewton(), move, 100 + 10 * len(point.theta), finished, record)
    recorder.newton_steps += end.steps
    return end.point.theta, end.reason


def _gradient_steps(
    quadratic: Quadratic[Hessian], finished: Callable[[Point], bool], record: Callable[[Point], None]
) -> tuple[Floats, Reason]:
    penalty, size = quadratic.penalty, len(quadratic.origin.theta)
    # On thousands of columns, a few dozen steps take as long as the factorization that makes a Newton step.
    budget = min(400, 25 + 50_000_000 // size**2)
    if penalty.smooth:
        conjugate = ConjugateGradients(1 / (1 + penalty.l2) if penalty.ridged else None, patience=min(size, 20) + 4)
        end = descend(quadratic, conjugate, quadratic.origin, budget, finished, record)
        return end.point.theta, end.reason
    proximal = ProximalGradient(1 / (1 + penalty.l2) if penalty.ridged else 1.0, patience=1 + size // 64)
    settled = descend(quadratic, proximal, quadratic.origin, budget, record=record)
    return settled.point.theta, settled.reason
