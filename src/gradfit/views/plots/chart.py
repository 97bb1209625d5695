"""How a model is set against its rows. The plots, the animation and the pages all draw this one chart."""

from typing import Any, Literal

import numpy as np
from contourpy import contour_generator
from msgspec import Struct

from gradfit.arrays import Floats, Matrix
from gradfit.terms.columns import Columns
from gradfit.terms.encode import design_matrix
from gradfit.terms.matrix import dense
from gradfit.terms.plan import Plan
from gradfit.views.plots.data import PlotData, box_around, linear

_CURVE_POINTS = 64
_GRID_POINTS = 41
_PROBES = 2000


class Chart(Struct, frozen=True):
    """A curve along one feature, a classifier's boundary in the plane of two, or else each row's prediction."""

    fit: PlotData
    kind: Literal["curve", "boundary", "predictions"]
    names: tuple[str, str]  # of the axes
    rows: Floats  # a row of their places across, and one of their places up
    at: Floats  # where the model is evaluated: places across or, for a boundary, both coordinates of a grid
    terms: Matrix  # at those places

    @property
    def title(self) -> str:
        return "Decision boundary" if self.kind == "boundary" else "Fit"

    @property
    def guide(self) -> Floats:
        """Among predictions: the line of perfect fits, or that between the classes."""
        ends = [self.at.min(), self.at.max()]
        return np.array([ends, [0.5, 0.5] if self.fit.two_classes else ends])

    def heights(self, parameters: Floats) -> Floats:
        """The predictions for an intercept and slopes, or for each row of such."""
        return np.asarray(self.fit.loss.mean(linear(self.terms, parameters) + self.fit.offset))

    def moving(self, parameters: Floats) -> Floats:
        """The points that follow the parameters, across and up. A point of NaN parts two pieces of a boundary."""
        if self.kind != "boundary":
            return np.array([self.at, self.heights(parameters)])
        across, up = self.at
        log_odds = linear(self.terms, parameters).reshape(across.shape)
        points = contour_generator(across, up, log_odds, line_type="ChunkCombinedNan").lines(0.0)[0][0]
        return np.empty((2, 0)) if points is None else np.asarray(points).T

    def window(self, start: Floats) -> Floats:
        """With room for the rows, and for those predictions at the start that would not shrink them to a streak."""
        if self.kind == "boundary":
            return box_around(self.rows.T, 0.06)
        y = self.rows[1]
        heights = self.heights(start)
        shown = np.append(y, heights[np.abs(heights - y.mean()) <= 4 * np.ptp(y)])
        return np.column_stack([box_around(self.at, 0.08), box_around(shown, 0.08)])


def chart_of(fit: PlotData) -> Chart:
    y = fit.rows.y
    if axes := _axes(fit, 1) or _feature_behind(fit):
        ((name, x),) = axes.items()
        straight = fit.loss.quadratic and fit.model.plan.width == 1 and fit.model.inference is None
        at = np.linspace(x.min(), x.max(), 2 if straight else _CURVE_POINTS)
        return Chart(fit, "curve", (fit.axis(name), fit.target), np.array([x, y]), at, _terms(fit, {name: at}))
    if not fit.two_classes:
        names = f"actual {fit.target}", f"predicted {fit.target}"
        return Chart(fit, "predictions", names, np.array([y, y]), y, fit.rows.x)
    if not fit.model.plan.levels and (axes := _axes(fit, 2)):
        rows = np.array(list(axes.values()))
        low, high = box_around(rows.T, 0.06)
        grid = np.array(np.meshgrid(*np.linspace(low, high, _GRID_POINTS).T))
        terms = _terms(fit, dict(zip(axes, grid.reshape(2, -1), strict=True)))
        across, up = map(fit.axis, axes)
        return Chart(fit, "boundary", (across, up), rows, grid, terms)
    at = y + np.random.default_rng(0).uniform(-0.3, 0.3, len(y))
    names = f"actual {fit.target}: 0 or 1, spread out", "predicted probability"
    return Chart(fit, "predictions", names, np.array([at, y]), at, fit.rows.x)


def _axes(fit: PlotData, count: int) -> dict[str, Floats]:
    """The model's features, or else its varying terms, if it has just so many and no offset."""
    plan = fit.model.plan
    places = sorted(fit.by_effect)
    if len(plan.features) == count and not plan.levels and set(plan.features) <= set(plan.names):
        places = list(map(plan.names.index, plan.features))
    usable = len(places) == count and fit.rows.offset is None
    return {plan.names[place]: fit.column(place) for place in places if usable}


def _feature_behind(fit: PlotData) -> dict[str, Floats]:
    """The rows hold only terms. A lone feature is found again if it is a mixture of them, as a spline's is."""
    plan = fit.model.plan
    extents = fit.model.kept.extents if fit.model.kept else {}
    if len(plan.features) != 1 or plan.levels or fit.rows.offset is not None or plan.features[0] not in extents:
        return {}
    (name,) = plan.features
    probes = np.linspace(extents[name].low, extents[name].high, _PROBES)
    terms = np.nan_to_num(terms_of(plan, {name: probes}))
    x = linear(fit.rows.x, np.linalg.lstsq(np.column_stack([np.ones(_PROBES), terms]), probes)[0])
    return {name: x} if np.allclose(terms_of(plan, {name: x}), dense(fit.rows.x), atol=1e-6) else {}


def _terms(fit: PlotData, axes: dict[str, Floats]) -> Floats:
    """The model's terms where the axes have these values. If the axes are terms, the other terms are constant."""
    plan = fit.model.plan
    if tuple(axes) == plan.features:
        return terms_of(plan, axes)
    values = np.column_stack(list(axes.values()))
    terms = np.repeat(dense(fit.rows.x[:1]).astype(float), len(values), axis=0)
    terms[:, list(map(plan.names.index, axes))] = values
    return terms


def terms_of(plan: Plan, features: dict[str, Floats], labels: Any = None) -> Floats:
    count = len(next(iter(features.values())))
    return dense(design_matrix(plan, Columns(features, range(count), labels=labels or {}))[0])
