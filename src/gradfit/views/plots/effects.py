"""The panels that show the model along one column: its effects, and its line for each level of a category."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from gradfit.analysis.effects import along, extent_of, levels_along, obstacle
from gradfit.arrays import Floats, Matrix
from gradfit.errors import InputError
from gradfit.model.coefficients import summary_for
from gradfit.model.predict import fitted
from gradfit.tables import Labels
from gradfit.terms.columns import Columns
from gradfit.terms.encode import design_matrix
from gradfit.terms.expressions import columns_in
from gradfit.terms.inverse import invert, invertible
from gradfit.terms.matrix import dense
from gradfit.terms.restrictions import term_places
from gradfit.views.plots.canvas import BLUE, COLOURS, finish, named_intervals, scatter
from gradfit.views.plots.data import PlotData, label

_MOST_EFFECTS = 12
_POINTS = 128


def columns_to_show(fit: PlotData) -> list[str]:
    summary_for(fit.model, "effects")
    columns = dict.fromkeys([*fit.model.plan.features, *fit.model.plan.levels])
    if not (names := [name for name in columns if obstacle(fit.model, name) is None]):
        raise InputError("No column of this model has an effect that the data determine apart from the others.")
    return names[:_MOST_EFFECTS]


def effect(axes: Axes, fit: PlotData, column: str) -> None:
    model = fit.model
    plan = model.plan
    interval = "confidence" if model.inference else None
    if levels := levels_along(model, column):
        named_intervals(axes, list(map(label, levels)), along(model, column, levels, interval))
    else:
        extent = extent_of(model, column, "effects")
        x = np.linspace(extent.low, extent.high, _POINTS)
        prediction, lower, upper = along(model, column, x, interval).T
        axes.fill_between(x, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(x, prediction, color=BLUE, linewidth=2)
    target = label(columns_in(plan.target)[0]) if invertible(plan.target) else fit.target
    names = label(column), f"predicted {target}"
    remarks = ["others at their means"] * (len(plan.features) > 1)
    remarks += [f"{100 * model.inference.confidence:.4g}% intervals"] if model.inference else []
    across, up = names[::-1] if levels else names
    finish(axes, f"Effect of {label(column)}", across, up, ", ".join(remarks))
    if plan.type_of(column).kind == "date":  # Matplotlib also counts days from 1970
        axes.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]


def level_curves(axes: Axes, fit: PlotData, title: str) -> list[tuple[Artist, str]]:
    """A model of a number and a category, as a curve for each level, with their legend. Of any other, nothing."""
    plan = fit.model.plan
    if (len(plan.features), len(plan.levels), len(plan.numbers)) != (2, 1, 1) or plan.fills or fit.rows.sparse:
        return []
    ((category, levels),) = plan.levels.items()
    name = plan.numbers[0]
    spans = zip(plan.terms, term_places(plan), strict=True)
    alone = [(term[0].of, span.start - 1) for term, span in spans if len(term) == 1 and not term[0].categorical]
    alone = sorted((pair for pair in alone if invertible(pair[0])), key=lambda pair: pair[0] != name)
    if len(levels) > len(COLOURS) or not alone or fit.rows.offset is not None:
        return []
    x = invert(alone[0][0], fit.column(alone[0][1]))

    def terms(level: str, values: Floats) -> Matrix:
        columns = Columns({name: values}, range(len(values)), labels={category: Labels.of([level] * len(values))})
        return dense(design_matrix(plan, columns)[0])

    # The sample holds only terms, so a row's level is the one that would give its terms.
    codes = np.argmin([np.abs(terms(level, x) - fit.rows.x).sum(axis=1) for level in levels], axis=0)
    entries: list[tuple[Artist, str]] = []
    for code, colour in zip(np.unique(codes), COLOURS, strict=False):
        own = codes == code
        scatter(axes, x[own], fit.rows.y[own], colour, len(x))
        grid = np.linspace(x[own].min(), x[own].max(), _POINTS)
        heights = fit.loss.mean(fitted(fit.model.line, terms(levels[code], grid)))
        (line,) = axes.plot(grid, heights, color=colour, linewidth=2)
        entries.append((line, label(levels[code])))
    finish(axes, title, label(name), fit.target, fit.sampling)
    return entries
