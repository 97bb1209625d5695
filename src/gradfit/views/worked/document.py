"""The parts of a worked lesson. Formulas are written as a terminal shows them: `∂J/∂θ₁ = 1/m × Σ u × x₁`.

A user's text stands only in headings, sentences, notes and table cells, which every format escapes.
"""

import math
import re
from collections.abc import Iterator

from msgspec import Struct

from gradfit.views.printout import PrintedTable, number

Grid = list[list[str]]
_TABLE_COLUMNS = 6


class Symbol(str):
    """A table cell that is a formula."""


class Heading(Struct, frozen=True):
    text: str
    level: int = 2


class Prose(Struct, frozen=True):
    """Sentences, with formulas between dollar signs."""

    text: str

    @property
    def pieces(self) -> list[str]:
        return [Symbol(piece) if place % 2 else piece for place, piece in enumerate(self.text.split("$"))]


class Sentence(Struct, frozen=True):
    """Plain text, in which a dollar sign is only that."""

    text: str


class Notes(Struct, frozen=True):
    items: list[str]


class Numbered(Struct, frozen=True):
    items: list[Prose]


class PageBreak:
    """What follows is not for the sheet that is handed out."""


class Equations(Struct, frozen=True):
    """Each chain is a left side, and the expressions that it equals in turn."""

    chains: list[list[str]]
    relation: str = "="  # after the left side

    def lines(self, width: int) -> list[tuple[str, str]]:
        """(left side, rest) for each line. A long chain breaks at its equals signs, and a long sum between terms."""
        lines = []
        for left, first, *others in self.chains:
            sides = [f"{self.relation} {first}", *(f"= {side}" for side in others)]
            if len(left) + len(joined := " ".join(sides)) <= width:
                rests = [joined]
            else:
                rests = [part for side in sides for part in _broken(side, width - len(left))]
            lines += [(left, rests[0]), *(("", rest) for rest in rests[1:])]
        return lines

    def aligned(self, width: int) -> list[str]:
        """The lines for a fixed-width font, with their equals signs under one another."""
        widest = max(len(chain[0]) for chain in self.chains)
        return [f"{left:>{widest}} {rest}" for left, rest in self.lines(width)]


class Matrices(Struct, frozen=True):
    """An equation whose sides are rows of formulas and matrices."""

    sides: list[list[str | Grid]]


Part = Heading | Prose | Sentence | Notes | Numbered | PageBreak | Equations | Matrices | PrintedTable
Document = list[Part]


def tables(label: str, rows: list[str], columns: dict[str, list[str]]) -> Iterator[PrintedTable]:
    """A few columns to a table, so that each fits a page. The columns' names are formulas."""
    for start in range(0, len(columns), _TABLE_COLUMNS):
        names = list(columns)[start : start + _TABLE_COLUMNS]
        cells = zip(rows, *(columns[name] for name in names), strict=True)
        yield PrintedTable([label, *map(Symbol, names)], [list(row) for row in cells])


def _broken(side: str, width: int) -> list[str]:
    parts: list[str] = []
    for term in re.split(r" (?=\+ )", side):
        if parts and len(parts[-1]) + len(term) < width:
            parts[-1] += f" {term}"
        else:
            parts.append(f"  {term}" if parts else term)
    return parts


def figure(value: float) -> str:
    """To eight decimals, but with six to ten significant digits, and no trailing zeros."""
    if not math.isfinite(value):
        return "-∞" if value < 0 else "∞"
    return number(value, min(max(9 + math.floor(math.log10(abs(value) or 1)), 6), 10))


def operand(value: float) -> str:
    """A figure that can follow an operator."""
    text = figure(value)
    return f"({text})" if text.startswith("-") else text


def indexed(letter: str, index: int) -> str:
    return letter + str(index).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
