"""Predicting at a level that the training rows lacked, by the category's mean effect over those rows.

Each category gains one more level, whose coefficients are the means of the others', weighted by their rows.
"""

from collections.abc import Mapping

import numpy as np

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.model.coefficients import inference_for
from gradfit.model.model import Model
from gradfit.records import replace
from gradfit.terms.plan import AVERAGE_LEVEL, Plan


def _widened(values: Floats, plan: Plan, shares: Mapping[str, Floats]) -> Floats:
    """`values` has an entry, or a row, for each column of the design matrix."""
    parts = []
    for term, own in zip(plan.terms, np.split(values, plan.starts[1:]), strict=True):
        factors = [factor for factor in term if factor.categorical]
        cells = own.reshape((*(len(plan.levels_of(factor)) for factor in factors), *values.shape[1:]))
        for axis, factor in enumerate(factors):
            mean = np.tensordot(shares[str(factor.of)][int(factor.kind == "category") :], cells, (0, axis))
            cells = np.concatenate([cells, np.expand_dims(mean, axis)], axis)
        parts.append(cells.reshape(-1, *values.shape[1:]))
    return np.concatenate(parts)


def _padded(values: Floats, plan: Plan) -> Floats:
    return _widened(values, plan, {name: np.zeros(len(levels)) for name, levels in plan.levels.items()})


def averaging_model(model: Model) -> Model:
    """For predictions and their intervals only."""
    if not model.plan.levels:
        return model
    if not model.level_counts:
        raise InputError(
            f"{option('unseen', 'average')} needs the count of each level, which a model saved by an earlier gradfit "
            "lacks. Fit it again."
        )
    shares = {name: np.array(rows) / sum(rows) for name, rows in model.level_counts.items()}
    plan = replace(model.plan, levels={name: (*levels, AVERAGE_LEVEL) for name, levels in model.plan.levels.items()})
    slopes, center = _widened(model.line.slopes, model.plan, shares), _padded(model.line.center, model.plan)
    line = replace(model.line, slopes=slopes, center=center)
    kept = model.kept
    if model.inference and kept and kept.covariance_root is not None:
        _, kept, root = inference_for(model, "an interval")
        slopes = _widened(root[1:] / kept.scale[:, None], model.plan, shares)
        kept = replace(kept, scale=np.ones(plan.width), covariance_root=np.vstack([root[:1], slopes]))
    if (absorbed := model.absorbed) is not None and absorbed.determined is not None:
        mixture = _widened(absorbed.determined, model.plan, shares)
        model = replace(model, absorbed=replace(absorbed, determined=mixture))
    places = np.flatnonzero(_padded(np.ones(model.plan.width), model.plan))
    relations = tuple(replace(old, terms=tuple(places[list(old.terms)].tolist())) for old in model.relations)
    return replace(model, plan=plan, line=line, kept=kept, relations=relations)
