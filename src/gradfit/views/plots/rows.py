"""The panels that show rows: the data, and the fit."""

from collections.abc import Callable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gradfit.arrays import Floats
from gradfit.descent.losses import Likelihood
from gradfit.messages import counted
from gradfit.model.predict import on_its_own_scale, predictions
from gradfit.views.coefficients import rounding_miss
from gradfit.views.equation.writer import signed_sum
from gradfit.views.numbers import number
from gradfit.views.plots.canvas import AMBER, BLUE, RED, finish, legend, legend_below, scatter
from gradfit.views.plots.data import PlotData
from gradfit.views.plots.effects import level_curves
from gradfit.views.plots.plane import Plane

_CANDIDATES = 20
_LONGEST_EQUATION = 50
_MEANS = {"logistic": "σ({})", "poisson": "exp({})"}
_SHADES = (-1, 0.1, 0.5, 0.9, 2)  # of the probability
_TINTS = ("#fcf1d9", "#fefbf4", "#f3f8fb", "#dcebf4")


def _titled(fit: PlotData, title: str) -> str:
    descent = fit.model.descent
    steps = counted(descent.steps, fit.step_word)
    return title + {"converged": "", "diverged": f", diverged after {steps}"}.get(descent.status, f" after {steps}")


def _classes(axes: Axes, fit: PlotData, plane: Plane, title: str) -> list[tuple[Artist, str]]:
    entries: list[tuple[Artist, str]] = []
    for value, colour, marker in ((1, BLUE, "o"), (0, AMBER, "X")):
        across, up = plane.rows[fit.rows.y == value].T
        dots = scatter(axes, across, up, colour, len(fit.rows) // 3, marker)
        entries.append((dots, fit.classes[value]))
    finish(axes, title, *plane.names, fit.sampling)
    axes.set(xlim=plane.grid[0, 0, [0, -1]], ylim=plane.grid[1, [0, -1], 0])
    return entries


def points(axes: Axes, fit: PlotData) -> None:
    if plane := Plane.of(fit):
        legend_below(axes, _classes(axes, fit, plane, "Data"))
        return
    title = "Data"
    name, x = fit.chart.across, fit.chart.x
    if x is None and len(strongest := fit.by_effect[:_CANDIDATES]):
        # A category's column of zeros and ones makes a poor axis.
        index = next((i for i in strongest if len(np.unique(fit.column(i))) > 2), strongest[0])
        title += f": 1 of {fit.model.plan.width:,} terms" * (fit.model.plan.width > 1)
        name, x = fit.axis(index), fit.column(index)
    elif x is None:
        name, x = "row", fit.rows.numbers.astype(float) + 1
    scatter(axes, x, fit.rows.y)
    finish(axes, title, name, fit.target, fit.sampling)


def _boundary(axes: Axes, plane: Plane, parameters: Floats) -> Line2D:
    return axes.plot(*plane.boundary(parameters).T, color=RED, linewidth=2, zorder=3)[0]


def moving_fit(axes: Axes, fit: PlotData, start: Floats) -> Callable[[Floats], Artist]:
    """The fit at the start. The function that is returned moves it to other parameters."""
    chart = fit.chart
    if plane := Plane.of(fit):
        _classes(axes, fit, plane, "Decision boundary")
        _boundary(axes, plane, start)
    else:
        _chart(axes, fit, "Fit", start)
        axes.set_ylim(*fit.height_range(start))

    def move(parameters: Floats) -> Artist:
        points = plane.boundary(parameters) if plane else np.column_stack([chart.at, fit.heights(parameters)])
        if plane or chart.x is not None:
            axes.lines[0].set_data(*points.T)
            return axes.lines[0]
        axes.collections[0].set_offsets(points)
        return axes.collections[0]

    return move


def _chart(axes: Axes, fit: PlotData, title: str, parameters: Floats) -> Line2D:
    chart = fit.chart
    predicted = np.array([chart.at, fit.heights(parameters)])
    dots, line = (predicted, fit.guide) if chart.x is None else (np.array([chart.x, fit.rows.y]), predicted)
    scatter(axes, *dots)
    finish(axes, title, chart.across, chart.up, fit.sampling)
    return axes.plot(*line, color=RED, linewidth=2, zorder=3)[0]


def fitted_line(axes: Axes, fit: PlotData) -> None:
    model = fit.model
    parameters = model.line.parameters
    share = model.quality.r_squared
    r_squared = (
        "" if share is None else f", {'pseudo ' * isinstance(fit.loss, Likelihood)}R² = {number(round(share, 4), 4)}"
    )
    title = _titled(fit, "Fit" + r_squared * (model.descent.status == "converged"))
    if plane := Plane.of(fit):
        entries = _classes(axes, fit, plane, _titled(fit, "Decision boundary"))
        chances = fit.loss.mean(plane.log_odds(parameters))
        axes.contourf(*plane.grid, chances, _SHADES, colors=_TINTS, zorder=0)
        legend_below(axes, [*entries, (_boundary(axes, plane, parameters), "probability 0.5")])
    elif fit.chart.x is not None:
        line = _chart(axes, fit, _titled(fit, "Fit"), parameters)
        place = legend_below if fit.two_classes else legend  # a sigmoid leaves no corner free
        place(axes, [(line, _equation(fit) + r_squared), *_band(axes, fit)])
    elif entries := level_curves(axes, fit, title):
        legend(axes, entries)
    else:
        guide = "probability 0.5" if fit.two_classes else "a perfect fit"
        legend(axes, [(_chart(axes, fit, title, parameters), guide)])


def _equation(fit: PlotData) -> str:
    """With as many digits as it takes to give the line that is drawn. Just "fitted" if that would be too long."""
    model = fit.model
    digits = next((digits for digits in range(4, 16) if not rounding_miss(model, digits)), 16)
    slopes = [
        f"{number(slope, digits)} {fit.term(place)}" for place, slope in enumerate(model.line.slopes[:9]) if slope
    ]
    parts = [*[number(model.line.intercept, digits)] * model.plan.intercept, *slopes]
    left = f"P({fit.classes[1]})" if fit.two_classes else fit.target
    text = f"{left} = {_MEANS.get(fit.loss.name, '{}').format(signed_sum(parts or ['0']))}"
    return text if len(text) <= _LONGEST_EQUATION and model.plan.width <= 9 else "fitted"


def _band(axes: Axes, fit: PlotData) -> list[tuple[Artist, str]]:
    model = fit.model
    if model.inference is None or model.kept is None or model.quality.exact:
        return []
    _, lower, upper = predictions(on_its_own_scale(model), fit.chart.terms, "confidence", None).T
    band = axes.fill_between(fit.chart.at, lower, upper, color=RED, alpha=0.15, linewidth=0, zorder=1)
    return [(band, f"{100 * model.inference.confidence:.4g}% confidence band")]
