"""What every format provides: named columns, and its rows in chunks, with cells as they were stored."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from gradfit import limits
from gradfit.arrays import Indexes
from gradfit.errors import InputError
from gradfit.messages import Note, listed, option, quoted, suggestion
from gradfit.records import replace
from gradfit.tables.cells.codes import Labels
from gradfit.tables.cells.labels import declared_levels
from gradfit.tables.cells.missing import PADDING, is_compound, is_text
from gradfit.tables.kinds import UnreadableColumn

SMALL_BYTES = 2**25
_WIDE = 500
_WIDEST_HELD = 4096
_HEADING_COLUMNS = 3
SAMPLE_ROWS = 10_000
Schema = Mapping[str, pl.DataType]
# Asked anew for each chunk, since the reader learns as it goes.
ParseAs = Callable[[str], pl.DataType]


class Places(Struct, frozen=True):
    """Where a run of rows came from, in the terms that the user's editor would show."""

    unit: str = "row"
    file: str | None = None
    first: int = 1
    # Each row's distance from `first`, if the rows are not consecutive.
    steps: Sequence[int] | None = None
    # A file and a byte offset that `first` counts from. The lines before it are counted only if a message needs them.
    after: tuple[Path, int] | None = None

    def of(self, row: int) -> str:
        return self.at(self._start() + (row if self.steps is None else self.steps[row]))

    def at(self, number: int) -> str:
        return f"{self.unit} {number}" + (f" of {self.file}" if self.file else "")

    def numbers(self, rows: int) -> Indexes:
        """The number of each of the first rows in the whole file."""
        return self._start() + (np.arange(rows) if self.steps is None else np.array(self.steps[:rows], dtype=np.intp))

    def after_rows(self, rows: int) -> "Places":
        if self.steps is None:
            return replace(self, first=self.first + rows)
        return replace(self, steps=self.steps[rows:])

    def _start(self) -> int:
        number = self.first
        if self.after:
            path, remaining = self.after
            with path.open("rb") as file:
                while data := file.read(min(remaining, 2**22)):
                    number, remaining = number + data.count(b"\n"), remaining - len(data)
        return number


class Chunk(Struct, frozen=True):
    """A run of rows. The series have no names of their own, since Polars takes one like `^a$` for a pattern."""

    columns: Mapping[str, pl.Series]
    places: Places
    height: int
    share: float | None = None
    notes: tuple[Note, ...] = ()
    # For totals in the columns that were not read: the last row's text, and in a text file the cells like `Total`.
    last_row: dict[str, str] = {}
    mentions: Sequence[str] | None = None
    coded: dict[str, Labels] = {}  # the `labels` that have been asked for so far

    def cells(self, name: str) -> pl.Series:
        """A column that is to be interpreted."""
        cells = self.columns[name]
        if is_compound(dtype := cells.dtype):
            kind = dtype.ext_name() if isinstance(dtype, pl.BaseExtension) else dtype.base_type()
            raise UnreadableColumn(f"Column {quoted(name)} holds {kind} values, not numbers, dates or labels.", name)
        return cells

    def labels(self, name: str) -> Labels:
        """A column's cells as they are written."""
        if name not in self.coded:
            self.coded[name] = Labels.of(self.cells(name))
        return self.coded[name]


