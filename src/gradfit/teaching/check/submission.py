"""The parameters that a student hands in: one row of them, or a row for each step."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradfit import tables
from gradfit.arrays import Indexes
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option, quoted
from gradfit.options import ReadingOptions
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.digits import MOST_NUMBERS, Digits, read_digits
from gradfit.terms.plan import INTERCEPT

_STEP_NAME = re.compile(r"steps?|iter(ation)?s?|epochs?|index|[iknt#]?", re.IGNORECASE)
_COST_NAME = re.compile(r"(cost|loss|error|j|mse|ssr|sse|rss)(_?hist(ory)?)?", re.IGNORECASE)
_INTERCEPT_NAME = re.compile(r"\(?intercept\)?|bias|const(ant)?|(theta|beta|[θβbw])_?[0₀]", re.IGNORECASE)
_BESIDE_B = re.compile(r"m|w_?\d*", re.IGNORECASE)  # in y = mx + b and y = wx + b; in y = a + bx, b is the slope


@dataclass(frozen=True)
class Submission:
    digits: Digits
    labels: Indexes | None  # the step of each row, as the student counts; None for the final parameters alone
    remarks: list[str] = field(default_factory=list)


def _too_long(name: str) -> InputError:
    return InputError(f"{option(name)} has more than {MOST_NUMBERS:,} numbers. Its first steps are enough.")


def _wrong_count(task: Assignment, name: str, found: str) -> InputError:
    needed = f"{counted(task.size, 'parameter')} ({listed(task.names, 4)})"
    return InputError(f"{option(name)} has {found}, and the model has {needed}. Give one number for each.")


def read_submission(got: Any, history: Any, task: Assignment) -> Submission:
    """One of the two is given. Text is numbers in `got`, and a file's name in `history`."""
    given = history if got is None else got
    if isinstance(given, str):
        return _from_table(given, task) if got is None else _from_numbers(given, task)
    in_a_table = not isinstance(given, list | tuple) and tables.is_table(given)
    return _from_table(given, task) if in_a_table else _from_numbers(given, task)


def _from_numbers(got: Any, task: Assignment) -> Submission:
    """`got` is text, a list or an array. Parameters may be a column, or a pair of the intercept and the slopes."""
    if isinstance(got, str):
        got = re.split(r"[,;\s]+", got.strip("[]() \n"))
    elif hasattr(got, "__array__") or not hasattr(got, "__iter__"):
        got = np.atleast_1d(np.asarray(got))
    if len(items := list(got)) > MOST_NUMBERS // task.size:
        raise _too_long("got")
    rows = [_flat(item) for item in items]
    if sum(map(len, rows)) == task.size and (len(rows) > 1 or task.options.steps is not None):
        return Submission(read_digits([_flat(rows)], "got"), None)
    if not rows or any(len(row) != task.size for row in rows):
        lengths = sorted({len(row) for row in rows})
        found = counted(len(rows), "number") if lengths in ([], [1]) else f"rows of {listed(map(str, lengths))} numbers"
        raise _wrong_count(task, "got", found)
    return Submission(read_digits(rows, "got"), np.arange(len(rows)))


def _flat(item: Any) -> list[Any]:
    if isinstance(item, list | tuple):
        return [cell for part in item for cell in _flat(part)]
    return list(np.asarray(item).flat) if hasattr(item, "__array__") else [item]


def _from_table(history: Any, task: Assignment) -> Submission:
    """A column for each parameter and, if the student likes, one for the step and one for the cost."""
    columns, named = _cells(history)
    names, labels, remarks = list(columns), np.arange(len(next(iter(columns.values())))), []
    counts = _counts(columns[names[0]])
    if len(names) > task.size and counts is not None and not (named and _INTERCEPT_NAME.fullmatch(names[0])):
        labels, names = counts, names[1:]
    for name in names[:] if named else []:
        if len(names) > task.size and _STEP_NAME.fullmatch(name) and (counts := _counts(columns[name])) is not None:
            labels = counts
            names.remove(name)
        elif len(names) > task.size and _COST_NAME.fullmatch(name):
            remarks.append(f"Only the parameters were compared, and not the column {quoted(name)}.")
            names.remove(name)
    if len(names) == task.size + 1 and names[0] == INTERCEPT:  # gradfit's own history always has this column
        names = names[1:]
    if len(names) != task.size:
        raise _wrong_count(task, "got_history", f"the columns {listed(map(quoted, names))}")
    if task.intercept is not None and (intercept := _intercept_among(names)) is not None:
        names.remove(intercept)
        names.insert(task.intercept, intercept)
    rows = list(zip(*(columns[name] for name in names), strict=True))
    return Submission(read_digits(rows, "got_history"), labels, remarks)


def _intercept_among(names: list[str]) -> str | None:
    if "b" in names and all(_BESIDE_B.fullmatch(name) for name in names if name != "b"):
        return "b"
    return next((name for name in names if _INTERCEPT_NAME.fullmatch(name)), None)


def _counts(cells: list[Any]) -> Indexes | None:
    """The cells as numbers of steps, if they are whole and rising."""
    values = read_digits([cells], "got_history").values[0]
    whole = (values == values.round()).all() and values[0] >= 0 and values[-1] < 2**53
    return values.astype(np.int64) if whole and (np.diff(values) > 0).all() else None


def _cells(history: Any) -> tuple[dict[str, list[Any]], bool]:
    """Each column's numbers, as they are written if that is the usual way; and whether the columns have names."""
    with tables.open_table(history, ReadingOptions()) as table:
        columns: dict[str, list[Any]] = {name: [] for name in table.columns}
        for batch in table.batches({name: tables.ColumnType("number") for name in columns}, keep_raw=True):
            assert batch.raw is not None
            if (batch.start + batch.raw.height) * len(columns) > MOST_NUMBERS:
                raise _too_long("got_history")
            for name, cells in columns.items():
                cells += map(_cell, batch.raw[name].to_list(), batch.frame[name].to_list())
        return columns, table.has_header


def _cell(written: Any, value: float | None) -> Any:
    if value is None:  # inf and nan, which are numbers here, and whatever else is to be reported
        return "" if written is None else written
    plain = isinstance(written, str) and re.fullmatch(r"[-+\d.eE]+", written) and written.count(".") < 2
    return written if plain and float(written) == value else value
