"""Tables whose columns already have types."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import counted, quoted
from gradfit.records import cached_property
from gradfit.tables.cells.codes import Labels
from gradfit.tables.cells.missing import last_cell
from gradfit.tables.raw import SAMPLE_ROWS, Chunk, ParseAs, Places, RawTable, enlargement

CHUNK_CELLS = 2**21
SAMPLE_CELLS = 2**17


def chunk_rows(columns: int, small: bool) -> int:
    if small:
        return min(max(SAMPLE_CELLS // max(columns, 1), 100), SAMPLE_ROWS)
    return max(CHUNK_CELLS // max(columns, 8), 100) * enlargement(columns)


class Typed(RawTable):
    rows = 0  # if only reading them all would tell
    places = Places()

    @abstractmethod
    def runs(self, names: Sequence[str], small: bool) -> Iterator[list[pl.Series]]:
        """These columns, a run of rows at a time."""

    @abstractmethod
    def ends(self, names: Sequence[str]) -> list[pl.Series]:
        """These columns, or at least their last row."""

    def chunks(self, names: Sequence[str], parse_as: ParseAs | None = None, small: bool = False) -> Iterator[Chunk]:
        headings = self.with_headings([])
        if small or 0 < self.rows <= SAMPLE_ROWS:
            read = self.with_headings(names)
        elif self.rows:
            read = list(names) or headings
        else:  # there is no cheap way to the last row, so the first text is read throughout
            read = list(dict.fromkeys([*names, *headings[:2]]))
        start = 0
        for run in self.runs(read, small):
            places = self.places.after_rows(start)
            start += len(run[0])
            last_row = {}
            if start == self.rows > SAMPLE_ROWS:
                last_row = dict(zip(headings, map(last_cell, self.ends(headings)), strict=True))
            share = start / self.rows if self.rows else None
            coded = self._coded if len(run[0]) == self.rows else {}
            yield Chunk(dict(zip(read, run, strict=True)), places, len(run[0]), share, last_row=last_row, coded=coded)

    @cached_property
    def _coded(self) -> dict[str, Labels]:
        """For a table that is one chunk, however often it is read."""
        return {}

    def in_runs(self, columns: list[pl.Series], small: bool) -> Iterator[list[pl.Series]]:
        rows = chunk_rows(len(self.text_columns() if small else columns), small)  # only text takes long to judge
        height = len(columns[0]) if columns else 0
        for start in range(0, height, rows):
            yield columns if rows >= height else [cells.slice(start, rows) for cells in columns]

    def has_rows(self) -> bool:
        return self.rows > 0 or super().has_rows()


class InMemory(Typed):
    def __init__(self, header: Sequence[object], columns: Sequence[pl.Series], places: Places) -> None:
        self.name = places.file or self.name
        self.name_columns(header, [column.dtype for column in columns])
        self.columns = [cells.alias("") if cells.name else cells for cells in columns]
        self.rows = len(columns[0]) if columns else 0
        for name, cells in zip(self.schema, columns, strict=True):
            if len(cells) != self.rows:
                raise InputError(
                    f"Column {quoted(name)} has {counted(len(cells), 'value')}, "
                    f"but {quoted(next(iter(self.schema)))} has {self.rows:,}."
                )
        self.places = places
        self.size = sum(int(cells.estimated_size()) for cells in columns)

    def ends(self, names: Sequence[str]) -> list[pl.Series]:
        return [self.columns[place] for place in self.positions(names)]

    def runs(self, names: Sequence[str], small: bool) -> Iterator[list[pl.Series]]:
        return self.in_runs(self.ends(names), small)
