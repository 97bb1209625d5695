"""How two keys are linked. Their cross table is a graph, in which a worker joins the firms that employed him or her."""

import operator
from collections.abc import Callable
from copy import copy
from functools import reduce

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Matrix, sparse_view
from gradfit.passes.stream import in_threads
from gradfit.records import cached_property
from gradfit.terms.matrix import rows_of

Inverse = Callable[[Floats], Floats]  # multiplies by an approximate inverse of a Laplacian

_ENOUGH_LINKS = 20  # for each firm: so many nearly always connect a graph that has plenty more
_THREADED_LINKS = 100_000


class Graph(Struct, frozen=True, dict=True):
    """The table has a row for each worker and a column for each firm."""

    table: Matrix

    @cached_property
    def movers(self) -> Matrix:
        """The rows of a sparse table that have several entries. The others link nothing."""
        moving = np.diff(self.table.indptr) > 1
        return self.table if moving.all() else self.table[moving]

    @cached_property
    def _spanning(self) -> tuple[Matrix, Indexes]:
        """Enough of the movers to make every connection, and the component of each firm."""
        movers = self.movers
        enough = int(np.searchsorted(movers.indptr, _ENOUGH_LINKS * movers.shape[1]))
        if 2 * enough < movers.shape[0] and not (labels := _components(movers[:enough])).any():
            return movers[:enough], labels
        return movers, _components(movers)

    @cached_property
    def components(self) -> Indexes:
        """The connected component of each firm, numbered from 0."""
        if not isinstance(self.table, np.ndarray):
            return self._spanning[1]
        if self.table[:100].all(axis=1).any():
            return np.zeros(self.table.shape[1], dtype=np.int64)
        from scipy import sparse

        return _components(sparse.csr_array(self.table.T @ self.table))

    @property
    def component_count(self) -> int:
        return int(self.components.max()) + 1

    @cached_property
    def row_components(self) -> Indexes:
        table = self.table
        if self.component_count == 1:
            return np.zeros(table.shape[0], dtype=np.int64)
        some_firm = table.argmax(axis=1) if isinstance(table, np.ndarray) else table.indices[table.indptr[:-1]]
        return np.asarray(self.components.take(some_firm))

    @cached_property
    def spanning_tree(self) -> tuple[Indexes, Floats]:
        """Each node's parent, and 1 ÷ the weight of the link to it. The firms come first, and one root comes last."""
        from scipy.sparse.csgraph import breadth_first_order

        movers = self._spanning[0]
        links = _links(movers, roots=np.unique(self.components, return_index=True)[1])
        root = links.shape[0] - 1
        parents = breadth_first_order(links, root, directed=False)[1].astype(np.int64)
        parents[root] = root
        resistances = np.zeros(root + 1)
        if len(linked := np.flatnonzero(parents != root)):
            firms, workers = np.sort([linked, parents[linked]], axis=0)
            resistances[linked] = 1 / links[workers, firms]
        return parents, resistances


def _links(table: Matrix, roots: Indexes) -> Matrix:
    """The table as a square one over the firms and then the workers, with a last node that is linked to `roots`."""
    index = table.indptr.dtype
    ends = np.concatenate([table.indices, roots], dtype=index)
    starts = np.concatenate([np.zeros(table.shape[1], index), table.indptr, [len(ends)]], dtype=index)
    return sparse_view(np.append(table.data, roots + 1.0), ends, starts, len(starts) - 1)


def _components(table: Matrix) -> Indexes:
    from scipy.sparse.csgraph import connected_components

    labels = connected_components(_links(table, roots=table.indices[:0]), directed=False)[1]
    return np.asarray(labels[: table.shape[1]], dtype=np.int64)


class Laplacian:
    """The Hessian of the firms' effects, when each worker's own effect is always at its best for them.

    With C the movers' table, and w and d its row and column sums, it is L = diag(d) − Cᵀ diag(1/w) C.
    """

    def __init__(self, graph: Graph, threads: int) -> None:
        self.graph = graph
        self._threads = threads
        self._movers = movers = graph.movers
        self._transposed = movers.T
        self._matrix = None
        self._weights = movers @ np.ones(movers.shape[1])
        self._degrees = self._transposed @ np.ones(movers.shape[0])

    def times(self, direction: Floats) -> Floats:
        if self._matrix is not None:
            return np.asarray(self._matrix @ direction)
        means = self._movers @ direction
        means /= self._weights
        return np.asarray(self._degrees * direction - self._transposed @ means)

    @property
    def diagonal(self) -> Floats:
        returned = _with_entries(self._transposed, self._movers.data**2) @ (1 / self._weights)
        return np.asarray(np.maximum(self._degrees - returned, 1e-12 * self._degrees))

    @property
    def most_entries(self) -> float:
        """Of the matrix: each mover links every two of his or her firms."""
        lengths = np.diff(self._movers.indptr).astype(float)
        return float(min(lengths @ lengths, len(self._degrees) ** 2))

    def formed(self) -> Matrix:
        """L as a sparse matrix, which from now on serves `times` too, if it is the shorter way."""
        from scipy.sparse import diags_array

        def explained_by(workers: slice) -> Matrix:
            movers = rows_of(self._movers, workers)
            return movers.T.tocsr() @ shares_of(movers, self._weights[workers])

        movers = self._movers
        half = movers.shape[0] // 2
        parts = [slice(half), slice(half, None)] if movers.nnz > _THREADED_LINKS else [slice(None)]
        explained = reduce(operator.add, in_threads(explained_by, parts, self._threads))
        matrix = diags_array(self._degrees, format="csr") - explained
        self._matrix = matrix if matrix.nnz < 3 * movers.nnz else None
        return matrix


def shares_of(table: Matrix, totals: Floats) -> Matrix:
    """Each row over its total."""
    if isinstance(table, np.ndarray):
        return table / totals[:, None]
    return _with_entries(table, table.data / np.repeat(totals, np.diff(table.indptr)))


def _with_entries(matrix: Matrix, entries: Floats) -> Matrix:
    twin = copy(matrix)
    twin.data = entries
    return twin
