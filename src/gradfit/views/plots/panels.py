"""A figure of the named panels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from gradfit.views.plots import curves, paths, rows
from gradfit.views.plots.canvas import canvas
from gradfit.views.plots.data import PlotData

_PANELS = {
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
    "fit": "The nearer the dots lie to the line, the better the fit.",
    "cost": "The cost says how badly the predictions miss. Where its curve is flat, more steps gain little.",
    "contours": "Each contour joins points of equal cost. The descent crosses them on its way to the optimum.",
    "residuals": "A good model leaves a shapeless band. A bend means a missing term; a funnel, unequal variance.",
    "qq": "Normal errors lie along the line. Ends that curl away from it mean heavy tails or outliers.",
    "path": "A stronger penalty shrinks the slopes. The strongest at the chosen penalty are named.",
    "validation": "The error on rows that were kept out of the fit. The penalty is chosen where it is lowest.",
}


@np.errstate(over="ignore", invalid="ignore")
def draw(fit: PlotData, names: Sequence[str]) -> Figure:
    figure, panels = canvas(len(names), [place for place, name in enumerate(names) if name == "surface"])
    for axes, name in zip(panels, names, strict=True):
        _PANELS[name](axes, fit)
    return figure
