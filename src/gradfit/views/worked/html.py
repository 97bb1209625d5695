"""A lesson as HTML, for a notebook or the report page. It needs no script to set its formulas."""

from gradfit.views.html import list_html, table_html, text_html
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
)
from gradfit.views.worked.terminal import matrix_lines

_WIDTH = 90


def as_html(document: Document) -> str:
    return f'<div class="gradfit tex2jax_ignore mathjax_ignore">{"".join(map(_part, document))}</div>'


def _part(part: Part) -> str:
    match part:
        case Heading(text, level):
            return f"<h{level + 1}>{text_html(text)}</h{level + 1}>"
        case Prose():
            return f"<p>{text_html(''.join(part.pieces))}</p>"
        case Sentence(text):
            return f"<p>{text_html(text)}</p>"
        case Notes(items):
            return list_html(items)
        case Numbered(entries):
            return f"<ol>{''.join(f'<li>{_part(entry)}</li>' for entry in entries)}</ol>"
        case PageBreak():
            return '<hr style="break-after:page">'
        case Equations():
            return _formula(part.aligned(_WIDTH), "pre-wrap")
        case Matrices():
            return _formula(matrix_lines(part), "pre")
    return table_html(part)


def _formula(lines: list[str], spacing: str) -> str:
    body = text_html("\n".join(lines))
    return f'<pre style="overflow-x:auto;white-space:{spacing}">{body}</pre>'
