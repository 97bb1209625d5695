"""A loop, right or wrong, and the arithmetic of many side by side.

Every array here has four axes: the loop, the θ at which it is tried, the parameter, and the row.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit import progress
from gradfit.arrays import Floats, Indexes
from gradfit.descent import rules
from gradfit.descent.loop import Point, descend
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.findings import Cause
from gradfit.teaching.check.lines import ALL, INTERCEPT, Line, vocabulary

_CELLS_AT_ONCE = 500_000
_FAR = 2.0**100  # so far from zero that a step's constant part cannot round its linear part


class Loop(Struct, frozen=True, eq=False):
    """Wherever it has no wrong line, it follows the assignment's loss and rule."""

    x: Floats
    y: Floats
    start: Floats
    times: Floats  # each parameter's step, as a multiple of the right one
    ridge: Floats  # each parameter's l2
    turns: Floats  # parameters with the same turn are updated together
    reported: Floats  # θ times this matrix is what it prints
    beta: float
    batch_size: int
    lines: tuple[Line, ...] = ()
    linear: bool = True  # every wrong line is linear in the parameters
    by_row: bool = False  # the parameters of turn 0 are updated inside the loop over the rows
    running: bool = False  # and there by the sums so far, not by that row's term alone
    decimals: int | None = None  # to which each step is rounded
    extra_steps: int = 0
    most_steps: int = 2**62
    cost_times: float = 1.0
    cost_has_ridge: bool = True
    causes: tuple[Cause, ...] = ()


_State = tuple[int, Floats]  # the steps taken, and the velocity


