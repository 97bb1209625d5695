"""A summary's root, for where cross-products lose too many digits. As a rule it takes a QR pass over the rows."""

from functools import partial

import numpy as np

from gradfit.arrays import UNIT, Floats
from gradfit.passes.block import Block
from gradfit.passes.roles import PARAMETERS, TARGET
from gradfit.passes.several import along_lines
from gradfit.passes.stream import Stream
from gradfit.passes.summary import Root, Summary, stack_roots
from gradfit.records import replace

_FLAT = 1e-10  # an eigenvalue of the products, when each column has length 1
_MANY_DUMMIES = 64


def _rows_at_once(width: int) -> int:
    return max(2048, 4 * width)


def _root_of(block: Block, center: Floats) -> Floats:
    return _root_by_level(block, center) if block.coded and block.width > _MANY_DUMMIES else _dense_root(block, center)


def _root_by_level(block: Block, center: Floats) -> Floats:
    """In the order of the largest category, a run of rows has entries in few columns, and so has a small root."""
    largest = max(block.x.categories, key=lambda category: len(category.columns))
    shift = block.without_fill(center)
    roots: list[Floats] = []
    for part in block.take(np.argsort(largest.codes, kind="stable")).spans(_rows_at_once(0)):
        used = np.flatnonzero(part.depths)
        small = _dense_root(part.columns(used), shift[np.append(used, TARGET)])
        roots.append(np.zeros((len(small), block.width + 2)))
        roots[-1][:, np.r_[0, 1 + used, TARGET]] = small
        if sum(map(len, roots)) > _rows_at_once(block.width):
            roots = [stack_roots(*roots)]
    root = np.vstack(roots)
    return stack_roots(root + np.outer(root[:, 0], np.append(0.0, shift - center)))


def _dense_root(block: Block, center: Floats) -> Floats:
    root = np.empty((0, block.width + 2))
    for part, z in block.shifted(center, _rows_at_once(block.width)):
        root = stack_roots(root, z if part.weights is None else z * np.sqrt(part.weights)[:, None])
    return root


def _allowance(summary: Summary) -> float:
    # Where values repeat, the rounding errors of a long sum all fall the same way.
    size = len(summary.sizes)
    return float(UNIT * (min(summary.rows, _rows_at_once(size)) + 4 * (2 + size**0.5 + summary.rows.bit_length())))


def _from_products(summary: Summary, matrix: Floats) -> Summary:
    blur = summary.rounding + 4 * len(summary.sizes) * UNIT
    return replace(summary, root=Root(stack_roots(matrix), _allowance(summary), blur))


def rooted(summary: Summary, rows: Stream[Block]) -> Summary:
    """The summary with its root, from one more pass."""
    matrix = rows.map(partial(_root_of, center=summary.center)).reduce(stack_roots)
    return replace(summary, root=Root(matrix, _allowance(summary)))


def square_root(products: Floats) -> Floats:
    """A matrix R with RᵀR = `products`, which may be singular and have columns of very unequal size."""
    sizes = np.sqrt(np.maximum(products.diagonal(), 0.0))
    units = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh(products / np.outer(units, units))
    return np.asarray(np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T * sizes)


def rooted_without_rows(summary: Summary) -> Summary:
    """The summary with a root, which, unless it had one, is only as exact as its products."""
    return summary if summary.root is not None else _from_products(summary, square_root(summary.products))


def rooted_by_relations(summary: Summary, rows: Stream[Block]) -> Summary | None:
    """A root without the QR pass, for columns that are exactly collinear, as a dummy for every level is.

    The products show the directions that may be flat, and a cheap pass checks them. None if they are not quite flat.
    """
    products, sizes = summary.products, np.sqrt(summary.products.diagonal()[PARAMETERS])
    used = np.flatnonzero(sizes > 0)
    values, vectors = np.linalg.eigh(products[np.ix_(used, used)] / np.outer(sizes[used], sizes[used]))
    if not (flat := values < _FLAT).any():
        return None
    directions = np.zeros((np.count_nonzero(flat), len(sizes)))
    directions[:, used] = vectors[:, flat].T / sizes[used]
    squares = rows.map(partial(_squares_along, center=summary.center, directions=directions)).reduce(np.add)
    if not squares <= _allowance(summary) ** 2:
        return None
    roots, axes = np.sqrt(values[~flat]), vectors[:, ~flat].T
    matrix = np.zeros((len(products), len(products)))
    matrix[: len(roots), used] = roots[:, None] * axes * sizes[used]
    matrix[: len(roots), TARGET] = explained = axes @ (products[used, TARGET] / sizes[used]) / roots
    matrix[TARGET, TARGET] = max(products[TARGET, TARGET] - explained @ explained, 0.0) ** 0.5
    return _from_products(summary, matrix)


def _squares_along(block: Block, center: Floats, directions: Floats) -> float:
    return sum(part.weighted(found**2).sum() for part, _, found in along_lines(block, center, directions))
