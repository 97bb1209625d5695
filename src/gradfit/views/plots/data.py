"""What a fit leaves to be drawn."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.descent.history import History
from gradfit.messages import plain
from gradfit.model.model import Model
from gradfit.model.predict import fitted
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments
from gradfit.passes.summary import Summary
from gradfit.records import cached_property
from gradfit.solvers.path import PenaltyPath
from gradfit.terms.columns import Columns
from gradfit.terms.encode import design_matrix
from gradfit.terms.expressions import name_of
from gradfit.views.printout import cost_words

_LONGEST_LABEL = 40
_CURVE_POINTS = 64


def label(name: str) -> str:
    text = plain(name)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def thinned(count: int, most: int) -> Indexes:
    """At most `most` of `count` places, the last among them. They lie closest at the start, where a descent is fast."""
    if count <= most:
        return np.arange(count)
    places = np.concatenate([np.geomspace(1, count - 1, most // 2), np.linspace(0, count - 1, most // 2)])
    return np.unique(places.round().astype(np.int64))


def cost_label(model: Model) -> str:
    return f"cost ({cost_words(model)})"


def steps_at(history: History, places: Indexes | list[int]) -> History:
    return History(history.step[places], history.cost[places], history.parameters[places])


class Curve(Struct, frozen=True):
    """A model that can be drawn against one axis."""

    name: str
    x: Floats  # of the rows
    grid: Floats
    terms: Matrix  # at the grid's points


class PlotData(Struct, frozen=True, dict=True):
    model: Model
    history: History
    sample: Block | None
    summary: Summary | None = None
    path: PenaltyPath | None = None
    optimum: Floats | None = None  # the intercept and slopes, if they are known
    cost_factor: float = 1.0  # the recorded cost ÷ the mean loss
    optimal_cost: float | None = None

    @property
    def center(self) -> Floats:
        """The optimum or, if it is not known, the best parameters that the descent found."""
        return self.history.parameters[self.history.cost.argmin()] if self.optimum is None else self.optimum

    @property
    def lowest_cost(self) -> float:
        return float(self.history.cost.min()) if self.optimal_cost is None else self.optimal_cost

    @property
    def step_word(self) -> str:
        return "epoch" if self.model.descent.batch_size else "step"

    @property
    def rows(self) -> Block:
        assert self.sample is not None
        return self.sample

    @property
    def target(self) -> str:
        return label(name_of(self.model.plan.target))

    def term(self, index: int) -> str:
        return label(self.model.plan.names[index])

    def axis(self, index: int) -> str:
        dated = self.model.plan.type_of(self.model.plan.names[index]).kind == "date"
        return self.term(index) + " (days since 1970)" * dated

    @property
    def sampling(self) -> str:
        """What a plot of the rows has to own up to."""
        shown, used = len(self.rows), self.model.quality.rows_used
        return f"a random {shown:,} of {used:,} rows" if shown < used else ""

    def column(self, index: int) -> Floats:
        column = self.rows.x[:, [index]]
        return np.asarray(column.toarray() if self.rows.sparse else column, float).ravel()

    def with_near(self, predictions: Floats) -> Floats:
        """The targets, and those predictions that a chart can hold without shrinking the rows to a streak."""
        y = self.rows.y
        return np.concatenate([y, predictions[np.abs(predictions - y.mean()) <= 4 * np.ptp(y)]])

    def predictions(self) -> Floats:
        return fitted(self.model.line, self.rows.x)

    @cached_property
    def spreads(self) -> Floats:
        """Of the terms: over all the rows if there is a summary, and otherwise over the sample."""
        if self.summary is not None:
            return self.summary.moments.spread[:-1]
        x, count = self.rows.x, len(self.rows)
        sums, squares = (np.asarray(power.sum(axis=0), float).ravel() for power in (x, x * x))
        return Moments(count, count, np.zeros_like(sums), sums, squares).spread

    @cached_property
    def by_effect(self) -> Indexes:
        """The terms that vary, from the largest standardized slope to the smallest."""
        slopes = self.model.line.slopes if self.optimum is None else self.optimum[1:]
        order = np.argsort(-np.abs(slopes * self.spreads), kind="stable")
        return order[self.spreads[order] > 0]

    @cached_property
    def curve(self) -> Curve | None:
        """The model along its one feature, or its one varying term. None if it has more."""
        plan, count = self.model.plan, _CURVE_POINTS
        if len(plan.features) == 1 < plan.width and not plan.levels and plan.features[0] in plan.names:
            index = plan.names.index(plan.features[0])
            grid = np.linspace((x := self.column(index)).min(), x.max(), count)
            terms = design_matrix(plan, Columns({plan.features[0]: grid}, range(count)), sparse=False)[0]
        elif len(self.by_effect) == 1 or plan.width == 1:
            index = int(self.by_effect[0]) if len(self.by_effect) else 0
            grid = np.linspace((x := self.column(index)).min(), x.max(), count if self.model.inference else 2)
            terms = self.rows.x[[0] * len(grid)]
            terms = np.array(terms.toarray() if self.rows.sparse else terms, float)
            terms[:, index] = grid
        else:
            return None
        return Curve(self.axis(index), x, grid, terms)
