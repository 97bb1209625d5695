"""Take the fixed effects out of each column, by conjugate gradients with the weakest preconditioner that will do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradfit.arrays import UNIT, Floats, length
from gradfit.certificates.effects import hidden_squares, tree_bound
from gradfit.descent.conjugate import Conjugacy, ConjugateGradients
from gradfit.descent.loop import Objective, Point, descend
from gradfit.objectives.effects.elimination import Elimination, Reduced
from gradfit.objectives.effects.preconditioners import preconditioners
from gradfit.passes.keys import summed
from gradfit.passes.stream import in_threads

_STEPS = 20_000
_CAUTION = 100  # the least curvature seen so far may be well above the least there is
_GAIN_A_ROUND = 1e-11  # beyond this, the gradient that conjugate gradients carry along may be mere rounding
_ROUNDING = 3e-14  # of a column's size: what its sums by level cannot resolve
_TRIAL_COLUMNS = 2  # they find the preconditioner for the rest


@dataclass
class Column:
    """A column on its way to being demeaned."""

    values: Floats  # what is left of it
    demeaned: Floats  # where that is written
    reduced: Reduced
    squares: float  # Σ w z²
    quantum: float  # every cell is a multiple of it, and no subtraction has rounded one; or else 0
    effects: list[Floats]  # all that has been taken off, for each key
    error: float = math.inf  # the norm of what the effects could still explain
    steps: int = 0

    @property
    def norm(self) -> float:
        return math.sqrt(self.squares)

    def clear(self) -> None:
        self.demeaned[:] = self.squares = self.error = 0.0


@dataclass(frozen=True, kw_only=True)
class _Demean(ConjugateGradients):
    """It ends when gᵀDg, which estimates the squared error, is small beside what will be left of the column."""

    column: Column
    accuracy: float

    def step(self, objective: Objective, point: Point, state: Conjugacy) -> tuple[Point, Conjugacy] | None:
        explained = -2 * point.cost
        left = self.column.squares - self.column.reduced.explained - explained
        enough = max(self.accuracy**2 * left, _GAIN_A_ROUND**2 * explained, _ROUNDING**2 * self.column.squares)
        return super().step(objective, point, state) if state.size > enough else None


class Demeaning:
    def __init__(self, elimination: Elimination, threads: int) -> None:
        self.elimination = elimination
        self.proved = not elimination.firms or len(elimination.keys) == 2  # the errors are bounds, not estimates
        self._threads = threads
        self._preconditioners = preconditioners(elimination)
        self.preconditioner = next(self._preconditioners)
        self._least_curvature = 1.0

    def column(self, values: Floats, demeaned: Floats) -> Column:
        if values.dtype != np.float64 or not values.flags.c_contiguous:
            demeaned[:] = values
            values = demeaned
        effects = [np.zeros(key.size) for key in self.elimination.keys]
        return Column(values, demeaned, *self._measured(values), _quantum(values), effects)

    def _measured(self, values: Floats) -> tuple[Reduced, float]:
        weights = self.elimination.weights
        weighted = values if weights is None else values * weights
        return self.elimination.reduce(weighted), float(weighted @ values)

    def improve(self, columns: Sequence[Column], accuracy: float) -> None:
        """One round: descend on the effects, take them off the rows, and measure afresh what is left."""
        firms = self._firms(columns[:_TRIAL_COLUMNS], accuracy) + self._firms(columns[_TRIAL_COLUMNS:], accuracy)
        in_threads(lambda at: self._take_off(columns[at], firms[at]), range(len(columns)), self._threads)
        for column in columns:
            column.error = math.sqrt(self._squared_error(column))

    def _firms(self, columns: Sequence[Column], accuracy: float) -> list[Floats]:
        """The firms' effects in each column. If any descent stalls, all go on with a stronger preconditioner."""
        points = [Point(np.zeros_like(column.reduced.firms), 0.0, -column.reduced.firms) for column in columns]

        def go_on(at: int) -> Conjugacy:
            inverse, patience = self.preconditioner.inverse, self.preconditioner.patience
            rule = _Demean(inverse, patience, column=columns[at], accuracy=accuracy)
            outcome = descend(self.elimination, rule, points[at], _STEPS)
            points[at] = outcome.point
            columns[at].steps += outcome.steps
            return outcome.state

        while True:
            states = in_threads(go_on, range(len(columns)), self._threads)
            if all(state.waited < self.preconditioner.patience for state in states):
                self._least_curvature = min([self._least_curvature, *(state.least_curvature for state in states)])
                return [point.theta for point in points]
            self.preconditioner = next(self._preconditioners)
            self._least_curvature = 1.0

    def _take_off(self, column: Column, firms: Floats) -> None:
        effects = self.elimination.effects(column.reduced, firms)
        # On this grid, any sum of one effect from each key is exact. Taking it off a timestamp then loses no digit.
        largest = max(sum(map(largest_size, effects)), largest_size(column.values) if column.quantum else 0.0)
        grid = math.ulp(2 * largest)
        effects = [np.rint(own / grid) * grid for own in effects]
        for rows, total in summed(self.elimination.keys, effects):
            np.subtract(column.values[rows], total, out=column.demeaned[rows])
        column.values = column.demeaned
        column.effects = [np.add(own, before, out=own) for own, before in zip(effects, column.effects, strict=True)]
        column.quantum = min(column.quantum, grid)
        if column.quantum and largest_size(column.values) >= column.quantum / UNIT:
            column.quantum = 0.0
        column.reduced, column.squares = self._measured(column.values)

    def _squared_error(self, column: Column) -> float:
        elimination, gradient = self.elimination, column.reduced.firms
        error = column.reduced.explained
        if not self.proved:
            error += abs(gradient.dot(self.preconditioner.inverse(gradient))) * _CAUTION / self._least_curvature
        elif elimination.firms:
            error += tree_bound(elimination.graphs[0, 1], gradient)
        if elimination.has_light_rows:
            error += hidden_squares(column.values, elimination.weights, 0.0 if self.proved else length(gradient))
        return error


def largest_size(values: Floats) -> float:
    """The largest absolute value, without a copy."""
    return float(max(values.max(), -values.min()))


def _quantum(values: Floats) -> float:
    """Numbers that keep away from zero, as years and their powers do, are multiples of the smallest one's last bit."""
    if values[:64].min() <= 0 or (least := values.min()) <= 0:
        return 0.0
    return math.ulp(least)
