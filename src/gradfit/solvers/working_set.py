"""Kinks or bounds on a table too wide for a summary: most slopes stay at zero, so only the others are summarized."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gradfit.arrays import Floats, Indexes, Mask, length
from gradfit.descent.history import Recorder
from gradfit.descent.loop import Point, Reason, descend
from gradfit.descent.penalty import Penalty
from gradfit.descent.proximal import ProximalGradient
from gradfit.descent.quadratic import Quadratic
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.on_summary import SummaryObjective
from gradfit.passes.block import Block
from gradfit.passes.summary import Summary, summarize_around
from gradfit.solvers.least_squares import best_move

_LARGEST = 2000
_SPARE = 100  # columns beyond those in use, at the least
_STEPS = 20_000


@dataclass
class WorkingSet:
    """The columns that are in use, and those that are nearest to it. It is kept for as long as it holds all of them."""

    objective: RowObjective
    recorder: Recorder
    warm: bool = False  # each point is near its optimum, as along a path
    _chosen: Indexes = field(default_factory=lambda: np.empty(0, np.int64))
    _hessian: Hessian | None = None

    def best_move(self, point: Point, penalty: Penalty) -> tuple[Floats, Reason]:
        """One Newton step: to the lowest point over the set's columns."""
        free = penalty.free(point.theta)
        wanted = free | (penalty.subgradient(point) != 0)
        if self._hessian is None or np.count_nonzero(wanted[self._chosen]) < np.count_nonzero(wanted):
            if np.count_nonzero(free) * 3 // 2 > _LARGEST:
                return self._without_a_set(point, penalty)
            self._chosen = _most_wanted(point, penalty, free)
            self._hessian = self._hessian_of(self._chosen[1:] - 1).under(penalty.of(self._chosen))

        chosen, move = self._chosen, np.zeros(len(free))
        within, narrow = Point(point.theta[chosen], point.cost, point.gradient[chosen]), penalty.of(chosen)
        move[chosen], reason = best_move(within, self._hessian, narrow, Recorder(len(chosen)), newton_only=self.warm)
        if not self.warm:
            change = Quadratic(within, self._hessian, narrow).at(move[chosen]).cost
            self.recorder.add(Point(point.theta + move, point.cost + change, move))
            self.recorder.newton_steps += 1
        return move, reason

    def _hessian_of(self, columns: Indexes) -> Hessian:
        scaling = self.objective.scaling.of_columns(columns)
        narrow = self.objective.rows.map(partial(Block.columns, chosen=columns))
        summary = narrow.map(partial(summarize_around, center=scaling.center)).reduce(Summary.merge)
        return SummaryObjective.of(summary, scaling).hessian

    def _without_a_set(self, point: Point, penalty: Penalty) -> tuple[Floats, Reason]:
        quadratic, goal = (
            Quadratic(point, self.objective, penalty),
            (1e-6 if self.warm else 1e-13) * (1 + length(point.theta)),
        )
        rule, record = ProximalGradient(1 / (1 + penalty.l2)), None if self.warm else self.recorder.moves_from(point)
        end = descend(quadratic, rule, quadratic.origin, _STEPS, lambda move: quadratic.slope(move) <= goal, record)
        return end.point.theta, end.reason


def _most_wanted(point: Point, penalty: Penalty, free: Mask) -> Indexes:
    """The intercept, the free parameters, and those that are nearest to being pulled off their kinks and bounds."""
    below, above = penalty.slopes(point)
    pull, count = np.maximum(below, -above), int(np.count_nonzero(free))
    pull[free] = pull[0] = np.inf
    size = min(count + max(count // 2, _SPARE), len(pull), _LARGEST)
    return np.sort(np.argpartition(-pull, size - 1)[:size])
