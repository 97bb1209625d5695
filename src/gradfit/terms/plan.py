"""The plan: everything that turns a table's columns into the model's terms. It is saved with the model."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import accumulate, chain, product
from typing import Literal

import numpy as np
from msgspec import Struct

from gradfit import tables
from gradfit.arrays import Floats, Indexes
from gradfit.records import cached_property, replace
from gradfit.tables import ColumnType
from gradfit.terms.expressions import Call, Expression, columns_in, curve_name, is_call, label_tests, name_of

INTERCEPT = "(Intercept)"
OFFSET = "(offset)"  # the column of an offset that is given as an array
UNSEEN = -1
MISSING_LEVEL = "(missing)"
AVERAGE_LEVEL = "\0"  # stands for any level that the training rows lacked; no saved plan has it


class Factor(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A number; a category, with a column for each level (`all-levels`) or each but the first; or a gap's indicator."""

    of: Expression
    kind: Literal["number", "category", "all-levels", "missing"] = "number"

    @property
    def categorical(self) -> bool:
        return self.kind in ("category", "all-levels")

    @property
    def key(self) -> "Factor":
        """The same for a category with its baseline and without."""
        return Factor(self.of, "category") if self.categorical else self

    @property
    def in_formula(self) -> Expression:
        return Call("C", (self.of,)) if self.categorical and isinstance(self.of, str) else self.of


Term = tuple[Factor, ...]  # a product


