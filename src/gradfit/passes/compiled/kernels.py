"""The inner loops of the passes, compiled. Each has its meaning stated where it is called."""

from typing import Any

import numpy as np

from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.passes import double
from gradfit.passes.compiled.compiler import kernel, prefetch, share, turn_square
from gradfit.passes.compiled.losses import curvature, derivative
from gradfit.passes.double import add, times

share(double.two_sum, double.halves, double.two_product, add, times)

_TILE = 144  # rows that are turned on their side together; a power of two would collide in the cache
_LANES = 64


@kernel(reorder=False)
def _aligned(lines: int, length: int) -> Floats:
    """Zeros that start on a cache line."""
    memory = np.zeros(lines * length + 8)
    skip = -np.int64(memory.ctypes.data) % 64 // 8
    return memory[skip : skip + lines * length].reshape(lines, length)


@kernel(reorder=False)
def _load(tile: Floats, x: Matrix, start: int, count: int, center: Floats) -> None:
    """tile[1 + j, i] = x[start + i, j] − center[j]"""
    width, turned = x.shape[1], 0
    if x.strides[1] == x.itemsize and count % 4 == 0:
        turned = width - width % 4
        for i in range(0, count, 4):
            for j in range(0, turned, 4):
                turn_square(tile, 1 + j, i, x, start + i, j, center)
    for j in range(turned, width):
        shift = center[j]
        for i in range(count):
            tile[1 + j, i] = x[np.uint64(start + i), j] - shift


@kernel(reorder=False)
def _fetch(x: Matrix, start: int, share: int) -> None:
    """Start fetching the tile at `start`: the share of it that one of its columns makes up."""
    by_row = x.strides[0] > x.strides[1]
    first = start * x.strides[0] + share * (_TILE * x.itemsize if by_row else x.strides[1])
    for offset in range(0, _TILE * x.itemsize, 64):
        prefetch(x, first + offset)


@kernel(reorder=True)
def _multiply(products: Floats, tile: Floats, size: int, x: Matrix, following: int) -> None:
    """Add tile @ tileᵀ to the upper triangle, twelve sums at a time, while the following tile comes from memory."""
    fetched = 0
    for j in range(0, size, 3):
        a0, a1, a2 = tile[j], tile[j + 1], tile[j + 2]
        for k in range(j, size, 4):
            if fetched < x.shape[1]:
                _fetch(x, following, fetched)
                fetched += 1
            b0, b1, b2, b3 = tile[k], tile[k + 1], tile[k + 2], tile[k + 3]
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = s20 = s21 = s22 = s23 = 0.0
            for i in range(_TILE):
                u, v, w = a0[i], a1[i], a2[i]
                s00, s10, s20 = s00 + u * b0[i], s10 + v * b0[i], s20 + w * b0[i]
                s01, s11, s21 = s01 + u * b1[i], s11 + v * b1[i], s21 + w * b1[i]
                s02, s12, s22 = s02 + u * b2[i], s12 + v * b2[i], s22 + w * b2[i]
                s03, s13, s23 = s03 + u * b3[i], s13 + v * b3[i], s23 + w * b3[i]
            sums = ((s00, s01, s02, s03), (s10, s11, s12, s13), (s20, s21, s22, s23))
            for row in range(3):
                for column in range(4):
                    products[j + row, k + column] += sums[row][column]


@kernel(reorder=False)
def _widen(extremes: Floats, tile: Floats, x: Matrix, start: int, count: int, center: Floats) -> None:
    """Few tiles hold a new extreme, and a test for one is quicker than a search."""
    for j in range(x.shape[1]):
        low, high = extremes[0, j] - center[j], extremes[1, j] - center[j]
        signs = np.int64(0)  # of the distances to both ends, as the sign of one integer
        for i in range(_TILE):
            signs |= np.float64(tile[1 + j, i] - low).view(np.int64) | np.float64(high - tile[1 + j, i]).view(np.int64)
        if signs < 0 or np.isnan(low):
            for i in range(start, start + count):
                extremes[0, j], extremes[1, j] = np.fmin(extremes[0, j], x[i, j]), np.fmax(extremes[1, j], x[i, j])


@kernel(reorder=False)
def products(
    x: Matrix, y: Floats, weights: Floats | None, center: Floats, extremes: Floats | None
) -> tuple[Floats, int]:
    rows, size = x.shape[0], x.shape[1] + 2
    tile = _aligned(size + 3, _TILE)
    total, recent = np.zeros((size + 3, size + 3)), np.zeros((size + 3, size + 3))
    for start in range(0, rows, _TILE):
        count = min(_TILE, rows - start)
        if count < _TILE:
            tile[:] = 0.0
        _load(tile, x, start, count, center)
        if extremes is not None:
            _widen(extremes, tile, x, start, count, center)
        targets = y[start : start + count]
        for i in range(count):
            tile[0, i] = 1.0 if weights is None else np.sqrt(weights[start + i])
            tile[size - 1, i] = targets[i] - center[-1]
        if weights is not None:
            for j in range(1, size):
                for i in range(_TILE):
                    tile[j, i] *= tile[0, i]
        _multiply(recent, tile, size, x, start + _TILE)
        if start // _TILE % 32 == 31 or start + count == rows:  # two levels of sums keep the rounding small
            total += recent
            recent[:] = 0.0
    for j in range(size):
        total[j, :j] = total[:j, j]
    return total[:size, :size].copy(), _TILE + 33 + rows // (32 * _TILE)


@kernel(reorder=True)
def _tile_dot(tile: Floats, line: int, values: Floats) -> float:
    total = 0.0
    for i in range(_TILE):
        total += tile[line, i] * values[i]
    return total


