"""The panels that show the coefficients with their intervals. They need the model alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gradfit.arrays import Floats
from gradfit.model.coefficients import coefficient_columns
from gradfit.model.model import Model
from gradfit.terms.plan import Factor, Plan, term_name
from gradfit.terms.restrictions import term_places
from gradfit.views.coefficients import left_out
from gradfit.views.plots.canvas import BLUE, GREY, LITERAL, MOST_NAMES, finish, named_intervals
from gradfit.views.plots.data import label

_MOST_CATEGORIES = 8
_MOST_TICKS = 12


def panels_of(model: Model) -> list[Callable[[Axes], None]]:
    """A panel along the levels of each category, or of its product with numbers; and one for all the other terms."""
    plan = model.plan
    columns = coefficient_columns(model)
    figures = np.column_stack([columns[name] for name in ("coefficient", "lower", "upper")])[int(plan.intercept) :]
    absent = left_out(model)[1:]
    remark = f"{100 * model.inference.confidence:.4g}% intervals" if model.inference else "no intervals"
    panels: list[Callable[[Axes], None]] = []
    others: list[int] = []
    for term, span in zip(plan.terms, term_places(plan), strict=True):
        places = [place - 1 for place in span if not absent[place - 1]]
        categories = [factor for factor in term if factor.categorical]
        if len(categories) == 1 and len(places) > 1 and len(panels) < _MOST_CATEGORIES:
            levels = plan.levels_of(categories[0])
            found = {levels[place + 1 - span.start]: figures[place] for place in places}
            panels.append(partial(_along_levels, plan, term_name(term), categories[0], found, remark))
        else:
            others += places
    if len(others) > MOST_NAMES:
        remark += f"; the first {MOST_NAMES} of {len(others):,} terms"
    if shown := others[:MOST_NAMES]:
        panels.insert(0, partial(_by_term, [plan.names[place] for place in shown], figures[shown], remark))
    return panels


def _by_term(names: list[str], figures: Floats, remark: str, axes: Axes) -> None:
    named_intervals(axes, list(map(label, names)), figures)
    axes.axvline(0, color=GREY, linewidth=1)
    finish(axes, "Coefficients", "coefficient", "", remark)


def _along_levels(plan: Plan, title: str, category: Factor, found: dict[str, Floats], remark: str, axes: Axes) -> None:
    """The level that the others are measured against is a hollow dot at zero."""
    levels = _in_order(plan, str(category.of))
    places = [place for place, level in enumerate(levels) if level in found]
    estimates, lower, upper = np.array([found[levels[place]] for place in places]).T
    axes.plot(places, estimates, "o", color=BLUE)
    axes.vlines(places, lower, upper, color=BLUE)
    axes.axhline(0, color=GREY, linewidth=1)
    baselines = [place for place, level in enumerate(levels) if level not in found]
    axes.plot(baselines, [0] * len(baselines), "o", color=BLUE, markerfacecolor="white")
    finish(axes, label(title), label(str(category.of)), "coefficient", remark)
    stride = -(-len(levels) // _MOST_TICKS)
    names = list(map(label, levels[::stride]))
    slant: dict[str, Any] = (
        {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if len("  ".join(names)) > 45 else {}
    )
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
