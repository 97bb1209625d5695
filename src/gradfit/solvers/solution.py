"""What a solver finds."""

from typing import Any, cast

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, length
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.separation import Hyperplane
from gradfit.descent.history import History, Recorder
from gradfit.descent.loop import Reason
from gradfit.descent.losses import SQUARED, Loss
from gradfit.objectives.factor import InverseFactor
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.scaling import Line
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments, measure
from gradfit.passes.stream import apply
from gradfit.passes.summary import Summary, summarize
from gradfit.records import cached_property, replace
from gradfit.solvers.problems import Problem, SummaryProblem
from gradfit.sources.source import in_memory


class Separation(Struct, frozen=True):
    """The rows that some direction fits perfectly. Those on all the `planes` remain."""

    planes: tuple[Hyperplane, ...]
    rows: int  # that are set aside
    summary: Summary | Moments | None  # of those that remain

    @classmethod
    def by(cls, plane: Hyperplane, problem: Problem) -> "Separation":
        gather: Any = summarize if isinstance(problem, SummaryProblem) else measure
        summary = problem.stream.map(plane.tied).map(gather).fold(type(problem.summary).merge)
        return cls((plane,), problem.summary.rows - (summary.rows if summary else 0), summary)

    @property
    def terms(self) -> Indexes:
        """Those whose coefficients would have to be infinite, counted from 0 without the intercept."""
        return np.flatnonzero(np.abs([plane.direction[1:] for plane in self.planes]).max(axis=0) > 1e-7)

    def kept(self, block: Block) -> Block | None:
        return cast("Block | None", apply([plane.tied for plane in self.planes], block))

    def rest(self, problem: Problem) -> Problem:
        """The problem on the rows that remain."""
        whole = problem.whole and self.kept(problem.whole)
        rows = problem.stream.map(self.kept) if whole is None else in_memory(whole, problem.stream.threads)
        return replace(problem, summary=self.summary, rows=rows, whole=whole)


class Solution(Struct, frozen=True):
    """Where the automatic descent ends, in standardized units."""

    point: MeasuredPoint
    certificate: Certificate
    reason: Reason
    loss: Loss = SQUARED  # with any threshold that was found for it
    least_curvature: float | None = None  # if the optimum may not be unique: about the smallest that is above zero
    factor: InverseFactor | None = None  # of a likelihood's mean Hessian, if there is no penalty
    separation: Separation | None = None  # if so, there is no optimum, and the point is on its way to infinity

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
    squares: float  # Σ w r², or a likelihood's deviance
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
    separation: Separation | None = None  # the rows that were set aside; all else here is of the `rest`

    @property
    def status(self) -> str:
        if self.certificate.converged:
            return "converged"
        if self.failure and self.optimum.separation and not self.diverged:
            return "no-optimum"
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
