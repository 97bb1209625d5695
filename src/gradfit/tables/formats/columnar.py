"""Tables that Polars scans: Parquet and Arrow files, and the user's own lazy frames."""

import base64
import copy
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import Any

import polars as pl

from gradfit import limits
from gradfit.tables.cells.dates import at_offset
from gradfit.tables.cells.missing import is_text
from gradfit.tables.cells.numbers import AMBIGUOUS
from gradfit.tables.formats.detection import Format
from gradfit.tables.formats.frames import Typed, chunk_rows
from gradfit.tables.formats.objects import NAMELESS_INDEX, pandas_layout, raw_frame
from gradfit.tables.paths import File, temporary
from gradfit.tables.raw import Places, RawTable, check_held, enlargement, failing, is_small

# The most cells to decode at once.
STRIPE_CELLS = 12_000_000
_SCHEMA_BYTES = 2**22
_TINY_BYTES = 2**18
_HELD_BYTES = limits.WORKBOOK_BYTES // 4  # of a file that may be compressed
# The steps of a query's plan, and the functions in them, that are known to give the same rows in every run.
_STEADY_STEP = re.compile(r"\s*(\[|\w+ SCAN|PROJECT|ESTIMATED|SELECT|FILTER|FROM|WITH_COLUMNS|SLICE|ROW INDEX)")
_STEADY_CALL = re.compile(r"alias|\w*cast|is_\w+|not|fill_null|when|then|otherwise|abs|log|exp|sqrt|pow|round")
_DAMAGE = pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError


def raw_query(query: pl.LazyFrame, cleanup: ExitStack) -> RawTable:
    """A query such as `unique()` may give its rows in another order each time, so it is run only once."""
    with failing(Lazy.failure, *_DAMAGE):
        plan = query.explain(optimized=False)
        if " SCAN" not in plan:
            return raw_frame(query.collect())
        calls = re.findall(r"\.(\w+)\(", plan)
        if all(map(_STEADY_STEP.match, plan.splitlines())) and all(map(_STEADY_CALL.fullmatch, calls)):
            return Lazy(query)
        with temporary("the query's result", "rows.parquet", cleanup) as path:
            query.sink_parquet(path, compression="lz4")
    return Columnar(File(path, Lazy.name), Format.PARQUET)


def raw_arrow(file: File) -> RawTable:
    """Polars cannot read the gaps in a pandas Categorical, so pyarrow takes a file that has one, if it may be held."""
    # pyarrow may be absent, and fails on the intervals of pd.cut. Polars passes those over, and names any damage.
    refusal = f"Cannot read {file.name}: the Arrow file is truncated or damaged"
    with failing(refusal, *_DAMAGE), suppress(ImportError, TypeError, ValueError):
        with file.path.open("rb") as stored:
            start = stored.read(_SCHEMA_BYTES)
        if b'"pandas_type": "categorical"' in start and file.path.stat().st_size <= _HELD_BYTES and not file.constants:
            from pyarrow import ipc

            reader = ipc.open_file if start.startswith(b"ARROW1") else ipc.open_stream
            return raw_frame(reader(str(file.path)).read_all(), file.name)
    return Columnar(file, Format.ARROW)


class Lazy(Typed):
    """A Polars query, run again for each reading."""

    failure = "Cannot read the table: its query failed"

    def __init__(self, query: pl.LazyFrame) -> None:
        self.query = query
        schema = query.collect_schema()
        self.name_columns(schema.names(), schema.dtypes())
        # Only running the query would tell, so it is taken to be too large to keep.
        self.size = 2**40

    def runs(self, names: Sequence[str], small: bool) -> Iterator[list[pl.Series]]:
        with failing(self.failure, *_DAMAGE):
            yield from self._runs(self.positions(names), small)

    def ends(self, names: Sequence[str]) -> list[pl.Series]:
        with failing(self.failure, *_DAMAGE):
            return self.query.select(pl.nth(self.positions(names))).slice(self.rows - 1).collect().get_columns()

    def _runs(self, places: Sequence[int], small: bool) -> Iterator[list[pl.Series]]:
        query, rows = self.query.select(pl.nth(places)), chunk_rows(len(places), small)
        return map(_unnamed, [query.head(rows).collect()] if small else query.collect_batches(chunk_size=rows))


