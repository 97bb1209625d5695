"""The error bound.

Let H be the curvature, s a subgradient of the objective at z, and e the way from z to the optimum. Convexity gives
eᵀHe ≤ |sᵀe|. With TᵀHT ≈ I it follows that √(eᵀHe) ≤ ‖Tᵀs‖, and ‖e‖ ≤ ‖T‖ ‖Tᵀs‖. The rounding in s is added to it.
"""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import UNIT, Floats, length
from gradfit.descent.factor import Factor
from gradfit.descent.penalty import Penalty
from gradfit.descent.quadratic import Quadratic
from gradfit.descent.scaling import Scaling

LAST_ROUNDING = 2 * UNIT  # no bound is reported as smaller than this


@dataclass(frozen=True)
class Evidence:
    """The gradient of the loss at z, with the most that rounding can have changed it and the residuals behind it."""

    z: Floats
    gradient: Floats
    gradient_noise: Floats
    residual_noise: float = 0.0


@dataclass(frozen=True)
class Bound:
    error: float  # as `error_bound` measures it
    energy: float  # √(eᵀHe): the root-mean-square error of the predictions, standardized


UNBOUNDED = Bound(np.inf, np.inf)


@dataclass(frozen=True)
class Geometry:
    """What turns a gradient into a step, and into a bound."""

    quadratic: Quadratic
    penalty: Penalty
    scaling: Scaling
    row_space: Factor | None = None  # with more terms than rows, it takes the place of every other factor

    def factor(self, z: Floats) -> Factor | None:
        return self.row_space or self.quadratic.factor(self.penalty.face(z), self.penalty.l2)

    def from_summary(self, z: Floats) -> Evidence:
        point = self.quadratic.at(z)
        return Evidence(z, point.gradient, *self.quadratic.noise(point))

    def bound(self, evidence: Evidence) -> Bound:
        penalty, z, sizes = self.penalty, evidence.z, self.quadratic.sizes[:-1]
        steepest = penalty.steepest(z, evidence.gradient)
        noise = evidence.gradient_noise + 8 * UNIT * (penalty.l1 + penalty.l2 * np.abs(z))
        noise += len(z) * UNIT * np.abs(steepest)
        below, above = penalty.slopes(z, evidence.gradient)
        margin = np.minimum(-below, above)
        face, factor = penalty.face(z), self.factor(z)
        while factor is not None:
            energy = length(factor.whiten(steepest)) + factor.whitened_at_most(noise) + 2 * evidence.residual_noise
            energy /= 1 - factor.slack
            # A parameter on a kink or bound is known to belong there only if no error of this size could pull it off.
            doubtful = ~face & (margin < noise + sizes * (energy + evidence.residual_noise))
            if not doubtful.any():
                drift = 0.0 if self.row_space is None else factor.slack / 3 * length(z)
                error = self.scaling.stretch * (factor.norm * energy + drift)
                return Bound(error / max(1.0, self.scaling.size(z) - error), energy)
            face = face | doubtful
            factor = self.quadratic.factor(face, penalty.l2)
        return UNBOUNDED
