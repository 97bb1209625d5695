"""Inverse prediction: where a curve in one column, and its prediction band, reach a given value of the target.

The curve is cut into pieces on which it only rises or only falls. On the piece that meets the value, the interval spans
all the points whose band holds it. For a straight line, that is Fieller's interval.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gradfit.analysis.effects import along, extent_of, varied_features
from gradfit.arrays import Floats, Indexes, Mask
from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.model.coefficients import refuse_if_absorbed, withheld
from gradfit.model.model import Model
from gradfit.model.predict import on_its_own_scale
from gradfit.sources import numbers
from gradfit.terms.expressions import columns_in, evaluate
from gradfit.terms.extents import Extent
from gradfit.terms.inverse import invertible

_INSIDE, _OUTSIDE, _FARTHEST = 1025, 256, 1e12  # points within the column's range, and up to so many ranges beyond
_HALVINGS = 54
_ROWS = 4096
_REMARKS = {
    "twice": "The curve meets {} twice, so the inverse is not unique. Fit the rows on one side of its turn.",
    "never": "The curve does not reach {}.",
    "uncertain": "At {}, the slope is too uncertain for a finite interval.",
    "extrapolation": "The curve reaches {} only outside the training data, where it may not hold.",
}


def inverse_predictions(model: Model, values: Any, weights: Any) -> tuple[Floats, list[Note]]:
    """A row for each value: the column's value, lower and upper. The notes say why any of them is not finite."""
    refuse_if_absorbed(model, "an inverse")
    plan, targets = model.plan, numbers.vector(np.atleast_1d(values), "values", None)
    if len(features := varied_features(model)) != 1 or plan.levels:
        uses = listed(map(quoted, features), 5) or "none"
        raise InputError(f"Only a model of one numeric column can be inverted. This one uses {uses}.")
    extent = extent_of(model, column := features[0], "an inverse")
    banded = model.inference is not None and model.inference.residual_sd is not None
    weights = _weights(model, weights, len(targets), banded)
    levels = evaluate(plan.target, {columns_in(plan.target)[0]: targets}) if invertible(plan.target) else targets
    own_scale = on_its_own_scale(model)

    def curve(x: Floats, weight: float | None = None) -> Floats:
        """Its heights or, for a new value with this weight, the lower ends of its band and the upper ends."""
        if weight is None:
            return along(own_scale, column, x, None)[:, 0]
        return along(own_scale, column, x, "prediction", np.full(len(x), weight))[:, 1:].T

    found, causes = np.full((len(targets), 3), np.nan), np.full(len(targets), "", dtype=object)
    grid = _grid(extent)
    grid = grid[np.isfinite(curve(grid))]
    with np.errstate(all="ignore"):
        pieces = _pieces(grid, curve(grid), extent)
        for weight in np.unique(weights):
            alike = np.flatnonzero(weights == weight)
            for rows in np.split(alike, range(_ROWS, len(alike), _ROWS)):
                found[rows], causes[rows] = _solved(curve, pieces, extent, levels[rows], weight if banded else None)
    notes = [
        Note(f"inverse-{cause}", remark.format(_some(targets[causes == cause])), warn=True)
        for cause, remark in _REMARKS.items()
        if (causes == cause).any()
    ]
    if not banded:
        why = withheld(model) or f"A {model.objective.loss} fit has no prediction band."
        notes.append(Note("inference-withheld", f"The inverse has no interval. {why}", warn=True))
    return found, notes


def _some(targets: Floats) -> str:
    return listed((f"{value:g}" for value in targets), 5)


def _weights(model: Model, given: Any, count: int, banded: bool) -> Floats:
    if given is None and model.quality.weighted and banded:
        raise InputError(
            "The model was fitted with weights, so the band depends on the weight of each new value. "
            f"Give {option('weights')}: one number, or one for each value."
        )
    weights = numbers.vector(np.atleast_1d(1.0 if given is None else given), "weights", None)
    if len(weights) not in (1, count) or not (weights > 0).all():
        raise InputError(f"{option('weights')} must be one number above zero, or {counted(count, 'such number')}.")
    return np.broadcast_to(weights, count)


