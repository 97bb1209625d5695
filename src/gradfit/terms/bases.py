"""Families of curves in one variable: natural cubic splines, and sines and cosines."""

from functools import lru_cache
from typing import Any

import numpy as np

from gradfit.arrays import Floats

_CACHED_CELLS = 2**15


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
        ramps = np.empty((weights.shape[1], len(part)))
        t, square, cube = np.split(ramps[2:], 3)
        np.minimum(part - knots[0], 0, out=ramps[0])
        np.maximum(part - knots[-1], 0, out=ramps[1])
        np.subtract(part, starts, out=t)
        t *= 1 / widths
        np.multiply(t.clip(0, 1, out=t), t, out=square)
        np.multiply(square, t, out=cube)
        np.matmul(weights, ramps, out=values[:, first : first + step])
    return values.reshape(len(weights), *np.shape(x))
