"""The panels that show the path of descent: over the contours of the cost, and on its surface."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gradfit.arrays import Floats
from gradfit.descent.history import History
from gradfit.errors import InputError
from gradfit.messages import counted
from gradfit.views.plots.canvas import BLUE, GREEN, RED, finish, finish_solid
from gradfit.views.plots.curves import MARKED, drawn_steps
from gradfit.views.plots.data import PlotData, cost_label, steps_at
from gradfit.views.plots.landscape import landscape

_SHAPE = np.array([1.35, 1.0])  # the width and height of a panel's axes
_CONTOUR = "#93b8d3"
_RINGS_OF_THE_SURFACE = 8  # the path's highest point is on the seventh
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}


def steps_in_view(fit: PlotData) -> History:
    """Without the last steps of a divergent run, which would shrink the valley to a dot."""
    history = drawn_steps(fit.history)
    if fit.model.descent.status != "diverged":
        return history
    calm = np.searchsorted(np.maximum.accumulate(history.cost), 30 * history.cost[0])
    return steps_at(history, slice(max(4, int(calm))))


def _mark(axes: Axes, fit: PlotData, start: Floats, optimum: Floats) -> None:
    axes.plot(*start, "o", color=RED, markerfacecolor="white", markersize=7, zorder=5)
    if fit.optimum is not None:
        axes.plot(*optimum, "*", color=GREEN, markersize=15, zorder=3)


def draw_ground(axes: Axes, fit: PlotData, history: History, title: str) -> Floats:
    """The contours, the start and the optimum, in a window that has room for the path, which is returned."""
    ground = landscape(fit, history, fit.model.descent.standardized)
    path = ground.place(history)
    for contour in ground.contours:
        axes.plot(*contour.T, color=_CONTOUR if len(ground.costs) else BLUE, linewidth=0.9)
    _mark(axes, fit, path[0], ground.center)
    style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "fontsize": 8, "bbox": _BACKING}
    axes.annotate("start", path[0], (0, -14), **style)
    if fit.optimum is not None:
        above = -17 if ground.circular else 10  # among circles, the path stays above the optimum
        axes.annotate("optimum", tuple(ground.center), (0, above), **style)
    box = ground.window(path)
    if ground.circular:
        half = (np.ptp(box, axis=0) / _SHAPE).max() * _SHAPE / 2
        box = box.mean(axis=0) + np.array([-half, half])
        axes.set_aspect("equal", anchor="N")
    axes.set(xlim=box[:, 0], ylim=box[:, 1])
    finish(axes, title, *ground.names, ground.remark)
    return path


def _draw_path(axes: Axes, path: Floats) -> None:
    axes.plot(*path.T, "o-", color=RED, linewidth=1.4, markersize=3, markevery=slice(MARKED), zorder=4)


def contours(axes: Axes, fit: PlotData) -> None:
    history = steps_in_view(fit)
    path = draw_ground(axes, fit, history, f"Path of descent: {counted(int(history.step[-1]), fit.step_word)}")
    _draw_path(axes, path)
    axes.plot(*path[-1], "o", color=RED, markersize=5, zorder=4)


def surface(axes: Any, fit: PlotData) -> None:
    history = steps_in_view(fit)
    ground = landscape(fit, history, fit.model.descent.standardized)
    if not len(ground.costs):
        raise InputError("The panel 'surface' needs two parameters, and this model has one. 'contours' draws its cost.")
    axes.computed_zorder = False  # or the surface would hide the path inside it
    mesh = ground.mesh(_RINGS_OF_THE_SURFACE, history.cost.min() if fit.optimum is None else fit.lowest_cost)
    axes.plot_surface(*mesh, cmap="Blues_r", alpha=0.45, rstride=1, cstride=2, linewidth=0)
    for ring in mesh.transpose(1, 0, 2)[1:]:
        axes.plot(*ring, color=_CONTOUR, linewidth=0.6)
    path = np.column_stack([ground.place(history), history.cost])
    _mark(axes, fit, path[0], np.append(ground.center, fit.lowest_cost))
    _draw_path(axes, path)
    # Seen end on, a long valley would shrink to a sliver.
    rim = ground.contours[-1] - ground.center
    across, along = np.linalg.eigh(np.cov((rim / np.ptp(rim, axis=0)).T))[1][:, -1]
    axes.view_init(elev=28, azim=-105 if across * along < 0 else -65)
    finish_solid(axes, "Cost surface", *ground.names, cost_label(fit.model))
