"""Rows of totals and subtotals, which people add to a table and which are not data."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl
from msgspec import Struct

from gradfit.arrays import Floats, Indexes
from gradfit.errors import InputError
from gradfit.messages import Note, counted, option, quoted
from gradfit.records import replace
from gradfit.tables.cells import numbers, units
from gradfit.tables.cells.missing import is_text, present
from gradfit.tables.kinds import ColumnType
from gradfit.tables.raw import Chunk, RawTable

_NOUNS = "(?:total[es]?|totaal|summe|suma?|somme|gesamt)"
# The end of any word for a total. A pattern that starts with plain letters is searched for several times faster.
TOTAL_WORD = rf"(?i-u:{_NOUNS}\b)"
_WORDS = f"(?:grand |overall |sub[- ]?)?(?:{_NOUNS}|(?:zwischen|gesamt)summe)"
# `Subtotal:` can only label a total. `North Total` or `Total Recall` may as well be a name.
_SURE = rf"(?i)^\W*{_WORDS}\W*$|^.{{0,30}}(?:sub[- ]?|grand )total.{{0,30}}$"
_POSSIBLE = rf"{_SURE}|^\W*{_WORDS}\b.{{0,30}}$|^.{{0,30}}\b{_WORDS}\W*$"
_COLUMNS_CHECKED = 20
_COLUMNS_WATCHED = 4
# In so few rows, small numbers may add up by chance.
_CHANCE_ROWS = 5
# The cells were often rounded for display after they had been added up.
_ROUNDING = 1e-3


class _Row(Struct, frozen=True):
    """A row that may hold totals."""

    number: int  # of its line or row
    label: str
    values: Floats  # a row for each column, with its value under each decimal mark

    @property
    def sure(self) -> bool:
        return re.search(_SURE, self.label) is not None

    def holds(self, sums: Floats) -> bool:
        """Whether enough of its numbers are `sums`. Some may be averages or rates, the more the surer its label."""
        share, nonzero = _agreement(self.values, sums)
        return bool(nonzero >= (1 if self.label else 2) and (share >= 0.5 if self.sure else share > 0.5))

    def rest(self, whole: Floats) -> Floats:
        """The sums of the other rows, from those of all."""
        return whole - np.nan_to_num(self.values)


def _agreement(values: Floats, sums: Floats) -> tuple[Floats, Indexes]:
    """For a row, or for each of many: the share of its numbers that are `sums`, and how many of those are not 0."""
    equal = np.abs(sums - values) <= _ROUNDING * np.abs(values) + 1e-9
    found, nonzero, present = (cells.any(-1).sum(-1) for cells in (equal, equal & (values != 0), np.isfinite(values)))
    return found / np.maximum(present, 1), nonzero


class RunningSums:
    """Adds up a few columns as they are read, which shows a total whatever its label."""

    def __init__(self, types: Mapping[str, ColumnType]) -> None:
        names = [name for name, column in types.items() if column.kind == "number"]
        self._sums = dict.fromkeys(names[-_COLUMNS_WATCHED:], 0.0)
        self._rows = 0
        self._firsts: dict[str, float | None] = {}

    def add(self, columns: Mapping[str, pl.Series], rows: int) -> bool:
        """Whether, in some column, the first row or the latest is the sum of the others."""
        found = False
        self._rows += rows
        for name in self._sums:
            values = columns[name]
            self._sums[name] += float(values.sum())
            for end in filter(None, (self._firsts.setdefault(name, values[0]), values[-1])):
                if abs(self._sums[name] - 2 * end) <= _ROUNDING * abs(end):
                    found |= (values.abs() >= abs(end)).sum() <= 1  # a total stands out, as a 1 among ±1 does not
        return found and self._rows > _CHANCE_ROWS


class Totals:
    """Costs a table nothing until a label or a sum turns up. Then one pass decides on every such row."""

    def __init__(self, raw: RawTable, rule: str | None) -> None:
        self.raw = raw
        self.rule = rule
        self._left_out: list[int] | None = [] if rule == "keep" else None

    def without(self, chunks: Iterable[Chunk], reaches_end: bool = True) -> Iterator[Chunk]:
        """The chunks, less their totals."""
        held: list[Chunk] = []  # a chunk whose last row is suspect if the table ends there
        for chunk in chunks:
            if chunk.height:
                yield from map(self._filtered, held)
                held = []
                if self._left_out is None and (self.rule == "drop" or _mentions(chunk)):
                    self._decide(chunk.places.numbers(1)[0])
            if held or (reaches_end and self._left_out is None and self._ends_oddly(chunk)):
                held.append(chunk)
            else:
                yield self._filtered(chunk)
        if held:
            self._decide(held[0].places.numbers(1)[0])
            yield from map(self._filtered, held)

    def watch(self, running: RunningSums, columns: Mapping[str, pl.Series], rows: int) -> None:
        """Ask about a row of sums whose label does not give it away."""
        if self._left_out is None and running.add(columns, rows):
            self._decide(handed_on=math.inf)

    def _ends_oddly(self, chunk: Chunk) -> bool:
        """A spreadsheet's AutoSum leaves the first cell blank."""
        if not chunk.height or len(self.raw.schema) < 3:
            return False
        return not chunk.last_row[0] if chunk.last_row else _ends_blank(chunk.columns[next(iter(self.raw.schema))])

    def _filtered(self, chunk: Chunk) -> Chunk:
        if not self._left_out or not chunk.height:
            return chunk
        numbered = chunk.places.numbers(chunk.height)
        if (first := min(self._left_out)) in numbered:
            place = chunk.places.at(first)
            count = len(self._left_out)
            what = f"{place}: it holds" if count == 1 else f"{count:,} rows, from {place} on: they hold"
            message = f"Left out {what} totals. {option('totals', 'keep')} takes such rows as data."
            chunk = replace(chunk, notes=(*chunk.notes, Note("totals-row", message)))
        return chunk.where(~np.isin(numbered, self._left_out))

    def _decide(self, handed_on: float) -> None:
        """The rows above number `handed_on` have already gone to the fit, so a total among them comes too late."""
        survey = _Survey(self.raw)
        if self.rule == "drop":
            self._left_out = list({*survey.labelled, *(row.number for row in (*survey.sums, *survey.unmarked))})
            return
        named_totals = any(row.label and not row.sure for row in survey.sums)
        for row in survey.others:
            if (row.sure or named_totals or row.number == survey.last.number) and np.isfinite(row.values).any():
                raise survey.question(row, "does not hold the sums of the rows above it")
        for row in survey.unmarked:
            raise survey.question(row, "holds the sums of the other rows")
        for row in survey.sums:
            if row.number < handed_on:
                raise survey.question(row, f"seems to be the first of {counted(len(survey.sums), 'total')}")
        self._left_out = [row.number for row in survey.sums]


