"""A figure of the named panels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from gradfit.views.plots import curves, rows
from gradfit.views.plots.canvas import canvas
from gradfit.views.plots.evidence import Evidence

_PANELS = {
    "data": rows.data,
    "fit": rows.fit,
    "cost": curves.cost,
    "contours": curves.contours,
    "residuals": rows.residuals,
    "qq": rows.qq,
    "path": curves.penalty_path,
    "validation": curves.validation,
}


@np.errstate(over="ignore", invalid="ignore")
def draw(evidence: Evidence, names: Sequence[str]) -> Figure:
    figure, panels = canvas(len(names))
    for axes, name in zip(panels, names, strict=True):
        _PANELS[name](axes, evidence)
    return figure
