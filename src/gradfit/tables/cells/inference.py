"""What a sample says about a column: its kind, and the style it is written in."""

import math
import re
from collections.abc import Callable, Sequence

import polars as pl
from msgspec import Struct

from gradfit.options.groups import ReadingOptions
from gradfit.tables.cells import dates, labels, numbers, units
from gradfit.tables.cells.missing import (
    GAP_MARKS,
    MISSING_AMONG_VALUES,
    all_read,
    as_floats,
    present,
    present_values,
    without_nulls,
)
from gradfit.tables.kinds import CLOCK, NUMBER, ColumnType, Kind

STYLES: dict[Kind, tuple[str, ...]] = {"number": numbers.MARKS, "date": dates.ORDERS}
_PARSERS: dict[Kind, Callable[[pl.Series, str], pl.Series]] = {"number": numbers.parse, "date": dates.parse}
_TRUTH = {"true", "false"}
_MOST_WORDS = 2000  # Python looks at so many in less time than Polars takes to weigh one kind against another
_DECIMALS = re.compile(r"(?:(?:-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?)?\0)++")
_DECIMAL_POINT = re.compile(r"\.\d\d?$|\.\d{4}|^-?0\.")
_WORD = re.compile(
    rf"(?!true$|false$|inf|(?:.*{dates.MONTH}|{dates.WEEKDAY}).*[0-9])"
    r"(?:[^\W\d_]|[0-9]+(?:st|nd|rd|th)\b)(?:[\w /&.,'(-]*[\w.)])?"
    r"|[0-9]{1,3} ?(?:-|to) ?[0-9]{1,3}|[0-9]+\+|[<>][0-9]+"  # classes of a number, as of ages
)
_DATE_OR_TIME = f"^(?:{dates.SHAPE}|{dates.MONTH_SHAPE})$|[0-9]:[0-9]"


class Doubt(Struct, frozen=True):
    """A cell that has another value in each of `styles`, among cells that all fit those styles equally well."""

    row: int
    cell: str
    styles: tuple[str, ...]


def infer_type(
    cells: pl.Series,
    reading: ReadingOptions,
    categorical: bool = False,
    labels_of: Callable[[], pl.Series] | None = None,
) -> ColumnType:
    """The kind of most cells. The few that do not fit it are reported when the column is read.

    `labels_of` gives the distinct cells, for a caller that will want them too.
    """
    dtype = cells.dtype
    # Most columns end here, which matters when there are thousands of them.
    if len(cells) and not (reading.na or reading.date_format or categorical):
        if _are_finite(cells, dtype):
            return NUMBER
        if dtype in (pl.Date, pl.Datetime) and cells[0] is not None:
            return ColumnType("date")
    if isinstance(dtype, pl.Enum) and cells.null_count() < len(cells):
        levels = labels.declared_levels(dtype)
        return ColumnType("label", levels=levels, boolean=set(levels) <= _TRUTH)
    if dtype.is_numeric():
        codes = numbers.missing_codes(reading.na, dtype == pl.Float32)
        cells = cells.filter(~cells.cast(pl.Float64).is_in([float("nan"), *codes]))
    as_is = dtype.is_numeric() and not reading.date_format
    distinct = cells if dtype != pl.String else labels_of() if labels_of else without_nulls(cells.unique())
    if dtype == pl.String and not (reading.na or reading.date_format or categorical) and _are_words(distinct):
        return _labels(cells, distinct)
    tidy = dtype == pl.String and present(distinct, reading.na, reading.not_na).equals(distinct)  # as most labels are
    text = without_nulls(cells if as_is or tidy else present(cells, reading.na, reading.not_na))
    if text.is_empty() or (dtype == pl.String and text[0] in GAP_MARKS and text.is_in(GAP_MARKS).all()):
        return ColumnType("empty")
    if not as_is and text[0].lower() in _TRUTH and text.str.to_lowercase().is_in(list(_TRUTH)).all():
        return ColumnType("label", boolean=True)
    if categorical or dtype == pl.Categorical:
        return ColumnType("label")
    if dtype in (pl.Date, pl.Datetime):
        return ColumnType("date")
    if dates.is_time_format(reading.date_format):
        if _mostly(dates.clock(text, reading.date_format).is_not_null()):
            return ColumnType("number", date_format=reading.date_format, unit=CLOCK)
    elif reading.date_format and _mostly(dates.parse_format(text, reading.date_format).is_not_null()):
        return ColumnType("date", date_format=reading.date_format)
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return ColumnType("number", unit=None if dtype.is_numeric() else CLOCK)
    distinct = distinct if tidy else text.unique()
    if distinct.str.contains("[0-9]").any() and _may_be_values(distinct):
        written = present_values(text).drop_nulls()
        if dates.are_minutes(written):
            return ColumnType("number", date_format=dates.MINUTES, unit=CLOCK)
        if unit := units.shared(written):
            return ColumnType("number", unit=unit)
        if numbers.shaped(written).any():  # if none is bare, 1 b and 2 c are classes
            written = present_values(units.without_flags(written)).drop_nulls()
        if _mostly(numbers.shaped(written)) or has_many_numbers(written):
            return ColumnType("number")
        if _mostly(dates.shaped(written)) or dates.all_months(written):
            return ColumnType("date")
    return _labels(text, distinct)


