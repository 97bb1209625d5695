"""Frames → CSV, Parquet or a workbook, a frame at a time."""

import datetime
import gzip
import math
import shutil
import sys
import tempfile
from collections.abc import Container, Iterable, Iterator
from contextvars import copy_context
from itertools import chain
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from gradfit.errors import InputError
from gradfit.files import PathLike, replacing
from gradfit.messages import plain, quoted
from gradfit.tables.cells import dates, numbers
from gradfit.tables.cells.missing import as_floats, as_text, evaluate, present_values
from gradfit.tables.raw import extra, failing

_UNWRITTEN = {
    *(".xlsm", ".xlsb", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".feather", ".arrow", ".ipc", ".orc"),
    *(".avro", ".zip", ".bz2", ".xz", ".zst", ".html", ".xml", ".pkl", ".npy", ".npz", ".h5", ".db", ".sqlite"),
}
_WORKBOOK_SETTINGS = {
    "constant_memory": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
    "remove_timezone": True,
    "use_zip64": True,
}


def write_table(
    frames: Iterable[pl.DataFrame],
    output: PathLike | None,
    separator: str | None = None,
    decimal: str = ".",
    labels: Container[str | None] = (),
) -> None:
    """Write frames with the same columns to a file in the format of its extension, or as CSV to standard output.

    Text keeps the `separator` and the `decimal` mark of the file that the rows came from, if its extension allows.
    The columns of `labels` stay text in a workbook, where the code 1.10 would become 1.1.
    """
    usual = ";" if decimal == "," else ","
    separator = separator if separator and separator in ",;|\t" else usual
    if output is None:
        sys.stdout.flush()
        # The bytes are UTF-8 whatever the locale, as they would be in a file. A notebook's output takes only text.
        binary = getattr(sys.stdout, "buffer", None)
        for text in _csv(frames, separator, decimal, sys.stdout.isatty()):
            if binary:
                binary.write(text.encode())
            else:
                sys.stdout.write(text)
        sys.stdout.flush()
        return
    name = Path(output).name.lower()
    compressed, suffix = name.endswith(".gz"), Path(name.removesuffix(".gz")).suffix
    parquet = suffix in (".parquet", ".pq")
    if suffix in _UNWRITTEN or (compressed and (parquet or suffix == ".xlsx")):
        raise InputError(f"Cannot write {quoted(output)} in that format. Use .csv, .tsv, .csv.gz, .parquet or .xlsx.")
    with replacing(output) as path:
        if parquet:
            _write_parquet(iter(frames), path, output)
        elif suffix == ".xlsx":
            _write_workbook(frames, path, output, decimal, labels)
        else:
            if suffix in (".tsv", ".tab"):
                separator = "\t"
            elif suffix == ".csv" and separator == "\t":
                separator = usual
            with gzip.open(path, "wb", compresslevel=3) if compressed else path.open("wb") as file:
                for text in _csv(frames, separator, decimal, not compressed and file.isatty()):
                    file.write(text.encode())


def _csv(frames: Iterable[pl.DataFrame], separator: str, decimal: str, terminal: bool) -> Iterator[str]:
    for index, frame in enumerate(frames):
        if index == 0:
            names = _inert(pl.Series(frame.columns, dtype=pl.String), terminal)
            yield pl.DataFrame([names.to_list()], orient="row").write_csv(include_header=False, separator=separator)
        columns = [cells.alias("") for cells in frame]
        texts = [at for at, cells in enumerate(columns) if not _is_written_as_stored(cells.dtype)]
        if texts:
            # One long column costs far less to guard than thousands of short ones.
            guarded = _inert(pl.concat([_spelled(columns[at]) for at in texts], rechunk=True), terminal)
            for number, at in enumerate(texts):
                columns[at] = guarded.slice(number * frame.height, frame.height)
        numbered = pl.DataFrame({str(at): cells for at, cells in enumerate(columns)})
        yield numbered.write_csv(include_header=False, separator=separator, decimal_comma=decimal == ",")


def _is_written_as_stored(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Date | pl.Datetime)


