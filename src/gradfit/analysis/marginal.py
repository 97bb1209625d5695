"""Average marginal effects: how much the prediction changes with a feature, averaged over some rows.

Each is the difference between the mean predictions of two versions of the rows: with a number a little higher and a
little lower, or with every row at a level and at the baseline. So it follows powers and interactions. Its standard
error comes from its gradient in the coefficients, by the delta method.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gradfit import tables
from gradfit.analysis.effects import levels_along, obstacle
from gradfit.arrays import Floats, Matrix, Number
from gradfit.errors import InputError
from gradfit.inference.tests import errors_of
from gradfit.messages import Note, listed, quoted
from gradfit.model.coefficients import inference_for, refuse_if_absorbed, standardized
from gradfit.model.model import Model
from gradfit.model.predict import expected, fitted
from gradfit.model.predictor import Predictor, Remarks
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
    effects, gradients = np.split(np.reshape(sums, (-1, model.plan.width + 2)) / rows, [1], axis=1)
    effects = effects[:, 0]
    errors = margin = np.full(len(effects), np.nan)
    if model.inference is not None:
        inference, _, root = inference_for(model, "marginal effects")
        errors = errors_of(standardized(model, gradients), root)
        margin = inference.margin(errors)
    names = [name if levels is None else f"{name}[{levels[0]}]" for name, levels in averaging.contrasts]
    columns = {"term": names, "effect": effects, "std_error": errors}
    columns |= {"lower": effects - margin, "upper": effects + margin}
    notes = averaging.warnings
    if left_out := [name for name in model.plan.features if name not in dict(averaging.contrasts)]:
        why = "the prediction jumps along it, or it cannot be varied alone. Compare predictions instead"
        notes.append(Note("no-marginal-effect", f"No effect for {listed(map(quoted, left_out))}: {why}.", warn=True))
    return columns, rows, notes


def _contrasts(model: Model) -> Iterator[tuple[str, tuple[str, str] | None]]:
    """Each numeric feature, and each category with one of its levels and its baseline."""
    plan = model.plan
    factors = [factor for term in plan.terms for factor in term]
    constant = {plan.names[relation.terms[0]] for relation in model.relations if len(relation.terms) == 1}
    for name in (name for name in plan.features if obstacle(model, name) is None):
        uses = [factor for factor in factors if name in columns_in(factor.of)]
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
        self.sums: dict[int, Floats] = {}

    def open(self, data: Any) -> Any:
        self.sums.clear()  # of an attempt to take a data frame as arrays
        return super().open(data)

    def _of_span(self, columns: Columns, first: int, out: Floats) -> Remarks:
        remarks = super()._of_span(columns, first, out)
        columns = columns.where(~np.isin(first + np.arange(len(columns)), list(remarks.problems)))
        if len(columns):
            plan = self.model.plan
            x, offset = design_matrix(plan, columns)[0], offset_of(plan, columns, [])
            eta = fitted(self.model.line, x) + (0.0 if offset is None else offset)
            sums = [self._difference(columns, x, eta, *contrast) for contrast in self.contrasts]
            self.sums[int(columns.numbers[0])] = np.array(sums)
        return remarks

    @np.errstate(all="ignore")
    def _difference(
        self, columns: Columns, x: Matrix, eta: Floats, name: str, levels: tuple[str, str] | None
    ) -> Floats:
        model = self.model
        plan, places = _terms_with(model.plan, name)
        named = {own: columns[own] for own in plan.features if columns.is_numeric(own)}
        gapped = [own for own in plan.features if own in columns.gaps]
        columns = Columns(named, range(len(columns)), gapped=gapped, labels=columns.labels)
        per_unit: Number = 1.0
        if levels is None:
            values = np.where(np.isnan(named[name]), plan.fills.get(name, np.nan), named[name])
            size = values.std() or abs(values[0]) or 1.0
            # log(x) and its like bend on the scale of x itself.
            step = _STEP * (np.minimum(size, values) if plan.made and values.min() > 0 else size)
            versions = [replace(columns, named=named | {name: values + side}) for side in (step, -step)]
            per_unit = 1 / (versions[0][name] - versions[1][name])
        else:
            labels = (tables.Labels.of([level])[np.zeros(len(columns), np.int64)] for level in levels)
            versions = [replace(columns, labels={**columns.labels, name: own}) for own in labels]

        def sums_at(version: Columns) -> Floats:
            """Of the prediction, and of its derivative in the intercept and in each slope."""
            new, slopes = design_matrix(plan, version)[0], model.line.slopes[places]
            moved = eta + (new @ slopes - old @ slopes)
            slope = (expected(model, moved + _STEP) - expected(model, moved - _STEP)) / (2 * _STEP) * per_unit
            gradient = slope @ x
            gradient[places] = slope @ new
            return np.append([(expected(model, moved) * per_unit).sum(), slope.sum()], gradient)

        old = design_matrix(plan, columns)[0]
        return sums_at(versions[0]) - sums_at(versions[1])


def _terms_with(plan: Plan, name: str) -> tuple[Plan, list[int]]:
    """The plan of only those terms, and their places among all the columns of the design."""
    spans = {
        term: range(start, start + width)
        for term, start, width in zip(plan.terms, plan.starts, plan.widths, strict=True)
        if any(name in columns_in(factor.of) and factor.kind != "missing" for factor in term)
    }
    own = replace(plan, terms=tuple(spans))
    levels = {category: plan.levels[category] for category in own.groupings}
    return replace(own, levels=levels), [place for span in spans.values() for place in span]
