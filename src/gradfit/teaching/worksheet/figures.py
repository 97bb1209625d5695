"""Numbers, subscripts and tables, as a lesson writes them."""

import math
from collections.abc import Iterator

from gradfit.views.layout.document import Table, symbol
from gradfit.views.numbers import number

_TABLE_COLUMNS = 6


def tables(label: str, rows: list[str], columns: dict[str, list[str]]) -> Iterator[Table]:
    """A few columns to a table, so that each fits a page. The columns' names are formulas."""
    for start in range(0, len(columns), _TABLE_COLUMNS):
        names = list(columns)[start : start + _TABLE_COLUMNS]
        cells = zip(rows, *(columns[name] for name in names), strict=True)
        yield Table([label, *map(symbol, names)], [list(row) for row in cells])


def figure(value: float, decimals: int | None = None) -> str:
    """Without trailing zeros. By default to eight decimals, but with six to ten significant digits."""
    if not math.isfinite(value):
        return "-∞" if value < 0 else "∞"
    if decimals is not None:
        return number(round(float(value), decimals) + 0.0, 15)
    return number(value, min(max(9 + math.floor(math.log10(abs(value) or 1)), 6), 10))


def bracketed(text: str) -> str:
    """A figure, so that it can follow an operator."""
    return f"({text})" if text.startswith("-") else text


def indexed(letter: str, index: int) -> str:
    return letter + str(index).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
