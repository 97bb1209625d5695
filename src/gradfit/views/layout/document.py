"""The parts of a document. A plain string is a paragraph, and a part that has nothing in it is not shown.

Formulas are written as a terminal shows them: `∂J/∂θ₁ = 1/m × Σ u × x₁`. A user's text may stand anywhere but in a
formula or in `Prose`: each renderer escapes it for its own medium.
"""

import re
from collections.abc import Callable

from msgspec import Struct

from gradfit.messages import plain

Grid = list[list[str]]


class Prose(str):
    """Text with formulas between dollar signs. In any other string, a dollar sign is only that."""


def symbol(formula: str) -> Prose:
    return Prose(f"${formula}$")


def inline(text: str, words: Callable[[str], str] = str, formula: Callable[[str], str] = str) -> str:
    """The text without control characters, with its words and its formulas each set by their own function."""
    pieces = text.split("$") if isinstance(text, Prose) else [plain(text)]
    return "".join(formula(piece) if place % 2 else words(piece) for place, piece in enumerate(pieces))


class Heading(Struct, frozen=True):
    text: str
    level: int = 2


class Items(Struct, frozen=True):
    """Short texts, one under another."""

    items: list[str]
    title: str = ""

    def __bool__(self) -> bool:
        return bool(self.items or self.title)


class Lines(Items, frozen=True):
    """With no mark before them."""


class Notes(Items, frozen=True):
    """With bullets."""


class Numbered(Items, frozen=True):
    """From 1."""


class Table(Struct, frozen=True):
    """The first column is text, and the others are figures."""

    header: list[str]
    rows: Grid
    caption: str = ""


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


Part = str | Heading | Items | Table | PageBreak | Equations | Matrices
Document = list[Part]


def _broken(side: str, width: int) -> list[str]:
    parts: list[str] = []
    for term in re.split(r" (?=\+ )", side):
        if parts and len(parts[-1]) + len(term) < width:
            parts[-1] += f" {term}"
        else:
            parts.append(f"  {term}" if parts else term)
    return parts
