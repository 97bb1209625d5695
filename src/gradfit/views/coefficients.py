"""A model's table of coefficients, and what rounding them costs."""

import math

import numpy as np

from gradfit.arrays import Indexes, Mask
from gradfit.messages import counted, listed
from gradfit.model.coefficients import coefficient_columns
from gradfit.model.model import Model
from gradfit.terms.plan import term_name
from gradfit.terms.restrictions import term_places
from gradfit.views.layout.document import Table
from gradfit.views.numbers import number, probability

DIGITS = 8
_MOST_ROWS = 400
_ROWS_OF_A_LONG_TABLE = 50
_MOST_LEVELS = 60
_LEVELS_WHEN_FOLDED = 5
_NOTICEABLE = 1e-3  # of a typical residual
_CANCELLING = 100


def left_out(model: Model) -> Mask:
    """For the intercept and each slope: whether it is 0 only because the data do not determine it."""
    errors = np.zeros(model.plan.width + 1) if model.inference is None else model.inference.std_errors
    found: Mask = np.isnan(errors)
    found[[relation.terms[0] + 1 for relation in model.relations]] = True
    found &= model.line.parameters == 0
    return found


def printed_coefficients(model: Model) -> Table:
    """As many rows as a reader can use. A note names the terms that fixed effects determine."""
    plan = model.plan
    shown = np.append(plan.intercept, ~left_out(model)[1:] | (model.absorbed is None))
    remarks = []
    if (model.objective.l1 or plan.width > _MOST_ROWS) and (zeros := np.count_nonzero(model.line.slopes == 0)):
        shown[1:] &= model.line.slopes != 0
        remarks.append(f"{zeros:,} of {counted(plan.width, 'term')} {'is' if zeros == 1 else 'are'} 0, and not shown.")
    most_levels = _MOST_LEVELS if shown.sum() <= _MOST_ROWS else _LEVELS_WHEN_FOLDED
    hidden = []
    for term, span in zip(plan.terms, term_places(plan), strict=True):
        levels = span.start + np.flatnonzero(shown[span])
        if len(levels) > most_levels and any(factor.categorical for factor in term):
            shown[levels[_LEVELS_WHEN_FOLDED:]] = False
            hidden.append(f"{counted(len(levels) - _LEVELS_WHEN_FOLDED, 'more level')} of {term_name(term)}")
    places = np.flatnonzero(shown)
    if len(places) > _MOST_ROWS:
        hidden.append(f"{len(places) - _ROWS_OF_A_LONG_TABLE:,} more terms")
        places = places[:_ROWS_OF_A_LONG_TABLE]
    if hidden:
        remarks.append(f"Not shown: {listed(hidden)}. The JSON and to_pandas() have all.")
    return coefficient_table(model, places, " ".join(remarks))


def coefficient_table(model: Model, shown: Indexes, caption: str = "") -> Table:
    """A row for each of the parameters at these places. The intercept's place is 0."""
    columns = coefficient_columns(model)
    header = ["Term", "Coefficient"]
    if model.inference is not None:
        tail = 50 * (1 - model.inference.confidence)
        tests = [list(columns)[3], "p", f"{tail:.4g}%", f"{100 - tail:.4g}%"]  # t or z comes first
        header += ["Std. error", *([] if model.quality.exact else tests)]
    rows = []
    for place in shown - (not model.plan.intercept):
        term, value, error, t, p, lower, upper, *ratios = (column[place] for column in columns.values())
        statistic = f"{t:.2f}" if abs(t) < 1e6 else number(t)
        ends = (number(end, _digits(end, error)) for end in (lower, upper))
        cells = [term, number(value, DIGITS), number(error, 4), statistic, probability(p), *ends]
        rows.append(cells[: len(header)] + [number(ratio, 4) for ratio in ratios])
    if "ratio" in columns:
        header.append("Odds ratio" if model.objective.loss == "logistic" else "Rate ratio")
    return Table(header, rows, caption)


def _digits(value: float, error: float) -> int:
    """Enough for the two ends of a narrow interval to differ."""
    return int(min(max(math.log10(abs(value / error)) + 3, 4), 15)) if error > 0 and 0 < abs(value) < math.inf else 4


def rounding_miss(model: Model, digits: int) -> float:
    """By how much a prediction amid the data would be off. 0 unless large terms cancel, so that the miss would show."""
    line = model.line
    typical = model.quality.rmse or float(model.objective.is_likelihood)
    terms = np.append(1.0, line.center)
    with np.errstate(all="ignore"):
        if not _CANCELLING * (abs(line.level) + typical) < np.abs(terms * line.parameters).sum() < np.inf:
            return 0.0
    rounded = np.array([float(f"{value:.{digits}g}") for value in line.parameters.tolist()])
    miss = abs(float((rounded - line.parameters) @ terms))
    return miss if miss > max(_NOTICEABLE * typical, 1e-9 * abs(line.level)) else 0.0
