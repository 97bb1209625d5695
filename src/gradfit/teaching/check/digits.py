"""A student's numbers, and how closely their digits pin them down."""

import numbers
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import option, quoted
from gradfit.records import replace

MOST_NUMBERS = 200_000
_FULL_PRECISION = 14  # digits: a number with so many was not rounded for print
# How far two right loops can drift apart by rounding, relative to their parameters.
DOUBLE_DRIFT, SINGLE_DRIFT = 1e-9, 1e-4


class Digits(Struct, frozen=True):
    """Rows of numbers, each with the distance within which a right value would have been written that way."""

    values: Floats
    as_written: Floats  # half a unit of its own last digit
    as_a_set: Floats  # less, if the others show that its trailing zeros were dropped: 0.0 beside 0.02055 is 0.00000
    drift: float
    significant: int  # the most digits that any has

    def exact_if_at(self, start: Floats) -> "Digits":
        """Whole numbers that are the start have not been rounded to it: they have never left it."""
        if (self.values == start).all() and (self.as_a_set >= 0.5).all():
            return replace(self, as_written=0 * self.as_written, as_a_set=0 * self.as_a_set)
        return self


def _decimal(cell: Any, name: str) -> Decimal:
    try:
        if isinstance(cell, str):
            number = Decimal(cell.strip().strip("[]()").replace("−", "-"))
            return Decimal("NaN") if number.is_nan() else number
        if isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool):
            return Decimal(str(cell).removesuffix(".0"))
    except InvalidOperation:
        pass
    raise InputError(f"{option(name)} must hold numbers. It has {quoted(cell)}.")


def read_digits(rows: Sequence[Sequence[Any]], name: str) -> Digits:
    cells = [[_decimal(cell, name) for cell in row] for row in rows]
    values = np.array([[float(cell) for cell in row] for row in cells])
    shapes = [[cell.as_tuple() if cell.is_finite() else Decimal(0).as_tuple() for cell in row] for row in cells]
    last = np.array([[shape.exponent for shape in row] for row in shapes], float).clip(-400, 300)
    counts = np.array([[len(shape.digits) for shape in row] for row in shapes])
    telling = np.isfinite(values) & (values != 0)
    significant = int(counts[telling].max(initial=0))
    # They may have been printed to a number of decimals, or to a number of significant digits.
    finest = last[np.isfinite(values)].min(initial=0.0)
    shared = np.where(telling, np.maximum(finest, last + counts - significant), finest)
    as_a_set = 0.5 * 10.0 ** np.minimum(shared, last)
    as_written = as_a_set if significant >= _FULL_PRECISION else np.where(values == 0, as_a_set, 0.5 * 10.0**last)
    single = any(isinstance(cell, np.float32) for cell in rows[-1])
    return Digits(values, as_written, as_a_set, SINGLE_DRIFT if single else DOUBLE_DRIFT, significant)
