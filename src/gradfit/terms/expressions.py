"""Arithmetic on columns, as data: a column's name, a number, or one of a fixed list of functions. No code is run."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any, TypeAlias, TypeGuard

import msgspec
import numpy as np

from gradfit import limits, tables
from gradfit.terms import bases, calendar


class Call(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One without arguments is a constant that a float would not do for: a label in quotes, a long integer, or π."""

    function: str
    arguments: "tuple[str | float | Call, ...]"

    def __str__(self) -> str:
        return written(self)


Expression: TypeAlias = str | float | Call
_LONG_INTEGER = re.compile("-?[0-9]{16,300}")
PI = Call("pi", ())
# Each curve of such a family is a term, whose arguments are x, the curve's number from 0, the size that the formula
# asks for, and then the period or the knots. The first and the last knot are the ends of the training rows' range.
BASES = ("fourier", "spline")


def _comparison(test: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """1 where it holds, 0 where it does not, and NaN where a side is unknown."""
    return lambda left, right: np.where(np.isnan(left) | np.isnan(right), np.nan, test(left, right))


def _not(value: Any) -> Any:
    return 1 - np.abs(np.sign(value))


def _and(left: Any, right: Any) -> Any:
    return np.where((left == 0) | (right == 0), 0.0, np.abs(np.sign(left) * np.sign(right)))


FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{"log": np.log, "log10": np.log10, "log2": np.log2, "log1p": np.log1p, "sqrt": np.sqrt, "exp": np.exp},
    **{"expm1": np.expm1, "abs": np.abs, "sin": np.sin, "cos": np.cos, "-": np.negative, "!": _not},
    **{"floor": np.floor, **calendar.PARTS},
    "date": np.positive,  # it marks a number of days as one that was written as a date
}
COMPARISONS = {
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"==": np.equal, "!=": np.not_equal},
}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": np.add, "*": np.multiply, "/": np.divide, "^": np.power, "min": np.minimum, "max": np.maximum},
    "%": lambda left, right: left - right * np.floor(np.divide(left, right)),  # as SQL and spreadsheets can
    **{sign: _comparison(test) for sign, test in COMPARISONS.items()},
    **{"&": _and, "|": lambda left, right: _not(_and(_not(left), _not(right)))},
}
_PRECEDENCE = {"|": 1, "&": 2, "!": 3, **dict.fromkeys(COMPARISONS, 4), "+": 5, "*": 6, "/": 6, "%": 6, "-": 7, "^": 8}


def is_call(expression: Expression, *functions: str) -> TypeGuard[Call]:
    return isinstance(expression, Call) and expression.function in functions


def calls(expression: Expression, *functions: str) -> list[Call]:
    """Every call of these functions in the tree."""
    if not isinstance(expression, Call):
        return []
    inner = [call for argument in expression.arguments for call in calls(argument, *functions)]
    return [expression, *inner] if expression.function in functions else inner


def columns_in(*expressions: Expression | None) -> list[str]:
    names = []
    for expression in expressions:
        if isinstance(expression, str):
            names.append(expression)
        elif isinstance(expression, Call):
            names += columns_in(*expression.arguments)
    return list(dict.fromkeys(names))


def label_in(expression: Expression) -> str | None:
    """The text of a label in quotes."""
    return expression.function[1:-1] if isinstance(expression, Call) and expression.function[:1] == "'" else None


def is_long_integer(expression: Expression) -> bool:
    return isinstance(expression, Call) and _LONG_INTEGER.fullmatch(expression.function) is not None


def column_test(expression: Expression) -> tuple[str, Expression] | None:
    """The column and the constant, if it compares one with the other."""
    if isinstance(expression, Call) and expression.function in COMPARISONS:
        for name, constant in (expression.arguments, expression.arguments[::-1]):
            if isinstance(name, str) and not columns_in(constant):
                return name, constant
    return None


def label_test(expression: Expression) -> tuple[str, str] | None:
    """The column and the label, if it compares one with the other."""
    name, constant = column_test(expression) or ("", 0.0)
    return None if (label := label_in(constant)) is None else (name, label)


def label_tests(expression: Expression) -> list[tuple[str, str]]:
    """Each column that it compares with a label, and that label."""
    return list(filter(None, map(label_test, calls(expression, *COMPARISONS))))


def well_formed(expression: Expression, depth: int) -> bool:
    """Whether it nests no deeper than `depth`, and calls only known functions with the right number of arguments."""
    if not isinstance(expression, Call) or is_long_integer(expression) or expression == PI:
        return True
    function, count = expression.function, len(expression.arguments)
    if function in ("==", "!=") and count == 2 and label_test(expression):
        return True
    if function in BASES:
        return count > 3 and _is_curve(expression) and depth > 0 and well_formed(expression.arguments[0], depth - 1)
    several = function in ("+", "*", "&", "|", "min", "max")
    known = count == 1 if function in FUNCTIONS else function in OPERATORS and (count == 2 or several)
    return known and count > 0 and depth > 0 and all(well_formed(part, depth - 1) for part in expression.arguments)


