"""The text of a formula, a condition or some arithmetic → trees of expressions."""

import re
from collections.abc import Callable
from typing import Any

from gradfit import limits
from gradfit.errors import InputError
from gradfit.messages import listed, on_command_line, option, quoted
from gradfit.terms.expressions import BASES, COMPARISONS, FUNCTIONS, PI, Call, Expression, is_long_integer

DOT = Call(".", ())
CONSTANTS: dict[str, Expression] = {"true": 1.0, "false": 0.0, "pi": PI, "np.pi": PI}
_CALLS = (*(name for name in FUNCTIONS if name[0].isalpha() and name != "date"), "min", "max", *BASES, "C", "I")
_HABITS = {
    **dict.fromkeys(["factor", "as.factor"], "C(name) takes a column as a category."),
    **dict.fromkeys(["poly", "power", "pow", "square"], "Powers are written x + x^2."),
    **dict.fromkeys(["ns", "bs", "cr", "rcs", "s"], "A natural cubic spline is written spline(x, 4)."),
    **dict.fromkeys(["pmin", "pmax", "minimum", "maximum"], "min(a, b) and max(a, b) work row by row."),
    "ln": "The natural logarithm is log.",
    "Q": "A name with spaces or signs in it goes in backticks.",
}
_CONTRAST = re.compile(r"(?:\bC\([^()]*,\s*Treatment|\brelevel\s*\()")
_TOKEN = re.compile(
    r"`(?P<quoted>[^`]+)`"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?![\w.])"
    r"""|(?P<text>'(?:[^']|'')*'|"[^"]*")"""
    r"|(?P<name>[\w.]+)"
    r"|(?P<sign>\*\*|[<>=!]=|&&|\|\||\S)"
)


def parse(text: str, resolve: Callable[[str], Expression]) -> tuple[Expression, Expression]:
    """The target and the right side. `resolve` turns each name into a column's own."""
    if _CONTRAST.search(text):
        example = option("baseline", "zone=south" if on_command_line() else {"zone": "south"})
        raise InputError(f"A formula does not choose a category's baseline. Name the column alone, and add {example}.")
    if "~" not in text:
        raise InputError("A formula needs a target, '~' and the terms, as in 'price ~ area + zone'.")
    reader = _Reader(text, "The formula")
    left = reader.sum(0)
    reader.expect("~")
    right = reader.sum(0)
    reader.expect("")
    return _resolved(left, resolve), _resolved(right, resolve)


def parse_expression(text: str, resolve: Callable[[str], Expression], subject: str) -> Expression:
    """`subject` is what a message calls the text."""
    reader = _Reader(text, subject)
    tree = reader.either(0)
    reader.expect("")
    return _resolved(tree, resolve)


def resolver(table: Any) -> Callable[[str], Expression]:
    """Turns a name into that of the table's column or, if there is none, into the constant that it stands for."""

    def resolve(name: str) -> Expression:
        if table.find(name) is None and name.lower() in CONSTANTS:
            return CONSTANTS[name.lower()]
        return str(table.resolve(name))

    return resolve


def _resolved(tree: Expression, resolve: Callable[[str], Expression]) -> Expression:
    if isinstance(tree, Call) and tree.arguments:
        return Call(tree.function, tuple(_resolved(argument, resolve) for argument in tree.arguments))
    return resolve(tree) if isinstance(tree, str) else tree


def _joined(operator: str, parts: list[Expression]) -> Expression:
    return parts[0] if len(parts) == 1 else Call(operator, tuple(parts))


