"""From a transformed target, such as log(price), back to its column."""

from collections.abc import Iterator

import numpy as np

from gradfit.arrays import Floats
from gradfit.terms.expressions import Call, Expression, columns_in, evaluate

_OPPOSITES = {"log": "exp", "exp": "log", "log1p": "expm1", "expm1": "log1p", "-": "-"}
_LOG_BASES = {"log10": 10.0, "log2": 2.0}
_INVERTIBLE = (*_OPPOSITES, *_LOG_BASES, "sqrt", "+", "*", "/", "^")


def invertible(expression: Expression) -> bool:
    """Whether one column appears in it, once, and every function on the way to it can be undone."""
    if not isinstance(expression, Call):
        return isinstance(expression, str)
    variable = [argument for argument in expression.arguments if columns_in(argument)]
    return expression.function in _INVERTIBLE and len(variable) == 1 and invertible(variable[0])


def _steps(expression: Expression) -> Iterator[tuple[Call, int]]:
    """Each call on the way from an invertible expression to its column, with the place of the next step."""
    while isinstance(expression, Call):
        place = next(place for place, argument in enumerate(expression.arguments) if columns_in(argument))
        yield expression, place
        expression = expression.arguments[place]


def _constant(call: Call, place: int) -> float:
    """What the other arguments come to."""
    return float(evaluate(Call(call.function, call.arguments[:place] + call.arguments[place + 1 :]), {}))


def undoing(expression: Expression, value: Expression) -> Iterator[Expression]:
    """The steps from an invertible expression to its column. In each, `value` stands for what the one before gave."""
    return (_undone(call, place, value) for call, place in _steps(expression))


def _undone(call: Call, place: int, value: Expression) -> Expression:
    """The argument at `place`, in terms of the call's value."""
    if call.function in _OPPOSITES:
        return Call(_OPPOSITES[call.function], (value,))
    if call.function in _LOG_BASES:
        return Call("^", (_LOG_BASES[call.function], value))
    if call.function == "sqrt":
        return _from_root(value, 2.0)
    rest = _constant(call, place)
    if call.function == "^":
        return _base(value, rest) if place == 0 else Call("/", (Call("log", (value,)), Call("log", (rest,))))
    if call.function == "/":
        return Call("*", (value, rest)) if place == 0 else Call("/", (rest, value))
    return Call("+", (value, -rest)) if call.function == "+" else Call("/", (value, rest))


def _base(value: Expression, exponent: float) -> Expression:
    power = Call("/", (1.0, exponent))
    if exponent % 2 == 1 and exponent < 0:
        return _base(Call("/", (1.0, value)), -exponent)
    if exponent % 2 == 1:
        sign = Call("+", (Call(">", (value, 0.0)), Call("-", (Call("<", (value, 0.0)),))))
        return Call("*", (sign, Call("^", (Call("abs", (value,)), power))))
    if exponent > 0 and exponent % 1:
        return _from_root(value, power)
    return Call("^", (Call("sqrt", (value,)), Call("*", (2.0, power))))  # no base has a negative even power


def _from_root(value: Expression, power: Expression) -> Expression:
    """A root is never negative, so a negative prediction of one stands for 0."""
    return Call("^", (Call("max", (value, 0.0)), power))


def invert(expression: Expression, values: Floats) -> Floats:
    """The column's values at which an invertible expression has these values."""
    for step in undoing(expression, "value"):
        values = evaluate(step, {"value": values})
    return values


def invert_band(expression: Expression, band: Floats) -> Floats:
    """`invert`, for rows of a prediction and the ends of its interval.

    An end stops where a step has a pole, or its domain ends: for 1/y, the band (−1, 5) around 2 becomes (0.2, ∞).
    """
    for call, place in _steps(expression):
        if (edge := _edge(call, place)) is not None:
            sides = np.copysign(1.0, band[:, :1] - edge)
            band = np.where((band - edge) * sides < 0, edge or 0.0 * sides, band)
        band = evaluate(_undone(call, place, "value"), {"value": band})
    return band


def _edge(call: Call, place: int) -> float | None:
    """The value of the call beyond which it cannot be undone, or across which its inverse jumps."""
    if call.function == "expm1":
        return -1.0
    if call.function == "^" and place == 0:
        exponent = _constant(call, place)
        return 0.0 if exponent < 0 or exponent % 2 == 0 else None
    return 0.0 if call.function == "exp" or (call.function in ("^", "/") and place == 1) else None


def even_base(expression: Expression) -> Expression | None:
    """What an even power hides the sign of, if there is one on the way to the column. Of several, the innermost."""
    steps = _steps(expression) if invertible(expression) else ()
    bases = [
        call.arguments[0] for call, at in steps if call.function == "^" and at == 0 and _constant(call, 0) % 2 == 0
    ]
    return bases[-1] if bases else None


def with_sign(expression: Expression, base: Expression, low: float, high: float) -> Expression:
    """The same function, written so that it is undone to the sign that the base has, or not at all if it has both."""
    if low >= 0:
        return expression
    if expression == base:
        return Call("-" if high <= 0 else "abs", (base,))
    if not isinstance(expression, Call):
        return expression
    return Call(expression.function, tuple(with_sign(part, base, low, high) for part in expression.arguments))
