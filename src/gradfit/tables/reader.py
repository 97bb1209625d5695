"""One source's cells → typed values."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from gradfit.messages import Note, option, quoted
from gradfit.options.groups import ReadingOptions
from gradfit.records import cached_property, replace
from gradfit.tables.cells import dates, labels, numbers, units
from gradfit.tables.cells.codes import Labels, joined
from gradfit.tables.cells.inference import (
    STYLES,
    are_padded_codes,
    evident_type,
    has_many_numbers,
    infer_type,
    may_be_padded_codes,
)
from gradfit.tables.cells.missing import evaluate, is_text, present, present_values
from gradfit.tables.faults import (
    INFINITE,
    NOT_A_DATE,
    NOT_A_NUMBER,
    NOT_A_TIME,
    OTHER_MARK,
    OTHER_UNIT,
    Faults,
    refusal,
)
from gradfit.tables.kinds import CLOCK, NUMBER, ColumnType, Reread, UnreadableColumn
from gradfit.tables.raw import Chunk, Places, RawTable
from gradfit.tables.styles import Styles
from gradfit.tables.totals import Totals

_USUAL = {"number": r"^[-+]?\d*\.?\d+([eE][-+]?\d+)?$", "date": r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+Z?)?)?$"}
_CODES = ColumnType("label", category=True)  # digits that would have passed for numbers
_NUMPY_TYPES = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.Float32, pl.Float64}


class Batch(Struct, frozen=True, dict=True):
    """A run of rows. A column is there as numbers, as labels, or as both."""

    columns: Mapping[str, pl.Series]  # numbers and dates, as Float64 with null for a gap
    labels: Mapping[str, Labels | Any]  # stored numbers are their own labels, and stay a NumPy array
    start: int
    height: int
    raw: pl.DataFrame | None = None
    problems: dict[int, str] = {}  # for each row with a cell that cannot be read, why not
    notes: tuple[Note, ...] = ()
    places: Places = Places()
    zones: Mapping[str, Any] = {}  # for dates that are `local`, how far each is ahead of UTC, in days

    @cached_property
    def frame(self) -> pl.DataFrame:
        return pl.DataFrame({name: joined([own]).cells() for name, own in self.labels.items()} | dict(self.columns))

    def place(self, row: int) -> str:
        """Where a row of this batch is in its file or data frame."""
        return self.places.of(int(row))


class Reader:
    """Reads a source, or pieces of it, and remembers what it has learned of how the source is written."""

    def __init__(self, raw: RawTable, reading: ReadingOptions) -> None:
        self.raw, self.reading = raw, reading
        self.styles = Styles(raw, reading)
        self.totals = Totals(raw, reading.totals)
        self.units: dict[str, str] = {}  # of the columns whose sample shows one
        self.unusual: set[str] = set()  # the columns whose sample has more than plain numbers or ISO dates
        self.zoned = {name for name, dtype in raw.schema.items() if dates.is_zoned(dtype)}
        self.flags: dict[str, Note] = {}
        self._currencies: dict[str, str] = {}
        # For the text columns that have been sampled: whether Polars can parse the sample as it stands.
        self._plain: dict[str, bool] = {}
        self._na_is_gap: set[str] = set()

    def sample(self, names: Sequence[str], numeric: Iterable[str] = ()) -> Chunk | None:
        """The first rows, if there are any. Of the columns that may be `numeric`, the plain ones come parsed."""
        reading, evident = self.reading, {}
        if self.raw.first_cells and not (reading.na or reading.date_format or reading.decimal == ","):
            first = dict(zip(self.raw.schema, self.raw.first_cells, strict=False))
            evident = {name: evident_type(first[name]) for name in numeric if name not in reading.categorical}
        chunks = self.raw.chunks(names, (lambda name: evident.get(name, pl.String())) if evident else None, small=True)
        return next((chunk for chunk in self.totals.without(chunks) if chunk.height), None)

    def infer(self, name: str, chunk: Chunk) -> ColumnType:
        cells = chunk.cells(name)
        if name in self.reading.numeric:
            found = self.with_numbers(name, infer_type(cells, self.reading), cells)
            return NUMBER if found.kind == "label" else replace(found, levels=(), labelled=False, category=False)
        found = infer_type(cells, self.reading, name in self.reading.categorical, lambda: chunk.labels(name).series)
        if found != NUMBER:
            return found
        if are_padded_codes(cells):
            return _CODES
        return replace(found, tentative=True) if may_be_padded_codes(cells) else found

    def with_numbers(self, name: str, column: ColumnType, cells: pl.Series) -> ColumnType:
        """A category's type for a use that takes it as numbers or dates. Unchanged, if its cells are neither."""
        cells = self._stored(name, cells)
        found = infer_type(cells.cast(pl.String) if is_text(cells.dtype) else cells, self.reading)
        if found.kind not in STYLES and not found.boolean:
            return column
        kind = "number" if found.boolean else found.kind
        return replace(found, kind=kind, levels=column.levels, labelled=True, category=True)

    def _stored(self, name: str, cells: pl.Series) -> pl.Series:
        """The numbers of a column with value labels are its codes."""
        if isinstance(cells.dtype, pl.Enum) and name in self.raw.value_labels:
            return pl.Series(list(self.raw.value_labels[name])).gather(cells.to_physical())
        return cells

    def _na(self, name: str) -> tuple[str, ...]:
        """The user's words for missing. Either a code or its label stands for both."""
        na, pairs = self.reading.na, self.raw.value_labels.get(name, {}).items()
        missing = {*na, *numbers.missing_codes(na)}
        return *na, *(str(part) for pair in pairs if missing.intersection(pair) for part in pair)

    def declared(self, name: str) -> tuple[str, ...]:
        """The levels that the source declares for a column, in their order."""
        dtype = self.raw.schema[name]
        if name in self.raw.value_labels:
            dtype = pl.Enum(self.raw.value_labels[name].values())
        return labels.declared_levels(dtype) if isinstance(dtype, pl.Enum) else ()

    def study(self, types: Mapping[str, ColumnType], sample: Chunk | None = None) -> None:
        """Learn from the first rows how the numbers and dates among these columns are written."""
        names = [
            name
            for name, column in types.items()
            if column.kind in STYLES and name not in self._plain and isinstance(self.raw.schema[name], pl.String)
        ]
        if not names:
            return
        numeric = (name for name in names if types[name].kind == "number" and not types[name].unit)
        if (sample := sample or self.sample(list(types), numeric)) is None:
            return
        for name in names:
            cells = sample.cells(name)
            if cells.dtype.is_numeric():
                self._plain[name] = True
                if cells.dtype.is_float():
                    self.styles.settle(name, "number", ".")
                continue
            plain = cells.cast(pl.Float64, strict=False).null_count() == cells.null_count()
            text = cells if plain else present_values(cells, self.reading.na)
            if not plain and not text.str.contains(_USUAL[types[name].kind]).all():
                self.unusual.add(name)
                if types[name].kind == "date" and dates.has_zones(text):
                    self.zoned.add(name)
            if not plain and types[name].kind == "number" and (unit := units.shared(text.drop_nulls())):
                self.units[name] = unit
            if CLOCK not in (types[name].unit, self.units.get(name)):
                self.styles.learn(name, types[name].kind, text, sample.places)
            self._plain[name] = plain and not types[name].date_format

    def short_years(self, name: str, column: ColumnType, sample: Chunk | None = None) -> set[int]:
        """All the years that a column of dates gives in two digits, if its first rows have any."""

        def among(chunk: Chunk) -> set[int]:
            text = self._date_text(chunk.cells(name))
            return dates.short_years(text, column.style or "day", self.reading.date_format or column.date_format)

        if self.raw.schema[name].is_temporal() or not (sample := sample or self.sample([name])) or not among(sample):
            return set()
        return set().union(*(among(chunk) for chunk in self.raw.chunks([name]) if chunk.height))

    def chunks(self, piece: RawTable, types: Mapping[str, ColumnType], everything: bool) -> Iterator[Chunk]:
        self.study(types)
        if everything:
            chunks = piece.chunks(list(self.raw.schema))
        else:
            chunks = piece.chunks(list(types), lambda name: self._direct_type(name, types[name]))
        return self.totals.without(chunks, piece.reaches_end)

    def _direct_type(self, name: str, column: ColumnType) -> pl.DataType:
        """The type that Polars can parse a column to, such that it fails on any cell that needs more care."""
        if column.kind != "number" or column.labelled or column.tentative or not self._plain.get(name):
            return pl.String()
        return pl.Float64() if self.styles.known(name, "number") == "." else pl.Int64()

    def batch(self, chunk: Chunk, types: Mapping[str, ColumnType], start: int, lenient: bool) -> Batch:
        columns, problems = self._convert(chunk, types, lenient)
        labels = {name: self._labels(name, own, chunk, lenient) for name, own in types.items() if own.has_labels}
        local = {name: chunk.cells(name) for name, own in types.items() if own.local and own.kind == "date"}
        zones = {name: dates.zone_offsets(own).to_numpy() for name, own in local.items() if dates.has_zones(own)}
        return Batch(columns, labels, start, chunk.height, problems=problems, places=chunk.places, zones=zones)

    def _convert(
        self, chunk: Chunk, types: Mapping[str, ColumnType], lenient: bool
    ) -> tuple[dict[str, pl.Series], dict[int, str]]:
        """The numbers and dates. If `lenient`, a cell that cannot be read is null, and the second result says why."""
        columns, corrected = {}, {}
        problems: dict[int, str] = {}
        for name, column in types.items():
            if self._is_ready(chunk.columns[name], column):
                columns[name] = chunk.columns[name]
                continue
            cells = chunk.cells(name)
            if not lenient and (better := self._correction(name, chunk, column)):
                corrected[name] = better
            if column.kind == "label":
                continue
            values, faults = self._values(name, self._stored(name, cells), column, chunk.places)
            for row, fault in faults.items():
                if not lenient:
                    place = chunk.places.of(row)
                    raise refusal(name, cells[row], fault, place, self._header_advice(place, faults))
                problems.setdefault(row, f"{quoted(cells[row])} in {quoted(name)} {fault}")
            columns[name] = values.clone().scatter(list(faults), None) if faults else values
        if corrected:
            raise Reread(corrected)
        return columns, problems

    def _labels(self, name: str, column: ColumnType, chunk: Chunk, lenient: bool) -> Labels | Any:
        cells, reading = chunk.cells(name), self.reading
        declared = self.declared(name)
        if cells.dtype in _NUMPY_TYPES and not (reading.na or declared or cells.has_nulls()):
            return cells.to_numpy()
        written = chunk.labels(name)
        if cells.dtype.is_numeric() and (named := self.raw.value_labels.get(name)):
            written = written.renamed([named.get(float(code), code) for code in written.texts])
        found = labels.respelled(written, self._na(name), (*reading.not_na, *column.levels, *declared))
        if not lenient and found is not written and _is_na(written.series).any() and "NA" not in found.series:
            self._check_na(name, cells, found.series, chunk.places)
        return replace(found, case=reading.label_case or ("keep" if declared else None))

    def _is_ready(self, cells: pl.Series, column: ColumnType) -> bool:
        """Whether the cells are their own values, as those of most columns are."""
        plain = column.kind == "number" and column.unit is None and not self.reading.na
        return plain and isinstance(cells.dtype, pl.Float64) and math.isfinite(cells.sum())

    def _correction(self, name: str, chunk: Chunk, column: ColumnType) -> ColumnType | None:
        cells = chunk.cells(name)
        if column.kind == "empty" and cells.null_count() < len(cells):
            found = self.infer(name, chunk)
            return None if found.kind == "empty" else replace(found, labelled=column.labelled, local=column.local)
        if column.tentative and column.kind == "number":
            return replace(column, tentative=False, labelled=True, category=True) if are_padded_codes(cells) else None
        if column.tentative and has_many_numbers(present_values(chunk.labels(name).series, self.reading.na)):
            return ColumnType("number", labelled=column.labelled)
        return None

    def _check_na(self, name: str, cells: pl.Series, found: pl.Series, places: Places) -> None:
        """Ask about an NA among codes of two letters, unless the table writes other gaps in that way."""
        if name in self._na_is_gap or "NA" in self.reading.na:
            return
        rows = _is_na(cells).arg_true()
        if not len(rows) or not (sample := self.sample([name])):
            return
        if labels.are_codes(pl.concat([found.alias(""), present(sample.cells(name), self.reading.na).alias("")])):
            texts = (self.sample(self.raw.text_columns()) or sample).columns.values()
            others = (text for text in texts if _is_na(text).any())
            if all(labels.are_codes(present(text, self.reading.na)) for text in others):
                raise UnreadableColumn(
                    f"Column {quoted(name)} is ambiguous: among its codes of two letters, 'NA' in {places.of(rows[0])} "
                    f"may be one more. Use {option('not_na', 'NA')} if it is, "
                    f"or {option('na', 'NA')} if it means missing.",
                    name,
                )
        self._na_is_gap.add(name)

    def _values(self, name: str, cells: pl.Series, column: ColumnType, places: Places) -> tuple[pl.Series, Faults]:
        if column.kind == "empty":
            return pl.Series(dtype=pl.Float64).clear(len(cells)), {}
        if column.kind == "date":
            return self._dates(name, cells, column, places)
        faults: Faults = {}
        dtype = cells.dtype
        if column.unit == CLOCK and (column.date_format or dtype == pl.String) and not dtype.is_temporal():
            values, faults = self._times(cells, column)
        elif dtype.is_numeric() or (dtype == pl.Boolean and column.boolean):
            values = cells if dtype == pl.Float64 else cells.cast(pl.Float64)
        elif dtype in (pl.Duration, pl.Time):
            values = dates.days(cells)
        else:
            values, faults = self._numbers(name, cells, column, places)
        if codes := numbers.missing_codes(self._na(name), dtype == pl.Float32):
            values = evaluate(values, pl.when(~pl.first().is_in(codes)).then(pl.first()))
        if not math.isfinite(values.sum()):
            stored = values.to_numpy()
            faults |= dict.fromkeys(np.flatnonzero(np.isinf(stored)).tolist(), INFINITE)
            values = values.clone().scatter(np.flatnonzero(np.isnan(stored)), None)
        return values, faults

    def _numbers(self, name: str, cells: pl.Series, column: ColumnType, places: Places) -> tuple[pl.Series, Faults]:
        if cells.dtype == pl.String and self.styles.known(name, "number") == ".":
            values = cells.cast(pl.Float64, strict=False)
            if values.null_count() == cells.null_count():
                return values, {}
            odd = cells.filter(values.is_null()).drop_nulls()
            self._plain[name] = False
            if present_values(odd, self.reading.na).null_count() == len(odd):
                return values, {}
        text = present_values(cells, self.reading.na)
        if column.boolean:
            text = text.str.to_lowercase().replace({"true": "1", "false": "0"})
        if not column.unit and not (bare := units.without_flags(text)).equals(text):
            message = f"Passed over the letters that flag some numbers in column {quoted(name)}, as in '10 b'."
            self.flags[name] = Note("flags", message)
            text = present_values(bare, self.reading.na)
        found = units.of(text) if column.unit else None
        if found is not None:
            text = units.amounts(text).zip_with(found.is_not_null(), text)
        self.styles.learn(name, "number", text, places)
        mark = self.styles.choose(name, column) or "."
        values = numbers.parse(text, mark)
        faults: Faults = {}
        if len(rows := _unread(text, values)):
            faults = dict.fromkeys(rows, NOT_A_NUMBER)
            faults |= dict.fromkeys(rows.filter(numbers.shaped(text.gather(rows))), OTHER_MARK.format(mark))
        if found is not None:
            strays = found != column.unit
            if column.unit == "%":
                if name in self.units:  # a bare 5 among percentages may be 5% or 500%
                    strays |= found.is_null() & (values != 0)
                values = _hundredths(values).zip_with(found.is_not_null(), values)
            faults |= dict.fromkeys(strays.arg_true(), OTHER_UNIT.format(column.unit))
        return values, faults | self._other_currencies(name, text.set(values.is_null(), None))

    def _other_currencies(self, name: str, amounts: pl.Series) -> Faults:
        signs = amounts.str.extract(f"({numbers.CURRENCY})")
        if signs.null_count() == len(signs):
            return {}
        usual = self._currencies.setdefault(name, signs.drop_nulls()[0])
        return dict.fromkeys((signs != usual).arg_true(), OTHER_UNIT.format(usual))

    def _times(self, cells: pl.Series, column: ColumnType) -> tuple[pl.Series, Faults]:
        text = present_values(cells, self.reading.na)
        values = dates.clock(text, column.date_format)
        if values.null_count() == len(values):  # they are given as fractions of a day
            values = text.cast(pl.Float64, strict=False)
        return values, dict.fromkeys(_unread(text, values), NOT_A_TIME)

    def _date_text(self, cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.String and not self.reading.na and cells.str.contains("^[0-9].*[0-9Z]$").all():
            return cells  # none is padded, or a word for a gap
        text = present_values(cells, self.reading.na)
        return text.str.strip_suffix(".0") if cells.dtype.is_float() else text

    def _dates(self, name: str, cells: pl.Series, column: ColumnType, places: Places) -> tuple[pl.Series, Faults]:
        if cells.dtype in (pl.Date, pl.Datetime) and not self.reading.na:
            return dates.days(cells), {}
        text = self._date_text(cells)
        self.styles.learn(name, "date", text, places)
        order = self.styles.choose(name, column)
        given = None if dates.is_time_format(self.reading.date_format) else self.reading.date_format
        date_format = given or column.date_format
        if order and dates.order_of(date_format) not in (None, order):
            date_format = None  # it was the training file's, and this file is written otherwise
        values = dates.parse(text, order or "day", date_format, column.first_year or dates.FIRST_YEAR)
        return values, dict.fromkeys(_unread(text, values), NOT_A_DATE.format(f"{order}-first " if order else ""))

    def _header_advice(self, place: str, faults: Faults) -> str:
        """For faults that begin just below the header, and soon end."""
        head = self.sample([]) if self.raw.header_rows else None
        rows = next(row for row in range(len(faults) + 1) if row not in faults)
        if head is None or head.places.of(0) != place or not 0 < rows < min(head.height, 6):
            return ""
        return f" Use {option('header_rows', self.raw.header_rows + rows)} if the header runs that far."


def _hundredths(values: pl.Series) -> pl.Series:
    """By moving the decimal point, since 0.7 ÷ 100 is not the float that 0.007 is."""
    return (values.cast(pl.String) + "e-2").cast(pl.Float64, strict=False).fill_null(values / 100)


def _is_na(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars() == "NA"


def _unread(text: pl.Series, values: pl.Series) -> pl.Series:
    return (values.is_null() & text.is_not_null()).arg_true()
