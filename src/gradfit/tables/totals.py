"""Rows of totals and subtotals, which people add to a table and which are not data."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import Note, counted, option, quoted
from gradfit.tables.cells import numbers, units
from gradfit.tables.cells.labels import TOTAL_WORD
from gradfit.tables.cells.missing import is_text, present
from gradfit.tables.raw import SMALL_BYTES, Chunk, RawTable

_WORDS = "(?:grand |overall |sub[- ]?)?(?:total[es]?|totaal|(?:zwischen|gesamt)?summe|suma?|somme|gesamt)"
# `Subtotal:` can only label a total. `North Total` or `Total Recall` may as well be a name.
_SURE = rf"(?i)^\W*{_WORDS}\W*$|^.{{0,30}}(?:sub[- ]?|grand )total.{{0,30}}$"
_POSSIBLE = rf"(?i)^\W*{_WORDS}\b.{{0,30}}$|^.{{0,30}}\b{_WORDS}\W*$|{_SURE.removeprefix('(?i)')}"
_COLUMNS_CHECKED = 20


@dataclass(frozen=True)
class _Candidate:
    """A row that may hold totals."""

    number: int  # of its line or row
    place: str
    label: str
    values: Floats  # a row for each column, with its value under each decimal mark

    @property
    def sure(self) -> bool:
        return re.search(_SURE, self.label) is not None

    def equals(self, sums: Floats) -> bool:
        """Whether its numbers are any one of `sums`. Some may be averages or rates, the more the surer its label."""
        # The cells were often rounded for display after they had been added up.
        equal = np.abs(sums - self.values) <= 1e-3 * np.abs(self.values) + 1e-9
        present = int(np.isfinite(self.values).any(axis=-1).sum())
        needed = max(present, 2) if not self.label else (present + 1) // 2 if self.sure else present // 2 + 1
        nonzero = (equal & (self.values != 0)).any(axis=-1).sum(axis=-1)
        return bool(((equal.any(axis=-1).sum(axis=-1) >= needed) & (nonzero >= (1 if self.label else needed))).any())


class Totals:
    """Costs a table nothing until a label turns up. Then one pass decides on every such row."""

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
                    self._decide(chunk)
            if held or (reaches_end and self._left_out is None and self._ends_oddly(chunk)):
                held.append(chunk)
            else:
                yield self._filtered(chunk)
        if held:
            self._decide(held[0])
            yield from map(self._filtered, held)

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

    def _decide(self, chunk: Chunk) -> None:
        """The rows above `chunk` have already been handed on, so a total among them comes too late."""
        sums, others, last = _survey(self.raw)
        if self.rule == "drop":
            self._left_out = sorted([*sums, *others], key=lambda row: row.number)
            return
        named_totals = any(row.label and not row.sure for row in sums)
        for row in others:
            if (row.sure or named_totals or row is last) and np.isfinite(row.values).any():
                raise self._question(row, "does not hold the sums of the rows above it")
        if sums and sums[0].number < chunk.places.numbers(1)[0]:
            raise self._question(sums[0], f"seems to be the first of {counted(len(sums), 'total')}")
        self._left_out = sums

    def _question(self, row: _Candidate, fault: str) -> InputError:
        return InputError(
            f"The row labelled {quoted(row.label)}, {row.place}, {fault}. Use {option('totals', 'drop')} to leave "
            f"out the rows that are labelled as totals, or {option('totals', 'keep')} if they are data."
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


def _survey(raw: RawTable) -> tuple[list[_Candidate], list[_Candidate], _Candidate | None]:
    """The rows that hold sums, the other rows that are labelled as totals, and the last row."""
    texts = raw.text_columns()
    names = [name for name, dtype in raw.schema.items() if dtype == pl.String or dtype.is_numeric()]
    head = next(chunk for chunk in raw.chunks(names, small=True) if chunk.height)
    summed = [name for name in names[:200] if np.isfinite(_values(head.columns[name][:50])).any()][:_COLUMNS_CHECKED]
    running, rows = np.zeros((len(summed), 2)), 0
    starts = {0: running}  # where a group may start: the count of the data rows above it, and their sums
    sums: list[_Candidate] = []
    others: list[_Candidate] = []
    for chunk in raw.chunks(list(dict.fromkeys([next(iter(raw.schema)), *texts, *summed]))):
        if not chunk.height:
            continue
        values = np.empty((chunk.height, len(summed), 2))
        for index, name in enumerate(summed):
            values[:, index] = _values(chunk.columns[name])
        labels, numbered, done = _labels(chunk, texts), chunk.places.numbers(chunk.height), 0
        for at in sorted(labels):
            running, rows = running + np.nansum(values[done:at], axis=0), rows + at - done
            row = _Candidate(int(numbered[at]), chunk.places.at(numbered[at]), labels[at], values[at].copy())
            fewest = 1 if row.sure or sums else 2
            groups = (running - above for count, above in reversed(starts.items()) if rows - count >= fewest)
            adds_up = any(map(row.equals, groups))
            (sums if adds_up else others).append(row)
            if adds_up:
                starts[rows] = running
            done = at + adds_up
        running, rows = running + np.nansum(values[done:], axis=0), rows + chunk.height - done
        last = _Candidate(int(numbered[-1]), chunk.places.at(numbered[-1]), "", values[-1].copy())
        unlabelled = chunk.height - 1 not in labels and chunk.columns[next(iter(raw.schema))][-1] in (None, "")
    if unlabelled and rows > 3 and last.equals(running - np.nan_to_num(last.values)):
        sums.append(last)
    if rows < 3:  # too few to tell, as when one row is to be predicted
        others = []
    elif others and others[0].sure and others[0].equals(running - np.nan_to_num(others[0].values)):
        sums = sorted([others.pop(0), *sums], key=lambda row: row.number)  # a total above the rows
    return sums, others, others[-1] if others and others[-1].number == last.number else None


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
    text = units.amounts(present(cells, ()))
    return np.column_stack([numbers.parse(text, mark).to_numpy() for mark in numbers.MARKS])
