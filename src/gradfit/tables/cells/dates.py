"""How dates are written. A date's value is the number of days since 1970-01-01."""

import re
from collections.abc import Callable

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.tables.cells.missing import evaluate

ORDERS = ("day", "month", "year")
EXAMPLES = {"day": "%d/%m/%Y", "month": "%m/%d/%Y", "year": "%y-%m-%d"}

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
_DAY, _YEAR, _GAP = "[0-9]{1,2}(?:st|nd|rd|th)?", "(?:[0-9]{4}|[0-9]{2})", "[-/., ]+"
_DATE = "|".join(
    [
        "[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
        f"[0-9]{{1,2}}[-/][0-9]{{1,2}}[-/]{_YEAR}",
        # 1.2.10 is more often a version than a date.
        r"[0-9]{1,2}\. ?[0-9]{1,2}\. ?[0-9]{4}|[0-9]{2}\.[0-9]{2}\.[0-9]{2}",
        f"{_DAY}(?:{_GAP})?{_MONTH}(?:{_GAP})?{_YEAR}",
        f"{_MONTH}{_GAP}{_DAY}{_GAP}{_YEAR}",
        f"[0-9]{{4}}{_GAP}{_MONTH}{_GAP}{_DAY}",
    ]
)
_WHOLE_MONTH = f"[0-9]{{4}}-[0-9]{{2}}|{_MONTH}{_GAP}[0-9]{{4}}"
_TIME = (
    r"(?:t|,? +)(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?"
)
SHAPE = f"(?i:(?:{_WEEKDAY})?(?:{_DATE})(?:{_TIME})?)"

# With its gaps made into dashes, a date has one of these shapes, or else begins with two small numbers.
_PLAIN_SHAPES = {
    r"^\d{4}-\d+-\d+$": "%Y-%m-%d",
    r"^\d{4}-[a-z]+-\d+$": "%Y-%b-%d",
    r"^\d\d?-[a-z]+-\d{4}$": "%d-%b-%Y",
    r"^\d\d?-[a-z]+-\d\d$": "%d-%b-%y",
    r"^[a-z]+-\d+-\d{4}$": "%b-%d-%Y",
    r"^[a-z]+-\d+-\d\d$": "%b-%d-%y",
    r"^\d{4}-\d\d$": "%Y-%m",
}
_LONG_YEAR, _SHORT_YEAR = r"^\d\d?-\d\d?-\d{4}$", r"^\d\d?-\d\d?-\d\d$"
_ORDERED_SHAPES = {
    "day": {_LONG_YEAR: "%d-%m-%Y", _SHORT_YEAR: "%d-%m-%y"},
    "month": {_LONG_YEAR: "%m-%d-%Y", _SHORT_YEAR: "%m-%d-%y"},
    "year": {},
}


def days(moments: pl.Series) -> pl.Series:
    """Dates, instants or durations in days. An instant with a time zone is taken in UTC."""
    if moments.dtype == pl.Date:
        return moments.to_physical().cast(pl.Float64)
    per_day = 86_400 * {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(moments.dtype, "time_unit", "us")]
    ticks = pl.first().to_physical()
    return evaluate(moments, ticks // per_day + (ticks % per_day) / per_day)


def parse(cells: pl.Series, order: str, date_format: str | None = None) -> pl.Series:
    """The value of each trimmed cell, given which part of a date like 01/02/03 comes first. Null if it has none."""
    values = parse_format(cells, date_format or "%Y-%m-%d")
    if values.null_count() == cells.null_count():
        return values
    # A million timestamps have few distinct dates and few distinct times, so each half is parsed on its own.
    lower = cells.str.to_lowercase()
    date = lower.str.replace(r"(?:t|,? +)[0-9]{1,2}:.*$", "")
    time = lower.str.slice(date.str.len_chars())
    ticks = _by_distinct(date, lambda distinct: _midnights(distinct, order)) + _by_distinct(time, _microseconds)
    return values.fill_null(days(ticks.cast(pl.Datetime("us"))))


def _by_distinct(cells: pl.Series, ticks: Callable[[pl.Series], pl.Series]) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    return cells.replace_strict(distinct, ticks(distinct), default=None, return_dtype=pl.Int64)


def parse_format(cells: pl.Series, date_format: str) -> pl.Series:
    try:
        moments = cells.str.to_datetime(date_format.replace(".%f", "%.f"), time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot use {option('date_format', date_format)}. {reason}.") from None
    # %Y would take the 24 of 1/2/24 for the year 24.
    return days(evaluate(moments, pl.when(pl.first().dt.year() >= 100).then(pl.first())))


def _midnights(cells: pl.Series, order: str) -> pl.Series:
    """Microseconds from 1970 to the start of each date."""
    parts = cells.str.extract(f"^(?:{_WEEKDAY})?({_DATE}|{_WHOLE_MONTH})$").to_frame("date")
    dashed = (
        pl.col("date")
        .str.replace(r"(\d)(?:st|nd|rd|th)", "${1}")
        .str.replace("([a-z]{3})[a-z]*", "-${1}-")
        .str.replace_all(_GAP, "-")
        .str.strip_chars("-")
        .str.replace(r"^([a-z]+-\d{4})$", "1-${1}")
    )
    readings = [
        pl.when(pl.col("dashed").str.contains(shape)).then("dashed").str.to_date(layout, strict=False)
        for shape, layout in (_PLAIN_SHAPES | _ORDERED_SHAPES[order]).items()
    ]
    if order == "year":
        # Hardly anyone puts a short year first without dashes, and 15/01/24 should not be in doubt on their account.
        short = pl.when(pl.col("date").str.contains(r"^\d\d-\d\d-\d\d$")).then("date")
        readings.append(short.str.to_date("%y-%m-%d", strict=False))
    midnight = pl.coalesce(readings).cast(pl.Datetime("us")).to_physical()
    return parts.with_columns(dashed=dashed).select(midnight).to_series()


def _microseconds(times: pl.Series) -> pl.Series:
    """From midnight to each time of day, in UTC."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    afternoon = (pl.col("half") == "pm").cast(pl.Float64)
    hour = pl.coalesce(part("hour") % 12 + 12 * afternoon, part("hour"))
    ahead = (60 * part("zone_hour") + part("zone_minute")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + part("minute") - ahead) + part("second")
    parts = times.str.extract_groups(f"^(?P<whole>(?:{_TIME})?)$").struct.unnest()
    return parts.select(pl.when(pl.col("whole").is_not_null()).then(seconds * 1e6).round().cast(pl.Int64)).to_series()


def shaped(cells: pl.Series) -> pl.Series:
    """Whether each trimmed cell is written like a date, real or not."""
    return cells.str.contains(f"^{SHAPE}$")


def all_months(cells: pl.Series) -> bool:
    """Whether every cell is a month, like 2024-03. One 2012-13 among them shows that they are seasons."""
    if cells.str.contains(f"(?i)^{_MONTH}{_GAP}[0-9]{{2}}$").all():
        return True  # Jan-23 may be a month or a day, so reading it will ask for its format
    return bool(cells.str.contains(f"(?i)^(?:{_WHOLE_MONTH})$").all()) and not parse(cells, "day").has_nulls()


def order_of(date_format: str | None) -> str | None:
    """The part that a format puts first, if it settles dates like 01/02/03."""
    first = re.search("%-?([demy])", date_format or "")
    if first is None or date_format is None or "%Y" in date_format[: first.start()]:
        return None
    return {"d": "day", "e": "day", "m": "month", "y": "year"}[first[1]]
