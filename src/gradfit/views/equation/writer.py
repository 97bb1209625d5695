"""The prediction in any language, with the blanks that `predict` would leave."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date

from gradfit import tables
from gradfit.errors import InputError
from gradfit.messages import quoted
from gradfit.model.model import Model
from gradfit.terms.expressions import COMPARISONS, Call, Expression, columns_in, evaluate, invertible, undoing
from gradfit.terms.plan import AVERAGE_LEVEL, MISSING_LEVEL, Factor, Plan
from gradfit.views.equation.languages import Language

_GROUP = 100  # SQLite and Python limit how deep a sum may nest
_CANCELLING = 1e3  # a term this much larger than the predictions is measured from its center, to keep their digits
_LONGEST = 2**27
_NUMERAL = re.compile("-?[0-9]+")
# Where a function's last argument leaves it without a finite value.
_OUTSIDE = {
    **dict.fromkeys(("log", "log10", "log2"), ("<=", "0")),
    **dict.fromkeys(("exp", "expm1"), (">", "709.78")),
    "log1p": ("<=", "-1"),
    "sqrt": ("<", "0"),
    "/": ("==", "0"),
}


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


def _have_other_spellings(labels: Iterable[str]) -> bool:
    """Dates, times, durations and very small numbers are stored, and each program spells them in its own way."""
    return any(re.match(r"\d{4}-\d\d-\d\d|\d\d:\d\d:|-?P(T|\d+D)|-?[\d.]+e|-?0\.0000", label) for label in labels)


def _days_among(words: Iterable[str]) -> list[float]:
    """A date such as 1900-01-01 may stand for a gap."""
    days = []
    for word in words:
        with suppress(ValueError):
            days.append(float((date.fromisoformat(word) - date(1970, 1, 1)).days))
    return days


def unread_columns(plan: Plan) -> list[str]:
    """Those whose training cells were written in a way that may give blanks."""
    types = {name: plan.type_of(name) for name in plan.features}
    return [
        name
        for name, column in types.items()
        if _have_other_spellings(plan.levels.get(name, ())) or column.unit or column.date_format or column.style == ","
    ]


class Writer:
    """Gathers, in `_blanks`, the conditions under which there is no prediction. Each may rely on those before it.

    A cell is used only if it is written in a way that the language reads as gradfit does. Any other gives a blank.
    """

    def __init__(self, model: Model, language: Language) -> None:
        self._model = model
        self._plan = plan = model.plan
        self._language = language
        self._blanks: list[str] = []
        self._gap_words = [word for word in (*tables.MISSING, *plan.na, "None") if word not in plan.not_na]
        self._cells = {name: self._number(name) for name in plan.numbers}
        self._levels = {name: self._level_conditions(name) for name in plan.levels}

    def _read(self, form: str, name: str) -> str:
        return self._language.call(form, self._language.cell(name))

    def _form(self, name: str) -> str:
        return "days" if self._plan.type_of(name).kind == "date" else "value"

    def _number(self, name: str) -> str:
        """A column's number or date, with its gaps filled if the model fills them."""
        language = self._language
        column = self._plan.type_of(name)
        value = self._read(self._form(name), name)
        if re.search("%Y.*%d.*%m", column.date_format or ""):
            raise InputError(f"Dates written as in {quoted(name)}, year-day-month, would be misread as ISO dates.")
        if column.style == ",":
            self._blanks.append(self._read("has-thousands", name))
        if name not in self._plan.fills:
            self._blanks.append(self._gap(name))
            return value
        is_empty = language.is_among(self._read("text", name), self._gap_words)
        unread = self._read(f"no-{self._form(name)}", name)
        self._blanks.append(language.call("both", unread, language.call("not", is_empty)))
        return language.call("if", self._gap(name), language.number(self._plan.fills[name]), value)

    def _gap(self, name: str) -> str:
        """Whether a cell has no number or date that can be used."""
        language = self._language
        form = self._form(name)
        condition = self._read(f"no-{form}", name)
        codes = _days_among(self._plan.na) if form == "days" else tables.missing_codes(self._plan.na)
        for code in codes:
            condition = language.call(
                "either", condition, language.call("==", self._read(form, name), language.operand(code))
            )
        return condition

    def _level_conditions(self, name: str) -> dict[str, str]:
        """For each level of a category, whether the row has it."""
        language = self._language
        spellings = self._spellings_of(name)
        known = [spelling for own in spellings.values() for spelling in own]
        text = self._read("text", name)
        if "exact-text" in language.forms and any("  " in spelling for spelling in known):
            text = self._read("exact-text", name)
        elif "exact-text" in language.forms and any(" " in spelling for spelling in known):
            self._blanks.append(self._read("changed-by-text", name))
        conditions = {level: language.is_among(text, own) for level, own in spellings.items()}
        unknown = language.call("not", language.is_among(text, known))
        if AVERAGE_LEVEL not in self._plan.levels[name]:
            self._blanks.append(unknown)
            return conditions
        # A known level in another spelling must not pass for an unseen one.
        alike = dict.fromkeys(spelling.lower() for spelling in (*known, *self._gap_words))
        doubtful = language.is_among(self._read("loose-text", name), list(alike))
        if any(map(_NUMERAL.fullmatch, known)):
            doubtful = language.call("either", doubtful, language.call("has-point", text))
        self._blanks.append(unknown if _have_other_spellings(known) else language.call("both", unknown, doubtful))
        return conditions | {AVERAGE_LEVEL: unknown}

    def _spellings_of(self, name: str) -> dict[str, list[str]]:
        """For each level, the ways in which a cell may hold it."""
        plan = self._plan
        taken = set(plan.levels[name])
        found = {}
        for level in plan.levels[name]:
            if level == AVERAGE_LEVEL:
                continue
            others = {"true": ["1", "True", "TRUE"], "false": ["0", "False", "FALSE"]}.get(level, [])
            if _NUMERAL.fullmatch(level):
                others = [f"{level}.0"]
            elif re.fullmatch(r"\d{4}-\d\d-\d\d", level):
                others = [f"{level} 00:00:00"]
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
        self._blanks += self._outside_the_domain(tree, parts)
        function = tree.function
        if function in COMPARISONS:
            return language.indicator(language.call(function, *parts))
        if function in ("&", "|", "!"):
            truths = [language.indicator(language.call("!=", part, "0")) for part in parts]
            sign, count = {"&": ("==", len(parts)), "|": (">", 0), "!": ("==", 0)}[function]
            return language.indicator(language.call(sign, f"({_grouped(truths)})", str(count)))
        return language.call(function, *parts)

    def _outside_the_domain(self, tree: Call, parts: list[str]) -> Iterator[str]:
        call = self._language.call
        if tree.function in _OUTSIDE and columns_in(tree.arguments[-1]):
            sign, limit = _OUTSIDE[tree.function]
            yield call(sign, parts[-1], limit)
        elif tree.function == "^":
            base, power = parts
            fixed = None if columns_in(tree.arguments[1]) else float(evaluate(tree.arguments[1], {}))
            if fixed is None or not fixed.is_integer():
                yield call("both", call("<", base, "0"), call("!=", call("floor", power), power))
            if fixed is None or fixed < 0:
                yield call("both", call("==", base, "0"), call("<", power, "0"))

    def _factor(self, factor: Factor, level: str | None) -> str:
        name = str(factor.of)
        if level is not None:
            return self._language.indicator(self._levels[name][level])
        if factor.kind == "missing":
            return self._language.indicator(self._gap(name))
        return self._expression(factor.of, self._cells)

    def _combination(
        self, terms: list[str], weights: list[float], center: list[float], level: float, size: float
    ) -> str:
        """level + Σ weight × (term − center), where the result is expected to be of about this size."""
        language = self._language
        parts = []
        constant = [level]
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
        model = self._model
        plan = model.plan
        line = model.line
        terms = ["*".join(map(self._factor, term, cell)) for term in plan.terms for cell in plan.cells(term)]
        for relation in model.relations:
            own = [terms[place] for place in relation.terms]
            miss = self._combination(own, relation.weights.tolist(), relation.center.tolist(), -relation.offset, 1.0)
            allowed = self._language.number(relation.slack)
            self._blanks.append(self._language.call(">", self._language.call("abs", miss), allowed))
        size = abs(line.level) + (model.quality.rmse or 0.0)
        value = self._combination(terms, line.slopes.tolist(), line.center.tolist(), line.level, size)
        for step in undoing(plan.target, "value") if invertible(plan.target) else ():
            value = self._expression(step, {"value": f"({value})"})
        return self._language.unless(list(dict.fromkeys(self._blanks)), value)
