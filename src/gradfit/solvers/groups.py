"""Least squares for many small groups, which descend together as stacked arrays."""

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from gradfit import limits
from gradfit.arrays import UNIT, Floats, Indexes, Number
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.stacked import stacked_bounds, stacked_inverses
from gradfit.descent.loop import Point, descend
from gradfit.descent.stacked import StackedConjugateGradients, StackedQuadratics
from gradfit.passes.groups import GroupedRows, StackedSummaries
from gradfit.passes.stream import in_threads
from gradfit.solvers.least_squares import SQUARES_ACCURACY

_MOST_ROWS = 10_000  # a larger group repays a fit of its own
_MOST_TERMS = 64


class StackedFits(Struct, frozen=True):
    """A row for each group that converged in the stack, in the table's own units."""

    groups: Floats  # its number among all the groups
    parameters: Floats  # intercept first
    std_errors: Floats
    means: Floats  # of the terms, and then of the target
    weight: Floats
    log_weights: Floats
    squares: Floats
    total_squares: Floats
    error: Floats
    steps: Floats

    @classmethod
    def joined(cls, parts: list["StackedFits"], width: int) -> "StackedFits":
        if not parts:
            return cls(np.zeros(0), *np.zeros((3, 0, width + 1)), *np.zeros((6, 0)))
        return cls(*(np.concatenate(field) for field in zip(*map(astuple, parts), strict=True)))

    def where(self, chosen: Indexes) -> "StackedFits":
        return StackedFits(*(field[chosen] for field in astuple(self)))


class Tile(Struct, frozen=True):
    """Some groups that descended together. `kept` has the places among them of those that are in `fits`."""

    fits: StackedFits
    kept: Indexes
    summaries: StackedSummaries
    scales: Floats
    inverses: Floats  # of the standardized Hessians


def descend_together(grouped: GroupedRows, tolerance: float, threads: int) -> list[Tile]:
    """Groups that are collinear, fitted exactly or otherwise delicate are left out, to be fitted on their own."""
    width = grouped.block.width
    suited = (grouped.counts > width + 1) & (grouped.counts <= _MOST_ROWS) & (0 < width <= _MOST_TERMS)
    return in_threads(lambda tile: _fit(grouped, tile, tolerance), [*grouped.tiles(np.flatnonzero(suited))], threads)


@np.errstate(all="ignore")
def _fit(grouped: GroupedRows, tile: Indexes, tolerance: float) -> Tile:
    summaries = StackedSummaries.of(grouped, tile)
    weight, rounding = summaries.products[:, 0, 0], 4 * summaries.rounding
    around_first = summaries.products[:, 1:, 1:] / weight[:, None, None]
    offsets = summaries.products[:, 0, 1:] / weight[:, None]
    covariances = around_first - offsets[:, :, None] * offsets[:, None, :]
    spreads = np.sqrt(np.einsum("gii->gi", covariances))
    varying = (spreads > limits.SMALLEST_SPREAD).all(axis=1)
    correlations = covariances / (spreads[:, :, None] * spreads[:, None, :])
    correlations[~varying] = np.eye(spreads.shape[1])
    sizes = np.sqrt(np.einsum("gii->gi", around_first)) / spreads

    objective = StackedQuadratics(np.ascontiguousarray(correlations[:, :-1, :-1]), correlations[:, -1, :-1].copy())
    z, gradients, steps = _lowest_points(objective)
    inverses = stacked_inverses(objective.hessians, 16 * UNIT)
    error: Number = stacked_bounds(z, gradients, inverses, sizes, rounding)
    unexplained = 1 + np.vecdot(z, gradients - objective.cross)
    reach = np.vecdot(sizes[:, :-1], np.abs(z)) + sizes[:, -1]
    sound = varying & Certificate(error, "bound", tolerance).converged
    sound &= rounding * reach**2 < SQUARES_ACCURACY * unexplained

    means, scales = summaries.center + offsets, spreads[:, :-1]
    slopes, total = z * spreads[:, -1:] / scales, weight * spreads[:, -1] ** 2
    parameters = np.column_stack([means[:, -1] - np.vecdot(means[:, :-1], slopes), slopes])
    variance = total * unexplained / (summaries.rows - parameters.shape[1]) / weight
    errors = np.sqrt(variance[:, None] * _variance_factors(inverses, means[:, :-1], scales))
    figures = weight, summaries.log_weights, total * unexplained, total, error, np.full(len(tile), float(steps))
    kept = np.flatnonzero(sound & np.isfinite(errors).all(axis=1))
    fits = StackedFits(tile.astype(float), parameters, errors, means, *figures)
    return Tile(fits.where(kept), kept, summaries, scales, inverses)


def _lowest_points(objective: StackedQuadratics) -> tuple[Floats, Floats, int]:
    """With their gradients, taken afresh, and the steps that the slowest took."""

    def finished(point: Point) -> bool:
        return bool(np.abs(point.gradient).max() <= 16 * UNIT)

    start, steps = objective.at(np.zeros_like(objective.cross)), 8 + 3 * objective.cross.shape[1]
    end = descend(objective, StackedConjugateGradients(), start, steps, finished)
    return end.point.theta, objective.at(end.point.theta).gradient, end.steps


def _variance_factors(inverses: Floats, means: Floats, scales: Floats) -> Floats:
    """The variances of the intercept and the slopes, over that of the target's mean."""
    origin = means / scales
    intercept = 1 + np.einsum("gi,gij,gj->g", origin, inverses, origin)
    return np.column_stack([intercept, np.einsum("gii->gi", inverses) / scales**2])
