"""From a tally of the rows to a plan, and the account of what was left out or altered."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

from gradfit import limits
from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted, suggestion
from gradfit.records import replace
from gradfit.tables import ColumnType
from gradfit.terms.conditions import Types, Views, typed
from gradfit.terms.expressions import Expression, columns_in, is_call, name_of
from gradfit.terms.formula import Product, expand
from gradfit.terms.levels import level_named, levels_of
from gradfit.terms.plan import INTERCEPT, MISSING_LEVEL, Factor, Plan, Term, powers
from gradfit.terms.request import Request
from gradfit.terms.tally import Tally


def filled_gaps(tally: Tally, name: str, plan: Plan) -> int:
    return tally.gaps[name] - tally.featureless * plan.needs_a_feature if plan.missing == "fill" else 0


def rows_by_level(plan: Plan, tally: Tally) -> dict[str, tuple[int, ...]]:
    counts = {name: [0] * len(levels) for name, levels in plan.levels.items()}
    for name in plan.levels:
        for label, rows in tally.labels[name].items():
            counts[name][plan.code_of(name, label)] += rows
    return {name: tuple(rows) for name, rows in counts.items()}


def check_baselines(request: Request, plan: Plan) -> None:
    for name, label in request.baseline.items():
        if name not in plan.levels:
            raise InputError(f"{option('baseline')} names {quoted(name)}, which is not one of the model's features.")
        if level_named(label, levels := plan.levels[name]) is None:
            raise InputError(
                f"{quoted(name)} has no level {quoted(label)} among the rows in use.{suggestion(label, levels)} "
                f"Its levels are {listed(map(quoted, levels))}."
            )
        if name not in plan.reduced:
            raise InputError(
                f"{option('baseline')} does not apply: each level of {quoted(name)} has a term of its own, as it does "
                "under a penalty, without an intercept, or in an interaction whose other part is not a term too."
            )


def outline(request: Request, others: Sequence[str], types: Types, rule: str) -> Plan:
    """The plan in which the dot stands for `others`, but for what only the rows can tell: its levels and fills."""
    categories = {name for name, column in types.items() if column.is_category}
    products = request.products(others, categories)
    counts = tuple(len(expand(part, others, categories)[0]) for part in request.stages[:2])
    if request.degree > 1:
        check_width(len(products) * request.degree)
        products = [(p,) for (f,) in products for p in (powers(f, request.degree) if isinstance(f, str) else [f])]
    terms = _coded(products, request, types)
    if counts:  # the model's own categories are coded as if there were no instruments
        terms = _coded(products[: sum(counts)], request, types) + terms[sum(counts) :]
    target, reading = typed(request.target, {} if request.classes else types), request.reading
    offset = None if request.offset is None else typed(request.offset, types)
    return Plan(
        target,
        terms,
        request.intercept,
        _types_in_use([target, offset, *(f.in_formula for term in terms for f in term)], request, types)
        if types
        else {},
        {},
        {},
        cast(Any, "drop" if rule == "auto" else rule),
        cast(Any, request.label_case),
        request.weights,
        reading.na,
        request.unlabelled_width,
        reading.not_na,
        "keep" if reading.totals == "keep" else None,
        needs_a_feature=rule == "fill" and request.missing == "auto",
        baselines=request.baseline,
        absorbed=request.absorbed,
        by=request.by,
        offset=offset,
        classes=request.classes,
        stage_terms=counts,
        where=reading.where,
    )


def completed(plan: Plan, tally: Tally) -> tuple[Plan, list[Note]]:
    """An outline, with the levels and the fills that a tally under it calls for."""
    levels, types = {}, dict(plan.types)
    notes: list[Note] = []
    for name, counts in tally.labels.items():
        levels[name], merged = levels_of(name, counts, plan)
        notes += merged
        if plan.type_of(name).levels:  # a declared level that no row has is none of the model's business
            types[name] = replace(types[name], levels=levels[name])
    gapped = [name for name in plan.numbers if filled_gaps(tally, name, plan) and tally.gaps[name] < tally.eligible]
    means = {name: tally.sums[name] / (tally.eligible - tally.gaps[name]) for name in gapped}
    fills = {name: fill_for(name, mean, tally, plan) for name, mean in means.items()}
    return with_fills(replace(plan, levels=levels, types=types), fills), notes


def _types_in_use(uses: list[Expression | None], request: Request, types: Types) -> dict[str, ColumnType]:
    """With the views that the model itself takes, and none that only `where` did."""
    views, found = Views.of(uses), {}
    for name, column in types.items():
        if name in views.numbers and column.kind != "label":
            labelled = name in views.labels or name in request.keys
            found[name] = replace(column, tentative=False, labelled=labelled, category=False)
        elif name in views.labels:
            found[name] = ColumnType("label", levels=column.levels, boolean=column.boolean)
    return found


def fill_for(name: str, mean: float, tally: Tally, plan: Plan) -> float:
    """The mean or, in a column of one value, that very value. The sum's rounding would otherwise be fitted."""
    extent = tally.extents.get(name)
    value = extent.low if extent and extent.low == extent.high else plan.fills.get(name, mean)
    return value if math.isclose(mean, value, rel_tol=1e-13) else mean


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


