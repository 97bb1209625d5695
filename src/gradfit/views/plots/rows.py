"""The panels that show rows: the data, the fit, the residuals and their quantiles."""

from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection

from gradfit.arrays import Floats
from gradfit.messages import counted
from gradfit.model.predict import fitted
from gradfit.views.plots.canvas import BLUE, GREY, RED, finish, legend
from gradfit.views.plots.data import PlotData
from gradfit.views.printout import number

_CANDIDATES = 20


def scatter(axes: Axes, x: Floats, y: Floats) -> PathCollection:
    size, alpha = (36, 0.9) if len(x) <= 50 else (16, 0.6) if len(x) <= 500 else (7, 0.4)
    return axes.scatter(x, y, s=size, alpha=alpha, color=BLUE, linewidths=0, zorder=2)


def _titled(fit: PlotData, title: str) -> str:
    descent = fit.model.descent
    steps = counted(descent.steps, "epoch" if descent.batch_size else "step")
    ends = {"converged": "", "diverged": f", diverged after {steps}"}
    return title + ends.get(descent.status, f" after {steps}")


def points(axes: Axes, fit: PlotData) -> None:
    title = "Data"
    if fit.curve is not None:
        name, x = fit.curve.name, fit.curve.x
    elif len(strongest := fit.by_effect[:_CANDIDATES]):
        # A category's column of zeros and ones makes a poor axis.
        index = next((i for i in strongest if len(np.unique(fit.column(i))) > 2), strongest[0])
        name, x, title = fit.axis(index), fit.column(index), f"Data: 1 of {fit.model.plan.width:,} terms"
    else:
        name, x = "row", fit.rows.numbers.astype(float) + 1
    scatter(axes, x, fit.rows.y)
    finish(axes, title, name, fit.target, fit.sampling)


def fitted_line(axes: Axes, fit: PlotData) -> None:
    y, curve, quality = fit.rows.y, fit.curve, fit.model.quality
    r_squared = "" if quality.r_squared is None else f", R² = {number(round(quality.r_squared, 4), 4)}"
    if curve is None:
        scatter(axes, y, fit.predictions())
        line, name = axes.plot([y.min(), y.max()], [y.min(), y.max()], color=RED, zorder=3)[0], "a perfect fit"
        labels = f"actual {fit.target}", f"predicted {fit.target}"
        title = f"Fit{r_squared}" if fit.model.descent.status == "converged" else _titled(fit, "Fit")
    else:
        scatter(axes, curve.x, y)
        line = axes.plot(curve.grid, fitted(fit.model.line, curve.terms), color=RED, linewidth=2, zorder=3)[0]
        name, labels, title = f"fitted{r_squared}", (curve.name, fit.target), _titled(fit, "Fit")
    legend(axes, [(line, name)], loc="best")
    finish(axes, title, *labels, fit.sampling)


def residuals(axes: Axes, fit: PlotData) -> None:
    predictions = fit.predictions()
    axes.axhline(0, color=GREY, linewidth=1)
    scatter(axes, predictions, fit.rows.y - predictions)
    finish(axes, "Residuals", f"predicted {fit.target}", "actual − predicted", fit.sampling)


def qq(axes: Axes, fit: PlotData) -> None:
    """Sorted residuals against the normal quantiles at (i − ½) / n. Normal errors lie along the line."""
    rows = fit.rows
    errors = np.sort((rows.y - fit.predictions()) * np.sqrt(rows.weighted(np.ones(len(rows)))))
    normal = np.array([NormalDist().inv_cdf((i + 0.5) / len(rows)) for i in range(len(rows))])
    scatter(axes, normal, errors)
    # The line goes through the quartiles, so that outliers stand off it and do not tilt it.
    low, high = np.quantile(errors, [0.25, 0.75])
    ends = (low + high) / 2 + normal[[0, -1]] * (high - low) / (2 * NormalDist().inv_cdf(0.75))
    legend(axes, [(axes.plot(normal[[0, -1]], ends, color=RED)[0], "normal errors")], loc="upper left")
    kind = "actual − predicted" if rows.weights is None else "√weight × (actual − predicted)"
    finish(axes, "Normal Q-Q plot of the residuals", "normal quantile", kind, fit.sampling)
