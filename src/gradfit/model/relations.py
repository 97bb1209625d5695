"""The linear relations among the training rows' terms, by which some terms were left out of the fit.

A left-out term's coefficient is 0 by convention. That choice changes no prediction for a row that keeps the relations.
For a row that breaks one, another choice would give another number, so the data do not determine it.
"""

import numpy as np

from gradfit.arrays import Floats, Indexes, Mask, Matrix
from gradfit.model.model import Relation
from gradfit.model.predict import fitted
from gradfit.objectives.scaling import Line
from gradfit.passes.sample import uniform
from gradfit.solvers.problem import Problem

_SLACK = 1e-6  # in standard deviations
_ROUNDING = 1e-13


def relations_of(problem: Problem) -> tuple[Relation, ...]:
    """None for a penalized or a minimum-norm fit, whose own rule determines every coefficient."""
    scaling, aliases = problem.scaling, () if problem.design is None else problem.design.aliases
    if not (aliases or scaling.constant.any()) or problem.objective.penalized:
        return ()
    if np.count_nonzero(~scaling.fixed) > problem.summary.rows:
        return ()
    constant = [place for place in np.flatnonzero(scaling.constant).tolist() if place != scaling.anchor]
    relations = [Relation((place,), np.ones(1), scaling.x_center[[place]], 0.0) for place in constant]
    for alias in aliases:
        parents = (alias.parents > 0) & (np.abs(alias.shares) > 1e-10)
        places = np.append(alias.index, alias.parents[parents]) - 1
        weights = np.append(1.0, -alias.shares[parents]) / scaling.x_scale[places]
        offset = float(alias.shares[alias.parents == 0].sum())
        relations.append(Relation(tuple(places.tolist()), weights, scaling.x_center[places], offset))
    return tuple(relations)


def _breaks(x: Matrix, weights: Floats, center: Floats, offset: float) -> Indexes:
    residuals = fitted(Line(-offset - float(center @ weights), weights, center, -offset), x)
    return np.flatnonzero(np.abs(residuals) > _SLACK + _ROUNDING * np.abs(weights) @ np.abs(center))


def broken(relations: tuple[Relation, ...], x: Matrix, exempt: Mask | None = None) -> dict[int, int]:
    """For each row that breaks a relation, the term that it left out."""
    found: dict[int, int] = {}
    if not relations:
        return found
    # One random combination of the relations finds those rows in one product, however many relations there are.
    (weights, center), offset = np.zeros((2, x.shape[1])), 0.0
    for share, relation in zip(1 + uniform(np.arange(len(relations)), 0), relations, strict=True):
        weights[list(relation.terms)] += share * relation.weights
        center[list(relation.terms)] = relation.center
        offset += share * relation.offset
    rows = _breaks(x, weights, center, offset)
    rows = rows if exempt is None else rows[~exempt[rows]]
    suspects = x[rows] if isinstance(x, np.ndarray) else x[rows].tocsc()
    for relation in relations if len(rows) else ():
        cells = suspects[:, list(relation.terms)]
        cells = cells if isinstance(cells, np.ndarray) else cells.toarray()
        for row in rows[_breaks(cells, relation.weights, relation.center, relation.offset)].tolist():
            found.setdefault(row, relation.terms[0])
    return found
