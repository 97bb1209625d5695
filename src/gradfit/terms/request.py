"""What the user asked to be modelled, in the table's own column names."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from msgspec import Struct

from gradfit.errors import InputError
from gradfit.messages import listed, option, quoted
from gradfit.options import Options, ReadingOptions
from gradfit.options.values import split_at
from gradfit.terms import calendar
from gradfit.terms.conditions import Condition, Views, column_or_arithmetic
from gradfit.terms.expressions import Call, Expression, calls, columns_in, is_call, name_of
from gradfit.terms.formula import Product, arithmetic, expand, wrapped_in
from gradfit.terms.parser import DOT, parse, resolver
from gradfit.terms.plan import OFFSET, Plan

if TYPE_CHECKING:
    from gradfit.tables import Table

Combination = tuple[str, ...]


class Request(Struct, frozen=True):
    target: Expression
    right: Expression  # the right side of a formula, which is a lone dot if nothing was named
    named: frozenset[str]  # columns that are used whatever they look like
    intercept: bool
    missing: str
    label_case: str | None
    weights: str | None
    others: tuple[str, ...] = ()  # what the dot may stand for
    categorical: frozenset[str] = frozenset()  # by an option, and so in every term. C() speaks only for its own.
    unnamed: frozenset[str] = frozenset()
    degree: int = 1
    clusters: tuple[str, ...] = ()
    reading: ReadingOptions = ReadingOptions()
    unlabelled_width: int | None = None
    # A penalty would shrink the other levels toward a baseline, and so the fit would depend on which level that is.
    baselines: bool = True
    trained: Plan | None = None  # if the rows are for scoring this plan, or for extending it
    weights_of: Expression | None = None  # if `weights` is no column, but this expression's text
    where: Condition | None = None
    baseline: dict[str, str] = {}
    absorbed: tuple[Combination, ...] = ()
    by: tuple[str, ...] = ()
    offset: Expression | None = None
    time: Expression | None = None
    panel: str | None = None
    stages: tuple[Expression, ...] = ()  # the parts of `right`: exogenous terms, endogenous ones and instruments
    classes: tuple[str, ...] = ()  # those of a target that was given as labels, beside the table
    determined: tuple[frozenset[str], ...] = ()  # for each set of effects, the features that are constant in its levels

    @classmethod
    def for_plan(cls, plan: Plan, weights: str | None) -> "Request":
        return cls(
            plan.target,
            Call("+", plan.features),
            frozenset(plan.features),
            plan.intercept,
            plan.missing,
            plan.label_case,
            weights,
            trained=plan,
            absorbed=plan.absorbed,
            offset=plan.offset,
        )

    def products(self, others: Sequence[str], categories: Container[str] = ()) -> list[Product]:
        if self.right == DOT:
            return [(Call("C", (name,)) if name in categories else name,) for name in others]
        if self.trained is not None:
            return [(name,) for name in self.trained.features]
        return [term for part in self.stages or [self.right] for term in expand(part, others, categories)[0]]

    def views(self) -> Views:
        """What the uses of the columns take them for. A feature's bare name takes its column as it comes."""
        factors = (factor for term in self.products(()) for factor in term if isinstance(factor, Call))
        where = self.where.tree if self.where else None
        views = Views.of([self.target, self.offset, *factors, self.weights_of or self.weights, where])
        views.numbers.update(columns_in(self.time))
        views.labels.update(self.ids if self.trained is None else ())
        return views

    @property
    def is_arithmetic(self) -> bool:
        """Whether the target and the terms take only numbers, and so need no tally to be planned."""
        if calls(self.right, "C", "spline", *calendar.PARTS):
            return False
        return not Views.of([self.target, self.right, self.offset]).labels

    @property
    def ids(self) -> list[str]:
        """The columns whose labels sort the rows, without being terms."""
        return columns_in(*self.clusters, *self.keys, self.panel)

    @property
    def essentials(self) -> list[str]:
        """The columns in use that are not features."""
        return columns_in(self.target, *self.weighing, *self.ids, self.offset, self.time)

    @property
    def keys(self) -> list[str]:
        return list(chain(*self.absorbed, self.by))

    @property
    def weighing(self) -> list[str]:
        """The columns that the weights come from."""
        return columns_in(self.weights_of or self.weights)


