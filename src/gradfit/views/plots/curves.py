"""The panels that show the descent: its cost, and the search for a penalty."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from gradfit.descent.history import History
from gradfit.model.model import Model
from gradfit.solvers.path import PenaltyPath
from gradfit.solvers.solution import Run
from gradfit.views.numbers import number
from gradfit.views.plots.canvas import BLUE, COLOURS, GREY, canvas, finish, legend
from gradfit.views.plots.data import PlotData, cost_label, steps_at, thinned_steps

_POINTS = 1500
MARKED = 40  # up to here, each step gets a dot
_LINEAR_STEPS = 2000
_HIGHEST = 1e150  # a logarithmic axis overflows when it looks for ticks near the largest float
_MOST_PATHS = 200
_STYLES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 3)))


def drawn_steps(history: History) -> History:
    """Those that a figure has room for."""
    drawn = thinned_steps(history, _POINTS)
    return steps_at(drawn, drawn.cost <= max(_HIGHEST, drawn.cost[0]))


def _scale_for(axes: Axes, low: float, high: float) -> None:
    """Logarithmic, if the values span more than a power of ten."""
    if 0 < 15 * low < high:
        axes.set_yscale("log")
        if high < 300 * low:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())


def _scale_for_steps(axes: Axes, logarithmic: bool) -> None:
    if logarithmic:
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        axes.set_xlim(0, None)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def cost(axes: Axes, fit: PlotData) -> None:
    descent = fit.model.descent
    drawn = drawn_steps(fit.history)
    axes.plot(drawn.step, drawn.cost, "o-" if len(drawn.step) <= MARKED else "-", color=BLUE, markersize=4)
    _scale_for(axes, drawn.cost.min(), drawn.cost.max())
    _scale_for_steps(axes, descent.steps > _LINEAR_STEPS)
    how = f"{descent.optimizer}, rate {number(descent.learning_rate, 4)}"
    if descent.optimizer == "auto":
        how = "automatic" if fit.loss.quadratic or fit.model.objective.is_likelihood else "from the least-squares fit"
    ending = "ends" if descent.status == "stopped" else descent.status.replace("-", " ")
    finish(axes, "Cost", fit.step_word, cost_label(fit.model), f"{how}; {ending} at {number(descent.cost)}")


def _finish_search(axes: Axes, path: PenaltyPath, title: str, y: str, remark: str = "") -> None:
    axes.set_xscale("log")
    chosen = path.strengths[path.best]
    axes.axvline(chosen, color=GREY, linestyle="--", linewidth=1, label=f"chosen: {number(chosen, 4)}")
    legend(axes, below=True)
    finish(axes, title, f"strength of {path.penalty}", y, remark)


def penalty_path(axes: Axes, fit: PlotData) -> None:
    path = fit.path
    assert path is not None
    chosen = np.abs(path.slopes[path.best])
    order = np.lexsort([-np.abs(path.slopes).max(axis=0), -chosen])[:_MOST_PATHS]
    named = order[: min(len(COLOURS), np.count_nonzero(chosen))]
    for index, colour in zip(named, COLOURS, strict=False):
        axes.plot(path.strengths, path.slopes[:, index], color=colour, label=fit.term(index))
    axes.plot(path.strengths, path.slopes[:, order[len(named) :]], color="#c4c9d1", linewidth=0.7, zorder=1)
    width = path.slopes.shape[1]
    remark = f"the {len(order)} largest of {width:,} terms" * (len(order) < width)
    _finish_search(axes, path, "Penalty path", "slope × its term's spread", remark)


def validation(axes: Axes, fit: PlotData) -> None:
    path = fit.path
    assert path is not None
    mean = path.mean_errors
    folds = len(path.errors)
    error = path.errors.std(axis=0, ddof=1) / np.sqrt(folds)
    axes.plot(path.strengths, mean, color=BLUE, label=f"mean of {folds} folds")
    axes.fill_between(
        path.strengths, mean - error, mean + error, color=BLUE, alpha=0.15, lw=0, label="± standard error"
    )
    _scale_for(axes, mean.min(), mean.max())
    _finish_search(axes, path, "Validation error", path.measure)


def cost_curves(model: Model, runs: list[Run], lowest: float) -> Figure:
    """The runs' costs and, since curves that end close together hide one another, what is left above the lowest."""
    figure, (costs, gaps) = canvas(2)
    every_cost = np.concatenate([run.history.cost for run in runs])
    first = every_cost[0] or 1.0
    floor = max(1e-12 * lowest, 1e-24 * first)  # below it, a difference of costs is mostly rounding
    for place, run in enumerate(runs):
        drawn = drawn_steps(run.history)
        style: dict[str, Any] = {"color": COLOURS[place % len(COLOURS)], "linestyle": _STYLES[place // len(COLOURS)]}
        name = f"{run.optimizer} at {number(run.learning_rate, 4)}: {run.status}"
        costs.plot(drawn.step, drawn.cost, label=name, **style)
        gaps.plot(drawn.step, np.maximum(drawn.cost - lowest, floor / 10), **style)
    costs.axhline(lowest, color=GREY, linewidth=0.8, linestyle=":", label="lowest possible")
    longest = max(run.steps for run in runs)
    least = max(lowest, floor)
    top = min(every_cost.max(), 30 * first)
    for axes in (costs, gaps):
        _scale_for(axes, least, top)
        _scale_for_steps(axes, longest > MARKED)
    gaps.set_yscale("log")
    gaps.set_ylim(max(floor, (every_cost.min() - lowest) / 2), 2 * top)
    if top == 30 * first:
        costs.set_ylim(least / 2, top)
    step = model.descent.step_word
    finish(costs, "Cost", step, cost_label(model))
    finish(gaps, "Cost above the lowest possible", step, "cost − lowest cost")
    columns = 1 + len(runs) // 16
    figure.legend(loc="outside right upper", ncols=columns, fontsize=8, edgecolor="none")
    figure.set_figwidth(figure.get_figwidth() + 2 * columns)
    return figure
