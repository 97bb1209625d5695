"""The report's page. This imports Matplotlib."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit.views import printout
from gradfit.views.coefficients import coefficient_table
from gradfit.views.layout.document import Document, Table
from gradfit.views.layout.html import as_html
from gradfit.views.layout.shown import Shown
from gradfit.views.numbers import number
from gradfit.views.page.template import render
from gradfit.views.plots.canvas import rendered
from gradfit.views.plots.data import PlotData
from gradfit.views.plots.panels import HOW_TO_READ, draw

_MOST_TERMS = 2000


def _ranked_terms(fit: PlotData) -> tuple[Table, list[str]]:
    """The coefficients, strongest first, and the names of the terms that are zero.

    A term's effect is its slope times its standard deviation. Without the deviations, the model's order stands.
    """
    model = fit.model
    slopes = model.line.slopes
    ranked = len(slopes) > 1 and (fit.summary is not None or fit.sample is not None)
    effects = slopes * (fit.spreads if ranked else 0.0)
    order = np.argsort(-np.abs(effects), kind="stable")
    is_zero = (slopes == 0) & (model.objective.penalized or model.descent.optimizer == "auto")
    nonzero = order[~is_zero[order]]
    places = np.append(0, nonzero[:_MOST_TERMS] + 1)[not model.plan.intercept :]
    scale = f"the linear prediction of {fit.target}" if model.objective.is_likelihood else fit.target
    caption = f"A term's effect is the change in {scale} for one standard deviation of the term." * ranked
    if len(nonzero) > _MOST_TERMS:
        caption += f" {_MOST_TERMS:,} of the {len(nonzero):,} terms that are not 0 are shown. The JSON has all."
    table = coefficient_table(model, places, caption)
    if ranked:
        table.header.append("Effect")
        for row, effect in zip(table.rows, np.append(np.nan, effects)[places], strict=True):
            row.append(number(effect, 4))
    return table, [model.plan.names[index] for index in np.flatnonzero(is_zero)]


def _picture(fit: PlotData, name: str) -> tuple[str, str, str]:
    """A PNG in base 64, its description and its caption."""
    figure = draw(fit.model, fit, [name])
    axes = figure.axes[0]
    legend = axes.get_legend()
    texts = [*axes.texts[-1:], *(legend.get_texts() if legend else [])]
    facts = [f"{axes.get_title('left')}: {axes.get_ylabel()} against {axes.get_xlabel()}"]
    facts += filter(None, (text.get_text() for text in texts))
    return base64.b64encode(rendered(figure, "png")).decode(), "; ".join(facts), HOW_TO_READ[name]


def report_page(
    fit: PlotData,
    panels: list[str],
    sliders: dict[str, Any] | None,
    lesson: Document,
    gaps: list[str],
    analyses: Sequence[Shown],
) -> str:
    """`sliders` is what report.js plays. `gaps` says what the page lacks, and why."""
    opening = printout.opening(fit.model)
    return render(
        "report",
        charts=sliders is not None,
        title=opening.title,
        account=opening.items,
        figures=printout.figures(fit.model).items,
        notes=printout.closing(fit.model).items + gaps,
        diagnostics=list(printout.diagnostics(fit.model)),
        terms=_ranked_terms(fit),
        pictures=[_picture(fit, name) for name in panels],
        analyses=analyses,
        recorded=sliders,
        lesson=lesson and as_html(lesson),
    )
