"""A factor of the inverse Hessian: the matrix T with TᵀHT ≈ I, so that H⁻¹ ≈ TTᵀ."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, length
from gradfit.passes.summary import Root, stack_roots
from gradfit.records import cached_property

_USABLE_SLACK = 0.5


class InverseFactor(Struct, frozen=True, dict=True):
    """`matrix` is T over the parameters `chosen`, and ‖TᵀHT − I‖ ≤ `slack` for the exact H."""

    chosen: Indexes
    matrix: Floats
    row_lengths: Floats
    slack: float

    def whiten(self, gradient: Floats) -> Floats:
        """Tᵀg: the gradient as it would be if the cost's contours were circles."""
        return np.asarray(gradient.take(self.chosen).dot(self.matrix))

    def solve(self, gradient: Floats) -> Floats:
        """H⁻¹g."""
        direction = np.zeros(len(gradient))
        direction[self.chosen] = self.matrix.dot(self.whiten(gradient))
        return direction

    @cached_property
    def norm(self) -> float:
        """At least ‖T‖, which is 1/√(smallest curvature)."""
        return length(self.row_lengths)

    @cached_property
    def sharper_norm(self) -> float:
        """Also at least ‖T‖, whose square is at most the largest row sum of |T||T|ᵀ."""
        sizes = np.abs(self.matrix)
        return min(self.norm, float(sizes.dot(sizes.sum(axis=0)).max(initial=0.0)) ** 0.5)

    def norms(self, quick: bool) -> Iterator[float]:
        """Bounds on ‖T‖, each closer and more work than the last. Unless `quick`, they end with ‖T‖ itself."""
        yield self.norm
        yield self.sharper_norm
        if not quick:
            yield np.linalg.eigvalsh(self.matrix.T @ self.matrix).max(initial=0.0) ** 0.5


def _row_lengths(matrix: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(matrix, matrix)))


@np.errstate(all="ignore")
def from_products(hessian: Floats, chosen: Indexes, sizes: Floats, rounding: float) -> InverseFactor | None:
    """By Cholesky's method, which magnifies the rounding by the condition number."""
    if len(chosen) < len(hessian):
        hessian = hessian.take(chosen, axis=0).take(chosen, axis=1)
    if (triangle := cholesky(hessian)) is None:
        return None
    matrix = inverse(triangle)
    lengths = _row_lengths(matrix)
    slack = 2 * rounding * sizes.dot(lengths) ** 2
    return InverseFactor(chosen, matrix, lengths, float(slack)) if slack < _USABLE_SLACK else None


@np.errstate(all="ignore")
def from_root(root: Root, chosen: Indexes, sizes: Floats) -> InverseFactor | None:
    """From the QR factorization of the rows, which magnifies the rounding only by its square root."""
    if len(root.matrix) < len(chosen) or not (triangle := stack_roots(root.matrix[:, chosen])).diagonal().all():
        return None
    matrix = inverse(triangle)
    lengths = _row_lengths(matrix)
    magnification = sizes.dot(lengths)
    error = root.rounding * magnification
    slack = error * (2 + error) + root.blur * magnification**2
    return InverseFactor(chosen, matrix, lengths, float(slack)) if slack < _USABLE_SLACK else None


def over_row_space(root: Floats, chosen: Indexes, noise: float) -> InverseFactor:
    """With more terms than rows: a factor over the directions that the rows see, so that no step leaves them."""
    _, values, directions = np.linalg.svd(root[:, chosen], full_matrices=False)
    seen = values > 8 * noise
    matrix = directions[seen].T / values[seen]
    return InverseFactor(chosen, matrix, _row_lengths(matrix), 3 * noise / float(values[seen][-1]))


def cholesky(matrix: Floats) -> Floats | None:
    """The upper triangle R with RᵀR = `matrix`, or None if that is not positive definite."""
    try:
        return np.asarray(np.linalg.cholesky(matrix.T).T, dtype=float)
    except np.linalg.LinAlgError:
        return None


def inverse(triangle: Floats) -> Floats:
    """Of an upper triangle, in place and by halves. SciPy's routine would bring a second pool of BLAS threads."""
    half = len(triangle) // 2
    if half < 16:
        triangle[:] = np.linalg.inv(triangle)
    else:
        corner = inverse(triangle[:half, :half]) @ triangle[:half, half:] @ inverse(triangle[half:, half:])
        np.negative(corner, out=triangle[:half, half:])
    return triangle
