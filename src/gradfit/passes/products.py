"""Σ w z zᵀ over a block, where z = [1, x − center, y − center], by the quickest way for its kind of matrix."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from gradfit.arrays import Floats, Matrix
from gradfit.passes.block import Block
from gradfit.passes.extremes import widen
from gradfit.passes.roles import TARGET, TERMS
from gradfit.passes.threads import CELLS_AT_ONCE, blas_multiplies_in_place
from gradfit.records import replace
from gradfit.sums import counts_by_code, depth_of
from gradfit.terms.matrix import SHORT_RUN, in_runs, minus

Products = tuple[Floats, int]  # and the most additions that any one term goes through
_PAIRS_AT_ONCE = 2**16
_FEW_COLUMNS = 7  # up to here, strips are quicker on any processor
_WIDEST_BY_COLUMN, _WIDEST_BY_ROW = 64, 320  # and up to here, for each layout, where BLAS multiplies them in place
_STRIP_WORK = 10**6  # the most multiplications for which it does that


def products_of(block: Block, center: Floats, extremes: Floats | None = None) -> Products:
    """The center must be `without_fill`. Any `extremes` are widened too."""
    if block.tiled("products"):
        from gradfit.passes.compiled import kernels

        return kernels.products(block.x, block.net_y, block.weights, center, extremes)
    if block.sparse and not _worth_filling_in(block):
        return (_by_code if block.coded else _terms_apart)(block, center, extremes)
    apart = block.long_rows or (block.unshifted and not center[TERMS].any())
    return (_terms_apart if apart else _of_a_copy)(block, center, extremes)


def _worth_filling_in(block: Block) -> bool:
    """Whether BLAS on the zeros too is quicker than work on the entries alone. The figures are rough nanoseconds."""
    if block.coded:
        numbers, categories = len(block.x.places), len(block.x.categories)
        on_dummies = (block.width - numbers) * (1.5 + (block.width + numbers) / 70)
        filling_in = len(block) * (2 * numbers + 4 * categories + on_dummies)
        return bool(filling_in < 3e4 + categories * (numbers + 2 + categories / 2) * (len(block) + 1500))
    cells, entries = len(block) * block.width, block.x.size
    return bool(cells * (2.5 + block.width / 70) < 1.5e5 + entries * (15 + 2 * entries / len(block)))


def _gram(z: Floats) -> Products:
    """zᵀz, in runs of rows, which keep its rounding small. One call takes them all, or NumPy would hold the GIL."""
    rows, size = z.shape
    if rows <= 4 * SHORT_RUN:
        return z.T.dot(z), rows
    widest = _WIDEST_BY_COLUMN if z.strides[0] < z.strides[1] else _WIDEST_BY_ROW
    in_strips = size <= _FEW_COLUMNS or (size <= widest and blas_multiplies_in_place())
    height = 8 * min(1 + size // 20, 3)
    run = max(4 * SHORT_RUN, 4 * size)
    if in_strips:
        run = SHORT_RUN if SHORT_RUN * height * size <= _STRIP_WORK else SHORT_RUN // 2
    if rows < 2 * run:
        return z.T @ z, rows
    whole = rows - rows % run
    runs = z[:whole].reshape(-1, run, size)
    products = _in_strips(runs, height) if in_strips else np.add.reduce(runs.mT @ runs)
    if whole < rows:
        products += z[whole:].T @ z[whole:]
    return products, run + len(runs)


def _in_strips(runs: Floats, height: int) -> Floats:
    """A few lines at a time, up to the diagonal. BLAS's symmetric product would first copy the rows."""
    size = runs.shape[2]
    products = np.empty((size, size))
    products[0, 0] = np.vecdot(runs[:, :, 0], runs[:, :, 0]).sum()  # apart, or NumPy would see a symmetric product
    for stop in range(height, size + height, height):
        lines = slice(max(stop - height, 1), stop)
        products[lines, :stop] = strip = np.add.reduce(runs.mT[:, lines] @ runs[:, :, :stop])
        products[:stop, lines] = strip.T
    return products


def _of_a_copy(block: Block, center: Floats, extremes: Floats | None) -> Products:
    rows = _rows_at_once(block)
    products: Any = None
    depth = 0
    for part, z in block.shifted(center, rows):
        widen(extremes, part.x)
        if part.weights is not None:
            z *= np.sqrt(part.weights)[:, None]
        own, own_depth = _gram(z)
        products = own if products is None else np.add(products, own, out=own)
        depth = max(depth, own_depth)
    products[0, 0] = block.weight
    return products, depth + len(block) // rows + 1


