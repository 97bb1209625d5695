"""Whether the parts of a loaded model fit together. The schema has checked their types and ranges."""

import numpy as np
from msgspec.structs import astuple

from gradfit import limits
from gradfit.descent.losses import LOSSES
from gradfit.model.absorbed import Absorbed
from gradfit.model.groups import Groups
from gradfit.model.model import KeptSummary, Model
from gradfit.sources.levels import Levels
from gradfit.terms.conditions import Views
from gradfit.terms.expressions import columns_in, well_formed
from gradfit.terms.plan import Plan

_EFFECTS = "its effects do not match their levels"


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def check_model(model: Model, names: list[str]) -> None:
    """Raise ValueError with the first fault. `names` are those that the file gives its coefficients."""
    _check_plan(model.plan)
    require(model.objective.loss in LOSSES, "its loss is unknown")
    line, width = model.line, len(model.line.slopes)
    require(model.plan.width == width == len(line.center), "the numbers of terms and coefficients differ")
    require(model.plan.names == names, "the coefficients are not those of its terms")
    with np.errstate(all="ignore"):
        terms = np.concatenate([[line.intercept, -line.level], line.center * line.slopes])
        require(abs(terms.sum()) <= 1e-12 * np.abs(terms).sum() < np.inf, "its coefficients disagree with its level")
    if (inference := model.inference) is not None:
        require(inference.std_errors.shape == (width + 1,), "the standard errors do not match the terms")
        require((inference.f_statistic is not None) <= inference.model_df <= width, "its inference is out of range")
    if model.diagnostics is not None:
        require(model.diagnostics.variance_inflation.shape == (width,), "the diagnostics do not match the terms")
    counted = {name: len(rows) for name, rows in model.level_counts.items()}
    require(all(map(any, model.level_counts.values())), "a category has no rows")
    levels = {name: len(levels) for name, levels in model.plan.levels.items()}
    require(not model.level_counts or counted == levels, "its counts do not match its levels")
    require(model.reach is None or model.reach.shape == (2, len(model.plan.numeric_places)), "its reach is malformed")
    for relation in model.relations:
        sized = relation.weights.shape == relation.center.shape == (len(relation.terms),)
        require(
            sized and relation.terms and all(0 <= term < width for term in relation.terms), "a relation is malformed"
        )
    effects = () if model.absorbed is None else model.absorbed.effects
    require(model.plan.absorbed == tuple(own.levels.columns for own in effects), "its effects are not its plan's")
    if (instruments := model.instruments) is not None:
        counts = (
            instruments.surplus >= (instruments.overidentification is not None)
            and 0 < (instruments.test_df or 1) < 2**62
        )
        require(counts and instruments.first_stage.keys() <= set(names), "its instruments do not match its terms")
    if model.absorbed is not None:
        _check_absorbed(model.absorbed, width)
    if model.kept is not None:
        _check_kept(model.kept, model.plan)


def check_groups(groups: Groups) -> None:
    plan, stack, count = groups.shared.plan, groups.stack, len(groups.levels)
    check_levels(groups.levels)
    numbered = sorted([*stack.groups.tolist(), *groups.apart, *groups.failures]) == list(range(count))
    require(numbered and groups.levels.columns == plan.by and len(groups.rows) == count, "its groups are amiss")
    require(all(model.plan.names == plan.names for model in groups.apart.values()), "its groups' terms differ")
    shapes = [part.shape for part in astuple(stack)]
    shaped = shapes == [(len(stack.groups), *part.shape[1:]) for part in astuple(stack.joined([], plan.width))]
    shaped &= groups.reach is None or groups.reach.shape == (count, 2, len(plan.numeric_places))
    shaped &= all(rows.shape == (count, len(plan.levels.get(name, ()))) for name, rows in groups.level_counts.items())
    require(shaped, "its groups' figures are malformed")
    freedom = groups.rows[groups.stacked] - (plan.width + plan.intercept) * bool(groups.std_errors)
    sizes = stack.weight, stack.squares, stack.total_squares, freedom, groups.rows
    require(all(((part > 0) & (part < 1e307)).all() for part in sizes), "its groups' figures are out of range")


