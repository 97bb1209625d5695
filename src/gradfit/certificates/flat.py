"""Directions in which a cost is flat, found without a factor of its Hessian."""

import numpy as np

from gradfit.arrays import Floats, Indexes, length
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.loop import Point
from gradfit.descent.quadratic import Quadratic
from gradfit.objectives.on_rows import RowObjective
from gradfit.passes.sample import uniform

_STEPS = 20_000
_GAIN = 1e-13
_UNRECOVERED = 1e-6  # of a probe whose entries are about 1


def _probe(objective: RowObjective) -> Floats:
    return 1 + uniform(np.arange(len(objective.penalty.movable)), 0)


def flat_mixture(objective: RowObjective) -> Floats:
    """A random mixture of all the flat directions. It is zero for each parameter that takes part in none."""
    flat, before = _probe(objective), np.inf
    while _UNRECOVERED < (size := length(flat)) < before / 2:  # what is only nearly flat shrinks with each round
        flat, before = flat_part(objective, flat), size
    return np.where(np.abs(flat) > _UNRECOVERED, flat, 0.0)


def copied_terms(objective: RowObjective) -> Indexes:
    """Those whose product with a random prediction is another's, up to its sign."""
    movable = np.flatnonzero(objective.penalty.movable[1:])
    products = np.abs(objective.times(_probe(objective))[1:])[movable]
    order = np.argsort(products)
    close = np.flatnonzero(np.diff(products[order]) <= 1e-10 * products[order][1:])
    return movable[np.union1d(order[close], order[close + 1])]


def flat_part(objective: RowObjective, direction: Floats) -> Floats:
    """The part of a direction r that changes no prediction.

    Conjugate gradients on Hv = Hr never leave the directions that the rows see, so r − v is what they do not see.
    """
    direction = direction * objective.penalty.movable
    quadratic = Quadratic(Point(0 * direction, 0.0, objective.times(direction)), objective, objective.penalty)
    return direction + quadratic.minimize(ConjugateGradients(), _STEPS, _GAIN * length(direction)).point.theta
