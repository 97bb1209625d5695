"""Families of curves in one variable: natural cubic splines, and sines and cosines."""

from functools import lru_cache
from typing import Any

import numpy as np

from gradfit.arrays import Floats

_CACHED_CELLS = 2**16


def wave(x: Any, number: int, period: float) -> Any:
    """Counting from 0: sin(2πx ÷ period), its cosine, then the two of twice the frequency, and so on."""
    turns = x * (number // 2 + 1) / period
    values = (np.cos if number % 2 else np.sin)(2 * np.pi * (turns - np.rint(turns)))
    return np.where(np.abs(values) < 1e-15, 0.0, values)  # sin π, whose rounding would be fitted as if it were data


@lru_cache(maxsize=64)
def spline_weights(knots: tuple[float, ...]) -> Floats:
    """A row for each curve of R's `ns`, with the weights of these ramps, which are all 0 at the first knot:

    x − the first knot, below it; x − the last knot, above it; and for each stretch between two knots t, t² and t³,
    where t rises from 0 to 1 across the stretch and stays there. No ramp is large, so their sum loses no digits.
    """
    from scipy.interpolate import BSpline

    edges = np.array(knots) - knots[0]
    splines = BSpline(np.pad(edges, 3, "edge"), np.eye(len(edges) + 2)[:, 1:], 3)
    # The combinations of B-splines that have no curvature at either end, and so can go on as straight lines.
    natural = np.linalg.qr(splines(edges[[0, -1]], 2).T, "complete")[0][:, 2:]
    widths = np.diff(edges)[:, None]
    taylor = [splines(edges[:-1], power) * widths**power / factorial for power, factorial in enumerate([1, 2, 6], 1)]
    return np.asarray(np.vstack([splines(edges[[0, -1]], 1), *taylor]) @ natural).T


def natural_splines(x: Any, knots: tuple[float, ...]) -> Floats:
    """A row for each curve, with its value at each x."""
    weights, starts, widths = spline_weights(knots), np.array(knots[:-1])[:, None], np.diff(knots)[:, None]
    flat, step = np.ravel(x), _CACHED_CELLS // len(knots)
    values = np.empty((len(weights), len(flat)))
    for first in range(0, len(flat), step):
        part = flat[first : first + step]
        t = np.clip((part - starts) / widths, 0, 1)
        ramps = np.vstack([np.minimum(part - knots[0], 0), np.maximum(part - knots[-1], 0), t, t * t, t * t * t])
        values[:, first : first + step] = weights @ ramps
    return values.reshape(len(weights), *np.shape(x))