def _grid(extent: Extent) -> Floats:
    """Dense over the training range, and ever sparser beyond. It also closes in on zero, where log and 1/x end."""
    beyond = (extent.high - extent.low) * np.geomspace(1 / _INSIDE, _FARTHEST, _OUTSIDE)
    small = max(abs(extent.low), abs(extent.high)) * np.geomspace(1 / _FARTHEST, 1 / _INSIDE, _OUTSIDE // 4)
    inside = np.linspace(extent.low, extent.high, _INSIDE)
    grid = np.unique(np.concatenate([extent.low - beyond, inside, extent.high + beyond]))
    return np.union1d(grid[np.abs(grid) > 2 * small[-1]], np.concatenate([-small, [0.0], small]))


def _pieces(grid: Floats, heights: Floats, extent: Extent) -> list[Floats]:
    """The stretches between the curve's turns that overlap the training range."""
    moving = np.flatnonzero(rises := np.sign(np.diff(heights)))
    turns = moving[1:][np.diff(rises[moving]) != 0]
    pieces = (grid[start : stop + 1] for start, stop in pairwise([0, *turns, len(grid) - 1])) if len(moving) else ()
    return [piece for piece in pieces if piece[0] < extent.high and piece[-1] > extent.low]


def _bisected(holds: Callable[[Floats], Mask], inside: Floats, outside: Floats) -> Floats:
    """The last point, on the way from `inside` to `outside`, at which it holds."""
    for _ in range(_HALVINGS):
        there = holds(middle := (inside + outside) / 2)
        inside, outside = np.where(there, middle, inside), np.where(there, outside, middle)
    return inside


def _roots(curve: Callable[..., Floats], piece: Floats, levels: Floats) -> Floats:
    heights = curve(piece)
    sign = np.sign(heights[-1] - heights[0])
    cells = np.searchsorted(sign * heights, sign * levels, side="right").clip(1, len(piece) - 1)
    roots = _bisected(lambda x: sign * curve(x) <= sign * levels, piece[cells - 1], piece[cells])
    # A value beyond the piece's ends, or within a jump, leaves a miss that bisection cannot close.
    allowed = 1e-6 * np.abs(heights[cells] - heights[cells - 1]) + 1e-12 * np.abs(levels)
    return np.where(np.abs(curve(roots) - levels) <= allowed, roots, np.nan)


def _solved(
    curve: Callable[..., Floats], pieces: list[Floats], extent: Extent, levels: Floats, weight: float | None
) -> tuple[Floats, Any]:
    """The rows of the answer, and the key in `_REMARKS` for each."""
    found, rows = np.full((len(levels), 3), np.nan), np.arange(len(levels))
    roots = np.array([*(_roots(curve, piece, levels) for piece in pieces), found[:, 0]])
    slack = 1e-9 * (extent.high - extent.low)
    within = (roots >= extent.low - slack) & (roots <= extent.high + slack)
    meets = np.where(within.any(axis=0), within, np.isfinite(roots))
    count, chosen = meets.sum(axis=0), meets.argmax(axis=0)
    found[count == 1, 0] = roots[chosen, rows][count == 1]
    for index, piece in enumerate(pieces if weight is not None else []):
        if len(own := np.flatnonzero((count == 1) & (chosen == index))):
            found[own, 1:] = _ends(partial(curve, weight=weight), piece, levels[own], found[own, 0])
    cases = [count > 1, count == 0, np.isinf(found).any(axis=1), ~within.any(axis=0)]
    return found, np.select(cases, list(_REMARKS), "")


def _ends(band: Callable[[Floats], Floats], piece: Floats, levels: Floats, roots: Floats) -> Floats:
    """The first and the last point of the piece whose band holds each level. Infinite if that is the piece's end."""

    def holds(x: Floats) -> Mask:
        lower, upper = band(x)
        return np.asarray((lower <= levels) & (levels <= upper))

    ends = []
    for sign, points in (-1, piece), (1, piece[::-1]):  # each from its own end, inward
        lower, upper = band(points)
        reached = ((lower <= levels[:, None]) & (levels[:, None] <= upper)) | (sign * (points - roots[:, None]) <= 0)
        first: Indexes = reached.argmax(axis=1)
        inside = np.where(sign * (points[first] - roots) > 0, points[first], roots)
        ends.append(np.where(first == 0, sign * np.inf, _bisected(holds, inside, points[first - 1])))
    return np.column_stack(ends)
