"""Numbers that carry a unit, such as 12.5 kg, 4% or 18:30."""

import polars as pl

from gradfit.tables.cells import dates, numbers
from gradfit.tables.cells.missing import as_floats, evaluate
from gradfit.tables.kinds import CLOCK

_UNIT = r"%|(?:(?:sq|cu|fl|deg)\.? )?[\p{L}°][\p{L}/²³.]*?(?:m[23])?|m[23]"
_MEASURE = f"^([-+−–]?{numbers.DIGITS}){numbers.SPACE}?({_UNIT})$"
# 2nd, 3 May and 4 pm only look like measurements.
_NO_UNIT = f"(?i)^(?:st|nd|rd|th|[ap]\\.?m\\.?|{dates.MONTH})$"
# A capital or a lone letter that touches its number makes a code, as in 1Fam or 2b, unless it is one of these symbols.
_CODE, _SYMBOL = r"[0-9](?:\p{Lu}|\p{L}$)", "[0-9](?:[ghklmsLVW]|[KMGT]B|[MG]?Hz|[MG]Wh?|[MG]?Pa)$"
_SINGULAR = pl.first().str.extract(_MEASURE, 2).str.replace(r"^(\p{L}{2,})s$", "${1}")
_IS_CLOCK = pl.first().str.contains(dates.CLOCK_TIME)
# Statistical offices mark a break in a series, an estimate and so on with such letters, in this order: 12.5 ep.
_FLAGGED = r"([0-9]|^:) \bb?c?d?e?f?n?p?r?u?z?$"
_UNIT_OF = pl.when(_IS_CLOCK).then(pl.lit(CLOCK)).when(~_SINGULAR.str.contains(_NO_UNIT)).then(_SINGULAR)


def of(text: pl.Series) -> pl.Series:
    """The unit of each trimmed cell, in the singular. Null where there is none."""
    return evaluate(text, _UNIT_OF)


def amounts(text: pl.Series) -> pl.Series:
    """The trimmed cells without their units."""
    return text.str.replace(_MEASURE, "${1}")


def without_flags(text: pl.Series) -> pl.Series:
    return text.str.replace(_FLAGGED, "${1}")


def shared(text: pl.Series) -> str | None:
    """The unit of a column of measurements, given its trimmed cells that are not missing.

    Most cells must have it. A few measurements among words, like `control`, `1 mg` and `2 mg`, are classes.
    """
    if not as_floats(text).has_nulls():
        return None
    found = of(text)
    if 2 * found.null_count() > len(text):
        return None
    unit = found.drop_nulls().mode().sort()[0]
    measured = text.filter(found == unit)
    if 2 * len(measured) <= len(text) - (text == "0").sum():
        return None
    if measured.n_unique() > min(20, max(2, len(text) // 2)) and not _is_code(measured):
        return str(unit)
    words = (found.is_null() & ~numbers.shaped(text)).sum()
    return str(unit) if not words and not _is_code(measured) else None


def _is_code(measured: pl.Series) -> bool:
    """Codes are few, and their numbers whole. 21.5C is a measurement."""
    coded = measured.str.contains(_CODE) & ~measured.str.contains(_SYMBOL)
    return bool(coded.all()) and measured.n_unique() < 10 and not measured.str.contains("[0-9][.,][0-9]").any()
