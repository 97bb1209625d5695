"""What a fit leaves to be drawn."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Matrix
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
from gradfit.terms.columns import Columns
from gradfit.terms.encode import design_matrix
from gradfit.terms.expressions import name_of
from gradfit.terms.matrix import dense
from gradfit.views.printout import cost_words

_LONGEST_LABEL = 40
_CURVE_POINTS = 64
_PROBES = 2000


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
        """Of two labels, what is drawn is whether it is the one that counts as 1."""
        return self.classes[1] if self.model.plan.classes else label(name_of(self.model.plan.target))

    @property
    def classes(self) -> list[str]:
        return [label(f"{name_of(self.model.plan.target)} = {name}") for name in self.model.plan.classes or "01"]

    def term(self, index: int) -> str:
        return label(self.model.plan.names[index])

    def axis(self, index: int) -> str:
        return self.axis_of(self.model.plan.names[index])

    def axis_of(self, name: str) -> str:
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

    def axes_of(self, count: int) -> list[int]:
        """The places of the model's features, or else of its varying terms, if it has just so many and no offset."""
        plan = self.model.plan
        if self.rows.offset is not None:
            return []
        if len(plan.features) == count and not plan.levels and set(plan.features) <= set(plan.names):
            return list(map(plan.names.index, plan.features))
        return sorted(self.by_effect.tolist()) if len(self.by_effect) == count else []

    def terms_at(self, axes: list[int], values: list[Floats]) -> Floats:
        """The model's terms, where those at the places `axes` have these values."""
        plan = self.model.plan
        if tuple(plan.names[place] for place in axes) == plan.features:
            return self._terms_of(values)
        terms = np.repeat(dense(self.rows.x[:1]).astype(float), len(values[0]), axis=0)
        terms[:, axes] = np.transpose(values)
        return terms

    def _terms_of(self, features: list[Floats]) -> Floats:
        columns = Columns(dict(zip(self.model.plan.features, features, strict=True)), range(len(features[0])))
        return dense(design_matrix(self.model.plan, columns)[0])

    def _feature_behind(self) -> Floats | None:
        """The rows hold only terms. A lone feature is found again if it is a mixture of them, as a spline's is."""
        plan = self.model.plan
        kept = self.model.kept
        if len(plan.features) != 1 or plan.levels or self.rows.offset is not None or kept is None:
            return None
        if (extent := kept.extents.get(plan.features[0])) is None:
            return None
        grid = np.linspace(extent.low, extent.high, _PROBES)
        mixture = np.linalg.lstsq(np.column_stack([np.ones(_PROBES), np.nan_to_num(self._terms_of([grid]))]), grid)[0]
        x: Floats = self.rows.x @ mixture[1:] + mixture[0]
        return x if np.allclose(self._terms_of([x]), dense(self.rows.x), atol=1e-6) else None

    @cached_property
    def chart(self) -> Chart:
        y = self.rows.y
        if axes := self.axes_of(1):
            x = self.column(axes[0])
            straight = self.loss.quadratic and self.model.plan.width == 1 and self.model.inference is None
            grid = np.linspace(x.min(), x.max(), 2 if straight else _CURVE_POINTS)
            return Chart(self.axis(axes[0]), self.target, grid, self.terms_at(axes, [grid]), x)
        if (feature := self._feature_behind()) is not None:
            grid = np.linspace(feature.min(), feature.max(), _CURVE_POINTS)
            return Chart(self.axis_of(self.model.plan.features[0]), self.target, grid, self._terms_of([grid]), feature)
        if self.two_classes:
            spread = y + np.random.default_rng(0).uniform(-0.3, 0.3, len(y))
            return Chart(f"actual {self.target}: 0 or 1, spread out", "predicted probability", spread, self.rows.x)
        return Chart(f"actual {self.target}", f"predicted {self.target}", y, self.rows.x)

    @property
    def guide(self) -> Floats:
        """For a chart of each row's prediction: the line of perfect fits, or that between the classes."""
        ends = [self.chart.at.min(), self.chart.at.max()]
        return np.array([ends, [0.5, 0.5] if self.two_classes else ends])

    def heights(self, parameters: Floats) -> Floats:
        """Of the chart's predictions, for an intercept and slopes or for each row of such."""
        return np.asarray(self.loss.mean((self.chart.terms @ parameters.T[1:] + parameters.T[0]).T + self.offset))

    def height_range(self, parameters: Floats) -> Floats:
        """With room for the targets, and for those predictions that would not shrink the rows to a streak."""
        y = self.rows.y
        heights = self.heights(parameters)
        return box_around(np.concatenate([y, heights[np.abs(heights - y.mean()) <= 4 * np.ptp(y)]]), 0.08)
