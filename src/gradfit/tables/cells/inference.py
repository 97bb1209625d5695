"""What a sample says about a column: its kind, and the style it is written in."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from gradfit.options.groups import ReadingOptions
from gradfit.tables.cells import dates, numbers
from gradfit.tables.cells.missing import present
from gradfit.tables.kinds import ColumnType, Kind

STYLES: dict[Kind, tuple[str, ...]] = {"number": numbers.MARKS, "date": dates.ORDERS}
_PARSERS: dict[Kind, Callable[[pl.Series, str], pl.Series]] = {"number": numbers.parse, "date": dates.parse}
_DECIMAL_POINT = re.compile(r"\.\d\d?$|\.\d{4}|^-?0\.")


@dataclass(frozen=True)
class Doubt:
    """A cell that has another value in each of `styles`, among cells that all fit those styles equally well."""

    row: int
    cell: str
    styles: tuple[str, ...]


def infer_type(cells: pl.Series, reading: ReadingOptions, categorical: bool = False) -> ColumnType:
    """The kind of most cells. The few that do not fit it are reported when the column is read."""
    if (cells.dtype == pl.String or cells.dtype.is_numeric()) and not (
        reading.na or reading.date_format or categorical
    ):
        # Most columns end here, which matters when there are thousands of them.
        values = cells.cast(pl.Float64, strict=False)
        if len(values) and not values.has_nulls() and math.isfinite(values.sum()):
            return ColumnType("number")
    if cells.dtype.is_numeric():
        cells = cells.filter(~cells.cast(pl.Float64).is_in([float("nan"), *numbers.missing_codes(reading.na)]))
    as_is = cells.dtype.is_numeric() and not reading.date_format
    text = (cells if as_is else present(cells, reading.na)).drop_nulls()
    if text.is_empty():
        return ColumnType("empty")
    if categorical or cells.dtype in (pl.Boolean, pl.Categorical, pl.Enum):
        return ColumnType("label")
    if cells.dtype in (pl.Date, pl.Datetime):
        return ColumnType("date")
    if reading.date_format and _mostly(dates.parse_format(text, reading.date_format).is_not_null()):
        return ColumnType("date", date_format=reading.date_format)
    if cells.dtype.is_numeric() or cells.dtype == pl.Duration:
        return ColumnType("number")
    if text.str.contains("[0-9]").any():
        written = present(text, (), any_case=True).drop_nulls()
        if _mostly(numbers.shaped(written)) or has_many_numbers(written) or _has_one_unit(written):
            return ColumnType("number")
        if _mostly(dates.shaped(written)) or dates.all_months(written):
            return ColumnType("date")
    return ColumnType("label", tentative=len(text) >= 100 and text.n_unique() <= 2)


def _mostly(fits: pl.Series) -> bool:
    return 2 * fits.sum() >= len(fits)


def has_many_numbers(text: pl.Series) -> bool:
    """Whether nearly all the distinct cells are numbers, however often a word like "unknown" repeats among them.

    A few whole numbers beside one word may be classes, as in 1, 2, 3, more. Beside a mere dash they are not.
    """
    distinct = text.drop_nulls().unique()
    shaped = numbers.shaped(distinct)
    values, words = distinct.filter(shaped), distinct.filter(~shaped)
    if len(words) == 1 < len(values) and (values.str.contains("[.,]").any() or not words.str.contains(r"\w").any()):
        return True
    return len(distinct) >= 10 and len(values) >= 0.9 * len(distinct)


def _has_one_unit(text: pl.Series) -> bool:
    """Whether the cells are measurements like 12.5 kg, and not a few classes like 36 months and 60 months."""
    units = text.str.extract(numbers.WITH_UNIT)
    measured = text.filter(units.is_not_null())
    varied = measured.n_unique() > min(20, max(2, len(text) // 2))
    return varied and _mostly(units.is_not_null()) and units.drop_nulls().n_unique() == 1


def infer_style(text: pl.Series, kind: Kind) -> str | Doubt | None:
    """The style that fits the most cells. None if the style makes no difference to any of them."""
    if kind == "number":
        # Nearly every file is settled here, without the cost of parsing it twice.
        plain = text.cast(pl.Float64, strict=False).null_count() == text.null_count()
        if plain and any(_DECIMAL_POINT.search(cell or "") for cell in text.head(100).to_list()):
            return "."
        if not text.str.contains("[.,]").any():
            return None
    readings = {style: _PARSERS[kind](text, style) for style in STYLES[kind]}
    fewest = min(values.null_count() for values in readings.values())
    best, *rivals = (style for style, values in readings.items() if values.null_count() == fewest)
    for rival in rivals:
        differs = readings[best] != readings[rival]
        if differs.any():
            row = int(differs.arg_true()[0])
            return Doubt(row, text[row], (best, *rivals))
    return None if any(readings[best].equals(readings[rival]) for rival in rivals) else best
