"""Bounds on the distance to the optimum.

Let H be the Hessian, s a subgradient of the objective at z, and e the way from z to the optimum. Convexity gives
eᵀHe ≤ |sᵀe|. With TᵀHT ≈ I it follows that √(eᵀHe) ≤ ‖Tᵀs‖, and ‖e‖ ≤ ‖T‖ ‖Tᵀs‖. The rounding in s is added to it.
"""

import math
from functools import partial

import numpy as np

from gradfit.arrays import UNIT, Floats, Mask, Number, length
from gradfit.certificates.certificate import Certificate
from gradfit.descent.losses import ResidualLoss
from gradfit.descent.penalty import Penalty
from gradfit.objectives.factor import InverseFactor
from gradfit.objectives.hessian import Hessian
from gradfit.objectives.measured import MeasuredPoint
from gradfit.objectives.on_rows import RowObjective
from gradfit.objectives.scaling import Scaling

_SURE_SHARE = 0.5  # of a row's curvature, which the bound counts on


def distance_bound(
    point: MeasuredPoint,
    hessian: Hessian,
    penalty: Penalty,
    scaling: Scaling,
    tolerance: float,
    quick: bool = False,
    growth: float = 1.0,
) -> Certificate:
    """For a cost that curves everywhere at least as much as `hessian`. A `quick` one makes no second factorization.

    On the way to the optimum, the gradient may change `growth` times as much as `hessian` says.
    """
    z = point.theta
    subgradient = penalty.subgradient(point)
    free = penalty.free(z)
    while (factor := hessian.factor(free)) is not None:
        drift = 0.0 if hessian.row_space is None else factor.slack / 3 * length(z)
        for norm in factor.norms(quick):
            energy = _energy(factor, norm, subgradient, point)
            error = scaling.stretch * (norm * energy + drift)
            error /= max(1.0, scaling.size(z) - error)
            if not 1 < error / tolerance < len(z):  # a sharper norm gains no more than a factor of the size
                break
        if penalty.smooth or not (doubtful := ~free & _may_move(point, penalty, growth * hessian.sizes, energy)).any():
            return Certificate(error, "bound", tolerance, energy)
        free = free | doubtful
    return Certificate(math.inf, "bound", tolerance)


def _may_move(point: MeasuredPoint, penalty: Penalty, sizes: Floats, energy: float) -> Mask:
    """A parameter on a kink or bound is known to belong there only if no error of this size could move it off."""
    below, above = penalty.slopes(point)
    return np.minimum(-below, above) < point.noise + sizes * (energy + point.residual_noise)


def _energy(factor: InverseFactor, norm: float, subgradient: Floats, point: MeasuredPoint) -> float:
    noise = (point.noise + len(subgradient) * UNIT * np.abs(subgradient)).take(factor.chosen)
    whitened_noise = min(float(noise.dot(factor.row_lengths)), norm * length(noise))
    return (length(factor.whiten(subgradient)) + whitened_noise + 2 * point.residual_noise) / (1 - factor.slack)


def local_bound(objective: RowObjective, point: MeasuredPoint, whole: InverseFactor, tolerance: float) -> Certificate:
    """For a loss whose curvature varies. `whole` is a factor of the squared loss's Hessian.

    Within a radius of the point no residual moves far, so some curvature is sure. If the bound from that curvature lies
    within the radius, the optimum does too.
    """
    penalty = objective.penalty
    radius = 100 * _energy(whole, whole.norm, penalty.subgradient(point), point)
    for _ in range(2):
        movement = radius * math.sqrt(objective.weight * objective.cost_unit)
        sure = objective.band(point, partial(_sure_curvatures, loss=objective.loss, movement=movement)).hessian
        certificate = distance_bound(point, sure.under(penalty), penalty, objective.scaling, tolerance)
        if certificate.energy <= radius:
            return certificate
        radius = 4 * certificate.energy
    return Certificate(math.inf, "bound", tolerance)


def _sure_curvatures(r: Floats, weights: Number, loss: ResidualLoss, movement: float) -> Floats:
    """No leverage is above 1, so a row of weight w and curvature κ moves by at most movement ÷ √(wκ)."""
    counted = _SURE_SHARE * loss.curvature(r)
    margin = movement / np.sqrt(np.maximum(weights * counted, 1e-300))
    return np.asarray(counted * (np.minimum(loss.curvature(r - margin), loss.curvature(r + margin)) >= counted))


def ridge_bound(
    point: MeasuredPoint,
    penalty: Penalty,
    scaling: Scaling,
    tolerance: float,
    intercept: float = 1.0,
    stretch: float | None = None,
) -> Certificate:
    """With no Hessian at hand: the ridge is a floor under the curvature of every slope.

    The `intercept` has its own curvature. `stretch` is 1 + the length of the columns' means, weighted by curvature.
    """
    stretch = (stretch or scaling.stretch) if scaling.centered else 1.0
    floor = np.append(intercept, penalty.l2[1:])[penalty.movable] / stretch**2
    if not floor.all():
        return Certificate(math.inf, "bound", tolerance)
    slopes = np.abs(penalty.subgradient(point)) + point.noise * penalty.free(point.theta)
    energy = length(slopes[penalty.movable] / np.sqrt(floor)) + point.residual_noise
    error = scaling.stretch * energy / math.sqrt(floor.min(initial=np.inf))
    return Certificate(error / scaling.size(point.theta), "bound", tolerance)


def distance_estimate(slope: float, least_curvature: float, size: float, tolerance: float) -> Certificate:
    """From the length of the subgradient, where the least curvature is not proved, or the optimum is not unique."""
    return Certificate(slope / least_curvature / size, "estimate", tolerance)
