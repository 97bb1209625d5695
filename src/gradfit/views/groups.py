"""Fits by group, as a table with a row for each group and term, and as a document."""

from typing import Any

import numpy as np

from gradfit.arrays import Floats
from gradfit.messages import counted, unused_name
from gradfit.model.coefficients import figures_of
from gradfit.model.groups import Groups
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import INTERCEPT
from gradfit.views.layout.document import Document, Notes, Table
from gradfit.views.numbers import number
from gradfit.views.printout import rows_words

_MOST_GROUPS = 30
_MOST_TERMS = 6


def _figures(groups: Groups) -> tuple[dict[str, Floats], Floats]:
    """The figures of each group's parameters, and each group's R². NaN where there is none."""
    stack = groups.stack
    plan = groups.shared.plan
    blank = np.full((len(groups.levels), plan.width + 1), np.nan)
    figures = {name: blank.copy() for name in figures_of(groups.shared, blank)}

    def fill(places: Any, *fit: Any) -> None:
        for name, values in figures_of(*fit).items():
            figures[name][places] = values

    r_squared = blank[:, 0]
    r_squared[groups.stacked] = 1 - stack.squares / stack.total_squares
    for group, model in groups.apart.items():
        r_squared[group] = model.quality.r_squared
        fill(group, model, model.line.parameters)
    sizes = groups.rows[groups.stacked]
    for size in np.unique(sizes):  # groups of one size share their t distribution
        alike = sizes == size
        places = groups.stacked[alike]
        fill(places, groups.model(places[0]), stack.parameters[alike], stack.std_errors[alike])
    return {name: values[:, int(not plan.intercept) :] for name, values in figures.items()}, r_squared


def _terms(groups: Groups) -> list[str]:
    plan = groups.shared.plan
    return [INTERCEPT, *plan.names][not plan.intercept :]


def group_columns(groups: Groups) -> dict[str, Any]:
    """The groups' own columns come first, and give way where a name is taken."""
    figures, r_squared = _figures(groups)
    terms = _terms(groups)
    count = len(groups.levels)

    def repeated(values: list[Any]) -> list[Any]:
        return [value for value in values for _ in terms]

    columns: dict[str, Any] = {"term": terms * count}
    columns |= {name: values.ravel() for name, values in figures.items()}
    columns["rows"] = groups.rows.astype(int).repeat(len(terms))
    columns["r_squared"] = r_squared.repeat(len(terms))
    columns["problem"] = repeated(list(map(groups.problems.get, range(count))))
    keys = zip(groups.levels.columns, groups.levels.labels, strict=True)
    return {unused_name(name, columns): repeated(labels) for name, labels in keys} | columns


def groups_document(groups: Groups) -> Document:
    shared = groups.shared
    count = len(groups.levels)
    terms = _terms(groups)
    fit = "fit" if shared.objective.loss_function.quadratic else f"{shared.objective.loss} fit"
    share = "Deviance explained" if shared.objective.is_likelihood else "R²"
    title = f"{counted(count - len(groups.failures), fit)} for {name_of(shared.plan.target)}, by {groups.levels.name}"
    lines = []
    for group in range(min(count, _MOST_GROUPS)):
        figures: list[float | None] = [None] * (1 + len(terms))
        if group not in groups.failures:
            model = groups.model(group)
            figures = [model.quality.r_squared, *model.line.parameters[-len(terms) :]]
        cells = map(number, figures[: 1 + _MOST_TERMS])
        lines.append([groups.levels.spelled(group), f"{int(groups.rows[group]):,}", *cells])
    cut = [f"{_MOST_GROUPS} of {count:,} groups"] * (count > _MOST_GROUPS)
    cut += [f"{_MOST_TERMS} of {len(terms):,} terms"] * (len(terms) > _MOST_TERMS)
    caption = f"The first {' and '.join(cut)}. The JSON and to_pandas() have all." if cut else ""
    return [
        Notes([note.message for note in shared.notes], f"{title}: {rows_words(shared)}"),
        Table([groups.levels.name, "Rows", share, *terms[:_MOST_TERMS]], lines, caption),
    ]
