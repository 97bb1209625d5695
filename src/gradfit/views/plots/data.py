"""What a fit leaves to be drawn."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.descent.history import History
from gradfit.messages import plain
from gradfit.model.model import Model
from gradfit.model.predict import fitted
from gradfit.passes.block import Block
from gradfit.passes.moments import measure
from gradfit.passes.roles import TERMS
from gradfit.passes.summary import Summary
from gradfit.records import cached_property
from gradfit.solvers.path import PenaltyPath
from gradfit.terms.columns import Columns
from gradfit.terms.encode import design_matrix
from gradfit.terms.expressions import name_of
from gradfit.terms.matrix import dense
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


def column_of(rows: Block, index: int) -> Floats:
    return dense(rows.x[:, [index]]).astype(float).ravel()


def box_around(points: Floats, margin: float) -> Floats:
    """The rows (low, high) of a box around these points, with room to spare."""
    low = points.min(axis=0)
    high = points.max(axis=0)
    room = margin * np.where(high - low > 1e-9 * np.abs(high), high - low, np.where(high == 0, 1.0, np.abs(high)))
    return np.array([low - room, high + room])


def cost_label(model: Model) -> str:
    return f"cost ({cost_words(model)})"


def steps_at(history: History, places: Indexes | slice) -> History:
    return History(history.step[places], history.cost[places], history.parameters[places])


class Chart(Struct, frozen=True):
    """How a model is set against its rows: as a curve along one axis, or else as each row's prediction."""

    across: str
    up: str
    at: Floats  # where the predictions are drawn
    terms: Matrix  # that give them
    x: Floats | None = None  # of the rows, if there is a curve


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
        shown = len(self.rows)
        used = self.model.quality.rows_used
        return f"a random {shown:,} of {used:,} rows" if shown < used else ""

    def column(self, index: int) -> Floats:
        return column_of(self.rows, index)

    def predictions(self) -> Floats:
        return fitted(self.model.line, self.rows.x)

    @cached_property
    def spreads(self) -> Floats:
        """Of the terms: over all the rows if there is a summary, and otherwise over the sample."""
        moments = measure(self.rows) if self.summary is None else self.summary.moments
        return moments.spread[TERMS]

    @cached_property
    def by_effect(self) -> Indexes:
        """The terms that vary, from the largest standardized slope to the smallest."""
        slopes = self.model.line.slopes if self.optimum is None else self.optimum[1:]
        order = np.argsort(-np.abs(slopes * self.spreads), kind="stable")
        return order[self.spreads[order] > 0]

    @cached_property
    def chart(self) -> Chart:
        """A model has a curve along its one feature, or along its one varying term."""
        plan = self.model.plan
        if len(plan.features) == 1 < plan.width and not plan.levels and plan.features[0] in plan.names:
            index = plan.names.index(plan.features[0])
            grid = np.linspace((x := self.column(index)).min(), x.max(), _CURVE_POINTS)
            terms = dense(design_matrix(plan, Columns({plan.features[0]: grid}, range(len(grid))))[0])
        elif len(self.by_effect) == 1 or plan.width == 1:
            index = int(self.by_effect[0]) if len(self.by_effect) else 0
            grid = np.linspace((x := self.column(index)).min(), x.max(), _CURVE_POINTS if self.model.inference else 2)
            terms = np.repeat(dense(self.rows.x[:1]).astype(float), len(grid), axis=0)
            terms[:, index] = grid
        else:
            return Chart(f"actual {self.target}", f"predicted {self.target}", self.rows.y, self.rows.x)
        return Chart(self.axis(index), self.target, grid, terms, x)

    def heights(self, parameters: Floats) -> Floats:
        """Of the chart's predictions, for an intercept and slopes or for each row of such."""
        return np.asarray((self.chart.terms @ parameters.T[1:] + parameters.T[0]).T)

    def height_range(self, parameters: Floats) -> Floats:
        """With room for the targets, and for those predictions that would not shrink the rows to a streak."""
        y = self.rows.y
        heights = self.heights(parameters)
        return box_around(np.concatenate([y, heights[np.abs(heights - y.mean()) <= 4 * np.ptp(y)]]), 0.08)
