"""The columns of pandas, Arrow, NumPy and plain Python → Polars columns."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from gradfit.errors import InputError
from gradfit.messages import quoted
from gradfit.tables.cells.missing import as_text
from gradfit.tables.cells.numbers import spell
from gradfit.tables.formats.frames import InMemory, Lazy
from gradfit.tables.kinds import frame_library
from gradfit.tables.raw import Places, RawTable, check_width


def raw_frame(data: Any) -> RawTable:
    """The source for a data frame, a dict of columns or a list of dicts."""
    if isinstance(data, pl.LazyFrame):
        return Lazy(data)
    library = frame_library(data)
    if library == "polars":
        named = [(cells.name, cells.alias("")) for cells in data]
    elif library == "pyarrow":
        named = list(zip(data.column_names, data.columns, strict=True))
    elif library == "pandas" or isinstance(data, Mapping):
        check_width(len(data.keys()), "the table")
        named = list(data.items())
    else:
        if stray := [index for index, record in enumerate(data, 1) if not isinstance(record, Mapping)]:
            raise InputError(f"Row {stray[0]} is not a dict, as the first row is.")
        keys = dict.fromkeys(key for record in data for key in record)
        check_width(len(keys), "the table")
        named = [(key, [record.get(key) for record in data]) for key in keys]
    # pandas gives this name to a column that had none in its file.
    header = ["" if name == f"Unnamed: {index}" else name for index, (name, _) in enumerate(named)]
    try:
        return InMemory(header, [_series(name, values) for name, values in named], Places())
    except UnicodeEncodeError as error:
        raise InputError(f"The table holds text that is not valid Unicode: {quoted(error.object)}.") from None


def _series(name: object, values: Any) -> pl.Series:
    library = type(values).__module__.partition(".")[0]
    if isinstance(values, pl.Series):
        return _from_objects(values.to_list()) if values.dtype == pl.Object else values
    if library == "pyarrow":
        return pl.Series(values)
    if library == "pandas":
        return _from_pandas(values)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, np.ndarray | np.generic):
        if values.ndim > 1:
            raise InputError(f"Column {quoted(name)} has {values.ndim} dimensions. A column must have one.")
        return _from_numpy(np.atleast_1d(values))
    # A dict of single values is one row.
    single = isinstance(values, str | bytes) or not hasattr(values, "__iter__")
    if isinstance(values, Mapping):
        values = values.values()
    return _from_objects([values] if single else list(values))


def _from_pandas(values: Any) -> pl.Series:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(values.to_numpy())
    if dtype.name == "category":
        codes = pl.Series(np.asarray(values.array.codes, dtype=np.int64)).replace(-1, None)
        return as_text(_from_pandas(dtype.categories)).gather(codes).cast(pl.Categorical)
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(values.array.__arrow_array__())
    if getattr(dtype, "tz", None) is not None:
        return _from_numpy(values.array.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        filled = _from_numpy(values.to_numpy(dtype=dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)))
        return filled.scatter(np.flatnonzero(values.isna()), None)
    return _from_objects([None if gap else value for value, gap in zip(values.tolist(), values.isna(), strict=True)])


def _from_numpy(values: np.ndarray[Any, Any]) -> pl.Series:
    kind = values.dtype.kind
    if kind in "mM":
        return pl.Series(values if np.datetime_data(values.dtype)[0] == "ns" else values.astype(f"{kind}8[us]"))
    if kind == "f" and values.itemsize not in (4, 8):
        return pl.Series(values.astype(np.float64))
    if kind in "iufb":
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    return _from_objects((values.astype(str) if kind == "S" else values).tolist())


def _from_objects(values: list[Any]) -> pl.Series:
    """Python values. If their types are mixed they become text, to be judged like the cells of a file."""
    types = set(map(type, values)) - {type(None)}
    try:
        if types in ({str}, {bool}, {int}, {datetime.date}, {datetime.timedelta}):
            return pl.Series(values)
        if all(issubclass(kind, int | float | np.integer | np.floating) and kind is not bool for kind in types):
            return pl.Series([None if value is None else float(value) for value in values], dtype=pl.Float64)
    except (OverflowError, TypeError):
        pass  # integers too large for a machine word
    spelled = (spell(float(value)) if isinstance(value, float) else value for value in values)
    return pl.Series([None if value is None else str(value) for value in spelled], dtype=pl.String)
