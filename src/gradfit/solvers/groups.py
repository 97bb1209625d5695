"""Least squares, plain or under a ridge, for many small groups, which descend together as stacked arrays."""

from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from gradfit import limits
from gradfit.arrays import UNIT, Floats, Indexes, Number
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.stacked import stacked_bounds, stacked_inverses
from gradfit.descent.loop import Point, descend
from gradfit.descent.losses import SQUARED
from gradfit.descent.stacked import StackedConjugateGradients, StackedQuadratics
from gradfit.options import Options
from gradfit.passes.groups import GroupedRows, StackedSummaries
from gradfit.passes.roles import PARAMETERS, TARGET, TERMS
from gradfit.passes.stream import in_threads
from gradfit.solvers.least_squares import SQUARES_ACCURACY

_MOST_ROWS = 10_000  # a larger group repays a fit of its own
_MOST_TERMS = 64
_SINGULAR = 1e9  # the condition of a robust covariance, past which its F has lost its digits


class StackedFits(Struct, frozen=True):
    """A row for each group that converged in the stack, in the table's own units."""

    groups: Floats  # its number among all the groups
    parameters: Floats  # intercept first
    std_errors: Floats
    means: Floats  # of the terms, and then of the target; 0 without an intercept
    weight: Floats
    log_weights: Floats
    squares: Floats
    total_squares: Floats
    error: Floats
    steps: Floats
    penalty: Floats  # what the ridge adds to the squares
    wald: Floats  # F, under robust errors

    @classmethod
    def joined(cls, parts: list["StackedFits"], width: int) -> "StackedFits":
        if not parts:
            return cls(np.zeros(0), *np.zeros((3, 0, width + 1)), *np.zeros((8, 0)))
        return cls(*(np.concatenate(field) for field in zip(*map(astuple, parts), strict=True)))


class Tile(Struct, frozen=True):
    """Some groups that descended together. `kept` has the places among them of those that are in `fits`."""

    fits: StackedFits
    kept: Indexes
    summaries: StackedSummaries
    scales: Floats
    covariances: Floats  # of the standardized parameters, in the target's units


def descend_together(grouped: GroupedRows, intercept: bool, options: Options, threads: int) -> list[Tile]:
    """Groups that are collinear, fitted exactly or otherwise delicate are left out, to be fitted on their own."""
    objective, evaluation, width = options.objective, options.evaluation, grouped.block.width
    smooth = objective.loss_class.quadratic and not (objective.l1 or objective.nonnegative or objective.bounds)
    extras = evaluation.std_errors not in ("classical", "hc1") or evaluation.diagnostics or evaluation.keep_summary
    if not smooth or extras or not options.descent.automatic or options.descent.start or not 0 < width <= _MOST_TERMS:
        return []
    suited = (grouped.counts > (1 if objective.l2 else width + 1)) & (grouped.counts <= _MOST_ROWS)
    tiles = list(grouped.tiles(np.flatnonzero(suited)))
    return in_threads(lambda tile: _fit(grouped, tile, intercept, options), tiles, threads)


def _diagonals(matrices: Floats) -> Floats:
    return np.asarray(np.einsum("gii->gi", matrices))


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None, :]


