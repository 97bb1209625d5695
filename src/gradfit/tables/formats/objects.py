"""The columns of pandas, Arrow, NumPy and plain Python → Polars columns."""

import datetime
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from gradfit.errors import InputError
from gradfit.messages import quoted
from gradfit.tables.cells.dates import at_offset
from gradfit.tables.cells.missing import as_text, evaluate
from gradfit.tables.cells.numbers import spell
from gradfit.tables.forks import check_polars_runs
from gradfit.tables.formats.frames import InMemory
from gradfit.tables.kinds import frame_library
from gradfit.tables.raw import Places, RawTable, check_width

# pandas and Dask store an index that has no name under such a one. It is no column, as it was none in the data frame.
NAMELESS_INDEX = "^(__index_level_[0-9]+__|__null_dask_index__)$"
_NUMBER = int | float | Decimal | np.integer | np.floating


def raw_frame(data: Any, file: str | None = None) -> RawTable:
    """The source for a data frame, a dict of columns or a list of dicts."""
    library = frame_library(data)
    index: frozenset[str] = frozenset()
    named: list[tuple[Any, Any]]
    if library == "polars":
        named = list(zip(data.columns, data.get_columns(), strict=True))
    elif library == "pyarrow":
        stored = zip(data.column_names, data.columns, strict=True)
        named = [(name, values) for name, values in stored if not re.match(NAMELESS_INDEX, name)]
        index, categories = pandas_layout(data.schema.pandas_metadata or {})
        named = [(name, _from_arrow(values, True) if name in categories else values) for name, values in named]
    elif library == "pandas" or isinstance(data, Mapping):
        check_width(len(data.keys()), "the table")
        named = list(data.items())
    else:
        named = columns_of(data)
    # pandas gives this name to a column that had none in its file.
    header = ["" if name == f"Unnamed: {position}" else name for position, (name, _) in enumerate(named)]
    if not all(map(_holds_numbers, (values for _, values in named))):
        check_polars_runs()
    try:
        raw = InMemory(header, [_series(name, values) for name, values in named], Places(file=file))
    except UnicodeEncodeError as error:
        raise InputError(f"The table holds text that is not valid Unicode: {quoted(error.object)}.") from None
    raw.index = index
    return raw


def pandas_layout(metadata: Mapping[str, Any]) -> tuple[frozenset[str], dict[str, int]]:
    """From what pandas records beside an Arrow table: its index, and its categories with their numbers of levels."""
    index = frozenset(name for name in metadata.get("index_columns", ()) if isinstance(name, str))
    categories = (column for column in metadata.get("columns", ()) if column["pandas_type"] == "categorical")
    return index, {column.get("field_name"): column["metadata"]["num_categories"] for column in categories}


def columns_of(records: Sequence[Any], name: str = "the table") -> list[tuple[Any, list[Any]]]:
    if stray := [index for index, record in enumerate(records, 1) if not isinstance(record, Mapping)]:
        raise InputError(f"Row {stray[0]} is not a dict of names and values, as each row of {name} must be.")
    keys = dict.fromkeys(key for record in records for key in record)
    check_width(len(keys), name)
    return [(key, [record.get(key) for record in records]) for key in keys]


