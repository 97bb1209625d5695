"""Newton's method for any smooth convex loss: step to the lowest point of the local quadratic, with a line search."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol

import numpy as np

from .active_set import ActiveSetNewton
from .loop import AnyPoint, Point
from .penalty import Penalty
from .quadratic import Invertible, Quadratic
from .vectors import UNIT, Floats, length

_LEAST_DAMPING = 1e-3
_TRIES = 40
_LONGEST = 10  # times the length of θ, in standardized units


class Searchable(Protocol[AnyPoint]):
    """An objective, as a line search needs it."""

    @property
    def penalty(self) -> Penalty: ...

    def moved(self, point: AnyPoint, move: Floats) -> AnyPoint: ...

    def resolves(self, point: AnyPoint, move: Floats) -> bool:
        """Whether the move is more than rounding."""


class Curved(Searchable[AnyPoint], Protocol):
    """An objective that can form its Hessian."""

    def hessian(self, point: AnyPoint, damping: float) -> Invertible:
        """From the curvature ρ″(r) + damping × ρ′(r)/r of each row. The second term never vanishes."""


@dataclass(frozen=True)
class Damping:
    amount: float = 0.0
    hessian: Invertible | None = None  # the last one, if it served well enough to use again


def newton_move(point: Point, hessian: Invertible, penalty: Penalty) -> Point:
    """The lowest point of the quadratic at `point`, as a move from there."""
    return Quadratic(point, hessian, penalty).minimize(ActiveSetNewton(), 20 + 4 * len(point.theta)).point


@dataclass(frozen=True)
class Newton(Generic[AnyPoint]):
    """θ ← θ + td, where `direction` gives d = −H⁻¹g, and t is from a line search."""

    direction: Callable[[AnyPoint], Floats]

    def start(self, point: AnyPoint) -> None:
        return None

    def step(self, objective: Searchable[AnyPoint], point: AnyPoint, state: None) -> tuple[AnyPoint, None] | None:
        following, _ = line_search(objective, point, self.direction(point), smooth=True)
        return None if following is None else (following, None)


@dataclass(frozen=True)
class DampedNewton(Generic[AnyPoint]):
    """θ ← θ − tH⁻¹g, with t from a line search.

    Where few rows have any curvature, H says little. So the damping grows when a step overshoots, and shrinks when it
    does not (Levenberg, 1944; Marquardt, 1963). Full damping is iteratively reweighted least squares.
    """

    first: Damping = Damping()

    def start(self, point: AnyPoint) -> Damping:
        return self.first

    def step(self, objective: Curved[AnyPoint], point: AnyPoint, state: Damping) -> tuple[AnyPoint, Damping] | None:
        penalty = objective.penalty
        damping = state.amount
        hessian = state.hessian or objective.hessian(point, damping)
        if not damping and hessian.singular(penalty.free(point.theta)):
            damping = 10 * _LEAST_DAMPING
            hessian = objective.hessian(point, damping)
        move = newton_move(point, hessian, penalty).theta
        following, share = line_search(objective, point, move)
        if following is None:
            return None
        if share < 1:
            return following, Damping(min(max(damping, _LEAST_DAMPING) / share, 1.0))
        falling, left = (abs(_derivative(penalty, end, move, end is point)) for end in (point, following))
        if left < falling / 100:
            return following, Damping(damping, hessian)
        # Still falling as steeply as at first: only a longer step will meet the rows that stop it.
        return following, Damping(damping / 10 if damping > _LEAST_DAMPING or left > falling / 2 else 0.0)


def _derivative(penalty: Penalty, point: Point, move: Floats, ahead: bool) -> float:
    """Of the cost along `move`: just ahead of the point, or just behind it."""
    if penalty.smooth:
        return float(point.gradient.dot(move))
    below, above = penalty.slopes(point)
    moving = move != 0
    return float(np.where((move > 0) == ahead, above, below)[moving].dot(move[moving]))


def line_search(
    objective: Searchable[AnyPoint], point: AnyPoint, move: Floats, smooth: bool = False
) -> tuple[AnyPoint | None, float]:
    """Shorten a move until it goes downhill. The next try is where the tangents at its two ends cross.

    An extreme target can make the cost so large that its changes are lost in rounding. Then only derivatives count.
    A `smooth` cost is nearly a parabola there, which may be overshot by more (Hager and Zhang, 2005). But far off it
    can be so flat that the move means little, so the first try is of a moderate length.
    """
    penalty = objective.penalty
    share = min(1.0, _LONGEST * (1 + length(point.theta)) / (length(move) or 1.0)) if smooth else 1.0
    overshoot = 0.5 if smooth else 0.01
    rounding = (1e-6 if smooth else 64 * UNIT) * abs(point.cost)
    falling = _derivative(penalty, point, move, ahead=True)
    for _ in range(_TRIES):
        if not (falling < 0 and objective.resolves(point, share * move)):
            break
        trial = objective.moved(point, share * move)
        if not math.isfinite(trial.cost):
            share /= 10
            continue
        rising = _derivative(penalty, trial, move, ahead=False)
        change = trial.cost - point.cost
        if rising <= 0 or change < -rounding or (change <= rounding and rising < -falling * overshoot):
            return trial, share
        crossing = rising - change / share if change > rounding else -falling
        share *= min(max(crossing / (rising - falling), 1e-4), 0.5 if change > rounding else 0.9)
    return None, share
