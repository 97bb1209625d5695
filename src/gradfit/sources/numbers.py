"""Lists, arrays and sparse matrices → checked arrays, without copying those that are fit for use."""

from typing import Any

import numpy as np

from gradfit.arrays import Floats, Indexes, Matrix, is_sparse
from gradfit.errors import InputError
from gradfit.messages import counted, quoted
from gradfit.passes.keys import Key


def place_in(role: str, index: tuple[int, ...]) -> str:
    words = f"row {index[0] + 1}" + "".join(f", column {column + 1}" for column in index[1:2])
    return f"{words} ({role}[{', '.join(map(str, index))}])"


def numeric(values: Any, role: str) -> Any:
    """A NumPy array of real numbers, in its own dtype."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        sizes = [np.size(np.array(row, dtype=object)) for row in values]
        row = next((row for row, size in enumerate(sizes) if size != sizes[0]), 0)
        raise InputError(
            f"The rows of {role} have unequal lengths: row 1 has {sizes[0]} values, row {row + 1} has {sizes[row]}."
        ) from None
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind in "cMmV" or (array.ndim == 0 and array.dtype.kind == "O"):
        kind = type(values).__name__ if array.dtype.kind == "O" else array.dtype
        raise InputError(f"{role} must hold real numbers, not {kind}. Dates and named columns go in a data frame.")
    cells = np.atleast_1d(np.asarray(values, dtype=object))
    try:
        return cells.astype(float)
    except (TypeError, ValueError, OverflowError):
        index = next(index for index, cell in np.ndenumerate(cells) if not _is_number(cell))
    raise InputError(
        f"{role} has {quoted(cells[index])} in {place_in(role, index)}, which is not a number. "
        "For categories, pass a data frame or a dict of columns."
    )


def _is_number(cell: Any) -> bool:
    try:
        float(np.nan if cell is None else cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def feature_matrix(values: Any) -> Matrix:
    if is_sparse(values):
        from scipy.sparse import csr_array

        if values.dtype.kind not in "fiub":
            raise InputError(f"X must hold real numbers, not {values.dtype}.")
        x = (values.reshape(-1, 1) if values.ndim == 1 else values).tocsr()  # which remembers whether it is canonical
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
        return csr_array(x, dtype=np.float32 if x.dtype == np.float32 else float)
    x = numeric(values, "X")
    if x.ndim > 2:
        raise InputError(f"X must have rows and columns, but it has {x.ndim} dimensions.")
    return x if x.ndim == 2 else x.reshape(-1, 1)


def vector(values: Any, role: str, rows: int | None) -> Floats:
    """One number for each row."""
    array = numeric(values.toarray() if is_sparse(values) else values, role)
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] != 1):
        raise InputError(f"{role} must be one column, but its shape is {array.shape}. Fit one target at a time.")
    check_length(array.size, role, rows)
    return np.ascontiguousarray(array.reshape(-1), dtype=float)


def check_length(length: int, role: str, rows: int | None) -> None:
    if rows is not None and length != rows:
        raise InputError(f"The lengths differ: X has {counted(rows, 'row')}, and {role} has {length:,}.")


def check_finite(values: Matrix, role: str, first_row: int = 0) -> None:
    cells = values.data if is_sparse(values) else values
    if (finite := np.isfinite(cells)).all():
        return
    bad = int(finite.argmin())
    index = np.unravel_index(bad, cells.shape)
    if is_sparse(values):
        index = np.searchsorted(values.indptr, bad, side="right") - 1, values.indices[bad]
    value = cells.flat[bad]
    where = place_in(role, (int(index[0]) + first_row, *map(int, index[1:])))
    remedy = "Drop that row, or pass a data frame, whose gaps gradfit handles." if np.isnan(value) else "Drop that row."
    raise InputError(f"{role} has {'NaN' if np.isnan(value) else 'infinity'} in {where}. {remedy}")


def check_weights(weights: Floats, first_row: int = 0) -> None:
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        where, value = place_in("weights", (int(bad.argmax()) + first_row,)), weights[bad.argmax()]
        fault = "missing (NaN)" if np.isnan(value) else f"negative ({value:g})" if value < 0 else "infinite"
        raise InputError(f"The weight in {where} is {fault}. Weights must be finite, and zero or more.")


def cluster_codes(values: Any, rows: int | None) -> Indexes:
    """A number for each distinct value."""
    cells = np.asarray(values).reshape(-1)
    check_length(len(cells), "cluster", rows)
    key, labels = Key.of(cells.astype(str) if cells.dtype == object else cells)
    if labels.dtype.kind not in "iu" and (missing := np.isin(labels.astype(str), ["nan", "None", "<NA>", "NaT"])).any():
        raise InputError(f"The cluster in {place_in('cluster', (int(missing[key.codes].argmax()),))} is missing.")
    return key.codes
