"""The report's table of coefficients: the strongest terms first, and those that are zero set aside."""

import numpy as np
from msgspec import Struct

from gradfit.views.coefficients import coefficient_table
from gradfit.views.layout.document import Table
from gradfit.views.numbers import number
from gradfit.views.plots.data import PlotData

_MOST_TERMS = 2000


class RankedTerms(Struct, frozen=True):
    table: Table
    zero_count: int
    zeros: list[str]  # the first of their names


def ranked_terms(fit: PlotData) -> RankedTerms:
    """A term's effect is its slope times its standard deviation. Without the deviations, the model's order stands."""
    model, slopes = fit.model, fit.model.line.slopes
    effects = None if fit.summary is None and fit.sample is None else slopes * fit.spreads
    order = np.arange(len(slopes)) if effects is None else np.argsort(-np.abs(effects), kind="stable")
    is_zero = (slopes == 0) & (model.objective.penalized or model.descent.optimizer == "auto")
    nonzero, zeros = order[~is_zero[order]], np.flatnonzero(is_zero)
    places = np.array([0] * model.plan.intercept + (nonzero[:_MOST_TERMS] + 1).tolist(), dtype=np.int64)
    table = coefficient_table(model, places)
    header, rows, captions = table.header, table.rows, []
    if effects is not None and len(slopes) > 1:
        header = [*header, "Effect"]
        shown = np.concatenate([[np.nan], effects])[places]
        rows = [[*row, number(effect, 4)] for row, effect in zip(rows, shown, strict=True)]
        captions.append(f"A term's effect is the change in {fit.target} for one standard deviation of the term.")
    if len(nonzero) > _MOST_TERMS:
        captions.append(f"{_MOST_TERMS:,} of the {len(nonzero):,} terms that are not 0 are shown. The JSON has all.")
    names = [model.plan.names[index] for index in zeros[:_MOST_TERMS]]
    return RankedTerms(Table(header, rows, " ".join(captions)), len(zeros), names)
