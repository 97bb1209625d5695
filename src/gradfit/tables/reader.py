"""One source's cells → typed values."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from gradfit import progress
from gradfit.messages import Note, quoted
from gradfit.records import cached_property, replace
from gradfit.tables.cells import dates, labels, numbers, units
from gradfit.tables.cells.codes import Labels, joined
from gradfit.tables.cells.missing import all_read, as_floats, evaluate, present_values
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
from gradfit.tables.kinds import CLOCK, ColumnType, Reread
from gradfit.tables.raw import Chunk, Places, RawTable
from gradfit.tables.sampler import Sampler
from gradfit.tables.totals import RunningSums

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


class Part:
    """A source, or a range of its rows. Another process can read it."""

    def __init__(self, sampler: Sampler, piece: RawTable) -> None:
        self.sampler = sampler
        self.piece = piece
        self.raw, self.reading, self.styles = sampler.raw, sampler.reading, sampler.styles

    def batches(self, types: Mapping[str, ColumnType]) -> Iterator[Batch]:
        return read_parts([self], types)

    def chunks(self, types: Mapping[str, ColumnType], everything: bool) -> Iterator[Chunk]:
        self.sampler.study(types)
        if everything:
            chunks = self.piece.chunks(list(self.raw.schema))
        else:
            chunks = self.piece.chunks(list(types), lambda name: self.sampler.direct_type(name, types[name]))
        return self.sampler.totals.without(chunks, self.piece.reaches_end)

    def batch(self, chunk: Chunk, types: Mapping[str, ColumnType], start: int, lenient: bool) -> Batch:
        """If `lenient`, a cell that cannot be read is null, and the batch's `problems` say why."""
        columns, corrected = {}, {}
        problems: dict[int, str] = {}
        for name, column in types.items():
            if self._is_ready(chunk.columns[name], column):
                columns[name] = chunk.columns[name]
                continue
            cells = chunk.cells(name)
            if not lenient and (better := self.sampler.correction(name, chunk, column)):
                corrected[name] = better
            if column.kind == "label":
                continue
            values, faults = self._values(name, self.raw.stored(name, cells), column, chunk.places)
            for row, fault in faults.items():
                if not lenient:
                    place = chunk.places.of(row)
                    raise refusal(name, cells[row], fault, place, self.sampler.header_advice(place, faults))
                problems.setdefault(row, f"{quoted(cells[row])} in {quoted(name)} {fault}")
            columns[name] = values.clone().scatter(list(faults), None) if faults else values
        if corrected:
            raise Reread(corrected)
        labels = {name: self._labels(name, own, chunk, lenient) for name, own in types.items() if own.has_labels}
        local = {name: chunk.cells(name) for name, own in types.items() if own.local and own.kind == "date"}
        zones = {name: dates.zone_offsets(own).to_numpy() for name, own in local.items() if dates.has_zones(own)}
        return Batch(columns, labels, start, chunk.height, problems=problems, places=chunk.places, zones=zones)

    def _na(self, name: str) -> tuple[str, ...]:
        """The user's words for missing. Either a code or its label stands for both."""
        na, pairs = self.reading.na, self.raw.value_labels.get(name, {}).items()
        missing = {*na, *numbers.missing_codes(na)}
        return *na, *(str(part) for pair in pairs if missing.intersection(pair) for part in pair)

    def _labels(self, name: str, column: ColumnType, chunk: Chunk, lenient: bool) -> Labels | Any:
        cells, reading = chunk.cells(name), self.reading
        declared = self.raw.declared(name)
        if cells.dtype in _NUMPY_TYPES and not (reading.na or declared or cells.has_nulls()):
            return cells.to_numpy()
        written = chunk.labels(name)
        if cells.dtype.is_numeric() and (named := self.raw.value_labels.get(name)):
            written = written.renamed([named.get(float(code), code) for code in written.texts])
        found = labels.respelled(written, self._na(name), (*reading.not_na, *column.levels, *declared))
        if not lenient and found is not written and labels.is_na(written.series).any() and "NA" not in found.series:
            self.sampler.check_na(name, cells, found.series, chunk.places)
        return replace(found, case=reading.label_case or ("keep" if declared else None))

    def _is_ready(self, cells: pl.Series, column: ColumnType) -> bool:
        """Whether the cells are their own values, as those of most columns are."""
        plain = column.kind == "number" and column.unit is None and not self.reading.na
        return plain and isinstance(cells.dtype, pl.Float64) and math.isfinite(cells.sum())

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
            values = as_floats(cells)
            if all_read(cells, values):
                return values, {}
            odd = cells.filter(values.is_null()).drop_nulls()
            self.sampler.plain[name] = False
            if present_values(odd, self.reading.na).null_count() == len(odd):
                return values, {}
        text = present_values(cells, self.reading.na)
        if column.boolean:
            text = text.str.to_lowercase().replace({"true": "1", "false": "0"})
        if not column.unit and not (bare := units.without_flags(text)).equals(text):
            message = f"Passed over the letters that flag some numbers in column {quoted(name)}, as in '10 b'."
            self.sampler.flags[name] = Note("flags", message)
            text = present_values(bare, self.reading.na)
        found = units.of(text) if column.unit else None
        if found is not None:
            text = units.amounts(text).zip_with(found.is_not_null(), text)
        self.styles.learn({(name, "number"): text}, places)
        mark = self.styles.choose(name, column) or "."
        values = numbers.parse(text, mark)
        faults: Faults = {}
        if len(rows := _unread(text, values)):
            faults = dict.fromkeys(rows, NOT_A_NUMBER)
            faults |= dict.fromkeys(rows.filter(numbers.shaped(text.gather(rows))), OTHER_MARK.format(mark))
        if found is not None:
            strays = found != column.unit
            if column.unit == "%":
                if name in self.sampler.units:  # a bare 5 among percentages may be 5% or 500%
                    strays |= found.is_null() & (values != 0)
                values = _hundredths(values).zip_with(found.is_not_null(), values)
            faults |= dict.fromkeys(strays.arg_true(), OTHER_UNIT.format(column.unit))
        return values, faults | self._other_currencies(name, text.set(values.is_null(), None))

    def _other_currencies(self, name: str, amounts: pl.Series) -> Faults:
        signs = amounts.str.extract(f"({numbers.CURRENCY})")
        if signs.null_count() == len(signs):
            return {}
        usual = self.sampler.currencies.setdefault(name, signs.drop_nulls()[0])
        return dict.fromkeys((signs != usual).arg_true(), OTHER_UNIT.format(usual))

    def _times(self, cells: pl.Series, column: ColumnType) -> tuple[pl.Series, Faults]:
        text = present_values(cells, self.reading.na)
        values = dates.clock(text, column.date_format)
        if values.null_count() == len(values):  # they are given as fractions of a day
            values = as_floats(text)
        return values, dict.fromkeys(_unread(text, values), NOT_A_TIME)

    def _dates(self, name: str, cells: pl.Series, column: ColumnType, places: Places) -> tuple[pl.Series, Faults]:
        if cells.dtype in (pl.Date, pl.Datetime) and not self.reading.na:
            return dates.days(cells), {}
        text = dates.trimmed(cells, self.reading.na)
        self.styles.learn({(name, "date"): text}, places)
        order = self.styles.choose(name, column)
        given = None if dates.is_time_format(self.reading.date_format) else self.reading.date_format
        date_format = given or column.date_format
        if order and dates.order_of(date_format) not in (None, order):
            date_format = None  # it was the training file's, and this file is written otherwise
        values = dates.parse(text, order or "day", date_format, column.first_year or dates.FIRST_YEAR)
        return values, dict.fromkeys(_unread(text, values), NOT_A_DATE.format(f"{order}-first " if order else ""))


