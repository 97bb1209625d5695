"""One or more sources with the same columns, read as one table."""

import datetime
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from math import ceil
from pathlib import Path

import polars as pl
from msgspec import Struct

from gradfit import progress
from gradfit.errors import InputError
from gradfit.messages import Note, listed, option, quoted, suggestion
from gradfit.options.groups import ReadingOptions
from gradfit.records import replace
from gradfit.tables.cells import dates
from gradfit.tables.cells.missing import as_text
from gradfit.tables.kinds import CLOCK, ColumnType, UnreadableColumn
from gradfit.tables.raw import Chunk, RawTable, is_small, name_key
from gradfit.tables.reader import Batch, Reader
from gradfit.tables.totals import RunningSums

_EMPTY = ColumnType("empty")
# The notes that may explain why a column is not found.
_PLACING = ("other-sheets", "title-lines")
_WIDEST_SPAN = 50  # of years in two digits; past that, some may be a century off


class Table:
    def __init__(
        self,
        raws: Sequence[RawTable],
        paths: Sequence[Path],
        reading: ReadingOptions,
        expected: Sequence[str],
        check_unchanged: Callable[[], None] = lambda: None,
    ) -> None:
        """A column that a model `expected` goes by the model's spelling of its name. Raw rows keep the table's."""
        first = raws[0]
        self.separator, self._check_unchanged = first.separator, check_unchanged
        self._name_columns(first.schema)
        self.as_written = self.columns
        if not first.schema.keys() >= set(expected):
            spelled = {self.find(name): name for name in expected}
            self._name_columns(spelled.get(name, name) for name in self.columns)
            first.rename(self.columns)
        self.unnamed, self.has_header = first.unnamed, first.has_header
        self.index = first.index
        self.paths = tuple(paths)
        self.size = sum(raw.size for raw in raws)
        self.small = is_small(self.size, len(self.columns))
        self.notes = [note for raw in raws for note in raw.notes]
        self._name, self._first_notes, self._reading = first.name, first.notes, reading
        for raw in raws[1:]:
            self._align(raw)
        categorical, numeric = (tuple(map(self.resolve, names)) for names in (reading.categorical, reading.numeric))
        if both := set(categorical) & set(numeric):
            raise InputError(f"{quoted(min(both))} is in both {option('categorical')} and {option('numeric')}.")
        self._readers = [Reader(raw, replace(reading, categorical=categorical, numeric=numeric)) for raw in raws]
        if not self.columns:
            raise InputError(f"There are no columns in {self._name}.")
        if not any(raw.has_rows() for raw in raws):
            hint = f" Use {option('header', False)} if its one row is data." if first.header_rows else ""
            raise InputError(f"There are column names in {self._name}, but no rows.{hint}")

    def _name_columns(self, names: Iterable[str]) -> None:
        self.columns = tuple(names)
        self._by_key: dict[str, list[str]] = {}
        for name in self.columns:
            self._by_key.setdefault(name_key(name), []).append(name)

    def _align(self, raw: RawTable) -> None:
        """Give a further file's columns the first file's spelling."""
        names = [self.find(name) or name for name in raw.schema]
        if sorted(names) != sorted(self.columns):
            differences = {
                "lacks": [name for name in self.columns if name not in set(names)],
                "adds": [own for own, name in zip(raw.schema, names, strict=True) if self.find(name) is None],
            }
            how = listed(f"{verb} {listed(map(quoted, found), 5)}" for verb, found in differences.items() if found)
            raise InputError(
                f"The columns of {raw.name} differ from those of {self._name}: it {how or 'repeats a name'}."
            )
        raw.rename(names)

    def find(self, name: str) -> str | None:
        """The column of this name, or the only one that differs from it in padding, Unicode form or letter case."""
        fits = self._by_key.get(name_key(name), [])
        if len(fits) == 1:
            return fits[0]
        return name.strip() if name.strip() in fits else None

    def resolve(self, name: str) -> str:
        """Like `find`, but a name that fits no column is an error."""
        if (found := self.find(name)) is not None:
            return found
        if fits := self._by_key.get(name_key(name)):
            raise InputError(f"The name {quoted(name)} fits {listed(map(quoted, fits))}. Write it as the table does.")
        raise InputError(
            f"There is no column {quoted(name)} in {self._name}.{suggestion(name, self.columns)} "
            f"The columns are {listed(map(quoted, self.columns), 20)}.{self.misplacement()}"
        )

    def misplacement(self) -> str:
        """The end of a message about an absent column: what was assumed of where the table lies."""
        hint = "" if self.has_header else f" Use {option('names')}, or {option('header', True)} if row 1 has them."
        return hint + "".join(f" {note.message}" for note in self._first_notes if note.code in _PLACING)

    def types(
        self, names: Sequence[str], trained: Mapping[str, ColumnType] | None = None, numbers: Collection[str] = ()
    ) -> dict[str, ColumnType]:
        """The type of each named column. A `trained` type fixes the kind, and settles what this table leaves open.

        Some use takes each of `numbers` as numbers or dates, even if it is a category.
        """
        names = list(dict.fromkeys(names))
        trained = trained or {}
        types = {name: trained.get(name, _EMPTY).settled for name in names}
        first_sample = None
        for reader in self._readers:
            self._heed_remarks(reader.raw, types)
            unknown = [name for name in names if name not in trained and types[name].kind == "empty"]
            numeric = [*unknown, *(name for name in names if types[name].kind == "number" and not types[name].unit)]
            categories = any(types[name].kind == "label" for name in numbers)
            sample = reader.sample(names, numeric) if unknown or categories else None
            if sample is not None:
                types |= {name: reader.infer(name, sample) for name in unknown}
                for name in unknown:
                    if types[name].category and name not in numbers:
                        advice = f"Use {option('numeric', name)} if they are numbers."
                        self._note(
                            Note("codes", f"Read column {quoted(name)} as codes, since some start with 0. {advice}")
                        )
                for name in numbers:
                    if types[name].kind == "label":
                        types[name] = reader.with_numbers(name, types[name], sample.cells(name))
            reader.study(types, sample)
            first_sample = sample if reader is self._readers[0] else first_sample
        texts = {
            name for reader in self._readers for name, dtype in reader.raw.schema.items() if not dtype.is_numeric()
        }
        for name, column in types.items():
            if column.kind == "label" and not column.levels:
                types[name] = replace(column, levels=self._readers[0].declared(name))
            elif column.kind == "date" or (column.kind == "number" and name in texts):
                types[name] = self._as_written(name, column, first_sample)
        return types

    def _heed_remarks(self, raw: RawTable, used: Mapping[str, ColumnType]) -> None:
        for name, remark in raw.remarks.items():
            if name in used and isinstance(remark, str):
                raise UnreadableColumn(remark, name)
            if name in used and isinstance(remark, Note):
                self._note(remark)

    def _note(self, note: Note) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _as_written(self, name: str, column: ColumnType, first_sample: Chunk | None) -> ColumnType:
        """A type of numbers or dates, with the style, the unit and the century that all the sources agree on."""
        readers = self._readers
        shown = {reader.styles.known(name, column.kind) for reader in readers} - {None}
        if len(shown) == 1 and column.style not in shown:
            column = replace(column, style=shown.pop())
        if column.date_format and dates.order_of(column.date_format) not in (None, column.style):
            column = replace(column, date_format=None)
        for reader in readers:
            reader.styles.choose(name, column)
        if unit := column.unit or next((reader.units[name] for reader in readers if name in reader.units), None):
            given = self._reading.date_format if dates.is_time_format(self._reading.date_format) else None
            column = replace(column, unit=unit, date_format=(given or column.date_format) if unit == CLOCK else None)
            self._note(Note("unit", f"Read column {quoted(name)} as {_meaning(column)}."))
        if any(name in reader.unusual or getattr(reader.raw.schema[name], "time_zone", None) for reader in readers):
            column = replace(column, plain=False, zoned=column.zoned or any(name in own.zoned for own in readers))
        if column.kind == "date" and (column.first_year is None or self._reading.first_year):
            years = readers[0].short_years(name, column, first_sample)
            if years := years.union(*(reader.short_years(name, column) for reader in readers[1:])):
                column = replace(column, first_year=self._first_year(name, years))
        return column

    def _first_year(self, name: str, years: set[int]) -> int:
        start = self._reading.first_year or dates.first_year_of(years)
        full = [start + (year - start) % 100 for year in years]
        first, last = min(full), max(full)
        if not self._reading.first_year and (last - first > _WIDEST_SPAN or last > datetime.date.today().year):
            raise UnreadableColumn(
                f"Column {quoted(name)} has years of two digits, which may be {first} to {last}, but some could be a "
                f"century off. Name the earliest that they may be, as in {option('first_year', first)}, "
                "or write four digits.",
                name,
            )
        self._note(Note("short-years", f"Read the years in column {quoted(name)} as {first} to {last}."))
        return start

    def decimal_mark(self, trained: Iterable[ColumnType] = ()) -> str:
        """The mark of a text file's own numbers or, if they show none, of the file that a model was trained on."""
        if self.separator is None:
            return "."
        marks = {self._reading.decimal} if self._reading.decimal else self._readers[0].styles.marks()
        if not marks and self.separator == ";":
            marks = {column.style for column in trained if column.kind == "number" and column.style}
        return "," if marks == {","} else "."

    def batches(
        self, types: Mapping[str, ColumnType], keep_raw: bool = False, lenient: bool = False
    ) -> Iterator[Batch]:
        """The rows, in order. If `lenient` or with `keep_raw`, a cell that cannot be read is reported, not raised."""
        pieces = [(reader, reader.raw) for reader in self._readers]
        schemas = [reader.raw.schema for reader in self._readers]
        # The input's columns are to be written to one file, where each can have only one type.
        mixed = {name for name in self.columns if keep_raw and len({schema[name] for schema in schemas}) > 1}
        for batch in _batches(pieces, types, keep_raw, lenient or keep_raw):
            if batch.raw is not None and (mixed or len(pieces) > 1):
                columns = {name: batch.raw.get_column(name).alias("") for name in self.columns}
                batch = replace(batch, raw=pl.DataFrame(columns | {name: as_text(columns[name]) for name in mixed}))
            if batch.raw is not None and self.columns != self.as_written:
                batch = replace(batch, raw=batch.raw.rename(dict(zip(self.columns, self.as_written, strict=True))))
            yield batch
        self._check_unchanged()

    def parts(self, count: int) -> list["Part"]:
        """Pieces in row order, which other processes can read: about `count`, where the sources can be split."""
        return [
            Part(reader, piece)
            for reader in self._readers
            for piece in reader.raw.split(max(ceil(count * reader.raw.size / max(self.size, 1)), 1))
        ]


