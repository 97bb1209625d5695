"""The summary: all that squared loss needs to know about the rows, gathered in one pass.

With z = [1, x − center, y − center] for a row of weight w, the summary is Σ w z zᵀ. Shifting by a center near the
mean is what keeps the digits of columns such as timestamps.
"""

import math
from collections import defaultdict
from functools import partial, reduce
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats, Indexes
from gradfit.passes.block import CODED_ROWS, Block
from gradfit.passes.moments import Moments, around_mean, near_mean
from gradfit.passes.roles import PARAMETERS, TARGET, TERMS
from gradfit.records import cached_property, replace
from gradfit.terms.matrix import minus

_SHIFTED_CELLS = 2**16
_NARROW = 32  # up to here BLAS's general product is faster than its symmetric one; leaving out a row calls for it


class Root(Struct, frozen=True):
    """R with RᵀR = the products. From a QR factorization of the rows, it holds twice as many digits as they do."""

    matrix: Floats
    rounding: float  # an allowance: R is exact for columns that were changed by this share of their size
    blur: float = 0.0  # if it was taken from products: their rounding


class Summary(Struct, frozen=True, dict=True):
    """Entry (i, j) of `products` is within `rounding` × `sizes`[i] × `sizes`[j] of its exact value."""

    rows: int
    center: Floats
    products: Floats
    sizes: Floats
    rounding: float
    log_weights: float = 0.0  # Σ log w, for the likelihood
    root: Root | None = None

    @classmethod
    def of_no_rows(cls, center: Floats) -> "Summary":
        size = len(center) + 1
        return cls(0, center, np.zeros((size, size)), np.zeros(size), 0.0)

    @property
    def weight(self) -> float:
        return float(self.products[0, 0])

    @property
    def gram(self) -> Floats:
        """The products of the constant and the terms with one another."""
        return self.products[PARAMETERS, PARAMETERS]

    @property
    def cross(self) -> Floats:
        """Their products with the target."""
        return self.products[TARGET, PARAMETERS]

    @cached_property
    def moments(self) -> Moments:
        sums, squares = self.products[0, 1:], self.products.diagonal()[1:]
        return Moments(self.rows, self.weight, self.center, sums, squares, self.rounding)

    def _move(self, center: Floats) -> tuple[Floats, Floats]:
        """Vectors d and q for which a move to `center` adds d qᵀ + q dᵀ to the products."""
        move = np.concatenate([[0.0], self.center - center])
        return move, self.products[0] + self.weight / 2 * move

    @np.errstate(all="ignore")
    def moved(self, center: Floats) -> "Summary":
        return _combined([self], center)

    @np.errstate(all="ignore")
    def merge(self, other: "Summary") -> "Summary":
        return _combined([self, other], self.moments.mean_with(other.moments))

    def columns(self, terms: Indexes, target: int = TARGET) -> "Summary":
        """With these columns as the terms, and that one as the target."""
        chosen = np.append(terms, target % len(self.center))
        places = np.append(0, chosen + 1)
        products = self.products[np.ix_(places, places)]
        return Summary(self.rows, self.center[chosen], products, self.sizes[places], self.rounding, self.log_weights)

    def mapped(self, matrix: Floats, center: Floats) -> "Summary":
        """The summary of other columns, [1, x′ − center] = z @ matrix."""
        added, root = 2 * UNIT * int(np.count_nonzero(matrix, axis=0).max()), self.root
        return Summary(
            self.rows,
            center,
            matrix.T @ self.products @ matrix,
            self.sizes @ np.abs(matrix),
            self.rounding + added,
            self.log_weights,
            root and Root(root.matrix @ matrix, root.rounding + added, root.blur),
        )


def _combined(parts: list[Summary], center: Floats) -> Summary:
    moves, halves = zip(*(part._move(center) for part in parts), strict=True)
    products = np.array(moves + halves).T.dot(np.array(halves + moves))
    for part in parts:
        products += part.products
    sizes = [part.sizes + part.weight**0.5 * np.abs(move) for part, move in zip(parts, moves, strict=True)]
    roots, root = [part.root for part in parts if part.root is not None], None
    if len(roots) == len(parts):
        moved = (r.matrix + np.outer(r.matrix[:, 0], move) for r, move in zip(roots, moves, strict=True))
        root = Root(stack_roots(*moved), max(r.rounding for r in roots) + 8 * UNIT, max(r.blur for r in roots))
    return Summary(
        sum(part.rows for part in parts),
        center,
        products,
        reduce(np.hypot, sizes),
        max(part.rounding for part in parts) + 8 * UNIT,
        sum(part.log_weights for part in parts),
        root,
    )


@np.errstate(all="ignore")
def summarize(block: Block) -> Summary:
    """The summary of one block. A cell that is not finite shows as a sum that is not."""
    log_weights = 0.0 if block.weights is None else float(np.log(block.weights).sum())
    return around_mean(block, partial(summarize_around, log_weights=log_weights), near_mean(block), 3)


