"""The panels that show rows: the data, the fit, and the residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from gradfit.arrays import Floats
from gradfit.messages import counted
from gradfit.model.predict import fitted, on_its_own_scale, predictions
from gradfit.tables import Labels
from gradfit.terms.inverse import invert, invertible
from gradfit.views.coefficients import rounding_miss
from gradfit.views.equation.writer import signed_sum
from gradfit.views.numbers import number
from gradfit.views.plots.canvas import AMBER, BLUE, COLOURS, GREY, RED, finish, legend, scatter
from gradfit.views.plots.chart import Chart, chart_of, terms_of
from gradfit.views.plots.data import PlotData, label

_CANDIDATES = 20
_CURVE_POINTS = 128
_LONGEST_EQUATION = 50
_MEANS = {"logistic": "σ({})", "poisson": "exp({})"}
_SHADES = (-1, 0.1, 0.5, 0.9, 2)  # of the probability
_TINTS = ("#fcf1d9", "#fefbf4", "#f3f8fb", "#dcebf4")
_VARIANCE_OF_A_BIN = 3.0  # enough events for their count to be about normal
_FEWEST_BINS = 10


def draw_still(axes: Axes, chart: Chart, title: str) -> None:
    """The part of the chart that does not depend on the parameters."""
    fit = chart.fit
    if chart.kind == "boundary":
        for value, colour, marker in ((1, BLUE, "o"), (0, AMBER, "X")):
            own = chart.rows[:, fit.rows.y == value]
            scatter(axes, own, colour, len(fit.rows) // 3, marker=marker, label=fit.classes[value])
        axes.margins(0.06)
    elif chart.kind == "curve":
        scatter(axes, chart.rows)
    else:
        _line(axes, chart.guide).set_label("probability 0.5" if fit.two_classes else "a perfect fit")
    finish(axes, title, *chart.names, fit.sampling)


def draw_moving(axes: Axes, chart: Chart, parameters: Floats) -> Any:
    draw = scatter if chart.kind == "predictions" else _line
    return draw(axes, chart.moving(parameters))


def _line(axes: Axes, points: Floats) -> Any:
    return axes.plot(*points, color=RED, linewidth=2, zorder=3)[0]


def points(axes: Axes, fit: PlotData) -> None:
    chart = chart_of(fit)
    plan = fit.model.plan
    if chart.kind != "predictions":
        draw_still(axes, chart, "Data")
        legend(axes, below=True)
    elif len(strongest := fit.by_effect[:_CANDIDATES]):
        # A category's column of zeros and ones makes a poor axis.
        index = next((i for i in strongest if len(np.unique(fit.column(i))) > 2), strongest[0])
        scatter(axes, (fit.column(index), fit.rows.y))
        title = "Data" + f": 1 of {plan.width:,} terms" * (plan.width > 1)
        finish(axes, title, fit.axis(plan.names[index]), fit.target, fit.sampling)
    else:
        scatter(axes, (fit.rows.numbers + 1, fit.rows.y))
        finish(axes, "Data", "row", fit.target, fit.sampling)


def fitted_line(axes: Axes, fit: PlotData) -> None:
    model = fit.model
    chart = chart_of(fit)
    parameters = model.line.parameters
    share = model.quality.r_squared
    pseudo = "pseudo " * model.objective.is_likelihood
    r_squared = "" if share is None else f", {pseudo}R² = {number(round(share, 4), 4)}"
    steps = f" after {counted(model.descent.steps, fit.step_word)}"
    ending = {"converged": r_squared * (chart.kind == "predictions"), "diverged": f", diverged{steps}"}
    title = chart.title + ending.get(model.descent.status, steps)
    if chart.kind == "predictions" and _level_curves(axes, fit, title):
        return
    draw_still(axes, chart, title)
    drawn = draw_moving(axes, chart, parameters)
    if chart.kind == "boundary":
        drawn.set_label("probability 0.5")
        axes.contourf(*chart.at, chart.heights(parameters).reshape(chart.at[0].shape), _SHADES, colors=_TINTS, zorder=0)
    elif chart.kind == "curve":
        drawn.set_label(_equation(fit) + r_squared)
        if model.inference and model.kept and not model.quality.exact:
            _, lower, upper = predictions(on_its_own_scale(model), chart.terms, "confidence", None).T
            name = f"{100 * model.inference.confidence:.4g}% confidence band"
            axes.fill_between(chart.at, lower, upper, color=RED, alpha=0.15, linewidth=0, zorder=1, label=name)
    legend(axes, below=fit.two_classes and chart.kind != "predictions")  # a sigmoid leaves no corner free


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


def _level_curves(axes: Axes, fit: PlotData, title: str) -> bool:
    """Draw a curve for each level, if the model is one of a number and a category. Whether it is."""
    plan = fit.model.plan
    if (len(plan.features), len(plan.levels), len(plan.numbers)) != (2, 1, 1) or plan.fills or fit.rows.sparse:
        return False
    ((category, levels),) = plan.levels.items()
    (name,) = plan.numbers
    spans = zip(plan.terms, plan.starts, strict=True)
    alone = {factor.of: start for (factor, *others), start in spans if not others and not factor.categorical}
    term = name if name in alone else next(filter(invertible, alone), None)
    if len(levels) > len(COLOURS) or term is None or fit.rows.offset is not None:
        return False
    x = invert(term, fit.column(alone[term]))

    def terms(level: str, values: Floats) -> Floats:
        return terms_of(plan, {name: values}, {category: Labels.of([level] * len(values))})

    # The sample holds only terms, so a row's level is the one that would give its terms.
    codes = np.argmin([np.abs(terms(level, x) - fit.rows.x).sum(axis=1) for level in levels], axis=0)
    for code, colour in zip(np.unique(codes), COLOURS, strict=False):
        own = codes == code
        scatter(axes, (x[own], fit.rows.y[own]), colour, len(x))
        grid = np.linspace(x[own].min(), x[own].max(), _CURVE_POINTS)
        heights = fit.loss.mean(fitted(fit.model.line, terms(levels[code], grid)))
        axes.plot(grid, heights, color=colour, linewidth=2, label=label(levels[code]))
    finish(axes, title, label(name), fit.target, fit.sampling)
    legend(axes)
    return True


def _residuals(fit: PlotData) -> tuple[Floats, Floats, str]:
    """Predictions, the residuals that the model takes to have equal variances, and the name of those."""
    rows = fit.rows
    eta = fitted(fit.model.line, rows.x) + fit.offset
    if fit.model.objective.is_likelihood:
        return _binned(fit, eta)
    if rows.weights is None:
        return eta, rows.y - eta, "actual − predicted"
    return eta, (rows.y - eta) * np.sqrt(rows.weights), "√weight × (actual − predicted)"


def _binned(fit: PlotData, eta: Floats) -> tuple[Floats, Floats, str]:
    """Pearson residuals. One yes or no, or one small count, says little, so such rows are added up with their like."""
    rows = fit.rows
    variances = rows.weighted(fit.loss.curvature(eta, rows.y))
    order = np.lexsort([np.random.default_rng(0).random(len(rows)), eta])  # the table may be sorted by its target
    total = variances[order].cumsum()
    bins = np.floor((total - variances[order] / 2) / min(_VARIANCE_OF_A_BIN, total[-1] / _FEWEST_BINS))
    starts = np.unique(bins, return_index=True)[1]
    parts = np.column_stack([*map(rows.weighted, (np.ones(len(rows)), fit.loss.mean(eta), rows.y)), variances])
    weight, expected, actual, variance = np.add.reduceat(parts[order], starts).T
    binned = f", in {len(starts):,} bins" * (len(starts) < len(rows))
    return expected / weight, (actual - expected) / np.sqrt(variance), f"Pearson residual{binned}"


def residuals(axes: Axes, fit: PlotData) -> None:
    predicted, errors, kind = _residuals(fit)
    axes.axhline(0, color=GREY, linewidth=1)
    scatter(axes, (predicted, errors))
    title = "Residuals" if fit.rows.weights is None else "Weighted residuals"
    finish(axes, title, f"predicted {fit.target}", kind, fit.sampling)


def qq(axes: Axes, fit: PlotData) -> None:
    """Sorted residuals against the normal quantiles at (i − ½) / n. Normal errors lie along the line."""
    _, errors, kind = _residuals(fit)
    errors.sort()
    normal = ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    scatter(axes, (normal, errors))
    # The line goes through the quartiles, so that outliers stand off it and do not tilt it.
    low, high = np.quantile(errors, [0.25, 0.75])
    ends = (low + high) / 2 + normal[[0, -1]] * (high - low) / (2 * ndtri(0.75))
    axes.plot(normal[[0, -1]], ends, color=RED, label="normal errors")
    legend(axes)
    finish(axes, "Normal Q-Q plot of the residuals", "normal quantile", kind, fit.sampling)
