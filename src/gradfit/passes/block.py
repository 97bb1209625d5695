"""A block: some consecutive rows of the design matrix, with their targets and weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gradfit.arrays import Floats, Indexes, Mask, Matrix

COMPILED_CELLS = 2_000_000  # below this, loading Numba takes longer than NumPy takes for the work
_BLOCK_CELLS = 4_000_000
_SCRATCH_CELLS = 2**17


@dataclass(frozen=True)
class Block:
    x: Matrix
    y: Floats
    positions: range | Indexes  # where each row stands in the source, from 0
    weights: Floats | None = None
    clusters: Any = None  # a key for each row
    compiled: bool = False  # the source is large enough to repay the kernels

    def __len__(self) -> int:
        return len(self.y)

    @property
    def sparse(self) -> bool:
        return not isinstance(self.x, np.ndarray)

    @property
    def tiled(self) -> bool:
        """Whether the dense kernels take this block."""
        if not self.compiled or self.sparse:
            return False
        from gradfit.passes.compiled.kernels import WIDEST

        return self.width <= WIDEST

    @property
    def width(self) -> int:
        return int(self.x.shape[1])

    @property
    def weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def numbers(self) -> Indexes:
        rows = self.positions
        return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows

    @cached_property
    def stored(self) -> Indexes:
        """How many entries each column of a sparse block stores."""
        return np.bincount(self.x.indices, minlength=self.width)

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def take(self, rows: Mask | Indexes) -> "Block":
        chosen = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
        return Block(
            self.x.take(chosen, axis=0) if not self.sparse and self.x.flags.c_contiguous else self.x[chosen],
            self.y[chosen],
            chosen + self.positions.start if isinstance(self.positions, range) else self.positions[chosen],
            None if self.weights is None else self.weights[chosen],
            None if self.clusters is None else self.clusters[chosen],
            self.compiled,
        )

    def copy(self) -> "Block":
        return self.take(np.arange(len(self)))

    def where(self, keep: Mask) -> "Block | None":
        return self if keep.all() else self.take(keep) if keep.any() else None

    def columns(self, chosen: Indexes) -> "Block":
        return replace(self, x=self.x[:, chosen])

    def span(self, start: int, stop: int) -> "Block":
        """A run of rows, sharing this block's memory."""
        rows = slice(start, stop)
        return Block(
            _sparse_view(self.x, start, min(stop, len(self))) if self.sparse else self.x[rows],
            self.y[rows],
            self.positions[rows],
            None if self.weights is None else self.weights[rows],
            None if self.clusters is None else self.clusters[rows],
            self.compiled,
        )

    def spans(self, rows: int) -> Iterator["Block"]:
        if len(self) <= rows:
            return iter([self])
        return (self.span(start, start + rows) for start in range(0, len(self), rows))

    def split(self) -> list["Block"]:
        """Equal spans, each a task for one thread. They depend on the shape alone, and so does the result."""
        cells = self.x.nnz if self.sparse else self.x.size
        count = -(-cells // _BLOCK_CELLS)
        if not self.sparse:  # a block's summary has width² entries, which must stay cheap to merge
            count = min(count, len(self) // (3 * self.width + 1))
        count = 1 if cells < COMPILED_CELLS else max(2, count + count % 2)
        return list(self.spans(-(-len(self) // count)))

    def shifted(self, center: Floats, rows: int | None = None) -> Iterator[tuple["Block", Floats]]:
        """A few rows at a time, with their matrix [1, x − center, y − center]. The matrix is overwritten each time."""
        rows = min(len(self), rows or max(16, _SCRATCH_CELLS // (self.width + 2)))
        by_column = not self.sparse and self.x.strides[0] < self.x.strides[1]
        scratch = np.empty((rows, self.width + 2), order="F" if by_column else "C")
        for part in self.spans(rows):
            z = scratch[: len(part)]
            z[:, 0] = 1.0
            np.subtract(part.x.toarray() if part.sparse else part.x, center[:-1], out=z[:, 1:-1])
            np.subtract(part.y, center[-1], out=z[:, -1])
            yield part, z


def _sparse_view(x: Matrix, start: int, stop: int) -> Matrix:
    # SciPy's slicing, and its constructor too, would copy the entries.
    view = type(x)((stop - start, x.shape[1]), dtype=x.dtype)
    first, last = x.indptr[start], x.indptr[stop]
    view.data, view.indices, view.indptr = x.data[first:last], x.indices[first:last], x.indptr[start : stop + 1] - first
    return view


def joined(blocks: list[Block]) -> Block:
    """The rows of several blocks, copied into one."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    if first.sparse:
        from scipy.sparse import vstack

    return Block(
        vstack([block.x for block in blocks], format="csr") if first.sparse else np.vstack([b.x for b in blocks]),
        np.concatenate([block.y for block in blocks]),
        np.concatenate([block.numbers for block in blocks]),
        None if first.weights is None else np.concatenate([block.weighted(np.ones(len(block))) for block in blocks]),
        None if first.clusters is None else np.concatenate([block.clusters for block in blocks]),
        first.compiled,
    )
