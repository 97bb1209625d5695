"""Take the fixed effects out of each column, by conjugate gradients with the weakest preconditioner that will do."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats
from gradfit.certificates.effects import tree_bound
from gradfit.descent.conjugate import Conjugacy, ConjugateGradients
from gradfit.descent.loop import Outcome, Point, Reason, descend
from gradfit.objectives.effects.elimination import Elimination, Reduced, joined
from gradfit.passes.keys import summed
from gradfit.passes.stream import in_threads

_STEPS = 20_000
_CAUTION = 100  # the least curvature seen so far may be well above the least there is
_GAIN_A_ROUND = 1e-11  # beyond this, the gradient that conjugate gradients carry along may be mere rounding
_ROUNDING = 3e-14  # of a column's size: what its sums by level cannot resolve
_SCOUTS = 2  # the columns that find the preconditioner for the rest

Inverse = Callable[[Floats], Floats]


class Preconditioner(Struct, frozen=True):
    name: str
    inverse: Inverse
    patience: float  # the steps in which it must shrink the gradient tenfold, or give way to the next


def preconditioners(elimination: Elimination) -> Iterator[Preconditioner]:
    """From the cheapest to the strongest. Each is made only when the one before it has stalled."""
    laplacians, spans = elimination.laplacians, elimination.firm_spans
    diagonal = joined([laplacian.diagonal for laplacian in laplacians])
    scaled = partial(np.multiply, np.divide(1.0, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0))
    yield Preconditioner("diagonal", scaled, 3)
    entries = sum(min(each.pairs, float(each.graph.table.shape[1]) ** 2) for each in laplacians)
    if entries > max(32 * len(elimination.keys[0].codes), 2e7):
        yield Preconditioner("diagonal", scaled, math.inf)
        return
    from gradfit.objectives.effects.multigrid import factored, grounded, is_cheap_to_factor, multigrid

    def by_key(inverses: list[Inverse]) -> Inverse:
        return lambda gradient: joined([inverse(gradient[span]) for inverse, span in zip(inverses, spans, strict=True)])

    matrices = [
        grounded(laplacian.formed(), laplacian.graph.components, elimination.level_weights[firm])
        for firm, laplacian in zip(elimination.firms, laplacians, strict=True)
    ]
    cheap = list(map(is_cheap_to_factor, matrices))
    if not all(cheap):
        yield Preconditioner("diagonal", scaled, 14)
    inverses = [(factored if easy else multigrid)(matrix) for easy, matrix in zip(cheap, matrices, strict=True)]
    yield Preconditioner("sparse factor" if all(cheap) else "multigrid", by_key(inverses), math.inf)


@dataclass
class Column:
    """A column on its way to being demeaned."""

    values: Floats  # what is left of it
    demeaned: Floats  # where that is written
    reduced: Reduced
    squares: float  # Σ w z²
    quantum: float  # every cell is a multiple of it, and no subtraction has rounded one; or else 0
    effects: list[Floats] | None = None  # all that has been taken off
    error: float = math.inf  # the norm of what the effects could still explain
    steps: int = 0


class Demeaning:
    def __init__(self, elimination: Elimination, weights: Floats | None, threads: int) -> None:
        self.elimination, self._weights, self._threads = elimination, weights, threads
        self._ladder = preconditioners(elimination)
        self.preconditioner = next(self._ladder) if elimination.firms else None
        self._least_curvature = 1.0

    @property
    def proved(self) -> bool:
        """Whether the columns' errors are bounds. Otherwise they are estimates."""
        return not self.elimination.firms or len(self.elimination.keys) == 2

    def column(self, values: Floats, demeaned: Floats) -> Column:
        if values.dtype != np.float64 or not values.flags.c_contiguous:
            demeaned[:], values = values, demeaned
        return Column(values, demeaned, *self._measured(values), _quantum(values))

    def _measured(self, values: Floats) -> tuple[Reduced, float]:
        weighted = values if self._weights is None else values * self._weights
        return self.elimination.reduce([key.sums(weighted) for key in self.elimination.keys]), float(weighted @ values)

    def improve(self, columns: Sequence[Column], accuracy: float) -> None:
        """One round: descend on the effects, take them off the rows, and measure afresh what is left."""
        moves = [*self._moves(columns[:_SCOUTS], accuracy), *self._moves(columns[_SCOUTS:], accuracy)]
        in_threads(lambda pair: self._take_off(*pair), list(zip(columns, moves, strict=True)), self._threads)
        for column in columns:
            column.error = math.sqrt(column.reduced.explained + self._firms_error(column.reduced.firms))

    def _moves(self, columns: Sequence[Column], accuracy: float) -> list[Floats]:
        points = [Point(np.zeros(len(column.reduced.firms)), 0.0, -column.reduced.firms) for column in columns]
        while self.preconditioner is not None:
            pairs = list(zip(columns, points, strict=True))
            outcomes = in_threads(lambda pair: self._descend(*pair, accuracy), pairs, self._threads)
            points = [outcome.point for outcome in outcomes]
            for column, outcome in zip(columns, outcomes, strict=True):
                column.steps += outcome.steps
                self._least_curvature = min(self._least_curvature, outcome.state.least_curvature)
            stalled = any(outcome.reason == Reason.STALLED for outcome in outcomes)
            if not stalled or (stronger := next(self._ladder, None)) is None:
                break
            self.preconditioner, self._least_curvature = stronger, 1.0
        return [point.theta for point in points]

    def _descend(self, column: Column, start: Point, accuracy: float) -> Outcome[Point, Conjugacy]:
        assert self.preconditioner is not None
        rule, last = ConjugateGradients(self._remembering(), self.preconditioner.patience), column.reduced.firms
        assert callable(rule.scale)
        scaled = rule.scale
        floor = max(_GAIN_A_ROUND**2 * float(last.dot(scaled(last))), _ROUNDING**2 * column.squares)

        def finished(point: Point) -> bool:
            left = column.squares - column.reduced.explained + 2 * point.cost
            return bool(point.gradient.dot(scaled(point.gradient)) <= max(accuracy**2 * left, floor))

        return descend(self.elimination, rule, start, _STEPS, finished)

    def _remembering(self) -> Inverse:
        """The preconditioner, applied only once to a gradient that both the rule and the stopping test ask about."""
        assert self.preconditioner is not None
        inverse, last = self.preconditioner.inverse, [np.zeros(0), np.zeros(0)]

        def scaled(gradient: Floats) -> Floats:
            if gradient is not last[0]:
                last[:] = gradient, inverse(gradient)
            return last[1]

        return scaled

    def _take_off(self, column: Column, firms: Floats) -> None:
        effects, keys = self.elimination.effects(column.reduced, firms), self.elimination.keys
        # On this grid, any sum of one effect from each key is exact. Taking it off a timestamp then loses no digit.
        largest = max(sum(map(largest_size, effects)), largest_size(column.values) if column.quantum else 0.0)
        grid = math.ulp(2 * largest)
        effects = [np.rint(own / grid) * grid for own in effects]
        for rows, total in summed(keys, effects):
            np.subtract(column.values[rows], total, out=column.demeaned[rows])
        column.effects = effects if column.effects is None else list(map(np.add, column.effects, effects))
        column.values, column.quantum = column.demeaned, min(column.quantum, grid)
        if column.quantum and largest_size(column.values) >= column.quantum / UNIT:
            column.quantum = 0.0
        column.reduced, column.squares = self._measured(column.values)

    def _firms_error(self, gradient: Floats) -> float:
        """Squared."""
        if self.preconditioner is None:
            return 0.0
        if self.proved:
            return tree_bound(self.elimination.graphs[0, 1], gradient)
        return abs(float(gradient.dot(self.preconditioner.inverse(gradient)))) * _CAUTION / self._least_curvature


def largest_size(values: Floats) -> float:
    """The largest absolute value, without a copy."""
    return max(float(values.max()), -float(values.min()))


def _quantum(values: Floats) -> float:
    """Numbers that keep away from zero, as years and their powers do, are multiples of the smallest one's last bit."""
    if values[:64].min() <= 0 or (least := float(values.min())) <= 0:
        return 0.0
    return math.ulp(least)
