"""A bound on the distance to a likelihood's optimum, which also proves that there is one.

Let H be the Hessian at z, s a subgradient, λ = √(sᵀH⁻¹s), and κ at least √(xᵀH⁻¹x) for every row x. Go a distance t
from z, in the norm of H. No row's η moves by more than κt and, since |ℓ‴| ≤ ℓ″, its curvature falls by no more than
e^(−κt) (Bach, 2010). So the cost's slope there is at least −λ + (1 − e^(−κt)) ÷ κ. If κλ < 1, that is positive in every
direction beyond t = −log(1 − κλ) ÷ κ, which is at most λ ÷ (1 − κλ). The optimum lies within.

With TTᵀ = H⁻¹, take κ = ‖T‖ × the longest row. Then κλ is that length times ‖T‖λ, the bound that a quadratic would
have. Where rows are separated, κλ is never below 1. Asking for ½ leaves room for the rounding of H.
"""

import math

import numpy as np

from gradfit.arrays import length
from gradfit.certificates.certificate import Certificate
from gradfit.certificates.distance import distance_bound, ridge_bound
from gradfit.objectives.likelihood import LikelihoodObjective
from gradfit.objectives.measured import MeasuredPoint

_MOST_GROWTH = 4.0  # of the gradient on the way: at κλ = ½, twice the curvature over twice the distance


def likelihood_bound(
    objective: LikelihoodObjective, point: MeasuredPoint, longest_row: float, tolerance: float
) -> Certificate:
    """Without a Hessian, it rests on the ridge."""
    scaling = objective.scaling
    penalty = objective.penalty
    z = point.theta
    if point.hessian is not None:
        bound = distance_bound(point, point.hessian, penalty, scaling, tolerance, growth=_MOST_GROWTH)
    elif penalty.ridged:
        intercept, *others = objective.hessian_times(point, np.eye(1, len(z))[0])
        stretch = 1 + length(np.array(others)) / intercept
        bound = ridge_bound(point, penalty, scaling, tolerance, intercept, stretch)
    else:
        return Certificate(math.inf, "bound", tolerance)
    kappa_lambda = longest_row * bound.error * scaling.size(z)
    return Certificate(bound.error / (1 - kappa_lambda) if kappa_lambda <= 0.5 else math.inf, "bound", tolerance)
