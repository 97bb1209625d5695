"""The design matrix, and the few things that are done to it whatever its kind.

It is a NumPy array; a SciPy CSR array, if it was given as one; or `Coded`, if the model has categories. Each has
`shape`, `size` (the entries that it stores), `x @ slopes`, `values @ x`, `x[rows]` and `x[:, columns]`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from gradfit.arrays import Floats, Indexes, Mask, Matrix, sparse_view
from gradfit.records import replace
from gradfit.sums import counts_by_code, depth_of, short_sums_by_code

NARROW = 12  # NumPy is slow along rows as short as this
_RUN = 2**17
_TURNED_ROWS = 2**12
SHORT_RUN = 256  # rows in one sum of numbers, whose rounding grows with their count


class Category(Struct, frozen=True):
    """A term with a column for each level. Row i has one entry, `values[i]`, in the column `columns[codes[i]]`."""

    codes: Indexes
    columns: Indexes  # −1 for a level that has none, such as the baseline
    values: Floats | None = None  # None stands for ones

    def times(self, values: Floats | None) -> Any:
        """Each row's entry times its value. Again, None stands for ones."""
        if values is None or self.values is None:
            return self.values if values is None else values
        return values * self.values

    def sums(self, values: Floats | None) -> Any:
        """Σ entry × value, for each level."""
        return short_sums_by_code(self.codes, self.times(values), len(self.columns))

    def sums_by(self, places: Indexes, count: int, values: Floats | None) -> Any:
        """The same, with a row for each of `count` places, of which each row has one."""
        cells = places * len(self.columns)
        cells += self.codes
        return short_sums_by_code(cells, self.times(values), count * len(self.columns)).reshape(count, -1)


