"""What a fit leaves to be drawn."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Mask, Matrix
from gradfit.descent.history import History
from gradfit.descent.losses import Logistic, Loss
from gradfit.messages import plain
from gradfit.model.model import Model
from gradfit.passes.block import Block
from gradfit.passes.moments import measure
from gradfit.passes.roles import TERMS
from gradfit.passes.summary import Summary
from gradfit.records import cached_property
from gradfit.solvers.path import PenaltyPath
from gradfit.terms.expressions import name_of
from gradfit.terms.matrix import dense
from gradfit.views.printout import cost_words

_LONGEST_LABEL = 40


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


def linear(terms: Matrix, parameters: Floats) -> Floats:
    """The linear predictions for an intercept and slopes, or a row of them for each row of such."""
    return np.asarray(terms @ parameters.T[1:] + parameters.T[0]).T


def cost_label(model: Model) -> str:
    return f"cost ({cost_words(model)})"


def steps_at(history: History, places: Indexes | Mask | slice) -> History:
    return History(history.step[places], history.cost[places], history.parameters[places])


def thinned_steps(history: History, most: int) -> History:
    return steps_at(history, thinned(len(history.step), most))


class PlotData(Struct, frozen=True, dict=True):
    model: Model
    history: History
    sample: Block | None
    summary: Summary | None
    path: PenaltyPath | None
    optimum: Floats | None  # the intercept and slopes, if they are known
    lowest_cost: float  # or the lowest that was reached
    cost_factor: float  # the recorded cost ÷ the mean loss

    @property
    def center(self) -> Floats:
        """The optimum or, if it is not known, the best parameters that the descent found."""
        return self.history.parameters[self.history.cost.argmin()] if self.optimum is None else self.optimum

    @property
    def step_word(self) -> str:
        return self.model.descent.step_word

    @property
    def rows(self) -> Block:
        assert self.sample is not None
        return self.sample

    @property
    def target(self) -> str:
        """Of two labels, what is drawn is whether it is the one that counts as 1."""
        return self.classes[1] if self.model.plan.classes else label(name_of(self.model.plan.target))

    @property
    def classes(self) -> list[str]:
        return [label(f"{name_of(self.model.plan.target)} = {name}") for name in self.model.plan.classes or "01"]

    def term(self, index: int) -> str:
        return label(self.model.plan.names[index])

    def axis(self, name: str) -> str:
        return label(name) + " (days since 1970)" * (self.model.plan.type_of(name).kind == "date")

    @property
    def sampling(self) -> str:
        """What a plot of the rows has to own up to."""
        shown = len(self.rows)
        used = self.model.quality.rows_used
        return f"a random {shown:,} of {used:,} rows" if shown < used else ""

    def column(self, index: int) -> Floats:
        return column_of(self.rows, index)

    @property
    def loss(self) -> Loss:
        return self.model.objective.loss_function

    @property
    def offset(self) -> Floats | float:
        return 0.0 if self.rows.offset is None else self.rows.offset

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
    def two_classes(self) -> bool:
        return isinstance(self.loss, Logistic) and bool(np.isin(self.rows.y, (0, 1)).all())