def _is_curve(basis: Call) -> bool:
    if not all(well_formed(part, 1) and not columns_in(part) for part in basis.arguments[1:]):
        return False
    number, _, shape = curve_of(basis)
    if basis.function == "fourier":
        return len(shape) == 1 and shape[0] > 0
    return 0 <= number < len(shape) - 1 < limits.CURVES + 1 and bool(np.all(np.diff(shape) > 0))


@lru_cache(maxsize=256)
def curve_of(basis: Call) -> tuple[int, int, tuple[float, ...]]:
    """Its number, the size that the formula asks for, and the period or the knots."""
    number, size, *shape = (float(evaluate(part, {})) for part in basis.arguments[1:])
    return int(number), int(size), tuple(shape)


def _curve(basis: Call, columns: Any) -> Any:
    of, (number, _, shape) = basis.arguments[0], curve_of(basis)
    if basis.function == "fourier":
        return bases.wave(evaluate(of, columns), number, *shape)
    splines = getattr(columns, "worked_out", {})  # a spline's curves come all at once
    if (of, shape) not in splines:
        splines[of, shape] = bases.natural_splines(evaluate(of, columns), shape)
    return splines[of, shape][number]


@np.errstate(all="ignore")
def evaluate(expression: Expression, columns: Any) -> Any:
    """`columns` gives numbers by name. To compare a column with a label or a long integer, it must be a `Columns`."""
    if not isinstance(expression, Call):
        return columns[expression] if isinstance(expression, str) else expression
    if not expression.arguments:
        return np.pi if expression == PI else float(expression.function)
    if expression.function in BASES:
        return _curve(expression, columns)
    if (test := column_test(expression)) is not None:
        difference = _difference(columns, *test)
        sides = (difference, 0.0) if expression.arguments[0] == test[0] else (0.0, difference)
        return OPERATORS[expression.function](*sides)
    if expression.function in calendar.PARTS:
        columns = getattr(columns, "on_the_clock", columns)
    values = (evaluate(argument, columns) for argument in expression.arguments)
    if expression.function in FUNCTIONS:
        return FUNCTIONS[expression.function](*values)
    return reduce(OPERATORS[expression.function], values)


def _difference(columns: Any, name: str, constant: Expression) -> Any:
    """Column − constant, in the column's own type: it is 0 exactly where a person would call the two equal."""
    if (label := label_in(constant)) is not None:
        labels = columns.labels_of(name)
        return labels.mapped(~tables.same_labels(labels, label), np.nan)
    cells, value = columns[name], float(evaluate(constant, {}))
    difference = np.asarray(cells - value)
    if is_long_integer(constant) and len(ties := np.flatnonzero(difference == 0)):
        labels = columns.labels_of(name)[ties].in_order()
        with suppress(ArithmeticError):  # with a unit or a thousands mark, it is no id
            difference[ties] = labels.mapped([float(Decimal(own) - int(str(constant))) for own in labels.texts], 0.0)
    elif is_call(constant, "date"):
        difference[np.abs(difference) < calendar.HALF_MICROSECOND] = 0.0
    elif (single := in_single_precision(value)) is not None:
        difference[cells == single] = 0.0
    return difference


def in_single_precision(value: float) -> float | None:
    """What a float32 cell holds for this number, if that has so many digits that no one would mean it for itself."""
    single = np.float32(value)
    return float(single) if float(str(single)) == value and float(f"{float(single):.11g}") != float(single) else None


def curve_name(expression: Expression) -> str:
    """What tells one curve of a family from the others, as in `[2]` or `[cos1]`. Nothing, for any other expression."""
    if not is_call(expression, *BASES):
        return ""
    number = curve_of(expression)[0]
    return f"[{number + 1}]" if expression.function == "spline" else f"[{('sin', 'cos')[number % 2]}{number // 2 + 1}]"


def name_of(expression: Expression) -> str:
    """`area`, `area^2`, `log(area)`, `I(price/area)`."""
    return f"I({expression})" if is_call(expression, *_PRECEDENCE.keys() - {"^"}) else written(expression)


def written(expression: Expression, around: int = 0) -> str:
    """The expression as text, in brackets if it binds no tighter than the operator `around` it."""
    if not isinstance(expression, Call):
        return expression if isinstance(expression, str) else f"{expression:.15g}"
    function, arguments = expression.function, expression.arguments
    if not arguments:
        return function
    if function == "date":
        return f"'{calendar.EPOCH + timedelta(days=evaluate(expression, {}))}'".replace(" 00:00:00'", "'")
    if function == "fourier":
        arguments = arguments[0], arguments[3], arguments[2]
    elif function == "spline":
        size = written(arguments[2]) if arguments[2] else f"knots=[{', '.join(map(written, arguments[4:-1]))}]"
        arguments = arguments[0], size
    if function not in _PRECEDENCE:
        return f"{function}({', '.join(map(written, arguments))})"
    binding = _PRECEDENCE[function]
    parts = [written(argument, _PRECEDENCE[{"-": "+", "!": "^"}.get(function, function)]) for argument in arguments]
    sign = f" {function} " if binding < _PRECEDENCE["+"] else function
    text = function + parts[0] if function in FUNCTIONS else sign.join(parts).replace("+-", "-")
    return f"({text})" if binding <= around else text
