"""The descent loop. It owns the step budget and the check for divergence, and says why it stopped."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Generic, Protocol, TypeVar

import numpy as np

from .vectors import Floats


@dataclass(slots=True)
class Point:
    """Parameters θ, with the cost and its gradient there. Of a cost with kinks, the gradient is the smooth part's."""

    theta: Floats
    cost: float
    gradient: Floats


class Objective(Protocol):
    """What is to be minimized."""

    def at(self, theta: Floats) -> Point: ...

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        """How fast the gradient changes along `direction`."""


State = TypeVar("State")
AnyPoint = TypeVar("AnyPoint", bound=Point)
AnyObjective = TypeVar("AnyObjective", contravariant=True)


class Rule(Protocol[AnyObjective, AnyPoint, State]):
    """A way to step downhill. All that it remembers from one step to the next is in its state."""

    def start(self, point: AnyPoint) -> State: ...

    def step(self, objective: AnyObjective, point: AnyPoint, state: State, /) -> tuple[AnyPoint, State] | None:
        """The next point and state, or None if this rule makes no more progress."""


class Reason(Enum):
    """Why a descent ended. None of these says that it converged: only a certificate can."""

    FINISHED = "finished"
    STALLED = "stalled"
    OUT_OF_STEPS = "out of steps"
    DIVERGED = "diverged"


@dataclass(slots=True)
class Outcome(Generic[AnyPoint, State]):
    point: AnyPoint
    state: State
    steps: int
    reason: Reason


@np.errstate(over="ignore", invalid="ignore")
def descend(
    objective: AnyObjective,
    rule: Rule[AnyObjective, AnyPoint, State],
    point: AnyPoint,
    steps: int,
    finished: Callable[[AnyPoint], bool] | None = None,
    record: Callable[[AnyPoint], None] | None = None,
    ceiling: float = math.inf,
) -> Outcome[AnyPoint, State]:
    """Take up to `steps` steps from `point`, and show each to `record`.

    A run has diverged when its cost overflows, or when it is above `ceiling` after three steps or more, which are
    enough to show the trend.
    """
    state = rule.start(point)
    taken = 0
    while finished is None or not finished(point):
        if taken >= 3 and point.cost > ceiling:
            return Outcome(point, state, taken, Reason.DIVERGED)
        if taken == steps:
            return Outcome(point, state, taken, Reason.OUT_OF_STEPS)
        following = rule.step(objective, point, state)
        if following is None:
            return Outcome(point, state, taken, Reason.STALLED)
        if not math.isfinite(following[0].cost):
            return Outcome(point, state, taken, Reason.DIVERGED)
        point, state = following
        taken += 1
        if record is not None:
            record(point)
    return Outcome(point, state, taken, Reason.FINISHED)
