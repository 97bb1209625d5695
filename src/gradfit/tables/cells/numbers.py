"""How numbers are written."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from gradfit.tables.cells.missing import all_read, as_floats, evaluate

MARKS = (".", ",")
AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫₴₦฿])"
SPACE = "[ \xa0\u2009\u202f]"
_MINUS = "[-−–]"


def _digits(mark: str) -> str:
    thousands = "," if mark == "." else r"\."
    groups = rf"(?:{thousands}[0-9]{{3}})+|(?:(?:{SPACE}|['’])[0-9]{{3}})+"
    lakhs = r"|(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    grouped = rf"[1-9][0-9]{{0,2}}(?:{groups}{lakhs})(?:[{mark}][0-9]*)?"
    ungrouped = rf"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE](?:\+|{_MINUS})?[0-9]+)?"
    return f"(?:{grouped}|{ungrouped})"


def _amount(digits: str) -> str:
    """Digits with a sign and a currency. Accountants write a negative number as (5) or 5-."""
    before, after = f"(?:{CURRENCY}{SPACE}*)?", f"(?:{SPACE}*{CURRENCY})?"
    sign = rf"(?:\+|{_MINUS})"
    return rf"(?:(?:{sign}{before}|{before}{sign}?){digits}|{before}\({before}{digits}{after}\)|{digits}-){after}"


DIGITS = f"(?:{_digits('.')}|{_digits(',')})"
SHAPE = _amount(DIGITS)


def parse(cells: pl.Series, mark: str) -> pl.Series:
    """The value of each trimmed cell, given the decimal mark. Null where a cell is not a number."""
    cell = pl.first()
    simple = cells
    if mark == ",":
        simple = evaluate(cells, pl.when(~cell.str.contains(".", literal=True)).then(cell.str.replace(",", ".")))
    values = as_floats(simple)
    if all_read(cells, values):
        return values
    others = (values.is_null() & cells.is_not_null()).arg_true()
    size = (
        cell.str.replace(CURRENCY, "")
        .str.replace_all(_MINUS, "-")
        .str.replace_all(f"[^-0-9eE{mark}]", "")
        .str.strip_chars("-")
        .str.replace(",", ".")
        .cast(pl.Float64, strict=False)
    )
    negative = cell.str.contains(rf"^[^0-9]*(?:{_MINUS}|\()|-[^0-9]*$")
    is_number = cell.str.contains(f"^{_amount(_digits(mark))}$")
    value = pl.when(is_number & negative).then(-size).when(is_number).then(size)
    return values.scatter(others, evaluate(cells.gather(others), value))


def shaped(cells: pl.Series) -> pl.Series:
    """Whether each trimmed cell is a number under either decimal mark."""
    return as_floats(cells).is_not_null() | cells.str.contains(f"^{SHAPE}$")


def spell(value: float, mark: str = ".") -> str:
    """A stored number as text that can stand among text cells: 1.234 gains a zero, so that it cannot mean 1234."""
    written = repr(value).removesuffix(".0")
    return (written + "0" if AMBIGUOUS.fullmatch(written) else written).replace(".", mark)


def narrowed(values: pl.Series) -> pl.Series:
    """Some formats have no integers, but a count of 3 should not be written back as 3.0."""
    if values.dtype != pl.Float64:
        return values
    whole = values.cast(pl.Int64, strict=False)
    return whole if whole.equals(values) else values


def missing_codes(na: Sequence[str], single: bool = False) -> list[float]:
    """The numbers among the user's words for missing, so that 9999 also stands for 9999.0.

    In `single` precision −999.9 is another number, and it stays that one when it is widened again.
    """
    if not na:
        return []
    codes = as_floats(pl.Series(na, dtype=pl.String)).drop_nulls().to_list()
    rounded = (float(np.float32(code)) for code in codes if abs(code) <= float(np.finfo(np.float32).max))
    return [*codes, *(code for code in rounded if single or not code.is_integer())]
