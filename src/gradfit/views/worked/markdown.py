"""A lesson as Markdown."""

import re

from gradfit.views.worked import tex
from gradfit.views.worked.document import (
    Document,
    Equations,
    Heading,
    Matrices,
    Notes,
    Numbered,
    PageBreak,
    Part,
    Prose,
    Sentence,
    Symbol,
)

# Markup, and the parts of a web or mail address that would turn it into a link.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|~$&#@^{}]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def as_markdown(document: Document) -> str:
    return "\n\n".join(map(_part, document))


def escaped(text: str) -> str:
    return f"${tex.formula(text)}$" if isinstance(text, Symbol) else _ACTIVE.sub(r"\\\g<0>", text)


def _part(part: Part) -> str:
    match part:
        case Heading(text, level):
            return f"{'#' * level} {escaped(text)}"
        case Prose():
            return "".join(map(escaped, part.pieces))
        case Sentence(text):
            return escaped(text)
        case Notes(items):
            return "\n".join(f"- {escaped(item)}" for item in items)
        case Numbered(entries):
            return "\n".join(f"{place}. {_part(entry)}" for place, entry in enumerate(entries, 1))
        case PageBreak():
            return "---"
        case Equations():
            return f"$$\n\\begin{{aligned}}\n{tex.aligned(part)}\n\\end{{aligned}}\n$$"
        case Matrices():
            return f"$$\n{tex.matrices(part)}\n$$"
    header, *rows = (list(map(escaped, row)) for row in (part.header, *part.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, [":--", *["--:"] * (len(header) - 1)], *rows))
