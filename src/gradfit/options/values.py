"""Readers for option values. Each takes a Python value or its command-line spelling, and says what it expects."""

import csv
import math
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

Reader = Callable[[Any], Any]


class Expected(Exception):
    """The value is not what the option takes. The argument completes the sentence "X must be ..."."""


def _to_float(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def number(description: str, accepts: Callable[[float], bool]) -> Reader:
    def read(value: Any) -> float:
        parsed = _to_float(value)
        if not math.isfinite(parsed) or not accepts(parsed):
            raise Expected(description)
        return parsed

    return read


positive = number("a number above zero", lambda value: value > 0)
share = number("a number between 0 and 1, both excluded", lambda value: 0 < value < 1)


def whole(lowest: int, highest: int = 2**53) -> Reader:
    span = f"of {lowest} or more" if highest == 2**53 else f"from {lowest} to {highest:,}"
    read = number(f"a whole number {span}", lambda value: value.is_integer() and lowest <= value <= highest)
    return lambda value: int(read(value))


def one_of(*choices: str) -> Reader:
    return among(choices)


def among(choices: Collection[str]) -> Reader:
    """`choices` may gain members later."""

    def read(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise Expected(f"one of {', '.join(choices)}")
        return value.lower()

    return read


def switch(value: Any) -> bool:
    if (not isinstance(value, numbers.Integral) and type(value).__name__ != "bool") or value not in (0, 1):
        raise Expected("True or False")
    return bool(value)


def text(value: Any) -> str:
    if not isinstance(value, str | numbers.Integral):
        raise Expected("text")
    return str(value)


def column(value: Any) -> Any:
    """A column's name, or its values. Either is checked against the data."""
    return value


def character(value: Any) -> str:
    spelled = {"tab": "\t", "\\t": "\t", "space": " "}.get(value, value) if isinstance(value, str) else ""
    if len(spelled) != 1 or not spelled.isascii() or spelled in '"\r\n':
        raise Expected("one ASCII character, 'tab' or 'space'")
    return spelled


def items(value: Any) -> list[Any]:
    """A list, or comma-separated text in which double quotes protect a comma."""
    if isinstance(value, str):
        try:
            return [item.strip() for item in next(csv.reader([value], skipinitialspace=True), [])]
        except csv.Error:
            raise Expected("a comma-separated list on one line") from None
    return list(value) if isinstance(value, Iterable) else [value]


def texts(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(item) for item in items(value)))


def levels(value: Any) -> tuple[tuple[str, str], ...]:
    """(column, level) pairs."""
    pairs = value.items() if isinstance(value, Mapping) else [str(item).split("=", 1) for item in items(value)]
    if any(len(pair) != 2 for pair in pairs):
        raise Expected("a level for each column, such as zone=south, or in Python {'zone': 'south'}")
    return tuple(
        (str(name).strip(), str(level).strip() if isinstance(level, str) else str(level).removesuffix(".0"))
        for name, level in pairs
    )


def names(value: Any) -> tuple[str, ...]:
    """Of columns. Unlike `texts`, it does not take a column's values for a list of names."""
    listing = isinstance(value, str | list | tuple | numbers.Integral) or type(value).__name__ == "Index"
    given = items(value) if listing else []
    if not given or not all(isinstance(name, str | numbers.Integral) for name in given):
        raise Expected("the name of a column of the table, or a list of such names")
    return texts(given)


def split_at(signs: str, formula: str) -> list[str]:
    """The parts between those of these signs that stand outside all brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"""`[^`]*`|'[^']*'|"[^"]*"|.""", formula, re.DOTALL):
        depth += (token == "(") - (token == ")")
        if not depth and len(token) == 1 and token in signs:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def finite_numbers(value: Any) -> tuple[float, ...]:
    return tuple(map(number("a list of finite numbers", lambda _: True), items(value)))


def strength(value: Any) -> float | str:
    if isinstance(value, str) and value.lower() == "cv":
        return "cv"
    return float(number("a number of zero or more, or 'cv'", lambda parsed: parsed >= 0)(value))


def holdout(value: Any) -> tuple[float, bool]:
    """(a share or a count of rows, whether they are the last ones)."""
    last = isinstance(value, str) and value.startswith("last:")
    read = number(
        "a share such as 0.2, or the last rows: a count such as 100, or 'last:0.2'",
        lambda parsed: 0 < parsed < 1 or (parsed >= 1 and parsed.is_integer()),
    )
    size = read(value.removeprefix("last:") if last else value)
    return size, last or size >= 1


def _end(given: Any, if_open: float) -> float:
    return if_open if given is None or str(given).strip() == "" else _to_float(given)


def bounds(value: Any) -> tuple[tuple[str | int | None, float, float], ...]:
    """(term, lowest, highest) triples. The term is a name, a position, or None for every term."""
    expected = Expected("ranges such as 'area=0:100,age=:0', or in Python {'area': (0, 100), 'age': (None, 0)}")
    ranges: list[tuple[str | int | None, Any]]
    if isinstance(value, str):
        parts = (item.rpartition("=") for item in items(value))
        ranges = [(term.strip() or None, ends.split(":")) for term, _, ends in parts]
    elif isinstance(value, Mapping):
        ranges = [(term if isinstance(term, int) else str(term), ends) for term, ends in value.items()]
    elif all(isinstance(ends, Iterable) for ends in items(value)):
        ranges = list(enumerate(value))
    else:
        ranges = [(None, value)]
    triples = []
    for term, ends in ranges:
        if not isinstance(ends, Iterable) or len(pair := list(ends)) != 2:
            raise expected
        low = _end(pair[0], -math.inf)
        high = _end(pair[1], math.inf)
        if not (low < math.inf and high > -math.inf):
            raise expected
        if low > high:
            raise Expected(f"ranges from low to high, but {low:g} is above {high:g}: the bounds are crossed")
        triples.append((term, low, high))
    return tuple(triples)
