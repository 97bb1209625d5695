"""Frames → CSV or Parquet, a frame at a time."""

import gzip
import sys
from collections.abc import Iterable, Iterator
from contextvars import copy_context
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from gradfit.errors import InputError
from gradfit.files import PathLike, replacing
from gradfit.messages import plain, quoted
from gradfit.tables.cells import numbers
from gradfit.tables.cells.missing import as_text, evaluate
from gradfit.tables.raw import first_line

_UNWRITTEN = {
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".feather", ".arrow", ".ipc", ".orc"),
    *(".avro", ".zip", ".bz2", ".xz", ".zst", ".html", ".xml", ".pkl", ".npy", ".npz", ".h5", ".db", ".sqlite"),
}


def write_table(frames: Iterable[pl.DataFrame], output: PathLike | None) -> None:
    """Write frames with the same columns to a file in the format of its extension, or as CSV to standard output."""
    if output is None:
        sys.stdout.flush()
        # The bytes are UTF-8 whatever the locale, as they would be in a file. A notebook's output takes only text.
        binary = getattr(sys.stdout, "buffer", None)
        for text in _csv(frames, ",", sys.stdout.isatty()):
            if binary:
                binary.write(text.encode())
            else:
                sys.stdout.write(text)
        sys.stdout.flush()
        return
    name = Path(output).name.lower()
    compressed, suffix = name.endswith(".gz"), Path(name.removesuffix(".gz")).suffix
    parquet = suffix in (".parquet", ".pq")
    if suffix in _UNWRITTEN or (parquet and compressed):
        raise InputError(f"Cannot write {quoted(output)} in that format. Use .csv, .tsv, .csv.gz or .parquet.")
    with replacing(output) as path:
        if parquet:
            _write_parquet(iter(frames), path, output)
            return
        with gzip.open(path, "wb", compresslevel=3) if compressed else path.open("wb") as file:
            separator = "\t" if suffix in (".tsv", ".tab") else ","
            for text in _csv(frames, separator, not compressed and file.isatty()):
                file.write(text.encode())


def _csv(frames: Iterable[pl.DataFrame], separator: str, terminal: bool) -> Iterator[str]:
    for index, frame in enumerate(frames):
        if index == 0:
            names = _inert(pl.Series(frame.columns, dtype=pl.String), terminal)
            yield pl.DataFrame([names.to_list()], orient="row").write_csv(include_header=False, separator=separator)
        columns = {str(position): _inert(cells.alias(""), terminal) for position, cells in enumerate(frame)}
        yield pl.DataFrame(columns).write_csv(include_header=False, separator=separator)


def _inert(cells: pl.Series, terminal: bool) -> pl.Series:
    """Cells that neither a spreadsheet nor a terminal will act on."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return cells
    cells = as_text(cells)
    cell = pl.first()
    suspect = evaluate(cells, pl.when(cell.str.contains(r"^[-=+@\t\r]")).then(cell))
    # Most suspects are negative numbers, and a cast clears those far faster than a pattern does.
    rows = (suspect.is_not_null() & ~suspect.cast(pl.Float64, strict=False).is_finite().fill_null(False)).arg_true()
    if len(rows):
        guarded = pl.when(cell.str.contains(f"^{numbers.SHAPE} *$")).then(cell).otherwise("'" + cell)
        cells = cells.clone().scatter(rows, evaluate(cells.gather(rows), guarded))
    if terminal:
        cells = pl.Series([text and plain(text) for text in cells], dtype=pl.String)
    return cells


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

    try:
        with path.open("wb") as file:
            register_io_source(source, schema=first.schema).sink_parquet(file)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot write {quoted(output)}: {first_line(error)}.") from None
    if failures:
        raise failures[0]