class _Reader:
    """Recursive descent. From loose to tight: | & ! then comparisons, + −, * / %, :, a sign, and ^.

    In a formula, conditions stand only in brackets.
    """

    def __init__(self, text: str, subject: str) -> None:
        if len(text) > limits.FORMULA_CHARACTERS:
            raise InputError(f"{subject} has {len(text):,} characters; the limit is {limits.FORMULA_CHARACTERS:,}.")
        self._subject = subject
        self._tokens = [
            (match.lastgroup, match[match.lastgroup or 0], match.start()) for match in _TOKEN.finditer(text)
        ]
        self._tokens.append(("sign", "", len(text)))
        self._next = 0

    def _take(self, *signs: str) -> str | None:
        kind, text, _ = self._tokens[self._next]
        if kind not in ("sign", "name") or text not in signs:
            return None
        self._next += 1
        return text

    def _unexpected(self, wanted: str) -> InputError:
        kind, text, place = self._tokens[self._next]
        found = f"has {quoted(text)} at character {place + 1}" if text else "ends"
        odd = kind != "sign" or text not in "~+-**/:^()"
        hint = " A name with spaces or signs in it goes in backticks, as in `Lot Area`." if odd else ""
        if text in COMPARISONS and self._subject == "The formula":
            hint = f" A comparison goes inside I(), as in I(year {text} 1945).{hint}"
        return InputError(f"{self._subject} {found}, where {wanted} should come.{hint}")

    def expect(self, sign: str) -> None:
        if self._take(sign) is None:
            raise self._unexpected(quoted(sign) if sign else "an operator or its end")

    def _series(self, operand: Callable[[int], Expression], depth: int, *signs: str) -> list[Expression]:
        """One operand or more, with any of these signs between them."""
        parts = [operand(depth)]
        while self._take(*signs):
            parts.append(operand(depth))
        return parts

    def either(self, depth: int) -> Expression:
        return _joined("|", self._series(self._both, depth, "|", "||", "or", "OR"))

    def _both(self, depth: int) -> Expression:
        return _joined("&", self._series(self._negation, depth, "&", "&&", "and", "AND"))

    def _negation(self, depth: int) -> Expression:
        if depth <= limits.FORMULA_DEPTH and self._take("!", "not", "NOT"):
            return Call("!", (self._negation(depth + 1),))
        left = self.sum(depth)
        negated = self._take("not", "NOT")
        if self._take("in", "IN"):
            self._check_repeatable(left)
            member = _joined("|", [Call("==", (left, choice)) for choice in self._choices(depth + 1)])
            return Call("!", (member,)) if negated else member
        if negated:
            raise self._unexpected("'in'")
        links: list[Expression] = []
        while sign := self._take(*COMPARISONS, "="):  # a < b < c is a < b & b < c
            if links:
                self._check_repeatable(left)
            right = self.sum(depth + 1)
            links.append(Call("==" if sign == "=" else sign, (left, right)))
            left = right
        return _joined("&", links or [left])

    def _check_repeatable(self, operand: Expression) -> None:
        """Nested, an operand that is used twice would double the tree at each level."""
        if isinstance(operand, Call) and any(isinstance(part, Call) for part in operand.arguments):
            raise InputError(f"{self._subject} is too intricate. Write each comparison out, joined by & or |.")

    def _choices(self, depth: int) -> list[Expression]:
        if (bracket := self._take("(", "[")) is None:
            raise self._unexpected("a list in brackets")
        choices = self._series(self._power, depth, ",")
        self.expect(")" if bracket == "(" else "]")
        return choices

    def sum(self, depth: int) -> Expression:
        parts = [self._product(depth)]
        while sign := self._take("+", "-"):
            parts.append(self._product(depth) if sign == "+" else Call("-", (self._product(depth),)))
        return _joined("+", parts)

    def _product(self, depth: int) -> Expression:
        parts = [self._interaction(depth)]
        while sign := self._take("*", "/", "%"):
            depth += sign != "*"
            part = self._interaction(depth)
            parts = [*parts, part] if sign == "*" else [Call(sign, (_joined("*", parts), part))]
        return _joined("*", parts)

    def _interaction(self, depth: int) -> Expression:
        return _joined(":", self._series(self._power, depth, ":"))

    def _power(self, depth: int) -> Expression:
        if depth > limits.FORMULA_DEPTH:
            raise InputError(f"{self._subject} nests deeper than the limit, {limits.FORMULA_DEPTH} levels.")
        if sign := self._take("-", "+"):
            operand = self._power(depth + 1)
            if sign == "-" and is_long_integer(operand):
                return Call(str(-int(str(operand))), ())
            return Call("-", (operand,)) if sign == "-" else operand
        base = self._atom(depth)
        return Call("^", (base, self._power(depth + 1))) if self._take("^", "**") else base

    def _atom(self, depth: int) -> Expression:
        if self._take("("):
            inside = self.either(depth + 1)
            self.expect(")")
            return inside
        kind, text, _ = self._tokens[self._next]
        if kind == "sign":
            raise self._unexpected("a name")
        self._next += 1
        if kind == "text":
            return Call(f"'{text[1:-1].replace(2 * text[0], text[0])}'", ())
        if kind == "number":
            if float(text) > limits.LARGEST_VALUE:
                raise InputError(f"The number {quoted(text)} in the formula is too large.")
            return Call(str(int(text)), ()) if text.isdigit() and int(text) >= 2**53 else float(text)
        if kind == "quoted" or not self._take("("):
            return DOT if (kind, text) == ("name", ".") else text
        function = text.removeprefix("np.")
        if function not in _CALLS:
            known = f"It knows {listed(_CALLS, len(_CALLS))}. A name with brackets in it goes in backticks."
            raise InputError(f"A formula has no function {quoted(text)}. {_HABITS.get(function, known)}")
        arguments = [self.either(depth + 1)]
        while function in ("min", "max", *BASES) and self._take(","):
            arguments.append(self._setting(depth + 1))
        self.expect(")")
        if len(arguments) == 1 and function in ("min", "max"):
            raise InputError(f"{function}() takes two values or more, as in {function}(x, 0), and works row by row.")
        return Call(function, tuple(arguments))

    def _setting(self, depth: int) -> Expression:
        """A further argument of a function. Those of `spline` may have a name: df=4, or knots=[20, 40]."""
        if name := self._take("df", "knots"):
            if self._take("="):
                return self.sum(depth) if name == "df" else Call("knots", tuple(self._choices(depth)))
            self._next -= 1
        return self.either(depth)