def _rows_at_once(block: Block) -> int:
    """Whole runs, with more cells than the products have, since those are added up for each."""
    size = block.width + 2
    return max(CELLS_AT_ONCE // size, 2048, 4 * size) // SHORT_RUN * SHORT_RUN


def _terms_apart(block: Block, center: Floats, extremes: Floats | None) -> Products:
    """xᵀx, from the rows where they lie if it can be, and the products with the constant and the target beside it."""
    size = block.width + 2
    rows = max(2**13, 8 * size) if block.sparse else _rows_at_once(block)
    as_it_is = block.unshifted and not center[TERMS].any()
    scratch = np.empty((0 if block.sparse or as_it_is else min(rows, len(block)), block.width))
    among_terms: Any = None
    with_ends = np.zeros((2, size))
    depth = 0
    for part in block.spans(rows):
        widen(extremes, part.x)
        x = part.x
        if not as_it_is:
            x = minus(x, center[TERMS]) if block.sparse else np.subtract(x, center[TERMS], out=scratch[: len(part)])
        ends = np.ones((2, len(part)))
        np.subtract(part.net_y, center[TARGET], out=ends[1])
        if part.weights is not None and not part.sparse:
            roots = np.sqrt(part.weights)
            x *= roots[:, None]
            ends *= roots
        weighted = part.weighted(ends) if part.sparse else ends
        with_ends[:, 1:TARGET] += in_runs(weighted, x)
        with_ends[:, :: size - 1] += in_runs(weighted, ends.T)
        own, own_depth = (_by_pairs(x, part.weights), len(part)) if part.sparse else _gram(x)
        among_terms = own if among_terms is None else np.add(among_terms, own, out=own)
        depth = max(depth, own_depth, SHORT_RUN + len(part) // SHORT_RUN)
    products = np.empty((size, size))
    np.add(among_terms, among_terms.T if block.sparse else 0.0, out=products[1:TARGET, 1:TARGET])
    products[[0, TARGET]] = with_ends
    products[:, [0, TARGET]] = with_ends.T
    return products, depth + len(block) // rows + 1


def _by_pairs(x: Matrix, weights: Floats | None) -> Floats:
    """For a CSR array, the half of xᵀWx that its transpose completes: each entry times the rest of its row."""
    width, lengths = x.shape[1], np.diff(x.indptr)
    half = np.zeros(width * width)
    weighted = x.data if weights is None else x.data * weights.repeat(lengths)
    following = np.arange(1, x.nnz + 1)
    partners = x.indptr[1:].repeat(lengths) - following
    pairs_before = np.append(0, partners.cumsum())
    edges = pairs_before.searchsorted(np.arange(0, pairs_before[-1], _PAIRS_AT_ONCE))
    for start, stop in pairwise([*edges, x.nnz]):
        these = slice(start, stop)
        counts = partners[these]
        second = np.arange(pairs_before[start], pairs_before[stop])
        second += (following[these] - pairs_before[these]).repeat(counts)
        cells = (x.indices[these] * np.int64(width)).repeat(counts) + x.indices.take(second)
        np.add.at(half, cells, weighted[these].repeat(counts) * x.data.take(second))
    half[:: width + 1] += np.bincount(x.indices, weighted * x.data, width) / 2
    return half.reshape(width, width)


def _by_code(block: Block, center: Floats, extremes: Floats | None) -> Products:
    """Those of the numbers with one another are dense. The rest are sums by code, and by pair of codes."""
    widen(extremes, block.x)
    numeric = np.concatenate([[0], block.x.places + 1, [block.width + 1]])
    among_numbers, depth = products_of(replace(block, x=block.x.numbers), center[numeric[1:] - 1])
    # The rest are each found once, and then mirrored. The spare last place is for the levels that have no column.
    half = np.zeros((block.width + 3, block.width + 3))
    places = [np.where(category.columns < 0, -1, category.columns + 1) for category in block.x.categories]
    with_earlier: dict[tuple[int, int], Any] = defaultdict(float)
    counting = block.weights is None and all(category.values is None for category in block.x.categories)
    for part in block.spans(block.x.run):
        x = minus(part.x, center[TERMS])
        lines = [part.weights, *map(part.weighted, [*x.numbers.T, part.net_y - center[TARGET]])]
        fullest = []  # the most rows of any level, for each category
        for i, category in enumerate(x.categories):
            size = len(category.columns)
            sums = np.array([category.sums(line) for line in lines])
            squares = sums[0] if category.values is None else category.sums(category.times(part.weights))
            half[numeric[:, None], places[i]] += sums
            half[places[i], places[i]] += squares / 2
            fullest.append(int((sums[0] if counting else counts_by_code(category.codes, size)).max()))
            depth = max(depth, min(fullest[i], depth_of(len(part), size)))
            for j, earlier in enumerate(x.categories[:i]):
                pairs = category.sums_by(earlier.codes, len(earlier.columns), earlier.times(part.weights))
                with_earlier[j, i] += pairs
                if not counting:  # counts are exact
                    depth = max(depth, min(fullest[i], fullest[j], depth_of(len(part), pairs.size)))
    for (j, i), total in with_earlier.items():
        half[places[j][:, None], places[i]] = total
    products = half[:-1, :-1] + half[:-1, :-1].T
    products[numeric[:, None], numeric] = among_numbers
    return products, depth + len(block) // block.x.run + 1
