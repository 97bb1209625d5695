"""The prediction along one column, with the others at their means."""

import math
import re
from typing import Any

import numpy as np

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import listed, option, quoted, suggestion, unused_name
from gradfit.model.coefficients import own_intercept, refuse_if_absorbed, summary_for
from gradfit.model.model import Model
from gradfit.model.predict import predictions
from gradfit.model.relations import undetermined_averages
from gradfit.model.unseen import averaging_model
from gradfit.records import replace
from gradfit.sources import numbers
from gradfit.tables import Labels
from gradfit.terms.columns import Columns
from gradfit.terms.encode import design_matrix, faulty
from gradfit.terms.expressions import columns_in, label_tests, name_of
from gradfit.terms.extents import Extent
from gradfit.terms.plan import AVERAGE_LEVEL, Factor

_POINTS = 21
_OTHER_LABEL = "(other)"
_NUMBER = re.compile(r"-?[0-9]*\.?[0-9]+")
_DAY = np.timedelta64(1, "D")


def extent_of(model: Model, name: str, wanted: str) -> Extent:
    kept, plan = summary_for(model, wanted), model.plan
    if name in kept.extents:
        return kept.extents[name]
    if name not in plan.bare:
        raise InputError(f"For {wanted}, the model needs the range of {quoted(name)}, which it lacks. Fit it again.")
    # A file in format 1 has no ranges. This is that of values that are spread evenly.
    moments, place = kept.summary.moments, plan.starts[plan.bare[name]]
    mean, half = float(moments.mean_with()[place]), math.sqrt(3) * float(moments.spread[place])
    return Extent(moments.weight, mean, mean - half, mean + half)


def along(model: Model, column: str, values: Any, interval: str | None, weights: Floats | None = None) -> Floats:
    """What `predictions` gives at these values of the column.

    A category's mean is its levels in their shares, and so is that of a condition on a label.
    """
    plan, count = model.plan, len(values)
    others = {name: of for name, of in plan.measured.items() if column not in columns_in(of)}
    named = {name: np.full(count, extent_of(model, name, "effects").mean) for name in others}
    averaged = (name for name, of in plan.groupings.items() if column not in columns_in(of))
    labels = dict.fromkeys(averaged, Labels.of([AVERAGE_LEVEL] * count)) if plan.levels else {}
    if levels_along(model, column):
        labels[column] = Labels.of(values)
    if column in plan.measured:
        named[column] = np.array(values, dtype=float)
    averaging = averaging_model(model)
    held = {Factor(of): Factor(name) for name, of in others.items()}
    terms = tuple(tuple(held.get(factor, factor) for factor in term) for term in plan.terms)
    x, faults = design_matrix(replace(averaging.plan, terms=terms), Columns(named, range(count), labels=labels))
    found = predictions(averaging, x, interval, None, weights)
    if model.relations:
        found[undetermined_averages(model, x)] = np.nan
    found[faulty(faults, len(values))] = np.nan
    return found if interval else np.column_stack([found, np.full((len(values), 2), np.nan)])


def effect_curve(model: Model, column: str, points: int, values: Any = None) -> tuple[Any, Floats]:
    """These values, the column's levels, or so many points over its range; and each one's prediction and interval."""
    if values is None and not (values := levels_along(model, column)):
        extent = extent_of(model, column, "effects")
        values = np.unique(np.linspace(extent.low, extent.high, points))
    return values, along(model, column, values, "confidence" if model.inference else None)


def levels_along(model: Model, column: str) -> list[str]:
    """A category's levels, or the labels that conditions name and one for the rest. Numbers have none."""
    plan = model.plan
    if column in plan.levels:
        counts = model.level_counts.get(column)  # a group may lack some levels
        return [level for place, level in enumerate(plan.levels[column]) if not counts or counts[place]]
    if plan.type_of(column).kind != "label":
        return []
    tests = (test for factor in plan.factors for test in label_tests(factor.of))
    return [*dict.fromkeys(label for name, label in tests if name == column), _OTHER_LABEL]


def obstacle(model: Model, column: str) -> str | None:
    """Why the column cannot be varied alone."""
    return _mixed_use(model, column) or _tie(model, column)


def _mixed_use(model: Model, column: str) -> str | None:
    plan = model.plan
    for of in {factor.of for factor in plan.factors if column in columns_in(factor.of)}:
        if any(name != column for name, _ in label_tests(of)):
            return f"{quoted(name_of(of))} also needs another column's label. Write it as an interaction"
    if column in plan.measured and not all(map(_NUMBER.fullmatch, levels_along(model, column))):
        return "the model takes both its labels and its numbers"
    return None


def related_terms(model: Model) -> list[list[int]]:
    """The terms of each relation, but for one that stands in for the intercept."""
    anchor = own_intercept(model)
    return [[place for place in relation.terms if place != anchor] for relation in model.relations]


def varied_features(model: Model) -> list[str]:
    """Without a constant column that stands in for the intercept."""
    anchor = own_intercept(model)
    return [name for name in model.plan.features if anchor is None or name != model.plan.names[anchor]]


def _tie(model: Model, column: str) -> str | None:
    if not model.relations:
        return None
    plan = model.plan
    owners = [term for term in plan.terms for _ in plan.cells(term)]
    for places in related_terms(model):
        names = {name for place in places for factor in owners[place] for name in columns_in(factor.of)}
        if column in names and len(names) > 1:
            return f"in the training rows it is tied to {listed(map(quoted, sorted(names - {column})))}"
    return None


def _days(values: Any) -> Any:
    """Since 1970-01-01. Numbers are that already."""
    if np.asarray(values).dtype.kind in "fiu":
        return values
    try:
        return (np.asarray(values, dtype="datetime64[ms]") - np.datetime64("1970-01-01")) / _DAY
    except ValueError:
        raise InputError(f"{option('values')} must be dates, or text such as '2024-01-31'.") from None


def effect_columns(model: Model, column: str, values: Any = None) -> dict[str, Any]:
    refuse_if_absorbed(model, "a column's effects", "use predict, or fixed_effects for those of the levels")
    plan = model.plan
    if column not in (*plan.features, *plan.levels):
        raise InputError(
            f"The model has no column {quoted(column)}.{suggestion(str(column), plan.features)} "
            f"It uses {listed(map(quoted, plan.features), 20)}."
        )
    if (reason := _mixed_use(model, column)) is not None:
        raise InputError(f"The effect of {quoted(column)} alone is not determined: {reason}.")
    summary_for(model, "effects")
    dated = plan.type_of(column).kind == "date"
    if values is not None:
        if levels_along(model, column):
            raise InputError(f"{option('values')} applies to a column of numbers, and {quoted(column)} is a category.")
        values = numbers.vector(_days(values) if dated else values, "values", None)
    values, found = effect_curve(model, column, _POINTS, values)
    blank, tie = np.isnan(found[:, 0]), _tie(model, column)
    if model.relations and (blank.any() if tie else blank.all()):
        reason = tie or "the others' means mix in a combination that the training rows lack. Use predict"
        raise InputError(f"The effect of {quoted(column)} alone is not determined: {reason}.")
    names = [unused_name(name, [column]) for name in ("prediction", "lower", "upper")]
    if dated:
        values = np.round(values * 86_400_000).astype("datetime64[ms]")
    return {column: values, **dict(zip(names, found.T, strict=True))}
