"""What a student hands in: parameters or costs, as numbers, a printed log or a sheet; or a sheet for a whole class."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from charset_normalizer import from_path
from msgspec import Struct

from gradfit import tables
from gradfit.arrays import Indexes
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option, quoted, suggestion
from gradfit.options import ReadingOptions
from gradfit.teaching.check import columns as meanings
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.digits import MOST_NUMBERS, Digits, read_digits

Columns = dict[str, list[Any]]
_MOST_NUMBERS_OF_A_CLASS = 10 * MOST_NUMBERS
_MOST_PRINTED_BYTES = 40 * MOST_NUMBERS
_NUMBER = r"[-+−]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan\b|inf(?:inity)?\b)"
_ONE_NUMBER = re.compile(_NUMBER, re.IGNORECASE)
_LABELLED = re.compile(rf"(?<![\w/.])([^\W\d][\w/]*)[ \t:=]+(\[[^]a-z]*(?:[enaif][^]a-z]*)*]|{_NUMBER})", re.IGNORECASE)
_REPR = re.compile(r"(?:np\.float\d+|array|tensor)\(([^()=]*)(?:, \w+=[^()]*)?\)")
_AFTER_THE_STEP = re.compile(r"((?:step|iter|iteration|epoch) *\d+) *:(?= *[-\d\[])", re.IGNORECASE)
_BRACKETED = re.compile(r"(?:^(\d+)[ \t:]*)?[\[(]([^][()]+)[])]", re.MULTILINE)  # after the step, if that is printed
_PRINTED = re.compile(r"[\s\d:]*[\[(][][()\d\s:,.+enaif-]*")  # the letters are those of 1e-5, nan and inf


class Submission(Struct, frozen=True):
    digits: Digits
    labels: Indexes | None  # the step of each row, as the student counts; None for the final parameters alone
    remarks: list[str] = []


def _too_long(name: str, most: int = MOST_NUMBERS) -> InputError:
    return InputError(f"{option(name)} has more than {most:,} numbers. Its first steps are enough.")


def _wrong_count(task: Assignment, name: str, found: str) -> InputError:
    if name == "got_costs":
        return InputError(f"{option(name)} has {found}. Give one cost for each step, or name their column 'cost'.")
    needed = f"{counted(task.size, 'parameter')} ({listed(task.names, 4)})"
    return InputError(f"{option(name)} has {found}, and the model has {needed}. Give one number for each.")


def read_submission(task: Assignment, name: str, given: Any) -> Submission:
    """`name` is the option that gave it. Text is a file's name in `got_history`, and may be one in `got_costs`."""
    if isinstance(given, str) and (name == "got" or "\n" in given or all(map(_ONE_NUMBER.fullmatch, _split(given)))):
        columns = _logged(given, task.size, name)
        given = list(map(_split, given.strip().splitlines())) if "\n" in given.strip() else _split(given)
    elif isinstance(given, str | Path):
        columns = _logged(_text_of(Path(given)), task.size, name) or _cells(given, name)
    else:
        columns = _labelled(given if isinstance(given, list | tuple) else [given], task.size)
        if not columns and not isinstance(given, list | tuple) and np.ndim(given) != 1 and tables.is_table(given):
            columns = _cells(given, name)
    return from_columns(task, name, columns) if columns else _from_numbers(task, name, given)


def read_class(name: str, given: Any, student: str) -> dict[str, Columns]:
    """Each student's rows, in the order in which the students first appear."""
    if not isinstance(given, str | Path) and not tables.is_table(given):
        raise InputError(f"With {option('student')}, {option(name)} is a file or a table, with a column of names.")
    columns = _cells(given, name, student)
    rows = defaultdict(list)
    for row, who in enumerate(columns.pop(student)):
        if who is None:
            raise InputError(f"{option(name)} names no student in row {row + 1:,} of the column {quoted(student)}.")
        rows[str(who)].append(row)
    if len(rows) > 1:  # a column that counts on from one student to the next is the table's index
        columns = {
            label: cells
            for label, cells in columns.items()
            if label != next(iter(columns)) or meanings.STEP_WORD.fullmatch(label) or not _is_index(cells)
        }
    return {who: {label: [cells[row] for row in own] for label, cells in columns.items()} for who, own in rows.items()}


def _is_index(cells: list[Any]) -> bool:
    counts = _counts(cells)
    return counts is not None and counts[0] <= 1 and counts[-1] - counts[0] == len(cells) - 1


def _split(numbers: str) -> list[str]:
    return re.findall(r"[^][(),;\s]+", numbers)


