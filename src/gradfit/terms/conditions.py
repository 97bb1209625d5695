"""What each use takes a column for: numbers or labels. Conditions, as in `where` and I(), may take either."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Mask
from gradfit.errors import InputError
from gradfit.messages import Note, counted, option, quoted
from gradfit.records import replace
from gradfit.tables import ColumnType
from gradfit.tables.kinds import CLOCK, NUMBER
from gradfit.terms import calendar
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import (
    Call,
    Expression,
    column_test,
    columns_in,
    evaluate,
    is_long_integer,
    label_in,
)
from gradfit.terms.formula import arithmetic
from gradfit.terms.parser import parse_expression, resolver

Types = Mapping[str, ColumnType]


class Views(Struct, frozen=True):
    """The columns that some expressions take as numbers or dates, and those that they take as labels."""

    numbers: set[str] = set()
    labels: set[str] = set()
    local: set[str] = set()  # the dates of which they take a part, such as the hour

    @classmethod
    def of(cls, expressions: Iterable[Expression | None]) -> "Views":
        views = cls()
        for expression in expressions:
            views._add(expression)
        return views

    def _add(self, tree: Expression | None) -> None:
        if not isinstance(tree, Call):
            self.numbers.update(columns_in(tree))
            return
        if tree.function in calendar.PARTS:
            self.local.update(columns_in(tree))
        _, constant = column_test(tree) or ("", 0.0)
        label = label_in(constant)
        matches = label is not None and tree.function in ("==", "!=")
        wraps = tree.function == "C" and isinstance(tree.arguments[0], str)
        if wraps or matches or is_long_integer(constant):
            self.labels.update(columns_in(tree))
        if not wraps and not (matches and calendar.days_of(label) is None):
            for argument in tree.arguments:
                self._add(argument)


def typed(tree: Expression, types: Types) -> Expression:
    """With each text in quotes as what its column makes of it: a label, a date or a number."""
    if isinstance(tree, str) and tree in types and types[tree].kind == "label":
        raise InputError(
            f"{quoted(tree)} is a category: it holds labels, and arithmetic needs numbers. "
            f"A condition compares it with a label in quotes, as in {tree} == 'east'."
        )
    if not isinstance(tree, Call):
        return tree
    if tree.function in calendar.PARTS:
        _check_dated(tree, types)
    name, constant = column_test(tree) or ("", 0.0)
    if name in types:
        if (text := label_in(constant)) is not None:
            value = _typed_text(name, types[name], text, ordered=tree.function not in ("==", "!="))
            return Call(tree.function, tuple(part if part == name else value for part in tree.arguments))
        if types[name].kind == "date" and isinstance(constant, float) and (1700 <= constant < 2200 or constant > 1e5):
            # Days since 1970 are allowed, but this is more likely to be a year, or 20240131.
            raise InputError(f"{quoted(name)} holds dates, so compare it with one in quotes, as in '2024-01-31'.")
    return Call(tree.function, tuple(typed(argument, types) for argument in tree.arguments))


def _check_dated(part: Call, types: Types) -> None:
    columns = [types.get(name, NUMBER) for name in columns_in(part)]
    if not any(own.kind in ("date", "empty") or (own.unit, part.function) == (CLOCK, "hour") for own in columns):
        raise InputError(
            f"{quoted(str(part))} needs a column of dates. Use {option('date_format')} if they are written in an "
            "unusual way, or C() if the column holds that part of a date already."
        )


def _typed_text(name: str, column: ColumnType, text: str, ordered: bool) -> Expression:
    label = Call(f"'{text}'", ())
    if column.kind in ("date", "empty") and (days := calendar.days_of(text)) is not None:
        return Call("date", (days,))
    if column.kind == "date" and not column.category:
        raise InputError(f"{quoted(name)} holds dates, so compare it with one in quotes, as in '2024-01-31'.")
    if not ordered and (column.is_category or column.kind == "empty" or re.search("[0-9]", text)):
        return label
    if column.kind == "label":
        raise InputError(f"{quoted(name)} holds labels, so a condition can only test it with ==, != or in.")
    with suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    raise InputError(f"Cannot compare {quoted(name)} with {quoted(text)}: it holds numbers, not labels.")


def column_or_arithmetic(text: str, table: Any, name: str) -> Expression:
    """The value of an option such as `weights`: a column's name, or arithmetic such as 1/sd^2."""
    if table.find(text) is not None or not re.search(r"[/^*+(`<>=]", text):
        return str(table.resolve(text))
    expression = arithmetic(parse_expression(text, resolver(table), option(name)))
    if not columns_in(expression):
        raise InputError(f"{option(name)} must name a column, as in 1/sd^2. Got {quoted(text)}.")
    return expression


class Condition(Struct, frozen=True):
    """The option `where`. It is true, false or, over a gap, unknown."""

    text: str
    tree: Expression

    @classmethod
    def of(cls, text: str, table: Any) -> "Condition":
        def resolve(name: str) -> Expression:
            try:
                return resolver(table)(name)
            except InputError as error:
                raise InputError(f"{error} In {option('where')}, a label goes in quotes: zone == 'east'.") from None

        tree = arithmetic(parse_expression(text, resolve, option("where")))
        if not columns_in(tree):
            raise InputError(f"{option('where')} names no column. A name with spaces in it goes in backticks.")
        return cls(text, tree)

    def holds(self, columns: Columns, types: Types) -> Mask:
        """A row for which it is unknown does not count, as in SQL."""
        values = evaluate(typed(self.tree, types), columns)
        if np.any((values != 0) & (values != 1) & ~np.isnan(values)):
            raise InputError(f"{option('where')} must be true or false for each row, as in 'year >= 2000'.")
        return np.asarray(values == 1)

    def kept(self, batches: Iterable[Columns], types: Types, start: int = 0) -> Iterator[Columns]:
        """The rows for which it holds, numbered from `start` as if there were no others."""
        held = None
        for batch in batches:
            part = batch.where(self.holds(batch, types))
            part = replace(part.renumbered(start), passed_over=len(batch) - len(part))
            start += len(part)
            if held is not None and len(held) and len(part):
                yield held
            elif held is not None:  # a batch without rows leaves its count and its notes to a neighbour
                passed_over, notes = held.passed_over + part.passed_over, held.notes + part.notes
                part = replace(part if len(part) else held, passed_over=passed_over, notes=notes)
            held = part
        if held is not None:
            yield held

    def note(self, passed_over: int) -> Note:
        return Note("rows-filtered", f"Left out {counted(passed_over, 'row')} by the condition {self.text}.")
