"""How dates are written. A date's value is the number of days since 1970-01-01."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

import polars as pl

from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.tables.cells.missing import all_read, as_text, evaluate, is_text, present_values

ORDERS = ("day", "month", "year")
EXAMPLES = {"day": "%d/%m/%Y", "month": "%m/%d/%Y", "year": "%y-%m-%d"}

MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
_DAY, _YEAR, _GAP = "[0-9]{1,2}(?:st|nd|rd|th)?", "(?:[0-9]{4}|[0-9]{2})", "[-/., ]+"
_DATE = "|".join(
    [
        "[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
        f"[0-9]{{1,2}}[-/][0-9]{{1,2}}[-/]{_YEAR}",
        # 1.2.10 is more often a version than a date.
        r"[0-9]{1,2}\. ?[0-9]{1,2}\. ?[0-9]{4}|[0-9]{2}\.[0-9]{2}\.[0-9]{2}",
        f"{_DAY}(?:{_GAP})?{MONTH}(?:{_GAP})?{_YEAR}",
        f"{MONTH}{_GAP}{_DAY}{_GAP}{_YEAR}",
        f"[0-9]{{4}}{_GAP}{MONTH}{_GAP}{_DAY}",
    ]
)
_WHOLE_MONTH = f"[0-9]{{4}}-[0-9]{{2}}|[0-9]{{1,2}}[-/](?:19|20)[0-9]{{2}}|{MONTH}{_GAP}[0-9]{{4}}"
_MONTH_OR_DAY = f"{MONTH}{_GAP}[0-9]{{2}}"
MONTH_SHAPE = f"(?i:{_WHOLE_MONTH}|{_MONTH_OR_DAY})"
_TIME = (
    r"(?:t|,? +)(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?"
)
SHAPE = f"(?i:(?:{WEEKDAY})?(?:{_DATE})(?:{_TIME})?)"
# Hours run past 24 only where the seconds are given, since 45:10 is more likely to be minutes and seconds.
CLOCK_TIME = r"^(?:(?:[01]?[0-9]|2[0-4]):[0-5][0-9]|-?[0-9]+:[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?)(?i: ?[ap]m)?$"
_TWO_PARTS = r"^([0-9]+):([0-5][0-9](?:\.[0-9]+)?)$"
MINUTES = "%M:%S"
HOURS = "%H:%M"
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?")
_OFFSET = (
    r"(?i)(?::[0-9.]+|[T ][0-9]{4,6}) ?(?:[ap]m)? ?"
    r"(?P<whole>(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)(?:\s|$)"
)
FIRST_YEAR = 1970  # of the hundred in which Polars puts a year of two digits

# With its gaps made into dashes, a date has one of these layouts. Only the last two depend on the order.
_LAYOUTS = ("%Y-%m-%d", "%Y-%b-%d", "%Y-%m", "%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y", "%b-%d-%y")
_ORDERED_LAYOUTS = {"day": ("%d-%m-%Y", "%d-%m-%y"), "month": ("%m-%d-%Y", "%m-%d-%y"), "year": ()}
_SHAPES = str.maketrans({"%": "", "Y": "[0-9]{4}", "y": "[0-9]{2}", "m": "[0-9]+", "d": "[0-9]{1,2}", "b": "[a-z]+"})


def days(moments: pl.Series) -> pl.Series:
    """Dates, instants, durations or times of day in days. An instant with a time zone is taken in UTC."""
    if moments.dtype == pl.Time:
        moments = moments.cast(pl.Duration("ns"))
    if moments.dtype == pl.Date:
        return moments.to_physical().cast(pl.Float64)
    per_day = 86_400 * {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(moments.dtype, "time_unit", "us")]
    ticks = pl.first().to_physical()
    return evaluate(moments, ticks // per_day + (ticks % per_day) / per_day)


def trimmed(cells: pl.Series, na: Sequence[str]) -> pl.Series:
    """The cells as text without padding, and null where they are missing."""
    if cells.dtype == pl.String and not na and cells.str.contains("^[0-9].*[0-9Z]$").all():
        return cells  # none is padded, or a word for a gap
    text = present_values(cells, na)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def is_zoned(dtype: pl.DataType) -> bool:
    return getattr(dtype, "time_zone", None) not in (None, "UTC")


def has_zones(cells: pl.Series) -> bool:
    return bool(as_text(cells).str.contains(_OFFSET).any()) if is_text(cells.dtype) else is_zoned(cells.dtype)


def zone_offsets(cells: pl.Series) -> pl.Series:
    """How far ahead of UTC the clock of each date is, in days. It is 0 for one that has no zone."""
    if is_zoned(cells.dtype):
        return days(cells.dt.base_utc_offset() + cells.dt.dst_offset()).fill_null(0.0)
    return days(_timed(as_text(cells), _OFFSET, _ahead()).cast(pl.Duration("us"))).fill_null(0.0)


def at_offset(moments: pl.Expr, offset: str) -> pl.Expr:
    """Times in UTC, as the clock of a zone like +02:00 shows them. Polars has no zone for +05:30, so that is text."""
    if offset.endswith(":00"):
        return moments.dt.convert_time_zone(f"Etc/GMT{-int(offset[:3]):+}")  # those names have the other sign
    return moments.dt.offset_by(f"{offset.lstrip('+').replace(':', 'h')}m").dt.to_string(f"%F %T%.f{offset}")


def clock(cells: pl.Series, time_format: str | None = None) -> pl.Series:
    """Each trimmed time of day as a fraction of a day. Null if it is none."""
    values = days(_by_distinct(cells, _clock_microseconds).cast(pl.Duration("us")))
    if time_format is None:
        return values
    if time_format in (MINUTES, HOURS):  # which may run past the hour, or the day
        large, small = cells.str.extract_groups(_TWO_PARTS).struct.unnest().cast(pl.Float64)
        return ((60 * large + small) / (86_400 if time_format == MINUTES else 1440)).fill_null(values)
    return parse_format("1970-01-01 " + cells, f"%Y-%m-%d {time_format}").fill_null(values)


def are_minutes(cells: pl.Series) -> bool:
    """Whether trimmed cells are durations like 52:30, which no clock shows. A few that repeat may be ratios."""
    short = cells.str.contains(_TWO_PARTS)
    on_a_clock = cells.str.contains(CLOCK_TIME)
    beyond = (short & ~on_a_clock).sum()
    # One such cell among times of day may be a slip.
    evident = beyond > 1 or (beyond == 1 and not short.all())
    return evident and (short | on_a_clock).all() and cells.n_unique() > min(10, len(cells) // 2)


def as_clock(durations: pl.Series) -> pl.Series:
    """Each as hours, minutes and seconds, which `clock` reads."""

    def spelled(microseconds: int) -> str:
        minutes, rest = divmod(abs(microseconds), 60_000_000)
        seconds = f"{rest / 1e6:09.6f}".rstrip("0").rstrip(".")
        return f"{'-' * (microseconds < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds}"

    return durations.dt.total_microseconds().map_elements(spelled, pl.String)


def is_time_format(date_format: str | None) -> bool:
    """Whether a format has a time of day and no date."""
    return re.fullmatch(r"(?:[^%]*%[-.\d]*[HIklMSfpPRTXr])+[^%]*", date_format or "") is not None


def parse(cells: pl.Series, order: str, date_format: str | None = None, first_year: int = FIRST_YEAR) -> pl.Series:
    """The value of each trimmed cell, given which part of a date like 01/02/03 comes first. Null if it has none."""
    values = parse_format(cells, date_format or _iso_format(cells), first_year)
    if all_read(cells, values):
        return values
    # A million timestamps have few distinct dates and few distinct times, so each half is parsed on its own.
    lower = cells.str.to_lowercase()
    date = lower.str.replace(r"(?:t|,? +)[0-9]{1,2}:.*$", "")
    time = lower.str.slice(date.str.len_chars())
    ticks = _by_distinct(date, lambda distinct: _midnights(distinct, order, first_year))
    ticks += _by_distinct(time, _microseconds)
    return values.fill_null(days(ticks.cast(pl.Datetime("us"))))


def _iso_format(cells: pl.Series) -> str:
    """Most files write every date as ISO 8601 does, and as their first. With a format, Polars reads those at once."""
    found = _ISO_TIME.fullmatch(cells.first(ignore_nulls=True) or "")  # type: ignore[arg-type]
    if found is None:
        return "%Y-%m-%d"
    gap, seconds, fraction, zone = found.groups("")
    return f"%Y-%m-%d{gap}%H:%M{':%S' * bool(seconds)}{'%.f' * bool(fraction)}{'%:z' if zone[1:] else zone}"


def _by_distinct(cells: pl.Series, ticks: Callable[[pl.Series], pl.Series]) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    return cells.replace_strict(distinct, ticks(distinct), default=None, return_dtype=pl.Int64)


def parse_format(cells: pl.Series, date_format: str, first_year: int = FIRST_YEAR) -> pl.Series:
    try:
        moments = cells.str.to_datetime(date_format.replace(".%f", "%.f"), time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot use {option('date_format', date_format)}. {reason}.") from None
    # %Y would take the 24 of 1/2/24 for the year 24.
    moment = _in_century(pl.first(), date_format, first_year)
    return days(evaluate(moments, pl.when(pl.first().dt.year() >= 100).then(moment)))


def _in_century(moment: pl.Expr, layout: str, first_year: int) -> pl.Expr:
    """Move what `layout` has read into the hundred years from `first_year`, if it has two digits for the year."""
    if first_year == FIRST_YEAR or not re.search("%[yD]", layout):
        return moment
    return moment.dt.offset_by(pl.format("{}y", (first_year + 99 - moment.dt.year()) // 100 * 100))


def short_years(cells: pl.Series, order: str, date_format: str | None) -> set[int]:
    """The years that these trimmed cells give in two digits."""
    if not re.search("%[yD]", date_format or "") and cells.str.contains("[0-9]{4}").all():
        return set()
    cells = cells.unique()
    values = parse(cells, order, date_format)
    moved = values.filter(values != parse(cells, order, date_format, FIRST_YEAR - 100))
    return set(moved.floor().cast(pl.Int32).cast(pl.Date).dt.year() % 100)


def first_year_of(years: Collection[int]) -> int:
    """The start of the hundred years that centre on these years of two digits, put as close together as they go."""
    ordered = sorted(years)
    last, first = max(pairwise([ordered[-1], *ordered]), key=lambda pair: (pair[1] - pair[0] - 1) % 100)
    span = (last - first) % 100
    start = first + (2000 if first < 30 and first + span < 70 else 1900)
    return start - (99 - span) // 2


def _midnights(cells: pl.Series, order: str, first_year: int) -> pl.Series:
    """Microseconds from 1970 to the start of each date."""
    date = cells.str.extract(f"^(?:{WEEKDAY})?({_DATE}|{_WHOLE_MONTH})$")
    dashed = (
        date.str.replace(r"(\d)(?:st|nd|rd|th)", "${1}")
        .str.replace("([a-z]{3})[a-z]*", "-${1}-")
        .str.replace_all(_GAP, "-")
        .str.strip_chars("-")
        .str.replace(r"^(\d+)-(\d{4})$", "${2}-${1}-1")
        .str.replace(r"^([a-z]+-\d{4})$", "1-${1}")
    )

    def read(text: pl.Series, layout: str) -> pl.Expr:
        shaped = pl.when(text.str.contains(f"^{layout.translate(_SHAPES)}$")).then(text)
        return _in_century(shaped.str.to_date(layout, strict=False), layout, first_year)

    readings = [read(dashed, layout) for layout in _LAYOUTS + _ORDERED_LAYOUTS[order]]
    if order == "year":
        # Hardly anyone puts a short year first without dashes, and 15/01/24 should not be in doubt on their account.
        readings.append(read(date, "%y-%m-%d"))
    return pl.select(pl.coalesce(readings).cast(pl.Datetime("us")).to_physical()).to_series()


def _microseconds(times: pl.Series) -> pl.Series:
    """From midnight to the time of day that follows each date, in UTC."""
    return _timed(times, f"^(?P<whole>(?:{_TIME})?)$", _seconds() - _ahead())


def _clock_microseconds(times: pl.Series) -> pl.Series:
    parts = r"(?P<sign>-)?(?P<hour>[0-9]+):(?P<minute>[0-9]+):?(?P<second>[0-9.]+)? ?(?P<half>[ap]m)?"
    times = times.str.to_lowercase().set(~times.str.contains(CLOCK_TIME), None)
    return _timed(times, f"^(?P<whole>{parts})$", _seconds() * _sign())


def _timed(times: pl.Series, pattern: str, seconds: pl.Expr) -> pl.Series:
    """Microseconds, from an expression in the pattern's groups. Null where the pattern does not fit."""
    ticks = pl.when(pl.col("whole").is_not_null()).then(seconds * 1e6).round().cast(pl.Int64, strict=False)
    return times.str.extract_groups(pattern).struct.unnest().select(ticks).to_series()


