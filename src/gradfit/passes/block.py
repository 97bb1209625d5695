"""A block: some consecutive rows of the design matrix, with their targets and weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Mask, Matrix
from gradfit.passes import compiled
from gradfit.passes.roles import TARGET, TERMS
from gradfit.passes.threads import CELLS_AT_ONCE
from gradfit.records import cached_property, replace
from gradfit.routes import LARGE_CELLS, THREADED_BLAS_WIDTH
from gradfit.terms.matrix import NARROW, Coded, dense, end_to_end, minus, rows_of, subtract_into

_BLOCK_CELLS = 4_000_000
_SCRATCH_CELLS = 2**16
_WIDEST_TILE = 256


class Block(Struct, frozen=True, dict=True):
    x: Matrix
    y: Floats
    positions: range | Indexes  # where each row stands in the source, from 0
    weights: Floats | None = None
    clusters: Any = None  # a key for each row
    compiled: bool | None = None  # the option
    offset: Floats | None = None  # a part of each prediction that is given, and not fitted

    def __len__(self) -> int:
        return len(self.y)

    @property
    def sparse(self) -> bool:
        """Whether the zeros are left out, as they are from a CSR array and from categories."""
        return not isinstance(self.x, np.ndarray)

    @property
    def coded(self) -> bool:
        return isinstance(self.x, Coded)

    @property
    def unshifted(self) -> bool:
        """Whether BLAS can take the rows where they lie, and they are so many that a copy would show in the time."""
        plain = not self.sparse and self.weights is None and self.x.dtype == np.float64 and self.width > NARROW
        large = plain and self.x.size > 4 * _SCRATCH_CELLS
        return large and self.x.flags.aligned and min(self.x.strides) == self.x.itemsize

    @property
    def long_rows(self) -> bool:
        """Whether there are many rows, each together in memory, and long enough for NumPy to be quick along them."""
        large = not self.sparse and self.width > NARROW and self.x.size > 4 * _SCRATCH_CELLS
        return large and self.x.strides[0] > self.x.strides[1]

    def repays(self, kernel: str, seconds: float) -> bool:
        """Whether to wait for a compiled kernel that saves this long on each cell. It is compiled for each layout."""
        layout = self.sparse or (self.x.flags.c_contiguous, self.x.flags.f_contiguous)
        kind = kernel, self.x.dtype, layout, self.weights is None
        return compiled.repays(kind, seconds * self.x.size, self.compiled)

    def tiled(self, kernel: str) -> bool:
        """`repays`, for the kernels that work on dense tiles. On wide blocks BLAS is as fast."""
        return not self.sparse and self.width <= _WIDEST_TILE and self.repays(kernel, 1e-9)

    @property
    def width(self) -> int:
        return int(self.x.shape[1])

    @property
    def weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def net_y(self) -> Floats:
        """What is left for the terms to predict, under a loss of the residual."""
        return self.y if self.offset is None else self.y - self.offset

    @property
    def numbers(self) -> Indexes:
        rows = self.positions
        return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows

    @cached_property
    def _full(self) -> Mask:
        """The columns that have an entry in every row, and the target."""
        return np.concatenate([self.x.full_columns() if self.coded else self.depths == len(self), [True]])

    @cached_property
    def depths(self) -> Indexes:
        """For each column of a sparse block, the most additions in its sum over any of the parts of `centered`."""
        return np.asarray(self.x.depths() if self.coded else np.bincount(self.x.indices, minlength=self.width))

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def take(self, rows: Mask | Indexes) -> "Block":
        chosen = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
        positions = chosen + self.positions.start if isinstance(self.positions, range) else self.positions[chosen]
        return self._at(chosen, positions)

    def span(self, start: int, stop: int) -> "Block":
        """A run of rows, sharing this block's memory."""
        return self._at(slice(start, stop), self.positions[start:stop])

    def _at(self, rows: slice | Indexes, positions: range | Indexes) -> "Block":
        weights, clusters, offset = (v if v is None else v[rows] for v in (self.weights, self.clusters, self.offset))
        return Block(rows_of(self.x, rows), self.y[rows], positions, weights, clusters, self.compiled, offset)

    def copy(self) -> "Block":
        weights, clusters, offset = (v if v is None else v.copy() for v in (self.weights, self.clusters, self.offset))
        x = self.x.copy() if self.sparse else self.x.copy("K")
        return Block(x, self.y.copy(), self.positions, weights, clusters, self.compiled, offset)

    def where(self, keep: Mask) -> "Block | None":
        return self if keep.all() else self.take(keep) if keep.any() else None

    def columns(self, chosen: Indexes) -> "Block":
        return replace(self, x=self.x[:, chosen])

    def spans(self, rows: int) -> Iterator["Block"]:
        if len(self) <= rows:
            return iter([self])
        return (self.span(start, start + rows) for start in range(0, len(self), rows))

    def split(self) -> list["Block"]:
        """Equal spans, each a task for one thread. They depend on the shape alone, and so does the result."""
        cells = self.x.size
        count = -(-cells // _BLOCK_CELLS)
        work = cells if self.sparse else cells * (1 + self.width / 50)  # a cell of a wide row takes longer
        if work < LARGE_CELLS or (not self.sparse and self.width >= THREADED_BLAS_WIDTH):
            return [self]
        return list(self.spans(-(-len(self) // (count + count % 2))))

    def shifted(self, center: Floats, rows: int | None = None) -> Iterator[tuple["Block", Floats]]:
        """A few rows at a time, with their matrix [1, x − center, y − center]. The matrix is overwritten each time."""
        rows = min(len(self), rows or max(16, _SCRATCH_CELLS // (self.width + 2)))
        by_column = self.width <= NARROW or (not self.sparse and self.x.strides[0] < self.x.strides[1])
        scratch = np.empty((rows, self.width + 2), order="F" if by_column else "C")
        for part in self.spans(rows):
            x, z = dense(part.x), scratch[: len(part)]
            z[:, 0] = 1.0
            subtract_into(z[:, 1:-1], x, center[TERMS])
            np.subtract(part.net_y, center[TARGET], out=z[:, TARGET])
            yield part, z

    def centered(self, center: Floats, most_rows: int | None = None) -> Iterator[tuple["Block", Matrix]]:
        """A few rows at a time, with their x − center in float64. Where that is x itself, nothing is copied.

        The center must be `without_fill`.
        """
        as_it_is = self.x.dtype == np.float64 and not np.count_nonzero(center)
        rows = max(16, (2 if as_it_is else 1) * CELLS_AT_ONCE // max(self.width, 8))
        if self.sparse:
            rows = self.x.run if self.coded else len(self)
        for part in self.spans(min(rows, most_rows or rows)):
            yield part, part.x if as_it_is else minus(part.x, center)

    def without_fill(self, center: Floats) -> Floats:
        """The part of a center that can be subtracted. In a column that stores no zeros, a shift would fill them in."""
        if not (self.sparse and center[: self.width].any()):
            return center
        return np.where(self._full[: len(center)], center, 0.0)


def joined(blocks: list[Block]) -> Block:
    """The rows of several blocks, copied into one."""
    if len(blocks) == 1:
        return blocks[0]
    parts = zip(*((b.x, b.y, b.numbers, b.weights, b.clusters, b.offset) for b in blocks), strict=True)
    x, y, positions, weights, clusters, offset = map(end_to_end, parts)
    return Block(x, y, positions, weights, clusters, blocks[0].compiled, offset)
