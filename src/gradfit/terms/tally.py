"""Counts of what the rows hold, from which a plan is made, and against which it is checked. Tallies merge."""

from collections import Counter
from typing import Any

import numpy as np
from msgspec import Struct, structs

from gradfit import limits
from gradfit.arrays import Mask
from gradfit.errors import InputError
from gradfit.messages import Note, option, quoted
from gradfit.records import replace
from gradfit.tables import Labels
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import columns_in, evaluate
from gradfit.terms.extents import Extent, extents_of
from gradfit.terms.levels import category_labels, words_among
from gradfit.terms.plan import MISSING_LEVEL, Plan
from gradfit.terms.request import Request
from gradfit.terms.roles import Census


class Tally(Struct, frozen=True):
    """A row is eligible if it has a target and a weight above zero. All but the first three counts are of those."""

    rows: int
    without_target: int
    eligible: int
    complete: int  # rows that lack no feature
    featureless: int
    gaps: Counter[str]
    sums: dict[str, float]
    censuses: dict[str, Census]
    clusters: dict[str, Counter[str]]  # those of their labels that may be spellings of one another
    used: int  # the rows that the rule for gaps keeps. The next two are of those.
    labels: dict[str, Counter[str]]
    extents: dict[str, Extent]
    notes: tuple[Note, ...]
    passed_over: int  # rows that `where` left out, which are in no other count

    def merge(self, other: "Tally") -> "Tally":
        merged = Tally(*map(added, structs.astuple(self), structs.astuple(other)))
        for name, counts in merged.labels.items():
            _check_levels(name, len(counts))
        return merged


def added(first: Any, second: Any) -> Any:
    """Two counts of the same thing, or two mappings of such counts, as one."""
    if type(first) is dict:
        return first | second | {name: added(first[name], second[name]) for name in first.keys() & second}
    if isinstance(first, tuple):
        return tuple(dict.fromkeys(first + second))
    return first.merge(second) if isinstance(first, Struct) else first + second  # type: ignore[attr-defined]


def _check_levels(name: str, count: int) -> None:
    if count > limits.LEVELS:
        raise InputError(f"Column {quoted(name)} has more levels than the limit, {limits.LEVELS:,}. Leave it out.")


def eligible_rows(columns: Columns, target: list[str], weights: str | None) -> Mask:
    eligible = ~columns.incomplete(target)
    if weights is None:
        return eligible
    values = columns[weights]
    if (bad := eligible & ~((values >= 0) & (values < np.inf))).any():
        value = values[bad.argmax()]
        fault = "missing" if np.isnan(value) else f"negative ({value:g})" if value < 0 else "infinite"
        raise InputError(
            f"The weight in {columns.place(bad)}, column {quoted(weights)}, is {fault}. "
            f"{option('weights')} must be zero or more in every row."
        )
    return np.asarray(eligible & (values > 0))


def _kept(columns: Columns, plan: Plan) -> Mask:
    """By the plan's rule for gaps in the features."""
    if plan.missing != "fill":
        return ~columns.incomplete(plan.features)
    return ~columns.blank(plan.features if plan.needs_a_feature else ())


def usable(columns: Columns, plan: Plan, weights: str | None) -> Columns:
    """Without the rows that lack a target, a weight above zero, or the features that the plan needs."""
    if not columns.gaps and weights is None:
        return columns
    return columns.where(eligible_rows(columns, columns_in(plan.target), weights) & _kept(columns, plan))


def tally(whole: Columns, request: Request, plan: Plan, doubtful: list[str]) -> Tally:
    """The plan need not have its levels yet. Each `doubtful` column gets a census."""
    target, features = columns_in(plan.target), plan.features
    columns = whole.where(eligible_rows(whole, target, request.weights))
    incomplete = columns.incomplete(features)
    if request.missing == "error" and incomplete.any():
        name = next(name for name in features if name in columns.gaps and columns.gaps[name][incomplete.argmax()])
        raise InputError(
            f"Column {quoted(name)} is missing in {columns.place(incomplete)}. "
            f"Use {option('missing', 'drop')} to leave such rows out, or {option('missing', 'fill')} to keep them."
        )
    used = columns.where(_kept(columns, plan))
    clusters = {name: columns.stored_labels(name) for name in request.clusters if name not in plan.groupings}
    with np.errstate(over="ignore"):
        sums = dict(zip(plan.numbers, columns.side_by_side(plan.numbers).sum(axis=0).tolist(), strict=True))
        sums |= {name: float(np.nansum(columns[name])) for name in columns.gaps if name in sums}
    return Tally(
        len(whole),
        int(whole.incomplete(target).sum()),
        len(columns),
        len(columns) - int(incomplete.sum()),
        int(columns.blank(features).sum()),
        Counter({name: int(gaps.sum()) for name, gaps in columns.gaps.items()}),
        sums,
        {name: Census.of(columns, name) for name in doubtful},
        {name: words_among(own) if isinstance(own, Labels) else Counter() for name, own in clusters.items()},
        len(used),
        {name: _counter(name, category_labels(used, of)) for name, of in plan.groupings.items()},
        extents_of(_with_tests(used, plan), list(plan.measured), request.weights),
        whole.notes,
        whole.passed_over,
    )


def _with_tests(columns: Columns, plan: Plan) -> Columns:
    tests = {name: evaluate(of, columns) for name, of in plan.measured.items() if not isinstance(of, str)}
    return replace(columns, named={**columns.named, **tests}, gapped=[*columns.gapped, *tests]) if tests else columns


def _counter(name: str, labels: Labels) -> Counter[str]:
    _check_levels(name, int(np.count_nonzero(labels.counts)))
    return (labels if labels.gaps is None else labels.filled(MISSING_LEVEL)).counter()
