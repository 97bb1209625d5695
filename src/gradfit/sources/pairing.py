"""Pairing the rows of X with those of y, the weights and the clusters, when they are given apart."""

from collections.abc import Mapping, Sized
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import quoted
from gradfit.sources import numbers
from gradfit.tables.kinds import frame_library
from gradfit.terms.plan import Plan


def check_indexes(data: Any, beside: Mapping[str, Any]) -> None:
    """Rows are paired by position, which is a silent mistake if pandas' labels pair them otherwise."""
    parts = {f"column {quoted(name)}": cells for name, cells in data.items()} if type(data) is dict else {"X": data}
    indexed = [(role, part.index) for role, part in (parts | dict(beside)).items() if _is_pandas(part)]
    for role, index in indexed[1:]:
        first, labels = indexed[0]
        if len(index) == len(labels) and not index.equals(labels):
            by_label = index.is_unique and labels.is_unique and labels.isin(index).all()
            raise InputError(
                f"The indexes of {first} and {role} differ, so it is not clear which rows belong together. "
                + (f"To pair them by label, give {role} the index of {first} with .reindex(). " if by_label else "")
                + f"To pair them by position, pass {role} with .to_numpy()."
            )


def _is_pandas(part: Any) -> bool:
    return hasattr(type(part), "iloc") and not hasattr(type(part), "dask")


class InPlaceOf(NamedTuple):
    """y, and the name of the frame's column that it is, or was made from."""

    name: str
    values: Any


def own_names(data: Any, given: Mapping[str, Any]) -> dict[str, str | InPlaceOf]:
    """For each series that is one of the frame's columns, as in `fit(frame, frame.price)`, what names that column.

    For y, the column's bare values count too, and a rising or falling function of it, such as its logarithm.
    """
    found: dict[str, str | InPlaceOf] = {}
    if not (isinstance(data, dict) or hasattr(type(data), "shape")):
        return found
    for role, values in given.items():
        if isinstance(values, str) or not (own := name_of(values) or (role == "y" and _with_values(data, values))):
            continue
        names = _column_names(data)
        if names.count(own) != 1 or len(names) - len(found) < 2:
            continue
        if hasattr(type(data), "dask"):
            same = getattr(values, "_name", None) == data[own]._name
        else:
            column, cells = np.asarray(data[own]), np.asarray(values).ravel()
            same = column.shape == cells.shape and (_equal(column, cells) or (role == "y" and _monotone(column, cells)))
        if same:
            found[role] = InPlaceOf(own, values) if role == "y" else own
    return found


def _column_names(data: Any) -> list[Any]:
    return list(data.column_names if frame_library(data) == "pyarrow" else getattr(data, "columns", data))


def _with_values(data: Any, values: Any) -> str | None:
    """The frame's column that holds these values. Only one whose first cell agrees is compared."""
    if (library := frame_library(data)) is None or np.asarray(values).dtype.kind not in "fiub":
        return None
    if not 0 < len(cells := numbers.vector(values, "y", None)) == len(data):
        return None
    if library == "pandas":
        first = data.iloc[0].tolist()
    else:
        first = data.row(0) if library == "polars" else [column[0].as_py() for column in data.columns]
    for name, cell in zip(_column_names(data), first, strict=True):
        alike = isinstance(name, str) and isinstance(cell, Real) and cell == cells[0]
        if alike and np.array_equal(np.asarray(data[name]), cells):
            return str(name)
    return None


def name_of(values: Any) -> str | None:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def _equal(column: Any, given: Any) -> bool:
    if column.dtype.kind in "fiub" and given.dtype.kind in "fiub":
        return bool(np.array_equal(column, given, equal_nan=True))
    return bool(np.array_equal(column.astype(str), given.astype(str)))


def _monotone(column: Any, given: Any) -> bool:
    if not (column.dtype.kind in "fiu" and given.dtype.kind in "fiub"):
        return False
    changes = np.diff(given[np.argsort(column)].astype(float))
    return not ((changes > 0).any() and (changes < 0).any())


def as_column(role: str, values: Any) -> Any:
    """y, the weights, the offset or the clusters, checked, as one more column of a table."""
    if role.endswith("cluster"):
        return numbers.cluster_codes(values, None).astype(float)
    column = numbers.vector(values, role, None)
    if role == "weights":
        numbers.check_weights(column)
    elif not np.isfinite(column).all():  # a series belongs to a table, and may have gaps as any of its columns may
        numbers.check_finite(np.where(np.isnan(column), 0.0, column) if hasattr(values, "name") else column, role)
    return column


def broadcast(data: Any) -> Any:
    """In a dict of columns, a single value stands in every row."""
    if type(data) is not dict:
        return data
    single = [name for name, cells in data.items() if isinstance(cells, str) or not np.iterable(cells)]
    rows = next((len(cells) for name, cells in data.items() if name not in single and isinstance(cells, Sized)), 1)
    return data | {name: [data[name]] * rows for name in single} if single else data


def as_named_row(data: Any, plan: Plan) -> Any:
    """A pandas series whose labels are column names is one row, and is read by those names."""
    if not (_is_pandas(data) and data.ndim == 1 and len(data) and data.index.inferred_type == "string"):
        return data
    labels = {label.casefold() for label in data.index}
    from_a_table = len(plan.features) > 1 and plan.features != tuple(f"x{n + 1}" for n in range(len(plan.features)))
    if not (from_a_table or any(name.casefold() in labels for name in plan.features)):
        return data
    if not data.index.is_unique:
        raise InputError(f"The row has the name {quoted(data.index[data.index.duplicated()][0])} twice.")
    return {name: None if gap else value for (name, value), gap in zip(data.items(), data.isna(), strict=True)}
