"""Rows of totals and subtotals, which people add to a table and which are not data."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl

from gradfit.messages import Note, counted, option
from gradfit.records import replace
from gradfit.tables.cells.missing import FEW_CELLS, any_contains, as_text, last_cell
from gradfit.tables.kinds import ColumnType
from gradfit.tables.raw import Chunk, RawTable
from gradfit.tables.survey import CHANCE_ROWS, LABEL, POSSIBLE, ROUNDING, TOTAL_NOUN, TOTAL_WORD, Survey

_COLUMNS_WATCHED = 4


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
                if abs(self._sums[name] - 2 * end) <= ROUNDING * abs(end):
                    found |= (values.abs() >= abs(end)).sum() <= 1  # a total stands out, as a 1 among ±1 does not
        return found and self._rows > CHANCE_ROWS


class Totals:
    """Costs a table nothing until a label or a sum turns up. Then one pass decides on every such row."""

    def __init__(self, raw: RawTable, rule: str | None) -> None:
        self.raw = raw
        self.rule = rule
        self._left_out: list[int] | None = [] if rule == "keep" else None

    def without(self, chunks: Iterable[Chunk], reaches_end: bool = True) -> Iterator[Chunk]:
        """The chunks, less their totals."""
        held: list[Chunk] = []  # a chunk whose last row is suspect if the table ends there
        sums: dict[str, float] = {}
        texts = set(self.raw.text_columns())
        for chunk in chunks:
            if chunk.height:
                yield from map(self._filtered, held)
                held = []
                unsearched = chunk.mentions is None and not texts <= chunk.columns.keys()
                if self._left_out is None and (
                    self.rule == "drop" or _mentions(chunk, texts) or (unsearched and _has_sum(chunk, sums))
                ):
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
        """Whether the last row has a label like `Mean`, or only a footnote, or the blank start that AutoSum leaves."""
        if not chunk.height:
            return False
        read = (name for name in chunk.columns if name not in chunk.last_row)
        row = chunk.last_row | {name: last_cell(chunk.columns[name]) for name in read}
        words = (cell.strip() for cell in row.values() if not cell[-1:].isdigit())
        if any(re.search(LABEL, word) for word in words):
            return True
        filled = {name for name, cell in row.items() if cell}
        first = next(iter(self.raw.schema))
        if first in filled:
            return len(filled) == 1 < len(row) and re.search(r"[^\W\d]{3}", row[first]) is not None
        return first in row and len(self.raw.schema) > 2

    def _filtered(self, chunk: Chunk) -> Chunk:
        if not self._left_out or not chunk.height:
            return chunk
        numbered = chunk.places.numbers(chunk.height)
        if (first := min(self._left_out)) in numbered:
            place = chunk.places.at(first)
            count = len(self._left_out)
            what = f"{place}: it holds" if count == 1 else f"{count:,} rows, from {place} on: they hold"
            message = f"Left out {what} totals, means or the like. {option('totals', 'keep')} takes such rows as data."
            chunk = replace(chunk, notes=(*chunk.notes, Note("totals-row", message)))
        kept = np.flatnonzero(~np.isin(numbered, self._left_out))
        if len(kept) == chunk.height:
            return chunk
        columns = {name: cells.gather(kept) for name, cells in chunk.columns.items()}
        places = replace(chunk.places, first=0, steps=numbered[kept].tolist(), after=None)
        return replace(chunk, columns=columns, places=places, height=len(kept), coded={})

    def _decide(self, handed_on: float) -> None:
        """The rows above number `handed_on` have already gone to the fit, so a total among them comes too late."""
        survey = Survey(self.raw)
        if self.rule == "drop":
            self._left_out = list({*survey.labelled, *(row.number for row in (*survey.sums, *survey.unmarked))})
            return
        named_totals = any(re.search(POSSIBLE, row.label) and not row.sure for row in survey.sums)
        for row in survey.others:
            if (row.sure or named_totals or row.number == survey.last.number) and np.isfinite(row.values).any():
                raise survey.question(row, "does not hold the sums of the rows above it")
        for row in survey.unmarked:
            raise survey.question(row, "holds the sums of the other rows")
        for row in survey.sums:
            if row.number < handed_on:
                raise survey.question(row, f"seems to be the first of {counted(len(survey.sums), 'total')}")
        self._left_out = [row.number for row in survey.sums]


def _searched(chunk: Chunk, name: str) -> pl.Series:
    """Labels that repeat are searched once each. Other text is searched sooner than its distinct cells are found."""
    cells = chunk.columns[name]
    if isinstance(dtype := cells.dtype, pl.Enum):
        return dtype.categories
    varied = len(cells) > 10 * FEW_CELLS and len(set(cells.head(FEW_CELLS).to_list())) > 0.95 * FEW_CELLS
    return as_text(cells) if varied else chunk.labels(name).series


def _mentions(chunk: Chunk, texts: set[str]) -> bool:
    """Whether a cell may be the label of a total."""
    found = chunk.mentions
    if found is None:
        found = []
        for text in (_searched(chunk, name) for name in chunk.columns if name in texts):
            if len(text) > FEW_CELLS or any_contains(text, TOTAL_NOUN):
                found += text.filter(text.str.contains(TOTAL_WORD)).to_list()
    return any(re.search(POSSIBLE, cell.strip()) for cell in found)


@np.errstate(all="ignore")
def _has_sum(chunk: Chunk, sums: dict[str, float]) -> bool:
    """Whether the largest or least number in a column is the sum of those above. `sums` has those of earlier chunks.

    Reading the text that is not in use would take several times as long as the fit. This shows when to read it.
    """
    found = False
    for name in [name for name, cells in chunk.columns.items() if cells.dtype.is_numeric()][-2:]:
        values = chunk.columns[name].cast(pl.Float64).to_numpy()
        if math.isnan(whole := values.sum()):
            values = np.nan_to_num(values)
            whole = values.sum()
        above = sums.get(name, 0.0)
        at = values.argmax() if whole > 0 else values.argmin()
        found |= values[at] != 0 and math.isclose(above + values[:at].sum(), values[at], rel_tol=ROUNDING)
        sums[name] = above + whole
    return found