@kernel(reorder=False)
def dense_gradient(
    x: Matrix, shift: Floats, residuals: Floats, weights: Floats | None, slopes: Floats, loss: Any, gradient: Floats
) -> int:
    """Add (x − shift) · slopes to the residuals and, if there is a loss, their gradient to `gradient`."""
    size = len(gradient)
    tile, derivatives = _aligned(size, _TILE), np.zeros(_TILE)
    tile[0] = 1.0
    for start in range(0, len(residuals), _TILE):
        count = min(_TILE, len(residuals) - start)
        _load(tile, x, start, count, shift)
        r = residuals[start : start + count]
        for j in range(1, size):
            if loss is None or j % 2:
                _fetch(x, start + _TILE, j - 1 if loss is None else j // 2)
            slope = slopes[j - 1]
            for i in range(count):
                r[i] += slope * tile[j, i]
        if loss is not None:
            for i in range(count):
                derivatives[i] = derivative(loss, r[i]) * (1.0 if weights is None else weights[start + i])
            derivatives[count:] = 0.0
            for j in range(size):
                if j % 2:
                    _fetch(x, start + _TILE, size // 2 + j // 2)
                gradient[j] += _tile_dot(tile, j, derivatives)
    return _TILE + len(residuals) // _TILE + 1


@kernel(reorder=False)
def sparse_gradient(
    data: Any,
    indices: Any,
    starts: Any,
    shift: Floats | None,
    residuals: Floats,
    weights: Floats | None,
    slopes: Floats,
    loss: Any,
    gradient: Floats,
) -> None:
    """As `dense_gradient`, but for the intercept's entry."""
    sums = gradient[1:]
    for i in range(len(residuals)):
        entries = range(np.uint64(starts[i]), np.uint64(starts[i + 1]))  # unsigned, so no test for negative indexes
        residual = residuals[i]
        for entry in entries:
            j = np.uint64(indices[entry])
            residual += (data[entry] if shift is None else data[entry] - shift[j]) * slopes[j]
        residuals[i] = residual
        if loss is not None:
            weighted = derivative(loss, residual) * (1.0 if weights is None else weights[i])
            for entry in entries:
                j = np.uint64(indices[entry])
                sums[j] += (data[entry] if shift is None else data[entry] - shift[j]) * weighted


@kernel(reorder=False)
def _precise_slope(loss: Any, high: float, low: float, weight: float) -> double.Pair:
    return times(derivative(loss, high), curvature(loss, high) * low, weight)


@kernel(reorder=False)
def dense_precise(
    x: Matrix, y: Floats, weights: Floats, high: Floats, low: Floats, loss: Any
) -> tuple[tuple[Floats, Floats], Floats]:
    """Each of the lanes sums its own rows, so that the processor can take several at once."""
    rows, size = len(y), len(high)
    tile, origin, residuals = np.ones((size, _LANES)), np.zeros(size), np.empty(rows)
    sums_high, sums_low = np.zeros((size, _LANES)), np.zeros((size, _LANES))
    r_high, r_low = np.zeros(_LANES), np.zeros(_LANES)
    for start in range(0, rows, _LANES):
        count = min(_LANES, rows - start)
        _load(tile, x, start, count, origin)
        for i in range(count):
            r_high[i], r_low[i] = -y[start + i], 0.0
        for j in range(size):
            line, theta_high, theta_low = tile[j], high[j], low[j]
            for i in range(count):
                product, error = times(theta_high, theta_low, line[i])
                r_high[i], r_low[i] = add(r_high[i], r_low[i], product, error)
        for i in range(count):
            residuals[start + i] = r_high[i]
            r_high[i], r_low[i] = _precise_slope(loss, r_high[i], r_low[i], weights[start + i])
        for j in range(size):
            line, line_high, line_low = tile[j], sums_high[j], sums_low[j]
            for i in range(count):
                product, error = times(r_high[i], r_low[i], line[i])
                line_high[i], line_low[i] = add(line_high[i], line_low[i], product, error)
    return (sums_high.T, sums_low.T), residuals


@kernel(reorder=False)
def sparse_precise(
    data: Any, indices: Any, starts: Any, y: Floats, weights: Floats, high: Floats, low: Floats, loss: Any
) -> tuple[tuple[Floats, Floats], Floats]:
    sums_high, sums_low, residuals = np.zeros((1, len(high))), np.zeros((1, len(high))), np.empty(len(y))
    for i in range(len(y)):
        r_high, r_low = add(high[0], low[0], -y[i], 0.0)
        for entry in range(starts[i], starts[i + 1]):
            product, error = times(high[1 + indices[entry]], low[1 + indices[entry]], np.float64(data[entry]))
            r_high, r_low = add(r_high, r_low, product, error)
        residuals[i] = r_high
        r_high, r_low = _precise_slope(loss, r_high, r_low, weights[i])
        sums_high[0, 0], sums_low[0, 0] = add(sums_high[0, 0], sums_low[0, 0], r_high, r_low)
        for entry in range(starts[i], starts[i + 1]):
            j = 1 + indices[entry]
            product, error = times(r_high, r_low, np.float64(data[entry]))
            sums_high[0, j], sums_low[0, j] = add(sums_high[0, j], sums_low[0, j], product, error)
    return (sums_high, sums_low), residuals


@kernel(reorder=False)
def add_by_place(sums: Floats, places: Indexes, x: Matrix, center: Floats, slopes: Floats) -> None:
    """sums[places[i]] += slopes[i] × [1, x[i] − center]"""
    for i in range(len(slopes)):
        total, slope = sums[places[i]], slopes[i]
        total[0] += slope
        for j in range(x.shape[1]):
            total[1 + j] += slope * (x[i, j] - center[j])
