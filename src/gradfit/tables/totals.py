"""The row of totals that people add below a table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from gradfit.messages import Note, quoted
from gradfit.tables.cells import numbers
from gradfit.tables.cells.missing import present
from gradfit.tables.raw import Chunk, RawTable

_SHEET_BYTES = 2**25
_LABEL = re.compile(
    r"\W*(grand |overall )?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|gesamtsumme)\b.{0,30}", re.I
)


def without_totals(chunks: Iterable[Chunk], whole: RawTable) -> Iterator[Chunk]:
    """The chunks that end `whole`, less a last row that is a total and equals the sums above it."""
    held: list[Chunk] = []
    for chunk in chunks:
        if chunk.height:
            yield from held
            held = []
        if held or _label(chunk.last_row) or _may_be_bare_total(chunk.last_row, whole):
            held.append(chunk)
        else:
            yield chunk
    if held:
        yield _judge(held[0], whole)
        yield from held[1:]


def _label(row: Sequence[object]) -> str | None:
    return next((cell.strip() for cell in row if isinstance(cell, str) and _LABEL.fullmatch(cell)), None)


def _may_be_bare_total(row: Sequence[object], whole: RawTable) -> bool:
    """A spreadsheet's AutoSum leaves the first cell blank. A check takes a pass, so only small tables get one."""
    return len(row) > 2 and row[0] in (None, "") and whole.size <= _SHEET_BYTES


def _judge(chunk: Chunk, whole: RawTable) -> Chunk:
    label = _label(chunk.last_row)
    row = chunk.places.of(chunk.height - 1) + (f", labelled {quoted(label)}" if label else "")
    if not _equals_sums(chunk.last_row, whole, labelled=label is not None):
        if label is None:
            return chunk
        message = f"Kept {row}, because it does not equal the sums of the columns. Remove it if it is not data."
        return replace(chunk, notes=(*chunk.notes, Note("totals-kept", message, warn=True)))
    note = Note("totals-row", f"Left out {row}: it holds the sums of the columns.")
    return replace(chunk, frame=chunk.frame.head(-1), height=chunk.height - 1, notes=(*chunk.notes, note))


def _values(cells: pl.Series, mark: str) -> pl.Series:
    values = cells.cast(pl.Float64) if cells.dtype.is_numeric() else numbers.parse(present(cells, ()), mark)
    return values.fill_nan(None)


def _equals_sums(row: Sequence[object], whole: RawTable, labelled: bool) -> bool:
    """Whether half of the row's numbers or more are sums, the others being averages or rates. With no label, all."""
    totals = {
        (name, mark): total
        for name, cell in zip(whole.schema, row, strict=False)
        for mark in numbers.MARKS
        if cell is not None and (total := _values(pl.Series([cell]), mark).item()) is not None
    }
    names = list(dict.fromkeys(name for name, _ in totals))
    sums = {key: -total for key, total in totals.items()}
    rows = 0
    for chunk in whole.chunks(names):
        rows += chunk.height
        for name, mark in totals if chunk.height else ():
            sums[name, mark] += float(_values(chunk.cells(name), mark).sum())
    # The cells were often rounded for display after they had been added up.
    equal = {
        name for (name, mark), total in totals.items() if abs(sums[name, mark] - total) <= 1e-3 * abs(total) + 1e-9
    }
    if not labelled:
        return rows > 3 and len(equal) == len(names) > 1 and all(totals.values())
    return rows > 1 and bool(equal) and 2 * len(equal) >= len(names)
