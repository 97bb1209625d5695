"""Conjugate gradients: gradient descent with momentum, where the step and the momentum are computed exactly."""

from collections.abc import Callable

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent.loop import Point


class ConjugateGradients:
    """For a quadratic with curvature H, and a preconditioner P (Hestenes and Stiefel, 1952):

    d ← βd − Pg,  with β = gᵀPg ÷ its value at the step before
    θ ← θ + αd,   with α = gᵀPg ÷ dᵀHd, the lowest point along d
    """

    def __init__(self, curvature_times: Callable[[Floats], Floats], precondition: Callable[[Floats], Floats]) -> None:
        self._curvature_times, self._precondition = curvature_times, precondition
        self._direction: Floats | float = 0.0
        self._last_size = np.inf
        self._taken: list[tuple[float, float]] = []

    def step(self, point: Point) -> Point | None:
        downhill = -self._precondition(point.gradient)
        size = -float(point.gradient @ downhill)
        beta = size / self._last_size
        direction = beta * self._direction + downhill
        bend = self._curvature_times(direction)
        curvature = float(direction @ bend)
        if not (size > 0 and curvature > 0):
            return None
        alpha = size / curvature
        self._direction, self._last_size = direction, size
        self._taken.append((alpha, beta))
        cost = max(point.cost - alpha * size / 2, 0.0)
        return Point(point.theta + alpha * direction, cost, point.gradient + alpha * bend)

    def smallest_curvature_seen(self) -> float:
        """An estimate, from above, of the smallest eigenvalue of PH. The steps so far form its Lanczos matrix."""
        from scipy.linalg import eigvalsh_tridiagonal

        if not self._taken:
            return 1.0
        alpha, beta = np.array(self._taken).T
        diagonal = 1 / alpha + beta / np.roll(alpha, 1)
        lowest = eigvalsh_tridiagonal(diagonal, np.sqrt(beta[1:]) / alpha[:-1], select="i", select_range=(0, 0))
        return max(float(lowest[0]), 1e-30)
