"""What the user gave → a table: paths, folders, pipes and data frames."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import option, quoted
from gradfit.options.groups import ReadingOptions
from gradfit.records import replace
from gradfit.tables.forks import check_polars_runs
from gradfit.tables.formats.detection import Format, find_format, opening_bytes
from gradfit.tables.formats.objects import raw_frame
from gradfit.tables.formats.text import TextFile
from gradfit.tables.kinds import is_table
from gradfit.tables.paths import File, check_unchanged, list_files
from gradfit.tables.raw import RawTable
from gradfit.tables.table import Table

_LAYOUT = {"header", "header_rows", "skip_rows", "names"}
_FORMAT_OPTIONS = {
    Format.DELIMITED: {"separator", "encoding", *_LAYOUT},
    Format.WORKBOOK: {"sheet", *_LAYOUT},
    Format.JSON: {"encoding"},
    Format.R: {"sheet", "encoding"},
    Format.ARFF: {"encoding"},
    Format.OTHER_BINARY: {"encoding"},
}
_SETTINGS = sorted(set().union(*_FORMAT_OPTIONS.values()))
_PACKED = (Format.ZIP, Format.BZ2, Format.XZ)


@contextmanager
def open_table(data: Any, reading: ReadingOptions, expected: Sequence[str] = ()) -> Iterator[Table]:
    """Open `data` for reading. `expected` names the columns that a model needs, which helps to find a header."""
    if not is_table(data):
        raise InputError(f"Expected a path, a data frame or a dict of columns, but got {type(data).__name__}.")
    _check_values(reading)
    given = list(data) if isinstance(data, list | tuple) else [data]
    with ExitStack() as cleanup:
        if not isinstance(given[0], str | os.PathLike):
            _check_options(reading, [Format.FRAME], "the table")
            if reading.na or reading.categorical or reading.date_format or reading.totals:
                check_polars_runs()
            yield Table([_frame(data, cleanup)], [], reading, expected)
            return
        check_polars_runs()
        files = list_files(given, expected, cleanup)
        try:
            inner, formats, readings = zip(*(_unpacked(file, reading, cleanup) for file in files), strict=True)
            _check_options(readings[0], formats, inner[0].name)
            raws = [_raw_table(*found, expected) for found in zip(inner, formats, readings, strict=True)]
            yield Table(raws, files, reading, expected)
        except InputError:
            check_unchanged(files)  # a change would be the cause
            raise
        check_unchanged(files)


def _check_values(reading: ReadingOptions) -> None:
    if both := set(reading.na) & set(reading.not_na):
        raise InputError(f"{quoted(min(both))} is in both {option('na')} and {option('not_na')}. Choose one.")
    if reading.header is False and reading.header_rows:
        raise InputError(f"{option('header_rows')} does not apply with {option('header', False)}. Leave one out.")
    try:
        "".encode(reading.encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(
            f"Unknown encoding {quoted(reading.encoding)}. {option('encoding')} takes a name such as utf-8 or cp1252."
        ) from None


def _check_options(reading: ReadingOptions, formats: Sequence[Format], name: str) -> None:
    for setting in _SETTINGS:
        if getattr(reading, setting) not in (None, ()) and not any(
            setting in _FORMAT_OPTIONS.get(f, ()) for f in formats
        ):
            raise InputError(f"{option(setting)} does not apply to {name}, which is {formats[0]}. Leave it out.")


def _frame(data: Any, cleanup: ExitStack) -> RawTable:
    if isinstance(data, pl.LazyFrame):
        from gradfit.tables.formats.columnar import raw_query

        check_polars_runs()
        return raw_query(data, cleanup)
    return raw_frame(data)


def _unpacked(file: File, reading: ReadingOptions, cleanup: ExitStack) -> tuple[File, Format, ReadingOptions]:
    """The file that holds the table, its format, and the options that are left for it."""
    for _ in range(3):
        start, gzipped = opening_bytes(file)
        found = find_format(file, start, reading.encoding)
        if found in (Format.DELIMITED, Format.JSON) or not (gzipped or found in _PACKED):
            return file, found, reading  # text is read straight from gzip
        from gradfit.tables.formats import archives

        if found == Format.ZIP and not gzipped and archives.is_workbook(file):
            return file, Format.WORKBOOK, reading
        file, sheet = archives.unpack(file, Format.GZIP if gzipped else found, reading.sheet, cleanup)
        reading = replace(reading, sheet=sheet)
    raise InputError(f"Cannot read {file.name}: it is packed several times over. Unpack it first.")


def _raw_table(file: File, found: Format, reading: ReadingOptions, expected: Sequence[str]) -> RawTable:
    """Each format is imported when it is needed, since the time to start counts."""
    text = TextFile(file.path, file.name, opening_bytes(file)[1], reading.encoding)
    if found == Format.DELIMITED:
        from gradfit.tables.formats.delimited import Delimited

        return Delimited(text, reading, expected)
    if found == Format.JSON:
        from gradfit.tables.formats.json_records import raw_json

        return raw_json(text)
    if found in (Format.PARQUET, Format.ARROW):
        from gradfit.tables.formats.columnar import Columnar, raw_arrow

        return Columnar(file, found) if found == Format.PARQUET else raw_arrow(file)
    if found == Format.WORKBOOK:
        from gradfit.tables.formats.workbook import Sheet

        return Sheet(file.path, file.name, reading, expected)
    from gradfit.tables.formats import packages

    if found == Format.R:
        return packages.raw_r_data(file, reading)
    return packages.raw_arff(text) if found == Format.ARFF else packages.raw_statistical(file, reading.encoding)
