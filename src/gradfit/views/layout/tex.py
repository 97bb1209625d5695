"""Formulas in TeX's notation, for Markdown and LaTeX alike."""

import re
import unicodedata

from gradfit.views.layout.document import Equations, Grid, Matrices

COMMANDS = {
    "θ": r"\theta",
    "α": r"\alpha",
    "β": r"\beta",
    "γ": r"\gamma",
    "λ": r"\lambda",
    "Σ": r"\sum",
    "∂": r"\partial",
    "∇": r"\nabla",
    "×": r"\times",
    "⊙": r"\odot",
    "←": r"\leftarrow",
    "⋯": r"\cdots",
    "⋮": r"\vdots",
    "∞": r"\infty",
    "ȳ": r"\bar{y}",
    "ŷ": r"\hat{y}",
    "²": "^{2}",
    "ᵀ": r"^{\top}",
}
_OPERAND = r"((?:exp)?\((?:[^()]|\([^()]*\))*\)²?|[∂∞\w.]+(?:(?<=\de)[+-]\d+)?)"
_WIDTH = 72


def _unbracketed(operand: str) -> str:
    return operand[1:-1] if operand[0] + operand[-1] == "()" else operand


def formula(text: str) -> str:
    text = re.sub(f"{_OPERAND}/{_OPERAND}", lambda m: rf"\frac{{{_unbracketed(m[1])}}}{{{_unbracketed(m[2])}}}", text)
    text = re.sub(r"(?<=\d)e([+-]\d+)", lambda m: rf"{{\cdot}}10^{{{int(m[1])}}}", text)
    text = re.sub("[₀-₉]+", lambda m: f"_{{{unicodedata.normalize('NFKC', m[0])}}}", text)
    text = re.sub(r"(exp|ln)(?=\()", r"\\\1", text)
    text = re.sub("[RT]SS", r"\\mathrm{\g<0>}", text)
    # A space ends a command's name, and is needed only before a letter.
    return re.sub(f"([{''.join(COMMANDS)}])(?=([A-Za-z]?))", lambda m: COMMANDS[m[1]] + " " * bool(m[2]), text)


def in_dollars(text: str) -> str:
    return f"${formula(text)}$"


def aligned(equations: Equations) -> str:
    """The body of an `aligned` or `align*` environment."""
    return " \\\\\n".join(
        f"{formula(left)} &{formula(rest)}".replace("&  +", r"&\quad +").strip()
        for left, rest in equations.lines(_WIDTH)
    )


def matrices(equation: Matrices) -> str:
    return " = ".join(
        " ".join(formula(item) if isinstance(item, str) else _matrix(item) for item in side) for side in equation.sides
    )


def _matrix(grid: Grid) -> str:
    rows = r" \\ ".join(" & ".join(map(formula, row)) for row in grid)
    return rf"\left[\begin{{array}}{{{'r' * len(grid[0])}}} {rows} \end{{array}}\right]"