def _inert(cells: pl.Series, terminal: bool) -> pl.Series:
    """Text that neither a spreadsheet nor a terminal will act on."""
    cell = pl.first()
    suspect = evaluate(cells, pl.when(cell.str.contains(r"^[-=+@\t\r]")).then(cell))
    # Most suspects are negative numbers, and a cast clears those far faster than a pattern does.
    rows = (suspect.is_not_null() & ~as_floats(suspect).is_finite().fill_null(False)).arg_true()
    if len(rows):
        guarded = pl.when(cell.str.contains(f"^{numbers.SHAPE} *$|{dates.CLOCK_TIME}")).then(cell).otherwise("'" + cell)
        cells = cells.clone().scatter(rows, evaluate(cells.gather(rows), guarded))
    if terminal:
        cells = pl.Series([text and plain(text) for text in cells], dtype=pl.String)
    return cells


def _write_workbook(
    frames: Iterable[pl.DataFrame], path: Path, output: PathLike, decimal: str, labels: Container[str | None]
) -> None:
    xlsxwriter = extra("xlsxwriter", f"Cannot write {quoted(output)}")
    with tempfile.TemporaryDirectory(prefix="gradfit-") as scratch:
        book = xlsxwriter.Workbook(Path(scratch, "book.xlsx"), _WORKBOOK_SETTINGS | {"tmpdir": scratch})
        sheet, row = book.add_worksheet(), 0
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        for frame in frames:
            rows = zip(*(_sheet_cells(cells, decimal, cells.name in labels) for cells in frame), strict=True)
            for cells in rows if row else chain([frame.columns], rows):
                for column, cell in enumerate(cells):
                    write = sheet.write_string if isinstance(cell, str) else sheet.write  # `write` would run =A1
                    if cell is not None and write(row, column, cell, day if type(cell) is datetime.date else None):
                        raise InputError(
                            f"Cannot write {quoted(output)}: a sheet holds 1,048,576 rows, 16,384 columns and "
                            "32,767 characters in a cell. Use .csv or .parquet."
                        )
                row += 1
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        with Path(book.filename).open("rb") as written, path.open("wb") as file:
            shutil.copyfileobj(written, file)


def _spelled(cells: pl.Series) -> pl.Series:
    return dates.as_clock(cells) if cells.dtype == pl.Duration else as_text(cells)


def _sheet_cells(cells: pl.Series, decimal: str, is_label: bool) -> list[object]:
    """Numbers as numbers, also those of a text file. A code like 007, and an id too long for a float, stay text."""
    cells = cells.alias("")
    if cells.dtype.is_float():
        return [cell if cell is None or math.isfinite(cell) else str(cell) for cell in cells]
    if is_label:
        return as_text(cells).to_list()
    if getattr(cells.dtype, "time_zone", None):  # a sheet has none, and gradfit takes times in UTC
        cells = cells.dt.convert_time_zone("UTC")
    if cells.dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return [str(cell) if getattr(cell, "year", 1900) < 1900 else cell for cell in cells]
    text = _spelled(cells)
    written = present_values(text)
    if not written.str.contains(f"^-?(0|[1-9][0-9]{{0,14}})([{decimal}][0-9]+)?([eE][-+][0-9][0-9]?)?$").all():
        return text.to_list()
    values = numbers.parse(written, decimal)
    if values.n_unique() < written.n_unique():  # codes like 1.1 and 1.10
        return text.to_list()
    return [cell if value is None else value for cell, value in zip(text, values, strict=True)]


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path, output: PathLike) -> None:
    first = next(frames, pl.DataFrame())
    failures: list[BaseException] = []

    # Polars draws the frames on a thread of its own, which would not know who listens for progress.
    context = copy_context()

    def source(*_: object) -> Iterator[pl.DataFrame]:
        # Polars would wrap an exception in one of its own.
        try:
            yield first
            while (frame := context.run(next, frames, None)) is not None:
                yield frame
        except BaseException as error:
            failures.append(error)

    with failing(f"Cannot write {quoted(output)}", pl.exceptions.PolarsError), path.open("wb") as file:
        register_io_source(source, schema=first.schema).sink_parquet(file)
    if failures:
        raise failures[0]
