"""The error bound of `distance`, for a stack of small least-squares problems at once."""

import numpy as np

from gradfit.arrays import Floats

_CLEAR = 1e-8  # the most that rounding may change H⁻¹, and so the standard errors, by


def stacked_inverses(hessians: Floats, rounding: float) -> Floats:
    """A ridge the size of the rounding keeps one singular group from stopping the others. Its bound will fail."""
    size = hessians.shape[-1]
    return np.asarray(np.linalg.inv(hessians + size * rounding * np.eye(size)), dtype=float)


def stacked_bounds(
    z: Floats, gradients: Floats, inverses: Floats, sizes: Floats, rounding: float, means: Floats
) -> Floats:
    """For standardized slopes z. Product (i, j) is within `rounding` × sizesᵢ × sizesⱼ, and the target comes last.

    The way to the optimum is H⁻¹g, and ‖H⁻¹‖ is at most its trace. `means` are those of the standardized columns,
    which are 0 unless there is no intercept.
    """
    trace, columns = np.abs(np.einsum("gii->gi", inverses)).sum(axis=1), sizes[:, :-1]
    reach = np.vecdot(columns, np.abs(z)) + sizes[:, -1]
    slope = np.linalg.norm(gradients, axis=1) + rounding * reach * np.linalg.norm(columns, axis=1)
    slack = 2 * rounding * np.vecdot(columns, columns) * trace
    error = trace * slope / (1 - _CLEAR) + rounding * reach  # the last term is the intercept's
    error *= 1 + np.linalg.norm(means, axis=1)
    size = np.sqrt(np.vecdot(z * z, 1 - means**2))
    return np.where(slack < _CLEAR, error / np.maximum(1.0, size - error), np.inf)
