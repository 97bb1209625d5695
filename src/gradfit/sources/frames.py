"""A data frame in memory that holds only numbers is taken as the arrays that it is made of, with nothing to read."""

import math
import operator
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit import limits
from gradfit.arrays import Matrix
from gradfit.passes.stream import LocalStream
from gradfit.routes import LARGE_CELLS
from gradfit.tables.kinds import frame_library
from gradfit.terms.columns import Columns

_FEW_ROWS = 5000  # copying a column this long is quicker than asking pandas for it
_FEW_CELLS = 200_000  # so few that one copy of them all is quicker than asking for each column
_JOINED_CELLS = 8_000_000  # the most that are copied out of a frame's chunks: 64 MB


class NoSuchColumn(LookupError):
    """The name is not spelled as the frame spells it. Reading the frame as a table will match it, or say why not."""


class NumericFrame(Struct, frozen=True):
    named: Mapping[str, Any]
    rows: int
    source: Any = None  # the pandas frame, if its columns were copied together and so took one type
    unnamed: frozenset[str] = frozenset()
    index: frozenset[str] = frozenset()
    has_header: bool = True

    @classmethod
    def of(cls, data: Any) -> "NumericFrame | None":
        """None unless every column has a tidy name of its own, and a plain integer or floating type."""
        library = "dict" if isinstance(data, dict) else frame_library(data)
        if library == "dict":
            names, columns = list(data), list(map(_as_column, data.values()))
            if any(column is None or len(column) != len(columns[0]) for column in columns):
                return None
            rows = len(columns[0]) if columns else 0
        elif library == "pandas" and all(isinstance(of, np.dtype) and of.kind in "fiu" for of in data.dtypes.values):
            names, rows = data.columns.tolist(), len(data)
        elif library == "polars" and hasattr(data, "height") and all(map(_is_plain, data.dtypes)):
            names, rows = data.columns, data.height
        else:
            return None
        if not (rows and 0 < len(set(names)) == len(names) <= limits.COLUMNS and all(map(_is_tidy, names))):
            return None
        if library == "dict":
            return cls(dict(zip(names, columns, strict=True)), rows)
        if library == "pandas" and (rows * len(names) <= _FEW_CELLS or rows <= _FEW_ROWS):
            return cls(dict(zip(names, data.to_numpy().T, strict=True)), rows, data)
        columns = data.get_columns() if library == "polars" else [cells for _, cells in data.items()]
        in_chunks = library == "polars" and any(cells.n_chunks() > 1 for cells in columns)
        if in_chunks and rows * len(names) > _JOINED_CELLS:
            return None
        if library == "polars" and any(cells.has_nulls() for cells in columns):
            return None
        return cls({name: cells.to_numpy() for name, cells in zip(names, columns, strict=True)}, rows)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.named)

    def find(self, name: str) -> str | None:
        return next((own for own in self.named if own.casefold() == name.casefold()), None)

    def resolve(self, name: str) -> str:
        if name not in self.named:
            raise NoSuchColumn(name)
        return name

    def select(self, features: tuple[str, ...], others: Sequence[str] = (), keys: Sequence[str] = ()) -> Columns:
        """The `keys` are to be labels, and so keep the type in which they are stored."""
        named = {name: self.named[self.resolve(name)] for name in (*features, *others)}
        columns = [named[name] for name in features]
        if not columns or self.rows * len(columns) > _FEW_CELLS:
            matrix = _side_by_side(columns)
        else:
            matrix = np.array(columns, dtype=float).T
        if matrix is not None:
            named = {name: named[name] for name in others}
        stored = self.named if self.source is None else self.source
        labels = {name: np.asarray(stored[self.resolve(name)]) for name in keys}
        return Columns(named, range(self.rows), matrix=matrix, features=features, labels=labels)


def _is_plain(dtype: Any) -> bool:
    return type(dtype).__name__.rstrip("0123456789") in ("Float", "Int", "UInt") and "128" not in type(dtype).__name__


def _is_tidy(name: object) -> bool:
    if not isinstance(name, str) or name.startswith(("Unnamed: ", "__")):
        return False
    return name == name.strip() != "" and name.isprintable() and unicodedata.is_normalized("NFC", name)


def _as_column(values: Any) -> Any:
    if type(values) in (int, float) or isinstance(values, np.number):
        values = [values]
    if type(values) is list and {int, float, np.float64, np.int64}.issuperset(map(type, values)):
        values = np.array(values)
    return values if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiu" else None


def _side_by_side(columns: list[Any]) -> Matrix | None:
    """The columns as one matrix, without a copy, if they are evenly spaced views of one array, as pandas' often are."""
    layouts = {(id(column.base), column.dtype, column.strides) for column in columns}
    steps = set(np.diff([column.ctypes.data for column in columns]).tolist())
    if len(layouts) != 1 or len(steps) > 1 or (steps and (columns[0].base is None or min(steps) <= 0)):
        return None
    first = columns[0]
    strides = first.strides[0], steps.pop() if steps else first.nbytes
    return np.lib.stride_tricks.as_strided(first, (len(first), len(columns)), strides, writeable=False)


def is_finite(columns: Columns, threads: int) -> bool:
    """By BLAS, which is quicker than a sum. A square that overflows only sends the frame the longer way."""
    vectors = [column for column in columns.named.values() if column.dtype.kind == "f"]
    if (matrix := columns.matrix) is not None and matrix.dtype.kind == "f":
        vectors += [matrix.ravel("K")] if matrix.flags.forc else list(matrix.T)
    if sum(map(len, vectors)) < LARGE_CELLS:
        return _have_finite_squares(vectors)
    # BLAS's own threads would go on spinning afterwards, and hold up the pass.
    shares = [[v[len(v) * at // threads : len(v) * (at + 1) // threads] for v in vectors] for at in range(threads)]
    return LocalStream[list[Any]](items=shares, threads=threads).map(_have_finite_squares).reduce(operator.and_)


@np.errstate(all="ignore")
def _have_finite_squares(vectors: list[Any]) -> bool:
    return all(math.isfinite(vector @ vector) for vector in vectors)
