"""Rows of totals and subtotals, which people add to a table and which are not data."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, pairwise

import numpy as np
import polars as pl
from msgspec import Struct

from gradfit.arrays import Floats, Indexes
from gradfit.errors import InputError
from gradfit.messages import Note, counted, option, quoted
from gradfit.records import replace
from gradfit.tables.cells import numbers, units
from gradfit.tables.cells.missing import FEW_CELLS, as_text, distinct_of, is_text, present
from gradfit.tables.kinds import ColumnType
from gradfit.tables.raw import Chunk, RawTable

_NOUNS = "(?:total[es]?|totaal|summe|suma?|somme|gesamt)"
# The end of any word for a total. A pattern that starts with plain letters is searched for several times faster.
TOTAL_WORD = rf"(?i-u:{_NOUNS}\b)"
_WORDS = f"(?:grand |overall |sub[- ]?)?(?:{_NOUNS}|(?:zwischen|gesamt)summe)"
# `Subtotal:` can only label a total. `North Total` or `Total Recall` may as well be a name.
_SURE = rf"(?i)^\W*{_WORDS}\W*$|^.{{0,30}}(?:sub[- ]?|grand )total.{{0,30}}$"
_POSSIBLE = rf"{_SURE}|^\W*{_WORDS}\b.{{0,30}}$|^.{{0,30}}\b{_WORDS}\W*$"
# The names of the other figures that people put below a table.
_STATISTICS = {
    "mean": "mean|average|avg|moyenne|mittelwert|promedio",
    "median": "median",
    "deviation": r"(st|std|standard)\W*dev(iation)?(\W?[sp])?|std|s\.?d",
    "error": r"(st|std|standard)\W*err(or)?|s\.?e\.?m?",
    "variance": "var(iance)?",
    "least": "min(imum)?",
    "most": "max(imum)?",
    "range": "range",
    "count": "count|n",
    "other": "mode|iqr|skew(ness)?|kurtosis|cv",
}
_STATISTIC = rf"(?i)^(?:{'|'.join(_STATISTICS.values())})[.:]?$"
_LABEL = _POSSIBLE + _STATISTIC.replace("(?i)", "|")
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
        sums: dict[str, float] = {}
        texts = set(self.raw.text_columns())
        for chunk in chunks:
            if chunk.height:
                yield from map(self._filtered, held)
                held = []
                unsearched = chunk.mentions is None and not texts <= chunk.columns.keys()
                if self._left_out is None and (
                    self.rule == "drop" or _mentions(chunk) or (unsearched and _has_sum(chunk, sums))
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
        """Whether the last row is labelled like a total or a mean, or has the blank first cell that AutoSum leaves."""
        if not chunk.height:
            return False
        words = chunk.last_row or [cells[-1] for cells in chunk.columns.values() if is_text(cells.dtype)]
        if any(re.search(_LABEL, word.strip()) for word in words if word and not word[-1].isdigit()):
            return True
        return len(self.raw.schema) > 2 and _starts_blank(chunk, self.raw)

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
        return chunk.where(~np.isin(numbered, self._left_out))

    def _decide(self, handed_on: float) -> None:
        """The rows above number `handed_on` have already gone to the fit, so a total among them comes too late."""
        survey = _Survey(self.raw)
        if self.rule == "drop":
            self._left_out = list({*survey.labelled, *(row.number for row in (*survey.sums, *survey.unmarked))})
            return
        named_totals = any(re.search(_POSSIBLE, row.label) and not row.sure for row in survey.sums)
        for row in survey.others:
            if (row.sure or named_totals or row.number == survey.last.number) and np.isfinite(row.values).any():
                raise survey.question(row, "does not hold the sums of the rows above it")
        for row in survey.unmarked:
            raise survey.question(row, "holds the sums of the other rows")
        for row in survey.sums:
            if row.number < handed_on:
                raise survey.question(row, f"seems to be the first of {counted(len(survey.sums), 'total')}")
        self._left_out = [row.number for row in survey.sums]


def _starts_blank(chunk: Chunk, raw: RawTable) -> bool:
    """Whether the first cell of the last row is."""
    if chunk.last_row:
        return not chunk.last_row[0]
    if (cells := chunk.columns.get(next(iter(raw.schema)))) is None:
        return False  # the table goes on
    return cells[-1] in (None, "") if cells.dtype == pl.String else cells[-1:].has_nulls()


def _searched(cells: pl.Series) -> pl.Series:
    """A long column of text is searched sooner than its distinct cells are found."""
    return cells if cells.dtype == pl.String and len(cells) > 10 * FEW_CELLS else distinct_of(cells)


def _mentions(chunk: Chunk) -> bool:
    """Whether a cell may be the label of a total."""
    found = chunk.mentions
    if found is None:
        found = []
        for name, cells in chunk.columns.items():
            if is_text(cells.dtype):
                text = as_text(chunk.distinct[name] if name in chunk.distinct else _searched(cells))
                found += (text.filter(text.str.contains(TOTAL_WORD)) if len(text) > FEW_CELLS else text).to_list()
    return any(re.search(_POSSIBLE, cell.strip()) for cell in found)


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
        for at in values.argmax(), values.argmin():
            found |= values[at] != 0 and math.isclose(above + values[:at].sum(), values[at], rel_tol=_ROUNDING)
        sums[name] = above + whole
    return found


class _Moments:
    """Of the rows of data so far, for each column under each decimal mark."""

    def __init__(self, columns: int) -> None:
        self.rows = 0
        self.sums = self._counts = self._squares = np.zeros((columns, 2))
        self._least = self._most = np.full((columns, 2), np.nan)

    def add(self, values: Floats) -> None:
        self.rows += len(values)
        self.sums = self.sums + np.nansum(values, axis=0)
        self._counts = self._counts + np.isfinite(values).sum(axis=0)
        self._squares = self._squares + np.nansum(values**2, axis=0)
        self._least = np.fmin(self._least, np.fmin.reduce(values, initial=np.nan))
        self._most = np.fmax(self._most, np.fmax.reduce(values, initial=np.nan))

    @np.errstate(all="ignore")
    def are_in(self, row: _Row) -> bool:
        """Whether most of a row's numbers are the figure that its label names, to some number of decimals."""
        count = self._counts
        mean = self.sums / count
        variances = (self._squares - count * mean**2) / [count, count - 1]
        deviations = np.sqrt(variances)
        figures: dict[str, Iterable[Floats]] = {
            "mean": [mean],
            # Finding it would take another pass, and it lies within one deviation of the mean.
            "median": [np.clip(row.values, mean - deviations[1], mean + deviations[1])],
            "deviation": deviations,
            "error": deviations / np.sqrt(count),
            "variance": variances,
            "least": [self._least],
            "most": [self._most],
            "range": [self._most - self._least],
            "count": [count],
            "other": [],
        }
        name = next(name for name, words in _STATISTICS.items() if re.fullmatch(f"(?i)({words})[.:]?", row.label))
        return any(
            row.holds(np.round(figure, decimals)) for figure in figures[name] for decimals in (0, 1, 2, 3, 4, 15)
        )


