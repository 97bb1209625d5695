"""Columns → the design matrix, by a plan."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np
from msgspec import Struct

from gradfit import tables
from gradfit.arrays import Floats, Indexes, Mask, Matrix
from gradfit.errors import InputError
from gradfit.messages import listed, quoted
from gradfit.records import replace
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import Call, Expression, columns_in, evaluate, name_of
from gradfit.terms.plan import AVERAGE_LEVEL, MISSING_LEVEL, Plan, Term

_UNKNOWN = -1


class Fault(Struct, frozen=True):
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


def entries_per_row(plan: Plan, matrix: Matrix | None = None) -> int:
    """About how many a row of the design matrix stores. `matrix` holds the features, if they were given as one."""
    if matrix is not None and plan.plain and not isinstance(matrix, np.ndarray):
        return int(matrix.nnz // matrix.shape[0])
    return len(plan.terms) if prefers_sparse(plan) else plan.width


def design_matrix(plan: Plan, given: Columns, sparse: bool) -> tuple[Matrix, list[Fault]]:
    """The matrix, and what is wrong with any of its rows. Unless that is "averaged", their entries mean nothing."""
    if plan.plain and not given.gaps:
        as_given = given.matrix is not None and given.features == plan.features
        x: Any = given.matrix if as_given else given.side_by_side(plan.features)
        return x if x.dtype in (np.float64, np.float32) else x.astype(float), []
    faults: list[Fault] = []
    codes: dict[str, Indexes] = {}
    filled: dict[str, Floats] = {}
    for name in plan.features:
        gaps = given.gaps.get(name)
        if name in plan.levels:
            codes[name] = _codes(plan, name, given[name], gaps, faults)
        elif gaps is not None and name in plan.fills:
            filled[name] = np.where(gaps, plan.fills[name], given[name])
        elif gaps is not None:
            faults.append(Fault("missing", gaps, name))
    bare = given.side_by_side(list(plan.bare))
    if gapped := [(place, name) for place, name in enumerate(plan.bare) if name in filled]:
        bare = bare.copy("F")
        for place, name in gapped:
            bare[:, place] = filled[name]
    numbers = replace(given, named={**given.named, **filled})
    entries = (_entries(plan, plan.terms[index], numbers, codes, given, faults) for index in plan.made)
    matrix = (_sparse if sparse else _dense)(plan, bare, entries)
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

    known, labels = plan.codes[name], labels.fill_null(MISSING_LEVEL) if labels.has_nulls() else labels

    def code(label: str) -> int:
        if label not in known and tables.ignores_case(label, plan.label_case):
            label = plan.caseless.get(name, {}).get(label.casefold(), label)
        return known.get(label, _UNKNOWN)

    if len(known) < len(labels):
        exact = labels.cast(pl.Enum(plan.levels[name]), strict=False)
        if not exact.has_nulls():
            return cast(Indexes, exact.to_physical().to_numpy().astype(np.int64))
    distinct = labels.unique()
    places = labels.cast(pl.Enum(distinct)).to_physical().to_numpy()
    return cast(Indexes, np.array(list(map(code, distinct.to_list())), np.int64).take(places))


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
def _entries(
    plan: Plan, term: Term, numbers: Columns, codes: Mapping[str, Indexes], given: Columns, faults: list[Fault]
) -> _Entries:
    """Each row has one entry in a term: its value, and which of the term's columns it is in (below 0 for none)."""
    value: Any = 1.0
    place = None
    for factor in term:
        if factor.categorical:
            code = codes[str(factor.of)] - (factor.kind == "category")
            if place is not None:
                code = np.where((place < 0) | (code < 0), -1, place * len(plan.levels_of(factor)) + code)
            place = code
        elif factor.kind == "missing":
            value = value * given.incomplete([str(factor.of)])
        else:
            values = computed(factor.of, numbers, faults)
            value = values if len(term) == 1 else value * values
    return value, place


def _dense(plan: Plan, bare: Floats, entries: Iterator[_Entries]) -> Floats:
    matrix = (np.zeros if plan.levels else np.empty)((len(bare), plan.width), order="F")
    matrix.T[[plan.starts[index] for index in plan.bare.values()]] = bare.T
    for index, (value, place) in zip(plan.made, entries, strict=True):
        first = plan.starts[index]
        if place is None:
            matrix[:, first] = value
        else:
            present = np.flatnonzero(place >= 0)
            matrix[present, first + place[present]] = value[present] if isinstance(value, np.ndarray) else value
    return matrix


def _sparse(plan: Plan, bare: Floats, entries: Iterator[_Entries]) -> Matrix:
    from scipy.sparse import csr_array

    rows, own = len(bare), list(plan.bare.values())
    values, places = np.empty((rows, len(plan.terms))), np.empty((rows, len(plan.terms)), dtype=np.int32)
    values[:, own], places[:, own] = bare, [plan.starts[index] for index in own]
    for index, (value, place) in zip(plan.made, entries, strict=True):
        first = plan.starts[index]
        values[:, index], places[:, index] = value, first if place is None else np.where(place < 0, -1, first + place)
    present = places >= 0
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))]).astype(np.int32)
    return csr_array((values[present], places[present], starts), shape=(rows, plan.width))
