"""What every format provides: named columns, and its rows in chunks, with cells as they were stored."""

import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from gradfit import limits
from gradfit.errors import InputError
from gradfit.messages import Note, option, quoted
from gradfit.tables.cells.missing import PADDING, is_compound

Schema = Mapping[str, pl.DataType]
# Asked anew for each chunk, since the reader learns as it goes.
ParseAs = Callable[[str], pl.DataType]


@dataclass(frozen=True)
class Places:
    """Where a run of rows came from, in the terms that the user's editor would show."""

    unit: str = "row"
    file: str | None = None
    first: int = 1
    # Each row's distance from `first`, if the rows are not consecutive.
    steps: Sequence[int] | None = None
    # A file and a byte offset that `first` counts from. The lines before it are counted only if a message needs them.
    after: tuple[Path, int] | None = None

    def of(self, row: int) -> str:
        number = self.first + (row if self.steps is None else self.steps[row])
        if self.after:
            path, remaining = self.after
            with path.open("rb") as file:
                while data := file.read(min(remaining, 2**22)):
                    number, remaining = number + data.count(b"\n"), remaining - len(data)
        return f"{self.unit} {number}" + (f" of {self.file}" if self.file else "")


@dataclass(frozen=True)
class Chunk:
    frame: pl.DataFrame
    places: Places
    height: int  # a frame without columns has no height of its own
    share: float | None = None
    notes: tuple[Note, ...] = ()
    # The last row across every column, requested or not, in the formats where people add totals.
    last_row: Sequence[object] = ()

    def cells(self, name: str) -> pl.Series:
        """A column that is to be interpreted. It loses its name, since Polars takes one like `^a$` for a pattern."""
        cells = self.frame.get_column(name)
        if is_compound(cells.dtype):
            raise InputError(
                f"Column {quoted(name)} holds {cells.dtype.base_type()} values, not numbers, dates or labels. "
                f"Leave it out with {option('exclude', name)}."
            )
        return cells.alias("")


class RawTable(ABC):
    """One file or data frame, or a range of its rows. It pickles, and can be read any number of times."""

    name: str = "the table"
    schema: Schema
    unnamed: frozenset[str] = frozenset()
    index: frozenset[str] = frozenset()  # the columns that pandas stored from a named index
    has_header: bool = True
    size: int = 0
    notes: tuple[Note, ...] = ()
    comma_separated: bool = False
    # Whether 1.234 has a decimal point when nothing at all says otherwise.
    assumes_point: bool = False
    reaches_end: bool = True

    @abstractmethod
    def chunks(self, names: Sequence[str], parse_as: ParseAs | None = None, small: bool = False) -> Iterator[Chunk]:
        """The named columns. Text may come already parsed, as `parse_as` allows. `small` is for a sample."""

    def split(self, count: int) -> Sequence["RawTable"]:
        """About `count` ranges of rows, in order, if the format can be read from the middle."""
        return [self]

    def rename(self, names: Sequence[str]) -> None:
        self.schema = dict(zip(names, self.schema.values(), strict=True))

    def name_columns(self, header: Sequence[object], dtypes: Sequence[pl.DataType]) -> None:
        check_width(len(header), self.name)
        written = [unicodedata.normalize("NFC", str(cell)).strip(PADDING) for cell in header]
        names = [name or f"column_{index}" for index, name in enumerate(written, 1)]
        for name, count in Counter(names).items():
            if count > 1:
                first, second, *_ = (index for index, other in enumerate(names, 1) if other == name)
                raise InputError(
                    f"The column name {quoted(name)} is repeated in {self.name}, at columns {first} and {second}. "
                    f"Rename one. In a file whose header is elsewhere, use {option('skip_rows')} "
                    f"or {option('header', False)}."
                )
        self.schema = dict(zip(names, dtypes, strict=True))
        if self.has_header:
            self.unnamed = frozenset(name for name, cell in zip(names, written, strict=True) if not cell)


def check_width(columns: int, name: str) -> None:
    if columns > limits.COLUMNS:
        raise InputError(f"There are {columns:,} columns in {name}, and the limit is {limits.COLUMNS:,}.")


def name_key(name: str) -> str:
    """A column name without its padding, Unicode form and letter case."""
    return " ".join(unicodedata.normalize("NFKC", name).strip(PADDING).casefold().split())


def first_line(error: BaseException) -> str:
    """The gist of a library's message."""
    return quoted(str(error).strip().partition("\n")[0])
