"""The option `where`: a condition on a row's cells, which is true, false or, over a gap, unknown."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit import tables
from gradfit.arrays import Floats, Indexes, Mask
from gradfit.errors import InputError
from gradfit.messages import Note, counted, option, quoted
from gradfit.records import replace
from gradfit.tables import ColumnType
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import COMPARISONS, Call, Expression, Text, columns_in, evaluate
from gradfit.terms.formula import arithmetic
from gradfit.terms.parser import parse_expression

_TRUTHS = {"true": 1.0, "false": 0.0}


class Condition(Struct, frozen=True):
    text: str
    tree: Expression
    label_case: str | None = None

    @classmethod
    def of(cls, text: str, table: "tables.Table", label_case: str | None) -> "Condition":
        def resolve(name: str) -> Expression:
            if table.find(name) is None and name.lower() in _TRUTHS:
                return _TRUTHS[name.lower()]
            try:
                return table.resolve(name)
            except InputError as error:
                raise InputError(f"{error} In {option('where')}, a label goes in quotes: zone == 'east'.") from None

        tree = arithmetic(parse_expression(text, resolve, option("where")), texts=True)
        if not columns_in(tree):
            raise InputError(f"{option('where')} names no column. A name with spaces in it goes in backticks.")
        return cls(text, tree, label_case)

    def holds(self, columns: Columns, types: Mapping[str, ColumnType]) -> Mask:
        """A row for which it is unknown does not count, as in SQL."""
        values = self._value(self.tree, columns, types)
        if np.any((values != 0) & (values != 1) & ~np.isnan(values)):
            raise InputError(f"{option('where')} must be true or false for each row, as in 'year >= 2000'.")
        return np.asarray(values == 1)

    def _value(self, tree: Expression, columns: Columns, types: Mapping[str, ColumnType]) -> Any:
        if isinstance(tree, Text):
            raise InputError(f"In {option('where')}, {quoted(tree.function)} can only be compared with a column.")
        if not isinstance(tree, Call):
            return _numbers(tree, columns[tree]) if isinstance(tree, str) else tree
        arguments = tree.arguments
        if tree.function in COMPARISONS:
            for name, other in (arguments, arguments[::-1]):
                if isinstance(name, str) and isinstance(other, Text | float):
                    if isinstance(other, Text) and types[name].kind in ("label", "empty"):
                        label = tables.as_label(other.function, types[name].levels)
                        return self._same_label(name, columns[name], tree.function, label)
                    value = _in_units_of(name, types[name], other)
                    arguments = tuple(value if argument is other else argument for argument in arguments)
        values = {str(place): self._value(argument, columns, types) for place, argument in enumerate(arguments)}
        return evaluate(Call(tree.function, tuple(values)), values)

    def _same_label(self, name: str, labels: Any, comparison: str, label: str) -> Floats:
        if comparison not in ("==", "!="):
            raise InputError(f"{quoted(name)} holds labels, so {option('where')} can only test it with ==, != or in.")
        if isinstance(labels, np.ndarray):  # an empty column
            return labels
        same = [
            own
            for own in labels.drop_nulls().unique()
            if own == label or (own.casefold() == label.casefold() and tables.ignores_case(own, self.label_case))
        ]
        return np.where(labels.is_null().to_numpy(), np.nan, labels.is_in(same).to_numpy() == (comparison == "=="))

    def kept(self, batches: Iterable[Columns], types: Mapping[str, ColumnType], start: int = 0) -> Iterator[Columns]:
        """The rows for which it holds, numbered from `start` as if there were no others."""
        held = None
        for batch in batches:
            part = batch.where(self.holds(batch, types))
            locate = partial(_in_batch, locate=batch.locate, rows=part.rows)
            part = replace(part, rows=range(len(part)), start=start, locate=locate, passed_over=len(batch) - len(part))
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


def _in_batch(row: int, locate: Callable[[int], str], rows: range | Indexes) -> str:
    return locate(int(rows[row]))


def _numbers(name: str, cells: Any) -> Floats:
    """A category's labels may be numbers, or true and false."""
    if isinstance(cells, np.ndarray):
        return cells
    values = cells.replace({"true": "1", "false": "0"}).cast(float, strict=False)
    if values.null_count() > cells.null_count():
        label = cells.filter(values.is_null() & cells.is_not_null())[0]
        raise InputError(
            f"{quoted(name)} holds labels, so {option('where')} must compare it with one in quotes, "
            f"such as {quoted(label)}."
        )
    return np.asarray(values.to_numpy())


def _in_units_of(name: str, column: ColumnType, value: Text | float) -> float:
    if column.kind != "date" and isinstance(value, float):
        return value
    if isinstance(value, Text):
        with suppress(ValueError, TypeError):
            if column.kind == "date":
                return (datetime.fromisoformat(value.function) - datetime(1970, 1, 1)) / timedelta(days=1)
            return float(_TRUTHS.get(value.function.lower(), value.function))
    holds = "dates, so write one in quotes, as in '2024-01-31'" if column.kind == "date" else "numbers, not labels"
    raise InputError(f"{option('where')} cannot make that comparison: {quoted(name)} holds {holds}.")
