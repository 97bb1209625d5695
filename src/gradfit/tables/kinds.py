"""The kinds of table and of column. Imports no data frame library."""

import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from gradfit.errors import InputError
from gradfit.records import replace

Kind = Literal["number", "date", "label", "empty"]
CLOCK = "h:m:s"

_FRAMES = {"pandas.DataFrame", "polars.DataFrame", "polars.LazyFrame", "pyarrow.Table", "pyarrow.RecordBatch"}


class ColumnType(Struct, frozen=True):
    """What a column holds, and how to read the cells that their own file leaves ambiguous."""

    kind: Kind
    # A number's decimal mark, or the part of a date that comes first: "day", "month" or "year".
    style: str | None = None
    date_format: str | None = None
    # The sample held only a word or two, which may yet prove to be the gaps in a column of numbers; or only numbers of
    # five digits, which may yet prove to be codes.
    tentative: bool = False
    # The levels that the table declares, in their order: a Categorical's, an Enum's, or stored value labels.
    levels: tuple[str, ...] = ()
    # The cells are true and false. As numbers they are 1 and 0.
    boolean: bool = False
    # What follows each number, such as "%" or "mg/L", or `CLOCK` for times of day.
    unit: str | None = None
    # The start of the hundred years in which a year of two digits falls.
    first_year: int | None = None
    # Its first cells are plain numbers or ISO dates, which other programs read as gradfit does.
    plain: bool = True
    # These numbers or dates are also read as labels, because some use takes them so.
    labelled: bool = False
    # The other way round: it is a category, which some use takes as numbers or dates.
    category: bool = False
    # Some use takes the hour or the calendar day of these dates, so the offsets of their time zones are read too.
    local: bool = False
    # Its first dates have a time zone other than UTC.
    zoned: bool = False

    @property
    def has_labels(self) -> bool:
        return self.kind == "label" or self.labelled

    @property
    def is_category(self) -> bool:
        """Whether its bare name, as a feature, stands for its labels."""
        return self.kind == "label" or self.category

    @property
    def settled(self) -> "ColumnType":
        return replace(self, tentative=False) if self.tentative else self


NUMBER = ColumnType("number")


class UnreadableColumn(InputError):
    """A column cannot be used as it stands. The rest of the table may well be sound."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class Reread(Exception):
    """The rest of the source contradicted its sample. Read it again with these `types`.

    A column only ever moves along empty → tentative label → anything else, so rereading comes to an end.
    """

    def __init__(self, types: dict[str, ColumnType]) -> None:
        super().__init__(types)
        self.types = types


def frame_library(data: object) -> str | None:
    """The name of the library whose data frame this is, if it is one."""
    return _library_of(type(data))  # type: ignore[arg-type]


@lru_cache(maxsize=64)
def _library_of(kind: type) -> str | None:
    for ancestor in kind.__mro__:
        library = ancestor.__module__.partition(".")[0]
        if f"{library}.{ancestor.__name__}" in _FRAMES:
            return library
    return None


def is_table(data: object) -> bool:
    """Whether `data` has named columns: one or more paths, a data frame, a dict of columns or a list of dicts."""
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], str | os.PathLike | Mapping)
    # SciPy's dok_matrix is a dict.
    if isinstance(data, Mapping):
        return not hasattr(data, "tocsr")
    return isinstance(data, str | os.PathLike) or frame_library(data) is not None
