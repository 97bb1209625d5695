"""A document as plain text. There is no markup in it, so a name is never taken for any."""

import textwrap
import unicodedata

from gradfit.views.layout.document import (
    Document,
    Equations,
    Grid,
    Heading,
    Items,
    Lines,
    Matrices,
    Notes,
    PageBreak,
    Part,
    Table,
    inline,
)

WIDTH = 100
_INDENT = "    "


def as_text(document: Document) -> str:
    """Formulas are indented, and so are the tables of a document that has headings."""
    margin = _INDENT if any(isinstance(part, Heading) for part in document) else ""
    return "\n\n".join("\n".join(_lines(part, margin)) for part in document if part)


def _lines(part: Part, margin: str) -> list[str]:
    match part:
        case Heading(text, level):
            return [inline(text), "=-."[level - 1] * min(len(text), WIDTH)]
        case Items(items, title):
            marked = [_item(part, item, place) for place, item in enumerate(items, 1)]
            return [inline(title), *marked] if title else marked
        case Table():
            return _indented(_table(part), margin)
        case PageBreak():
            return [" ".join("-" * (WIDTH // 2))]
        case Equations():
            return _indented(part.aligned(WIDTH - len(_INDENT) - 1))
        case Matrices():
            return _indented(matrix_lines(part))
    return [_wrapped(part)]


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        inline(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _item(part: Items, item: str, place: int) -> str:
    if isinstance(part, Lines | Notes):
        return _wrapped(item, "- " if isinstance(part, Notes) else "", "  ")
    return _wrapped(item, f"{place:>2}. ", _INDENT)


def _indented(lines: list[str], margin: str = _INDENT) -> list[str]:
    return [(margin + line).rstrip() for line in lines]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _table(table: Table) -> list[str]:
    header, *rows = (list(map(inline, row)) for row in (table.header, *table.rows))
    widths = [max(map(_width, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: list[str]) -> str:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True)]
        return "  ".join([cells[0] + gaps[0], *map(str.__add__, gaps[1:], cells[1:])])

    rule = ["-" * width for width in widths]
    return [*map(line, [header, rule, *rows]), *_wrapped(table.caption).splitlines()]


def matrix_lines(equation: Matrices) -> list[str]:
    """The sides beside one another, for as long as they fit."""
    rows: list[list[list[str]]] = [[]]
    for place, side in enumerate(equation.sides):
        boxes = [["="]] * bool(place) + [
            [item.strip()] if isinstance(item, str) else _box(item) for item in side if item
        ]
        if rows[-1] and sum(len(box[0]) + 1 for box in rows[-1] + boxes) > WIDTH - len(_INDENT):
            rows.append([[" "]])
        rows[-1] += boxes
    return [line for row in rows for line in ["", *_beside(row)]][1:]


def _box(grid: Grid) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    edges = ["[]"] if len(grid) == 1 else ["⎡⎤", *["⎢⎥"] * (len(grid) - 2), "⎣⎦"]
    rows = ("  ".join(map(str.rjust, row, widths)) for row in grid)
    return [f"{edge[0]} {row} {edge[1]}" for row, edge in zip(rows, edges, strict=True)]


def _beside(boxes: list[list[str]]) -> list[str]:
    height = max(map(len, boxes))
    padded = []
    for box in boxes:
        above, blank = (height - len(box)) // 2, " " * len(box[0])
        padded.append([blank] * above + box + [blank] * (height - above - len(box)))
    return [" ".join(line) for line in zip(*padded, strict=True)]
