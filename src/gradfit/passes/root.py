"""The QR pass, which gives a summary its root where cross-products lose too many digits."""

from functools import partial

import numpy as np

from gradfit.arrays import UNIT, Floats
from gradfit.passes.block import Block
from gradfit.passes.stream import Stream
from gradfit.passes.summary import Root, Summary, stack_roots
from gradfit.records import replace


def _rows_at_once(width: int) -> int:
    return max(2048, 4 * width)


def _root_of(block: Block, center: Floats) -> Floats:
    root = np.empty((0, block.width + 2))
    for part, z in block.shifted(center, _rows_at_once(block.width)):
        root = stack_roots(root, z if part.weights is None else z * np.sqrt(part.weights)[:, None])
    return root


def _with_root(summary: Summary, matrix: Floats, blur: float = 0.0) -> Summary:
    # Where values repeat, the rounding errors of a long sum all fall the same way.
    size = len(summary.sizes)
    allowance = UNIT * (min(summary.rows, _rows_at_once(size)) + 4 * (2 + size**0.5 + summary.rows.bit_length()))
    return replace(summary, root=Root(matrix, allowance, blur))


def rooted(summary: Summary, rows: Stream[Block]) -> Summary:
    """The summary with its root, from one more pass."""
    return _with_root(summary, rows.map(partial(_root_of, center=summary.center)).reduce(stack_roots))


def square_root(products: Floats) -> Floats:
    """A matrix R with RᵀR = `products`, which may be singular and have columns of very unequal size."""
    sizes = np.sqrt(np.maximum(products.diagonal(), 0.0))
    units = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh(products / np.outer(units, units))
    return np.asarray(np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T * sizes)


def rooted_without_rows(summary: Summary) -> Summary:
    """The summary with a root, which, unless it had one, is only as exact as its products."""
    if summary.root is not None:
        return summary
    blur = summary.rounding + 4 * len(summary.sizes) * UNIT
    return _with_root(summary, stack_roots(square_root(summary.products)), blur)
