"""Arithmetic on columns, as data: a column's name, a number, or one of a fixed list of functions. No code is run."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeAlias

import msgspec
import numpy as np

from gradfit.arrays import Floats


class Call(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    function: str
    arguments: "tuple[str | float | Call, ...]"


Expression: TypeAlias = str | float | Call

# Each function of one argument, and its inverse.
FUNCTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "log": (np.log, np.exp),
    "log10": (np.log10, lambda value: 10.0**value),
    "log2": (np.log2, np.exp2),
    "log1p": (np.log1p, np.expm1),
    "sqrt": (np.sqrt, lambda value: np.maximum(value, 0.0) ** 2),
    "exp": (np.exp, np.log),
    "-": (np.negative, np.negative),
}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {"+": np.add, "*": np.multiply, "/": np.divide, "^": np.power}
_PRECEDENCE = {"+": 1, "*": 2, "/": 2, "-": 3, "^": 4}


def columns_in(expression: Expression) -> list[str]:
    if isinstance(expression, Call):
        return list(dict.fromkeys(name for argument in expression.arguments for name in columns_in(argument)))
    return [expression] if isinstance(expression, str) else []


def well_formed(expression: Expression, depth: int) -> bool:
    """Whether it nests no deeper than `depth`, and calls only known functions with the right number of arguments."""
    if not isinstance(expression, Call):
        return True
    function, count = expression.function, len(expression.arguments)
    known = count == 1 if function in FUNCTIONS else function in OPERATORS and (count == 2 or function in "+*")
    return known and count > 0 and depth > 0 and all(well_formed(part, depth - 1) for part in expression.arguments)


@np.errstate(all="ignore")
def evaluate(expression: Expression, columns: Mapping[str, Any]) -> Any:
    if not isinstance(expression, Call):
        return columns[expression] if isinstance(expression, str) else expression
    values = (evaluate(argument, columns) for argument in expression.arguments)
    if expression.function in FUNCTIONS:
        return FUNCTIONS[expression.function][0](*values)
    return reduce(OPERATORS[expression.function], values)


def invertible(expression: Expression) -> bool:
    """Whether one column appears in it, once."""
    if not isinstance(expression, Call):
        return isinstance(expression, str)
    variable = [argument for argument in expression.arguments if columns_in(argument)]
    return len(variable) == 1 and invertible(variable[0])


@np.errstate(all="ignore")
def invert(expression: Expression, values: Floats) -> Floats:
    """The column's values at which an invertible expression has these values."""
    if not isinstance(expression, Call):
        return values
    function, arguments = expression.function, expression.arguments
    place = next(place for place, argument in enumerate(arguments) if columns_in(argument))
    if function in FUNCTIONS:
        return invert(arguments[0], FUNCTIONS[function][1](values))
    rest = reduce(OPERATORS[function], (evaluate(part, {}) for part in arguments[:place] + arguments[place + 1 :]))
    if function == "^" and place == 0:
        values = np.sign(values) * np.abs(values) ** (1 / rest) if rest % 2 == 1 else values ** np.divide(1, rest)
    elif function == "^":
        values = np.log(values) / np.log(rest)
    elif function == "/":
        values = values * rest if place == 0 else rest / values
    else:
        values = values - rest if function == "+" else values / rest
    return invert(arguments[place], values)


def name_of(expression: Expression) -> str:
    """`area`, `area^2`, `log(area)`, `I(price/area)`."""
    arithmetic = isinstance(expression, Call) and _PRECEDENCE.get(expression.function, 4) < 4
    return f"I({written(expression)})" if arithmetic else written(expression)


def written(expression: Expression, around: int = 0) -> str:
    """The expression as text, in brackets if it binds no tighter than the operator `around` it."""
    if not isinstance(expression, Call):
        return expression if isinstance(expression, str) else f"{expression:.15g}"
    function, arguments = expression.function, expression.arguments
    if function not in _PRECEDENCE:
        return f"{function}({written(arguments[0])})"
    binding = _PRECEDENCE[function]
    parts = [written(argument, 1 if function == "-" else binding) for argument in arguments]
    text = f"-{parts[0]}" if function == "-" else function.join(parts).replace("+-", "-")
    return f"({text})" if binding <= around else text
