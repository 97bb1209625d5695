"""A model's table of coefficients, and what rounding them costs."""

import math

import numpy as np

from gradfit.arrays import Indexes
from gradfit.messages import counted
from gradfit.model.coefficients import coefficient_columns
from gradfit.model.model import Model
from gradfit.views.layout.document import Table
from gradfit.views.numbers import number, probability

DIGITS = 8
_MOST_ROWS = 400
_ROWS_OF_A_LONG_TABLE = 50
_NOTICEABLE = 1e-3  # of a typical residual
_CANCELLING = 100


def printed_coefficients(model: Model) -> Table:
    values = model.line.parameters
    shown = np.arange(not model.plan.intercept, len(values))
    caption = ""
    if len(shown) > _MOST_ROWS:
        nonzero = shown[values[shown] != 0]
        shown = nonzero if len(nonzero) <= _MOST_ROWS else nonzero[:_ROWS_OF_A_LONG_TABLE]
        caption = f"{len(nonzero):,} of {len(values):,} terms are not 0; {len(shown):,} are shown. The JSON has all."
    elif model.objective.l1 and (zeros := np.count_nonzero(values[1:] == 0)):
        shown = shown[(values[shown] != 0) | (shown == 0)]
        caption = f"{zeros:,} of {counted(len(values) - 1, 'term')} {'is' if zeros == 1 else 'are'} 0, and not shown."
    return coefficient_table(model, shown, caption)


def coefficient_table(model: Model, shown: Indexes, caption: str = "") -> Table:
    """A row for each of the parameters at these places. The intercept's place is 0."""
    columns = coefficient_columns(model)
    header = ["Term", "Coefficient"]
    if model.inference is not None:
        tail = 50 * (1 - model.inference.confidence)
        tests = [list(columns)[3], "p", f"{tail:.4g}%", f"{100 - tail:.4g}%"]  # t or z comes first
        header += ["Std. error", *([] if model.quality.exact else tests)]
    rows = [_row(*(column[place] for column in columns.values())) for place in shown - (not model.plan.intercept)]
    return Table(header, [row[: len(header)] for row in rows], caption)


def _row(term: str, value: float, error: float, t: float, p: float, lower: float, upper: float) -> list[str]:
    statistic = f"{t:.2f}" if abs(t) < 1e6 else number(t)
    ends = (number(end, _digits(end, error)) for end in (lower, upper))
    return [term, number(value, DIGITS), number(error, 4), statistic, probability(p), *ends]


def _digits(value: float, error: float) -> int:
    """Enough for the two ends of a narrow interval to differ."""
    return int(min(max(math.log10(abs(value / error)) + 3, 4), 15)) if error > 0 and 0 < abs(value) < math.inf else 4


def rounding_miss(model: Model, digits: int) -> float:
    """By how much a prediction amid the data would be off. 0 unless large terms cancel, so that the miss would show."""
    line = model.line
    typical = model.quality.rmse or 0.0
    terms = np.append(1.0, line.center)
    with np.errstate(all="ignore"):
        if not _CANCELLING * (abs(line.level) + typical) < np.abs(terms * line.parameters).sum() < np.inf:
            return 0.0
    rounded = np.array([float(f"{value:.{digits}g}") for value in line.parameters.tolist()])
    miss = abs(float((rounded - line.parameters) @ terms))
    return miss if miss > max(_NOTICEABLE * typical, 1e-9 * abs(line.level)) else 0.0
