"""A triangular factor of the curvature H: the matrix T with TᵀHT ≈ I.

It preconditions steps, bounds errors and gives standard errors. It never supplies a coefficient.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradfit.arrays import Floats, Indexes, length
from gradfit.passes.summary import Root, stack_roots

_USABLE_SLACK = 0.5


@dataclass(frozen=True)
class Factor:
    """`inverse` is T over the parameters `chosen`, and ‖TᵀHT − I‖ ≤ `slack` for the exact H."""

    chosen: Indexes
    inverse: Floats
    slack: float

    def whiten(self, gradient: Floats) -> Floats:
        return gradient[self.chosen] @ self.inverse

    def precondition(self, gradient: Floats) -> Floats:
        """TTᵀg: the gradient as it would point if the cost's contours were circles."""
        direction = np.zeros_like(gradient)
        direction[self.chosen] = self.inverse @ self.whiten(gradient)
        return direction

    def whitened_at_most(self, errors: Floats) -> float:
        """The most that ‖Tᵀe‖ can be, if each |eⱼ| is at most `errors`[j]."""
        return min(float(errors[self.chosen] @ self.row_lengths), self.norm * length(errors[self.chosen]))

    @cached_property
    def row_lengths(self) -> Floats:
        return _row_lengths(self.inverse)

    @cached_property
    def norm(self) -> float:
        """At least ‖T‖, which is 1/√(smallest curvature)."""
        if 0 < len(self.chosen) <= 500:
            return float(np.sqrt(np.linalg.eigvalsh(self.inverse.T @ self.inverse)[-1]))
        return length(self.row_lengths)


def _row_lengths(matrix: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)))


@np.errstate(all="ignore")
def from_products(matrix: Floats, chosen: Indexes, ridge: Floats, sizes: Floats, rounding: float) -> Factor | None:
    """By Cholesky's method, which magnifies the rounding by the condition number."""
    curvature = matrix.take(chosen, axis=0).take(chosen, axis=1)
    curvature.flat[:: len(chosen) + 1] += ridge
    try:
        inverse = _inverse(np.asarray(np.linalg.cholesky(curvature.T).T, dtype=float))
    except np.linalg.LinAlgError:
        return None
    slack = 2 * rounding * float(sizes @ _row_lengths(inverse)) ** 2
    return Factor(chosen, inverse, slack) if slack < _USABLE_SLACK else None


@np.errstate(all="ignore")
def from_root(root: Root, chosen: Indexes, ridge: Floats, sizes: Floats) -> Factor | None:
    """From the QR factorization of the rows, which magnifies the rounding only by its square root."""
    try:
        inverse = _inverse(stack_roots(root.matrix[:, chosen], np.diag(np.sqrt(ridge))))
    except np.linalg.LinAlgError:
        return None
    reach = float(sizes @ _row_lengths(inverse))
    slack = root.rounding * reach * (2 + root.rounding * reach) + root.blur * reach * reach
    return Factor(chosen, inverse, slack) if slack < _USABLE_SLACK else None


def over_row_space(root: Floats, chosen: Indexes, noise: float) -> Factor:
    """With more terms than rows: a factor over the directions that the rows see, so that no step leaves them."""
    _, values, directions = np.linalg.svd(root[:, chosen], full_matrices=False)
    seen = values > 8 * noise
    return Factor(chosen, directions[seen].T / values[seen], 3 * noise / float(values[seen][-1]))


def _inverse(triangle: Floats) -> Floats:
    """Of an upper triangle, in place and by halves. SciPy's routine would bring a second pool of BLAS threads."""
    half = len(triangle) // 2
    if half < 16:
        triangle[:] = np.linalg.inv(triangle)
    else:
        corner = _inverse(triangle[:half, :half]) @ triangle[:half, half:] @ _inverse(triangle[half:, half:])
        np.negative(corner, out=triangle[:half, half:])
    return triangle
