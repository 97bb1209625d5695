"""The summary: all that squared loss needs to know about the rows, gathered in one pass.

With z = [1, x − center, y − center] for a row of weight w, the summary is Σ w z zᵀ. Shifting by a center near the
mean is what keeps the digits of columns such as timestamps.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gradfit.arrays import UNIT, Floats, Indexes
from gradfit.passes.block import Block
from gradfit.passes.stream import Stream

_SHIFTED_CELLS = 2**17


@dataclass(frozen=True)
class Moments:
    """The count, mean and spread of each column and, last, of the target. Matrix-free fits keep no more than this."""

    rows: int
    weight: float
    center: Floats
    sums: Floats  # Σ w (x − center)
    squares: Floats  # Σ w (x − center)²

    def moved(self, center: Floats) -> "Moments":
        move = self.center - center
        sums = self.sums + self.weight * move
        return Moments(self.rows, self.weight, center, sums, self.squares + move * (self.sums + sums))

    def mean_with(self, other: "Moments | None" = None) -> Floats:
        if other is None:
            return self.center + self.sums / self.weight
        return self.center + (self.sums + other.moved(self.center).sums) / (self.weight + other.weight)

    @np.errstate(all="ignore")
    def merge(self, other: "Moments") -> "Moments":
        center = self.mean_with(other)
        a, b = self.moved(center), other.moved(center)
        return Moments(a.rows + b.rows, a.weight + b.weight, center, a.sums + b.sums, a.squares + b.squares)

    @property
    def spread(self) -> Floats:
        """The population standard deviations."""
        return np.sqrt(np.maximum(self.squares / self.weight - (self.sums / self.weight) ** 2, 0.0))

    @property
    def moments(self) -> "Moments":
        return self


@dataclass(frozen=True)
class Root:
    """R with RᵀR = the products. From a QR factorization of the rows, it holds twice as many digits as they do."""

    matrix: Floats
    rounding: float  # an allowance: R is exact for columns that were changed by this share of their size
    blur: float = 0.0  # if it was taken from products: their rounding


@dataclass(frozen=True)
class Summary:
    """Entry (i, j) of `products` is within `rounding` × `sizes`[i] × `sizes`[j] of its exact value."""

    rows: int
    center: Floats
    products: Floats
    sizes: Floats
    rounding: float
    log_weights: float = 0.0  # Σ log w, for the likelihood
    root: Root | None = None

    @property
    def weight(self) -> float:
        return float(self.products[0, 0])

    @property
    def moments(self) -> Moments:
        return Moments(self.rows, self.weight, self.center, self.products[0, 1:], self.products.diagonal()[1:])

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
    moves, halves = (np.array(vectors) for vectors in zip(*(part._move(center) for part in parts), strict=True))
    products = np.vstack([moves, halves]).T @ np.vstack([halves, moves])
    for part in parts:
        products += part.products
    sizes = [part.sizes + np.sqrt(part.weight) * np.abs(move) for part, move in zip(parts, moves, strict=True)]
    roots, root = [part.root for part in parts if part.root is not None], None
    if len(roots) == len(parts):
        moved = (r.matrix + np.outer(r.matrix[:, 0], move) for r, move in zip(roots, moves, strict=True))
        root = Root(stack_roots(*moved), max(r.rounding for r in roots) + 8 * UNIT, max(r.blur for r in roots))
    return Summary(
        sum(part.rows for part in parts),
        center,
        products,
        np.hypot.reduce(sizes),
        max(part.rounding for part in parts) + 8 * UNIT,
        sum(part.log_weights for part in parts),
        root,
    )


@np.errstate(all="ignore")
def summarize(block: Block) -> Summary:
    """The summary of one block. A cell that is not finite shows as a sum that is not."""
    summary = _summarize_around(block, _near_mean(block))
    moments = summary.moments
    if not block.sparse and np.any(moments.sums**2 > 0.9 * moments.weight * moments.squares):
        summary = _summarize_around(block, moments.mean_with())  # the guess was poor, as very unequal weights make it
    return summary


def _near_mean(block: Block) -> Floats:
    """A mean of a few rows, taken so that a constant column gets exactly its own value."""
    stride = max(1, len(block) // 64)
    if block.sparse:  # a shift would fill in the zeros, so only columns without any get one
        full = np.flatnonzero(block.stored == len(block))
        center = np.zeros(block.width + 1)
        center[np.append(full, -1)] = _mean(np.column_stack([block.x[::stride][:, full].toarray(), block.y[::stride]]))
        return center
    return _mean(np.column_stack([block.x[::stride], block.y[::stride]]))


def _mean(rows: Floats) -> Floats:
    return np.asarray(rows[0] + (rows - rows[0]).mean(axis=0))


def _summarize_around(block: Block, center: Floats) -> Summary:
    if block.sparse:
        products, depth = _sparse_products(block, center)
    elif block.tiled:
        from gradfit.passes import kernels

        products, depth = kernels.products(block.x, block.y, block.weights, center)
    else:
        products, depth = _dense_products(block, center)
    log_weights = 0.0 if block.weights is None else float(np.log(block.weights).sum())
    return Summary(len(block), center, products, np.sqrt(products.diagonal()), (depth + 8) * UNIT, log_weights)


def _dense_products(block: Block, center: Floats) -> tuple[Floats, int]:
    """The products, and the most additions that any one term goes through."""
    rows = min(len(block), max(512, 4 * block.width))
    products, parts = None, 0
    for part, z in block.shifted(center, max(1, _SHIFTED_CELLS // (rows * (block.width + 2))) * rows):
        if part.weights is not None:
            z *= np.sqrt(part.weights)[:, None]
        for run in np.split(z, range(rows, len(z), rows)):
            products = run.T @ run if products is None else np.add(products, run.T @ run, out=products)
            parts += 1
    return np.asarray(products), rows + parts


def _sparse_products(block: Block, center: Floats) -> tuple[Floats, int]:
    from scipy import sparse

    rows = min(len(block), max(1024, 8 * block.width))
    products = np.zeros((block.width + 2, block.width + 2))
    for part in block.spans(rows):
        x = sparse.csr_array((part.x.data - center[part.x.indices], part.x.indices, part.x.indptr), part.x.shape)
        z = sparse.hstack([np.ones((len(part), 1)), x, part.y[:, None] - center[-1]], format="csr")
        weighted = z if part.weights is None else sparse.diags_array(part.weights) @ z
        products += (z.T @ weighted).toarray()
    return products, rows + len(block) // rows


@np.errstate(all="ignore")
def measure(block: Block) -> Moments:
    """The moments of one block, in time proportional to its entries."""
    center = _near_mean(block)
    if block.sparse:
        from gradfit.passes import kernels

        x = block.x
        sums, squares = kernels.sparse_moments(x.data, x.indices, x.indptr, block.y, block.weights, center)
    else:
        sums, squares = np.zeros((2, block.width + 1))
        for part, z in block.shifted(center):
            weights = part.weighted(z[:, 0])
            sums += weights @ z[:, 1:]
            squares += weights @ z[:, 1:] ** 2
    return Moments(len(block), block.weight, center, sums, squares)


def stack_roots(*roots: Floats) -> Floats:
    """The triangular root of rows whose parts have these roots."""
    return np.asarray(np.linalg.qr(np.vstack(roots), mode="r"))


def _root_of(block: Block, center: Floats) -> Floats:
    root = np.empty((0, block.width + 2))
    for part, z in block.shifted(center, max(2048, 4 * block.width)):
        root = stack_roots(root, z if part.weights is None else z * np.sqrt(part.weights)[:, None])
    return root


def _with_root(summary: Summary, matrix: Floats, blur: float = 0.0) -> Summary:
    allowance = 4 * UNIT * (2 + len(summary.sizes) ** 0.5 + summary.rows.bit_length())
    return replace(summary, root=Root(matrix, allowance, blur))


def rooted(summary: Summary, rows: Stream[Block]) -> Summary:
    """The summary with its root, from one more pass."""
    return _with_root(summary, rows.map(partial(_root_of, center=summary.center)).reduce(stack_roots))


def rooted_without_rows(summary: Summary) -> Summary:
    """The summary with a root, which, unless it had one, is only as exact as its products."""
    if summary.root is not None:
        return summary
    sizes = np.sqrt(summary.products.diagonal())
    units = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh(summary.products / np.outer(units, units))
    matrix = stack_roots(np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T * sizes)
    return _with_root(summary, matrix, summary.rounding + 4 * len(sizes) * UNIT)


def farthest(block: Block, center: Floats, columns: Indexes) -> Floats:
    """The largest distance from `center` in each of these columns, where the target counts as the last."""
    features = columns[columns < block.width]
    chosen = np.append(features, block.width)
    distances = [np.abs(z[:, 1:]).max(axis=0) for _, z in block.columns(features).shifted(center[chosen])]
    return np.asarray(np.max(distances, axis=0)[: len(columns)])
