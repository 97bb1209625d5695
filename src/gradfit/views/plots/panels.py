"""A figure of the named panels."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from gradfit.model.model import Model
from gradfit.views.plots import curves, estimates, paths, rows
from gradfit.views.plots.canvas import canvas
from gradfit.views.plots.data import PlotData

_PANELS: dict[str, Callable[..., None]] = {
    "data": rows.points,
    "fit": rows.fitted_line,
    "cost": curves.cost,
    "contours": paths.contours,
    "surface": paths.surface,
    "residuals": rows.residuals,
    "qq": rows.qq,
    "path": curves.penalty_path,
    "validation": curves.validation,
}
HOW_TO_READ = {
    "data": "Each dot is a row of the table.",
    "fit": "The nearer the dots lie to the line, the better the fit; unless it is a boundary between two classes.",
    "cost": "The cost says how badly the predictions miss. It can look flat while the parameters still move.",
    "contours": "Each contour joins points of equal cost. The descent crosses them on its way to the optimum.",
    "residuals": "A good model leaves a shapeless band. A bend means a missing term; a funnel, unequal variance.",
    "qq": "Normal errors lie along the line. Ends that curl away from it mean heavy tails or outliers.",
    "path": "A stronger penalty shrinks the slopes. The strongest at the chosen penalty are named.",
    "validation": "The error on rows that were kept out of the fit. The penalty is chosen where it is lowest.",
}


@np.errstate(over="ignore", invalid="ignore")
def draw(model: Model, fit: PlotData | None, names: list[str]) -> Figure:
    """Only `coefficients` and `effects` can do without the `fit`."""
    panels: list[estimates.Panel] = []
    solid = []
    for name in names:
        if name == "coefficients":
            panels += estimates.coefficient_panels(model)
        elif name == "effects":
            panels += estimates.effect_panels(model)
        else:
            solid += [len(panels)] * (name == "surface")
            panels.append(partial(_PANELS[name], fit=fit))
    figure, places = canvas(len(panels), solid)
    for axes, panel in zip(places, panels, strict=True):
        panel(axes)
    return figure
