"""A loop, right or wrong, and the arithmetic of many side by side.

Every array here has four axes: the loop, the θ at which it is tried, the parameter, and the row.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.descent import rules
from gradfit.descent.loop import Point
from gradfit.descent.losses import Likelihood
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.findings import Cause
from gradfit.teaching.check.lines import ALL, INTERCEPT, Line, vocabulary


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
    cost_has_constant: bool = True  # a likelihood's, such as log y!
    causes: tuple[Cause, ...] = ()


_State = tuple[int, Floats]  # the steps taken, and the velocity


class SideBySide:
    """Loops with the same batches, turns and rounding, as one rule for `descend`.

    A wrong gradient need not be that of any cost. So a point has none, and overflows as a student's does. Its gradient
    is the one that the last step left behind.
    """

    def __init__(self, task: Assignment, loops: Sequence[Loop]) -> None:
        def each(field: str) -> Floats:
            return np.array([getattr(loop, field) for loop in loops], float).reshape(len(loops), 1, -1, 1)

        self._task = task
        self._shared = loops[0]
        self._x = np.array([loop.x for loop in loops])[:, None]
        self._y = each("y").swapaxes(2, 3)
        self.origin, self.times, self._ridge, self._beta = map(each, ("start", "times", "ridge", "beta"))
        self._cost_times = each("cost_times")
        self._cost_ridge = each("cost_has_ridge") * self._ridge
        self._has_constant = each("cost_has_constant")
        self._running = each("running")
        self._rates: Any = task.rate * self.times
        self._turns = [each("turns") == turn for turn in range(int(self._shared.turns.max()) + 1)]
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
        known = {"X": self._x[..., rows], "y": self._y[..., rows], "theta": theta, "start": self.origin}
        known["z"] = self._filled("z", theta.swapaxes(2, 3) @ known["X"], known)
        return known

    def derivatives(self, theta: Floats, previous: Floats, rows: slice = ALL, divisor: int = 0) -> dict[str, Floats]:
        """The gradient over these rows, and what led to it. m is their number, unless `divisor` is given."""
        known = self._predicted(theta, rows) | {"gradient": previous}
        count = known["y"].shape[-1]
        factor = self._task.factor(divisor or count)
        known["error"] = self._filled("error", np.asarray(self._task.loss.derivative(known["z"], known["y"])), known)
        gradient = self._filled("gradient", factor * (known["X"] @ known["error"].swapaxes(2, 3)), known)
        if self._task.l2:
            gradient += factor * count * self._ridge * theta
        return known | {"gradient": gradient, "gradient_sum": gradient / factor}

    def costs(self, theta: Floats) -> Floats:
        known = self._predicted(theta, ALL)
        rows = len(self._task.y)
        factor = self._task.factor(rows)
        loss = self._task.loss
        if isinstance(loss, Likelihood):
            losses = loss.varying(known["z"], known["y"]) + self._has_constant * loss.constant(self._task.y)
        else:
            losses = loss.value(known["z"], known["y"])
        cost = self._filled("J", factor * np.sum(losses, -1, keepdims=True), known)
        if self._task.l2:
            cost += factor * rows * np.sum(self._cost_ridge * theta**2, 2, keepdims=True) / 2
        return self._cost_times * cost

    def _updated(self, known: dict[str, Floats], velocity: Floats) -> tuple[Floats, Floats, Floats]:
        theta = known["theta"]
        gradient = known["gradient"]
        beta: Any = self._beta
        moved, velocity, _ = rules.update(self._task.rule, theta, gradient, velocity, 0.0, self._rates, beta, 0.0, 1)
        moved = self._filled("theta", np.asarray(moved), known)
        decimals = self._shared.decimals
        return moved if decimals is None else moved.round(decimals), gradient, np.asarray(velocity)

    def start(self, point: Point) -> _State:
        return 0, np.zeros_like(point.theta)

    def step(self, objective: None, point: Point, state: _State) -> tuple[Point, _State]:
        taken, velocity = state
        size = self._shared.batch_size
        count = len(self._task.y)
        first = taken % -(-count // size) * size
        theta = point.theta
        gradient = point.gradient
        if self._shared.by_row:
            gradient = np.zeros_like(gradient)
            for row in range(count):
                known = self.derivatives(theta, gradient, slice(row, row + 1), count)
                known["gradient"] += self._running * gradient
                moved, gradient, velocity = self._updated(known, velocity)
                theta = np.where(self._turns[0] | (row == count - 1), moved, theta)
        else:
            for turn in self._turns:
                after = self._updated(self.derivatives(theta, gradient, slice(first, first + size)), velocity)
                in_turn = len(self._turns) > 1
                theta, gradient, velocity = np.where(turn, after, (theta, gradient, velocity)) if in_turn else after
        return Point(theta, 0.0, gradient), (taken + 1, velocity)
