"""Whether the parts of a loaded model fit together. Their records have checked types and simple ranges."""

import numpy as np
from msgspec.structs import astuple

from gradfit import limits
from gradfit.arrays import Floats
from gradfit.descent.losses import LOSSES
from gradfit.model.absorbed import Absorbed
from gradfit.model.groups import Groups
from gradfit.model.model import KeptSummary, Model
from gradfit.sources.levels import Levels
from gradfit.terms.conditions import Views
from gradfit.terms.expressions import columns_in, well_formed
from gradfit.terms.plan import Plan

_SQUARABLE = 1e153


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _check_arrays(part: str, shape: tuple[int, ...], *arrays: Floats | None, most: float = 1e300) -> None:
    """No fit gives a number past the `most`, and what is worked out from one might overflow."""
    sound = (array is None or (array.shape == shape and (np.abs(array) <= most).all()) for array in arrays)
    require(all(sound), f"{part} is out of range, or of the wrong shape")


@np.errstate(all="ignore")
def check_model(model: Model, names: list[str]) -> None:
    """Raise ValueError with the first fault. `names` are those that the file gives its coefficients."""
    plan, line, width = model.plan, model.line, len(names)
    _check_plan(plan)
    require(model.objective.loss in LOSSES, "its loss is unknown")
    require(plan.width == width and plan.names == names, "the coefficients are not those of its terms")
    _check_arrays("its line", (width,), line.slopes, line.center)
    terms = np.append([line.intercept, -line.level], line.center * line.slopes)
    require(abs(terms.sum()) <= 1e-12 * np.abs(terms).sum() < np.inf, "its coefficients disagree with its level")
    if inference := model.inference:
        _check_arrays("its inference", (width + 1,), np.nan_to_num(inference.std_errors))
        require((inference.f_statistic is not None) <= inference.model_df <= width, "its inference is out of range")
    if model.diagnostics:
        _check_arrays("its variance inflation", (width,), np.nan_to_num(model.diagnostics.variance_inflation))
    counted = {name: len(rows) for name, rows in model.level_counts.items() if any(rows)}
    levels = {name: len(levels) for name, levels in plan.levels.items()}
    require(not model.level_counts or counted == levels, "its counts do not match its levels")
    _check_arrays("its reach", (2, len(plan.numeric_places)), model.reach)
    for relation in model.relations:
        _check_arrays("a relation", (len(relation.terms),), relation.weights, relation.center)
        require(relation.terms and all(0 <= term < width for term in relation.terms), "a relation is malformed")
    effects = model.absorbed.effects if model.absorbed else ()
    require(plan.absorbed == tuple(own.levels.columns for own in effects), "its effects are not its plan's")
    if instruments := model.instruments:
        enough = instruments.surplus >= (instruments.overidentification is not None)
        require(enough and instruments.first_stage.keys() <= set(names), "its instruments do not match its terms")
    if model.absorbed:
        _check_absorbed(model.absorbed, width)
    if model.kept:
        _check_kept(model.kept, width)
        _check_arrays("its summary", (2, len(plan.numeric_places)), model.kept.extremes)


def check_groups(groups: Groups) -> None:
    plan, stack, count = groups.shared.plan, groups.stack, _count(groups.levels)
    numbered = sorted([*stack.groups.tolist(), *groups.apart, *groups.failures]) == list(range(count))
    require(numbered and groups.levels.columns == plan.by, "its groups are amiss")
    require(all(model.plan.names == plan.names for model in groups.apart.values()), "its groups' terms differ")
    _check_arrays("its count of rows", (count,), groups.rows)
    _check_arrays("its reach", (count, 2, len(plan.numeric_places)), groups.reach)
    for name, rows in groups.level_counts.items():
        _check_arrays("its count of levels", (count, len(plan.levels[name])), rows)
    for part, empty in zip(astuple(stack), astuple(stack.joined([], plan.width)), strict=True):
        _check_arrays("its stack", (len(stack.groups), *empty.shape[1:]), part)
    freedom = groups.rows[groups.stacked] - (plan.width + plan.intercept) * bool(groups.std_errors)
    sizes = np.concatenate([stack.weight, stack.squares, stack.total_squares, freedom, groups.rows])
    require((sizes > 0).all() and (stack.wald >= 0).all(), "its groups' figures are out of range")