def summarize_around(block: Block, center: Floats, log_weights: float = 0.0) -> Summary:
    center = block.without_fill(center)
    if block.sparse and not _worth_filling_in(block):
        products, depth = (_coded_products if block.coded else _sparse_products)(block, center)
    elif block.tiled("products"):
        from gradfit.passes.compiled import kernels

        products, depth = kernels.products(block.x, block.net_y, block.weights, center)
    else:
        products, depth = _dense_products(block, center)
    return Summary(len(block), center, products, np.sqrt(products.diagonal()), (depth + 8) * UNIT, log_weights)


def _dense_products(block: Block, center: Floats) -> tuple[Floats, int]:
    """The products, and the most additions that any one term goes through."""
    size, rows = block.width + 2, min(len(block), max(1024, 4 * block.width))
    products, parts = None, 0
    for part, z in block.shifted(center, max(1, _SHIFTED_CELLS // (rows * size)) * rows):
        if part.weights is not None:
            z *= np.sqrt(part.weights)[:, None]
        whole = len(z) - len(z) % rows
        # One call multiplies many runs, so that threads do not queue for the interpreter between them.
        for runs in (z[:whole].reshape(-1, rows, size), z[None, whole:]):
            if runs.size:
                each = runs.swapaxes(1, 2)[:, size <= _NARROW :] @ runs
                product = each[0] if len(each) == 1 else each.sum(axis=0)
                products, parts = (
                    product if products is None else np.add(products, product, out=products),
                    parts + len(each),
                )
    assert products is not None
    if size <= _NARROW:
        products = np.concatenate([products[:1], products])
        products[0, 0], products[0, 1:] = block.weight, products[1:, 0]
    return products, rows + parts


def _worth_filling_in(block: Block) -> bool:
    """Whether BLAS on the zeros too is quicker than work on the entries alone. The figures are rough nanoseconds."""
    cells, entries = len(block) * block.width, block.x.size
    on_entries = 3e5 + entries * (30 + 6 * entries / len(block))
    return bool(not block.coded and cells * (2 + block.width / 70) < on_entries)


def _coded_products(block: Block, center: Floats) -> tuple[Floats, int]:
    """Those of the numbers with one another are dense. The rest are sums by code, and by pair of codes."""
    numeric = np.concatenate([[0], block.x.places + 1, [block.width + 1]])
    numbers = replace(block, x=block.x.numbers)
    among_numbers, depth = _dense_products(numbers, center[numeric[1:] - 1])
    # Each product with a category is found once, and then mirrored. The spare last place is for the baselines.
    half = np.zeros((block.width + 3, block.width + 3))
    places = [np.where(category.columns < 0, -1, category.columns + 1) for category in block.x.categories]
    rows = max(CODED_ROWS, math.prod(sorted(map(len, places))[-2:]) // 4)
    sums: dict[tuple[int, int], Any] = defaultdict(float)
    for part in block.spans(rows):
        x = minus(part.x, center[TERMS])
        lines = [part.weights, *map(part.weighted, [*x.numbers.T, part.net_y - center[TARGET]])]
        for i, category in enumerate(x.categories):
            found = list(map(category.sums, lines))
            squares = found[0] if category.values is None else category.sums(category.times(part.weights))
            sums[i, -1] += np.array([*found, squares])
            for j, earlier in enumerate(x.categories[:i]):
                sums[i, j] += category.sums_by(earlier.codes, len(earlier.columns), earlier.times(part.weights))
    for (i, j), total in sums.items():
        if j < 0:
            half[numeric[:, None], places[i]] = total[:-1]
            half[places[i], places[i]] = total[-1] / 2
        else:
            half[places[j][:, None], places[i]] = total
    products = half[:-1, :-1] + half[:-1, :-1].T
    products[numeric[:, None], numeric] = among_numbers
    return products, max(depth, min(rows, len(block)) + len(block) // rows)


def _sparse_products(block: Block, center: Floats) -> tuple[Floats, int]:
    products, rows = np.zeros((block.width + 2, block.width + 2)), max(4096, 8 * block.width)
    for part, x in block.centered(center[TERMS], rows):
        ends = np.array([np.ones(len(part)), part.net_y - center[TARGET]])
        weighted = x if part.weights is None else x.multiply(part.weights[:, None])
        products[1:-1, 1:-1] += (x.T @ weighted).toarray()
        products[[0, -1], 1:-1] += part.weighted(ends) @ x
        products[np.ix_([0, -1], [0, -1])] += part.weighted(ends) @ ends.T
    products[:, [0, -1]] = products[[0, -1]].T
    return products, min(rows, len(block)) + len(block) // rows


def stack_roots(*roots: Floats) -> Floats:
    """The triangular root of rows whose parts have these roots."""
    return np.asarray(np.linalg.qr(np.vstack(roots), mode="r"))
