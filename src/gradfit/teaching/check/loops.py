"""Loops that differ from the right one in a detail, and running them."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from msgspec import Struct

from gradfit import progress
from gradfit.arrays import Floats, Indexes
from gradfit.descent.loop import Point, descend
from gradfit.descent.rules import MOMENTUM, Optimizer
from gradfit.teaching.check.findings import Cause

# Of (X, y, θ), as a student writes it. It is linear in y and θ together, and both have a column for each of many calls.
Gradient = Callable[[Floats, Floats, Floats], Floats]


class Loop(Struct, frozen=True):
    """θ ← θ − α × gradient(X, y, θ), step after step."""

    x: Floats
    y: Floats
    start: Floats
    gradient: Gradient
    reported: Floats  # θ times this matrix is what the loop prints
    cause: Cause | None = None  # None for a loop that is right
    carried: float = 0.0  # the share of the last gradient that is left in the next
    extra_steps: int = 0

    def tabulated(self) -> Floats:
        """The matrix G for which the gradient is G [θ, 1], so that a step takes no pass over the rows."""
        rows, size = self.x.shape
        return self.gradient(self.x, np.column_stack([np.zeros((rows, size)), self.y]), np.eye(size, size + 1))


class _SideBySide:
    """The loops as one objective, whose θ has a row for each.

    A mistaken gradient need not be that of any cost. So none is given, and the loops overflow as a student's does.
    """

    def __init__(self, loops: Sequence[Loop]) -> None:
        tables = np.array([loop.tabulated() for loop in loops])
        self._matrices, self._constants = tables[..., :-1].copy(), tables[..., -1].copy()

    def at(self, theta: Floats) -> Point:
        return Point(theta, 0.0, self.hessian_times(None, theta) + self._constants)

    def hessian_times(self, point: Point | None, direction: Floats) -> Floats:
        return np.asarray(np.einsum("lij,lj->li", self._matrices, direction))


@np.errstate(all="ignore")
def replay(loops: Sequence[Loop], rate: float, steps: Indexes) -> Floats:
    """What each loop prints after each of these rising numbers of steps, as an array [loop, step, parameter]."""
    objective, wanted, last, taken = _SideBySide(loops), set(steps.tolist()), int(steps[-1]), -1
    kept: list[Floats] = []

    def record(point: Point) -> None:
        nonlocal taken
        taken += 1
        if taken in wanted:
            kept.append(point.theta)
        if taken % 4096 == 1:
            progress.report("Descending", taken / last)

    # Sums that are not reset are momentum, and momentum of zero is plain descent.
    rule = Optimizer(rate, MOMENTUM, beta=cast(Any, np.array([[loop.carried] for loop in loops])))
    record(first := objective.at(np.array([loop.start for loop in loops])))
    descend(objective, rule, first, last, record=record)
    return np.asarray(np.array(kept).transpose(1, 0, 2) @ np.array([loop.reported for loop in loops]))
