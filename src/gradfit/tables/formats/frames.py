"""Sources whose columns already have types: data frames, in memory or lazy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import counted, quoted
from gradfit.tables.raw import Chunk, ParseAs, Places, RawTable, first_line

CHUNK_CELLS = 2**21
SAMPLE_CELLS = 2**17


def chunk_rows(columns: int, small: bool) -> int:
    if small:
        return min(max(SAMPLE_CELLS // max(columns, 1), 100), 10_000)
    return max(CHUNK_CELLS // max(columns, 8), 100)


class InMemory(RawTable):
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

    def chunks(self, names: Sequence[str], parse_as: ParseAs | None = None, small: bool = False) -> Iterator[Chunk]:
        rows = chunk_rows(len(names), small)
        positions = {name: index for index, name in enumerate(self.schema)}
        for start in range(0, self.frame.height, rows):
            piece = self.frame.slice(start, rows)
            frame = pl.DataFrame([piece.to_series(positions[name]).alias(name) for name in names])
            share = (start + piece.height) / self.frame.height
            last_row = self._last_row() if share == 1 else ()
            yield Chunk(frame, self._places_from(start, rows), piece.height, share, last_row=last_row)

    def _last_row(self) -> list[object]:
        return [cells[-1] if cells.dtype == pl.String or cells.dtype.is_numeric() else None for cells in self.frame]

    def _places_from(self, start: int, rows: int) -> Places:
        if self.places.steps is None:
            return replace(self.places, first=self.places.first + start)
        return replace(self.places, steps=self.places.steps[start : start + rows])


class Lazy(RawTable):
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

    def chunks(self, names: Sequence[str], parse_as: ParseAs | None = None, small: bool = False) -> Iterator[Chunk]:
        positions = {name: index for index, name in enumerate(self.schema)}
        query = self.query.select(
            [pl.nth(positions[name]).alias(str(index)) for index, name in enumerate(names)] or pl.nth(0)
        )
        start = 0
        with self._failures():
            for frame in self._frames(query, max(len(names), 1), small):
                places = replace(self.places, first=self.places.first + start)
                start += frame.height
                columns = [cells.alias(name) for cells, name in zip(frame, names, strict=False)]
                yield Chunk(pl.DataFrame(columns), places, frame.height, start / self.rows if self.rows else None)

    def _frames(self, query: pl.LazyFrame, columns: int, small: bool) -> Iterator[pl.DataFrame]:
        rows = chunk_rows(columns, small)
        if small:
            yield query.head(rows).collect()
        else:
            yield from query.collect_batches(chunk_size=rows)