def _holds_numbers(values: Any) -> bool:
    """Plain numbers take none of Polars' threads."""
    if isinstance(values, list):
        return all(isinstance(value, int | float) for value in values)
    dtype = getattr(values, "dtype", None)
    return dtype.is_numeric() if isinstance(dtype, pl.DataType) else isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _series(name: object, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return from_objects(values.to_list()) if isinstance(values.dtype, pl.Object) else values
    library = type(values).__module__.partition(".")[0]
    if library == "pyarrow":
        return _from_arrow(values)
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
    return from_objects([values] if single else list(values))


def _from_arrow(values: Any, declared: bool = False) -> pl.Series:
    import pyarrow as pa

    stored = values.type
    if pa.types.is_timestamp(stored) and ":" in (stored.tz or ""):
        return evaluate(pl.Series(values.cast(pa.timestamp(stored.unit, "UTC"))), at_offset(pl.first(), stored.tz))
    if pa.types.is_decimal256(stored) or pa.types.is_interval(stored):
        return from_objects(values.to_pylist())
    elif pa.types.is_dictionary(stored) and (declared or stored.ordered):
        whole = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        return category(_from_arrow(whole.dictionary), pl.Series(whole.indices).cast(pl.Int64))
    return pl.Series(values)


def category(levels: pl.Series, codes: pl.Series) -> pl.Series:
    levels = as_text(levels)
    return levels.cast(pl.Enum([level for level in dict.fromkeys(levels.to_list()) if level is not None]))[codes]


def _from_pandas(values: Any) -> pl.Series:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(values.to_numpy())
    if dtype.name == "category":
        stored = values.array.codes
        codes = pl.Series(stored.astype(np.uint32))
        codes = codes.scatter(np.flatnonzero(stored < 0), None) if stored.min(initial=0) < 0 else codes
        return category(_from_pandas(dtype.categories), codes)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(values.array.__arrow_array__())
    if getattr(dtype, "tz", None) is not None:
        return _from_zoned(values.array)
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        filled = _from_numpy(values.to_numpy(dtype=dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)))
        return filled.scatter(np.flatnonzero(values.isna()), None)
    return from_objects([None if gap else value for value, gap in zip(values.tolist(), values.isna(), strict=True)])


def _from_zoned(times: Any) -> pl.Series:
    """In their own zone, if Polars knows it, and otherwise as text with each one's offset."""
    moments = _from_numpy(times.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    if fixed := re.fullmatch(r"UTC([-+]\d\d:\d\d)", str(times.tz)):
        return evaluate(moments, at_offset(pl.first(), fixed[1]))
    try:  # Polars may have been told to accept any name, for the sake of files
        return moments.dt.convert_time_zone(ZoneInfo(str(times.tz)).key)
    except (pl.exceptions.PolarsError, KeyError, ValueError):
        return pl.Series([str(time) if time == time else None for time in times], dtype=pl.String)


def _from_numpy(values: np.ndarray[Any, Any]) -> pl.Series:
    kind = values.dtype.kind
    if kind in "mM":
        return pl.Series(values if np.datetime_data(values.dtype)[0] == "ns" else values.astype(f"{kind}8[us]"))
    if kind == "f" and values.itemsize not in (4, 8):
        return pl.Series(values.astype(np.float64))
    if kind in "iufb":
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    return from_objects((values.astype(str) if kind == "S" else values).tolist())


def from_objects(values: list[Any]) -> pl.Series:
    """Python values. If their types are mixed they become text, to be judged like the cells of a file."""
    types = set(map(type, values)) - {type(None)}
    try:
        if types in ({str}, {bool}, {int}, {datetime.date}, {datetime.timedelta}):
            return pl.Series(values)
        if bool not in types and all(issubclass(kind, _NUMBER) for kind in types):
            if types <= {float} or not _are_long_ids(values):
                return pl.Series([None if value is None else float(value) for value in values], dtype=pl.Float64)
            return pl.Series([int(value) if _is_present(value) else None for value in values], dtype=pl.Int128)
    except (OverflowError, TypeError, ValueError):
        pass  # integers too large for a machine word
    return pl.Series([None if value is None else _spelled(value) for value in values], dtype=pl.String)


def _is_present(number: Any) -> bool:
    return number is not None and number == number


def _are_long_ids(numbers: list[Any]) -> bool:
    """Whether they are whole, and a float would round some."""
    present = list(filter(_is_present, numbers))
    return any(2**53 < abs(value) < 2**127 for value in present) and all(value % 1 == 0 for value in present)


def _spelled(value: object) -> str:
    fraction = isinstance(value, float | np.floating) or (isinstance(value, Decimal) and "." in str(value))
    return spell(float(str(value))) if fraction else str(value)