@np.errstate(all="ignore")
def _fit(grouped: GroupedRows, tile: Indexes, intercept: bool, options: Options) -> Tile:
    summaries, rows = StackedSummaries.of(grouped, tile)
    weight = summaries.products[:, 0, 0]
    rounding = 4 * summaries.rounding

    # Standardize, as `Scaling` does. Without an intercept, the columns keep their means.
    around_center = summaries.products[:, 1:, 1:] / weight[:, None, None]
    offsets = summaries.products[:, 0, 1:] / weight[:, None]
    products = around_center - _outer(offsets)
    spreads = np.sqrt(_diagonals(products))
    means = (summaries.center + offsets) * intercept
    kept_means = summaries.center + offsets - means
    scales = np.sqrt(spreads**2 + kept_means**2)
    scales[:, TARGET] = spreads[:, TARGET]
    products = (products if intercept else products + _outer(kept_means)) / _outer(scales)
    least = limits.SMALLEST_SPREAD + np.abs(offsets) * 1e-6  # a constant may lie off its center
    varying = (spreads > least).all(axis=1)
    products[~varying] = np.eye(products.shape[1])
    sizes = (np.sqrt(_diagonals(around_center)) + np.abs(kept_means)) / scales

    l2 = float(options.objective.l2)
    ridge = l2 * ((spreads if options.objective.penalty_scale == "standard" else 1.0) / scales)[:, TERMS] ** 2
    objective = StackedQuadratics(products[:, TERMS, TERMS].copy(), products[:, TARGET, TERMS].copy())
    _diagonals(objective.hessians)[:] += ridge
    z, gradients, steps = _lowest_points(objective)

    reach = np.vecdot(sizes[:, TERMS], np.abs(z)) + sizes[:, TARGET]
    sizes[:, TERMS] *= np.sqrt(1 + l2 + ridge)
    inverses = stacked_inverses(objective.hessians, 16 * UNIT)
    error: Number = stacked_bounds(z, gradients, inverses, sizes, rounding, (kept_means / scales)[:, TERMS])
    penalty = np.vecdot(ridge * z, z)
    unexplained = products[:, TARGET, TARGET] + np.vecdot(z, gradients - objective.cross) - penalty
    sound: Any = varying & Certificate(error, "bound", options.descent.tolerance or SQUARED.tolerance).converged
    sound &= rounding * reach**2 < SQUARES_ACCURACY * unexplained

    # The covariance is σ²H⁻¹, or the sandwich H⁻¹MH⁻¹. Under a ridge there is none.
    unit, scales = scales[:, TARGET], scales[:, TERMS]
    slopes = z * unit[:, None] / scales
    squares, total, penalty = weight * unit**2 * np.array([unexplained, products[:, TARGET, TARGET], penalty])
    bread = np.zeros_like(products)
    bread[:, 0, 0] = intercept
    bread[:, 1:, 1:] = inverses
    per_freedom = np.zeros(len(tile)) if l2 else 1 / (summaries.rows - z.shape[1] - intercept)
    covariances, wald = bread * (squares * per_freedom / weight)[:, None, None], np.zeros(len(tile))
    if options.evaluation.std_errors == "hc1":
        meat = _meat(rows, kept_means - offsets, slopes, scales, unit)
        covariances = bread @ meat @ bread * (summaries.rows * per_freedom / weight**2)[:, None, None]
        wald = np.einsum("gi,gij,gj->g", z, _inverses(covariances[:, 1:, 1:]), z) / z.shape[1]
        if intercept:
            sound &= np.isfinite(_inverses(covariances)[:, 0, 0])
        covariances *= (unit**2)[:, None, None]

    origin = np.column_stack([np.ones(len(tile)), -means[:, TERMS] / scales])
    errors = np.sqrt(_diagonals(covariances))
    errors[:, 0] = np.sqrt(np.einsum("gi,gij,gj->g", origin, covariances, origin))
    errors[:, 1:] /= scales
    parameters = np.column_stack([means[:, TARGET] - np.vecdot(means[:, TERMS], slopes), slopes])
    kept = np.flatnonzero(sound & np.isfinite(errors.sum(axis=1) + wald))
    figures = weight, summaries.log_weights, squares, total, error, np.full(len(tile), float(steps)), penalty, wald
    fits = StackedFits(*(field[kept] for field in (tile.astype(float), parameters, errors, means, *figures)))
    return Tile(fits, kept, summaries, scales, covariances)


def _lowest_points(objective: StackedQuadratics) -> tuple[Floats, Floats, int]:
    """With their gradients, taken afresh, and the steps that the slowest took."""

    def finished(point: Point) -> bool:
        return bool(np.abs(point.gradient).max() <= 16 * UNIT)

    start, steps = objective.at(np.zeros_like(objective.cross)), 8 + 3 * objective.cross.shape[1]
    end = descend(objective, StackedConjugateGradients(), start, steps, finished)
    return end.point.theta, objective.at(end.point.theta).gradient, end.steps


def _meat(rows: Floats, shifts: Floats, slopes: Floats, scales: Floats, unit: Floats) -> Floats:
    """Σ s sᵀ over the rows' standardized scores. `shifts` take the `rows` from the summary's center to the fit's."""
    level = np.vecdot(shifts[:, TERMS], slopes) - shifts[:, TARGET]
    line = np.column_stack([level, slopes, -np.ones(len(level))]) / unit[:, None]
    scores = rows[:, PARAMETERS]
    scores *= line[:, None] @ rows
    standardize = np.eye(scores.shape[1]) * np.ones((len(level), 1, 1))
    standardize[:, 1:, 0] = shifts[:, TERMS]
    standardize[:, 1:] /= scales[:, :, None]
    return np.asarray(standardize @ (scores @ scores.mT) @ standardize.mT)


def _inverses(covariances: Floats) -> Floats:
    """NaN where the covariance is nearly singular."""
    size = _diagonals(covariances).sum(axis=1)[:, None, None]
    inverses = stacked_inverses(np.nan_to_num(covariances / size), 16 * UNIT)
    regular = np.abs(_diagonals(inverses)).sum(axis=1) < _SINGULAR
    return np.where(regular[:, None, None], inverses / size, np.nan)
