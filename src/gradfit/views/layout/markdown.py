"""A document as Markdown."""

import re

from gradfit.views.layout import tex
from gradfit.views.layout.document import (
    Document,
    Equations,
    Heading,
    Items,
    Matrices,
    Numbered,
    PageBreak,
    Part,
    Table,
    inline,
)

# Markup, and the parts of a web or mail address that would turn it into a link.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|~$&#@^{}]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def as_markdown(document: Document) -> str:
    return "\n\n".join(_part(part).strip() for part in document if part)


def _escaped(text: str) -> str:
    return inline(text, lambda words: _ACTIVE.sub(r"\\\g<0>", words), tex.in_dollars)


def _part(part: Part) -> str:
    match part:
        case Heading(text, level):
            return f"{'#' * level} {_escaped(text)}"
        case Items(items, title):
            mark = "{}. " if isinstance(part, Numbered) else "- "
            lines = (mark.format(place) + _escaped(item) for place, item in enumerate(items, 1))
            return "\n".join([_escaped(title), "", *lines])
        case Table(header, rows, caption):
            names, *cells = (map(_escaped, row) for row in (header, *rows))
            alignment = [":--", *["--:"] * (len(header) - 1)]
            return "".join(f"| {' | '.join(row)} |\n" for row in (names, alignment, *cells)) + f"\n{_escaped(caption)}"
        case PageBreak():
            return "---"
        case Equations():
            return f"$$\n\\begin{{aligned}}\n{tex.aligned(part)}\n\\end{{aligned}}\n$$"
        case Matrices():
            return f"$$\n{tex.matrices(part)}\n$$"
    return _escaped(part)
