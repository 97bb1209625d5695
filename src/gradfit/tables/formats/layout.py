"""Where the table lies among the first rows of a text file or a sheet."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise, takewhile, zip_longest

from msgspec import Struct

from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.options.groups import ReadingOptions
from gradfit.tables.cells import dates, numbers
from gradfit.tables.cells.missing import MISSING_AMONG_VALUES, PADDING
from gradfit.tables.raw import check_width, name_key

Row = Sequence[str]
HEAD_ROWS = 1000
_MOST_HEADER_ROWS = 10
_BOUND = re.compile(r"(?i)[<>≤≥] ?[.\d]|[-+]?inf(inity)?$")  # data, though no number
_VALUE = f"{numbers.SHAPE}|{dates.SHAPE}"  # slow to compile, and most files never need it
_DECIMALS = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?\0)++")  # as most columns are, and quick to match all at once
_DIGIT = re.compile(r"\d")


class Layout(Struct, frozen=True):
    header: list[str]  # blank where a column has no name
    header_rows: int
    first_row: int  # the index of the first row of data
    fields: int  # in most rows, counting empty ones at the end
    # The first column in use, if it holds numbers or dates. A sentence alone in it is a footnote, and not a label.
    margin: int | None
    valued: list[int]  # the columns of numbers or dates
    reading: ReadingOptions
    notes: tuple[Note, ...]

    @property
    def has_header(self) -> bool:
        return bool(self.header_rows or self.reading.names)

    @property
    def is_ordinary(self) -> bool:
        """Whether one full row of names is all that stands above the data."""
        return self.first_row == self.header_rows == 1 and len(self.header) == self.fields and not self.notes


@lru_cache(maxsize=2**12)
def is_value(cell: str) -> bool:
    """Whether a trimmed cell is written like a number or a date."""
    if len(cell) >= 100 or not _DIGIT.search(cell):
        return False
    return bool(_DECIMALS.fullmatch(cell + "\0") or re.fullmatch(_VALUE, cell))


def trimmed(row: Row) -> Row:
    return [cell.strip(PADDING) for cell in row]


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_AMONG_VALUES and not is_value(cell)


def is_heading(row: Row) -> bool:
    return sum(map(bool, row)) > 1 and not any(map(is_value, row))


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith(("#", "//")) and is_word(row[0])


def _is_remark(row: Row) -> bool:
    return row[0].startswith("# ") or (not any(row[1:]) and is_word(row[0]))


def find_layout(rows: Sequence[Row], name: str, reading: ReadingOptions, expected: Sequence[str]) -> Layout:
    """Find the header and the first row of data."""
    pinned = reading.skip_rows is not None  # the user has said that the table starts at the top
    header = True if reading.header_rows else reading.header
    rows = [trimmed(row) for row in rows]
    if pinned:
        rows = _first_table(rows)
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"There is no table in {name}: it is empty" + (" below the skipped lines." if pinned else "."))
    tabular = [index for index in filled if not _is_remark(rows[index])]
    tabular = tabular if len(tabular) > 1 else filled
    body = [rows[index] for index in tabular[max(len(tabular) // 2, len(tabular) - 30) :]]
    fields = Counter(map(len, body)).most_common(1)[0][0]
    check_width(fields, name)
    head = _Head(rows, filled, [row for row in body if len(row) == fields], reading.na)
    top = filled[0] if pinned else head.find_top(expected)
    has_header = head.is_header(top, expected) if header is None else header
    if reading.names and header is None:
        if head.valued and has_header and not any(map(is_value, rows[top])):
            raise InputError(
                f"There is a header in {name}, and {option('names')} is for a table without one. "
                f"Leave it out, or add {option('header', True)} to replace the header's names."
            )
        header = has_header = False
    header_rows = min(reading.header_rows or (head.count_header_rows(top) if has_header else 0), len(rows) - top)
    below = [rows[index] for index in filled if index >= top + header_rows]

    names = list(rows[top]) if has_header else []
    if has_header and is_comment(names) and names[0] != "#":
        names[0] = re.sub(r"^#\s+(?!of )", "", names[0])  # as NumPy writes a header
    if header_rows > 1:
        names = _with_subheadings(names, rows[top + 1])
    width = _last_filled(names)
    if not has_header or len(names) >= fields:
        width = max([width, *(_last_filled(row[:fields]) for row in below)])
    names = list(reading.names) or (names + [""] * width)[:width]
    if not width <= len(names) <= max(fields, width):
        raise InputError(
            f"{option('names')} has {counted(len(names), 'name')}, but {name} has {counted(width, 'column')}."
        )

    # Notes are saved with a model, so they quote nothing that was skipped.
    notes = []
    if titles := sum(index < top for index in filled):
        message = (
            f"Skipped {counted(titles, 'line')} above the table in {name}. {option('skip_rows')} says where it starts."
        )
        notes.append(Note("title-lines", message))
    if header_rows > 1 and reading.header_rows is None:
        message = (
            f"Took {counted(header_rows - 1, 'row')} of words below the names in {name} as part of the header. "
            f"Use {option('header_rows', 1)} if the data start there."
        )
        # Over a single column of numbers, the word may as well be a slip in the first row of data.
        notes.append(Note("header-rows", message, warn=len(head.valued) == 1))
    if header is None and not has_header:
        message = (
            f"There is no header in {name}, so its columns are column_1, column_2 and so on. "
            f"{option('names')} names them, and {option('header', True)} takes the first row as names."
        )
        notes.append(Note("no-header", message))
    elif header is None and 2 * sum(map(is_value, names)) >= width > 0:
        message = (
            f"Took {listed(map(quoted, names), 4)} as the column names of {name}. "
            f"Use {option('header', False)} if they are data."
        )
        notes.append(Note("numeric-header", message, warn=True))
    margin = head.first_used if head.first_used in head.valued and head.used > 1 else None
    return Layout(names, header_rows, top + header_rows, max(fields, width), margin, head.valued, reading, tuple(notes))


def _first_table(rows: list[Row]) -> list[Row]:
    """The rows above the first heading that follows values and a blank row."""
    start = next((index for index, row in enumerate(rows) if any(map(is_value, row))), len(rows))
    gap = next((index for index in range(start, len(rows)) if not any(rows[index])), len(rows))
    return rows[:gap] if any(map(is_heading, rows[gap : gap + 4])) else rows


def _with_subheadings(names: Row, below: Row) -> list[str]:
    """A heading that is repeated, or that spans the blanks to its right, needs the word below it to name a column."""
    columns = list(zip_longest(names, below, fillvalue=""))
    spread: Iterable[str] = accumulate([name for name, _ in columns], lambda left, name: name or left)
    headings = [heading if any(cells) else "" for heading, cells in zip(spread, columns, strict=True)]
    counts = Counter(headings)
    return [
        name if name and counts[name] == 1 else f"{heading} {word}".strip()
        for heading, (name, word) in zip(headings, columns, strict=True)
    ]


def _last_filled(row: Row) -> int:
    return next((index for index in range(len(row), 0, -1) if row[index - 1]), 0)


class _Head:
    """The first rows, judged against `body`, which lies far enough down to be data."""

    def __init__(self, rows: Sequence[Row], filled: list[int], body: list[Row], na: Sequence[str]) -> None:
        self.rows = rows
        self.filled = filled
        self.body = body
        self.na = set(na)
        self.fields = len(body[0])
        columns = list(zip(*body, strict=True))
        self.used = sum(map(any, columns))
        self.first_used = next(index for index, cells in enumerate(columns) if any(cells))
        self.valued = [index for index, cells in enumerate(columns) if self._holds_values(cells)]

    def _holds_values(self, cells: Row) -> bool:
        if _DECIMALS.fullmatch("\0".join(cells[: len(cells) // 2 + 1]) + "\0"):
            return True
        return any(map(is_value, cells)) and sum(map(is_value, cells)) >= sum(map(self._is_name, cells))

    def _is_name(self, cell: str) -> bool:
        return is_word(cell) and cell not in self.na

    def _over_values(self, row: Row) -> list[str]:
        return [row[index] for index in self.valued if index < len(row)]

    def _is_record(self, row: Row) -> bool:
        cells = self._over_values(row)
        return len(row) >= self.fields and any(map(is_value, cells)) and not any(map(self._is_name, cells))

    def _breadth(self, row: Row) -> int:
        """How many columns a row would name. An index column goes without."""
        count = sum(map(bool, row))
        return min(count + (not row[0] and count == len(row) - 1), self.used)

    def find_top(self, expected: Sequence[str]) -> int:
        """The index of the header: of the rows above the data, the one that names the most. Or the data's own."""
        rows = self.rows
        wanted = set(map(name_key, expected))
        start = next((at for at in self.filled if self._is_record(rows[at]) and not self._is_detail(at)), len(rows))
        for at in self.filled:
            if wanted and at <= start and wanted <= set(map(name_key, rows[at])):
                return at
        # `# x,y` may be a header, but only as the last comment, and if it is as wide as the data.
        comments = [at for at in self.filled if at < start and is_comment(rows[at])]
        last = [at for at in comments[-1:] if len(rows[at]) == self.fields]
        above = [at for at in self.filled if at < start and (at in last or not is_comment(rows[at]))]
        if not self.valued:
            return next((at for at in above if 2 * self._breadth(rows[at]) > self.used), self.filled[0])
        top = max(above, key=self._rank, default=start)
        if start == len(rows):
            return top if above else self.filled[0]
        # The details of an export are narrower than the table, and stand apart from it.
        apart = not any(rows[start - 1]) and _last_filled(rows[top]) < self.used
        return start if apart or self._is_title(rows[top]) else top

    def _rank(self, index: int) -> tuple[int, ...]:
        """Of two rows that rank alike, the first holds the names and the second their units."""
        row = self.rows[index]
        named = not self._is_title(row) and any(map(self._is_name, self._over_values(row)))
        # A blank line parts the details of an export from a header that is no broader than they are.
        blanks_above = index - bisect(self.filled, index)
        fits = _last_filled(row) <= self.fields
        return named, not self._is_title(row), self._breadth(row), not is_comment(row), blanks_above, fits

    def count_header_rows(self, top: int) -> int:
        """The names, and the rows of words, such as units, that lie between them and columns of numbers."""
        below = [index for index in self.filled if index > top]
        if not below or not self._is_words(self.rows[below[0]]):
            return 1
        # Details may follow, such as `Released,2024-01-31` above a first column of years.
        count = len(list(takewhile(lambda at: self._is_words(self.rows[at]) or self._has_key(self.rows[at]), below)))
        if count >= min(_MOST_HEADER_ROWS, len(below)):
            return 1
        # A word that turns up again among the data is a label, or stands for a gap.
        words = {pair for at in below[:count] for pair in enumerate(self.rows[at]) if self._is_name(pair[1])}
        if any(not words.isdisjoint(enumerate(self.rows[at])) for at in below[count:]):
            return 1
        return below[count - 1] - top + 1

    def _is_words(self, row: Row) -> bool:
        cells = self._over_values(row)
        return not any(map(is_value, row)) and any(map(self._is_name, cells)) and not any(map(_BOUND.match, cells))

    def _has_key(self, row: Row) -> bool:
        periods = 0 in self.valued or all(_DIGIT.search(other[0]) for other in self.body)  # such as 2024 Q1
        return periods and self._is_name(row[0]) and not _DIGIT.search(row[0])

    def _heads_table(self, row: Row) -> bool:
        cells = self._over_values(row)
        return any(cells) and all(map(self._is_name, filter(None, cells)))

    def _is_detail(self, index: int) -> bool:
        """Whether a row like `Exported,2024-01-31` has a header soon below it, and so is not data."""
        row = self.rows[index]
        if sum(map(bool, row)) > 2 or not is_word(row[0]):
            return False
        return any(
            self._heads_table(self.rows[later])
            and self._breadth(self.rows[later]) == self.used
            and (self.used > 2 or not any(self.rows[later - 1]) or 0 in self.valued)
            for later in self.filled[:20]
            if later > index
        )

    def _is_title(self, row: Row) -> bool:
        alone = sum(map(bool, row)) == 1 and self._breadth(row) < self.used
        return alone and any(map(is_word, row[: self.first_used + 1]))

    def is_header(self, top: int, expected: Sequence[str]) -> bool:
        row = self.rows[top]
        named = set(map(name_key, expected)) & set(map(name_key, filter(is_word, row)))
        if named or (expected and set(expected) <= set(row)):
            return True
        if not self.valued:
            return not (expected and all(re.fullmatch(r"column_\d+", name) for name in expected))
        return any(map(self._is_name, self._over_values(row))) or self._counts_columns(row)

    def _counts_columns(self, row: Row) -> bool:
        """Whether a row is 0, 1, 2…, as pandas names columns, or a run of years, above cells unlike it."""
        cells = self._over_values(row)
        cells = cells[1:] if cells and not cells[0] else cells
        if len(cells) < 2 or len(row) <= self.valued[-1] or not all(re.fullmatch("[0-9]{1,4}", cell) for cell in cells):
            return False
        # A year for which there are no figures still has its column.
        counters = [int(cell) for cell in row[self.valued[-len(cells)] : self.valued[-1] + 1] if cell.isdecimal()]
        if any(after != before + 1 for before, after in pairwise(counters)):
            return False
        others = [cell for other in self.body if other is not row for cell in self._over_values(other)[-len(cells) :]]
        if counters[0] == 0:
            return bool(others) and (len(cells) > 4 or not row[0] or not any(map(str.isdigit, others)))
        years = re.compile("(19|20)[0-9][0-9]")
        return bool(years.fullmatch(cells[0])) and 2 * sum(bool(years.fullmatch(cell)) for cell in others) < len(others)
