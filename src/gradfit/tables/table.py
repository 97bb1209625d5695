"""One or more sources with the same columns, read as one table."""

import datetime
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import ceil

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import Note, listed, option, quoted, suggestion
from gradfit.options.groups import ReadingOptions
from gradfit.records import replace
from gradfit.tables.cells import dates
from gradfit.tables.cells.missing import as_text
from gradfit.tables.kinds import CLOCK, ColumnType, UnreadableColumn
from gradfit.tables.paths import File, check_unchanged
from gradfit.tables.raw import Chunk, RawTable, is_small, name_key
from gradfit.tables.reader import Batch, Part, read_parts
from gradfit.tables.sampler import Sampler

_EMPTY = ColumnType("empty")
# The notes that may explain why a column is not found.
_PLACING = ("other-sheets", "title-lines")
_WIDEST_SPAN = 50  # of years in two digits; past that, some may be a century off


class Table:
    def __init__(
        self, raws: Sequence[RawTable], files: Sequence[File], reading: ReadingOptions, expected: Sequence[str]
    ) -> None:
        """A column that a model `expected` goes by the model's spelling of its name. Raw rows keep the table's."""
        first = raws[0]
        self.separator = first.separator
        self._name_columns(first.schema)
        self.as_written = self.columns
        if not first.schema.keys() >= set(expected):
            spelled = {self.find(name): name for name in expected}
            self._name_columns(spelled.get(name, name) for name in self.columns)
            first.rename(self.columns)
        self.unnamed, self.has_header = first.unnamed, first.has_header
        self.index = first.index
        self._files = files
        self.paths = tuple(file.path for file in files)
        self.size = sum(raw.size for raw in raws)
        self.small = is_small(self.size, len(self.columns))
        self.notes = [note for raw in raws for note in raw.notes]
        self._name, self._first_notes, self._reading = first.name, first.notes, reading
        for raw in raws[1:]:
            self._align(raw)
        categorical, numeric = (tuple(map(self.resolve, names)) for names in (reading.categorical, reading.numeric))
        if both := set(categorical) & set(numeric):
            raise InputError(f"{quoted(min(both))} is in both {option('categorical')} and {option('numeric')}.")
        self._samplers = [Sampler(raw, replace(reading, categorical=categorical, numeric=numeric)) for raw in raws]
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
            present = set(names)
            differences = {
                "lacks": [name for name in self.columns if name not in present],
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
        trained = trained or {}
        types = {name: trained.get(name, _EMPTY).settled for name in names}
        names, numbers = list(types), dict.fromkeys(numbers)
        first_sample = None
        for sampler in self._samplers:
            self._heed_remarks(sampler.raw, types)
            unknown = [name for name in names if name not in trained and types[name].kind == "empty"]
            categories = any(types[name].kind == "label" for name in numbers)
            sample = sampler.sample(names, types) if unknown or categories else None
            if sample is not None:
                types |= {name: sampler.infer(name, sample) for name in unknown}
                for name in unknown:
                    if types[name].category and name not in numbers:
                        advice = f"Use {option('numeric', name)} if they are numbers."
                        self.notes.append(
                            Note("codes", f"Read column {quoted(name)} as codes, since some start with 0. {advice}")
                        )
                for name in numbers:
                    if types[name].kind == "label":
                        types[name] = sampler.with_numbers(name, types[name], sample.cells(name))
            sampler.study(types, sample)
            first_sample = sample if sampler is self._samplers[0] else first_sample
        texts = {
            name for sampler in self._samplers for name, dtype in sampler.raw.schema.items() if not dtype.is_numeric()
        }
        for name, column in types.items():
            if column.kind == "label" and not column.levels:
                types[name] = replace(column, levels=self._samplers[0].raw.declared(name))
            elif column.kind == "date" or (column.kind == "number" and name in texts):
                types[name] = self._as_written(name, column)
        types |= self._with_centuries(types, first_sample)
        self.notes[:] = dict.fromkeys(self.notes)
        return types

    def _heed_remarks(self, raw: RawTable, used: Mapping[str, ColumnType]) -> None:
        for name, remark in raw.remarks.items():
            if name in used:
                if isinstance(remark, str):
                    raise UnreadableColumn(remark, name)
                self.notes.append(remark)

    def _as_written(self, name: str, column: ColumnType) -> ColumnType:
        """A type of numbers or dates, with the style and the unit that all the sources agree on."""
        samplers = self._samplers
        shown = {sampler.styles.known(name, column.kind) for sampler in samplers} - {None}
        if len(shown) == 1 and column.style not in shown:
            column = replace(column, style=shown.pop())
        if column.date_format and dates.order_of(column.date_format) not in (None, column.style):
            column = replace(column, date_format=None)
        for sampler in samplers:
            sampler.styles.choose(name, column)
        if unit := column.unit or next((sampler.units[name] for sampler in samplers if name in sampler.units), None):
            given = self._reading.date_format if dates.is_time_format(self._reading.date_format) else None
            column = replace(column, unit=unit, date_format=(given or column.date_format) if unit == CLOCK else None)
            self.notes.append(Note("unit", f"Read column {quoted(name)} as {_meaning(column)}."))
        if any(name in sampler.unusual or getattr(sampler.raw.schema[name], "time_zone", None) for sampler in samplers):
            column = replace(column, plain=False, zoned=column.zoned or any(name in own.zoned for own in samplers))
        return column

    def _with_centuries(self, types: Mapping[str, ColumnType], sample: Chunk | None) -> dict[str, ColumnType]:
        """The types of the dates that have years of two digits. The `sample` is the first source's."""
        given = self._reading.first_year
        dated = {name: own for name, own in types.items() if own.kind == "date" and (given or own.first_year is None)}
        years: dict[str, set[int]] = {}
        for sampler in self._samplers:
            for name, year in sampler.short_years(dated, sample):
                years.setdefault(name, set()).add(year)
            sample = None
        return {name: replace(types[name], first_year=self._first_year(name, own)) for name, own in years.items()}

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
        self.notes.append(Note("short-years", f"Read the years in column {quoted(name)} as {first} to {last}."))
        return start

    def decimal_mark(self, trained: Iterable[ColumnType] = ()) -> str:
        """The mark of a text file's own numbers or, if they show none, of the file that a model was trained on."""
        if self.separator is None:
            return "."
        marks = {self._reading.decimal} if self._reading.decimal else self._samplers[0].styles.marks
        if not marks and self.separator == ";":
            marks = {column.style for column in trained if column.kind == "number" and column.style}
        return "," if marks == {","} else "."

    def batches(
        self, types: Mapping[str, ColumnType], keep_raw: bool = False, lenient: bool = False
    ) -> Iterator[Batch]:
        """The rows, in order. If `lenient` or with `keep_raw`, a cell that cannot be read is reported, not raised."""
        schemas = [sampler.raw.schema for sampler in self._samplers]
        # The input's columns are to be written to one file, where each can have only one type.
        mixed = {name for name in self.columns if keep_raw and len({schema[name] for schema in schemas}) > 1}

        def raw_rows(chunk: Chunk) -> pl.DataFrame:
            columns = (as_text(chunk.columns[name]) if name in mixed else chunk.columns[name] for name in self.columns)
            return pl.DataFrame(dict(zip(self.as_written, columns, strict=True)))

        parts = [Part(sampler, sampler.raw) for sampler in self._samplers]
        yield from read_parts(parts, types, lenient or keep_raw, raw_rows if keep_raw else None)
        check_unchanged(self._files)

    def parts(self, count: int) -> list[Part]:
        """Pieces in row order, which other processes can read: about `count`, where the sources can be split."""
        return [
            Part(sampler, piece)
            for sampler in self._samplers
            for piece in sampler.raw.split(max(ceil(count * sampler.raw.size / max(self.size, 1)), 1))
        ]


def _meaning(column: ColumnType) -> str:
    if column.unit != CLOCK:
        return "fractions: 25% is 0.25" if column.unit == "%" else f"numbers in {quoted(column.unit)}"
    if column.date_format == dates.MINUTES:
        return f"days, with 36:00 as minutes and seconds. Use {option('date_format', dates.HOURS)} if they are hours"
    return f"days, with 18:00 as 18 hours, or 0.75. Use {option('date_format', dates.MINUTES)} if they are minutes"
