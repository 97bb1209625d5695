"""Average marginal effects: how much the prediction changes with a feature, averaged over some rows.

Each is the difference between the mean predictions of two versions of the rows: with a number a little higher and a
little lower, or with every row at a level and at the baseline. So it follows powers and interactions. Its standard
error comes from its gradient in the coefficients, by the delta method.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gradfit import tables
from gradfit.analysis.effects import levels_along, obstacle, related_terms, varied_features
from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.inference.tests import errors_of
from gradfit.messages import Note, listed, quoted
from gradfit.model.coefficients import inference_for, refuse_if_absorbed, standardized
from gradfit.model.model import Model
from gradfit.model.predict import expected, fitted
from gradfit.model.predictor import Predictor
from gradfit.options import Options
from gradfit.records import replace
from gradfit.terms import calendar
from gradfit.terms.columns import Columns
from gradfit.terms.encode import design_matrix, offset_of
from gradfit.terms.expressions import COMPARISONS, Call, Expression, columns_in
from gradfit.terms.plan import Plan

_STEP = 1e-4  # of a number's typical size. The curve's bend and the rounding then each cost about eight digits.
_JUMPING = {*COMPARISONS, "&", "|", "!", "floor", "%", *calendar.PARTS}


def marginal_effects(model: Model, data: Any, options: Options) -> tuple[dict[str, Any], int, list[Note]]:
    """The table, the number of rows that it averages over, and any warnings."""
    refuse_if_absorbed(model, "marginal effects")
    averaging = _Averaging(model, options)
    rows = int(np.isfinite(averaging.values(data)).sum())
    if not rows:
        raise InputError(f"No row has a prediction to average. {' '.join(note.message for note in averaging.warnings)}")
    sums = sum(sums for _, sums in sorted(averaging.sums.items()))
    means = np.reshape(sums, (-1, model.plan.width + 2)) / rows
    effects, gradients = means[:, 0], means[:, 1:]
    errors = margin = np.full(len(effects), np.nan)
    if model.inference is not None:
        inference, _, root = inference_for(model, "marginal effects")
        errors = errors_of(standardized(model, gradients), root)
        margin = inference.margin(errors)
    names = [name if levels is None else f"{name}[{levels[0]}]" for name, levels in averaging.contrasts]
    columns = {"term": names, "effect": effects, "std_error": errors}
    columns |= {"lower": effects - margin, "upper": effects + margin}
    notes = averaging.warnings
    if left_out := [name for name in varied_features(model) if name not in dict(averaging.contrasts)]:
        why = "the prediction jumps along it, or it cannot be varied alone. Compare predictions instead"
        notes.append(Note("no-marginal-effect", f"No effect for {listed(map(quoted, left_out))}: {why}.", warn=True))
    return columns, rows, notes


def _contrasts(model: Model) -> Iterator[tuple[str, tuple[str, str] | None]]:
    """Each numeric feature, and each category with one of its levels and its baseline."""
    plan = model.plan
    constant = {plan.names[places[0]] for places in related_terms(model) if len(places) == 1}
    for name in (name for name in varied_features(model) if obstacle(model, name) is None):
        uses = [factor for factor in plan.factors if name in columns_in(factor.of)]
        if name not in plan.numbers and (levels := levels_along(model, name)):
            baseline = levels.pop(0 if name in plan.levels else -1)
            yield from ((name, (level, baseline)) for level in levels)
        elif not any(factor.categorical or _jumps(factor.of, name) for factor in uses):
            yield from [(name, None)] * (name not in constant)


def _jumps(expression: Expression, name: str) -> bool:
    if not isinstance(expression, Call) or name not in columns_in(expression):
        return False
    return expression.function in _JUMPING or any(_jumps(argument, name) for argument in expression.arguments)


class _Averaging(Predictor):
    """Sums, over the rows that it can predict, each effect and its gradient."""

    def __init__(self, model: Model, options: Options) -> None:
        super().__init__(model, options, None)
        self.contrasts = list(_contrasts(model))

    def _start_counting(self) -> None:
        super()._start_counting()
        self.sums: dict[int, Floats] = {}

    def _of_span(self, columns: Columns, first: int, out: Floats) -> dict[int, str]:
        problems = super()._of_span(columns, first, out)
        columns = columns.where(~np.isin(first + np.arange(len(columns)), list(problems)))
        if rows := len(columns):
            plan, place = self.model.plan, int(columns.numbers[0])
            offset = offset_of(plan, columns, [])
            named = {name: columns[name] for name in plan.features if columns.is_numeric(name)}
            columns = Columns(
                named,
                range(rows),
                gapped=list(columns.gaps.keys() & plan.features),
                labels=columns.labels,
                zones=columns.zones,
            )
            self.sums[place] = np.array([_difference(self.model, columns, offset, *own) for own in self.contrasts])
        return problems


@np.errstate(all="ignore")
def _difference(
    model: Model, columns: Columns, offset: Floats | None, name: str, levels: tuple[str, str] | None
) -> Floats:
    plan = model.plan

    def sums_at(plan: Plan, version: Columns, per_unit: Any = 1.0) -> Floats:
        """Of the prediction, and of its derivative in the intercept and in each slope."""
        x = design_matrix(plan, version)[0]
        eta = fitted(model.line, x) + (0.0 if offset is None else offset)
        slope = (expected(model, eta + _STEP) - expected(model, eta - _STEP)) / (2 * _STEP) * per_unit
        return np.append([(expected(model, eta) * per_unit).sum(), slope.sum()], slope @ x)

    def at_level(level: str) -> Floats:
        labels = tables.Labels.of([level])[np.zeros(len(columns), np.int64)]
        return sums_at(plan, replace(columns, labels=columns.labels | {name: labels}))

    if levels is not None:
        return at_level(levels[0]) - at_level(levels[1])
    gaps = np.isnan(columns[name])
    values = np.where(gaps, plan.fills.get(name, np.nan), columns[name])
    size = values.std() or abs(values[0]) or 1.0
    # log(x) and its like bend on the scale of x itself.
    step = _STEP * (np.minimum(size, values) if plan.made and values.min() > 0 else size)
    higher, lower = values + step, values - step

    def at_values(moved: Floats) -> Floats:
        """A gap stays one, so that its indicator holds, and what fills it moves."""
        own = replace(plan, fills=plan.fills | {name: moved[gaps][0]}) if gaps.any() else plan
        version = replace(columns, named={**columns.named, name: np.where(gaps, np.nan, moved)})
        return sums_at(own, version, 1 / (higher - lower))

    return at_values(higher) - at_values(lower)
