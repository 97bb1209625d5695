"""Numbers as text."""

import math


def number(value: float | None, digits: int = 6) -> str:
    """To `digits` significant digits, without an exponent where that is as easy to read. A dash if there is none."""
    if value is None or not math.isfinite(value):
        return "-"
    if 10**digits <= abs(value) + 0.5 < 1e13:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def probability(value: float) -> str:
    return "<1e-300" if value < 1e-300 else number(value, 3)
