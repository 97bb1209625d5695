"""The cost and the parameters at every step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .loop import Point
from .vectors import Floats, Indexes

MEMORY_LIMIT = 64 * 2**20
_WAITING_CELLS = 2**16
_MOST_WAITING = 2**11
_Step = tuple[int, Point, Point | None]


@dataclass(frozen=True)
class History:
    """A row for each step from step 0. `parameters` are in the table's own units, intercept first."""

    step: Indexes
    cost: Floats
    parameters: Floats


class Recorder:
    """Keeps every step until they fill `MEMORY_LIMIT` bytes; then every second one, and so on, and the last.

    `parameters` turns rows of θ into the table's own units, and a cost is multiplied by `cost_unit`.
    """

    def __init__(self, size: int, parameters: Callable[[Floats], Floats] = np.asarray, cost_unit: float = 1.0) -> None:
        self._parameters = parameters
        self._cost_unit = cost_unit
        self._most = max(4, MEMORY_LIMIT // (8 * (size + 2)))
        self._most_waiting = min(1 + _WAITING_CELLS // size, _MOST_WAITING)
        self._rows = np.empty((0, size + 2))
        self._waiting: list[_Step] = []
        self._last: _Step | None = None
        self.steps = -1
        self.newton_steps = 0
        self.stride = 1  # one step in this many is kept

    def add(self, point: Point, origin: Point | None = None) -> None:
        """With an `origin`, the point is a move from there."""
        self.steps += 1
        if self.steps == self._most * self.stride:
            self._store()
            self._rows = self._rows[::2].copy()
            self.stride *= 2
        self._last = self.steps, point, origin
        if self.steps % self.stride == 0:
            self._waiting.append(self._last)
        if len(self._waiting) == self._most_waiting:
            self._store()

    def add_newton_step(self, point: Point) -> None:
        self.add(point)
        self.newton_steps += 1

    def history(self) -> History:
        """Nothing may be added afterwards."""
        if self._last is not None and self.steps % self.stride:
            self._waiting.append(self._last)
        self._last = None
        self._store()
        self._parameters = np.asarray  # the conversion may have held on to a whole table
        return History(self._rows[:, 0].astype(np.int64), self._rows[:, 1], self._rows[:, 2:])

    def _store(self) -> None:
        """Steps are converted many at a time, which takes far less than converting each."""
        if not (waiting := self._waiting):
            return
        self._waiting = []
        costs = np.array([point.cost + origin.cost if origin else point.cost for _, point, origin in waiting])
        thetas = np.array([point.theta + origin.theta if origin else point.theta for _, point, origin in waiting])
        used, width = self._rows.shape
        self._rows.resize((used + len(waiting), width), refcheck=False)  # a copy would double the memory
        rows = self._rows[used:]
        rows[:, 0] = [step for step, _, _ in waiting]
        rows[:, 1] = np.maximum(costs, 0.0) * self._cost_unit
        rows[:, 2:] = self._parameters(thetas)
