"""Columns → the design matrix, by a plan."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Mask, Matrix
from gradfit.errors import InputError
from gradfit.messages import listed, option, quoted
from gradfit.records import replace
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import Expression, columns_in, evaluate, is_call, name_of
from gradfit.terms.levels import category_labels, level_codes
from gradfit.terms.matrix import Category, Coded
from gradfit.terms.plan import AVERAGE_LEVEL, MISSING_LEVEL, UNSEEN, Plan, Term


class Fault(Struct, frozen=True):
    """Rows that the plan cannot encode as they are, because of one column or expression."""

    kind: str  # "missing", "unseen", "averaged" (an unseen level, taken as the average one), "undefined" or "offset"
    rows: Mask
    of: Expression

    def reasons(self, given: Columns) -> list[str] | str:
        if self.kind == "unseen":
            labels = category_labels(given, self.of)[self.rows].cells()
            return [f"unseen level {quoted(label)} in {quoted(str(self.of))}" for label in labels]
        return f"{quoted(name_of(self.of))} is {'missing' if self.kind == 'missing' else 'not a finite number'}"

    def error(self, given: Columns) -> InputError:
        row = int(self.rows.argmax())
        names = filter(given.is_numeric, columns_in(self.of))
        cells = listed(f"column {quoted(name)} is {given[name][row]:g}" for name in names)
        hint = " For a column with zeros, use log1p()." if is_call(self.of, "log") else ""
        if self.kind == "offset":
            hint = f" Every row needs an offset. Leave such rows out with {option('where')}."
        return InputError(
            f"{quoted(name_of(self.of))} is not a finite number in {given.place(self.rows)}, where {cells}.{hint}"
        )


def faulty(faults: list[Fault], rows: int) -> Mask:
    return np.asarray(np.any([np.zeros(rows, dtype=bool), *(fault.rows for fault in faults)], axis=0))


def entries_per_row(plan: Plan, matrix: Matrix | None = None) -> int:
    """About how many a row of the design matrix stores. `matrix` holds the features, if they were given as one."""
    return int(matrix.size // matrix.shape[0]) if plan.plain and matrix is not None and matrix.size else len(plan.terms)


def design_matrix(plan: Plan, given: Columns) -> tuple[Matrix, list[Fault]]:
    """The matrix, and what is wrong with any of its rows. Unless that is "averaged", their entries mean nothing."""
    if plan.plain and not given.gaps:
        as_given = given.matrix is not None and given.features == plan.features
        x: Any = given.matrix if as_given else given.side_by_side(plan.features)
        return x if x.dtype in (np.float64, np.float32) else x.astype(float), []
    faults: list[Fault] = []
    codes = {name: _codes(plan, name, given, faults) for name in plan.levels}
    numbers = _filled(plan, given, faults)
    vectors: dict[int, Any] = {}
    categories = []
    for index in plan.made if numbers is given else range(len(plan.terms)):
        values = _values(plan.terms[index], numbers, given, faults)
        if not any(factor.categorical for factor in plan.terms[index]):
            vectors[plan.starts[index]] = values
        elif (category := _category(plan, index, codes, values)).columns[-1] >= 0:  # a baseline alone has no column
            categories.append(category)
    if vectors:
        vectors = {plan.starts[index]: numbers[name] for name, index in plan.bare.items()} | vectors
        places = sorted(vectors)
        x = np.array([vectors[place] for place in places], dtype=float).T
    else:
        places = [plan.starts[index] for index in plan.bare.values()]
        x = given.side_by_side(list(plan.bare))
    matrix = Coded(x, np.array(places, dtype=np.int64), tuple(categories), plan.width) if categories else x
    return matrix, [fault for fault in faults if fault.rows.any()]


def _filled(plan: Plan, given: Columns, faults: list[Fault]) -> Columns:
    """With the gaps filled in the columns that the numeric factors are made of, where the plan allows."""
    named, labels = dict(given.named), dict(given.labels)
    for name in filter(given.gaps.__contains__, plan.operands):
        if name in plan.fills:
            named[name] = np.where(given.gaps[name], plan.fills[name], given[name])
        elif name in plan.numbers or plan.missing != "fill":
            faults.append(Fault("missing", given.gaps[name], name))
        if name in labels and plan.missing == "fill":
            labels[name] = given.labels_of(name).filled(MISSING_LEVEL)
    return replace(given, named=named, labels=labels) if given.gaps and plan.missing == "fill" else given


def offset_of(plan: Plan, columns: Columns, faults: list[Fault]) -> Floats | None:
    return None if plan.offset is None else np.ascontiguousarray(_checked(plan.offset, columns, faults, "offset"))


def computed(expression: Expression, columns: Columns, faults: list[Fault]) -> Floats:
    return columns[expression] if isinstance(expression, str) else _checked(expression, columns, faults, "undefined")


def _checked(expression: Expression, columns: Columns, faults: list[Fault], kind: str) -> Floats:
    values: Floats = evaluate(expression, columns)
    if not (finite := np.isfinite(values)).all():
        faults.append(Fault(kind, ~finite, expression))
    return values


def _codes(plan: Plan, name: str, given: Columns, faults: list[Fault]) -> Indexes:
    codes, known, of = level_codes(plan, name, given), plan.codes[name], plan.groupings[name]
    if codes.min(initial=0) != UNSEEN:
        return codes
    unseen, averaging = codes == UNSEEN, AVERAGE_LEVEL in known
    if (gaps := category_labels(given, of).gaps) is not None and not (averaging and plan.missing == "fill"):
        faults.append(Fault("missing", unseen & gaps, columns_in(of)[0]))
        unseen = unseen & ~gaps
    faults.append(Fault("averaged" if averaging else "unseen", unseen, of))
    return np.where(codes == UNSEEN, known.get(AVERAGE_LEVEL, 0), codes)


@np.errstate(all="ignore")
def _values(term: Term, numbers: Columns, given: Columns, faults: list[Fault]) -> Floats | None:
    """The product of a term's numeric factors. None if it has none."""
    factors: list[Any] = [
        given.incomplete([str(factor.of)]) * 1.0 if factor.kind == "missing" else computed(factor.of, numbers, faults)
        for factor in term
        if not factor.categorical
    ]
    return reduce(np.multiply, factors) if factors else None


def _category(plan: Plan, index: int, codes: Mapping[str, Indexes], values: Floats | None) -> Category:
    """In an interaction, each combination of levels has a code."""
    factors = [factor for factor in plan.terms[index] if factor.categorical]
    sizes = [len(plan.levels[str(factor.of)]) for factor in factors]
    columns = np.full(sizes, -1)
    kept = columns[tuple(slice(int(factor.kind == "category"), None) for factor in factors)]
    kept[...] = plan.starts[index] + np.arange(kept.size).reshape(kept.shape)
    joint = codes[str(factors[0].of)]
    for factor, size in zip(factors[1:], sizes[1:], strict=True):
        joint = joint * size + codes[str(factor.of)]
    return Category(joint, columns.ravel(), values)
