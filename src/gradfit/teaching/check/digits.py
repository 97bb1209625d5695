"""A student's numbers, and how closely their digits pin them down."""

import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import option, quoted
from gradfit.records import replace

MOST_NUMBERS = 200_000
_FULL_PRECISION = 14  # digits: a number with so many was not rounded for print
SINGLE_DIGITS = 9  # the most that a float32 prints with
# How far two right loops can drift apart by rounding, relative to their parameters.
DOUBLE_DRIFT = 1e-9
SINGLE_DRIFT = 1e-4


class Digits(Struct, frozen=True):
    """Rows of numbers, each with the distance within which a right value would have been written that way."""

    values: Floats
    as_written: Floats  # half a unit of its own last digit
    as_a_set: Floats  # less, if the others show that its trailing zeros were dropped: 0.0 beside 0.02055 is 0.00000
    single: bool  # they were worked out in float32
    significant: int  # the most digits that any has

    def exact_if_at(self, start: Floats) -> "Digits":
        """Whole numbers that are the start have not been rounded to it: they have never left it."""
        if (self.values == start).all() and (self.as_a_set >= 0.5).all():
            return replace(self, as_written=0 * self.as_written, as_a_set=0 * self.as_a_set)
        return self


@np.errstate(over="ignore")
def all_float32(values: Floats) -> bool:
    return np.array_equal(values.astype(np.float32), values, equal_nan=True)


def _read(cell: Any, name: str) -> tuple[float, int, int]:
    """Its value, the power of ten of its last digit, and the number of its significant digits."""
    text = ""
    if isinstance(cell, str):
        text = cell.strip().strip("[]()").replace("−", "-").lower()
    elif isinstance(cell, float | numbers.Real | Decimal):
        text = str(cell).lower().removesuffix(".0")
    try:
        value = float(text)
    except ValueError:
        raise InputError(f"{option(name)} must hold numbers. It has {quoted(cell)}.") from None
    mantissa, _, exponent = text.partition("e")
    whole, _, decimals = mantissa.partition(".")
    return value, min(max(int(exponent or 0) - len(decimals), -400), 300), len((whole + decimals).lstrip("+-0"))


def read_digits(rows: Sequence[Sequence[Any]], name: str) -> Digits:
    values, last, counts = np.array([[_read(cell, name) for cell in row] for row in rows]).transpose(2, 0, 1)
    telling = np.isfinite(values) & (values != 0)
    significant = int(counts[telling].max(initial=0))
    # They may have been printed to a number of decimals, or to a number of significant digits.
    finest = last[np.isfinite(values)].min(initial=0.0)
    shared = np.where(telling, np.maximum(finest, last + counts - significant), finest)
    as_a_set = 0.5 * 10.0 ** np.minimum(shared, last)
    as_written = as_a_set if significant >= _FULL_PRECISION else np.where(values == 0, as_a_set, 0.5 * 10.0**last)
    single = isinstance(rows[-1][0], np.float32) or (significant > SINGLE_DIGITS and all_float32(values))
    return Digits(values, as_written, as_a_set, single, significant)
