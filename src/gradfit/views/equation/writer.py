"""The prediction in any language, with the blanks that `predict` would leave."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from gradfit import tables
from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import quoted
from gradfit.model.model import Model
from gradfit.terms import bases, calendar
from gradfit.terms.expressions import (
    BASES,
    COMPARISONS,
    Call,
    Expression,
    column_test,
    columns_in,
    curve_of,
    evaluate,
    in_single_precision,
    is_long_integer,
    label_in,
)
from gradfit.terms.inverse import invertible, undoing
from gradfit.terms.levels import calendar_levels
from gradfit.terms.plan import AVERAGE_LEVEL, MISSING_LEVEL, Factor, Plan
from gradfit.views.equation.languages import Language

_GROUP = 100  # SQLite and Python limit how deep a sum may nest
_CANCELLING = 1e3  # a term this much larger than the predictions is measured from its center, to keep their digits
_LONGEST = 2**27
_INSTANT = 2e-11  # in days: more than a spreadsheet's rounding of a moment
_NUMERAL = re.compile("-?[0-9]+")
# Where a function's last argument leaves it without a finite value.
_OUTSIDE = {
    **dict.fromkeys(("log", "log10", "log2"), ("<=", "0")),
    **dict.fromkeys(("exp", "expm1"), (">", "709.78")),
    "log1p": ("<=", "-1"),
    "sqrt": ("<", "0"),
    **dict.fromkeys(("/", "%"), ("==", "0")),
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
    """Dates, times, durations and fractions are stored, and each program spells them in its own way."""
    return any(re.match(r"\d{4}-\d\d-\d\d|\d\d:\d\d:|-?P(T|\d+D)|-?[\d.]+e|-?\d+\.\d+$", label) for label in labels)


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
        if _have_other_spellings(plan.levels.get(name, ()))
        or column.unit
        or column.date_format
        or column.style == ","
        or not column.plain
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
        self._levels = {
            name: self._level_conditions(of, plan.levels[name]) if isinstance(of, str) else self._value_conditions(of)
            for name, of in plan.groupings.items()
        }

    def _read(self, form: str, name: str) -> str:
        return self._language.call(form, self._language.cell(name))

    def _form(self, name: str) -> str:
        return "days" if self._plan.type_of(name).kind == "date" else "value"

    def _number(self, name: str, gap_is_level: bool = False) -> str:
        """A column's number or date, with its gaps filled if the model fills them."""
        language = self._language
        column = self._plan.type_of(name)
        value = self._read(self._form(name), name)
        if re.search("%Y.*%d.*%m", column.date_format or ""):
            raise InputError(f"Dates written as in {quoted(name)}, year-day-month, would be misread as ISO dates.")
        if column.style == ",":
            self._blanks.append(self._read("has-thousands", name))
        if name not in self._plan.fills and not gap_is_level:
            self._blanks.append(self._gap(name))
            return value
        is_empty = language.is_among(self._read("text", name), self._gap_words)
        unread = self._read(f"no-{self._form(name)}", name)
        self._blanks.append(language.call("both", unread, language.call("not", is_empty)))
        return language.call("if", self._gap(name), language.number(self._plan.fills.get(name, 0.0)), value)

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

    def _level_conditions(self, name: str, levels: Sequence[str]) -> dict[str, str]:
        """For each level of a category, whether the row has it."""
        language = self._language
        spellings = self._spellings_of(name, levels)
        known = [spelling for own in spellings.values() for spelling in own]
        text = self._read("text", name)
        if "exact-text" in language.forms and any("  " in spelling for spelling in known):
            text = self._read("exact-text", name)
        elif "exact-text" in language.forms and any(" " in spelling for spelling in known):
            self._blanks.append(self._read("changed-by-text", name))
        conditions = {level: language.is_among(text, own) for level, own in spellings.items()}
        unknown = language.call("not", language.is_among(text, known))
        if AVERAGE_LEVEL not in levels:
            self._blanks.append(unknown)
            return conditions
        # A known level in another spelling must not pass for an unseen one.
        alike = dict.fromkeys(spelling.lower() for spelling in (*known, *self._gap_words))
        doubtful = language.is_among(self._read("loose-text", name), list(alike))
        if any(map(_NUMERAL.fullmatch, known)):
            doubtful = language.call("either", doubtful, language.call("has-point", text))
        self._blanks.append(unknown if _have_other_spellings(known) else language.call("both", unknown, doubtful))
        return conditions | {AVERAGE_LEVEL: unknown}

    def _value_conditions(self, of: Call) -> dict[str, str]:
        """The same for a category that is worked out, such as month(day)."""
        language, levels, names = self._language, self._plan.levels[str(of)], columns_in(of)
        numbers = {label: number for number, label in calendar_levels(of).items()}
        cells = {
            name: self._number(name, MISSING_LEVEL in levels)
            for name in names
            if self._plan.type_of(name).kind != "label"
        }
        value = self._expression(of, cells)
        conditions = {
            level: language.call("==", value, language.operand(float(numbers.get(level, level))))
            for level in levels
            if level not in (MISSING_LEVEL, AVERAGE_LEVEL)
        }
        if MISSING_LEVEL in levels:
            gap = reduce(partial(language.call, "either"), map(self._gap, cells), language.call("<", "1", "0"))
            conditions = {
                level: language.call("both", language.call("not", gap), own) for level, own in conditions.items()
            }
            conditions[MISSING_LEVEL] = gap
        elif self._plan.missing == "fill":
            self._blanks += map(self._gap, cells)
        unknown = language.call("==", f"({_grouped(list(map(language.indicator, conditions.values())))})", "0")
        if AVERAGE_LEVEL not in levels and not (numbers and numbers.keys() <= conditions.keys()):
            self._blanks.append(unknown)
        return conditions | {AVERAGE_LEVEL: unknown}

    def _spellings_of(self, name: str, levels: Sequence[str]) -> dict[str, list[str]]:
        """For each level, the ways in which a cell may hold it."""
        plan = self._plan
        taken = set(levels)
        found = {}
        for level in levels:
            if level == AVERAGE_LEVEL:
                continue
            others = {"true": ["1", "True", "TRUE"], "false": ["0", "False", "FALSE"]}.get(level, [])
            if _NUMERAL.fullmatch(level):
                others = [f"{level}.0"]
            elif re.fullmatch(r"\d{4}-\d\d-\d\d", level):
                others = [f"{level} 00:00:00"]
            elif level == MISSING_LEVEL:
                others = [word for word in (*tables.MISSING, *plan.na) if word not in plan.not_na]
            elif tables.ignores_case(level, plan.case_of(name)):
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
        if tree.function in (*BASES, *calendar.PARTS):
            return self._part_or_curve(tree, self._expression(tree.arguments[0], cells))
        if test := column_test(tree):
            if (label := label_in(test[1])) is not None:
                return language.indicator(self._has_label(test[0], label, tree.function == "=="))
            cells = {**cells, test[0]: self._as_compared(*test, cells[test[0]])}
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
        if function in ("min", "max"):
            return reduce(partial(language.call, function), parts)
        return language.call(function, *parts)

    def _has_label(self, name: str, typed: str, equal: bool) -> str:
        label = tables.as_label(typed, self._plan.type_of(name).levels)
        levels = label, *[MISSING_LEVEL] * (self._plan.missing == "fill"), AVERAGE_LEVEL
        condition = self._level_conditions(name, levels)[label]
        return condition if equal else self._language.call("not", condition)

    def _as_compared(self, name: str, constant: Expression, cell: str) -> str:
        """A cell that gradfit calls equal to the constant becomes it. One that only a double would is a blank."""
        call, operand = self._language.call, self._language.operand
        value = float(evaluate(constant, {}))
        if is_long_integer(constant):
            is_it = self._language.is_among(self._read("text", name), [str(constant)])
            self._blanks.append(call("both", call("==", cell, operand(value)), call("not", is_it)))
        elif self._form(name) == "days" and value % 1:
            return call(
                "if", call("<", call("abs", call("+", cell, operand(-value))), operand(_INSTANT)), operand(value), cell
            )
        elif (single := in_single_precision(value)) is not None:
            return call("if", call("==", cell, operand(single)), operand(value), cell)
        return cell

    def _part_or_curve(self, tree: Call, x: str) -> str:
        """A part of a date, or one curve of a family."""
        language, function, of = self._language, tree.function, tree.arguments[0]
        call, operand = language.call, language.operand
        if function in BASES:
            number, _, shape = curve_of(tree)
            if function == "spline":
                return self._spline(x, shape, bases.spline_weights(shape)[number])
            turns = call("%", call("/", call("*", x, operand(number // 2 + 1.0)), operand(shape[0])), operand(1.0))
            return call("cos" if number % 2 else "sin", call("*", operand(2 * math.pi), turns))
        days = call("+", x, operand(_INSTANT))
        if function == "hour":
            return call("floor", call("*", call("%", days, operand(1.0)), "24"))
        if function == "weekday":
            return call("+", call("%", call("+", call("floor", days), "3"), "7"), "1")
        form = "year" if function == "year" else "month"
        value = call(form, days)
        if isinstance(of, str) and f"cell-{form}" in language.forms:  # far shorter
            value = self._read(f"cell-{form}", of)
            if of in self._plan.fills:
                value = call("if", self._gap(of), operand(float(calendar.PARTS[form](self._plan.fills[of]))), value)
        return call("floor", call("/", call("+", value, "2"), "3")) if function == "quarter" else value

    def _spline(self, x: str, knots: Sequence[float], weights: Floats) -> str:
        """The sum of the ramps of `bases.spline_weights`."""
        call, operand = self._language.call, self._language.operand
        below, above, *rest = map(operand, weights.tolist())
        beyond = [call("+", x, operand(-knot)) for knot in knots]
        parts = [f"{below}*{call('min', beyond[0], operand(0.0))}", f"{above}*{call('max', beyond[-1], operand(0.0))}"]
        for place, (start, stop) in enumerate(pairwise(knots)):
            t = call("min", call("max", call("/", beyond[place], operand(stop - start)), operand(0.0)), operand(1.0))
            linear, square, cube = rest[place :: len(knots) - 1]
            parts.append(f"{t}*({linear} + {t}*({square} + {t}*{cube}))")
        return f"({_grouped(parts)})"

    def _with_whole_splines(self, terms: list[str]) -> tuple[list[str], list[float], list[float]]:
        """The terms, weights and centers, with the curves of a spline added up. That is many times shorter."""
        plan, line = self._plan, self._model.line
        terms, slopes, center = list(terms), line.slopes.copy(), line.center.copy()
        for term, start in zip(plan.terms, plan.starts, strict=True):
            spline = term[0].of
            if len(term) > 1 or not isinstance(spline, Call) or spline.function != "spline" or curve_of(spline)[0]:
                continue
            knots = curve_of(spline)[2]
            places = list(range(start, start + len(knots) - 1))
            x = self._expression(spline.arguments[0], self._cells)
            terms[places[0]] = self._spline(x, knots, slopes[places] @ bases.spline_weights(knots))
            center[places[0]] = slopes[places] @ center[places]
            slopes[places] = np.eye(len(places))[0]
        return terms, slopes.tolist(), center.tolist()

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
        value = self._combination(*self._with_whole_splines(terms), line.level, size)
        for step in undoing(plan.target, "value") if invertible(plan.target) else ():
            value = self._expression(step, {"value": f"({value})"})
        return self._language.unless(list(dict.fromkeys(self._blanks)), value)
