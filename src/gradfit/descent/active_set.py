"""Newton's method for a quadratic. Each step solves a linear system, where a gradient step only multiplies."""

from dataclasses import dataclass

import numpy as np

from .loop import Point
from .quadratic import Invertible, Quadratic


@dataclass(frozen=True)
class ActiveSetNewton:
    """θ ← θ − H⁻¹g, over the parameters that are at no kink or bound (after Lawson and Hanson, 1974).

    A parameter that would pass a kink or a bound stops there. Once a step has gone its whole way, the next releases
    those whose subgradient is not zero. Without kinks or bounds, one step reaches the optimum. The state is whether
    the last step went its whole way.
    """

    def start(self, point: Point) -> bool | None:
        return None

    def step(self, objective: Quadratic[Invertible], point: Point, state: bool | None) -> tuple[Point, bool] | None:
        penalty = objective.penalty
        hessian = objective.hessian
        theta = point.theta
        if penalty.smooth:
            return None if state else (objective.at(theta - hessian.solve(penalty.movable, point.gradient)), True)
        subgradient = objective.subgradient(point)
        free = penalty.free(theta)
        released = (subgradient != 0) & ~free & (state is not False)
        while True:
            if state and not np.count_nonzero(released):
                return None
            move = -hessian.solve(free | released, subgradient)
            pushed_back = released & (move * subgradient >= 0)
            if not np.count_nonzero(pushed_back):
                break
            released = released & ~pushed_back

        aim = theta + move
        side = np.where(theta != penalty.kink, theta - penalty.kink, move)
        crosses = (np.sign(aim - penalty.kink) * side < 0) & (penalty.l1 > 0)
        stopped = penalty.within(np.where(crosses, penalty.kink, aim))
        following = objective.at(stopped)
        blocked = (stopped != aim).nonzero()[0]
        if not len(blocked) or following.cost < point.cost:
            return following, not len(blocked)

        # Stopping them all went uphill, so go only as far as the first.
        shares = (stopped - theta)[blocked] / move[blocked]
        first = blocked[shares.argmin()]
        shortened = penalty.within(theta + shares.min() * move)
        shortened[first] = stopped[first]
        return objective.at(shortened), False
