"""Plain text for a terminal. There is no markup in it, so a name is never taken for any."""

import textwrap
import unicodedata

from gradfit.model.model import Model, Score
from gradfit.views.printout import PrintedTable, Printout, printout_of, score_line

WIDTH = 100


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def table_text(table: PrintedTable) -> str:
    widths = [max(map(_width, column)) for column in zip(table.header, *table.rows, strict=True)]

    def line(cells: list[str]) -> str:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True)]
        return "  ".join([cells[0] + gaps[0], *map(str.__add__, gaps[1:], cells[1:])]).rstrip()

    lines = [line(table.header), line(["-" * width for width in widths]), *map(line, table.rows)]
    return "\n".join([*lines, *filter(None, [table.caption])])


def wrapped(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )


def bullets(notes: list[str]) -> list[str]:
    return [wrapped(note, "- ", "  ") for note in notes]


def model_text(model: Model) -> str:
    return printout_text(printout_of(model))


def printout_text(printout: Printout) -> str:
    paragraphs = [
        "\n".join([printout.title, *bullets(printout.account)]),
        table_text(printout.coefficients),
        "\n".join(wrapped(line, rest="  ") for line in printout.figures),
        *map(table_text, printout.diagnostics),
        "\n".join(bullets(printout.notes)),
    ]
    return "\n\n".join(filter(None, paragraphs))


def score_text(score: Score) -> str:
    return wrapped(score_line(score))
