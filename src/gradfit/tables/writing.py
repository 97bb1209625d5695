"""Frames → CSV or Parquet, a frame at a time."""

import gzip
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from gradfit.errors import InputError
from gradfit.files import PathLike, replacing
from gradfit.messages import plain, quoted
from gradfit.tables import numbers
from gradfit.tables.cells import as_text, evaluate
from gradfit.tables.source import first_line

_UNWRITTEN = {
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".feather", ".arrow", ".ipc", ".orc"),
    *(".avro", ".zip", ".bz2", ".xz", ".zst", ".html", ".xml", ".pkl", ".npy", ".npz", ".h5", ".db", ".sqlite"),
}


def write_table(frames: Iterable[pl.DataFrame], output: PathLike | None) -> None:
    """Write frames with the same columns to a file in the format of its extension, or as CSV to standard output."""
    if output is None:
        for text in _csv(frames, ",", sys.stdout.isatty()):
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
            for text in _csv(
                frames, "\t" if suffix in (".tsv", ".tab") else ",", file.isatty() if not compressed else False
            ):
                file.write(text.encode())


def _csv(frames: Iterable[pl.DataFrame], separator: str, terminal: bool) -> Iterator[str]:
    for index, frame in enumerate(frames):
        if index == 0:
            names = _inert(pl.Series(frame.columns, dtype=pl.String), terminal)
            yield pl.DataFrame([names.to_list()], orient="row").write_csv(include_header=False, separator=separator)
        yield pl.DataFrame([_inert(cells, terminal) for cells in frame]).write_csv(
            include_header=False, separator=separator
        )


def _inert(cells: pl.Series, terminal: bool) -> pl.Series:
    """Cells that neither a spreadsheet nor a terminal will act on."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return cells
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        cells = pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    cells = as_text(cells)
    cell = pl.first()
    suspect = evaluate(cells, pl.when(cell.str.contains(r"^[-=+@\t\r]")).then(cell))
    # Most suspects are negative numbers, and a cast clears those far faster than a pattern does.
    rows = (suspect.is_not_null() & ~suspect.cast(pl.Float64, strict=False).is_finite().fill_null(False)).arg_true()
    if len(rows):
        guarded = pl.when(cell.str.contains(f"^{numbers.SHAPE} *$")).then(cell).otherwise("'" + cell)
        cells = cells.clone().scatter(rows, evaluate(cells.gather(rows), guarded))
    if terminal:
        cells = pl.Series(cells.name, [text and plain(text) for text in cells], pl.String)
    return cells


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path, output: PathLike) -> None:
    first = next(frames, pl.DataFrame())
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        # Polars would wrap an exception in one of its own.
        try:
            yield from chain([first], frames)
        except BaseException as error:
            failures.append(error)

    try:
        with path.open("wb") as file:
            register_io_source(source, schema=first.schema).sink_parquet(file)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot write {quoted(output)}: {first_line(error)}.") from None
    if failures:
        raise failures[0]