def read_request(
    table: "Table",
    options: Options,
    target: str | None,
    weights: str | None,
    clusters: tuple[str, ...],
    weights_of: Expression | None,
) -> Request:
    """`target` is the name of a column that was given apart from the table, if one was."""
    model, reading = options.model, options.reading
    absorbed = combinations_in(options.panel.absorb, table)
    by = tuple(dict.fromkeys(map(table.resolve, options.panel.by)))
    keys = set(chain(*absorbed, by))
    offset: Expression | None = None if model.offset is None else OFFSET
    if isinstance(model.offset, str):
        offset = column_or_arithmetic(model.offset, table, "offset")
    time, panel = options.evaluation.time, options.evaluation.panel and table.resolve(options.evaluation.panel)
    taken = {*table.index, weights, panel, *clusters, *keys, *columns_in(offset)}
    excluded = {*map(table.resolve, model.exclude), *taken}
    # In 1/sd^2, sd is no feature. In 1/x^2, x may be the only one.
    weighing = set(columns_in(weights_of))
    if len(set(table.columns) - excluded - weighing) < 2 - (target is not None):
        weighing = set()
    excluded |= weighing
    stages: tuple[Expression, ...] = ()
    if model.formula is not None:
        left, right, stages = _sides(model.formula, options.instrumented, table)
        excluded.update(columns_in(*stages[1:]))
    else:
        left = target or _target(table, model.target, taken | weighing)
        right = DOT if model.features is None else Call("+", tuple(map(table.resolve, model.features)))
    wrapped = wrapped_in(right)
    excluded |= wrapped
    others = tuple(name for name in table.columns if name not in excluded and name not in columns_in(left))
    parts = [expand(part, ()) for part in stages or [right]]
    factors = [factor for terms, _ in parts for term in terms for factor in term]
    intercept = parts[0][1]
    wrapped |= {str(factor.arguments[0]) for factor in factors if is_call(factor, "C")}
    baseline = {name if name in wrapped else table.resolve(name): level for name, level in model.baseline}
    if intercept and not model.intercept:
        raise InputError(f"The formula asks for an intercept, and {option('intercept', False)} for none.")
    used = frozenset(columns_in(*factors))
    if len(columns_in(left)) == 1 and used & set(columns_in(left)):
        raise InputError(f"{quoted(columns_in(left)[0])} is the target, so it cannot also be a feature.")
    if both := sorted(keys.intersection(columns_in(left))):
        raise InputError(f"{quoted(both[0])} is in the target, so it cannot also sort the rows into levels.")
    automatic = bool(calls(right, "."))
    if model.exclude and not automatic:
        raise InputError(f"{option('exclude')} does not apply when the features are named. Leave those columns out.")
    return Request(
        left,
        right,
        used,
        bool(absorbed) or (model.intercept and intercept is not False),  # the effects include one
        "drop" if stages and model.missing != "error" else model.missing or ("auto" if automatic else "drop"),
        reading.label_case,
        weights,
        others if automatic else (),
        frozenset([*map(table.resolve, reading.categorical), *baseline.keys() - wrapped]),
        table.unnamed,
        model.degree,
        clusters,
        reading,
        None if table.has_header else len(table.columns),
        baselines=not (options.objective.l1 or options.objective.l2),
        baseline=baseline,
        absorbed=absorbed,
        by=by,
        offset=offset,
        time=time and column_or_arithmetic(time, table, "time"),
        panel=panel,
        stages=stages,
    )


def _sides(formula: str, instrumented: bool, table: "Table") -> tuple[Expression, Expression, tuple[Expression, ...]]:
    """The target, the right side and, with instruments, the three parts of that."""
    own, *first_stage = split_at("|", formula) if instrumented else [formula]
    left, right = parse(own, resolver(table))
    stages = _checked_stages(right, *parse(first_stage[0], resolver(table))) if first_stage else ()
    if not columns_in(target := arithmetic(left)):
        raise InputError("The left side of the formula must name the target column.")
    return target, Call("+", stages) if stages else right, stages


def _checked_stages(*stages: Expression) -> tuple[Expression, ...]:
    parts = [expand(part, ()) for part in stages]
    if any(calls(part, ".") for part in stages[1:]) or any(not terms or one is not None for terms, one in parts[1:]):
        raise InputError(
            "Both sides of the last '~' must name their terms, with no dot, 0 or 1, as in 'y ~ x | d ~ z'."
        )
    for term, count in Counter(frozenset(term) for terms, _ in parts for term in terms).items():
        if count > 1:
            raise InputError(
                f"{quoted(':'.join(sorted(map(name_of, term))))} stands in two parts of the formula. "
                "In 'y ~ x | d ~ z', x is its own instrument, and z is an instrument for d."
            )
    return stages


def _target(table: "Table", named: str | None, taken: set[str | None]) -> str:
    if named is not None:
        return table.resolve(named)
    columns = [name for name in table.columns if name not in taken]
    if len(columns) < 2:
        raise InputError(
            f"The table has only the column {listed(map(quoted, table.columns))}, and a fit needs a feature and a "
            f"target. If its lines hold several fields, name the {option('separator')}."
        )
    if len(columns) == 2 and (y := table.find("y")) in columns:
        return str(y)
    if len(columns) == 2 or not table.has_header:
        return columns[-1]
    raise InputError(
        f"Which column is to be predicted? Name it with {option('target')}. "
        f"The columns are {listed(map(quoted, table.columns), 100)}."
    )


def combinations_in(items: Sequence[str], table: "Table") -> tuple[Combination, ...]:
    """Each item is a column's own name, or is written as in a formula: `worker + firm:year`."""
    found: dict[frozenset[str], Combination] = {}
    for item in items:
        for term in [item] if table.find(item) else split_at("+", item):
            names = [term] if table.find(term) else [_bare(name, item) for name in split_at(":^", term)]
            columns = tuple(dict.fromkeys(map(table.resolve, names)))
            found.setdefault(frozenset(columns), columns)
    return tuple(found.values())


def _bare(name: str, item: str) -> str:
    name = re.sub(r"^C\((.*)\)$", r"\1", name.strip()).strip()
    if not name or (not name.startswith("`") and re.search(r"[*\[(/]", name)):
        raise InputError(
            f"{option('absorb')} takes columns and their combinations, as in 'worker + firm:year'. "
            f"Got {quoted(item.strip())}."
        )
    return name.strip("`")
