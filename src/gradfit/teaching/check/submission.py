"""The parameters that a student hands in: one row of them, or a row for each step."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit import tables
from gradfit.arrays import Indexes
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option, quoted
from gradfit.options import ReadingOptions
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.digits import MOST_NUMBERS, Digits, read_digits
from gradfit.terms.plan import INTERCEPT

_STEP_WORD = re.compile(r"steps?|iter(ation)?s?|epochs?", re.IGNORECASE)
_STEP_LETTER = re.compile(r"index|[iknt#]", re.IGNORECASE)
_OVERFLOW = re.compile(r"[-+]?(nan|inf(inity)?)", re.IGNORECASE)
_PRINTED = re.compile(r"\s*\[[][\d\s,.+enaif-]*")  # the letters are those of 1e-5, nan and inf
_MOST_PRINTED_BYTES = 40 * MOST_NUMBERS
_COST_NAME = re.compile(r"(cost|loss|error|j|mse|ssr|sse|rss)(_?hist(ory)?)?", re.IGNORECASE)
_INTERCEPT_NAME = re.compile(r"\(?intercept\)?|bias|const(ant)?|(theta|beta|[θβbw])_?[0₀]", re.IGNORECASE)
_BESIDE_B = re.compile(r"m|w_?\d*", re.IGNORECASE)  # in y = mx + b and y = wx + b; in y = a + bx, b is the slope


class Submission(Struct, frozen=True):
    digits: Digits
    labels: Indexes | None  # the step of each row, as the student counts; None for the final parameters alone
    remarks: list[str] = []


def _too_long(name: str) -> InputError:
    return InputError(f"{option(name)} has more than {MOST_NUMBERS:,} numbers. Its first steps are enough.")


def _wrong_count(task: Assignment, name: str, found: str) -> InputError:
    needed = f"{counted(task.size, 'parameter')} ({listed(task.names, 4)})"
    return InputError(f"{option(name)} has {found}, and the model has {needed}. Give one number for each.")


def read_submission(got: Any, history: Any, task: Assignment) -> Submission:
    """One of the two is given. Text is numbers in `got`, and a file's name in `history`."""
    given = history if got is None else got
    if got is None and isinstance(given, str | Path) and (rows := _printed_rows(Path(given))):
        return _from_rows(rows, task, "got_history")
    if isinstance(given, str):
        return _from_table(given, task) if got is None else _from_numbers(given, task)
    in_a_table = not isinstance(given, list | tuple) and tables.is_table(given)
    return _from_table(given, task) if in_a_table else _from_numbers(given, task)


def _from_numbers(got: Any, task: Assignment) -> Submission:
    """`got` is text, a list or an array. Parameters may be a column, or a pair of the intercept and the slopes."""
    if isinstance(got, str):
        got = _split(got)
    elif hasattr(got, "__array__") or not hasattr(got, "__iter__"):
        got = np.atleast_1d(np.asarray(got))
    if len(items := list(got)) > MOST_NUMBERS // task.size:
        raise _too_long("got")
    rows = [_flat(item) for item in items]
    if sum(map(len, rows)) == task.size and (len(rows) > 1 or task.options.steps is not None):
        return Submission(read_digits([_flat(rows)], "got"), None)
    return _from_rows(rows, task, "got")


def _from_rows(rows: list[list[Any]], task: Assignment, name: str) -> Submission:
    if sum(map(len, rows)) > MOST_NUMBERS:
        raise _too_long(name)
    if not rows or any(len(row) != task.size for row in rows):
        lengths = sorted({len(row) for row in rows})
        found = counted(len(rows), "number") if lengths in ([], [1]) else f"rows of {listed(map(str, lengths))} numbers"
        raise _wrong_count(task, name, found)
    return Submission(read_digits(rows, name), np.arange(len(rows)))


def _split(numbers: str) -> list[str]:
    return re.split(r"[,;\s]+", numbers.strip("[]() \r\n"))


def _printed_rows(path: Path) -> list[list[str]]:
    """The rows of a file that print(theta) wrote, each in brackets. None of any other file."""
    if not path.is_file() or path.stat().st_size > _MOST_PRINTED_BYTES:
        return []
    text = path.read_text("utf-8-sig", "replace")
    return [_split(row) for row in re.findall(r"\[([^][]+)]", text)] if _PRINTED.fullmatch(text) else []


def _flat(item: Any) -> list[Any]:
    if isinstance(item, list | tuple):
        return [cell for part in item for cell in _flat(part)]
    return list(np.asarray(item).flat) if hasattr(item, "__array__") else [item]


def _from_table(history: Any, task: Assignment) -> Submission:
    """A column for each parameter and, if the student likes, one for the step and one for the cost."""
    columns, named = _cells(history)
    names, labels, remarks = list(columns), np.arange(max(map(len, columns.values()), default=0)), []
    for place, (name, cells) in enumerate(columns.items()):
        spare = len(names) > task.size  # a parameter's column, too, may be named t or cost, or hold whole numbers
        by_place = place == 0 and not _INTERCEPT_NAME.fullmatch(name)
        if named and _STEP_WORD.fullmatch(name) and not any(quoted(name) in own for own in task.names):
            spare = by_place = True
        if spare and (by_place or _STEP_LETTER.fullmatch(name)) and (counts := _counts(cells)) is not None:
            labels = counts
            names.remove(name)
        elif spare and _COST_NAME.fullmatch(name):
            remarks.append(f"Only the parameters were compared, and not the column {quoted(name)}.")
            names.remove(name)
    if len(names) == task.size + 1 and names[0] == INTERCEPT:  # gradfit's own history always has this column
        names = names[1:]
    if len(names) != task.size:
        found = f"the column{'s' * (len(names) > 1)} {listed(map(quoted, names))}"
        raise _wrong_count(task, "got_history", found if names else "no column of parameters")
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
    """The columns that hold numbers, and whether they have names."""
    with tables.open_table(history, ReadingOptions()) as table:
        columns: dict[str, list[Any]] = {name: [] for name in table.columns}
        for batch in table.batches({name: tables.ColumnType("number") for name in columns}, keep_raw=True):
            assert batch.raw is not None
            if (batch.start + batch.raw.height) * len(columns) > MOST_NUMBERS:
                raise _too_long("got_history")
            for name, cells in columns.items():
                cells += map(_cell, batch.raw[name].to_list(), batch.frame[name].to_list())
    columns = {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}
    for name, cells in columns.items():
        if None in cells:
            place = f"row {cells.index(None) + 1:,} of the column {quoted(name)}"
            raise InputError(f"{option('got_history')} has no number in {place}. Fill it in, or leave out that row.")
    return columns, table.has_header


def _cell(written: Any, value: float | None) -> Any:
    """The number as it is written, with its trailing zeros, if that is the usual way. Here inf and nan are numbers."""
    if value is None:
        return written if _OVERFLOW.fullmatch(str(written).strip()) else None
    usual = isinstance(written, str) and re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?", written)
    return written if usual and float(written) == value else value
