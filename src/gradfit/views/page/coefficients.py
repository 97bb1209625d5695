"""The report's table of coefficients: the strongest terms first, and those that are zero set aside."""

import numpy as np

from gradfit.views.coefficients import coefficient_table
from gradfit.views.layout.document import Table
from gradfit.views.numbers import number
from gradfit.views.plots.data import PlotData

_MOST_TERMS = 2000


def ranked_terms(fit: PlotData) -> tuple[Table, list[str]]:
    """The table, and the names of the terms that are zero.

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
