"""The panels that show rows: the data, the fit, the residuals and their quantiles."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from gradfit.arrays import Floats
from gradfit.messages import counted
from gradfit.model.predict import on_its_own_scale, predictions
from gradfit.views.coefficients import rounding_miss
from gradfit.views.equation.writer import signed_sum
from gradfit.views.numbers import number
from gradfit.views.plots.canvas import GREY, RED, finish, legend, scatter
from gradfit.views.plots.data import PlotData
from gradfit.views.plots.effects import level_curves

_CANDIDATES = 20
_LONGEST_EQUATION = 50


def _titled(fit: PlotData, title: str) -> str:
    descent = fit.model.descent
    steps = counted(descent.steps, fit.step_word)
    return title + {"converged": "", "diverged": f", diverged after {steps}"}.get(descent.status, f" after {steps}")


def points(axes: Axes, fit: PlotData) -> None:
    title, name, x = "Data", fit.chart.across, fit.chart.x
    if x is None and len(strongest := fit.by_effect[:_CANDIDATES]):
        # A category's column of zeros and ones makes a poor axis.
        index = next((i for i in strongest if len(np.unique(fit.column(i))) > 2), strongest[0])
        title, name, x = f"Data: 1 of {fit.model.plan.width:,} terms", fit.axis(index), fit.column(index)
    elif x is None:
        name, x = "row", fit.rows.numbers.astype(float) + 1
    scatter(axes, x, fit.rows.y)
    finish(axes, title, name, fit.target, fit.sampling)


def draw_chart(axes: Axes, fit: PlotData, title: str, parameters: Floats) -> Callable[[Floats], Artist]:
    """The fit with these parameters. The function that is returned moves it to others."""
    chart = fit.chart
    y = fit.rows.y
    dots = scatter(axes, y, fit.heights(parameters)) if chart.x is None else scatter(axes, chart.x, y)
    course = [[y.min(), y.max()]] * 2 if chart.x is None else [chart.at, fit.heights(parameters)]
    (line,) = axes.plot(*course, color=RED, linewidth=2, zorder=3)
    finish(axes, title, chart.across, chart.up, fit.sampling)

    def move(parameters: Floats) -> Artist:
        if chart.x is None:
            dots.set_offsets(np.column_stack([y, fit.heights(parameters)]))
            return dots
        line.set_ydata(fit.heights(parameters))
        return line

    return move


def fitted_line(axes: Axes, fit: PlotData) -> None:
    model = fit.model
    r_squared = "" if model.quality.r_squared is None else f", R² = {number(round(model.quality.r_squared, 4), 4)}"
    if fit.chart.x is not None:
        draw_chart(axes, fit, _titled(fit, "Fit"), model.line.parameters)
        entries = [(axes.lines[0], _equation(fit) + r_squared), *_band(axes, fit)]
    elif not (entries := level_curves(axes, fit, _titled(fit, f"Fit{r_squared}"))):
        title = _titled(fit, "Fit" + r_squared * (model.descent.status == "converged"))
        draw_chart(axes, fit, title, model.line.parameters)
        entries = [(axes.lines[0], "a perfect fit")]
    legend(axes, entries, loc="best")


def _equation(fit: PlotData) -> str:
    """With as many digits as it takes to give the line that is drawn. Just "fitted" if that would be too long."""
    model = fit.model
    digits = next((digits for digits in range(4, 16) if not rounding_miss(model, digits)), 16)
    slopes = [
        f"{number(slope, digits)} {fit.term(place)}" for place, slope in enumerate(model.line.slopes[:9]) if slope
    ]
    parts = [*[number(model.line.intercept, digits)] * model.plan.intercept, *slopes]
    text = f"{fit.target} = {signed_sum(parts or ['0'])}"
    return text if len(text) <= _LONGEST_EQUATION and model.plan.width <= 9 else "fitted"


def _band(axes: Axes, fit: PlotData) -> list[tuple[Artist, str]]:
    model = fit.model
    if model.inference is None or model.kept is None or model.quality.exact:
        return []
    _, lower, upper = predictions(on_its_own_scale(model), fit.chart.terms, "confidence", None).T
    band = axes.fill_between(fit.chart.at, lower, upper, color=RED, alpha=0.15, linewidth=0, zorder=1)
    return [(band, f"{100 * model.inference.confidence:.4g}% confidence band")]


def _weighted_residuals(fit: PlotData) -> tuple[Floats, str]:
    """Those that the model takes to have equal variances, and their name."""
    rows, errors = fit.rows, fit.rows.y - fit.predictions()
    if rows.weights is None:
        return errors, "actual − predicted"
    return errors * np.sqrt(rows.weights), "√weight × (actual − predicted)"


def residuals(axes: Axes, fit: PlotData) -> None:
    errors, kind = _weighted_residuals(fit)
    axes.axhline(0, color=GREY, linewidth=1)
    scatter(axes, fit.predictions(), errors)
    title = "Residuals" if fit.rows.weights is None else "Weighted residuals"
    finish(axes, title, f"predicted {fit.target}", kind, fit.sampling)


def qq(axes: Axes, fit: PlotData) -> None:
    """Sorted residuals against the normal quantiles at (i − ½) / n. Normal errors lie along the line."""
    errors, kind = _weighted_residuals(fit)
    errors.sort()
    normal = np.array([NormalDist().inv_cdf((i + 0.5) / len(errors)) for i in range(len(errors))])
    scatter(axes, normal, errors)
    # The line goes through the quartiles, so that outliers stand off it and do not tilt it.
    low, high = np.quantile(errors, [0.25, 0.75])
    ends = (low + high) / 2 + normal[[0, -1]] * (high - low) / (2 * NormalDist().inv_cdf(0.75))
    legend(axes, [(axes.plot(normal[[0, -1]], ends, color=RED)[0], "normal errors")], loc="upper left")
    finish(axes, "Normal Q-Q plot of the residuals", "normal quantile", kind, fit.sampling)
