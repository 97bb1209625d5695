"""One sheet of an Excel workbook."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Literal

import fastexcel
import polars as pl

from gradfit import limits
from gradfit.errors import InputError
from gradfit.messages import Note, listed, option, quoted, suggestion
from gradfit.options.groups import ReadingOptions
from gradfit.tables.cells.missing import PADDING
from gradfit.tables.cells.numbers import spell
from gradfit.tables.formats.frames import InMemory
from gradfit.tables.formats.layout import HEAD_ROWS, find_layout
from gradfit.tables.raw import Places, first_line, name_key

# The reader holds the whole rectangle around a sheet's cells, at this many bytes a cell, empty or not.
_CELL_BYTES = 32
_DAMAGE = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)


class Sheet(InMemory):
    def __init__(self, path: Path, name: str, reading: ReadingOptions, expected: Sequence[str]) -> None:
        try:
            _check_size(path, name)
            # Given a path, the reader would go by its extension, which a pipe does not have.
            book = fastexcel.read_excel(path.read_bytes())
            title = _choose_sheet(book.sheet_names, reading.sheet, name)
            self.name = name if len(book.sheet_names) == 1 else f"sheet {quoted(title)} of {name}"
            text, numbers = _load(book, title)
        except _DAMAGE as error:
            raise InputError(
                f"Cannot read {name}: it is damaged, protected by a password, or not a workbook ({first_line(error)})."
            ) from None

        skip = reading.skip_rows or 0
        head = text.slice(skip, HEAD_ROWS).fill_null("").rows()
        layout = find_layout(head, self.name, reading.header, reading.skip_rows is not None, reading.na, expected)
        self.has_header, self.notes = layout.has_header, layout.notes
        if reading.sheet is None and len(book.sheet_names) > 1:
            others = listed(map(quoted, book.sheet_names[1:]), 5)
            self.notes += (Note("other-sheets", f"Read {self.name}. {option('sheet')} chooses another: {others}."),)

        first = skip + layout.first_row
        filled = text.slice(first).select(pl.all().str.strip_chars(PADDING).fill_null("") != "")
        # A column that has no name and starts below the head is still a column.
        width = max([len(layout.header), *(index for index, cells in enumerate(filled, 1) if cells.any())])
        rows = filled.select(pl.any_horizontal(pl.all())).to_series().arg_true().to_list()
        if width == 1 and rows:
            rows = list(range(rows[-1] + 1))
        columns = []
        for index in range(width):
            cells, values = (frame.to_series(index).slice(first).gather(rows) for frame in (text, numbers))
            columns.append(_column(cells, values, reading.decimal or "."))
        header = layout.header + [""] * (width - len(layout.header))
        super().__init__(header, columns, Places("row", self.name, first + 1, rows))


def _load(book: fastexcel.ExcelReader, title: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Every cell as text, and the cells that are stored as numbers as numbers."""

    def load(dtype: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    texts, numbers = [], []
    # The reader rounds numbers that it turns into text, and parses text when asked for numbers. It turns no text
    # into a truth value, so that third reading tells which cells were stored as numbers.
    for text, value, truth in zip(load("string"), load("float"), load("boolean"), strict=True):
        stored = truth.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
        numbers.append(value.set(~stored, None))
        texts.append(text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}"))
    return pl.DataFrame(texts), pl.DataFrame(numbers)


def _column(text: pl.Series, values: pl.Series, mark: str) -> pl.Series:
    """Numbers if every cell was stored as one, else text."""
    if values.null_count() > text.null_count():
        spelled = [None if value is None else spell(value, mark) for value in values]
        return pl.Series(spelled, dtype=pl.String).fill_null(text)
    # Excel has no integers, but a count of 3 should not be written back as 3.0.
    whole = values.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.Float64).equals(values) else values


def _choose_sheet(titles: list[str], wanted: str | None, name: str) -> str:
    if not titles:
        raise InputError(f"There is no table in {name}: it has no sheets.")
    if wanted is None or wanted in titles:
        return wanted or titles[0]
    for number, title in enumerate(titles, 1):
        if name_key(wanted) in (name_key(title), str(number)):
            return title
    raise InputError(
        f"There is no sheet {quoted(wanted)} in {name}.{suggestion(wanted, titles)} "
        f"{option('sheet')} takes a number from 1, or one of {listed(map(quoted, titles))}."
    )


def _check_size(path: Path, name: str) -> None:
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            for member in archive.namelist():
                if size <= limits.WORKBOOK_BYTES and re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
                    with archive.open(member) as sheet:
                        size = max(size, _CELL_BYTES * _area(sheet))
    if size > limits.WORKBOOK_BYTES:
        raise InputError(
            f"Unpacked, {name} would take {size:,} bytes, and the limit is {limits.WORKBOOK_BYTES:,}. "
            "Save the table as CSV, or delete any stray cells far outside it."
        )


def _area(sheet: IO[bytes]) -> int:
    """The cells from A1 to the farthest value. The size that a sheet declares also counts mere formatting."""
    rows = columns = 0
    rest = b""
    while data := sheet.read(2**22):
        tags = pl.Series([(rest + data).decode("latin-1")]).str.extract_all(r"<(?:\w+:)?c [^>]*[^/>]>").explode()
        letters = tags.str.extract(r'\br="([A-Z]{1,3})').drop_nulls().unique()
        columns = max([columns, *map(_column_number, letters)])
        rows = max([rows, *tags.str.extract(r'\br="[A-Z]+(\d{1,10})').cast(pl.Int64).drop_nulls().top_k(1)])
        rest = data[-200:]
    return rows * columns


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))
