"""What a descent is given, and what it finds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.bound import Geometry
from gradfit.descent.history import History
from gradfit.descent.loop import Point
from gradfit.descent.penalty import Penalty
from gradfit.descent.rank import Alias
from gradfit.descent.scaling import Line, Scaling
from gradfit.options import ObjectiveOptions
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments
from gradfit.passes.stream import Stream
from gradfit.passes.summary import Summary

Record = Callable[[Point], None] | None
_SMALL_CELLS = 200_000


@dataclass(frozen=True)
class Problem:
    summary: Summary | Moments  # only the moments, when the table is too wide for a summary
    rows: Stream[Block] | None  # None when only the summary is left
    intercept: bool = True
    objective: ObjectiveOptions = field(default_factory=ObjectiveOptions)
    ranges: Floats | None = None  # the rows (low, high) of bounds on the slopes
    requested_tolerance: float | None = None
    whole: Block | None = None  # all the rows, when they are in memory

    @property
    def tolerance(self) -> float:
        return self.requested_tolerance or (1e-6 if self.objective.loss == "quantile" else 1e-9)

    @property
    def size(self) -> int:
        """The number of parameters, the intercept among them."""
        return len(self.summary.center)

    @property
    def small(self) -> bool:
        """Whether more passes over the rows are nearly free."""
        return self.summary.rows * self.size <= _SMALL_CELLS

    @cached_property
    def scaling(self) -> Scaling:
        bounded = None if self.ranges is None else np.isfinite(self.ranges[0]) | np.isfinite(self.ranges[1])
        return Scaling.of(self.summary.moments, self.intercept, bounded)

    def penalty(self, l1: float | None = None, l2: float | None = None) -> Penalty:
        """The penalty on z, relative to a loss in standardized units squared."""
        scaling, objective = self.scaling, self.objective
        unit = scaling.scale[-1]
        measured = scaling.spread[:-1] if objective.penalty_scale == "standard" else 1.0
        per_z = np.concatenate([[0.0], measured / scaling.scale[:-1]])
        if scaling.anchor is not None:
            per_z[1 + scaling.anchor] = 0.0
        low, high = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        if self.ranges is not None:
            low[1:], high[1:] = self.ranges / scaling.units[1:]
        l1, l2 = float(objective.l1 if l1 is None else l1), float(objective.l2 if l2 is None else l2)
        return Penalty(l1 / unit * per_z, l2 * per_z * per_z, low, high)

    def cost_factor(self, cost: str, weight: float | None = None) -> float:
        """What turns half the mean squared residual into the named cost."""
        total = weight or self.summary.weight
        return {"half-mse": 1.0, "mse": 2.0, "ssr": 2 * total, "half-ssr": total}[cost]


@dataclass(frozen=True)
class Optimum:
    """Where the automatic descent ends."""

    z: Floats
    pair: Floats  # z × units, as the rows (high, low)
    cost: float  # in standardized units
    squares: float  # Σ w r², in the target's units
    error: float
    error_kind: str  # "bound", "gap" or "estimate"
    geometry: Geometry | None = None
    summary: Summary | None = None  # with its root, if one was needed
    aliases: tuple[Alias, ...] = ()
    softness: float | None = None  # if the optimum may not be unique: about 1 ÷ the smallest curvature above zero
    huber_delta: float | None = None


@dataclass(frozen=True)
class Run:
    """A finished descent, in the table's own units."""

    line: Line
    status: str  # "converged", "stopped", "not-converged" or "diverged"
    optimizer: str
    history: History
    squares: float
    error: float
    error_kind: str
    optimum: Optimum
    failure: str | None = None  # what happened, why, and what to do
    learning_rate: float | None = None
    stable_limit: float | None = None
    standardized: bool = True

    @property
    def steps(self) -> int:
        return int(self.history.step[-1])

    @property
    def cost(self) -> float:
        return float(self.history.cost[-1])
