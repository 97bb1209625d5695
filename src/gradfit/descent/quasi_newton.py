"""Gradient steps that are preconditioned by a rough Hessian, and corrected by what the last steps have shown."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from .loop import AnyPoint, Point
from .newton import Searchable, line_search, newton_move
from .penalty import Penalty
from .quadratic import Invertible
from .vectors import Floats, length

_FAR = 0.1  # after a longer move, the curvature has changed by more than a rough Hessian is off


Pairs = tuple[tuple[Floats, Floats], ...]  # each step s since the Hessian was taken, and the gradient's change y


@dataclass(slots=True)
class Secants:
    hessian: Invertible
    pairs: Pairs
    hessians: int  # that have been taken so far
    move: Floats  # for the next step
    left: float = math.inf  # about the distance that will be left after it


@dataclass(frozen=True)
class QuasiNewton(Generic[AnyPoint]):
    """L-BFGS: θ ← θ − tH⁻¹g, with t from a line search. An `exact` Hessian is taken at every step, as by Newton.

    The rule stops one step early, when its next move would leave no more than `accuracy`. That move needs no search.
    """

    hessian_at: Callable[[AnyPoint], Invertible]
    penalty: Penalty
    accuracy: float
    exact: bool

    def start(self, point: AnyPoint) -> Secants:
        hessian = self.hessian_at(point)
        return Secants(hessian, (), 1, self._move(point, hessian, ()))

    def step(self, objective: Searchable[AnyPoint], point: AnyPoint, state: Secants) -> tuple[AnyPoint, Secants] | None:
        if state.left <= self.accuracy:
            return None
        following, _ = line_search(objective, point, state.move, smooth=True)
        if following is None:
            return None
        s = following.theta - point.theta
        y = following.gradient - point.gradient
        afresh = self.exact or length(s) > _FAR or s.dot(y) <= 0
        hessian = self.hessian_at(following) if afresh else state.hessian
        pairs = () if afresh else (*state.pairs, (s, y))
        move = self._move(following, hessian, pairs)

        # Each step shrinks the error as the last did, or by the square of that if it is Newton's.
        shrinkage = min(length(move) / length(state.move), 1.0) ** (2 if self.exact else 1)
        return following, Secants(hessian, pairs, state.hessians + afresh, move, length(move) * shrinkage)

    def _move(self, point: Point, hessian: Invertible, pairs: Pairs) -> Floats:
        """−H⁻¹g, for the H nearest to `hessian` that has Hs = y: the two-loop recursion (Nocedal, 1980).

        Under kinks or bounds, the Hessian goes without its corrections.
        """
        if not self.penalty.smooth:
            return newton_move(point, hessian, self.penalty).theta
        gradient = point.gradient
        shares = []
        for s, y in reversed(pairs):
            shares.append(s.dot(gradient) / s.dot(y))
            gradient = gradient - shares[-1] * y
        direction = hessian.solve(self.penalty.movable, gradient)
        for s, y in pairs:
            direction = direction + (shares.pop() - y.dot(direction) / s.dot(y)) * s
        return -direction