class Coded(Struct, frozen=True):
    """Numeric columns, and a code for each row of each category. A product with a category is a sum by code.

    Arrays that are indexed by `Category.columns` get a spare last place, for the levels that have no column.
    """

    numbers: Floats
    places: Indexes  # the columns that the numbers fill
    categories: tuple[Category, ...]
    width: int

    dtype = np.dtype(float)
    __array_ufunc__ = None  # so that NumPy leaves `values @ x` to this class

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.numbers), self.width

    @property
    def size(self) -> int:
        return len(self.numbers) * (len(self.places) + len(self.categories))

    @property
    def run(self) -> int:
        """The rows to sum at a time: few enough for the cache, but not far fewer than a table of two categories."""
        cells = math.prod(sorted(len(category.columns) for category in self.categories)[-2:])
        return _RUN * (1 + cells // (4 * _RUN))

    def dummies(self) -> Mask:
        """The columns whose entries are all 1."""
        plain = np.zeros(self.width + 1, dtype=bool)
        for category in self.categories:
            plain[category.columns] = category.values is None
        return plain[:-1]

    def full_columns(self) -> Mask:
        """Those that have an entry in every row."""
        full = np.zeros(self.width + 1, dtype=bool)
        full[self.places] = True
        for codes, columns, _ in map(astuple, self.categories):
            full[columns[codes[0]]] = not np.count_nonzero(codes != codes[0])
        return full[:-1]

    def depths(self) -> Indexes:
        """The most additions that an entry of each column goes through, in the sum of any one run."""
        rows, run = len(self.numbers), self.run
        depths = np.full(self.width + 1, min(rows, SHORT_RUN) + min(rows, run) // SHORT_RUN)
        for codes, columns, _ in map(astuple, self.categories):
            depths[columns] = np.minimum(counts_by_code(codes, len(columns)), depth_of(min(rows, run), len(columns)))
        return depths[:-1]

    def __matmul__(self, slopes: Floats) -> Floats:
        total = (
            self.numbers @ slopes[self.places] if len(self.places) else np.zeros((len(self.numbers), *slopes.shape[1:]))
        )
        padded = np.concatenate([slopes, np.zeros_like(slopes[:1])])
        for category in self.categories:
            effects = padded[category.columns].take(category.codes, axis=0, mode="clip")
            total += category.times(effects.T).T
        return total

    def __rmatmul__(self, values: Floats) -> Floats:
        if values.ndim > 1:
            return np.array([line @ self for line in values])
        total = np.zeros(self.width + 1)
        total[self.places] = in_runs(values, self.numbers)
        for category in self.categories:
            total[category.columns] = category.sums(values)
        return total[:-1]

    def __getitem__(self, index: Any) -> Matrix:
        if isinstance(index, tuple):
            return self[index[0]]._of_columns(np.arange(self.width)[index[1]])
        index = np.flatnonzero(index) if getattr(index, "dtype", None) == np.bool_ else index
        categories = tuple(
            Category(c.codes[index], c.columns, None if c.values is None else c.values[index]) for c in self.categories
        )
        return Coded(rows_of(self.numbers, index), self.places, categories, self.width)

    def _of_columns(self, chosen: Indexes) -> Matrix:
        moved = np.full(self.width + 1, -1)
        moved[chosen] = np.arange(len(chosen))
        places = moved[self.places]
        categories = [Category(c.codes, moved[c.columns], c.values) for c in self.categories]
        if used := tuple(category for category in categories if category.columns.max() >= 0):
            return Coded(self.numbers[:, places >= 0], places[places >= 0], used, len(chosen))
        return self.numbers[:, np.searchsorted(self.places, chosen)]

    def each(self, function: Callable[[Floats], Floats]) -> "Coded":
        """Of each entry, for a function that leaves 0 and 1 as they are."""
        categories = tuple(c if c.values is None else replace(c, values=function(c.values)) for c in self.categories)
        return replace(self, numbers=function(self.numbers), categories=categories)

    def __abs__(self) -> "Coded":
        return self.each(np.abs)

    def copy(self) -> Matrix:
        return self[np.arange(len(self.numbers))]

    def toarray(self) -> Floats:
        cells, rows = np.zeros((self.width + 1, len(self.numbers))), np.arange(len(self.numbers))
        cells[self.places] = self.numbers.T
        for category in self.categories:
            places = (category.columns * len(rows)).take(category.codes) + rows
            cells.reshape(-1)[places] = 1.0 if category.values is None else category.values
        return cells[:-1].T


def dense(x: Matrix) -> Floats:
    return x if isinstance(x, np.ndarray) else x.toarray()


def rows_of(x: Matrix, rows: slice | Indexes) -> Matrix:
    """`x[rows]` by the quickest way. A slice shares the memory of x."""
    if isinstance(x, np.ndarray):
        if isinstance(rows, slice) or not x.flags.aligned:  # as from Dask, and `take` would first copy it all
            return x[rows]
        if x.flags.c_contiguous:
            return x.take(rows, axis=0)
        return x.T.take(rows, axis=1).T if x.flags.f_contiguous else x[rows]
    if isinstance(x, Coded) or not isinstance(rows, slice):
        return x[rows]
    start, stop, _ = rows.indices(x.shape[0])
    first, last = x.indptr[start], x.indptr[stop]
    return sparse_view(x.data[first:last], x.indices[first:last], x.indptr[start : stop + 1] - first, x.shape[1])


def end_to_end(parts: Sequence[Any]) -> Any:
    """The rows of several matrices or vectors, one after another. Those of None are None."""
    first = parts[0]
    if first is None or isinstance(first, np.ndarray):
        return None if first is None else np.concatenate(parts)
    if isinstance(first, Coded):
        categories = tuple(
            Category(end_to_end([c.codes for c in same]), same[0].columns, end_to_end([c.values for c in same]))
            for same in zip(*(part.categories for part in parts), strict=True)
        )
        return Coded(end_to_end([part.numbers for part in parts]), first.places, categories, first.width)
    from scipy.sparse import vstack

    return vstack(parts, format="csr")


def entries(x: Matrix) -> tuple[Indexes, Indexes, Floats]:
    """The row, the column and the value of each that a sparse or coded matrix stores."""
    rows = np.arange(x.shape[0])
    if not isinstance(x, Coded):
        return rows.repeat(np.diff(x.indptr)), x.indices, x.data.astype(float)
    values = np.vstack([x.numbers.T, *(category.times(np.ones(len(rows))) for category in x.categories)])
    columns = np.vstack([x.places[:, None] + 0 * rows, *(c.columns[c.codes] for c in x.categories)])
    stored = columns >= 0
    return stored.nonzero()[1], columns[stored], values[stored]


def minus(x: Matrix, center: Floats) -> Matrix:
    """x − center in float64, for the entries that x stores."""
    if isinstance(x, np.ndarray):
        return subtract_into(np.empty(x.shape, order="F"), x, center) if x.shape[1] <= NARROW else x - center
    if not isinstance(x, Coded):
        return sparse_view(x.data - center[x.indices], x.indices, x.indptr, x.shape[1])
    categories, padded = list(x.categories), np.append(center, 0.0)
    for place, category in enumerate(categories):
        if np.count_nonzero(shifts := padded[category.columns]):
            values = 1.0 if category.values is None else category.values
            categories[place] = Category(category.codes, category.columns, values - shifts[category.codes])
    return Coded(x.numbers - center[x.places], x.places, tuple(categories), x.width)


def subtract_into(out: Floats, x: Floats, center: Floats) -> Floats:
    """out = x − center. Rows become columns a run at a time, or each column would fetch all of x into the cache."""
    if out.strides[0] > out.strides[1]:
        return np.subtract(x, center, out=out)
    if whole := len(x) - len(x) % _TURNED_ROWS if x.strides[0] > x.strides[1] else 0:
        runs, out_runs = (cells[:whole].reshape(whole // _TURNED_ROWS, _TURNED_ROWS, -1).mT for cells in (x, out))
        np.subtract(runs, center[:, None], out=out_runs, order="C")
    np.subtract(x[whole:].T, center[:, None], out=out[whole:].T)
    return out


def squared(x: Matrix) -> Matrix:
    """Each entry."""
    if isinstance(x, Coded):
        return x.each(np.square)
    return np.square(x) if isinstance(x, np.ndarray) else x.power(2)


def in_runs(values: Floats, x: Matrix) -> Floats:
    """values @ x, with less rounding. There may be several lines of values."""
    rows = x.shape[0]
    whole = rows - rows % SHORT_RUN
    if not (whole and isinstance(x, np.ndarray) and x.size):
        return np.asarray(values @ x)
    lines = values[..., :whole].reshape(-1, whole // SHORT_RUN, SHORT_RUN).swapaxes(0, 1)
    total = values[..., whole:] @ x[whole:]
    total += np.add.reduce(lines @ x[:whole].reshape(-1, SHORT_RUN, x.shape[1])).reshape(total.shape)
    return np.asarray(total)