def check_levels(levels: Levels) -> None:
    sizes = {len(labels) for labels in levels.labels}
    require(len(levels.columns) == len(levels.labels) and len(sizes) == 1 and min(sizes), "its levels are malformed")


def _check_absorbed(absorbed: Absorbed, width: int) -> None:
    require(absorbed.effects and (absorbed.determined is None or len(absorbed.determined) == width), _EFFECTS)
    for own in absorbed.effects:
        check_levels(own.levels)
        shares = own.values if absorbed.determined is None else own.shares
        require(shares is not None and len(own.values) == len(shares) == len(own.levels), _EFFECTS)
        counts = own.counts if absorbed.components else own.values
        require(counts is not None and len(counts) == len(own.levels), _EFFECTS)
    sizes = dict(enumerate(len(own.levels) for own in absorbed.effects))
    for parts in absorbed.components:
        require([*map(sizes.get, parts.pair)] == [*map(len, parts.numbers)], _EFFECTS)


def _check_plan(plan: Plan) -> None:
    factors = [factor for term in plan.terms for factor in term]
    for expression in (plan.target, plan.offset or plan.target, *(factor.of for factor in factors)):
        require(well_formed(expression, 8 * limits.FORMULA_DEPTH) and columns_in(expression), "a term is malformed")
    require(len(plan.classes) in (0, 2), "its target has no two labels")
    require(all(plan.terms) and all(plan.levels.values()), "a term or a category is empty")
    views = Views.of([plan.target, plan.offset or 0.0, *(factor.in_formula for factor in factors)])
    fitting = [plan.type_of(name).kind != "label" for name in views.numbers - views.labels]
    fitting += [plan.type_of(name).has_labels for name in views.labels]
    require(all(fitting), "a column's type does not fit its term")
    indicated = {factor.of for factor in factors if factor.kind == "missing"}
    require(
        indicated == set(plan.fills) and set(plan.levels) == set(plan.groupings), "its columns do not fit its terms"
    )


def _check_kept(kept: KeptSummary, plan: Plan) -> None:
    summary, size = kept.summary, plan.width + 2
    shapes = [(summary.products, (size, size)), (summary.sizes, (size,)), (summary.center, (size - 1,))]
    shapes.append((kept.scale, (size - 2,)))
    if kept.extremes is not None:
        shapes.append((kept.extremes, (2, len(plan.numeric_places))))
    if summary.root is not None:
        shapes.append((summary.root.matrix, (*summary.root.matrix.shape[:1], size)))
    if kept.covariance_root is not None:
        shapes.append((kept.covariance_root, (size - 1, *kept.covariance_root.shape[-1:])))
    require(
        all(a.shape == shape and np.isfinite(a).all() and a.ndim for a, shape in shapes), "its summary is malformed"
    )
    sound = summary.weight > 0
    sound &= all(extent.weight > 0 and extent.low <= extent.high for extent in kept.extents.values())
    squares = summary.products.diagonal()
    require(sound and np.all(kept.scale > 0) and np.all(squares >= 0), "its summary is out of range")
    with np.errstate(all="ignore"):
        roots = squares if summary.root is None else (summary.root.matrix**2).sum(axis=0)
        # Merging only adds to the sizes, and their squares must stay finite.
        require(np.all((squares <= 1.01 * summary.sizes**2) & (summary.sizes < 1e153)), "its summary is out of range")
        slack = 1e-6 * np.outer(summary.sizes, summary.sizes)
        symmetric = np.all(np.abs(summary.products - summary.products.T) <= slack)
        require(symmetric and np.all(np.abs(roots - squares) <= slack.diagonal()), "its summary contradicts itself")