class Columnar(Lazy):
    """A Parquet or Arrow file."""

    def __init__(self, file: File, kind: Format) -> None:
        self.name, self.places = file.name, Places(file=file.name)
        self.failure = (
            f"Cannot read {file.name}: the {kind} file is truncated or damaged, "
            "or has a column of a type that Polars cannot read"
        )
        with failing(self.failure, *_DAMAGE):
            query, metadata = self._scan(file, kind)
            self.index, categories = pandas_layout(metadata)
            query = query.drop(pl.selectors.matches(NAMELESS_INDEX))
            stored = query.collect_schema()
            whole = _if_tiny(query, file.path, len(stored)) if kind == Format.PARQUET else None
            self.rows = query.select(pl.len()).collect(engine="in-memory").item() if whole is None else whole.height
            # What a program wrote in a folder's name has a decimal point.
            constants = {
                key: float(text) if AMBIGUOUS.fullmatch(text) else text for key, text in file.constants.items()
            }
            added = [
                *(pl.lit(value).alias(key) for key, value in constants.items() if key not in stored),
                *(
                    at_offset(pl.nth(index).to_physical().cast(pl.Datetime(dtype.time_unit, "UTC")), zone)
                    for index, dtype in enumerate(stored.dtypes())
                    if isinstance(dtype, pl.Datetime) and ":" in (zone := dtype.time_zone or "")
                ),
            ]
            categories = {
                name: count
                for name, count in categories.items()
                if name in stored and (stored[name].is_numeric() or is_text(stored[name]))
            }
            if categories:
                added += _as_declared(query, categories, file.path)
            self.query = query.with_columns(added) if added else query
            schema = self.query.collect_schema() if added else stored
            if whole is not None and not added:
                self.held = dict(enumerate(_unnamed(whole)))
            self.group_rows = self.rows
            if self.rows * len(schema) > STRIPE_CELLS:
                # Polars does not tell the size of a row group, but gives each one a chunk of its own.
                self.group_rows = query.select(pl.nth(0)).head(2**21).collect().to_series().chunk_lengths()[0]
        self.name_columns(schema.names(), schema.dtypes())
        self.size = max(8 * self.rows * len(schema), file.path.stat().st_size)

    def _scan(self, file: File, kind: Format) -> tuple[pl.LazyFrame, dict[str, Any]]:
        """The rows, and what pandas recorded beside them."""
        if kind == Format.PARQUET:
            metadata = pl.read_parquet_metadata(file.path)
            _allow_offsets(base64.b64decode(metadata.get("ARROW:schema", "")))
            return pl.scan_parquet(file.path, glob=False, hive_partitioning=False), json.loads(
                metadata.get("pandas", "{}")
            )
        with file.path.open("rb") as stored:
            _allow_offsets(start := stored.read(_SCHEMA_BYTES))
            stored.seek(-8, os.SEEK_END)
            end = stored.read()
        # Polars does not hand over an Arrow file's metadata.
        found = re.search(rb'\{"index_columns": [^\0]*\}(?=\0)', start)
        recorded = json.loads(found[0]) if found else {}
        if start.startswith(b"ARROW1"):
            return pl.scan_ipc(file.path, glob=False, hive_partitioning=False), recorded
        check_held(file.path.stat().st_size, self.name)
        if end != b"\xff\xff\xff\xff\0\0\0\0":
            raise ValueError("the stream has no end mark")
        return pl.read_ipc_stream(file.path).lazy(), recorded

    def _decoded(self, places: Sequence[int], start: int, rows: int) -> list[pl.Series]:
        """A small file, or the first part of a large one, is decoded only once: for the sample and the reading."""
        small = is_small(self.size, len(self.schema))
        if start and not small:
            self.held = {}
            return _unnamed(self.query.select(pl.nth(places)).slice(start, rows).collect())
        kept = self.rows if small else min(rows, self.rows)
        held = self.held
        if new := [place for place in places if len(held.get(place, ())) < kept]:
            query = self.query.select(pl.nth(new))
            decoded = query.collect(engine="in-memory") if small else query.head(kept).collect()
            self.held = held = {**held, **dict(zip(new, _unnamed(decoded), strict=True))}
        return [held[place] if rows >= self.rows else held[place].slice(start, rows) for place in places]

    def ends(self, names: Sequence[str]) -> list[pl.Series]:
        held = [self.held[place] for place in self.positions(names) if len(self.held.get(place, ())) == self.rows]
        return held if len(held) == len(names) else super().ends(names)

    def _runs(self, places: Sequence[int], small: bool) -> Iterator[list[pl.Series]]:
        # Left to itself, Polars reads far ahead, and decodes several row groups at a time.
        columns = len(places)
        parts = min(ceil(self.group_rows * columns / (STRIPE_CELLS * enlargement(columns))), 16)
        dtypes = list(self.schema.values())
        if small and any(not dtypes[place].is_numeric() for place in places):  # which may be long, and not in use
            rows, step = chunk_rows(columns, small), max(6, columns // 32) if parts > 1 else columns
        elif parts > 1:  # pyarrow puts a million rows in a group, so it is taken in parts, a few columns at a time
            rows, step = ceil(self.group_rows / parts), max(6, columns // 32)
        else:
            group = max(self.group_rows, 1)
            rows, step = max(STRIPE_CELLS // 2 // (group * columns), 1) * group, columns
        for start in range(0, self.rows, rows):
            stripes = (places[at : at + step] for at in range(0, columns, step))
            decoded = [cells for stripe in stripes for cells in self._decoded(stripe, start, rows)]
            yield from self.in_runs(decoded, small)

    def split(self, count: int) -> Sequence[RawTable]:
        pieces = []
        for start, stop in pairwise(sorted({self.rows * index // count for index in range(count + 1)})):
            piece = copy.copy(self)
            piece.query, piece.rows = self.query.slice(start, stop - start), stop - start
            piece.places = self.places.after_rows(start)
            piece.reaches_end = stop == self.rows
            pieces.append(piece)
        return pieces


def _unnamed(frame: pl.DataFrame) -> list[pl.Series]:
    return [cells.alias("") for cells in frame.get_columns()]


def _if_tiny(query: pl.LazyFrame, path: Path, columns: int) -> pl.DataFrame | None:
    """All of a file that takes hardly longer to read than to count. A few bytes may unpack to any number of rows."""
    if not columns or path.stat().st_size > _TINY_BYTES:
        return None
    most = _TINY_BYTES // columns
    with suppress(*_DAMAGE):  # which may be in a column that is not wanted
        if (rows := query.head(most).collect(engine="in-memory")).height < most:
            return rows
    return None


def _as_declared(query: pl.LazyFrame, counts: dict[str, int], path: Path) -> Iterator[pl.Expr]:
    """pandas' Categoricals, of so many levels, as Enums. Only pyarrow tells their order; numbers have none."""
    levels: dict[str, pl.Series] = {}
    with suppress(ImportError, StopIteration, ValueError):
        from pyarrow.parquet import ParquetFile

        first = next(ParquetFile(path).iter_batches(1, columns=list(counts)))
        for name, cells in zip(first.column_names, first.columns, strict=True):
            if name in counts and hasattr(cells, "dictionary") and len(cells.dictionary) >= counts[name]:
                levels[name] = pl.Series(cells.dictionary.to_pylist())
    places = {name: pl.nth(place) for place, name in enumerate(query.collect_schema())}
    if unordered := [places[name].unique().sort().implode() for name in counts if name not in levels]:
        levels |= {cells.name: cells[0] for cells in query.select(unordered).collect()}
    for name, found in levels.items():
        yield places[name].cast(pl.String).cast(pl.Enum(found.drop_nulls().cast(pl.String)))


def _allow_offsets(arrow_schema: bytes) -> None:
    """Polars refuses a whole file for one time zone like +05:30, and this is the switch that it offers."""
    if re.search(rb"\x06\0\0\0[-+]\d\d:[1-5]\d\0", arrow_schema):
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
