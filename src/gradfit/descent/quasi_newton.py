"""Gradient steps that are preconditioned by a rough Hessian, and corrected by what the last steps have shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from .loop import AnyPoint, Point
from .newton import Searchable, line_search, newton_move
from .penalty import Penalty
from .quadratic import Invertible
from .vectors import Floats, Mask, length

_FAR = 0.1  # after a longer move, the curvature has changed by more than a rough Hessian is off


@dataclass(frozen=True)
class Secants:
    hessian: Invertible
    pairs: tuple[tuple[Floats, Floats], ...] = ()  # each step s since it was taken, and the gradient's change y

    def move(self, point: Point, penalty: Penalty) -> Floats:
        """Under kinks or bounds, the Hessian goes without its corrections."""
        if penalty.smooth:
            return -self._solve(penalty.movable, point.gradient)
        return newton_move(point, self.hessian, penalty).theta

    def _solve(self, free: Mask, gradient: Floats) -> Floats:
        """H⁻¹g, for the H nearest to `hessian` that has Hs = y: the two-loop recursion (Nocedal, 1980)."""
        shares = []
        for s, y in reversed(self.pairs):
            shares.append(s.dot(gradient) / s.dot(y))
            gradient = gradient - shares[-1] * y
        direction = self.hessian.solve(free, gradient)
        for s, y in self.pairs:
            direction = direction + (shares.pop() - y.dot(direction) / s.dot(y)) * s
        return direction


@dataclass(frozen=True)
class QuasiNewton(Generic[AnyPoint]):
    """L-BFGS: θ ← θ − tH⁻¹g, with t from a line search."""

    rough_hessian: Callable[[AnyPoint], Invertible]

    def start(self, point: AnyPoint) -> Secants | None:
        return None

    def step(
        self, objective: Searchable[AnyPoint], point: AnyPoint, state: Secants | None
    ) -> tuple[AnyPoint, Secants | None] | None:
        state = state or Secants(self.rough_hessian(point))
        following, _ = line_search(objective, point, state.move(point, objective.penalty), smooth=True)
        if following is None:
            return None
        s = following.theta - point.theta
        y = following.gradient - point.gradient
        if length(s) > _FAR or s.dot(y) <= 0:
            return following, None
        return following, Secants(state.hessian, (*state.pairs, (s, y)))