def _labels(cells: pl.Series, distinct: pl.Series) -> ColumnType:
    return ColumnType("label", tentative=cells.count() >= 100 and len(distinct) <= 2)


def _are_words(distinct: pl.Series) -> bool:
    """Whether these are labels that could be nothing else. Most categories are, and need no more study."""
    return 0 < len(distinct) <= _MOST_WORDS and all(
        _WORD.fullmatch(word) and word not in MISSING_AMONG_VALUES for word in map(str.lower, distinct.to_list())
    )


def _may_be_values(distinct: pl.Series) -> bool:
    """Labels such as A/5 and 1000-2000 are not, and are spared the weighing of one kind against another."""
    return bool(
        (distinct.str.contains(_DATE_OR_TIME) | numbers.shaped(distinct) | units.of(distinct).is_not_null()).any()
    )


def _are_finite(cells: pl.Series, dtype: pl.DataType) -> bool:
    """Whether all these texts are plain numbers. Of stored numbers, the first is enough."""
    if dtype.is_numeric():
        return (first := cells[0]) is not None and math.isfinite(first)
    if dtype != pl.String or as_floats(cells.head(3)).has_nulls():
        return False
    values = as_floats(cells)
    return not values.has_nulls() and math.isfinite(values.sum())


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


def evident_type(first: Sequence[str]) -> pl.DataType:
    """What to parse a column as, given its first cells. If all of a sample parses so, it needs no more study."""
    text = "\0".join(first) + "\0"
    if not any(first) or not _DECIMALS.fullmatch(text):
        return pl.String()
    if any(map(_DECIMAL_POINT.search, first)):
        return pl.Float64()
    return pl.String() if re.search("[.eE]", text) or len({*map(len, first)} - {0}) == 1 < len(first[0]) else pl.Int64()


def are_padded_codes(cells: pl.Series) -> bool:
    """Whether these are all digits, and some start with a zero that no measurement would have, as 02139 does."""
    if cells.dtype != pl.String or re.search("[0-9].*[a-z]|[a-z].*[0-9]", cells[0] or ""):  # as many labels do
        return False
    return cells.str.contains("^0[0-9]{2,}$").any() and bool(present_values(cells).str.contains("^[0-9]+$").all())


def may_be_padded_codes(cells: pl.Series) -> bool:
    """Postal codes are often in order, so that the first of those with a zero comes late."""
    return cells.dtype == pl.String and len(cells[0] or "") == 5 and bool(cells.str.contains("^[0-9]{5}$").all())


def infer_style(text: pl.Series, kind: Kind) -> str | Doubt | None:
    """The style that fits the most cells. None if the style makes no difference to any of them."""
    if kind == "number":
        # Nearly every file is settled here, without the cost of parsing it twice.
        plain = all_read(text, as_floats(text))
        if plain and any(_DECIMAL_POINT.search(cell or "") for cell in text.head(100).to_list()):
            return "."
        if not text.str.contains("[.,]").any():
            return None
        text = text if plain else units.amounts(text)
    elif text.str.contains("^[0-9]{4}[-/.]").all():  # a date that starts with its full year has only one reading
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
