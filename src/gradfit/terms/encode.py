"""Columns → the design matrix, by a plan."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from gradfit import tables
from gradfit.arrays import Floats, Indexes, Mask, Matrix
from gradfit.errors import InputError
from gradfit.messages import listed, quoted
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import Call, Expression, columns_in, evaluate, name_of
from gradfit.terms.plan import AVERAGE_LEVEL, MISSING_LEVEL, Plan, Term

_UNKNOWN = -1


@dataclass(frozen=True)
class Fault:
    """Rows that the plan cannot encode as they are, because of one column or expression."""

    kind: str  # "missing", "unseen", "averaged" (an unseen level, taken as the average one) or "undefined"
    rows: Mask
    of: Expression

    def reasons(self, given: Columns) -> list[str] | str:
        if self.kind == "unseen":
            labels = given[str(self.of)].filter(self.rows)
            return [f"unseen level {quoted(label)} in {quoted(self.of)}" for label in labels]
        return f"{quoted(name_of(self.of))} is {'missing' if self.kind == 'missing' else 'not a finite number'}"

    def error(self, given: Columns) -> InputError:
        row = int(self.rows.argmax())
        cells = listed(f"column {quoted(name)} is {given[name][row]:g}" for name in columns_in(self.of))
        hint = (
            " For a column with zeros, use log1p()." if isinstance(self.of, Call) and self.of.function == "log" else ""
        )
        return InputError(
            f"{quoted(name_of(self.of))} is not a finite number in {given.place(self.rows)}, where {cells}.{hint}"
        )


def faulty(faults: list[Fault], rows: int) -> Mask:
    return np.asarray(np.any([np.zeros(rows, dtype=bool), *(fault.rows for fault in faults)], axis=0))


def prefers_sparse(plan: Plan) -> bool:
    return plan.width > max(64, 4 * len(plan.terms))


def design_matrix(plan: Plan, given: Columns, sparse: bool) -> tuple[Matrix, list[Fault]]:
    """The matrix, and what is wrong with any of its rows. Unless that is "averaged", their entries mean nothing."""
    if (x := given.matrix) is not None and plan.plain:
        return x if x.dtype in (np.float64, np.float32) else x.astype(float), []
    faults: list[Fault] = []
    columns: dict[str, Any] = {}
    for name in plan.features:
        column, gaps = given[name], given.gaps.get(name)
        if name in plan.levels:
            columns[name] = _codes(plan, name, column, gaps, faults)
        elif gaps is not None and name in plan.fills:
            columns[name] = np.where(gaps, plan.fills[name], column)
        else:
            columns[name] = column
            faults += [] if gaps is None else [Fault("missing", gaps, name)]
    entries = (_entries(plan, term, columns, given, faults) for term in plan.terms)
    matrix = (_sparse if sparse else _dense)(plan, entries, len(given))
    return matrix, [fault for fault in faults if fault.rows.any()]


def computed(expression: Expression, columns: Columns | Mapping[str, Any], faults: list[Fault]) -> Floats:
    if isinstance(expression, str):
        return cast(Floats, columns[expression])
    values: Floats = evaluate(expression, {name: columns[name] for name in columns_in(expression)})
    if not (finite := np.isfinite(values)).all():
        faults.append(Fault("undefined", ~finite, expression))
    return values


def level_codes(plan: Plan, name: str, labels: Any) -> Indexes:
    import polars as pl

    known, labels = plan.codes[name], labels.fill_null(MISSING_LEVEL)

    def code(label: str) -> int:
        if label not in known and tables.ignores_case(label, plan.label_case):
            label = plan.caseless.get(name, {}).get(label.casefold(), label)
        return known.get(label, _UNKNOWN)

    distinct = labels.unique()
    return np.asarray(
        labels.replace_strict(distinct, list(map(code, distinct)), return_dtype=pl.Int64).to_numpy(), np.int64
    )


def _codes(plan: Plan, name: str, labels: Any, gaps: Mask | None, faults: list[Fault]) -> Indexes:
    codes, known = level_codes(plan, name, labels), plan.codes[name]
    unseen, averaging = codes == _UNKNOWN, AVERAGE_LEVEL in known
    if gaps is not None and not (averaging and plan.missing == "fill"):
        faults.append(Fault("missing", unseen & gaps, name))
        unseen = unseen & ~gaps
    faults.append(Fault("averaged" if averaging else "unseen", unseen, name))
    return np.where(unseen, known[AVERAGE_LEVEL], codes) if averaging else codes


_Entries = tuple[Floats | float, Indexes | None]


@np.errstate(all="ignore")
def _entries(plan: Plan, term: Term, columns: Mapping[str, Any], given: Columns, faults: list[Fault]) -> _Entries:
    """Each row has one entry in a term: its value, and which of the term's columns it is in (below 0 for none)."""
    value: Any = 1.0
    place = None
    for factor in term:
        if factor.categorical:
            code = columns[str(factor.of)] - (factor.kind == "category")
            if place is not None:
                code = np.where((place < 0) | (code < 0), -1, place * len(plan.levels_of(factor)) + code)
            place = code
        elif factor.kind == "missing":
            value = value * given.incomplete([str(factor.of)])
        else:
            values = computed(factor.of, columns, faults)
            value = values if len(term) == 1 else value * values
    return value, place


def _dense(plan: Plan, entries: Iterator[_Entries], rows: int) -> Floats:
    matrix, first = (np.zeros if plan.levels else np.empty)((rows, plan.width), order="F"), 0
    for term, (value, place) in zip(plan.terms, entries, strict=True):
        if place is None:
            matrix[:, first] = value
        else:
            present = np.flatnonzero(place >= 0)
            matrix[present, first + place[present]] = np.broadcast_to(value, rows)[present]
        first += plan.width_of(term)
    return matrix


def _sparse(plan: Plan, entries: Iterator[_Entries], rows: int) -> Matrix:
    from scipy.sparse import csr_array

    values, places, first = np.empty((rows, len(plan.terms))), np.empty((rows, len(plan.terms)), dtype=np.int32), 0
    for index, (term, (value, place)) in enumerate(zip(plan.terms, entries, strict=True)):
        values[:, index], places[:, index] = value, first if place is None else np.where(place < 0, -1, first + place)
        first += plan.width_of(term)
    present = places >= 0
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))]).astype(np.int32)
    return csr_array((values[present], places[present], starts), shape=(rows, plan.width))
