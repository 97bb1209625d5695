"""Columns that already have types, in memory."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import counted, quoted
from gradfit.records import replace
from gradfit.tables.cells.missing import as_text
from gradfit.tables.raw import SAMPLE_ROWS, Chunk, ParseAs, Places, RawTable, enlargement

CHUNK_CELLS = 2**21
SAMPLE_CELLS = 2**17


def chunk_rows(columns: int, small: bool) -> int:
    if small:
        return min(max(SAMPLE_CELLS // max(columns, 1), 100), SAMPLE_ROWS)
    return max(CHUNK_CELLS // max(columns, 8), 100) * enlargement(columns)


def last_cells(columns: Iterable[pl.Series]) -> list[str]:
    return [as_text(cells[-1:])[0] or "" for cells in columns]


class InMemory(RawTable):
    def __init__(self, header: Sequence[object], columns: Sequence[pl.Series], places: Places) -> None:
        self.name_columns(header, [column.dtype for column in columns])
        self.columns = {
            name: cells.alias("") if cells.name else cells for name, cells in zip(self.schema, columns, strict=True)
        }
        self.height = len(columns[0]) if columns else 0
        for name, cells in self.columns.items():
            if len(cells) != self.height:
                raise InputError(
                    f"Column {quoted(name)} has {counted(len(cells), 'value')}, "
                    f"but {quoted(next(iter(self.schema)))} has {self.height:,}."
                )
        self.places, self.size = places, sum(int(cells.estimated_size()) for cells in columns)

    def has_rows(self) -> bool:
        return self.height > 0

    def rename(self, names: Sequence[str]) -> None:
        super().rename(names)
        self.columns = dict(zip(names, self.columns.values(), strict=True))

    def chunks(self, names: Sequence[str], parse_as: ParseAs | None = None, small: bool = False) -> Iterator[Chunk]:
        read = self.with_headings(names) if small or self.height <= SAMPLE_ROWS else names
        rows = chunk_rows(len(self.text_columns() if small else names), small)  # only text takes long to judge
        for start in range(0, self.height, rows):
            height = min(rows, self.height - start)
            columns = {name: self.columns[name] for name in read}
            if height < self.height:
                columns = {name: cells.slice(start, rows) for name, cells in columns.items()}
            share = (start + height) / self.height
            ends = (self.columns[name] for name in self.with_headings([])) if share == 1 and read is names else ()
            yield Chunk(columns, self._places_from(start, rows), height, share, (), last_cells(ends))

    def _places_from(self, start: int, rows: int) -> Places:
        if self.places.steps is None:
            return replace(self.places, first=self.places.first + start)
        return replace(self.places, steps=self.places.steps[start : start + rows])
