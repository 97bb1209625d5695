"""The cost and the parameters at every step."""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats, Indexes

MEMORY_LIMIT = 64 * 2**20


@dataclass(frozen=True)
class History:
    """A row for each step from step 0. `parameters` are in the table's own units, intercept first."""

    step: Indexes
    cost: Floats
    parameters: Floats


class Recorder:
    """Keeps every step until they fill `MEMORY_LIMIT` bytes; then every second one, and so on, and the last."""

    def __init__(self, size: int) -> None:
        self._most = max(4, MEMORY_LIMIT // (8 * (size + 2)))
        self._rows = np.empty((1, size + 2))
        self._used, self._stride = 0, 1
        self.steps = -1

    def add(self, cost: float, parameters: Floats) -> None:
        if self._used and self.steps % self._stride:
            self._used -= 1  # that row was kept only while it was the last
        if self._used == self._most:
            kept = self._rows[: self._used : 2].copy()
            self._used, self._stride = len(kept), 2 * self._stride
            self._rows[: self._used] = kept
        elif self._used == len(self._rows):
            self._resize(min(self._used * 5 // 4 + 4, self._most))
        self.steps += 1
        self._used += 1
        self.amend(cost, parameters)

    def amend(self, cost: float, parameters: Floats) -> None:
        """Replace the last step's figures with more exact ones."""
        row = self._rows[self._used - 1]
        row[0], row[1], row[2:] = self.steps, cost, parameters

    def _resize(self, rows: int) -> None:
        self._rows.resize((rows, self._rows.shape[1]), refcheck=False)  # in place: a copy would double the memory

    def history(self) -> History:
        """Nothing may be added afterwards."""
        self._resize(self._used)
        return History(self._rows[:, 0].astype(np.int64), self._rows[:, 1], self._rows[:, 2:])
