"""What the right side of a formula means: the terms that it lists, as in R, except that x^2 is the square."""

import math
from collections.abc import Container, Sequence
from functools import lru_cache
from itertools import product

from gradfit import limits
from gradfit.errors import InputError
from gradfit.messages import listed, quoted
from gradfit.terms import calendar
from gradfit.terms.expressions import (
    BASES,
    Call,
    Expression,
    calls,
    columns_in,
    evaluate,
    is_call,
    label_in,
    label_test,
    written,
)
from gradfit.terms.parser import DOT

Product = tuple[Expression, ...]
_Terms = dict[frozenset[Expression], Product]  # in order of appearance; a:b and b:a are one term


def expand(
    right: Expression, others: Sequence[str], categories: Container[str] = ()
) -> tuple[list[Product], bool | None]:
    """The terms, main effects first, with `others` for the dot; and what the formula says of the intercept.

    A bare name among the `categories` is as if it stood in C().
    """
    intercept, parts = None, []
    for part in right.arguments if is_call(right, "+") else [right]:
        if part in (0.0, 1.0, Call("-", (0.0,)), Call("-", (1.0,))):
            intercept = part in (1.0, Call("-", (0.0,)))
        else:
            parts.append(part)
    return sorted(_terms(Call("+", tuple(parts)), others, categories).values(), key=len), intercept


def _terms(tree: Expression, others: Sequence[str], categories: Container[str]) -> _Terms:
    if not is_call(tree, "+", "*", ":"):
        named = others if tree == DOT else _factors(tree)
        factors = (Call("C", (factor,)) if factor in categories else factor for factor in named)
        return {frozenset([factor]): (factor,) for factor in factors}
    terms: _Terms = {}
    for place, part in enumerate(tree.arguments):
        if tree.function == "+" and is_call(part, "-"):
            for removed in _terms(part.arguments[0], others, categories):
                terms.pop(removed, None)
            continue
        more = _terms(part, others, categories)
        crossing = tree.function != "+" and place > 0
        if max(len(terms), len(more), len(terms) * len(more) * crossing) > limits.FORMULA_TERMS:
            raise InputError(f"The formula expands to more terms than the limit, {limits.FORMULA_TERMS:,}.")
        pairs = product(terms.values(), more.values()) if crossing else ()
        crossed = {frozenset(a + b): tuple(dict.fromkeys(a + b)) for a, b in pairs}
        if tree.function == ":" and crossing:
            terms = crossed
        else:
            terms |= {key: term for key, term in (more | crossed).items() if key not in terms}
    return terms


@lru_cache(maxsize=64)  # a fit expands its formula several times
def _factors(tree: Expression) -> list[Expression]:
    if not is_call(tree, *BASES, *calendar.LEVELS, "C"):
        return [_number(tree)]
    if not columns_in(of := arithmetic(tree.arguments[0])):
        raise InputError(f"{tree.function}() takes the name of a column. A name that is a number goes in backticks.")
    if tree.function not in BASES:
        return [Call("C", (of if tree.function == "C" else arithmetic(tree),))]
    size, shape = (_waves if tree.function == "fourier" else _spline)(tree.arguments[1:])
    count = 2 * size if tree.function == "fourier" else size or len(shape) - 1
    if count > limits.CURVES:
        raise InputError(f"{tree.function}() would have {count:,} terms, and the limit is {limits.CURVES:,}.")
    return [Call(tree.function, (of, float(number), float(size), *shape)) for number in range(count)]


def _constant(tree: Expression) -> float:
    """NaN if it is none."""
    return math.nan if columns_in(tree) else float(evaluate(arithmetic(tree), {}))


def _waves(settings: Sequence[Expression]) -> tuple[int, list[Expression]]:
    period, pairs = map(_constant, settings) if len(settings) == 2 else (0.0, 0.0)
    if not (0 < period < math.inf and pairs >= 1 and pairs.is_integer()):
        raise InputError("fourier() takes a column, a period and a number of pairs, as in fourier(day, 365.25, 3).")
    return int(pairs), [period]


def _spline(settings: Sequence[Expression]) -> tuple[int, list[Expression]]:
    """The size is 0 if the knots are named. The two outer knots hold the places of those that the rows will give."""
    if len(settings) == 1 and is_call(named := settings[0], "knots"):
        knots = [_date(knot) or _constant(knot) for knot in named.arguments]
        return 0, [0.0, *knots, 0.0]
    size = _constant(settings[0]) if len(settings) == 1 else 0.0
    if not (size >= 1 and size.is_integer()):
        raise InputError(
            "spline() takes a number of terms or its knots, as in spline(x, 4) or spline(x, knots=[20, 40])."
        )
    return int(size), [0.0, 0.0]


def _number(tree: Expression) -> Expression:
    factor = arithmetic(tree)
    if not columns_in(factor):
        raise InputError(
            f"The formula has the number {written(factor)} as a term. Arithmetic goes inside I(), as in I(2*x), "
            "and a name that is a number goes in backticks."
        )
    if is_call(tree, "/", "-", "%"):
        raise InputError(f"For arithmetic in a formula, write {quoted(f'I({written(factor)})')}.")
    if is_call(tree, "^") and is_call(base := tree.arguments[0], "+", "*") and len(columns_in(base)) > 1:
        raise InputError(
            f"{quoted(written(factor))} is ambiguous. Write a*b for interactions, or I((a+b)^2) for a squared sum."
        )
    return factor


def arithmetic(tree: Expression) -> Expression:
    """The tree as plain arithmetic, as it is read inside I() or a function, and on the left side."""
    if not isinstance(tree, Call) or label_test(tree):
        return tree
    if tree.function in ("==", "!="):
        tree = Call(tree.function, tuple(map(_calendar_number, tree.arguments, tree.arguments[::-1])))
    if tree.function in ("+", "-", "min", "max"):
        tree = Call(tree.function, tuple(_date(argument) or argument for argument in tree.arguments))
    if (label := label_in(tree)) is not None:
        raise InputError(
            f"{quoted(label)} is text, which can only be compared with a column. A column's name goes in backticks."
        )
    if tree.function in (".", ":", "C", "knots", *BASES):
        raise InputError(
            f"{quoted(tree.function + '()' * tree.function.isalpha())} cannot be part of a target or of arithmetic."
        )
    arguments = tuple(map(arithmetic, tree.arguments))
    return arguments[0] if tree.function == "I" else Call(tree.function, arguments)


def _date(tree: Expression) -> Call | None:
    """If it is one in quotes."""
    return None if (days := calendar.days_of(label_in(tree))) is None else Call("date", (days,))


def _calendar_number(side: Expression, other: Expression) -> Expression:
    """In weekday(day) == 'Sat', the name stands for its number."""
    if not is_call(other, *calendar.LEVELS) or not (label_in(side) or isinstance(side, float)):
        return side
    names, label = calendar.LEVELS[other.function], label_in(side) or ""
    for number, name in names.items():
        if side == number or label[:3].lower() == name.lower():
            return float(number)
    raise InputError(
        f"{other.function}() has no level {written(side)}. Its levels are {listed(names.values(), 24)}, "
        f"which count from {min(names)}."
    )


def wrapped_in(right: Expression) -> set[str]:
    """The columns that stand in C()."""
    return {of for call in calls(right, "C") if isinstance(of := call.arguments[0], str)}