class _Survey:
    """One pass over the table, which weighs every row that may hold totals."""

    def __init__(self, raw: RawTable) -> None:
        self.labelled: list[int] = []
        self.sums: list[_Row] = []
        self.others: list[_Row] = []  # labelled as totals, and yet not the sums
        self.unmarked: list[_Row] = []  # the first row or the last, if it holds the sums under a label like `All`
        texts = raw.text_columns()
        summed = _summed_columns(raw)
        self._moments = _Moments(len(summed))
        self._starts = {0: self._moments.sums}  # where a group may start: the count of the rows above, and their sums
        self._levels: set[str] = set()  # labels like `Average` that are found among the data
        chunks = (chunk for chunk in raw.chunks(raw.with_headings([*texts, *summed])) if chunk.height)
        for chunk, following in pairwise(chain(chunks, [None])):
            assert chunk is not None
            # Text that has no word for a total is spared the search of its numbers.
            searched = [name for name in texts if chunk.mentions != [] or name == texts[0] or name not in summed]
            self._weigh(chunk, searched, summed, following is None)
            ends_blank = _starts_blank(chunk, raw)
        rows = self._moments.rows
        first, last, whole = self.first, self.last, self._moments.sums
        share, nonzero = _agreement(last.values, last.rest(whole))
        if ends_blank and not last.label and rows > 3 and share == 1 and nonzero > 1:
            self.sums.append(last)
        elif rows > _CHANCE_ROWS and not set(texts) <= set(summed):
            self.unmarked = [row for row in (first, last) if not row.label and row.holds(row.rest(whole))]
        if rows < 3:  # too few to tell, as when one row is to be predicted
            self.others = []
        elif self.others and (top := self.others[0]).sure and top.holds(top.rest(whole)):  # a total on top
            self.sums.insert(0, self.others.pop(0))

    def _weigh(self, chunk: Chunk, texts: list[str], summed: list[str], is_last: bool) -> None:
        moments = self._moments
        values = np.empty((chunk.height, len(summed), 2))
        for index, name in enumerate(summed):
            values[:, index] = _values(chunk.columns[name])
        labels = _labels(chunk, texts)
        numbered = chunk.places.numbers(chunk.height)

        def row_at(at: int) -> _Row:
            return _Row(int(numbered[at]), labels[at], values[at].copy())

        if not moments.rows:
            self.first = row_at(0)
        self.last = row_at(-1)
        self._places = chunk.places
        is_statistic = labels.str.contains(_STATISTIC)
        # Only the labelled rows that end the table may hold its means and the like.
        tail = max((labels == "").arg_true()[-1:], default=-1) + 1 if is_last else chunk.height
        self._levels.update(labels[:tail].filter(is_statistic[:tail]).unique())
        marked = ((labels != "") & ~is_statistic).arg_true().to_numpy()
        self.labelled += numbered[marked].tolist()
        above = moments.sums + np.nancumsum(values, axis=0)[marked] - np.nan_to_num(values[marked])
        if not self.sums and not (_agreement(values[marked], above)[0] >= 0.5).any():
            # The first total would add up from the top. So these may be a million names, and a few stand for them.
            sure = labels.str.contains(_SURE).arg_true()
            marked = np.array([*marked[:1], *sure[:2], *marked[-1:]], int)
        done = 0
        for at in sorted({*marked.tolist(), *range(max(tail, chunk.height - len(_STATISTICS)), chunk.height)}):
            moments.add(values[done:at])
            row = row_at(at)
            if is_statistic[at]:
                below_another = (
                    0 < done == at and is_statistic[at - 1]
                )  # which leaves no doubt, however it was worked out
                adds_up = below_another or (moments.rows > 2 and row.label not in self._levels and moments.are_in(row))
            else:
                fewest = 1 if row.sure or self.sums else 2
                starts = (sums for count, sums in reversed(self._starts.items()) if moments.rows - count >= fewest)
                adds_up = any(row.holds(moments.sums - sums) for sums in starts)
                self.others += [row] * (not adds_up)
            if adds_up:
                self.sums.append(row)
                self._starts[moments.rows] = moments.sums
            done = at + adds_up
        moments.add(values[done:])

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
    """For each row, its first cell that may be the label of a total or a mean, or an empty text."""
    labels = pl.repeat("", chunk.height, eager=True)
    for name in names:
        if is_text((cells := chunk.columns[name]).dtype):
            text = cells.cast(pl.String).str.strip_chars()
            labels = text.zip_with(text.str.contains(_LABEL).fill_null(False) & (labels == ""), labels)
    return labels


def _values(cells: pl.Series) -> Floats:
    """Each cell's value under each decimal mark."""
    if cells.dtype.is_numeric():
        return np.column_stack([cells.cast(pl.Float64).to_numpy()] * 2)
    text = units.amounts(present(cells))
    return np.column_stack([numbers.parse(text, mark).to_numpy() for mark in numbers.MARKS])
