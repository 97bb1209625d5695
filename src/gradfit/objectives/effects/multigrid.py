"""Approximate inverses of a graph's Laplacian: a sparse factor where that is cheap, and multigrid down to one."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.objectives.effects.graph import Inverse, Laplacian

_DAMPING = 0.8
_OVERCORRECTION = 1.4  # effects that are constant within each aggregate fall short of a smooth error by about this


def grounded(laplacian: Laplacian, weights: Floats) -> Matrix:
    """Tie one node of each component to zero. That makes L invertible, and changes no solution but by a constant."""
    ties = 1e-13 * weights  # so that the rounding of a level's sum is not magnified by a light link
    first = np.unique(laplacian.graph.components, return_index=True)[1]
    ties[first] = weights[first]
    return laplacian.formed() + sparse.diags_array(ties, format="csr")


def is_cheap_to_factor(matrix: Matrix) -> bool:
    """In an order that keeps the entries near the diagonal, elimination takes at most Σ (a row's width)² steps."""
    places = np.empty(matrix.shape[0], dtype=np.int64)
    places[reverse_cuthill_mckee(matrix, symmetric_mode=True)] = np.arange(len(places))
    widths = (places - np.minimum.reduceat(places.take(matrix.indices), matrix.indptr[:-1])).astype(float)
    return bool(widths.dot(widths) <= 1e7 + 100 * matrix.nnz)


def factored(matrix: Matrix) -> Inverse:
    factor = splu(matrix.T, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    solve: Inverse = factor.solve
    return solve


def multigrid(matrix: Matrix) -> Inverse:
    """One V-cycle: a gradient step, a step on the smaller graph of merged nodes, and another gradient step.

    Gradient steps remove the error that differs between neighbours. What is left is nearly the same within each
    aggregate of them, and so can be removed on the smaller graph.
    """
    aggregates = _aggregates(matrix)
    merging = sparse.csr_array((np.ones(len(aggregates)), aggregates, np.arange(len(aggregates) + 1, dtype=np.int32)))
    spread = matrix @ merging
    gathering = merging.T.tocsr()
    coarse = gathering @ spread
    rates = _DAMPING / matrix.diagonal()
    coarse_inverse = factored(coarse) if is_cheap_to_factor(coarse) else multigrid(coarse)

    def cycle(gradient: Floats) -> Floats:
        move = rates * gradient
        left = gradient - matrix @ move
        correction = _OVERCORRECTION * coarse_inverse(gathering @ left)
        left -= spread @ correction
        return np.asarray(move + correction.take(aggregates) + rates * left)

    return cycle


def _aggregates(matrix: Matrix) -> Indexes:
    """Each node joins the neighbour with which it has the strongest link."""
    size = matrix.shape[0]
    rows = np.repeat(np.arange(size), np.diff(matrix.indptr))
    # Links of equal strength would join a whole chain into one aggregate, so each gets a small jitter of its own.
    jitter = np.random.default_rng(0).random(size)
    strengths = -matrix.data * (1 + 0.01 * np.abs(jitter[rows] - jitter[matrix.indices]))
    strongest = strengths == np.maximum.reduceat(strengths, matrix.indptr[:-1])[rows]
    joins = sparse.csr_array((strengths[strongest], (rows[strongest], matrix.indices[strongest])), matrix.shape)
    return np.asarray(connected_components(joins, directed=False)[1])