def _count(levels: Levels) -> int:
    sizes = set(map(len, levels.labels))
    require(len(levels.columns) == len(levels.labels) and len(sizes) == 1 and min(sizes), "its levels are malformed")
    return len(levels)


def _check_absorbed(absorbed: Absorbed, width: int) -> None:
    require(absorbed.effects, "it has no effects")
    _check_arrays("its relation", (width,), absorbed.determined)
    sizes = dict(enumerate(_count(own.levels) for own in absorbed.effects))
    for place, own in enumerate(absorbed.effects):
        _check_arrays("a set of effects", (sizes[place],), own.values, own.shares, own.counts)
        require(absorbed.determined is None or own.shares is not None, "its effects lack their shares")
        require(not absorbed.components or own.counts is not None, "its effects lack their counts")
    for parts in absorbed.components:
        for place, numbers in zip(parts.pair, parts.numbers, strict=True):
            _check_arrays("a component", (sizes[place],), numbers)


def _check_plan(plan: Plan) -> None:
    for expression in (plan.target, plan.offset or plan.target, *(factor.of for factor in plan.factors)):
        require(well_formed(expression, 8 * limits.FORMULA_DEPTH) and columns_in(expression), "a term is malformed")
    require(not plan.stage_terms, "its plan is unfinished")
    require(len(plan.classes) in (0, 2), "its target has no two labels")
    require(all(plan.terms) and all(plan.levels.values()), "a term or a category is empty")
    views = Views.of([plan.target, plan.offset or 0.0, *(factor.in_formula for factor in plan.factors)])
    fitting = [plan.type_of(name).kind != "label" for name in views.numbers - views.labels]
    fitting += [plan.type_of(name).has_labels for name in views.labels]
    require(all(fitting), "a column's type does not fit its term")
    indicated = {factor.of for factor in plan.factors if factor.kind == "missing"}
    require(
        indicated == set(plan.fills) and set(plan.levels) == set(plan.groupings), "its columns do not fit its terms"
    )


def _check_kept(kept: KeptSummary, width: int) -> None:
    summary, root, size = kept.summary, kept.summary.root, width + 2
    _check_arrays("its summary", (size, size), summary.products, most=_SQUARABLE**2)
    _check_arrays("its summary", (size,), summary.sizes, most=_SQUARABLE)
    _check_arrays("its summary", (size - 1,), summary.center)
    _check_arrays("its summary", (width,), kept.scale, most=_SQUARABLE)
    if kept.covariance_root is not None:
        _check_arrays("its covariance", (size - 1, kept.covariance_root.shape[-1]), kept.covariance_root)
    roundings, squares = [summary.rounding], summary.products.diagonal()
    slack = 1e-6 * np.outer(summary.sizes, summary.sizes)
    if root:
        _check_arrays("its summary", (len(root.matrix), size), root.matrix)
        require((np.abs((root.matrix**2).sum(axis=0) - squares) <= slack.diagonal()).all(), "its root is another's")
        roundings += root.rounding, root.blur
    in_range = [
        0 < summary.rows < 2**62 and summary.weight > 0 and summary.extremes is None and summary.roundings is None,
        *(0 <= rounding < 1e-6 for rounding in roundings),
        *(extent.weight > 0 and extent.low <= extent.high for extent in kept.extents.values()),
        *(kept.scale > 0),
        *((squares >= 0) & (squares <= 1.01 * summary.sizes**2)),  # merging only adds to the sizes
    ]
    require(all(in_range), "its summary is out of range")
    require((np.abs(summary.products - summary.products.T) <= slack).all(), "its summary contradicts itself")
