"""What the first rows of one source say of its columns: their types, and how they are written."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import count

import polars as pl

from gradfit.messages import Note, option, quoted
from gradfit.options.groups import ReadingOptions
from gradfit.records import replace
from gradfit.tables.cells import dates, labels, units
from gradfit.tables.cells.inference import (
    STYLES,
    are_padded_codes,
    evident_type,
    has_many_numbers,
    infer_type,
    may_be_padded_codes,
)
from gradfit.tables.cells.missing import all_read, as_floats, is_text, present, present_values
from gradfit.tables.kinds import CLOCK, NUMBER, ColumnType, UnreadableColumn
from gradfit.tables.raw import Chunk, Places, RawTable
from gradfit.tables.styles import Styles
from gradfit.tables.totals import Totals

_USUAL = {"number": r"^[-+]?\d*\.?\d+([eE][-+]?\d+)?$", "date": r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+Z?)?)?$"}
_CODES = ColumnType("label", category=True)  # digits that would have passed for numbers


class Sampler:
    """Remembers what has been learned of a source, for every reading of it."""

    def __init__(self, raw: RawTable, reading: ReadingOptions) -> None:
        self.raw, self.reading = raw, reading
        self._categorical, self._numeric = set(reading.categorical), set(reading.numeric)
        self.styles = Styles(raw, reading)
        self.totals = Totals(raw, reading.totals)
        self.units: dict[str, str] = {}  # of the columns whose sample shows one
        self.unusual: set[str] = set()  # the columns whose sample has more than plain numbers or ISO dates
        self.zoned = {name for name, dtype in raw.schema.items() if dates.is_zoned(dtype)}
        self.flags: dict[str, Note] = {}
        self.currencies: dict[str, str] = {}
        # For the text columns that have been sampled: whether Polars can parse the sample as it stands.
        self.plain: dict[str, bool] = {}
        self._na_is_gap: set[str] = set()

    def sample(self, names: Sequence[str], types: Mapping[str, ColumnType] | None = None) -> Chunk | None:
        """The first rows, if there are any. Of the columns whose `types` allow it, the plain numbers come parsed."""
        reading, evident = self.reading, {}
        if types and self.raw.first_cells and not (reading.na or reading.date_format or reading.decimal == ","):
            first = dict(zip(self.raw.schema, self.raw.first_cells, strict=False))
            evident = {
                name: evident_type(first[name])
                for name, column in types.items()
                if column.kind in ("number", "empty") and not column.unit and name not in self._categorical
            }
        chunks = self.raw.chunks(names, (lambda name: evident.get(name, pl.String())) if evident else None, small=True)
        return next((chunk for chunk in self.totals.without(chunks) if chunk.height), None)

    def infer(self, name: str, chunk: Chunk) -> ColumnType:
        cells = chunk.cells(name)
        if name in self._numeric:
            found = self.with_numbers(name, infer_type(cells, self.reading), cells)
            return NUMBER if found.kind == "label" else replace(found, levels=(), labelled=False, category=False)
        found = infer_type(cells, self.reading, name in self._categorical, lambda: chunk.labels(name).series)
        if found != NUMBER:
            return found
        if are_padded_codes(cells):
            return _CODES
        return replace(found, tentative=True) if may_be_padded_codes(cells) else found

    def with_numbers(self, name: str, column: ColumnType, cells: pl.Series) -> ColumnType:
        """A category's type for a use that takes it as numbers or dates. Unchanged, if its cells are neither."""
        cells = self.raw.stored(name, cells)
        found = infer_type(cells.cast(pl.String) if is_text(cells.dtype) else cells, self.reading)
        if found.kind not in STYLES and not found.boolean:
            return column
        kind = "number" if found.boolean else found.kind
        return replace(found, kind=kind, levels=column.levels, labelled=True, category=True)

    def study(self, types: Mapping[str, ColumnType], sample: Chunk | None = None) -> None:
        """Learn from the first rows how the numbers and dates among these columns are written."""
        names = [
            name
            for name, column in types.items()
            if column.kind in STYLES and name not in self.plain and isinstance(self.raw.schema[name], pl.String)
        ]
        if not names or (sample := sample or self.sample(list(types), types)) is None:
            return
        texts = {}
        for name in names:
            cells, column = sample.cells(name), types[name]
            if cells.dtype.is_numeric():
                self.plain[name] = True
                if cells.dtype.is_float():
                    self.styles.settled[name, "number"] = "."
                continue
            plain = all_read(cells, as_floats(cells))
            text = cells if plain else present_values(cells, self.reading.na)
            if not plain and not text.str.contains(_USUAL[column.kind]).all():
                self.unusual.add(name)
                if column.kind == "date" and dates.has_zones(text):
                    self.zoned.add(name)
            if not plain and column.kind == "number" and (unit := units.shared(text.drop_nulls())):
                self.units[name] = unit
            if CLOCK not in (column.unit, self.units.get(name)):
                texts[name, column.kind] = text
            self.plain[name] = plain and not column.date_format
        self.styles.learn(texts, sample.places)

    def short_years(self, types: Mapping[str, ColumnType], sample: Chunk | None) -> Iterator[tuple[str, int]]:
        """Each of these columns of dates whose first rows have a year in two digits, with every such year in it."""

        def among(name: str, chunk: Chunk) -> set[int]:
            text = dates.trimmed(chunk.cells(name), self.reading.na)
            column = types[name]
            return dates.short_years(text, column.style or "day", self.reading.date_format or column.date_format)

        names = [name for name in types if not self.raw.schema[name].is_temporal()]
        if names and (sample := sample or self.sample(names)):
            names = [name for name in names if among(name, sample)]
            for chunk in self.raw.filled(names) if names else ():
                yield from ((name, year) for name in names for year in among(name, chunk))

    def direct_type(self, name: str, column: ColumnType) -> pl.DataType:
        """The type that Polars can parse a column to, such that it fails on any cell that needs more care."""
        if column.kind != "number" or column.labelled or column.tentative or not self.plain.get(name):
            return pl.String()
        return pl.Float64() if self.styles.known(name, "number") == "." else pl.Int64()

    def correction(self, name: str, chunk: Chunk, column: ColumnType) -> ColumnType | None:
        """Another type for a column, if these later rows contradict the first."""
        cells = chunk.cells(name)
        if column.kind == "empty" and cells.null_count() < len(cells):
            found = self.infer(name, chunk)
            return None if found.kind == "empty" else replace(found, labelled=column.labelled, local=column.local)
        if column.tentative and column.kind == "number":
            return replace(column, tentative=False, labelled=True, category=True) if are_padded_codes(cells) else None
        if column.tentative and has_many_numbers(present_values(chunk.labels(name).series, self.reading.na)):
            return ColumnType("number", labelled=column.labelled)
        return None

    def check_na(self, name: str, cells: pl.Series, found: pl.Series, places: Places) -> None:
        """Ask about an NA among codes of two letters, unless the table writes other gaps in that way."""
        if name in self._na_is_gap or "NA" in self.reading.na or not len(rows := labels.is_na(cells).arg_true()):
            return
        if (found.is_empty() or labels.are_codes(found)) and (sample := self.sample(self.raw.text_columns())):
            others = (text for other, text in sample.columns.items() if other != name and labels.is_na(text).any())
            if not all(labels.are_codes(present(text, self.reading.na)) for text in others):
                self._na_is_gap.update(self.raw.schema)
            elif labels.are_codes(self._first_labels(name)):
                raise UnreadableColumn(
                    f"Column {quoted(name)} is ambiguous: among its codes of two letters, 'NA' in {places.of(rows[0])} "
                    f"may be one more. Use {option('not_na', 'NA')} if it is, "
                    f"or {option('na', 'NA')} if it means missing.",
                    name,
                )
        self._na_is_gap.add(name)

    def _first_labels(self, name: str) -> pl.Series:
        """Those of the first chunk that has any."""
        cells = (present(chunk.cells(name), self.reading.na) for chunk in self.raw.filled([name]))
        return next((own for own in cells if own.null_count() < len(own)), pl.Series(dtype=pl.String))

    def header_advice(self, place: str, faults: Container[int]) -> str:
        """For faults that begin just below the header, and soon end."""
        head = self.sample([]) if self.raw.header_rows else None
        rows = next(row for row in count() if row not in faults)
        if head is None or head.places.of(0) != place or not 0 < rows < min(head.height, 6):
            return ""
        return f" Use {option('header_rows', self.raw.header_rows + rows)} if the header runs that far."
