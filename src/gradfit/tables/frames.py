"""Sources whose columns already have types: data frames, in memory or lazy, and Parquet files."""

import copy
import datetime
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gradfit.errors import InputError
from gradfit.messages import counted, quoted
from gradfit.tables.cells import as_text
from gradfit.tables.kinds import frame_library
from gradfit.tables.source import Chunk, Places, Schema, Source, check_width, first_line

CHUNK_CELLS = 2**21
SAMPLE_CELLS = 2**17


def _chunk_rows(columns: int, small: bool) -> int:
    if small:
        return min(max(SAMPLE_CELLS // max(columns, 1), 100), 10_000)
    return max(CHUNK_CELLS // max(columns, 8), 100)


def _ranges(rows: int, count: int) -> list[tuple[int, int]]:
    return list(pairwise(sorted({rows * index // count for index in range(count + 1)})))


class InMemory(Source):
    def __init__(self, header: Sequence[object], columns: Sequence[pl.Series], places: Places) -> None:
        self.name_columns(header, [column.dtype for column in columns])
        for name, column in zip(self.schema, columns, strict=True):
            if len(column) != len(columns[0]):
                raise InputError(
                    f"Column {quoted(name)} has {counted(len(column), 'value')}, "
                    f"but {quoted(next(iter(self.schema)))} has {len(columns[0]):,}."
                )
        self.frame = pl.DataFrame([column.alias(name) for name, column in zip(self.schema, columns, strict=True)])
        self.places, self.size = places, int(self.frame.estimated_size())

    def chunks(self, names: Sequence[str], numeric: Schema | None = None, small: bool = False) -> Iterator[Chunk]:
        rows = _chunk_rows(len(names), small)
        positions = {name: index for index, name in enumerate(self.schema)}
        for start in range(0, self.frame.height, rows):
            piece = self.frame.slice(start, rows)
            yield Chunk(
                pl.DataFrame([piece.to_series(positions[name]).alias(name) for name in names]),
                self._places_from(start, rows),
                piece.height,
                (start + piece.height) / self.frame.height,
                last_row=[
                    cells[-1] if cells.dtype == pl.String or cells.dtype.is_numeric() else None for cells in piece
                ],
            )

    def _places_from(self, start: int, rows: int) -> Places:
        if self.places.steps is None:
            return replace(self.places, first=self.places.first + start)
        return replace(self.places, steps=self.places.steps[start : start + rows])


class Lazy(Source):
    """A Polars query, run again for each reading."""

    rows: int | None = None

    def __init__(self, query: pl.LazyFrame) -> None:
        self.query, self.places = query, Places()
        with self._failures():
            schema = query.collect_schema()
        self.name_columns(schema.names(), schema.dtypes())
        # Only running the query would tell, so it is taken to be too large to keep.
        self.size = 2**40

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = "the Parquet file is truncated or damaged" if self.places.file else "its query failed"
            raise InputError(f"Cannot read {self.name}: {cause} ({first_line(error)}).") from None

    def chunks(self, names: Sequence[str], numeric: Schema | None = None, small: bool = False) -> Iterator[Chunk]:
        positions = {name: index for index, name in enumerate(self.schema)}
        query = self.query.select(
            [pl.nth(positions[name]).alias(str(index)) for index, name in enumerate(names)] or pl.nth(0)
        )
        start = 0
        with self._failures():
            for frame in self._frames(query, _chunk_rows(len(names), small), small):
                places = replace(self.places, first=self.places.first + start)
                start += frame.height
                columns = [cells.alias(name) for cells, name in zip(frame, names, strict=False)]
                yield Chunk(pl.DataFrame(columns), places, frame.height, start / self.rows if self.rows else None)

    def _frames(self, query: pl.LazyFrame, rows: int, small: bool) -> Iterator[pl.DataFrame]:
        if small:
            yield query.head(rows).collect()
        else:
            yield from query.collect_batches(chunk_size=rows)


class Parquet(Lazy):
    rows: int

    def __init__(self, path: Path, name: str, constants: Mapping[str, str]) -> None:
        """`constants` are the columns that a partitioned folder keeps in its paths, as in `year=2024/`."""
        self.name, self.places = name, Places(file=name)
        with self._failures():
            query = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            stored = query.collect_schema()
            self.rows = query.select(pl.len()).collect().item()
            self.query = query.with_columns(
                pl.lit(value).alias(key) for key, value in constants.items() if key not in stored
            )
            schema = self.query.collect_schema()
        # pandas stores an index that has no name under this one.
        self.name_columns(["" if name == "__index_level_0__" else name for name in schema], schema.dtypes())
        self.size = max(8 * self.rows * len(schema), path.stat().st_size)

    def split(self, count: int) -> Sequence[Source]:
        pieces = []
        for start, stop in _ranges(self.rows, count):
            piece = copy.copy(self)
            piece.query, piece.rows = self.query.slice(start, stop - start), stop - start
            piece.places = replace(self.places, first=start + 1)
            pieces.append(piece)
        return pieces


def frame_source(data: Any) -> Source:
    """The source for a data frame, a dict of columns or a list of dicts."""
    if isinstance(data, pl.LazyFrame):
        return Lazy(data)
    library = frame_library(data)
    if library == "polars":
        named = [(cells.name, cells) for cells in data]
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
    return InMemory(header, [_series(name, values) for name, values in named], Places())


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
    return _from_objects(np.where(values.isna(), None, values.to_numpy(dtype=object)).tolist())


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
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
