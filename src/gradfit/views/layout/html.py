"""A document as HTML, for a notebook or the report page. It needs no script to set its formulas."""

from html import escape

from gradfit.views.layout.document import (
    Document,
    Equations,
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
from gradfit.views.layout.text import matrix_lines

_WIDTH = 90


def as_html(document: Document) -> str:
    return f'<div class="gradfit tex2jax_ignore mathjax_ignore">{"".join(map(part_html, document))}</div>'


def part_html(part: Part) -> str:
    match part:
        case Heading(text, level):
            return _element(f"h{level + 1}", text)
        case Items(items, title):
            return (title and f"<p>{_element('strong', title)}</p>") + (_list(part) if items else "")
        case Table(header, rows, caption):
            body = "".join(_row(cells, "td") for cells in rows)
            table = f"<table><thead>{_row(header, 'th')}</thead><tbody>{body}</tbody></table>"
            return f'<div style="overflow-x:auto">{table}</div>{part_html(caption)}'
        case PageBreak():
            return '<hr style="break-after:page">'
        case Equations():
            return _formula(part.aligned(_WIDTH), "pre-wrap")
        case Matrices():
            return _formula(matrix_lines(part), "pre")
    return part and _element("p", part)


def _escaped(text: str) -> str:
    # A notebook would take what lies between two dollar signs for mathematics, unless they are in different elements.
    return escape(inline(text)).replace("$", "<span>$</span>")


def _element(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{_escaped(text)}</{tag}>"


def _list(part: Items) -> str:
    if isinstance(part, Lines):
        return f"<p>{'<br>'.join(map(_escaped, part.items))}</p>"
    tag = "ul" if isinstance(part, Notes) else "ol"
    return f"<{tag}>{''.join(_element('li', item) for item in part.items)}</{tag}>"


def _row(cells: list[str], tag: str) -> str:
    figures = "".join(_element(tag, cell, ' style="text-align:right"') for cell in cells[1:])
    name = _element(tag, cells[0], ' style="text-align:left"')
    return f"<tr>{name}{figures}</tr>"


def _formula(lines: list[str], spacing: str) -> str:
    body = escape("\n".join(lines))
    return f'<pre style="overflow-x:auto;white-space:{spacing}">{body}</pre>'