def in_parts(task: Assignment, places: Sequence[int], each: int) -> Iterator[list[int]]:
    """As many at a time as fit the cache, when each takes so many passes over the table."""
    size = max(_CELLS_AT_ONCE // (task.x.size * each), 1)
    return (list(places[first : first + size]) for first in range(0, len(places), size))


class SideBySide:
    """Loops with the same batches, turns and rounding, as one rule for `descend`.

    A wrong gradient need not be that of any cost. So a point has none, and overflows as a student's does. Its gradient
    is the one that the last step left behind.
    """

    def __init__(self, task: Assignment, loops: Sequence[Loop]) -> None:
        def each(field: str) -> Any:
            return np.array([getattr(loop, field) for loop in loops], float).reshape(len(loops), 1, -1, 1)

        self._task = task
        self._shared = loops[0]
        self.reported = np.array([loop.reported for loop in loops])
        self._x = np.array([loop.x for loop in loops])[:, None]
        self._y = each("y").swapaxes(2, 3)
        self._origin = each("start")
        self.times = each("times")
        self._ridge = each("ridge")
        self._beta = each("beta")
        self._running = each("running")
        self._cost_times = each("cost_times")
        self._cost_ridge = each("cost_has_ridge") * self._ridge
        self._turns = [each("turns") == turn for turn in np.unique(self._shared.turns)]
        having = defaultdict(list)
        for place, loop in enumerate(loops):
            for line in loop.lines:
                having[line].append(place)
        self._wrong = defaultdict(list)
        for line, places in having.items():
            adjacent = places[-1] - places[0] < len(places)
            self._wrong[line.quantity].append(
                (line, slice(places[0], places[-1] + 1) if adjacent else np.array(places))
            )

    def _filled(self, quantity: str, right: Floats, known: dict[str, Floats]) -> Floats:
        """The right values, overwritten for each loop that has a wrong line for them."""
        if quantity not in self._wrong:
            return right
        names = vocabulary(known["y"].shape[-1], len(self._task.terms), self._task.rate, quantity == "z")
        for line, loops in self._wrong[quantity]:
            own = {name: known[whole][loops, :, part] for name, whole, part in line.reads}
            value = eval(line.formula, names, own)
            # Of several slopes or features, a line for one number takes the first.
            one = line.part is INTERCEPT or right.shape[2] == 1
            right[loops, :, line.part] = value[:, :, :1] if one and np.ndim(value) else value
        return right

    def _predicted(self, theta: Floats, rows: slice) -> dict[str, Floats]:
        known = {"X": self._x[..., rows], "y": self._y[..., rows], "theta": theta, "start": self._origin}
        known["z"] = self._filled("z", theta.swapaxes(2, 3) @ known["X"], known)
        return known

    def derivatives(self, theta: Floats, previous: Floats, rows: slice = ALL, divisor: int = 0) -> dict[str, Floats]:
        """The gradient over these rows, and what led to it. m is their number, unless `divisor` is given."""
        known = self._predicted(theta, rows) | {"gradient": previous}
        m = known["y"].shape[-1]
        factor = self._task.factor(divisor or m)
        known["error"] = self._filled("error", np.asarray(self._task.loss.derivative(known["z"], known["y"])), known)
        gradient = self._filled("gradient", factor * (known["X"] @ known["error"].swapaxes(2, 3)), known)
        if self._task.l2:
            gradient += factor * m * self._ridge * theta
        return known | {"gradient": gradient, "gradient_sum": gradient / factor}

    def costs(self, thetas: Floats) -> Floats:
        """As [loop, θ, 1]."""
        task = self._task
        factor = task.factor(task.rows)
        costs = []
        for part in in_parts(task, range(thetas.shape[1]), len(thetas)):
            known = self._predicted(thetas[:, part], ALL)
            losses = np.sum(task.loss.value(known["z"], known["y"]), -1, keepdims=True)
            costs.append(self._filled("J", factor * losses, known))
        penalty = factor * task.rows * np.sum(self._cost_ridge * thetas * thetas, 2, keepdims=True) / 2
        return np.asarray(self._cost_times * (np.hstack(costs) + penalty))[..., 0]

    def _updated(self, known: dict[str, Floats], velocity: Floats) -> tuple[Floats, Floats, Floats]:
        gradient = known["gradient"]
        moved, velocity = rules.momentum(known["theta"], gradient, velocity, self._task.rate * self.times, self._beta)
        moved = self._filled("theta", moved, known)
        decimals = self._shared.decimals
        return moved if decimals is None else moved.round(decimals), gradient, velocity

    def start(self, point: Point) -> _State:
        return 0, np.zeros_like(point.theta)

    def step(self, objective: None, point: Point, state: _State) -> tuple[Point, _State]:
        taken, velocity = state
        size = self._shared.batch_size
        m = self._task.rows
        first = taken % -(-m // size) * size
        theta = point.theta
        gradient = point.gradient
        if self._shared.by_row:
            gradient = np.zeros_like(gradient)
            for row in range(m):
                known = self.derivatives(theta, gradient, slice(row, row + 1), m)
                known["gradient"] += self._running * gradient
                moved, gradient, velocity = self._updated(known, velocity)
                theta = np.where(self._turns[0] | (row == m - 1), moved, theta)
        else:
            for turn in self._turns:
                after = self._updated(self.derivatives(theta, gradient, slice(first, first + size)), velocity)
                in_turn = len(self._turns) > 1
                theta, gradient, velocity = np.where(turn, after, (theta, gradient, velocity)) if in_turn else after
        return Point(theta, 0.0, gradient), (taken + 1, velocity)

    def by_steps(self, steps: Indexes) -> Floats:
        """θ after each of these numbers of steps."""
        wanted = set(steps.tolist())
        counter = count()
        kept = []

        def record(point: Point) -> None:
            if (taken := next(counter)) in wanted:
                kept.append(point.theta)
            if taken % 4096 == 1:
                progress.report("Descending", taken / steps[-1])

        record(first := Point(self._origin, 0.0, np.zeros_like(self._origin)))
        descend(None, self, first, max(wanted), record=record)
        return np.hstack(kept)

    def by_jumps(self, steps: Indexes, axes: int) -> Floats:
        """A linear step is a matrix on (θ, gradient, velocity, 1), of which the first `axes` and the last matter.

        One step from each axis finds that matrix, and n steps are its power.
        """
        number, _, size, _ = self._origin.shape
        probes = np.tile(_FAR * np.eye(axes + 1, axes) @ np.eye(axes, 3 * size), (number, 1, 1))[..., None]
        theta, gradient, velocity = np.split(probes, 3, axis=2)
        point, (_, velocity) = self.step(None, Point(theta, 0.0, gradient), (0, velocity))
        reached = np.concatenate([point.theta, point.gradient, velocity], axis=2)[:, :, :axes, 0]
        matrix = np.pad(reached, [(0, 0), (0, 0), (0, 1)], constant_values=1.0)
        matrix[:, :-1] = (matrix[:, :-1] - matrix[:, -1:]) / _FAR
        state = np.zeros_like(matrix[:, :1])
        state[..., :size] = self._origin[..., 0]
        state[..., -1] = 1.0
        power = cache(lambda gap: np.linalg.matrix_power(matrix, gap))
        kept = []
        for gap in np.diff(steps, prepend=0).tolist():
            state = state @ power(gap)
            kept.append(state[:, :, :size, None])
        return np.hstack(kept)
