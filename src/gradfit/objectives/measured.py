"""A point that knows how far rounding can have moved its gradient, which is what a certificate needs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.loop import Point
from gradfit.descent.penalty import Penalty
from gradfit.objectives.hessian import Hessian


@dataclass(slots=True)
class MeasuredPoint(Point):
    squares: float  # Σ w r², in the target's units; or a likelihood's deviance
    noise: Floats  # the most that rounding can have changed each entry of the gradient
    residual_noise: float = 0.0  # and, besides that, the root mean square of the residuals
    low: Floats | None = None  # in double-double arithmetic, what θ leaves out
    hessian: Hessian | None = None  # of a likelihood, from the same pass

    def penalized(self, penalty: Penalty) -> Self:
        if penalty.absent:
            return self
        ridge = penalty.l2 * self.theta
        noise = self.noise + penalty.rounding * (penalty.l1 + np.abs(ridge))
        cost = self.cost + penalty.cost(self.theta)
        gradient = self.gradient + ridge
        hessian = self.hessian and self.hessian.under(penalty)
        return replace(self, cost=cost, gradient=gradient, noise=noise, hessian=hessian)
