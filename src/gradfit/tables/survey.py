"""One pass over a table, which weighs every row that may hold totals, means or the like."""

import re
from collections.abc import Iterable
from itertools import chain, pairwise

import numpy as np
import polars as pl
from msgspec import Struct

from gradfit.arrays import Floats, Indexes
from gradfit.errors import InputError
from gradfit.messages import option, quoted
from gradfit.tables.cells import numbers, units
from gradfit.tables.cells.missing import is_text, last_cell, present
from gradfit.tables.raw import Chunk, RawTable

_NOUNS = "(?:total[es]?|totaal|summe|suma?|somme|gesamt)"
TOTAL_NOUN = f"(?i){_NOUNS}"
# The end of any word for a total. A pattern that starts with plain letters is searched for several times faster.
TOTAL_WORD = rf"(?i-u:{_NOUNS}\b)"
_WORDS = f"(?:grand |overall |sub[- ]?)?(?:{_NOUNS}|(?:zwischen|gesamt)summe)"
# `Subtotal:` can only label a total. `North Total` or `Total Recall` may as well be a name.
_SURE = rf"(?i)^\W*{_WORDS}\W*$|^.{{0,30}}(?:sub[- ]?|grand )total.{{0,30}}$"
POSSIBLE = rf"{_SURE}|^\W*{_WORDS}\b.{{0,30}}$|^.{{0,30}}\b{_WORDS}\W*$"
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
_NAMED = r"(?:overall |grand )?(?:{})\.?(?: ?\(.{{1,30}}\))?:?"  # as in Mean, Overall mean: and Mean (all)
_STATISTIC = f"(?i)^{_NAMED.format('|'.join(_STATISTICS.values()))}$"
LABEL = POSSIBLE + _STATISTIC.replace("(?i)", "|")
_COLUMNS_CHECKED = 20
# In so few rows, small numbers may add up by chance.
CHANCE_ROWS = 5
# The cells were often rounded for display after they had been added up.
ROUNDING = 1e-3


class _Row(Struct, frozen=True):
    """A row that may hold totals."""

    number: int  # of its line or row
    label: str
    values: Floats  # a row for each column, with its value under each decimal mark
    starts_blank: bool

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
    equal = np.abs(sums - values) <= ROUNDING * np.abs(values) + 1e-9
    found, nonzero, present = (cells.any(-1).sum(-1) for cells in (equal, equal & (values != 0), np.isfinite(values)))
    return found / np.maximum(present, 1), nonzero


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
        name = next(name for name, words in _STATISTICS.items() if re.fullmatch(_NAMED.format(words), row.label, re.I))
        return any(
            row.holds(np.round(figure, decimals)) for figure in figures[name] for decimals in (0, 1, 2, 3, 4, 15)
        )


class Survey:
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
        chunks = raw.filled(raw.with_headings([*texts, *summed]))
        for chunk, following in pairwise(chain(chunks, [None])):
            assert chunk is not None
            # Text that has no word for a total is spared the search of its numbers.
            searched = [name for name in texts if chunk.mentions != [] or name == texts[0] or name not in summed]
            self._weigh(chunk, searched, summed, following is None)
        rows = self._moments.rows
        first, last, whole = self.first, self.last, self._moments.sums
        share, nonzero = _agreement(last.values, last.rest(whole))
        if last.starts_blank and not last.label and rows > 3 and share == 1 and nonzero > 1:
            self.sums.append(last)
        elif rows > CHANCE_ROWS and not set(texts) <= set(summed):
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
            first, *_ = chunk.columns.values()
            return _Row(int(numbered[at]), labels[at], values[at].copy(), not last_cell(first[: at + 1]))

        # Below the last number or label there are only footnotes.
        filled = np.isfinite(values).any((1, 2)) | (labels != "").to_numpy()
        end = int(np.flatnonzero(filled).max(initial=0)) + 1
        if not moments.rows:
            self.first = row_at(0)
        self.last = row_at(end - 1)
        self._places = chunk.places
        is_statistic = labels.str.contains(_STATISTIC)
        # Only the labelled rows that end the table may hold its means and the like.
        tail = max((labels[:end] == "").arg_true()[-1:], default=-1) + 1 if is_last else chunk.height
        self._levels.update(labels[:tail].filter(is_statistic[:tail]).unique())
        marked = ((labels != "") & ~is_statistic).arg_true().to_numpy()
        self.labelled += numbered[marked].tolist()
        above = moments.sums + np.nancumsum(values, axis=0)[marked] - np.nan_to_num(values[marked])
        if not self.sums and not (_agreement(values[marked], above)[0] >= 0.5).any():
            # The first total would add up from the top. So these may be a million names, and a few stand for them.
            sure = labels.str.contains(_SURE).arg_true()
            marked = np.array([*marked[:1], *sure[:2], *marked[-1:]], int)
        done = 0
        for at in sorted({*marked.tolist(), *range(max(tail, end - len(_STATISTICS)), end)}):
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
            labels = text.zip_with(text.str.contains(LABEL).fill_null(False) & (labels == ""), labels)
    return labels


def _values(cells: pl.Series) -> Floats:
    """Each cell's value under each decimal mark."""
    if cells.dtype.is_numeric():
        return np.column_stack([cells.cast(pl.Float64).to_numpy()] * 2)
    text = units.amounts(present(cells))
    return np.column_stack([numbers.parse(text, mark).to_numpy() for mark in numbers.MARKS])
