"""One source's cells → typed values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import Note, option, quoted
from gradfit.options.groups import ReadingOptions
from gradfit.tables.cells import dates, labels, numbers
from gradfit.tables.cells.inference import STYLES, has_many_numbers, infer_type
from gradfit.tables.cells.missing import evaluate, present
from gradfit.tables.kinds import ColumnType, Reread
from gradfit.tables.raw import Chunk, Places, RawTable
from gradfit.tables.styles import Styles
from gradfit.tables.totals import without_totals

# The rows that cannot be read, each with the end of a sentence that starts with its cell.
Faults = dict[int, str]
_INFINITE = "is infinite"
_NOT_A_NUMBER = "is not a number"
_NOT_A_DATE = "is not a {}date"
_OTHER_MARK = "does not fit the decimal mark '{}'"
_OTHER_CURRENCY = "is not in {}, as the cells above it are"


@dataclass(frozen=True)
class Batch:
    """A run of rows. Numbers and dates are Float64, labels are String, and a missing cell is null."""

    frame: pl.DataFrame
    start: int
    raw: pl.DataFrame | None = None
    problems: pl.Series | None = None
    notes: tuple[Note, ...] = ()
    places: Places = field(default_factory=Places)

    def place(self, row: int) -> str:
        """Where a row of this batch is in its file or data frame."""
        return self.places.of(int(row))


class Reader:
    """Reads a source, or pieces of it, and remembers what it has learned of how the source is written."""

    def __init__(self, raw: RawTable, reading: ReadingOptions, categorical: frozenset[str]) -> None:
        self.raw, self.reading, self.categorical = raw, reading, categorical
        self.styles = Styles(raw, reading)
        self._codes = numbers.missing_codes(reading.na)
        self._currencies: dict[str, str] = {}
        # For the text columns that have been sampled: whether Polars can parse the sample as it stands.
        self._plain: dict[str, bool] = {}

    def sample(self, names: Sequence[str]) -> Chunk | None:
        """The first rows, if there are any."""
        chunks = without_totals(self.raw.chunks(names, small=True), self.raw)
        return next((chunk for chunk in chunks if chunk.height), None)

    def study(self, types: Mapping[str, ColumnType], sample: Chunk | None = None) -> None:
        """Learn from the first rows how the numbers and dates among these columns are written."""
        names = [
            name
            for name, column in types.items()
            if column.kind in STYLES and self.raw.schema[name] == pl.String and name not in self._plain
        ]
        if not names or (sample := sample or self.sample(names)) is None:
            return
        for name in names:
            cells = sample.cells(name)
            plain = cells.cast(pl.Float64, strict=False).null_count() == cells.null_count()
            self.styles.learn(
                name, types[name].kind, cells if plain else present(cells, self.reading.na), sample.places
            )
            self._plain[name] = plain

    def chunks(self, piece: RawTable, types: Mapping[str, ColumnType], everything: bool) -> Iterator[Chunk]:
        self.study(types)
        if everything:
            chunks = piece.chunks(list(self.raw.schema))
        else:
            chunks = piece.chunks(list(types), lambda name: self._direct_type(name, types[name]))
        return without_totals(chunks, self.raw) if piece.reaches_end else chunks

    def _direct_type(self, name: str, column: ColumnType) -> pl.DataType:
        """The type that Polars can parse a column to, such that it fails on any cell that needs more care."""
        if column.kind != "number" or not self._plain.get(name):
            return pl.String()
        return pl.Float64() if self.styles.known(name, "number") == "." else pl.Int64()

    def convert(
        self, chunk: Chunk, types: Mapping[str, ColumnType], lenient: bool
    ) -> tuple[pl.DataFrame, pl.Series | None]:
        """The typed columns. If `lenient`, a cell that cannot be read is null, and the second result says why."""
        columns, corrected = [], {}
        problems: dict[int, str] = {}
        for name, column in types.items():
            cells = chunk.cells(name)
            if not lenient and (better := self._correction(name, cells, column)):
                corrected[name] = better
            values, faults = self._values(name, cells, column, chunk.places)
            for row, fault in faults.items():
                if not lenient:
                    raise self._refusal(name, cells[row], fault, chunk.places.of(row))
                problems.setdefault(row, f"{quoted(cells[row])} in {quoted(name)} {fault}")
            columns.append((values.scatter(list(faults), None) if faults else values).alias(name))
        if corrected:
            raise Reread(corrected)
        if not lenient:
            return pl.DataFrame(columns), None
        reasons = pl.Series("problem", dtype=pl.String).extend_constant(None, chunk.height)
        return pl.DataFrame(columns), reasons.scatter(list(problems), list(problems.values())) if problems else reasons

    def _correction(self, name: str, cells: pl.Series, column: ColumnType) -> ColumnType | None:
        if column.kind == "empty" and cells.null_count() < len(cells):
            found = infer_type(cells, self.reading, name in self.categorical)
            return None if found.kind == "empty" else found
        if column.tentative and has_many_numbers(present(cells.unique(), self.reading.na)):
            return ColumnType("number")
        return None

    def _values(self, name: str, cells: pl.Series, column: ColumnType, places: Places) -> tuple[pl.Series, Faults]:
        if column.kind == "empty":
            return pl.Series(dtype=pl.Float64).extend_constant(None, len(cells)), {}
        if column.kind == "label":
            return labels.parse(cells, self.reading.na), {}
        if column.kind == "date":
            return self._dates(name, cells, column, places)
        faults: Faults = {}
        if cells.dtype.is_numeric():
            values = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
        elif cells.dtype == pl.Duration:
            values = dates.days(cells)
        else:
            values, faults = self._numbers(name, cells, column, places)
        if self._codes:
            values = evaluate(values, pl.when(~pl.first().is_in(self._codes)).then(pl.first()))
        if not math.isfinite(values.sum()):
            values = values.fill_nan(None)
            faults |= dict.fromkeys(values.is_infinite().arg_true(), _INFINITE)
        return values, faults

    def _numbers(self, name: str, cells: pl.Series, column: ColumnType, places: Places) -> tuple[pl.Series, Faults]:
        if cells.dtype == pl.String and self.styles.known(name, "number") == ".":
            values = cells.cast(pl.Float64, strict=False)
            odd = cells.filter(values.is_null()).drop_nulls()
            if odd.is_empty():
                return values, {}
            self._plain[name] = False
            if present(odd, self.reading.na, any_case=True).null_count() == len(odd):
                return values, {}
        text = present(cells, self.reading.na, any_case=True)
        self.styles.learn(name, "number", text, places)
        mark = self.styles.choose(name, column) or "."
        values = numbers.parse(text, mark)
        rows = _unread(text, values)
        faults = {
            row: _OTHER_MARK.format(mark) if shaped else _NOT_A_NUMBER
            for row, shaped in zip(rows, numbers.shaped(text.gather(rows)) if len(rows) else (), strict=True)
        }
        signs = text.set(values.is_null(), None).str.extract(f"({numbers.CURRENCY})")
        if signs.null_count() < len(signs):
            usual = self._currencies.setdefault(name, signs.drop_nulls()[0])
            faults |= dict.fromkeys((signs != usual).arg_true(), _OTHER_CURRENCY.format(usual))
        return values, faults

    def _dates(self, name: str, cells: pl.Series, column: ColumnType, places: Places) -> tuple[pl.Series, Faults]:
        if cells.dtype in (pl.Date, pl.Datetime) and not self.reading.na:
            return dates.days(cells), {}
        text = present(cells, self.reading.na, any_case=True)
        if cells.dtype.is_float():
            text = text.str.strip_suffix(".0")
        self.styles.learn(name, "date", text, places)
        order = self.styles.choose(name, column)
        date_format = self.reading.date_format or column.date_format
        if order and dates.order_of(date_format) not in (None, order):
            date_format = None  # it was the training file's, and this file is written otherwise
        values = dates.parse(text, order or "day", date_format)
        return values, dict.fromkeys(_unread(text, values), _NOT_A_DATE.format(f"{order}-first " if order else ""))

    def _refusal(self, name: str, cell: object, fault: str, place: str) -> InputError:
        missing = f"If it means missing, use {option('na', str(cell).strip())}."
        labelled = f"If the column holds labels, fit with {option('categorical', name)}."
        if fault == _INFINITE:
            remedy = f"Correct it. {missing}"
        elif fault == _NOT_A_NUMBER and pl.Series([str(cell).strip()]).str.contains(numbers.WITH_UNIT).item():
            remedy = f"Remove the unit from the cells. {labelled}"
        elif fault == _NOT_A_NUMBER:
            remedy = f"{missing} {labelled}"
        elif fault.endswith("date"):
            remedy = f"Say how dates are written with {option('date_format')}. {missing} {labelled}"
        elif "decimal" in fault:
            remedy = f"Write the whole column in one way, or name the mark with {option('decimal')}."
        else:
            remedy = "Convert the column to one currency."
        return InputError(f"Cannot read column {quoted(name)} in {place}: {quoted(cell)} {fault}. {remedy}")


def _unread(text: pl.Series, values: pl.Series) -> pl.Series:
    return (values.is_null() & text.is_not_null()).arg_true()
