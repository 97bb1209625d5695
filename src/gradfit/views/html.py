"""A model as HTML, for a notebook or the report page. Every piece of text is escaped here."""

from html import escape

from gradfit.model.model import Model
from gradfit.views.sheet import Table, sheet_of


def _text(text: str) -> str:
    # A notebook would take what lies between two dollar signs for mathematics, unless they are in different elements.
    return escape(text).replace("$", "<span>$</span>")


def table_html(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        sides = ["left", *["right"] * (len(cells) - 1)]
        parts = (
            f'<{tag} style="text-align:{side}">{_text(cell)}</{tag}>' for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row(cells, "td") for cells in table.rows)
    caption = f"<p>{_text(table.caption)}</p>" if table.caption else ""
    head = row(table.header, "th")
    return f'<div style="overflow-x:auto"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>{caption}'


def _list(items: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{_text(item)}</li>' for item in items)}</ul>" if items else ""


def model_html(model: Model) -> str:
    sheet = sheet_of(model)
    parts = [
        f"<p><strong>{_text(sheet.title)}</strong></p>",
        _list(sheet.account),
        table_html(sheet.coefficients),
        f"<p>{'<br>'.join(map(_text, sheet.figures))}</p>",
        *map(table_html, sheet.diagnostics),
        _list(sheet.notes),
    ]
    return f'<div class="gradfit tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
