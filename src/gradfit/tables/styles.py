"""The decimal mark or date order of each column in one source, learned when a cell first depends on it."""

from collections.abc import Mapping

import polars as pl

from gradfit.messages import option, quoted
from gradfit.options.groups import ReadingOptions
from gradfit.records import cached_property
from gradfit.tables.cells import dates, numbers
from gradfit.tables.cells.inference import Doubt, infer_style
from gradfit.tables.cells.missing import present_values
from gradfit.tables.kinds import ColumnType, Kind, UnreadableColumn
from gradfit.tables.raw import Places, RawTable

_Use = tuple[str, Kind]  # a column, taken as numbers or as dates


class Styles:
    def __init__(self, raw: RawTable, reading: ReadingOptions) -> None:
        self.raw, self.reading = raw, reading
        self.settled: dict[_Use, str] = {}
        self._doubts: dict[_Use, tuple[Doubt, Places]] = {}

    def known(self, name: str, kind: Kind) -> str | None:
        """The style that the user gave, or else the one that this source has shown so far."""
        given = self.reading.decimal if kind == "number" else dates.order_of(self.reading.date_format)
        return given or self.settled.get((name, kind))

    def learn(self, texts: Mapping[_Use, pl.Series], places: Places) -> None:
        """Settle the columns' styles from these cells or, where they are ambiguous, in one pass over the source."""
        doubts = {}
        for (name, kind), text in texts.items():
            if self.known(name, kind) or (name, kind) in self._doubts:
                continue
            verdict = infer_style(text, kind)
            if isinstance(verdict, Doubt) and kind == "number":
                verdict = self._mark_around(verdict.cell) or verdict
            if isinstance(verdict, Doubt):
                doubts[name, kind] = verdict, places
            elif verdict:
                self.settled[name, kind] = verdict
        for chunk in self.raw.filled([name for name, _ in doubts]) if doubts else ():
            for name, kind in list(doubts):
                if isinstance(style := infer_style(present_values(chunk.cells(name), self.reading.na), kind), str):
                    self.settled[name, kind] = style
                    del doubts[name, kind]
            if not doubts:
                break
        self._doubts |= doubts

    def choose(self, name: str, column: ColumnType) -> str | None:
        """The style to read with. None means that no cell has depended on it yet."""
        key = name, column.kind
        if key not in self._doubts:
            return self.known(*key)
        doubt, places = self._doubts[key]
        if column.style in doubt.styles:
            return column.style
        if column.kind == "number" and self.raw.assumes_point and "." in doubt.cell:
            return "."
        cell = f"Column {quoted(name)} is ambiguous: {quoted(doubt.cell)} in {places.of(doubt.row)}"
        if column.kind == "number":
            raise UnreadableColumn(
                f"{cell} could have a decimal mark or a thousands mark, and nothing in the file tells which. "
                f"Use {option('decimal', '.')} or {option('decimal', ',')} to name the decimal mark.",
                name,
            )
        one, other, *_ = doubt.styles
        raise UnreadableColumn(
            f"{cell} could be {one}-first or {other}-first, and so could every date in the column. "
            f"Use {option('date_format', dates.EXAMPLES[one])} or {option('date_format', dates.EXAMPLES[other])} "
            f"to say which, or fit with {option('categorical', name)} if these are labels.",
            name,
        )

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the first rows show, in any column."""
        marks = set()
        names = [name for name, dtype in self.raw.schema.items() if dtype == pl.String][:200]
        sample = self.raw.head(names)
        for cells in map(sample.cells, names) if sample else ():
            text = present_values(cells, self.reading.na).drop_nulls()
            if isinstance(mark := infer_style(text, "number"), str) and not numbers.parse(text, mark).has_nulls():
                marks.add(mark)
        return marks

    def _mark_around(self, cell: str) -> str | None:
        """The decimal mark of an ambiguous cell, going by the other columns and the separator."""
        commas = self.raw.separator == ","
        if self.marks == {","}:
            # The columns and the separator disagree about 1.234, and neither is to be trusted over the other.
            return None if "." in cell and commas else ","
        return "." if self.marks == {"."} or commas else None
