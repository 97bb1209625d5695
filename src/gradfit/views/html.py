"""A model as HTML, for a notebook or the report page. Every piece of text is escaped here."""

from html import escape

from gradfit.model.model import Model
from gradfit.views.printout import PrintedTable, Printout, printout_of


def text_html(text: str) -> str:
    # A notebook would take what lies between two dollar signs for mathematics, unless they are in different elements.
    return escape(text).replace("$", "<span>$</span>")


def table_html(table: PrintedTable) -> str:
    def row(cells: list[str], tag: str) -> str:
        sides = ["left", *["right"] * (len(cells) - 1)]
        parts = (
            f'<{tag} style="text-align:{side}">{text_html(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row(cells, "td") for cells in table.rows)
    caption = f"<p>{text_html(table.caption)}</p>" if table.caption else ""
    head = row(table.header, "th")
    return f'<div style="overflow-x:auto"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>{caption}'


def list_html(items: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{text_html(item)}</li>' for item in items)}</ul>" if items else ""


def model_html(model: Model) -> str:
    return printout_html(printout_of(model))


def printout_html(printout: Printout) -> str:
    parts = [
        f"<p><strong>{text_html(printout.title)}</strong></p>",
        list_html(printout.account),
        table_html(printout.coefficients),
        f"<p>{'<br>'.join(map(text_html, printout.figures))}</p>",
        *map(table_html, printout.diagnostics),
        list_html(printout.notes),
    ]
    return f'<div class="gradfit tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
