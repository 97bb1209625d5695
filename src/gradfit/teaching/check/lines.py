"""One line of a loop, as a student writes it: `dw = sum(error * x) / m`.

A wrong line is kept as its text, which is both run and shown, so a description cannot differ from what was tried.
The text is always gradfit's own, and never a user's.
"""

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.descent.losses import Logistic

INTERCEPT = slice(0, 1)
SLOPES = slice(1, None)
ALL = slice(None)
# For each variable: the quantity, and which parameters' part of it.
_VARIABLES = {
    **{name: (name, ALL) for name in ("X", "y", "z", "error", "gradient", "gradient_sum", "theta", "start", "J")},
    "x": ("X", SLOPES),
    "b": ("theta", INTERCEPT),
    "w": ("theta", SLOPES),
    "db": ("gradient", INTERCEPT),
    "dw": ("gradient", SLOPES),
    "db_sum": ("gradient_sum", INTERCEPT),
    "dw_sum": ("gradient_sum", SLOPES),
}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


class Line(Struct, frozen=True, eq=False):
    quantity: str  # that it sets
    part: slice
    formula: CodeType
    reads: list[tuple[str, str, slice]]  # each variable, with its quantity and its part

    @property
    def remembers(self) -> bool:
        """Whether it may use what the step before left behind."""
        return any(quantity == "gradient" for _, quantity, _ in self.reads)


@lru_cache(8192)
def line_of(text: str) -> Line:
    target, written = text.split(" = ")
    formula = compile(written, text, "eval")
    reads = [(name, *_VARIABLES[name]) for name in formula.co_names if name in _VARIABLES]
    return Line(*_VARIABLES[target], formula, reads)


@lru_cache(16)
def vocabulary(rows: int, features: int, rate: float, in_prediction: bool) -> dict[str, Any]:
    """The constants and the functions of a line. An array's last two axes are the parameter and the row."""
    ones = np.ones((1, 1, 1, rows))

    def over_rows(terms: Floats) -> Floats:
        """A term that is the same in every row counts m times."""
        return (terms if np.shape(terms)[3:] == (rows,) else terms * ones) @ ones.swapaxes(2, 3)

    return {
        "m": np.float64(rows),
        "n": features,
        "i": ones.cumsum(-1) - 1,
        "rate": rate,
        "exp": np.exp,
        "log": np.log,
        "sigmoid": Logistic().mean,
        "sum": (lambda terms: np.add.reduce(terms * ones, 2, keepdims=True)) if in_prediction else over_rows,
        "mean": lambda terms: over_rows(terms) / rows,
        "first": lambda terms: terms[..., :1],
        "last": lambda terms: (terms * ones[..., :1])[..., -1:],
        "previous": lambda terms: np.roll(terms, 1, -1),
        "flip": lambda values: values[:, :, ::-1],
        # The sum, if it is divided by m after each term.
        "shrinking": lambda terms: terms @ (1 / rows) ** np.arange(rows, 0, -1)[:, None],
    }


Rule = Callable[[ast.expr, list[str]], Iterator[str]]  # the wrong forms of an expression, given the names at hand


def miswritten(node: ast.expr, names: list[str]) -> Iterator[str]:
    """Another name or operator, a part left out, operands exchanged, or a bracket moved."""
    match node:
        case ast.Call(ast.Name(function), [argument]):
            if function not in ("sum", "last"):
                yield _bracketed(argument)
            yield from names
        case ast.UnaryOp(_, operand):
            yield _bracketed(operand)
        case ast.BinOp(left, operator, right):
            a = _bracketed(left)
            sign = _OPERATORS[type(operator)]
            b = _bracketed(right)
            yield from (a, b, f"-{b}", f"{b} {sign} {a}", *(f"{a} {other} {b}" for other in "+-*/"))
            yield from (f"{a} {sign} {ast.unparse(right)}", f"{ast.unparse(left)} {sign} {b}")
            if isinstance(right, ast.BinOp):
                yield f"({a} {sign} {_bracketed(right.left)}) {_OPERATORS[type(right.op)]} {_bracketed(right.right)}"
        case ast.Name():
            yield from names


def overdone(node: ast.expr, names: list[str]) -> Iterator[str]:
    """One operation too many, or a value from the wrong row."""
    whole = _bracketed(node)
    if not isinstance(node, ast.Name):
        yield from (f"-{whole}", f"abs{whole}", f"{whole} ** 2", f"2 * {whole}", f"{whole} / m", f"{whole} // 1")
        yield from (f"{whole} + 1", f"{whole} - 1")
    elif node.id in ("X", "x", "y", "error"):
        yield from (f"first{whole}", f"last{whole}", f"previous{whole}", f"mean{whole}", f"{whole} ** 2")


@lru_cache(256)
def slips(form: str, rule: Rule, names: str, in_sums: str) -> list[str]:
    """The lines that are one slip away from this one. `names` may stand anywhere, and `in_sums` within a call."""

    def anywhere(node: ast.expr, at_hand: list[str]) -> Iterator[str]:
        yield from rule(node, at_hand)
        match node:
            case ast.Call(ast.Name(function), [argument]):
                yield from (f"{function}({wrong})" for wrong in anywhere(argument, at_hand + in_sums.split()))
            case ast.UnaryOp(_, operand):
                yield from (f"-({wrong})" for wrong in anywhere(operand, at_hand))
            case ast.BinOp(left, operator, right):
                sign = _OPERATORS[type(operator)]
                yield from (f"({wrong}) {sign} {_bracketed(right)}" for wrong in anywhere(left, at_hand))
                yield from (f"{_bracketed(left)} {sign} ({wrong})" for wrong in anywhere(right, at_hand))

    target, formula = form.split(" = ")
    wrong = anywhere(ast.parse(formula, mode="eval").body, names.split())
    lines = dict.fromkeys(f"{target} = {ast.unparse(ast.parse(text))}" for text in wrong)
    return [text for text in lines if text != form]


def _bracketed(node: ast.expr) -> str:
    return f"({ast.unparse(node)})"