class Plan(Struct, frozen=True, dict=True):
    target: Expression
    terms: tuple[Term, ...]
    intercept: bool
    types: dict[str, ColumnType]  # of the columns in use; any that is not listed holds plain numbers
    levels: dict[str, tuple[str, ...]]
    fills: dict[str, float]
    missing: Literal["drop", "fill", "error"] = "drop"
    label_case: Literal["keep", "merge"] | None = None
    weights: str | None = None
    na: tuple[str, ...] = ()  # the cell values that the user declared missing
    unlabelled_width: int | None = None  # the number of columns of a training file that had no header
    not_na: tuple[str, ...] = ()  # those that the user declared labels
    totals: str | None = None  # "keep", if rows that are labelled as totals are data
    needs_a_feature: bool = False  # although gaps are filled, a row that has nothing else is left out
    baselines: dict[str, str] = {}  # those that the user chose
    absorbed: tuple[tuple[str, ...], ...] = ()  # the column, or the combination of them, of each set of fixed effects
    by: tuple[str, ...] = ()
    offset: Expression | None = None
    classes: tuple[str, ...] = ()  # if the target is two labels: those that count as 0 and as 1
    stage_terms: tuple[int, ...] = ()  # until it is fitted with instruments: so many are exogenous, then endogenous
    where: str | None = None  # the condition that chose the training rows, and so chooses those of an update

    @classmethod
    @lru_cache(maxsize=8)  # a loop of small fits would otherwise spend much of its time here
    def of_numbers(cls, names: tuple[str, ...], target: str, degree: int, intercept: bool) -> "Plan":
        terms = tuple((Factor(power),) for name in names for power in powers(name, degree))
        return cls(target, terms, intercept, {}, {}, {}, "error")

    @cached_property
    def factors(self) -> list[Factor]:
        return [factor for term in self.terms for factor in term]

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The columns that the terms are made of."""
        return tuple(columns_in(*(factor.of for factor in self.factors)))

    @cached_property
    def operands(self) -> tuple[str, ...]:
        """Those of them that the numeric factors are made of. Some may be categories too."""
        return tuple(columns_in(*(factor.of for factor in self.factors if not factor.categorical)))

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        """The operands that are numbers or dates, and not labels in a condition."""
        return tuple(name for name in self.operands if name not in self.types or self.types[name].kind != "label")

    @cached_property
    def measured(self) -> dict[str, Expression]:
        """What has a mean and a range in the training rows: each number or date, and each factor that tests a label."""
        factors = [factor for factor in self.factors if isinstance(factor.of, Call)]
        inside = (name for factor in factors for name in columns_in(factor.of) if self.type_of(name).kind != "label")
        tests = {name_of(f.of): f.of for f in factors if not f.categorical and label_tests(f.of)}
        return {name: name for name in (*self.numbers, *inside)} | tests

    @cached_property
    def has_splines(self) -> bool:
        return any(is_call(factor.of, "spline") for factor in self.factors)

    @cached_property
    def groupings(self) -> dict[str, Expression]:
        """What each category in `levels` is made from."""
        return {str(factor.of): factor.of for factor in self.factors if factor.categorical}

    @property
    def reduced(self) -> list[str]:
        """Those of them that lose their baseline in some term."""
        return list(dict.fromkeys(str(factor.of) for factor in self.factors if factor.kind == "category"))

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The columns that sort the rows into groups, or into the levels of fixed effects."""
        return tuple(dict.fromkeys(chain(*self.absorbed, self.by)))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        return tuple(dict.fromkeys(self.features + self.keys + self.offset_columns))

    @property
    def offset_columns(self) -> tuple[str, ...]:
        return () if self.offset == OFFSET else tuple(columns_in(self.offset))

    @cached_property
    def plain(self) -> bool:
        """Whether the terms are simply the features."""
        return not self.made

    @cached_property
    def numeric(self) -> bool:
        """Whether every column is a plain number, with no code that means missing, and no mean to keep for its gaps."""
        return (
            not (self.na or self.classes)
            and self.missing != "fill"
            and all(column.kind == "number" and not (column.unit or column.labelled) for column in self.types.values())
        )

    @cached_property
    def widths(self) -> list[int]:
        """How many of the design matrix's columns each term has."""
        return list(map(self.width_of, self.terms)) if self.levels else [1] * len(self.terms)

    @cached_property
    def starts(self) -> list[int]:
        """The first of those columns."""
        return list(accumulate(self.widths, initial=0))[:-1]

    @cached_property
    def bare(self) -> dict[str, int]:
        """The numeric features that are terms just as they are, with their places among the terms."""
        alone = ((term[0], place) for place, term in enumerate(self.terms) if len(term) == 1)
        return {factor.of: place for factor, place in alone if factor.kind == "number" and isinstance(factor.of, str)}

    @cached_property
    def made(self) -> list[int]:
        """The places of the other terms."""
        return sorted(set(range(len(self.terms))).difference(self.bare.values()))

    @cached_property
    def numeric_places(self) -> list[int]:
        """The design matrix's columns that are made of numbers alone."""
        made = (place for place in self.made if all(factor.kind == "number" for factor in self.terms[place]))
        return sorted(self.starts[place] for place in (*self.bare.values(), *made))

    @cached_property
    def precedence(self) -> Indexes:
        """The columns, in the order in which to keep them where some are collinear.

        Categories come first, the finest before the rest. Were one to lose a level to a term that it determines, that
        term would get a coefficient, and a p-value, that depend on which level it lost.
        """
        widths = self.widths
        keys = [
            (not all(f.categorical for f in t), len(t), -width) for t, width in zip(self.terms, widths, strict=True)
        ]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        return np.argsort(np.repeat([ranks[key] for key in keys], widths), kind="stable")

    @property
    def stages(self) -> list[Indexes]:
        """The columns of the exogenous terms, of the endogenous ones, and of the instruments."""
        return np.split(np.arange(self.width), [self.starts[count] for count in accumulate(self.stage_terms)])

    def without_instruments(self) -> "Plan":
        plan = replace(self, terms=self.terms[: sum(self.stage_terms)], stage_terms=())
        used = {*plan.inputs, *plan.groupings, *columns_in(plan.target)}
        return replace(
            plan,
            types={name: column for name, column in self.types.items() if name in used},
            levels={name: self.levels[name] for name in plan.groupings},
            baselines={name: level for name, level in self.baselines.items() if name in used},
        )

    def identities(self) -> Floats:
        """Rows v for which v · (1, x) = 0 whatever the data: a category's levels add up to the term without it."""
        equal_sums: defaultdict[frozenset[tuple[Factor, str | None]], list[list[int]]] = defaultdict(list)
        equal_sums[frozenset()] += [[0]] * self.intercept
        for term, start in zip(self.terms, self.starts, strict=True):
            across = defaultdict(list)
            for column, cell in enumerate(self.cells(term), start + 1):
                parts = {factor: (factor.key, level) for factor, level in zip(term, cell, strict=True)}
                whole = frozenset(parts.values())
                equal_sums[whole].append([column])
                for factor in term:
                    if factor.kind == "all-levels":
                        across[whole - {parts[factor]}].append(column)
            for rest, columns in across.items():
                equal_sums[rest].append(columns)
        pairs = [(first, other) for first, *others in filter(None, equal_sums.values()) for other in others]
        identities = np.zeros((len(pairs), 1 + self.width))
        for row, (first, other) in zip(identities, pairs, strict=True):
            row[first] -= 1
            row[other] += 1
        return identities

    def type_of(self, name: str) -> ColumnType:
        return self.types.get(name) or ColumnType(
            "label" if name in self.keys and name not in self.features else "number"
        )

    def levels_of(self, factor: Factor) -> tuple[str, ...]:
        """The levels that get a column."""
        return self.levels[str(factor.of)][factor.kind == "category" :]

    def width_of(self, term: Term) -> int:
        return math.prod(len(self.levels_of(factor)) for factor in term if factor.categorical)

    @cached_property
    def width(self) -> int:
        return sum(self.widths)

    def cells(self, term: Term) -> Iterator[tuple[str | None, ...]]:
        """For each of a term's columns, in order: the level of each factor, or None if it has no levels."""
        return product(*(self.levels_of(factor) if factor.categorical else (None,) for factor in term))

    @cached_property
    def names(self) -> list[str]:
        """Of the design matrix's columns."""
        return [":".join(map(_name, term, cell)) for term in self.terms for cell in self.cells(term)]

    @cached_property
    def categories(self) -> list[str | None]:
        """For each of those columns, the category of which it is a level, if it is no more than that."""
        own = [str(term[0].of) if len(term) == 1 and term[0].categorical else None for term in self.terms]
        return [name for name, width in zip(own, self.widths, strict=True) for _ in range(width)]

    @cached_property
    def codes(self) -> Mapping[str, Mapping[str, int]]:
        return {name: {level: code for code, level in enumerate(levels)} for name, levels in self.levels.items()}

    @cached_property
    def _caseless(self) -> Mapping[str, Mapping[str, str]]:
        """The levels that may be spelled in another letter case."""
        return {
            name: {level.casefold(): level for level in levels if tables.ignores_case(level, self.label_case)}
            for name, levels in self.levels.items()
            if self.case_of(name) != "keep"
        }

    def code_of(self, name: str, label: str) -> int:
        """A label's place among a category's levels, or `UNSEEN`."""
        if label not in self.codes[name] and tables.ignores_case(label, self.label_case):
            label = self._caseless.get(name, {}).get(label.casefold(), label)
        return self.codes[name].get(label, UNSEEN)

    def case_of(self, name: str) -> str | None:
        """Levels that a table declares are kept apart, unless the user says otherwise."""
        return self.label_case or ("keep" if self.type_of(name).levels else None)


def powers(name: str, degree: int) -> list[Expression]:
    return [name, *(Call("^", (name, float(power))) for power in range(2, degree + 1))] if degree > 1 else [name]


def term_name(term: Term) -> str:
    """As the formula has it, without levels. The curves of a spline, or of Fourier terms, share it."""
    return ":".join(str(f.of) if f.categorical or curve_name(f.of) else _name(f, None) for f in term)


def _name(factor: Factor, level: str | None) -> str:
    if factor.kind == "number":
        return name_of(factor.of) + curve_name(factor.of)
    return f"{factor.of}[{'missing' if level is None else level}]"
