"""The cost and the parameters at every step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .loop import Point
from .vectors import Floats, Indexes

MEMORY_LIMIT = 64 * 2**20
_WAITING_CELLS = 2**16
_MOST_WAITING = 2**11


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
        self._waiting: list[tuple[Point, Point | None]] = []
        self._stored = 0
        self._stride = 1
        self.newton_steps = 0

    @property
    def steps(self) -> int:
        return self._stored + len(self._waiting) - 1

    @property
    def stride(self) -> int:
        """One step in this many is kept."""
        return 1 << (max(self.steps, 0) // self._most).bit_length()

    def add(self, point: Point, origin: Point | None = None) -> None:
        """With an `origin`, the point is a move from there."""
        if len(self._waiting) == self._most_waiting:
            self._store(last=False)
        self._waiting.append((point, origin))

    def add_newton_step(self, point: Point) -> None:
        self.add(point)
        self.newton_steps += 1

    def moves_from(self, origin: Point) -> Callable[[Point], None]:
        """`add`, for points that are given as moves from `origin`."""
        return partial(self.add, origin=origin)

    def history(self) -> History:
        """Nothing may be added afterwards."""
        self._store(last=True)
        self._parameters = np.asarray  # the conversion may have held on to a whole table
        return History(self._rows[:, 0].astype(np.int64), self._rows[:, 1], self._rows[:, 2:])

    def _store(self, last: bool) -> None:
        """Steps are converted many at a time, which takes far less than converting each."""
        while self._stride < self.stride:
            self._rows = self._rows[::2].copy()
            self._stride = 2 * self._stride
        first = -self._stored % self._stride
        used = len(self._rows)
        kept = self._waiting[first :: self._stride] + self._waiting[-1:] * bool(last and self.steps % self._stride)
        if kept:
            self._rows.resize((used + len(kept), self._rows.shape[1]), refcheck=False)  # a copy would double the memory
            rows = self._rows[used:]
            start = self._stored + first
            rows[:, 0] = np.arange(start, start + len(kept) * self._stride, self._stride)
            rows[-1, 0] = min(rows[-1, 0], self.steps)
            costs = np.array([point.cost + origin.cost if origin else point.cost for point, origin in kept])
            thetas = np.array([point.theta + origin.theta if origin else point.theta for point, origin in kept])
            rows[:, 1] = np.maximum(costs, 0.0) * self._cost_unit
            rows[:, 2:] = self._parameters(thetas)
        self._stored = self.steps + 1
        self._waiting = []
