"""What a solver finds."""

from dataclasses import dataclass, replace

import numpy as np

from gradfit.arrays import Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.descent.history import History
from gradfit.descent.loop import Reason
from gradfit.descent.losses import SQUARED, Loss
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.scaling import Line
from gradfit.solvers.problem import Problem


@dataclass(frozen=True)
class Solution:
    """Where the automatic descent ends, in standardized units."""

    point: MeasuredPoint
    certificate: Certificate
    reason: Reason
    loss: Loss = SQUARED  # with any threshold that was found for it
    least_curvature: float | None = None  # if the optimum may not be unique: about the smallest that is above zero

    def line(self, problem: Problem) -> Line:
        """In the table's units, with parameters that are on a bound, or provably zero, exactly so."""
        scaling, z, low, error = problem.scaling, self.point.theta, self.point.low, self.certificate.error
        if low is not None and self.certificate.kind == "bound" and error <= 1e-20:
            doubt = error * scaling.size(z)
            line = scaling.line(*(np.where(np.abs(z) <= doubt, 0.0, part) for part in (z, low)))
            doubt *= scaling.y_scale * (1 + length(scaling.x_center / scaling.x_scale))
            line = replace(line, intercept=0.0) if abs(line.intercept) <= doubt else line
        else:
            line = scaling.line(z, low)
        if problem.ranges is not None:
            for side, bound in zip(problem.ranges, (problem.penalty.low, problem.penalty.high), strict=True):
                np.copyto(line.slopes, side, where=z[1:] == bound[1:])
        return line


@dataclass(frozen=True)
class Run:
    """A finished descent, in the table's own units."""

    line: Line
    history: History
    squares: float
    certificate: Certificate
    optimum: Solution
    optimizer: str = "auto"
    newton_steps: int = 0
    failure: str | None = None  # what happened, why, and what to do
    diverged: bool = False
    learning_rate: float | None = None
    stable_limit: float | None = None
    standardized: bool = True
    theta: Floats | None = None  # of a textbook run: the parameters that it descended in

    @property
    def status(self) -> str:
        if self.certificate.converged:
            return "converged"
        return "diverged" if self.diverged else "not-converged" if self.failure else "stopped"

    @property
    def error(self) -> float:
        return self.certificate.reported

    @property
    def steps(self) -> int:
        return int(self.history.step[-1])

    @property
    def cost(self) -> float:
        return float(self.history.cost[-1])
