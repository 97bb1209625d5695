"""One sheet of an Excel workbook."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from gradfit.errors import InputError
from gradfit.messages import Note, option, quoted
from gradfit.options.groups import ReadingOptions
from gradfit.records import replace
from gradfit.tables.cells import dates
from gradfit.tables.cells.missing import PADDING, as_floats
from gradfit.tables.cells.numbers import narrowed, spell
from gradfit.tables.formats import xlsx
from gradfit.tables.formats.frames import InMemory
from gradfit.tables.formats.layout import HEAD_ROWS, Layout, find_layout
from gradfit.tables.formats.surroundings import Surroundings
from gradfit.tables.raw import Places, check_held, choose_sheet, failing

# The reader holds the whole rectangle around a sheet's cells, at this many bytes a cell, empty or not.
_CELL_BYTES = 32
_DAMAGE = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    KeyError,
    ElementTree.ParseError,
)
# A time or a duration is stored as a date in the first days of the calendar.
_EARLY_DAYS = 4 * 365
_UNCOMPUTED = (
    "{} has formulas whose values were never stored, as when a program wrote them. "
    "Open the workbook in a spreadsheet, and save it."
)


class Sheet(InMemory):
    def __init__(self, path: Path, name: str, reading: ReadingOptions, expected: Sequence[str]) -> None:
        with failing(f"Cannot read {name}: it is damaged, protected by a password, or not a workbook", *_DAMAGE):
            book, title, facts = _open(path, name, reading.sheet)
            text, numbers = _load(book, title)
        sheets = len(book.sheet_names)
        self.name = name if sheets == 1 else f"sheet {quoted(title)} of {name}"

        skip = reading.skip_rows or 0
        head = text.slice(skip, HEAD_ROWS).fill_null("").rows()
        layout = find_layout(head, self.name, reading, expected)
        self.notes = layout.notes
        self.header_rows = layout.header_rows
        self.has_header = layout.has_header
        if reading.sheet is None and sheets > 1:
            message = f"Read {self.name}. {option('sheet')} chooses another, by name or from 1 to {sheets}."
            self.notes += (Note("other-sheets", message),)

        first = skip + layout.first_row
        rows, width = self._extent(text.slice(first), layout, Places("row", self.name, first + 1))
        stored = first + np.array(rows, dtype=np.intp)
        columns = []
        for index in range(width):
            taken = facts.unmerged(index, stored, first)
            columns.append(
                _column(text[:, index].gather(taken), numbers[:, index].gather(taken), reading.decimal or ".")
            )
        header = layout.header + [""] * (width - len(layout.header))
        super().__init__(header, columns, Places("row", self.name, first + 1, rows))

        uncomputed = [index for index, row in facts.uncomputed.items() if row >= first]
        if uncomputed and (not rows or max(uncomputed) >= width):
            raise InputError(_UNCOMPUTED.format(f"The table in {self.name}"))
        names = list(self.schema)
        for index in uncomputed:
            self.remarks[names[index]] = _UNCOMPUTED.format(f"Column {quoted(names[index])} of {self.name}")

    def _extent(self, body: pl.DataFrame, layout: Layout, places: Places) -> tuple[list[int], int]:
        """Which of the rows below the header hold data, and how many columns they take."""
        filled = body.select(pl.all().str.strip_chars(PADDING).fill_null("") != "").to_numpy()
        counts = filled.sum(axis=1)
        kept = counts > 0
        # Only a row with one cell or none, or with no digit, or the row after it, may be something other than data.
        has_digit = body.select(pl.any_horizontal(pl.all().str.contains("[0-9]")).fill_null(False)).to_series()
        sparse = (counts < 2) | ~has_digit.to_numpy()
        doubtful = np.flatnonzero(sparse | np.roll(sparse, 1))
        around = Surroundings(replace(layout, header=layout.header + [""] * (body.width - len(layout.header))))
        for row, cells in zip(doubtful.tolist(), body[doubtful].fill_null("").iter_rows(), strict=True):
            kept[row] &= around.role(cells if kept[row] else [], "", places, row) == "row"
            if around.ending:
                kept[around.apart - places.first :] = False
                break
        self.notes += around.notes(self.name)
        # A column that has no name and starts below the head is still a column.
        width = max([len(layout.header), *(np.flatnonzero(filled[kept].any(axis=0)) + 1).tolist()])
        rows = np.flatnonzero(kept).tolist()
        return list(range(rows[-1] + 1)) if width == 1 and rows else rows, width


def _open(path: Path, name: str, wanted: str | None) -> tuple[fastexcel.ExcelReader, str, xlsx.SheetFacts]:
    """The workbook, the title of the sheet to read, and what else the file says of that sheet."""
    check_held(path.stat().st_size, name)
    data = path.read_bytes()  # given a path, the reader would go by its extension, which a pipe does not have
    archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
    if archive:
        check_held(sum(member.file_size for member in archive.infolist()), name)
    book = fastexcel.read_excel(data)
    titles, facts = book.sheet_names, xlsx.SheetFacts()
    sheets = xlsx.worksheets(archive) if archive and "xl/workbook.xml" in archive.namelist() else None
    if wanted is not None:
        title: str | None = choose_sheet(titles, wanted, name)
    elif sheets is not None:
        title = next((title for title, (_, visible) in sheets.items() if visible), next(iter(sheets), None))
    else:
        shown = (own for own in titles if book.load_sheet(own, n_rows=0, dtypes="string").visible == "visible")
        title = next(shown, None)
    if title is None or (sheets is not None and title not in sheets):
        raise InputError(
            f"There is no table in {name}: " + (f"{quoted(title)} is a chart." if title else "it has no sheets.")
        )
    if archive and sheets:
        member, _ = sheets[title]
        facts = xlsx.survey(archive, member)
        check_held(_CELL_BYTES * facts.area, name)
        if facts.has_new_errors:
            book = fastexcel.read_excel(xlsx.with_old_errors(archive, member))
    return book, title, facts


def _load(book: fastexcel.ExcelReader, title: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Every cell as text, and the cells that are stored as numbers as numbers."""

    def load(dtype: Literal["string", "float", "boolean", "duration"]) -> pl.DataFrame:
        return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    texts, numbers, durations = [], [], None
    # The reader rounds numbers that it turns into text, and parses text when asked for numbers. It turns no text
    # into a truth value, so that third reading tells which cells were stored as numbers.
    for text, value, truth in zip(load("string"), load("float"), load("boolean"), strict=True):
        stored = truth.is_not_null() & as_floats(text).is_not_null()
        numbers.append(value.set(~stored, None))
        if text.str.contains(r"^(1[0-8]\d\d|190[0-7])-\d\d-\d\d \d\d:").any():
            durations = load("duration") if durations is None else durations
            text = _with_times(text, durations.get_column(text.name))
        texts.append(text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}"))
    return pl.DataFrame(texts), pl.DataFrame(numbers)


def _with_times(text: pl.Series, durations: pl.Series) -> pl.Series:
    """Times and durations as a clock shows them, unless their column also has later dates."""
    durations = durations.set(~text.str.contains(r"^\d{4}-"), None)
    return text if (dates.days(durations) >= _EARLY_DAYS).any() else dates.as_clock(durations).fill_null(text)


def _column(text: pl.Series, values: pl.Series, mark: str) -> pl.Series:
    """Numbers if every cell was stored as one, else text."""
    if values.null_count() > text.null_count():
        spelled = [None if value is None else spell(value, mark) for value in values]
        return pl.Series(spelled, dtype=pl.String).fill_null(text)
    return narrowed(values)
