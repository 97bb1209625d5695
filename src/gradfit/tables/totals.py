"""Rows of totals and subtotals, which people add to a table and which are not data."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import Note, counted, option, quoted
from gradfit.records import replace
from gradfit.tables.cells import numbers, units
from gradfit.tables.cells.missing import is_text, present
from gradfit.tables.kinds import ColumnType
from gradfit.tables.raw import SMALL_BYTES, Chunk, RawTable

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


class _Candidate(Struct, frozen=True):
    """A row that may hold totals."""

    number: int  # of its line or row
    place: str
    label: str
    values: Floats  # a row for each column, with its value under each decimal mark

    @property
    def sure(self) -> bool:
        return re.search(_SURE, self.label) is not None

    def equals(self, sums: Floats, strictly: bool = False) -> bool:
        """Whether enough of its numbers are `sums`. Some may be averages or rates, the more the surer its label."""
        equal = np.abs(sums - self.values) <= _ROUNDING * np.abs(self.values) + 1e-9
        matches, nonzero = equal.any(axis=1).sum(), (equal & (self.values != 0)).any(axis=1).sum()
        present = np.isfinite(self.values).any(axis=1).sum()
        if not self.label:
            return bool(nonzero >= max(present if strictly else present // 2 + 1, 2))
        return bool(nonzero and (2 * matches >= present if self.sure else 2 * matches > present))

    def sums_the_rest(self, whole: Floats, strictly: bool = False) -> bool:
        """`whole` holds the sums of the columns, with this row in them."""
        return self.equals(whole - np.nan_to_num(self.values), strictly)


@dataclass
class _Survey:
    sums: list[_Candidate] = field(default_factory=list)
    # Labelled as totals, and yet not the sums.
    others: list[_Candidate] = field(default_factory=list)
    # The first row or the last, if it holds the sums under a label like `All` or `Europe`.
    unmarked: list[_Candidate] = field(default_factory=list)
    last: int = 0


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
        self.raw, self.rule = raw, rule
        self._left_out: list[_Candidate] | None = [] if rule == "keep" else None

    def without(self, chunks: Iterable[Chunk], reaches_end: bool = True) -> Iterator[Chunk]:
        """The chunks, less their totals."""
        # Names like `Total Recall` are common, and should not cost a large table that pass.
        pattern = _POSSIBLE if self.raw.size <= SMALL_BYTES else _SURE
        held: list[Chunk] = []  # a chunk whose last row is suspect if the table ends there
        for chunk in chunks:
            if chunk.height:
                yield from map(self._filtered, held)
                held = []
                if self._left_out is None and (self.rule == "drop" or _mentions(chunk, pattern)):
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
        row = chunk.last_row
        if row and row[0] in (None, "") and len(self.raw.schema) > 2 and self.raw.size <= SMALL_BYTES:
            return True
        words = (cell for cell in row if isinstance(cell, str) and chunk.mentions != [])
        return any(re.search(_POSSIBLE, word.strip()) for word in words)

    def _filtered(self, chunk: Chunk) -> Chunk:
        if not self._left_out or not chunk.height:
            return chunk
        numbered, first = chunk.places.numbers(chunk.height), self._left_out[0]
        if first.number in numbered:
            count = len(self._left_out)
            what = f"{first.place}: it holds" if count == 1 else f"{count:,} rows, from {first.place} on: they hold"
            message = f"Left out {what} totals. {option('totals', 'keep')} takes such rows as data."
            chunk = replace(chunk, notes=(*chunk.notes, Note("totals-row", message)))
        return chunk.where(~np.isin(numbered, [row.number for row in self._left_out]))

    def _decide(self, handed_on: float) -> None:
        """The rows above number `handed_on` have already gone to the fit, so a total among them comes too late."""
        survey = _survey(self.raw)
        sums = survey.sums
        if self.rule == "drop":
            self._left_out = sorted([*sums, *survey.others, *survey.unmarked], key=lambda row: row.number)
            return
        named_totals = any(row.label and not row.sure for row in sums)
        for row in survey.others:
            if (row.sure or named_totals or row.number == survey.last) and np.isfinite(row.values).any():
                raise _question(row, "does not hold the sums of the rows above it")
        if survey.unmarked:
            raise _question(survey.unmarked[0], "holds the sums of the other rows")
        if sums and sums[0].number < handed_on:
            raise _question(sums[0], f"seems to be the first of {counted(len(sums), 'total')}")
        self._left_out = sums


def _question(row: _Candidate, fault: str) -> InputError:
    which = f"labelled {quoted(row.label)}, {row.place}," if row.label else f"at {row.place}"
    return InputError(
        f"The row {which} {fault}. Use {option('totals', 'drop')} to leave out such rows, "
        f"or {option('totals', 'keep')} if they are data."
    )


def _mentions(chunk: Chunk, pattern: str) -> bool:
    """Whether a cell fits the pattern."""
    found = chunk.mentions
    if found is None:
        texts = [chunk.distinct.get(name, cells) for name, cells in chunk.columns.items() if is_text(cells.dtype)]
        if not texts:
            return False
        text = pl.concat([cells if cells.dtype == pl.String else cells.unique().cast(pl.String) for cells in texts])
        hits = text.str.contains(TOTAL_WORD)
        found = text.filter(hits).unique().to_list() if hits.any() else []
    return any(re.search(pattern, cell.strip()) for cell in found)


def _survey(raw: RawTable) -> _Survey:
    """One pass over the table, which weighs every row that may hold totals."""
    texts, leftmost, summed = raw.text_columns(), next(iter(raw.schema)), _summed_columns(raw)
    survey, first = _Survey(), None
    running, rows = np.zeros((len(summed), 2)), 0
    starts = {0: running}  # where a group may start: the count of the data rows above it, and their sums
    for chunk in raw.chunks(list(dict.fromkeys([leftmost, *texts, *summed]))):
        if not chunk.height:
            continue
        values = np.empty((chunk.height, len(summed), 2))
        for index, name in enumerate(summed):
            values[:, index] = _values(chunk.columns[name])
        labels, numbered = _labels(chunk, texts), chunk.places.numbers(chunk.height)
        candidates = {
            at: _Candidate(int(numbered[at]), chunk.places.at(numbered[at]), labels.get(at, ""), values[at].copy())
            for at in (0, chunk.height - 1, *labels)
        }
        done = 0
        for at in sorted(labels):
            running, rows = running + np.nansum(values[done:at], axis=0), rows + at - done
            row = candidates[at]
            fewest = 1 if row.sure or survey.sums else 2
            groups = (running - above for count, above in reversed(starts.items()) if rows - count >= fewest)
            adds_up = any(map(row.equals, groups))
            (survey.sums if adds_up else survey.others).append(row)
            if adds_up:
                starts[rows] = running
            done = at + adds_up
        running, rows = running + np.nansum(values[done:], axis=0), rows + chunk.height - done
        first, last = first or candidates[0], candidates[chunk.height - 1]
        ends_blank = chunk.columns[leftmost][-1] in (None, "")
    survey.last = last.number
    if ends_blank and not last.label and rows > 3 and last.sums_the_rest(running, strictly=True):
        survey.sums.append(last)
    elif first and rows > _CHANCE_ROWS and not set(texts) <= set(summed):
        survey.unmarked = [row for row in (first, last) if not row.label and row.sums_the_rest(running)]
    if rows < 3:  # too few to tell, as when one row is to be predicted
        survey.others = []
    elif survey.others and survey.others[0].sure and survey.others[0].sums_the_rest(running):
        survey.sums = sorted([survey.others.pop(0), *survey.sums], key=lambda row: row.number)  # a total on top
    return survey


def _summed_columns(raw: RawTable) -> list[str]:
    names = [name for name, dtype in raw.schema.items() if dtype == pl.String or dtype.is_numeric()][:200]
    head = raw.head(names)
    return [name for name in names if head and np.isfinite(_values(head.columns[name][:50])).any()][:_COLUMNS_CHECKED]


def _labels(chunk: Chunk, names: list[str]) -> dict[int, str]:
    """The rows that are labelled as totals."""
    labels: dict[int, str] = {}
    for name in names if chunk.mentions != [] else ():
        if is_text((cells := chunk.columns[name]).dtype):
            text = cells.cast(pl.String).str.strip_chars()
            labels = {row: text[row] for row in text.str.contains(_POSSIBLE).arg_true()} | labels
    return labels


def _values(cells: pl.Series) -> Floats:
    """Each cell's value under each decimal mark."""
    if cells.dtype.is_numeric():
        return np.column_stack([cells.cast(pl.Float64).to_numpy()] * 2)
    text = units.amounts(present(cells))
    return np.column_stack([numbers.parse(text, mark).to_numpy() for mark in numbers.MARKS])
