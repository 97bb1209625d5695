"""The prediction in any language, with the blanks that `predict` would leave."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.model.model import Model
from gradfit.objectives.scaling import Line
from gradfit.records import replace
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
    label_in,
)
from gradfit.terms.inverse import invertible, undoing
from gradfit.terms.levels import calendar_levels
from gradfit.terms.plan import AVERAGE_LEVEL, MISSING_LEVEL, Factor
from gradfit.views.equation.cells import INSTANT, Cells
from gradfit.views.equation.languages import Language

_GROUP = 100  # SQLite and Python limit how deep a sum may nest
_CANCELLING = 1e3  # a term this much larger than the predictions is measured from its center, to keep their digits
_LONGEST = 2**27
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


class Writer(Cells):
    """Writes the terms and their sum, and adds a blank for each value outside the domain of a function."""

    def __init__(self, model: Model, language: Language) -> None:
        super().__init__(plan := model.plan, language)
        self._model = model
        self._indicator = language.indicator
        self._cells = {name: self.number(name) for name in plan.numbers}
        self._levels = {
            name: self._value_conditions(of) if isinstance(of, Call) else self.level_conditions(name, plan.levels[name])
            for name, of in plan.groupings.items()
        }

    def _value_conditions(self, of: Call) -> dict[str, str]:
        """The same for a category that is worked out, such as month(day)."""
        levels = self._plan.levels[str(of)]
        numbers = {label: number for number, label in calendar_levels(of).items()}
        cells = {
            name: self.number(name, MISSING_LEVEL in levels)
            for name in columns_in(of)
            if self._plan.type_of(name).kind != "label"
        }
        value = self._expression(of, cells)
        conditions = {
            level: self.call("==", value, float(numbers.get(level, level)))
            for level in levels
            if level not in (MISSING_LEVEL, AVERAGE_LEVEL)
        }
        if MISSING_LEVEL in levels:
            gap = reduce(partial(self.call, "either"), map(self.gap, cells), self.call("<", "1", "0"))
            conditions = {level: self.call("both", self.call("not", gap), own) for level, own in conditions.items()}
            conditions[MISSING_LEVEL] = gap
        elif self._plan.missing == "fill":
            self.blanks += map(self.gap, cells)
        unknown = self.call("==", f"({_grouped(list(map(self._indicator, conditions.values())))})", "0")
        if AVERAGE_LEVEL not in levels and not (numbers and numbers.keys() <= conditions.keys()):
            self.blanks.append(unknown)
        return conditions | {AVERAGE_LEVEL: unknown}

    def _expression(self, tree: Expression, cells: Mapping[str, str]) -> str:
        if isinstance(tree, str):
            return cells[tree]
        if not isinstance(tree, Call) or not columns_in(tree):
            return self._language.operand(float(evaluate(tree, {})))
        if tree.function in calendar.PARTS:
            cells = {name: self.on_the_clock(name, cell) for name, cell in cells.items()}
        if tree.function in (*BASES, *calendar.PARTS):
            return self._part_or_curve(tree, self._expression(tree.arguments[0], cells))
        if test := column_test(tree):
            if (label := label_in(test[1])) is not None:
                return self._indicator(self.has_label(test[0], label, tree.function == "=="))
            cells = {**cells, test[0]: self.as_compared(*test, cells[test[0]])}
        parts = [self._expression(argument, cells) for argument in tree.arguments]
        if sum(map(len, parts)) > _LONGEST:
            raise InputError("The model's functions nest too deeply to be written as one expression.")
        self.blanks += self._outside_the_domain(tree, parts)
        function = tree.function
        if function in COMPARISONS:
            return self._indicator(self.call(function, *parts))
        if function in ("&", "|", "!"):
            truths = [self._indicator(self.call("!=", part, "0")) for part in parts]
            sign, count = {"&": ("==", len(parts)), "|": (">", 0), "!": ("==", 0)}[function]
            return self._indicator(self.call(sign, f"({_grouped(truths)})", str(count)))
        if function in ("min", "max"):
            return reduce(partial(self.call, function), parts)
        return self.call(function, *parts)

    def _part_or_curve(self, tree: Call, x: str) -> str:
        """A part of a date, or one curve of a family."""
        function, of = tree.function, tree.arguments[0]
        call = self.call
        if function in BASES:
            number, _, shape = curve_of(tree)
            if function == "spline":
                return self._spline(x, shape, bases.spline_weights(shape)[number])
            turns = call("%", call("/", call("*", x, number // 2 + 1.0), shape[0]), 1.0)
            return call("cos" if number % 2 else "sin", call("*", 2 * math.pi, turns))
        days = call("+", x, INSTANT)
        if function == "hour":
            return call("floor", call("*", call("%", days, 1.0), "24"))
        if function == "weekday":
            return call("+", call("%", call("+", call("floor", days), "3"), "7"), "1")
        form = "year" if function == "year" else "month"
        value = call(form, days)
        if isinstance(of, str) and f"cell-{form}" in self._language.forms:  # far shorter
            value = self.read(f"cell-{form}", of)
            if of in self._plan.fills:
                value = call("if", self.gap(of), float(calendar.PARTS[form](self._plan.fills[of])), value)
        return call("floor", call("/", call("+", value, "2"), "3")) if function == "quarter" else value

    def _spline(self, x: str, knots: Sequence[float], weights: Floats) -> str:
        """The sum of the ramps of `bases.spline_weights`."""
        call = self.call
        below, above, *rest = map(self._language.operand, weights.tolist())
        beyond = [call("+", x, -knot) for knot in knots]
        parts = [f"{below}*{call('min', beyond[0], 0.0)}", f"{above}*{call('max', beyond[-1], 0.0)}"]
        for place, (start, stop) in enumerate(pairwise(knots)):
            t = call("min", call("max", call("/", beyond[place], stop - start), 0.0), 1.0)
            linear, square, cube = rest[place :: len(knots) - 1]
            parts.append(f"{t}*({linear} + {t}*({square} + {t}*{cube}))")
        return f"({_grouped(parts)})"

    def _with_whole_splines(self, terms: list[str]) -> tuple[list[str], Line]:
        """The terms and the line, with the curves of a spline added up. That is many times shorter."""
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
        return terms, replace(line, slopes=slopes, center=center)

    def _outside_the_domain(self, tree: Call, parts: list[str]) -> Iterator[str]:
        call = self.call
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
            return self._indicator(self._levels[name][level])
        if factor.kind == "missing":
            return self._indicator(self.gap(name))
        return self._expression(factor.of, self._cells)

    def _combination(self, terms: list[str], line: Line, size: float) -> str:
        """level + Σ weight × (term − center), where the result is expected to be of about this size."""
        parts = []
        constant = [line.level]
        for term, weight, middle in zip(terms, line.slopes.tolist(), line.center.tolist(), strict=True):
            if abs(weight * middle) > _CANCELLING * size:
                term = f"({signed_sum([term, self._language.number(-middle)])})"
            else:
                constant.append(-weight * middle)
            if weight:
                parts.append(f"{self._language.number(weight)}*{term}")
        total = math.fsum(constant)
        return _grouped([self._language.number(total), *parts] if total or not parts else parts)

    def prediction(self) -> str:
        model = self._model
        plan = model.plan
        terms = ["*".join(map(self._factor, term, cell)) for term in plan.terms for cell in plan.cells(term)]
        averaged = [self._levels[name][AVERAGE_LEVEL] for name, own in plan.levels.items() if AVERAGE_LEVEL in own]
        for relation in model.relations:
            own = [terms[place] for place in relation.terms]
            miss = self._combination(own, relation.departure, 1.0)
            broken = self.call(">", self.call("abs", miss), relation.slack)
            if averaged:  # a row with a new level is exempt, as it is in `predict`
                broken = self.call("both", broken, self.call("not", reduce(partial(self.call, "either"), averaged)))
            self.blanks.append(broken)
        size = abs(model.line.level) + (model.quality.rmse or 0.0)
        value = self._combination(*self._with_whole_splines(terms), size)
        for step in undoing(plan.target, "value") if invertible(plan.target) else ():
            value = self._expression(step, {"value": f"({value})"})
        return self._language.unless(list(dict.fromkeys(self.blanks)), value)