def _meaning(column: ColumnType) -> str:
    if column.unit != CLOCK:
        return "fractions: 25% is 0.25" if column.unit == "%" else f"numbers in {quoted(column.unit)}"
    if column.date_format == dates.MINUTES:
        return f"days, with 36:00 as minutes and seconds. Use {option('date_format', dates.HOURS)} if they are hours"
    return f"days, with 18:00 as 18 hours, or 0.75. Use {option('date_format', dates.MINUTES)} if they are minutes"


class Part(Struct, frozen=True):
    reader: Reader
    piece: RawTable

    def batches(self, types: Mapping[str, ColumnType]) -> Iterator[Batch]:
        return _batches([(self.reader, self.piece)], types, keep_raw=False, lenient=False)


def _batches(
    pieces: Sequence[tuple[Reader, RawTable]], types: Mapping[str, ColumnType], keep_raw: bool, lenient: bool
) -> Iterator[Batch]:
    """Each batch waits for the next, so that a note found after the last row has a batch to travel in."""
    held: Batch | None = None
    notes: list[Note] = []
    start, done, size = 0, 0, max(sum(piece.size for _, piece in pieces), 1)
    for reader, piece in pieces:
        running = RunningSums(types)
        for chunk in reader.chunks(piece, types, keep_raw):
            progress.report("Reading", None if chunk.share is None else (done + chunk.share * piece.size) / size)
            notes += [note for note in chunk.notes if note not in piece.notes]
            if chunk.height:
                if held is not None:
                    yield held
                batch = reader.batch(chunk, types, start, lenient)
                reader.totals.watch(running, batch.columns, chunk.height)
                held = replace(batch, raw=pl.DataFrame(dict(chunk.columns)) if keep_raw else None, notes=tuple(notes))
                start += chunk.height
                notes = []
        done += piece.size
        notes += reader.flags.values()
    if held is not None:
        yield replace(held, notes=(*held.notes, *notes))
