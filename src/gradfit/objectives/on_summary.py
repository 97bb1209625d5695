"""Squared loss from the summary alone, so that a step costs p² however many rows there are."""

import math

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats
from gradfit.descent.loop import Point
from gradfit.descent.penalty import Penalty
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.scaling import Scaling
from gradfit.passes.roles import PARAMETERS, TARGET
from gradfit.passes.summary import Summary
from gradfit.records import replace


class SummaryObjective(Struct, frozen=True):
    """J(z) = (zᵀHz − 2bᵀz + c) / 2, where H, b and c are the mean products of the standardized columns and target."""

    hessian: Hessian
    cross: Floats  # b
    total: float  # c
    target_size: float  # the target's entry of the Hessian's `sizes`
    target_root: Floats | None  # and its column of the root
    per_cost: float  # what turns a cost into Σ w r²
    roundings: Floats | None = None  # the summary's

    @classmethod
    def of(cls, summary: Summary, scaling: Scaling, weight: float | None = None) -> "SummaryObjective":
        """The mean loss over rows of total `weight`, by default those of the summary."""
        weight = weight or summary.weight
        if summary.center.tobytes() != scaling.center.tobytes():
            summary = summary.moved(scaling.center)
        units = scaling.inverse_scale * weight**-0.5
        unit = weight**-0.5 / scaling.y_scale
        matrix = summary.gram * units
        matrix *= units[:, None]
        root = summary.root and replace(summary.root, matrix=summary.root.matrix[:, PARAMETERS] * units)
        return cls(
            Hessian(matrix, summary.sizes[PARAMETERS] * units, summary.rounding + (len(units) + 8) * UNIT, root),
            summary.cross * unit * units,
            float(summary.products[TARGET, TARGET]) * unit * unit,
            float(summary.sizes[TARGET]) * unit,
            None if summary.root is None else summary.root.matrix[:, TARGET] * unit,
            2 / unit / unit,
            summary.roundings,
        )

    def with_rows(self, rows: Floats, rounding: float) -> "SummaryObjective":
        """J(z) + ‖`rows` z‖²/2, where each entry of `rows` is right to within the share `rounding`."""
        hessian = self.hessian
        root = self.hessian.root
        root = root and replace(root, matrix=np.vstack([root.matrix, rows]), rounding=root.rounding + rounding)
        sizes = np.sqrt(hessian.sizes**2 + (rows * rows).sum(axis=0))
        target_root = None if self.target_root is None else np.pad(self.target_root, (0, len(rows)))
        hessian = Hessian(hessian.matrix + rows.T @ rows, sizes, hessian.rounding + 2 * rounding, root)
        return replace(self, hessian=hessian, target_root=target_root, roundings=None)

    def at(self, theta: Floats) -> Point:
        if (root := self.hessian.root) is not None:
            residuals = root.matrix.dot(theta) - self.target_root
            return Point(theta, float(residuals.dot(residuals)) / 2, residuals.dot(root.matrix))
        gradient = self.hessian.times(theta) - self.cross
        return Point(theta, max(float(theta.dot(gradient) - theta.dot(self.cross)) + self.total, 0.0) / 2, gradient)

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        return self.hessian.times(direction)

    def magnitude(self, z: Floats) -> float:
        """The size of the terms that make up a residual at z. Rounding errors are proportional to it."""
        return float(self.hessian.sizes.dot(np.abs(z))) + self.target_size

    def measured(self, z: Floats, penalty: Penalty) -> MeasuredPoint:
        point = self.at(z)
        magnitude = self.magnitude(z)
        hessian = self.hessian
        noise = hessian.rounding * magnitude * hessian.sizes
        residual_noise = 0.0
        if (root := hessian.root) is not None:
            rounding = root.rounding + (len(z) + 8) * UNIT
            noise = (root.blur * magnitude + rounding * math.sqrt(2 * point.cost)) * hessian.sizes
            residual_noise = rounding * magnitude
        elif self.roundings is not None:  # entry by entry, which with hundreds of dummies spares a pass over the rows
            terms = np.append(hessian.sizes * np.abs(z), self.target_size)
            noise = np.maximum.outer(self.roundings[PARAMETERS], self.roundings) @ terms * hessian.sizes
            noise += (len(z) + 8) * UNIT * (np.abs(hessian.matrix) @ np.abs(z) + np.abs(self.cross))
        squares = point.cost * self.per_cost
        measured = MeasuredPoint(z, point.cost, point.gradient, squares, noise, residual_noise)
        return measured.penalized(penalty)
