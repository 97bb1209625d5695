"""One line of a loop, as a student writes it: `dw = sum(error * x) / m`.

A wrong line is kept as its text, which is both run and shown, so a description cannot differ from what was tried.
The text is always gradfit's own, and never a user's.
"""

import ast
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType

from msgspec import Struct

INTERCEPT, SLOPES, ALL = slice(0, 1), slice(1, None), slice(None)
# For each name that a line may set: the quantity, and which parameters' part of it.
_TARGETS = {
    "z": ("z", ALL),
    "error": ("error", ALL),
    "db": ("gradient", INTERCEPT),
    "dw": ("gradient", SLOPES),
    "gradient": ("gradient", ALL),
    "b": ("theta", INTERCEPT),
    "w": ("theta", SLOPES),
    "theta": ("theta", ALL),
    "J": ("J", ALL),
}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


class Line(Struct, frozen=True, eq=False):
    quantity: str
    part: slice
    formula: CodeType

    @property
    def remembers(self) -> bool:
        """Whether it may use what the step before left behind."""
        return not {"gradient", "db", "dw"}.isdisjoint(self.formula.co_names)


@lru_cache(4096)
def line_of(text: str) -> Line:
    target, formula = text.split(" = ")
    return Line(*_TARGETS[target], compile(formula, text, "eval"))


@lru_cache(256)
def slips(form: str, names: str, in_sums: str) -> list[str]:
    """The lines that are one slip away from this one. `names` may stand anywhere, and `in_sums` within a call."""
    target, formula = form.split(" = ")
    wrong = _slips(ast.parse(formula, mode="eval").body, names.split(), in_sums.split())
    lines = dict.fromkeys(f"{target} = {ast.unparse(ast.parse(text))}" for text in wrong)
    return [text for text in lines if text != form]


def _slips(node: ast.expr, names: list[str], in_sums: list[str]) -> Iterator[str]:
    """Another name or operator, a part left out, operands exchanged, or a bracket moved."""
    match node:
        case ast.Call(ast.Name(function), [argument]):
            yield from (f"{function}({wrong})" for wrong in _slips(argument, names + in_sums, []))
            if function not in ("sum", "last"):
                yield _bracketed(argument)
            yield from names
        case ast.UnaryOp(_, operand):
            yield _bracketed(operand)
            yield from (f"-({wrong})" for wrong in _slips(operand, names, in_sums))
        case ast.BinOp(left, operator, right):
            a, sign, b = _bracketed(left), _OPERATORS[type(operator)], _bracketed(right)
            yield from (a, b, f"{b} {sign} {a}", *(f"{a} {other} {b}" for other in "+-*/"))
            yield from (f"{a} {sign} {ast.unparse(right)}", f"{ast.unparse(left)} {sign} {b}")
            if isinstance(right, ast.BinOp):
                yield f"({a} {sign} {_bracketed(right.left)}) {_OPERATORS[type(right.op)]} {_bracketed(right.right)}"
            yield from (f"({wrong}) {sign} {b}" for wrong in _slips(left, names, in_sums))
            yield from (f"{a} {sign} ({wrong})" for wrong in _slips(right, names, in_sums))
        case ast.Name():
            yield from names


def _bracketed(node: ast.expr) -> str:
    return f"({ast.unparse(node)})"
