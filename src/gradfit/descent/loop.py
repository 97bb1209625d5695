"""The descent loop. Every coefficient that gradfit reports comes out of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from gradfit import progress
from gradfit.arrays import Floats


@dataclass(frozen=True, slots=True)
class Point:
    """Parameters, with the cost and its gradient there."""

    theta: Floats
    cost: float
    gradient: Floats


P = TypeVar("P", bound=Point)


def descend(
    point: P,
    step: Callable[[P], P | None],
    finished: Callable[[P], bool],
    budget: int,
    record: Callable[[P], None] | None = None,
) -> P:
    """Step downhill from `point`, and return where the descent ends.

    It ends when `finished`, after `budget` steps, when `step` finds no way on, or when the cost is no longer finite.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        for taken in range(budget):
            if finished(point) or (following := step(point)) is None or not math.isfinite(following.cost):
                break
            point = following
            if record is not None:
                record(point)
                progress.report("Descending", taken / budget)
    return point
