"""From a tally of the rows to a plan, and the account of what was left out or altered."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

from gradfit import limits, tables
from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.tables import ColumnType
from gradfit.terms.expressions import Call, Expression, columns_in, name_of
from gradfit.terms.formula import Product
from gradfit.terms.plan import INTERCEPT, MISSING_LEVEL, Factor, Plan, Term, powers
from gradfit.terms.request import Request
from gradfit.terms.roles import reason_to_leave_out
from gradfit.terms.tally import Tally


def judge_columns(request: Request, tally: Tally, read: Iterable[str]) -> dict[str, str]:
    """The reason for each column that the dot should not stand for."""
    reasons = {
        name: reason_to_leave_out(name, tally.eligible - tally.gaps[name], tally.censuses.get(name), request)
        for name in read
        if name not in request.named and tally.eligible
    }
    return {name: reason for name, reason in reasons.items() if reason is not None}


def missing_rule(request: Request, tally: Tally) -> str:
    if request.missing != "auto":
        return request.missing
    return "drop" if 5 * tally.complete >= 4 * tally.eligible else "fill"


def level_counts(tally: Tally, name: str, rule: str) -> Counter[str]:
    """The labels of the rows that are used."""
    if rule == "fill":
        return tally.labels[name] + Counter({MISSING_LEVEL: tally.gaps[name]})
    return tally.labels[name] - tally.incomplete_labels[name]


def sorted_levels(labels: Iterable[str]) -> tuple[str, ...]:
    """Codes that are all numbers go in numeric order. The missing level comes last, so it is never the baseline."""
    distinct = set(labels)
    levels = sorted(distinct - {MISSING_LEVEL})
    if all(level.removeprefix("-").replace(".", "", 1).isdecimal() for level in levels):
        levels.sort(key=float)
    return (*levels, *distinct & {MISSING_LEVEL})


def make_plan(
    request: Request, others: list[str], types: Mapping[str, ColumnType], tally: Tally
) -> tuple[Plan, list[Note]]:
    """The plan in which the dot stands for `others`. The tally must be of its features."""
    rule, levels = missing_rule(request, tally), {}
    notes: list[Note] = []
    for name in tally.labels:
        spellings, merged = tables.merge_spellings(name, level_counts(tally, name, rule), request.label_case)
        levels[name], notes = sorted_levels(spellings.values()), notes + merged
    gapped = [name for name in tally.sums if rule == "fill" and 0 < tally.gaps[name] < tally.eligible]
    fills = {name: tally.sums[name] / (tally.eligible - tally.gaps[name]) for name in gapped}
    products = request.products(others)
    if request.degree > 1:
        check_width(len(products) * request.degree)
        products = [(p,) for (name,) in products for p in powers(str(name), 1 if name in levels else request.degree)]
    used = {*columns_in(request.target), *tally.sums, *tally.labels}
    plan = Plan(
        request.target,
        _coded(products, levels, request.intercept),
        request.intercept,
        {name: replace(kind, tentative=False) for name, kind in types.items() if name in used},
        levels,
        {},
        cast(Any, rule),
        cast(Any, request.label_case),
        request.weights,
        request.na,
        request.unlabelled_width,
    )
    return with_fills(plan, fills), notes


def with_fills(plan: Plan, fills: dict[str, float]) -> Plan:
    """The plan with these values for gaps, and an indicator term for each."""
    terms = [term for term in plan.terms if term[0].kind != "missing"] + [(Factor(name, "missing"),) for name in fills]
    plan = replace(plan, terms=tuple(terms), fills=fills)
    if all(plan.levels.values()):
        check_width(plan.width)
    return plan


def check_width(width: int) -> None:
    if width > limits.TERMS:
        raise InputError(
            f"The model expands to {width:,} terms, and the limit is {limits.TERMS:,}. "
            f"Use fewer interactions, fewer categories or a lower {option('degree')}."
        )


def _coded(products: list[Product], levels: Mapping[str, object], intercept: bool) -> tuple[Term, ...]:
    """R's rule: a category loses its first level in a term if the model also has that term without it."""
    present: set[frozenset[Expression]] = {frozenset(term) for term in products} | (
        {frozenset()} if intercept else set()
    )
    terms = []
    for term in products:
        factors = []
        for factor in term:
            if isinstance(factor, Call) and (labels := [name for name in columns_in(factor) if name in levels]):
                raise InputError(f"{quoted(name_of(factor))} needs numbers, but {quoted(labels[0])} is a category.")
            if factor in levels:
                factors.append(Factor(factor, "category" if frozenset(term) - {factor} in present else "all-levels"))
            else:
                factors.append(Factor(factor))
        if len(factors) == 1 and factors[0].kind == "all-levels":
            present.add(frozenset())  # its levels add up to an intercept
        terms.append(tuple(factors))
    return tuple(terms)


def check_names(plan: Plan) -> None:
    for name, count in Counter([INTERCEPT, *plan.names]).items():
        if count > 1:
            raise InputError(f"Two terms would both be named {quoted(name)}. Rename the column.")


def rows_used(tally: Tally, rule: str) -> int:
    return tally.eligible if rule == "fill" else tally.complete


def account(plan: Plan, tally: Tally, chosen: bool) -> list[Note]:
    """What became of rows and cells. With `chosen`, gradfit chose the rule for missing values."""
    notes = []
    if tally.without_target:
        message = f"Dropped {counted(tally.without_target, 'row')} without {quoted(name_of(plan.target))}, the target."
        notes.append(Note("rows-dropped", message, warn=True))
    if weightless := tally.rows - tally.without_target - tally.eligible:
        notes.append(weightless_rows(weightless))
    gaps = sorted((name for name in plan.features if tally.gaps[name]), key=lambda name: -tally.gaps[name])
    by_column = listed((f"{quoted(name)} ({tally.gaps[name]:,})" for name in gaps), 40)
    if gaps and plan.missing == "fill":
        why = f" Dropping incomplete rows would keep {tally.complete:,} of {tally.eligible:,}." if chosen else ""
        message = (
            f"Filled the gaps in {by_column}. A number gets its column's mean and an indicator term; a missing label "
            f"is the level {MISSING_LEVEL}.{why} {option('missing', 'drop')} drops those rows instead."
        )
        notes.append(Note("missing-filled", message, warn=True))
    elif gaps:
        message = (
            f"Dropped {counted(tally.eligible - tally.complete, 'row')} with gaps in {by_column}. "
            f"{option('missing', 'fill')} keeps them."
        )
        notes.append(Note("rows-dropped", message, warn=True))
    for name in plan.features:
        if plan.type_of(name).kind == "date":
            message = (
                f"{quoted(name)} holds dates, taken as days since 1970-01-01. {option('exclude', name)} leaves it out."
            )
            notes.append(Note("date", message))
        if len(plan.levels.get(name, ())) == 1:
            message = f"{quoted(name)} has only the level {quoted(plan.levels[name][0])}, so it explains nothing."
            notes.append(Note("one-level", message))
    reduced = dict.fromkeys(str(factor.of) for term in plan.terms for factor in term if factor.kind == "category")
    if baselines := [f"{name}[{plan.levels[name][0]}]" for name in reduced if len(plan.levels[name]) > 1]:
        notes.append(Note("baselines", f"Levels are measured against {listed(map(quoted, baselines), 60)}."))
    return notes


def weightless_rows(count: int) -> Note:
    return Note("rows-dropped", f"Left out {counted(count, 'row')} whose weight is zero.")
