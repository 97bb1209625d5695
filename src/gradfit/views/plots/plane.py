"""A classifier of two features, over the plane of those two."""

import numpy as np
from contourpy import contour_generator
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.views.plots.data import PlotData, box_around

_GRID_POINTS = 41


class Plane(Struct, frozen=True):
    names: tuple[str, str]
    rows: Floats  # a pair of coordinates for each
    grid: Floats  # the two coordinates of each of its points
    terms: Floats  # at those points

    @classmethod
    def of(cls, fit: PlotData) -> "Plane | None":
        if not fit.two_classes or fit.chart.x is not None or fit.model.plan.levels or not (axes := fit.axes_of(2)):
            return None
        rows = np.column_stack(list(map(fit.column, axes)))
        low, high = box_around(rows, 0.06)
        grid = np.array(np.meshgrid(*np.linspace(low, high, _GRID_POINTS).T))
        return cls((fit.axis(axes[0]), fit.axis(axes[1])), rows, grid, fit.terms_at(axes, list(grid.reshape(2, -1))))

    def log_odds(self, parameters: Floats) -> Floats:
        return np.asarray(self.terms @ parameters[1:] + parameters[0]).reshape(self.grid[0].shape)

    def boundary(self, parameters: Floats) -> Floats:
        """The points at which the probability is one half. A point of NaN stands between two pieces."""
        across, up = self.grid
        contours = contour_generator(across, up, self.log_odds(parameters), line_type="ChunkCombinedNan")
        points = contours.lines(0.0)[0][0]
        return np.empty((0, 2)) if points is None else np.asarray(points)
