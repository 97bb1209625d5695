"""The linear relations among the training rows' terms, by which some terms were left out of the fit.

A left-out term's coefficient is 0 by convention. That choice changes no prediction for a row that keeps the relations.
For a row that breaks one, another choice would give another number, so the data do not determine it.
"""

import numpy as np

from gradfit.arrays import Floats, Indexes, Mask, Matrix, is_sparse
from gradfit.messages import quoted
from gradfit.model.model import Model, Relation
from gradfit.model.predict import fitted
from gradfit.model.unseen import averaging_model
from gradfit.passes.sample import uniform
from gradfit.records import replace
from gradfit.solvers.problems import Problem, SummaryProblem
from gradfit.solvers.solution import Run
from gradfit.terms.columns import Columns

_UNDETERMINED = "the training rows do not determine it: it breaks "
_SLACK = 1e-6  # in standard deviations
_SINGLE_PRECISION = 2e-7  # new rows may have been stored as float32, or written with seven digits
_SHARE_ROUNDING = 1e-11


def relations_of(problem: Problem) -> tuple[Relation, ...]:
    """None for a penalized or a minimum-norm fit, whose own rule determines every coefficient."""
    scaling, aliases, flat = problem.scaling, problem.aliases, problem.rank.flat
    if not (aliases or flat is not None or scaling.constant.any()) or problem.objective.penalized:
        return ()
    if np.count_nonzero(~scaling.fixed) > problem.summary.rows:
        return ()
    constant = [place for place in np.flatnonzero(scaling.constant).tolist() if place != scaling.anchor]
    relations = [_relation(problem, np.array([place]), np.ones(1), 0.0) for place in constant]
    for alias in aliases:
        parents = (alias.parents > 0) & (np.abs(alias.shares) > 1e-10)
        places = np.append(alias.index, alias.parents[parents]) - 1
        offset = float(alias.shares[alias.parents == 0].sum())
        relations.append(_relation(problem, places, np.append(1.0, -alias.shares[parents]), offset))
    if flat is not None:
        places = np.flatnonzero(flat[1:])
        relations.append(_relation(problem, places, flat[1 + places], -flat[0], problem.rank.unevenness))
    return tuple(relations)


def _relation(problem: Problem, places: Indexes, shares: Floats, offset: float, unevenness: float = 0.0) -> Relation:
    """From the shares of the standardized terms. One row may hold √n times the rounding of the average one."""
    scaling = problem.scaling
    weights = shares / scaling.x_scale[places]
    constant = offset + weights @ scaling.x_center[places]
    if scaling.anchor is not None and scaling.centered and abs(constant) > _SLACK:
        # The user's own column supplies the constant, and in a new row it may have another value.
        places = np.append(places, scaling.anchor)
        weights = np.append(weights, -constant / scaling.x_center[scaling.anchor])
    center = scaling.x_center[places]
    rounding = np.sqrt(problem.summary.rows) * (_SHARE_ROUNDING * np.abs(shares).sum() + unevenness)
    slack = _SLACK + rounding + _SINGLE_PRECISION * np.abs(weights) @ np.abs(center)
    return Relation(tuple(places.tolist()), weights, center, offset, float(slack))


def shortest(problem: Problem, run: Run) -> Floats | None:
    """If many fits are as good as the run's: the intercept and slopes of the one whose slopes are shortest."""
    line, scaling = run.line, problem.scaling
    if run.optimizer != "auto" or not isinstance(problem, SummaryProblem):
        return None
    if (row_space := problem.design.hessian.row_space) is not None and scaling.anchor is None:
        seen = np.zeros((problem.size, row_space.matrix.shape[1]))
        seen[row_space.chosen] = row_space.matrix / np.linalg.norm(row_space.matrix, axis=0)
        seen = seen[1:] * scaling.x_scale[:, None]
        slopes = seen @ np.linalg.lstsq(seen, line.slopes, rcond=1e-13)[0]
        return np.append(line.level - line.center @ slopes, slopes)
    if not problem.aliases and scaling.anchor is None:  # beside an intercept, a constant's 0 is the shortest already
        return None
    if not (relations := relations_of(problem)):
        return None
    flat = np.zeros((len(relations), problem.size))  # a move along any of these changes no training row's prediction
    for move, relation in zip(flat, relations, strict=True):
        move[0] = relation.departure.intercept
        move[1:][list(relation.terms)] = relation.weights
    return np.asarray(line.parameters - np.linalg.lstsq(flat[:, 1:].T, line.slopes)[0] @ flat)


def undetermined(model: Model, x: Matrix, exempt: Mask | None = None) -> dict[int, str]:
    """Why each row that breaks a relation has no prediction."""
    if not model.relations:
        return {}
    rows = _breaks(x, _mixture(model.relations, x.shape[1]))
    rows = rows if exempt is None else rows[~exempt[rows]]
    suspects = x[rows].tocsc() if is_sparse(x) else x[rows]
    separated = bool(model.messages("separated-rows"))
    found: dict[int, str] = {}
    for relation in model.relations if len(rows) else ():
        name, kept = quoted(model.plan.names[relation.terms[0]]), model.line.slopes[relation.terms[0]] != 0
        why = f"a relation between {name} and other terms" if kept else f"the relation by which {name} was left out"
        why += ", once the separated rows were set aside" * separated
        broken = rows[_breaks(suspects[:, list(relation.terms)], relation)]
        found = dict.fromkeys(broken.tolist(), _UNDETERMINED + why) | found
    return found


def effects_of(
    model: Model, columns: Columns, x: Matrix, exempt: Mask | None, averaging: bool
) -> tuple[Floats | None, dict[int, str]]:
    """What fixed effects add to each row's line, and the reason for each row that has no prediction."""
    if model.absorbed is None:
        return None, undetermined(model, x, exempt)
    return model.absorbed.of_rows(columns, model.plan, x, averaging)


def _mixture(relations: tuple[Relation, ...], width: int) -> Relation:
    """A row that breaks any of the relations breaks a random mixture of them, which takes only one product to test."""
    weights, center, offset = np.zeros(width), np.zeros(width), 0.0
    for share, relation in zip(1 + uniform(np.arange(len(relations)), 0), relations, strict=True):
        weights[list(relation.terms)] += share * relation.weights
        center[list(relation.terms)] = relation.center
        offset += share * relation.offset
    return Relation((), weights, center, offset, min(relation.slack for relation in relations) / 2)


def _breaks(x: Matrix, relation: Relation) -> Indexes:
    return np.flatnonzero(np.abs(fitted(relation.departure, x)) > relation.slack)


def undetermined_averages(model: Model, x: Matrix) -> Mask:
    """Which rows, in the terms of the model's `averaging_model`, mix in a cell that the training rows lacked."""
    mixture = _mixture(model.relations, model.plan.width)
    departure = averaging_model(replace(model, line=mixture.departure, kept=None)).line
    return np.abs(fitted(departure, x)) > mixture.slack