def _ends_blank(cells: pl.Series) -> bool:
    return cells[-1] in (None, "") if cells.dtype == pl.String else cells[-1:].has_nulls()


def _mentions(chunk: Chunk) -> bool:
    """Whether a cell may be the label of a total."""
    found = chunk.mentions
    if found is None:
        texts = [chunk.distinct.get(name, cells) for name, cells in chunk.columns.items() if is_text(cells.dtype)]
        if not texts:
            return False
        text = pl.concat([cells if cells.dtype == pl.String else cells.unique().cast(pl.String) for cells in texts])
        found = text.filter(text.str.contains(TOTAL_WORD)).unique().to_list()
    return any(re.search(_POSSIBLE, cell.strip()) for cell in found)


class _Survey:
    """One pass over the table, which weighs every row that may hold totals."""

    def __init__(self, raw: RawTable) -> None:
        self.labelled: list[int] = []
        self.sums: list[_Row] = []
        self.others: list[_Row] = []  # labelled as totals, and yet not the sums
        self.unmarked: list[_Row] = []  # the first row or the last, if it holds the sums under a label like `All`
        texts = raw.text_columns()
        summed = _summed_columns(raw)
        self._running = np.zeros((len(summed), 2))
        self._rows = 0
        self._starts = {0: self._running}  # where a group may start: the count of the data rows above, and their sums
        for chunk in raw.chunks(raw.with_headings([*texts, *summed])):
            if chunk.height:
                self._weigh(chunk, texts, summed)
                ends_blank = _ends_blank(chunk.columns[next(iter(raw.schema))])
        first, last, whole = self.first, self.last, self._running
        share, nonzero = _agreement(last.values, last.rest(whole))
        if ends_blank and not last.label and self._rows > 3 and share == 1 and nonzero > 1:
            self.sums.append(last)
        elif self._rows > _CHANCE_ROWS and not set(texts) <= set(summed):
            self.unmarked = [row for row in (first, last) if not row.label and row.holds(row.rest(whole))]
        if self._rows < 3:  # too few to tell, as when one row is to be predicted
            self.others = []
        elif self.others and (top := self.others[0]).sure and top.holds(top.rest(whole)):  # a total on top
            self.sums.insert(0, self.others.pop(0))

    def _weigh(self, chunk: Chunk, texts: list[str], summed: list[str]) -> None:
        values = np.empty((chunk.height, len(summed), 2))
        for index, name in enumerate(summed):
            values[:, index] = _values(chunk.columns[name])
        labels = _labels(chunk, texts)
        numbered = chunk.places.numbers(chunk.height)

        def row_at(at: int) -> _Row:
            return _Row(int(numbered[at]), labels[at], values[at].copy())

        if not self._rows:
            self.first = row_at(0)
        self.last = row_at(-1)
        self._places = chunk.places
        marked = (labels != "").arg_true().to_numpy()
        self.labelled += numbered[marked].tolist()
        above = self._running + np.nancumsum(values, axis=0)[marked] - np.nan_to_num(values[marked])
        if not self.sums and not (_agreement(values[marked], above)[0] >= 0.5).any():
            # The first total would add up from the top. So these may be a million names, and a few stand for them.
            sure = labels.str.contains(_SURE).arg_true()
            marked = np.unique([*marked[:1], *sure[:2], *marked[-1:]])
        done = 0
        for at in marked.tolist():
            self._add(values[done:at])
            row = row_at(at)
            fewest = 1 if row.sure or self.sums else 2
            starts = (sums for count, sums in reversed(self._starts.items()) if self._rows - count >= fewest)
            adds_up = any(row.holds(self._running - sums) for sums in starts)
            (self.sums if adds_up else self.others).append(row)
            if adds_up:
                self._starts[self._rows] = self._running
            done = at + adds_up
        self._add(values[done:])

    def _add(self, values: Floats) -> None:
        self._running = self._running + np.nansum(values, axis=0)
        self._rows += len(values)

    def question(self, row: _Row, fault: str) -> InputError:
        place = self._places.at(row.number)
        which = f"labelled {quoted(row.label)}, {place}," if row.label else f"at {place}"
        return InputError(
            f"The row {which} {fault}. Use {option('totals', 'drop')} to leave out such rows, "
            f"or {option('totals', 'keep')} if they are data."
        )


def _summed_columns(raw: RawTable) -> list[str]:
    names = [name for name, dtype in raw.schema.items() if dtype == pl.String or dtype.is_numeric()][:200]
    head = raw.head(names)
    return [name for name in names if head and np.isfinite(_values(head.columns[name][:50])).any()][:_COLUMNS_CHECKED]


def _labels(chunk: Chunk, names: list[str]) -> pl.Series:
    """For each row, its first cell that may be the label of a total, or an empty text."""
    labels = pl.repeat("", chunk.height, eager=True)
    for name in names if chunk.mentions != [] else ():
        if is_text((cells := chunk.columns[name]).dtype):
            text = cells.cast(pl.String).str.strip_chars()
            labels = text.zip_with(text.str.contains(_POSSIBLE).fill_null(False) & (labels == ""), labels)
    return labels


def _values(cells: pl.Series) -> Floats:
    """Each cell's value under each decimal mark."""
    if cells.dtype.is_numeric():
        return np.column_stack([cells.cast(pl.Float64).to_numpy()] * 2)
    text = units.amounts(present(cells))
    return np.column_stack([numbers.parse(text, mark).to_numpy() for mark in numbers.MARKS])