def _text_of(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > _MOST_PRINTED_BYTES:
        return ""
    return str(from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best() or "")


def _spread(labelled: Mapping[Any, list[Any]]) -> dict[str, Any]:
    """One number for each label: a vector w becomes w1, w2, and so on."""
    return {
        f"{label}{place if len(cells) > 1 else ''}": cell
        for label, cells in labelled.items()
        for place, cell in enumerate(cells, 1)
    }


def _logged(text: str, size: int, name: str) -> Columns:
    """Lines such as `epoch 1: w = 0.65, b = 0.058`, if most lines with a digit have the same labels.

    A vector is first put on one line, even if it was printed as a column, and bare numbers are given a label.
    """
    vector = rf"\[(?:[^][]*|(?:[\s,]*\[ *{_NUMBER} *]){{{size}}})]"
    text = re.sub(vector, lambda found: f"[{' '.join(_split(found[0]))}]", _REPR.sub(r"\1", text))
    text = _AFTER_THE_STEP.sub(r"\1 value", text)
    if _PRINTED.fullmatch(text) and name != "got_costs":
        text = _BRACKETED.sub(r"step \1 theta=[\2]\n", text)
    lines = [line for line in text.splitlines() if re.search(r"\d", line)]
    rows = [
        _spread({label: _split(numbers.split("/")[0]) for label, numbers in labelled})
        for line in lines
        if len(labelled := _LABELLED.findall(line)) > 1 or re.search("[:=]", line)
    ]
    for labels, count in Counter(map(tuple, rows)).most_common(1):
        if 2 * count > len(lines):
            return {label: [row[label] for row in rows if tuple(row) == labels] for label in labels}
    return {}


def _labelled(given: Sequence[Any], size: int) -> Columns:
    """Dicts or series of parameters. A dict of equally long lists is a table."""
    rows = [_by_label(row, size) for row in given]
    return {label: [row.get(label) for row in rows] for label in rows[0]} if rows and all(rows) else {}


def _by_label(row: Any, size: int) -> dict[str, Any]:
    if not hasattr(row, "keys") or not all(isinstance(label, str) for label in row.keys()):  # noqa: SIM118
        return {}
    cells = {label: _flat(row[label]) for label in row.keys()}  # noqa: SIM118
    lengths = list(map(len, cells.values()))
    return _spread(cells) if 1 in lengths or lengths == [size] else {}


def _flat(item: Any) -> list[Any]:
    if isinstance(item, list | tuple):
        return [cell for part in item for cell in _flat(part)]
    return list(np.asarray(item).flat) if hasattr(item, "__array__") else [item]


def _from_numbers(task: Assignment, name: str, got: Any) -> Submission:
    """A list or an array. Parameters may be a column, or a pair of the intercept and the slopes."""
    if hasattr(got, "__array__") or not hasattr(got, "__iter__"):
        got = np.atleast_1d(np.asarray(got))
    size = 1 if name == "got_costs" else task.size
    if len(items := list(got)) > MOST_NUMBERS // size:
        raise _too_long(name)
    rows = [_flat(item) for item in items]
    if sum(map(len, rows)) == size and (len(rows) > 1 or task.steps is not None):
        return Submission(read_digits([_flat(rows)], name), None)
    if not rows or any(len(row) != size for row in rows):
        lengths = sorted({len(row) for row in rows})
        found = counted(len(rows), "number") if lengths in ([], [1]) else f"rows of {listed(map(str, lengths))} numbers"
        raise _wrong_count(task, name, found)
    return Submission(read_digits(rows, name), np.arange(len(rows)))


def from_columns(task: Assignment, name: str, columns: Columns) -> Submission:
    """A column for each parameter, or for the cost; and, if the student likes, one for the step and any others."""
    size = 1 if name == "got_costs" else task.size
    names = [label for label, cells in columns.items() if any(cell is not None for cell in cells)]
    labels = None
    for place, label in enumerate(list(names)):
        # A parameter's column, too, may be named t, or hold whole numbers.
        by_name = meanings.STEP_WORD.fullmatch(label) and label not in task.terms
        hinted = meanings.STEP_LETTER.fullmatch(label) or (place == 0 and not meanings.INTERCEPT_NAME.fullmatch(label))
        likely = by_name or (hinted and len(names) > size and len(columns[label]) > 1)
        if likely and (counts := _counts(columns[label])) is not None:
            labels = counts
            names.remove(label)
    if name == "got_costs":
        used = list(filter(meanings.COST_NAME.fullmatch, names))[:1] or names
        remarks = []
    else:
        used = meanings.parameter_columns(task, names)
        remarks = meanings.not_compared([label for label in names if label not in used])
    if len(used) != size:
        found = f"the column{'s' * (len(used) > 1)} {listed(map(quoted, used))}"
        raise _wrong_count(task, name, found if used else "no column of numbers")
    for label in used:
        if None in columns[label]:
            gap = f"row {columns[label].index(None) + 1:,} of the column {quoted(label)}"
            raise InputError(f"{option(name)} has no number in {gap}. Fill it in, or leave out that row.")
    rows = list(zip(*(columns[label] for label in used), strict=True))
    if labels is None and (len(rows) > 1 or task.steps is None):
        labels = np.arange(len(rows))
    return Submission(read_digits(rows, name), labels, remarks)


def _counts(cells: list[Any]) -> Indexes | None:
    """The cells as numbers of steps, if they are whole and rising."""
    try:
        values = np.array(cells, float)
    except (ValueError, TypeError, OverflowError):
        return None
    whole = (values == values.round()).all() and values[0] >= 0 and values[-1] < 2**53
    return values.astype(np.int64) if whole and (np.diff(values) > 0).all() else None


def _cells(table_or_file: Any, name: str, student: str | None = None) -> Columns:
    """The numbers of each column, with None for any other cell; and the names in the column `student`."""
    most = MOST_NUMBERS if student is None else _MOST_NUMBERS_OF_A_CLASS
    with tables.open_table(table_or_file, ReadingOptions()) as table:
        columns: Columns = {label: [] for label in table.columns}
        if student is not None and student not in columns:
            raise InputError(f"{option(name)} has no column {quoted(student)}.{suggestion(student, columns)}")
        for batch in table.batches({label: tables.ColumnType("number") for label in columns}, keep_raw=True):
            assert batch.raw is not None
            if (batch.start + batch.raw.height) * len(columns) > most:
                raise _too_long(name, most)
            for label, cells in columns.items():
                written = batch.raw[label].to_list()
                cells += written if label == student else map(_cell, written, batch.frame[label].to_list())
    return columns


def _cell(written: Any, value: float | None) -> Any:
    """The number as it is written, with its trailing zeros, if that is the usual way. Here inf and nan are numbers."""
    if value is None:
        return written if _ONE_NUMBER.fullmatch(str(written).strip()) else None
    usual = isinstance(written, str) and _ONE_NUMBER.fullmatch(written)
    return written if usual and float(written.replace("−", "-")) == value else value