def read_parts(
    parts: Sequence[Part],
    types: Mapping[str, ColumnType],
    lenient: bool = False,
    raw_rows: Callable[[Chunk], pl.DataFrame] | None = None,
) -> Iterator[Batch]:
    """Each batch waits for the next, so that a note found after the last row has a batch to travel in."""
    held: Batch | None = None
    notes: list[Note] = []
    start, done, size = 0, 0, max(sum(part.piece.size for part in parts), 1)
    for part in parts:
        piece, running = part.piece, RunningSums(types)
        for chunk in part.chunks(types, everything=raw_rows is not None):
            progress.report("Reading", None if chunk.share is None else (done + chunk.share * piece.size) / size)
            notes += [note for note in chunk.notes if note not in piece.notes]
            if chunk.height:
                if held is not None:
                    yield held
                batch = part.batch(chunk, types, start, lenient)
                part.sampler.totals.watch(running, batch.columns, chunk.height)
                held = replace(batch, raw=raw_rows and raw_rows(chunk), notes=tuple(notes))
                start += chunk.height
                notes = []
        done += piece.size
        notes += part.sampler.flags.values()
    if held is not None:
        yield replace(held, notes=(*held.notes, *notes))


def _hundredths(values: pl.Series) -> pl.Series:
    """By moving the decimal point, since 0.7 ÷ 100 is not the float that 0.007 is."""
    return as_floats(values.cast(pl.String) + "e-2").fill_null(values / 100)


def _unread(text: pl.Series, values: pl.Series) -> pl.Series:
    return (values.is_null() & text.is_not_null()).arg_true()
