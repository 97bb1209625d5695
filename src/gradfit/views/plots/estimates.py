"""The panels of estimates with their intervals: the coefficients, and the effect of each feature."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from gradfit.analysis.effects import effect_curve, levels_along, obstacle
from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.model.coefficients import figures_of, summary_for
from gradfit.model.model import Model
from gradfit.model.predict import predicted
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import Plan, term_name
from gradfit.views.coefficients import left_out
from gradfit.views.plots.canvas import BLUE, GREY, LITERAL, finish
from gradfit.views.plots.data import label

Panel = Callable[[Axes], None]

_MOST_CATEGORIES = 8
_MOST_EFFECTS = 12
_MOST_NAMES = 25
_MOST_TICKS = 12
_POINTS = 128
_SLANTED: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}


def _intervals(model: Model) -> str:
    return f"{100 * model.inference.confidence:.4g}% intervals" if model.inference else "no intervals"


def _named_intervals(axes: Axes, names: Any, figures: Floats) -> None:
    """From the top down, a dot and a bar for each row of (estimate, lower, upper). Too many names would overlap."""
    places = range(len(names))
    estimates, lower, upper = figures.T
    axes.plot(estimates, places, "o", color=BLUE)
    axes.hlines(places, lower, upper, color=BLUE)
    axes.set_ylim(len(names) - 0.5, -0.5)
    if len(names) <= _MOST_NAMES:
        axes.set_yticks(places, list(map(label, names)), **LITERAL)


def coefficient_panels(model: Model) -> list[Panel]:
    """A panel along the levels of each category, or of its product with numbers; and one for all the other terms."""
    plan = model.plan
    columns = figures_of(model, model.line.parameters)
    figures = np.column_stack([columns[name] for name in ("coefficient", "lower", "upper")])[1:]
    absent = left_out(model)[1:]
    panels: list[Panel] = []
    others: list[int] = []
    for term, start, width in zip(plan.terms, plan.starts, plan.widths, strict=True):
        places = [place for place in range(start, start + width) if not absent[place]]
        categories = [factor for factor in term if factor.categorical]
        if len(categories) == 1 and len(places) > 1 and len(panels) < _MOST_CATEGORIES:
            levels = plan.levels_of(categories[0])
            found = {levels[place - start]: figures[place] for place in places}
            panels.append(partial(_along_levels, model, term_name(term), str(categories[0].of), found))
        else:
            others += places
    if not panels and not others:
        raise InputError("The panel 'coefficients' needs a term with a coefficient, and this model has none.")
    return [partial(_by_term, model, others, figures)] * bool(others) + panels


def _by_term(model: Model, places: list[int], figures: Floats, axes: Axes) -> None:
    shown = places[:_MOST_NAMES]
    _named_intervals(axes, [model.plan.names[place] for place in shown], figures[shown])
    axes.axvline(0, color=GREY, linewidth=1)
    cut = f"; the first {_MOST_NAMES} of {len(places):,} terms" * (shown != places)
    finish(axes, "Coefficients", "coefficient", "", _intervals(model) + cut)


def _along_levels(model: Model, title: str, category: str, found: dict[str, Floats], axes: Axes) -> None:
    """The level that the others are measured against is a hollow dot at zero."""
    levels = _in_order(model.plan, category)
    fitted = np.isin(levels, list(found))
    places = np.flatnonzero(fitted)
    estimates, lower, upper = np.transpose([found[levels[place]] for place in places])
    axes.plot(places, estimates, "o", color=BLUE)
    axes.vlines(places, lower, upper, color=BLUE)
    axes.axhline(0, color=GREY, linewidth=1)
    baselines = np.flatnonzero(~fitted)
    axes.plot(baselines, 0 * baselines, "o", color=BLUE, markerfacecolor="white")
    finish(axes, label(title), label(category), "coefficient", _intervals(model))
    stride = -(-len(levels) // _MOST_TICKS)
    names = list(map(label, levels[::stride]))
    slant = _SLANTED if len("  ".join(names)) > 45 else {}
    axes.set_xticks(range(0, len(levels), stride), names, **LITERAL, **slant)


def _in_order(plan: Plan, category: str) -> list[str]:
    """A baseline that was chosen stands first in the plan. Among numbers or dates, it goes back to its place."""
    levels = list(plan.levels[category])
    if category not in plan.baselines:
        return levels
    try:
        return sorted(levels, key=float)
    except ValueError:
        return sorted(levels) if levels[1:] == sorted(levels[1:]) else levels


def effect_panels(model: Model) -> list[Panel]:
    summary_for(model, "effects")
    columns = dict.fromkeys([*model.plan.features, *model.plan.levels])
    if not (names := [name for name in columns if obstacle(model, name) is None]):
        raise InputError("No column of this model has an effect that the data determine apart from the others.")
    return [partial(_effect, model, name) for name in names[:_MOST_EFFECTS]]


def _effect(model: Model, column: str, axes: Axes) -> None:
    plan = model.plan
    values, figures = effect_curve(model, column, _POINTS)
    if levels := levels_along(model, column):
        _named_intervals(axes, levels, figures)
    else:
        prediction, lower, upper = figures.T
        axes.fill_between(values, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(values, prediction, color=BLUE, linewidth=2)
    target = label(name_of(predicted(plan)))
    names = label(column), f"predicted {target}"
    remark = "others at their means, " * (len(plan.features) > 1) + _intervals(model)
    across, up = names[::-1] if levels else names
    finish(axes, f"Effect of {label(column)}", across, up, remark)
    if plan.type_of(column).kind == "date":  # Matplotlib also counts days from 1970
        axes.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
