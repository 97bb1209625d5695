"""The summary: all that squared loss needs to know about the rows, gathered in one pass.

With z = [1, x − center, y − center] for a row of weight w, the summary is Σ w z zᵀ. Shifting by a center near the
mean is what keeps the digits of columns such as timestamps.
"""

from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import UNIT, Floats
from gradfit.passes.block import Block
from gradfit.passes.extremes import widest
from gradfit.passes.moments import Moments, around_mean, lies_near_zero, near_mean, no_extremes, target_alone
from gradfit.passes.products import products_of
from gradfit.passes.roles import PARAMETERS, TARGET, TERMS
from gradfit.records import cached_property

_NEAR_MEAN = 3  # spreads: a center so near the mean costs the products a digit at most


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
    extremes: Floats | None = None  # as in `Moments`
    roundings: Floats | None = None  # closer than `rounding`, for each column. An entry has the larger of its two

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
        return Moments(self.rows, self.weight, self.center, sums, squares, self.rounding, self.extremes)

    @np.errstate(all="ignore")
    def moved(self, center: Floats) -> "Summary":
        return self._moved(center, _products_around(center, self))

    def _moved(self, center: Floats, products: Floats) -> "Summary":
        move = np.concatenate([[0.0], self.center - center])
        sizes = self.sizes + self.weight**0.5 * np.abs(move)
        root = self.root
        root = root and Root(root.matrix + np.outer(root.matrix[:, 0], move), root.rounding + 8 * UNIT, root.blur)
        rounding = self.rounding + 10 * UNIT
        roundings = None if self.roundings is None else self.roundings + 10 * UNIT
        return Summary(self.rows, center, products, sizes, rounding, self.log_weights, root, self.extremes, roundings)

    @np.errstate(all="ignore")
    def merge(self, other: "Summary") -> "Summary":
        """Around the mean of both, unless they were gathered around the very same center."""
        a, b, root = self, other, None
        if a.center is b.center:
            products = a.products + b.products
        else:
            center = a.moments.mean_with(b.moments)
            products = _products_around(center, a, b)
            a, b = a._moved(center, products), b._moved(center, products)
        if a.root and b.root:
            rounding = max(a.root.rounding, b.root.rounding) + 8 * UNIT
            root = Root(stack_roots(a.root.matrix, b.root.matrix), rounding, max(a.root.blur, b.root.blur))
        return Summary(
            a.rows + b.rows,
            a.center,
            products,
            np.hypot(a.sizes, b.sizes),
            max(a.rounding, b.rounding) + UNIT,
            a.log_weights + b.log_weights,
            root,
            widest(a.extremes, b.extremes),
            None if a.roundings is None or b.roundings is None else np.maximum(a.roundings, b.roundings) + UNIT,
        )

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


def _products_around(center: Floats, *summaries: Summary) -> Floats:
    """Added up. A move by d adds d qᵀ + q dᵀ to a summary's products, where q = Σ w (z + d/2)."""
    moves = [np.concatenate([[0.0], each.center - center]) for each in summaries]
    sums = [each.products[0] + each.weight / 2 * move for each, move in zip(summaries, moves, strict=True)]
    products: Floats = np.array(moves + sums).T.dot(np.array(sums + moves))
    for each in summaries:
        products += each.products
    return products


@np.errstate(all="ignore")
def summarize(block: Block, extremes: bool = True) -> Summary:
    """The summary of one block. A cell that is not finite shows as a sum that is not."""
    log_weights = 0.0 if block.weights is None else float(np.log(block.weights).sum())
    gather = partial(summarize_around, log_weights=log_weights, extremes=no_extremes(block) if extremes else None)
    center = near_mean(block)
    if block.unshifted and lies_near_zero(block, center, _NEAR_MEAN):
        return around_mean(block, gather, target_alone(center), 2 * _NEAR_MEAN)
    return around_mean(block, gather, center, _NEAR_MEAN)


def summarize_around(block: Block, center: Floats, log_weights: float = 0.0, extremes: Floats | None = None) -> Summary:
    center = block.without_fill(center)
    products, depth = products_of(block, center, extremes)
    sizes = np.sqrt(products.diagonal())
    rounding, roundings = (depth + 8) * UNIT, None
    if block.coded and block.weights is None:  # the constant and the dummies multiply to counts, which are exact
        counted = np.concatenate([[True], block.x.dummies() & (center[TERMS] == 0), [False]])
        roundings = np.where(counted, 0.0, rounding)
    return Summary(len(block), center, products, sizes, rounding, log_weights, None, extremes, roundings)


def stack_roots(*roots: Floats) -> Floats:
    """The triangular root of rows whose parts have these roots."""
    return np.asarray(np.linalg.qr(np.vstack(roots), mode="r"))