class RawTable(ABC):
    """One file or data frame, or a range of its rows. It pickles, and can be read any number of times."""

    name: str = "the table"
    schema: Schema
    unnamed: frozenset[str] = frozenset()
    index: frozenset[str] = frozenset()  # the columns that pandas stored from a named index
    has_header: bool = True
    header_rows: int = 0  # in the formats where people type a header
    size: int = 0
    notes: tuple[Note, ...] = ()
    # What is to be said of a column only if it is used: a note, or why it cannot be read.
    remarks: dict[str, Note | str]
    # For each column of codes, the label of each code that has one. No two have the same.
    value_labels: Mapping[str, Mapping[Any, str]] = {}
    separator: str | None = None
    # Whether 1.234 has a decimal point when nothing at all says otherwise.
    assumes_point: bool = False
    # The first cells of each column, if the format has split them out already and can parse text as it reads.
    first_cells: Sequence[Sequence[str]] = ()
    held: Mapping[Any, Any] = {}  # what the format has parsed already, and will soon be asked for again
    reaches_end: bool = True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"first_cells": (), "held": {}, "_coded": {}}

    @abstractmethod
    def chunks(self, names: Sequence[str], parse_as: ParseAs | None = None, small: bool = False) -> Iterator[Chunk]:
        """The named columns. Text may come already parsed, as `parse_as` allows. `small` is for a sample."""

    def positions(self, names: Sequence[str]) -> list[int]:
        places = {name: place for place, name in enumerate(self.schema)}
        return [places[name] for name in names]

    def with_headings(self, names: Sequence[str]) -> list[str]:
        """The first column, these, and the first few of text: that is where a row of totals has its label."""
        return list(dict.fromkeys([next(iter(self.schema)), *names, *self.text_columns()[:_HEADING_COLUMNS]]))

    def split(self, count: int) -> Sequence["RawTable"]:
        """About `count` ranges of rows, in order, if the format can be read from the middle."""
        return [self]

    def filled(self, names: Sequence[str], small: bool = False) -> Iterator[Chunk]:
        """The chunks that have rows."""
        return (chunk for chunk in self.chunks(names, small=small) if chunk.height)

    def head(self, names: Sequence[str]) -> Chunk | None:
        """The first rows, if there are any."""
        return next(self.filled(names, small=True), None)

    def has_rows(self) -> bool:
        return self.head([]) is not None

    def text_columns(self) -> list[str]:
        return [name for name, dtype in self.schema.items() if is_text(dtype)]

    def stored(self, name: str, cells: pl.Series) -> pl.Series:
        """The numbers of a column with value labels are its codes."""
        if isinstance(cells.dtype, pl.Enum) and name in self.value_labels:
            return pl.Series(list(self.value_labels[name])).gather(cells.to_physical())
        return cells

    def declared(self, name: str) -> tuple[str, ...]:
        """The levels that the source declares for a column, in their order."""
        dtype = pl.Enum(self.value_labels[name].values()) if name in self.value_labels else self.schema[name]
        return declared_levels(dtype) if isinstance(dtype, pl.Enum) else ()

    def rename(self, names: Sequence[str]) -> None:
        renamed = dict(zip(self.schema, names, strict=True))
        self.remarks = {renamed[name]: remark for name, remark in self.remarks.items()}
        self.value_labels = {renamed[name]: labels for name, labels in self.value_labels.items()}
        self.schema = dict(zip(names, self.schema.values(), strict=True))

    def name_columns(self, header: Sequence[object], dtypes: Sequence[pl.DataType]) -> None:
        check_width(len(header), self.name)
        written = [unicodedata.normalize("NFC", str(cell)).strip(PADDING) for cell in header]
        names = [name or f"column_{index}" for index, name in enumerate(written, 1)]
        firsts: dict[str, int] = {}
        self.remarks = {}
        for number, name in enumerate(names, 1):
            if (first := firsts.setdefault(name, number)) < number:
                names[number - 1] = f"{name} ({number})"
                self.remarks[name] = self.remarks[names[number - 1]] = (
                    f"The column name {quoted(name)} is repeated in {self.name}, at columns {first} and {number}. "
                    f"Rename one. In a file whose header is elsewhere, use {option('skip_rows')} "
                    f"or {option('header', False)}."
                )
        self.schema = dict(zip(names, dtypes, strict=True))
        if self.has_header:
            self.unnamed = frozenset(name for name, cell in zip(names, written, strict=True) if not cell)


def is_small(size: int, columns: int) -> bool:
    """Whether to hold a table of this many bytes. A wide one may well be smaller than the summary of its columns."""
    return size <= max(SMALL_BYTES, 8 * min(columns, _WIDEST_HELD) ** 2)


def enlargement(columns: int) -> int:
    """Each chunk costs something for each column, so a wide table is read in chunks this many times as large."""
    return 4 if columns > _WIDE else 1


def check_width(columns: int, name: str) -> None:
    if columns > limits.COLUMNS:
        raise InputError(f"There are {columns:,} columns in {name}, and the limit is {limits.COLUMNS:,}.")


def check_held(size: int, name: str) -> None:
    """For the formats that are read into memory."""
    if size > limits.WORKBOOK_BYTES:
        raise InputError(
            f"Unpacked, {name} would take {size:,} bytes, and the limit is {limits.WORKBOOK_BYTES:,}. "
            "Save the table as CSV or Parquet, which have no limit. In a sheet, delete any stray cells far outside it."
        )


def choose_sheet(titles: Sequence[str], wanted: str | None, name: str, what: str = "sheets") -> str:
    """A workbook's sheet, an archive's file or one of R's data frames, by name or number."""
    if wanted is None:
        if len(titles) == 1:
            return titles[0]
        raise InputError(
            f"There are {len(titles):,} {what} in {name}: {listed(map(quoted, titles))}. "
            f"Use {option('sheet', titles[0])} or the like to choose one, by name or number."
        )
    if wanted in titles:
        return wanted
    for number, title in enumerate(titles, 1):
        if name_key(wanted) in (name_key(title), str(number)):
            return title
    raise InputError(
        f"There is no sheet {quoted(wanted)} in {name}.{suggestion(wanted, titles)} "
        f"{option('sheet')} takes a number from 1, or one of {listed(map(quoted, titles))}."
    )


@lru_cache(maxsize=2**12)
def name_key(name: str) -> str:
    """A column name without its padding, comment mark, Unicode form and letter case."""
    return " ".join(unicodedata.normalize("NFKC", name).strip(PADDING).removeprefix("#").casefold().split())


@contextmanager
def failing(message: str, *errors: type[BaseException]) -> Iterator[None]:
    """These errors of a library become the message, with the gist of their own."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        gist, *_ = str(error).strip().split("\n")
        raise InputError(f"{message} ({quoted(gist)}).") from None


def extra(package: str, refusal: str) -> Any:
    """A library that comes only with the extra `formats`."""
    try:
        return import_module(package)
    except ImportError:
        advice = f"Install gradfit's extra, gradfit[formats], or run: pip install {package}"
        raise InputError(f"{refusal} without {package}. {advice}") from None