def _coded(products: list[Product], request: Request, types: Types) -> tuple[Term, ...]:
    """R's rule: a category loses its first level in a term if the model also has that term without it."""
    present: set[frozenset[Expression]] = set(map(frozenset, products))
    if request.intercept:
        present.add(frozenset())

    def coded(factor: Expression, term: Product) -> Factor:
        if not is_call(factor, "C"):
            return Factor(typed(factor, types))
        rest, of = frozenset(term) - {factor}, factor.arguments[0]
        names = set(columns_in(*rest))
        absorbed = str(of) in request.baseline and any(names <= own for own in request.determined)
        of = of if isinstance(of, str) else typed(of, types)
        return Factor(of, "category" if request.baselines and (rest in present or absorbed) else "all-levels")

    terms = []
    for term in products:
        terms.append(tuple(coded(factor, term) for factor in term))
        if len(term) == 1 and terms[-1][0].kind == "all-levels":
            present.add(frozenset())  # its levels add up to an intercept
    return tuple(terms)


def check_names(plan: Plan) -> None:
    for name, count in Counter([INTERCEPT, *(plan.features if plan.plain else plan.names)]).items():
        if count > 1:
            raise InputError(f"Two terms would both be named {quoted(name)}. Rename the column.")


def account(plan: Plan, tally: Tally, request: Request) -> list[Note]:
    """What became of rows and cells."""
    notes = []
    if tally.without_target:
        message = f"Dropped {counted(tally.without_target, 'row')} without {quoted(name_of(plan.target))}, the target."
        notes.append(Note("rows-dropped", message, warn=True))
    if weightless := tally.rows - tally.without_target - tally.eligible:
        notes.append(weightless_rows(weightless))
    gaps = sorted((name for name in plan.features if tally.gaps[name]), key=lambda name: -tally.gaps[name])
    if plan.needs_a_feature and tally.featureless:
        notes.append(Note("rows-dropped", f"Dropped {counted(tally.featureless, 'row')} with no feature.", warn=True))
    if filled := [name for name in gaps if filled_gaps(tally, name, plan)]:
        by_column = listed((f"{quoted(name)} ({filled_gaps(tally, name, plan):,})" for name in filled), 40)
        why = (
            f" Dropping incomplete rows would keep {tally.complete:,} of {tally.eligible:,}."
            if plan.needs_a_feature
            else ""
        )
        message = (
            f"Filled the gaps in {by_column}. A number gets its column's mean and an indicator term; a missing label "
            f"is the level {MISSING_LEVEL}.{why} {option('missing', 'drop')} drops those rows instead."
        )
        notes.append(Note("missing-filled", message, warn=True))
    elif gaps and plan.missing != "fill":
        by_column = listed((f"{quoted(name)} ({tally.gaps[name]:,})" for name in gaps), 40)
        message = (
            f"Dropped {counted(tally.eligible - tally.complete, 'row')} with gaps in {by_column}. "
            f"{option('missing', 'fill')} keeps them."
        )
        notes.append(Note("rows-dropped", message, warn=True))
    for name in plan.bare:
        if plan.type_of(name).kind == "date":
            hint = "" if name in request.named else f" {option('exclude', name)} leaves it out."
            notes.append(Note("date", f"{quoted(name)} holds dates, taken as days since 1970-01-01.{hint}"))
    for name, levels in plan.levels.items():
        if len(levels) == 1:
            message = f"{quoted(name)} has only the level {quoted(levels[0])}, so it explains nothing."
            notes.append(Note("one-level", message))
    if baselines := [f"{name}[{plan.levels[name][0]}]" for name in plan.reduced if len(plan.levels[name]) > 1]:
        notes.append(Note("baselines", f"Levels are measured against {listed(map(quoted, baselines), 60)}."))
    return notes


def weightless_rows(count: int) -> Note:
    return Note("rows-dropped", f"Left out {counted(count, 'row')} whose weight is zero.")
