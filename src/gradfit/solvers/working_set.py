"""Kinks or bounds on a table too wide for a summary: most slopes stay at zero, so only the others are summarized."""

from functools import partial

import numpy as np

from gradfit.arrays import Floats, Indexes, length
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Point, Reason
from gradfit.descent.penalty import Penalty
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.passes.block import Block
from gradfit.passes.summary import Summary, summarize_around
from gradfit.solvers.quadratic import best_move

_LARGEST = 2000
_CANDIDATES = 100  # columns beyond those in use, at the least
_STEPS = 20_000
_FEWEST_STEPS = 30
_ENTRY_COST = 50  # of a sparse entry in a step, where the factorizations of p columns cost p³
_IDLE_ENTRIES = 30_000  # a step on no rows at all takes as long as so many


def working_set(point: Point, penalty: Penalty) -> Indexes | None:
    """The intercept, the free parameters, and those nearest to leaving their kinks and bounds. None if too many."""
    free = penalty.free(point.theta)
    below, above = penalty.slopes(point)
    violation = np.maximum(below, -above)
    count = int(np.count_nonzero(free))
    violation[free] = violation[0] = np.inf
    size = min(count + max(count * 2 // 3, _CANDIDATES), len(violation), _LARGEST)
    return None if count * 3 // 2 > _LARGEST else np.sort(np.argpartition(-violation, size - 1)[:size])


def hessian_over(objective: RowObjective, chosen: Indexes) -> Hessian:
    scaling = objective.scaling.of_columns(chosen[1:] - 1)
    narrow = objective.rows.map(partial(Block.columns, chosen=chosen[1:] - 1))
    summary = narrow.map(partial(summarize_around, center=scaling.center)).reduce(Summary.merge)
    return SummaryObjective.of(summary, scaling, objective.weight).hessian


def working_set_move(point: Point, objective: RowObjective, recorder: Recorder) -> tuple[Floats, Reason]:
    """One Newton step, to the lowest point over a working set; or, without one, proximal steps on the rows."""
    penalty = objective.penalty
    move = np.zeros(len(point.theta))
    if (chosen := working_set(point, penalty)) is None:
        return proximal_move(point, objective, recorder, _STEPS)

    within = Point(point.theta[chosen], point.cost, point.gradient[chosen])
    narrow = penalty.of(chosen)
    hessian = hessian_over(objective, chosen).under(narrow)
    move[chosen], reason = best_move(within, hessian, narrow, Recorder(len(chosen)))
    change = Quadratic(within, hessian, narrow).at(move[chosen]).cost
    recorder.add_newton_step(Point(point.theta + move, point.cost + change, move))
    return move, reason


def proximal_budget(point: Point, penalty: Penalty, rows: Block | None) -> int:
    """On tall, sparse rows, as many proximal steps as take the time of the Newton steps that they may save."""
    if rows is None or not rows.sparse or len(rows) < rows.width:
        return 0
    violated = min(int(np.count_nonzero(penalty.subgradient(point))), _LARGEST)
    steps = violated**3 // (_ENTRY_COST * (rows.x.size + _IDLE_ENTRIES))
    return int(steps) if steps >= _FEWEST_STEPS else 0


def proximal_move(point: Point, objective: RowObjective, recorder: Recorder, steps: int) -> tuple[Floats, Reason]:
    penalty = objective.penalty
    goal = 1e-13 * (1 + length(point.theta))
    end = Quadratic(point, objective, penalty).minimize(ProximalGradient(1 / (1 + penalty.l2)), steps, goal, recorder)
    return end.point.theta, end.reason
