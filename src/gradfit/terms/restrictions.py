"""A hypothesis such as "a = 0, b = 2*c" → linear restrictions on the intercept and the slopes."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, permutations, product

from msgspec import Struct

from gradfit import limits, tables
from gradfit.errors import InputError
from gradfit.messages import listed, quoted, suggestion
from gradfit.terms.expressions import Call, Expression, columns_in, evaluate, well_formed
from gradfit.terms.parser import parse_expression
from gradfit.terms.plan import INTERCEPT, Plan, Term, term_name

_MOST_REORDERED = 4
Places = dict[str, list[int]]  # the parameters that each name stands for. The intercept's place is 0.


class Restriction(Struct, frozen=True):
    """Σ weight × parameter = value."""

    weights: dict[int, float]
    value: float
    implied: bool  # a category's name, or an interaction's, stands for it


def term_places(plan: Plan) -> list[range]:
    return [range(start + 1, start + 1 + width) for start, width in zip(plan.starts, plan.widths, strict=True)]


def _places(plan: Plan) -> Places:
    places: Places = {"Intercept": [0], "intercept": [0], INTERCEPT: [0]} if plan.intercept else {}
    groups: Places = {}
    for term, span in zip(plan.terms, term_places(plan), strict=True):
        categories = [str(factor.of) for factor in term if factor.categorical]
        for name in dict.fromkeys([*_spellings(term), *categories, *(f"C({name})" for name in categories)]):
            groups.setdefault(name, []).extend(span)
    return places | groups | {name: [place] for place, name in enumerate(plan.names, 1)}


def _spellings(term: Term) -> Iterator[str]:
    """A term's name as a formula may have it: its factors in any order, and a category with or without `C()`."""
    yield term_name(term)
    if 1 < len(term) <= _MOST_REORDERED:
        names = [(term_name((factor,)), *[f"C({factor.of})"] * factor.categorical) for factor in term]
        for order in permutations(names):
            yield from map(":".join, product(*order))


def _pattern(name: str) -> str:
    """The name in backticks, or by itself with any spacing around its signs. A number is a name only in backticks."""
    if re.fullmatch(r"[\d.eE+-]*\d[\d.]*", name) and not name[0].isalpha():
        return re.escape(f"`{name}`")
    bare = r"\s*".join(map(re.escape, re.findall(r"[\w.]+|\S", name)))
    return rf"`{bare}`|(?<![\w.`]){bare}(?![\w.`\[])"


def restrictions(text: str, plan: Plan) -> list[Restriction]:
    """A term's name may hold signs and commas, so names are set aside before the rest is parsed."""
    if len(text) > limits.FORMULA_CHARACTERS:
        raise InputError(f"The test has {len(text):,} characters; the limit is {limits.FORMULA_CHARACTERS:,}.")
    text = _with_labels_respelled(text, plan)
    known, squeezed = _places(plan), "".join(text.split())
    names = sorted((name for name in known if "".join(name.split()) in squeezed), key=lambda name: -len(name))
    aside: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        exact = match[0].strip("`")
        aside.append(exact if exact in known else names[(match.lastindex or 0) - 1])
        return f"`\0{len(aside) - 1}`"

    def resolve(name: str) -> str:
        if name.startswith("\0") and name[1:].isdecimal() and int(name[1:]) < len(aside):
            return aside[int(name[1:])]
        raise _no_term(name, plan, known)

    marked = re.sub("|".join(f"({_pattern(name)})" for name in names), set_aside, text) if names else text
    for unknown in re.findall(r"[\w.]+\[[^\]]*\]", marked):
        resolve(unknown)
    if ":" in marked:
        raise InputError(f"Cannot test {quoted(text)}. The model has no interaction so written. {_terms_of(plan)}")
    found: list[Restriction] = []
    wholes = {name for name in known.keys() - plan.names if known[name] != [0]}
    for equation in re.split("[,;]", marked):
        try:
            sides = [parse_expression(side, str, "") for side in re.split("==?", equation)]
        except InputError:
            raise _not_linear(text) from None
        for left, right in pairwise(sides if len(sides) > 1 else [*sides, 0.0]):
            form: _Form = defaultdict(float)
            for name, weight in (*_linear(left, 1.0, text), *_linear(right, -1.0, text)):
                form[name and resolve(name)] += weight
            found += _expanded(form, known, wholes, text)
    return found


def _with_labels_respelled(text: str, plan: Plan) -> str:
    if not plan.levels:
        return text
    written = [*plan.features, *(level for levels in plan.levels.values() for level in levels)]

    def respelled(match: re.Match[str]) -> str:
        return match[0] if any(match[0] in name for name in written) else tables.as_label(match[0])

    return re.sub(r"(?<=\[)[^\[\]]+(?=\])", respelled, text)


def _terms_of(plan: Plan) -> str:
    return f"Its terms are {listed(map(quoted, plan.names), 20)}."


def _no_term(name: str, plan: Plan, known: Places) -> InputError:
    hint = suggestion(name, known)
    if any(name == f"{column}[{levels[0]}]" for column, levels in plan.levels.items()):
        hint = " That level is the baseline, from which the others are measured: write 0 in its place."
    return InputError(f"The model has no term {quoted(name)}.{hint} {_terms_of(plan)}")


_Form = dict[str | None, float]  # the weight of each name, and of None for the constant


def _not_linear(text: str) -> InputError:
    return InputError(
        f"Cannot test {quoted(text)}. A test takes equations that are linear in the terms, such as 'a = 0, b = 2*c'."
    )


def _linear(tree: Expression, scale: float, text: str) -> list[tuple[str | None, float]]:
    """The parts of scale × tree: each name, or None for a constant, with its weight."""
    if not columns_in(tree) and well_formed(tree, limits.FORMULA_DEPTH):
        return [(None, scale * float(evaluate(tree, {})))]
    if not isinstance(tree, Call):
        return [(str(tree), scale)]
    variable = list(filter(columns_in, tree.arguments))
    if tree.function in ("+", "-"):
        sign = -1.0 if tree.function == "-" else 1.0
        return [part for argument in tree.arguments for part in _linear(argument, sign * scale, text)]
    if len(variable) == 1 and (tree.function == "*" or (tree.function == "/" and tree.arguments[0] in variable)):
        rest = Call(tree.function, tuple(1.0 if argument in variable else argument for argument in tree.arguments))
        return _linear(variable[0], _linear(rest, scale, text)[0][1], text)
    raise _not_linear(text)


def _expanded(form: _Form, known: Places, wholes: set[str], text: str) -> list[Restriction]:
    named = {name: weight for name, weight in form.items() if name is not None}
    groups = [name for name in named if len(known[name]) != 1]
    if not named or not all(map(math.isfinite, form.values())):
        raise _not_linear(text)
    if len(groups) > 1:
        raise InputError(f"{listed(map(quoted, groups))} each stand for several terms. Compare those one by one.")
    found = []
    for member in known[groups[0]] if groups else [0]:
        weights: dict[int, float] = {}
        for name, weight in named.items():
            place = member if name in groups else known[name][0]
            weights[place] = weights.get(place, 0.0) + weight
        found.append(Restriction(weights, 0.0 - form.get(None, 0.0), not wholes.isdisjoint(named)))
    return found
