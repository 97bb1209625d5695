"""The panels that show the residuals and their quantiles."""

from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes

from gradfit.arrays import Floats
from gradfit.descent.losses import Likelihood
from gradfit.model.predict import fitted
from gradfit.views.plots.canvas import GREY, RED, finish, legend, scatter
from gradfit.views.plots.data import PlotData

_VARIANCE_OF_A_BIN = 3.0  # enough events for their count to be about normal
_FEWEST_BINS = 10


def _residuals(fit: PlotData) -> tuple[Floats, Floats, str]:
    """Predictions, the residuals that the model takes to have equal variances, and the name of those."""
    rows = fit.rows
    eta = fitted(fit.model.line, rows.x) + fit.offset
    if isinstance(fit.loss, Likelihood):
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
    predictions, errors, kind = _residuals(fit)
    axes.axhline(0, color=GREY, linewidth=1)
    scatter(axes, predictions, errors)
    title = "Residuals" if fit.rows.weights is None else "Weighted residuals"
    finish(axes, title, f"predicted {fit.target}", kind, fit.sampling)


def qq(axes: Axes, fit: PlotData) -> None:
    """Sorted residuals against the normal quantiles at (i − ½) / n. Normal errors lie along the line."""
    _, errors, kind = _residuals(fit)
    errors.sort()
    normal = np.array([NormalDist().inv_cdf((i + 0.5) / len(errors)) for i in range(len(errors))])
    scatter(axes, normal, errors)
    # The line goes through the quartiles, so that outliers stand off it and do not tilt it.
    low, high = np.quantile(errors, [0.25, 0.75])
    ends = (low + high) / 2 + normal[[0, -1]] * (high - low) / (2 * NormalDist().inv_cdf(0.75))
    legend(axes, [(axes.plot(normal[[0, -1]], ends, color=RED)[0], "normal errors")], loc="upper left")
    finish(axes, "Normal Q-Q plot of the residuals", "normal quantile", kind, fit.sampling)
