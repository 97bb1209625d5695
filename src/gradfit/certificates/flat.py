"""Directions in which a cost is flat, found without a factor of its Hessian."""

import numpy as np

from gradfit.arrays import Floats, length
from gradfit.descent.conjugate import ConjugateGradients
from gradfit.descent.loop import Point, descend
from gradfit.descent.quadratic import Quadratic
from gradfit.objectives.on_rows import RowObjective

_STEPS = 20_000
_GAIN = 1e-13


def flat_part(objective: RowObjective, direction: Floats) -> Floats:
    """The part of a direction r that changes no prediction.

    Conjugate gradients on Hv = Hr never leave the directions that the rows see, so r − v is what they do not see.
    """
    direction = direction * objective.penalty.movable
    quadratic = Quadratic(
        Point(np.zeros_like(direction), 0.0, objective.times(direction)), objective, objective.penalty
    )
    goal = _GAIN * length(direction)
    end = descend(quadratic, ConjugateGradients(), quadratic.origin, _STEPS, lambda at: length(at.gradient) <= goal)
    return direction + end.point.theta
