"""A formula's text → its two sides, as trees of expressions."""

import re
from collections.abc import Callable

from gradfit import limits
from gradfit.errors import InputError
from gradfit.messages import listed, quoted
from gradfit.terms.expressions import FUNCTIONS, Call, Expression

DOT = Call(".", ())
_CALLS = (*(name for name in FUNCTIONS if name != "-"), "C", "I")
_TOKEN = re.compile(
    r"`(?P<quoted>[^`]+)`"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?![\w.])"
    r"|(?P<name>[\w.]+)"
    r"|(?P<sign>\*\*|\S)"
)


def parse(text: str, resolve: Callable[[str], str]) -> tuple[Expression, Expression]:
    """The target and the right side. `resolve` turns each name into a column's own."""
    if len(text) > limits.FORMULA_CHARACTERS:
        raise InputError(f"The formula has {len(text):,} characters; the limit is {limits.FORMULA_CHARACTERS:,}.")
    if text.count("~") == 0:
        raise InputError("A formula needs a target, '~' and the terms, as in 'price ~ area + zone'.")
    reader = _Reader(text)
    left = reader.sum(0)
    reader.expect("~")
    right = reader.sum(0)
    reader.expect("")
    return _resolved(left, resolve), _resolved(right, resolve)


def _resolved(tree: Expression, resolve: Callable[[str], str]) -> Expression:
    if isinstance(tree, Call):
        return Call(tree.function, tuple(_resolved(argument, resolve) for argument in tree.arguments))
    return resolve(tree) if isinstance(tree, str) else tree


def _joined(operator: str, parts: list[Expression]) -> Expression:
    return parts[0] if len(parts) == 1 else Call(operator, tuple(parts))


class _Reader:
    """Recursive descent. From loose to tight, the operators bind as + −, then * /, then :, then a sign, then ^."""

    def __init__(self, text: str) -> None:
        self._tokens = [
            (match.lastgroup, match[match.lastgroup or 0], match.start()) for match in _TOKEN.finditer(text)
        ]
        self._tokens.append(("sign", "", len(text)))
        self._next = 0

    def _take(self, *signs: str) -> str | None:
        kind, text, _ = self._tokens[self._next]
        if kind != "sign" or text not in signs:
            return None
        self._next += 1
        return text

    def _unexpected(self, wanted: str) -> InputError:
        kind, text, place = self._tokens[self._next]
        found = f"has {quoted(text)} at character {place + 1}" if text else "ends"
        odd = kind != "sign" or text not in "~+-**/:^()"
        hint = " A name with spaces or signs in it goes in backticks, as in `Lot Area`." if odd else ""
        return InputError(f"The formula {found}, where {wanted} should come.{hint}")

    def expect(self, sign: str) -> None:
        if self._take(sign) is None:
            raise self._unexpected(quoted(sign) if sign else "an operator or its end")

    def sum(self, depth: int) -> Expression:
        parts = [self._product(depth)]
        while sign := self._take("+", "-"):
            parts.append(self._product(depth) if sign == "+" else Call("-", (self._product(depth),)))
        return _joined("+", parts)

    def _product(self, depth: int) -> Expression:
        parts = [self._interaction(depth)]
        while sign := self._take("*", "/"):
            depth += sign == "/"
            part = self._interaction(depth)
            parts = [*parts, part] if sign == "*" else [Call("/", (_joined("*", parts), part))]
        return _joined("*", parts)

    def _interaction(self, depth: int) -> Expression:
        parts = [self._power(depth)]
        while self._take(":"):
            parts.append(self._power(depth))
        return _joined(":", parts)

    def _power(self, depth: int) -> Expression:
        if depth > limits.FORMULA_DEPTH:
            raise InputError(f"The formula nests deeper than the limit, {limits.FORMULA_DEPTH} levels.")
        if sign := self._take("-", "+"):
            return Call("-", (self._power(depth + 1),)) if sign == "-" else self._power(depth + 1)
        base = self._atom(depth)
        return Call("^", (base, self._power(depth + 1))) if self._take("^", "**") else base

    def _atom(self, depth: int) -> Expression:
        if self._take("("):
            return self._bracketed(depth)
        kind, text, _ = self._tokens[self._next]
        if kind == "sign":
            raise self._unexpected("a name")
        self._next += 1
        if kind == "number":
            if float(text) > limits.LARGEST_VALUE:
                raise InputError(f"The number {quoted(text)} in the formula is too large.")
            return float(text)
        if kind == "quoted" or not self._take("("):
            return DOT if (kind, text) == ("name", ".") else text
        function = text.removeprefix("np.")
        if function not in _CALLS:
            raise InputError(
                f"A formula has no function {quoted(text)}. It knows {listed(_CALLS)}. "
                "A name with brackets in it goes in backticks."
            )
        return Call(function, (self._bracketed(depth),))

    def _bracketed(self, depth: int) -> Expression:
        inside = self.sum(depth + 1)
        self.expect(")")
        return inside