def _seconds() -> pl.Expr:
    afternoon = (pl.col("half") == "pm").cast(pl.Float64)
    hour = pl.coalesce(_part("hour") % 12 + 12 * afternoon, _part("hour"))
    return 60 * (60 * hour + _part("minute")) + _part("second")


def _ahead() -> pl.Expr:
    return 60 * (60 * _part("zone_hour") + _part("zone_minute")) * _sign()


def _part(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64).fill_null(0)


def _sign() -> pl.Expr:
    return pl.when(pl.col("sign") == "-").then(-1).otherwise(1)


def shaped(cells: pl.Series) -> pl.Series:
    """Whether each trimmed cell is written like a date, real or not."""
    return cells.str.contains(f"^{SHAPE}$")


def all_months(cells: pl.Series) -> bool:
    """Whether every cell is a month, like 2024-03. One 2012-13 among them shows that they are seasons."""
    if cells.str.contains(f"(?i)^{_MONTH_OR_DAY}$").all():
        return True  # Jan-23 may be a month or a day, so reading it will ask for its format
    return bool(cells.str.contains(f"(?i)^(?:{_WHOLE_MONTH})$").all()) and not parse(cells, "day").has_nulls()


def order_of(date_format: str | None) -> str | None:
    """The part that a format puts first, if it settles dates like 01/02/03."""
    first = re.search("%-?([demy])", date_format or "")
    if first is None or date_format is None or "%Y" in date_format[: first.start()]:
        return None
    return {"d": "day", "e": "day", "m": "month", "y": "year"}[first[1]]
