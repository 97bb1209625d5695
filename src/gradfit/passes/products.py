"""Σ w z zᵀ over a block, where z = [1, x − center, y − center], by the quickest way for its kind of matrix."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.passes.block import Block
from gradfit.passes.extremes import widen
from gradfit.passes.roles import TARGET, TERMS
from gradfit.records import replace
from gradfit.terms.matrix import SHORT_RUN, Category, minus, sums_by_code

Products = tuple[Floats, int]  # and the most additions that any one term goes through
_SHIFTED_CELLS = 2**16
_TURNS = 32  # a power of two
_FEW_LEVELS = 64
_FEW_COLUMNS = 7  # up to here, a dot product for each pair of columns is quicker than a matrix product
_GENERAL_PRODUCT = 14  # up to here BLAS's general product is quicker than its symmetric one; a row apart calls for it


def products_of(block: Block, center: Floats, extremes: Floats | None = None) -> Products:
    """The center must be `without_fill`. Any `extremes` are widened too."""
    if block.tiled("products"):
        from gradfit.passes.compiled import kernels

        return kernels.products(block.x, block.net_y, block.weights, center, extremes)
    widen(extremes, block.x)
    if block.sparse and not _worth_filling_in(block):
        return (_by_code if block.coded else _in_place)(block, center)
    return (_in_place if block.unshifted and not center[TERMS].any() else _of_a_copy)(block, center)


def _worth_filling_in(block: Block) -> bool:
    """Whether BLAS on the zeros too is quicker than work on the entries alone. The figures are rough nanoseconds."""
    if block.coded:
        numbers, categories = len(block.x.places), len(block.x.categories)
        on_dummies = (block.width - numbers) * (1.5 + (block.width + numbers) / 70)
        filling_in = len(block) * (2 * numbers + 4 * categories + on_dummies)
        return bool(filling_in < 3e4 + categories * (numbers + 2 + categories / 2) * (len(block) + 1500))
    cells, entries = len(block) * block.width, block.x.size
    return bool(cells * (2.5 + block.width / 70) < 1.5e5 + entries * (15 + 2 * entries / len(block)))


def _gram(z: Floats, rows: int) -> Floats:
    """zᵀz, in runs of so many rows. One call takes them all: NumPy holds the GIL through a small product."""
    if len(z) <= rows:
        return np.asarray(z.T @ z)
    whole = len(z) - len(z) % rows
    runs = z[:whole].reshape(-1, rows, z.shape[1]).swapaxes(1, 2)
    if z.shape[1] <= _FEW_COLUMNS:
        each = np.vecdot(runs[:, None], runs[:, :, None])
    elif z.shape[1] <= _GENERAL_PRODUCT:
        each = np.concatenate([np.vecdot(runs[:, :1], runs)[:, None], runs[:, 1:] @ runs.swapaxes(1, 2)], axis=1)
    else:
        each = runs @ runs.swapaxes(1, 2)
    return np.asarray(np.add.reduce(each) + _gram(z[whole:], rows))


def _of_a_copy(block: Block, center: Floats) -> Products:
    # Short runs tighten the bound, which may spare a pass. On few rows, or wide ones, they would cost time.
    rows = SHORT_RUN if block.width < 16 and len(block) > 8192 else max(1024, 4 * block.width)
    at_once = max(1, _SHIFTED_CELLS // (rows * (block.width + 2))) * rows
    products: Any = 0.0
    for part, z in block.shifted(center, at_once):
        if part.weights is not None:
            z *= np.sqrt(part.weights)[:, None]
        products += _gram(z, rows)
    products[0, 0] = block.weight
    return products, min(rows, len(block)) + min(at_once, len(block)) // rows + len(block) // at_once + 1


def _in_place(block: Block, center: Floats) -> Products:
    """xᵀx from the rows where they lie, and the products with the constant and the target apart from it."""
    size = block.width + 2
    rows = max(2**13, 8 * size) if block.sparse else max(min(4096, 2 * _SHIFTED_CELLS // size), 1024, 4 * size)
    among_terms: Any = None
    with_ends = np.zeros((2, size))
    for part in block.spans(rows):
        x = minus(part.x, center[TERMS]) if part.sparse else part.x
        ends = np.array([np.ones(len(part)), part.net_y - center[TARGET]])
        for line, weighted in zip(with_ends, part.weighted(ends), strict=True):
            line[1:TARGET] += weighted @ x
            line[:: size - 1] += ends @ weighted
        own = _by_pairs(x, part.weights) if part.sparse else _gram(x, 1024 if size < 32 else rows)
        among_terms = own if among_terms is None else np.add(among_terms, own, out=own)
    products = np.empty((size, size))
    np.add(among_terms, among_terms.T if block.sparse else 0.0, out=products[1:TARGET, 1:TARGET])
    products[[0, TARGET]] = with_ends
    products[:, [0, TARGET]] = with_ends.T
    return products, min(rows, len(block)) + len(block) // rows + 1


def _by_pairs(x: Matrix, weights: Floats | None) -> Floats:
    """For a CSR array, the half of xᵀWx that its transpose completes: each entry times the rest of its row."""
    width, lengths = x.shape[1], np.diff(x.indptr)
    half = np.zeros(width * width)
    weighted = x.data if weights is None else x.data * weights.repeat(lengths)
    following = np.arange(1, x.nnz + 1)
    partners = x.indptr[1:].repeat(lengths) - following
    pairs_before = np.append(0, partners.cumsum())
    edges = pairs_before.searchsorted(np.arange(0, pairs_before[-1], _SHIFTED_CELLS))
    for start, stop in pairwise([*edges, x.nnz]):
        these = slice(start, stop)
        counts = partners[these]
        second = np.arange(pairs_before[start], pairs_before[stop])
        second += (following[these] - pairs_before[these]).repeat(counts)
        cells = (x.indices[these] * np.int64(width)).repeat(counts) + x.indices.take(second)
        np.add.at(half, cells, weighted[these].repeat(counts) * x.data.take(second))
    half[:: width + 1] += np.bincount(x.indices, weighted * x.data, width) / 2
    return half.reshape(width, width)


def _by_code(block: Block, center: Floats) -> Products:
    """Those of the numbers with one another are dense. The rest are sums by code, and by pair of codes."""
    numeric = np.concatenate([[0], block.x.places + 1, [block.width + 1]])
    among_numbers, depth = products_of(replace(block, x=block.x.numbers), center[numeric[1:] - 1])
    # The rest are each found once, and then mirrored. The spare last place is for the levels that have no column.
    half = np.zeros((block.width + 3, block.width + 3))
    places = [np.where(category.columns < 0, -1, category.columns + 1) for category in block.x.categories]
    with_earlier: dict[tuple[int, int], Any] = defaultdict(float)
    longest = 0
    turns = np.arange(min(len(block), block.x.run)) & _TURNS - 1
    for part in block.spans(block.x.run):
        x = minus(part.x, center[TERMS])
        lines = [part.weights, *map(part.weighted, [*x.numbers.T, part.net_y - center[TARGET]])]
        for i, category in enumerate(x.categories):
            sums = _in_turns(category, lines, turns)
            longest = max(longest, sums[0].max())
            sums = sums.sum(axis=2)
            squares = sums[0] if category.values is None else category.sums(category.times(part.weights))
            half[numeric[:, None], places[i]] += sums
            half[places[i], places[i]] += squares / 2
            for j, earlier in enumerate(x.categories[:i]):
                with_earlier[j, i] += category.sums_by(earlier.codes, len(earlier.columns), earlier.times(part.weights))
    for (j, i), total in with_earlier.items():
        half[places[j][:, None], places[i]] = total
    products = half[:-1, :-1] + half[:-1, :-1].T
    products[numeric[:, None], numeric] = among_numbers
    if block.weights is not None or any(category.values is not None for category in block.x.categories):
        longest = block.depths.max()  # the sums by pair are then no exact counts, and they take no turns
    return products, max(depth, int(longest) + _TURNS + len(block) // block.x.run + 1)


def _in_turns(category: Category, lines: list[Floats | None], turns: Indexes) -> Any:
    """Sums by line, level and turn. Where levels are few, rows take turns among several sums, so that none is long."""
    size, cells = len(category.columns), category.codes
    count = _TURNS if size < _FEW_LEVELS else 1
    if count > 1:
        cells = cells * count + turns[: len(cells)]
    sums = [sums_by_code(cells, category.times(line), size * count) for line in lines]
    return np.reshape(sums, (-1, size, count))
