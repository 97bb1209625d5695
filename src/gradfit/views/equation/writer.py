"""The prediction in any language, with the blanks that `predict` would leave."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping

from gradfit import tables
from gradfit.errors import InputError
from gradfit.model.model import Model
from gradfit.terms.expressions import COMPARISONS, Call, Expression, columns_in, evaluate, invertible, undoing
from gradfit.terms.plan import MISSING_LEVEL, Factor
from gradfit.views.equation.languages import Language

_GROUP = 100  # SQLite and Python limit how deep a sum may nest
_CANCELLING = 1e3  # a term this much larger than the predictions is measured from its center, to keep their digits
_LONGEST = 2**27


def signed_sum(parts: list[str]) -> str:
    return parts[0] + "".join(f" - {part[1:]}" if part.startswith("-") else f" + {part}" for part in parts[1:])


def _grouped(parts: list[str]) -> str:
    while len(parts) > _GROUP:
        parts = [f"({signed_sum(parts[start : start + _GROUP])})" for start in range(0, len(parts), _GROUP)]
    return signed_sum(parts)


def _as_typed(level: str) -> list[str]:
    """The usual forms that reading turns into this level: with µ for micro, with m² or CO₂, or with accents apart."""
    raised = re.sub(r"(?<=[a-z])[23]\b", lambda digit: {"2": "²", "3": "³"}[digit[0]], level)
    lowered = re.sub(r"(?<=[CHNO])[2-9](?![0-9])", lambda digit: chr(ord("₀") + int(digit[0])), level)
    forms = [level, raised, lowered, unicodedata.normalize("NFD", level)]
    return [*forms, *(form.replace("\N{GREEK SMALL LETTER MU}", "\N{MICRO SIGN}") for form in forms)]


class Writer:
    """Gathers, in `_blanks`, the conditions under which there is no prediction. Each may rely on those before it."""

    def __init__(self, model: Model, language: Language) -> None:
        self._model, self._plan, self._language = model, model.plan, language
        self._blanks: dict[str, None] = {}
        self._spellings = {name: self._spellings_of(name) for name in model.plan.levels}
        self._cells = dict(self._numeric_cells())
        for name, spellings in self._spellings.items():
            known = [spelling for own in spellings.values() for spelling in own]
            self._blanks[language.has_no_label(name, known)] = None

    def _numeric_cells(self) -> Iterator[tuple[str, str]]:
        plan, language = self._plan, self._language
        for name in plan.features:
            if name not in plan.levels:
                value = language.days(name) if plan.type_of(name).kind == "date" else language.value(name)
                if name in plan.fills:
                    value = language.choice(self._gap(name), language.number(plan.fills[name]), value)
                else:
                    self._blanks[self._gap(name)] = None
                yield name, value

    def _gap(self, name: str) -> str:
        codes = [] if self._plan.type_of(name).kind == "date" else tables.missing_codes(self._plan.na)
        return self._language.gap(name, codes)

    def _spellings_of(self, name: str) -> dict[str, list[str]]:
        """For each level, the ways in which a cell may hold it."""
        plan, taken, found = self._plan, set(self._plan.levels[name]), {}
        for level in plan.levels[name]:
            others = {"true": ["1", "True", "TRUE"], "false": ["0", "False", "FALSE"]}.get(level, [])
            if re.fullmatch(r"-?[0-9]+", level):
                others = [f"{level}.0"]
            elif level == MISSING_LEVEL:
                others = [word for word in (*tables.MISSING, *plan.na) if word not in plan.not_na]
            elif plan.caseless.get(name, {}).get(level.casefold()) == level:
                others = [*others, level.lower(), level.upper(), level.title(), level.capitalize()]
            others = [*others, *_as_typed(level)]
            found[level] = [level, *(other for other in dict.fromkeys(others) if other not in taken)]
            taken.update(others)
        return found

    def _expression(self, tree: Expression, cells: Mapping[str, str]) -> str:
        language = self._language
        if isinstance(tree, str):
            return cells[tree]
        if not isinstance(tree, Call) or not columns_in(tree):
            return language.operand(float(evaluate(tree, {})))
        parts = [self._expression(argument, cells) for argument in tree.arguments]
        if sum(map(len, parts)) > _LONGEST:
            raise InputError("The model's functions nest too deeply to be written as one expression.")
        self._blanks.update(dict.fromkeys(self._outside_the_domain(tree, parts)))
        function = tree.function
        if function in COMPARISONS:
            return language.indicator(language.comparison(function, *parts))
        if function in ("&", "|", "!"):
            truths = [language.indicator(language.comparison("!=", part, "0")) for part in parts]
            needed = {"&": ("==", str(len(parts))), "|": (">", "0"), "!": ("==", "0")}[function]
            return language.indicator(language.comparison(needed[0], f"({_grouped(truths)})", needed[1]))
        return language.call(function, parts)

    def _outside_the_domain(self, call: Call, parts: list[str]) -> Iterator[str]:
        compare, function = self._language.comparison, call.function
        if function in ("log", "log10", "log2", "log1p"):
            yield compare("<=", parts[0], "-1" if function == "log1p" else "0")
        elif function == "sqrt":
            yield compare("<", parts[0], "0")
        elif function == "/" and columns_in(call.arguments[1]):
            yield compare("==", parts[1], "0")
        elif function == "^" and columns_in(call.arguments[0]):
            power = math.nan if columns_in(call.arguments[1]) else float(evaluate(call.arguments[1], {}))
            if not power.is_integer():
                yield compare("<", parts[0], "0")
            if power < 0:
                yield compare("==", parts[0], "0")

    def _factor(self, factor: Factor, level: str | None) -> str:
        name = str(factor.of)
        if level is not None:
            return self._language.indicator(self._language.has_label(name, self._spellings[name][level]))
        if factor.kind == "missing":
            return self._language.indicator(self._gap(name))
        return self._expression(factor.of, self._cells)

    def _combination(
        self, terms: list[str], weights: list[float], center: list[float], level: float, size: float
    ) -> str:
        """level + Σ weight × (term − center), where the result is expected to be of about this size."""
        language, parts, constant = self._language, [], [level]
        for term, weight, middle in zip(terms, weights, center, strict=True):
            if abs(weight * middle) > _CANCELLING * size:
                term = f"({signed_sum([term, language.number(-middle)])})"
            else:
                constant.append(-weight * middle)
            if weight:
                parts.append(f"{language.number(weight)}*{term}")
        total = math.fsum(constant)
        return _grouped([language.number(total), *parts] if total or not parts else parts)

    def prediction(self) -> str:
        model, plan, line = self._model, self._plan, self._model.line
        terms = ["*".join(map(self._factor, term, cell)) for term in plan.terms for cell in plan.cells(term)]
        for relation in model.relations:
            own = [terms[place] for place in relation.terms]
            miss = self._combination(own, relation.weights.tolist(), relation.center.tolist(), -relation.offset, 1.0)
            allowed = self._language.number(relation.slack)
            self._blanks[self._language.comparison(">", self._language.call("abs", [miss]), allowed)] = None
        size = abs(line.level) + (model.quality.rmse or 0.0)
        value = self._combination(terms, line.slopes.tolist(), line.center.tolist(), line.level, size)
        for step in undoing(plan.target, "value") if invertible(plan.target) else ():
            value = self._expression(step, {"value": f"({value})"})
        return self._language.unless(list(self._blanks), value)
