"""A lesson as plain text."""

from gradfit.views.text import WIDTH, bullets, table_text, wrapped
from gradfit.views.worked.document import (
    Document,
    Equations,
    Grid,
    Heading,
    Matrices,
    Notes,
    Numbered,
    PageBreak,
    Part,
    Prose,
    Sentence,
)

_INDENT = "    "


def as_text(document: Document) -> str:
    return "\n\n".join(map(_part, document))


def _part(part: Part) -> str:
    match part:
        case Heading(text, level):
            return f"{text}\n{'=-.'[level - 1] * min(len(text), WIDTH)}"
        case Prose():
            return wrapped("".join(part.pieces))
        case Sentence(text):
            return wrapped(text)
        case Notes(items):
            return "\n".join(bullets(items))
        case Numbered(entries):
            return "\n".join(
                wrapped("".join(entry.pieces), f"{place:>2}. ", _INDENT) for place, entry in enumerate(entries, 1)
            )
        case PageBreak():
            return " ".join("-" * (WIDTH // 2))
        case Equations():
            return _indented(part.aligned(WIDTH - len(_INDENT) - 1))
        case Matrices():
            return _indented(matrix_lines(part))
    return _indented(table_text(part).split("\n"))


def _indented(lines: list[str]) -> str:
    return "\n".join((_INDENT + line).rstrip() for line in lines)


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
