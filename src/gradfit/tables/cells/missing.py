"""Padding, and the cells that mean "missing"."""

import re
from collections.abc import Container, Sequence
from functools import lru_cache

import polars as pl

PADDING = " \t\r\n\v\f\0\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "?", "#N/A", "<NA>", "NaT")
# How statistical offices and databases write a gap, and what Excel's error cells become in a CSV.
GAP_MARKS = (
    *(".", "..", "...", "…", ":", r"\N", *("*" * count for count in range(2, 9))),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!"),
)
# Among labels, Na is sodium and Nan is a name. Among numbers and dates they can only be gaps.
MISSING_AMONG_VALUES = frozenset(word.lower() for word in MISSING + GAP_MARKS)
FEW_CELLS = 200  # Python searches so many in less time than Polars takes to start
_TEXT = pl.String, pl.Categorical, pl.Enum
_OPAQUE = pl.Binary, pl.Object, pl.BaseExtension
_TRIMMED = pl.first().str.strip_chars(PADDING)


def is_text(dtype: pl.DataType) -> bool:
    return type(dtype) in _TEXT


def is_compound(dtype: pl.DataType) -> bool:
    return dtype.is_nested() or isinstance(dtype, _OPAQUE)


def as_text(cells: pl.Series) -> pl.Series:
    """Cells of any type, spelled as a text file would have them."""
    if cells.dtype == pl.String:
        return cells
    if isinstance(cells.dtype, pl.BaseExtension):
        return as_text(cells.ext.storage())
    if is_compound(cells.dtype):
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if cells.dtype == pl.Datetime:
        return cells.cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", "")
    return cells.cast(pl.String)


def as_floats(cells: pl.Series) -> pl.Series:
    """The cells that are plain numbers, and null for the rest."""
    return cells.cast(pl.Float64, strict=False)


def all_read(cells: pl.Series, values: pl.Series) -> bool:
    """Whether every cell but the gaps has been given a value."""
    return values.null_count() == cells.null_count()


def last_cell(cells: pl.Series) -> str:
    """As text, and empty for a gap."""
    cell = cells[-1] if cells.dtype.is_numeric() or is_text(cells.dtype) else as_text(cells[-1:])[0]
    return "" if cell is None or cell != cell else str(cell)


def present(cells: pl.Series, na: Sequence[str] = (), not_na: Container[str] = ()) -> pl.Series:
    """The cells as text without padding, and null where they are missing."""
    words = *(word for word in MISSING if word not in not_na), *(word.strip(PADDING) for word in na)
    return evaluate(as_text(cells), _unless(words))


@lru_cache(maxsize=16)  # on a short column, making an expression takes longer than applying it
def _unless(gaps: tuple[str, ...]) -> pl.Expr:
    return pl.when(~_TRIMMED.is_in(list(gaps))).then(_TRIMMED)


def present_values(cells: pl.Series, na: Sequence[str] = ()) -> pl.Series:
    """Like `present`, for a column of numbers or dates, in which more spellings are gaps."""
    missing = _TRIMMED.is_in([word.strip(PADDING) for word in ("", *na)])
    missing |= _TRIMMED.str.to_lowercase().is_in(list(MISSING_AMONG_VALUES))
    return evaluate(as_text(cells), pl.when(~missing).then(_TRIMMED))


def any_contains(text: pl.Series, pattern: str) -> bool:
    """The pattern must mean the same to Python and to Polars."""
    if len(text) > FEW_CELLS:
        return bool(text.str.contains(pattern).any())
    return any(map(re.compile(pattern).search, without_nulls(text).to_list()))


def without_nulls(cells: pl.Series) -> pl.Series:
    return cells.drop_nulls() if cells.has_nulls() else cells


def evaluate(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """An expression in `pl.first()`, applied to one column."""
    return cells.to_frame().select(expression).to_series()
