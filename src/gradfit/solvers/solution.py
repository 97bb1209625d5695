"""What a solver finds."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, length
from gradfit.certificates.certificate import Certificate
from gradfit.descent.history import History, Recorder
from gradfit.descent.loop import Reason
from gradfit.descent.losses import SQUARED, Loss
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.scaling import Line
from gradfit.records import cached_property, replace
from gradfit.solvers.problems import Problem


class Solution(Struct, frozen=True):
    """Where the automatic descent ends, in standardized units."""

    point: MeasuredPoint
    certificate: Certificate
    reason: Reason
    loss: Loss = SQUARED  # with any threshold that was found for it
    least_curvature: float | None = None  # if the optimum may not be unique: about the smallest that is above zero

    def line(self, problem: Problem) -> Line:
        """In the table's units, with parameters that are on a bound, or provably zero, exactly so."""
        scaling = problem.scaling
        z = self.point.theta
        low = self.point.low
        error = self.certificate.error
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


class Run(Struct, frozen=True, dict=True):
    """A finished descent, in the table's own units."""

    line: Line
    recorder: Recorder
    cost: float
    squares: float
    certificate: Certificate
    optimum: Solution
    optimizer: str = "auto"
    failure: str | None = None  # what happened, why, and what to do
    diverged: bool = False
    learning_rate: float | None = None
    stable_limit: float | None = None
    standardized: bool = True
    theta: Floats | None = None  # of a textbook run: the parameters that it descended in
    start: Floats | None = None  # of an automatic run that was given one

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
        return self.recorder.steps

    @cached_property
    def history(self) -> History:
        history = self.recorder.history()
        if self.start is not None:
            history.parameters[0] = self.start
        if self.optimizer == "auto":  # its ends are known better than a step records them
            history.cost[-1] = self.cost
            history.parameters[-1] = self.line.parameters
        return history
