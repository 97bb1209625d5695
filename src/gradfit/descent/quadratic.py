"""Squared loss from the summary alone. With v = (z, −1) and M the standardized products, the cost is vᵀMv / 2."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gradfit.arrays import UNIT, Floats, Mask
from gradfit.descent.factor import Factor, from_products, from_root
from gradfit.descent.loop import Point
from gradfit.descent.scaling import Scaling
from gradfit.passes.summary import Root, Summary, stack_roots

_EXACT_EIGENVALUE_SIZE = 400


@dataclass(frozen=True)
class Quadratic:
    """Entry (i, j) of `matrix` is within `rounding` × `sizes`[i] × `sizes`[j] of its exact value."""

    matrix: Floats
    sizes: Floats
    rounding: float
    root: Root | None = None
    _last: dict[bytes, Factor | None] = field(default_factory=dict)

    @classmethod
    def of(cls, summary: Summary, scaling: Scaling, weight: float | None = None) -> "Quadratic":
        """The mean loss over rows of total `weight`, by default those of the summary."""
        if not np.array_equal(summary.center, scaling.center):
            summary = summary.moved(scaling.center)
        units = 1 / (np.sqrt(weight or summary.weight) * np.concatenate([[1.0], scaling.scale]))
        matrix = summary.products * units
        matrix *= units[:, None]
        root = summary.root and replace(summary.root, matrix=summary.root.matrix * units)
        return cls(matrix, summary.sizes * units, summary.rounding + (len(units) + 8) * UNIT, root)

    def at(self, z: Floats) -> Point:
        v = np.concatenate([z, [-1.0]])
        if self.root is None:
            product = self.matrix @ v
            return Point(z, max(float(v @ product), 0.0) / 2, product[:-1])
        residuals = self.root.matrix @ v
        return Point(z, float(residuals @ residuals) / 2, (residuals @ self.root.matrix)[:-1])

    def times(self, direction: Floats) -> Floats:
        """The curvature matrix times a direction."""
        if self.root is None:
            return self.matrix[:-1, :-1] @ direction
        return self.root.matrix[:, :-1] @ direction @ self.root.matrix[:, :-1]

    def reach(self, z: Floats) -> float:
        """The size of the terms that make up a residual at z. Rounding errors are proportional to it."""
        return float(self.sizes[:-1] @ np.abs(z) + self.sizes[-1])

    def noise(self, point: Point) -> tuple[Floats, float]:
        """The most that rounding can have changed each entry of the gradient, and the residuals behind it."""
        reach, sizes = self.reach(point.theta), self.sizes[:-1]
        if self.root is None:
            return self.rounding * reach * sizes, 0.0
        rounding = self.root.rounding + (len(sizes) + 8) * UNIT
        return (self.root.blur * reach + rounding * (2 * point.cost) ** 0.5) * sizes, rounding * reach

    def gradient_floor(self, z: Floats) -> float:
        """A gradient shorter than this is mostly rounding, and not worth following."""
        return float(4 * UNIT * len(z) ** 0.5 * self.reach(z))

    @cached_property
    def largest_curvature(self) -> float:
        return largest_eigenvalue(self.times, len(self.matrix) - 1)

    def factor(self, face: Mask, ridge: Floats) -> Factor | None:
        """A factor of the curvature plus `ridge`, over the parameters in `face`. None if rounding hides it."""
        key = face.tobytes() + ridge.tobytes()
        if key not in self._last:
            chosen = np.flatnonzero(face)
            sizes = np.sqrt(self.sizes[chosen] ** 2 + ridge[chosen])
            factor = from_products(self.matrix, chosen, ridge[chosen], sizes, self.rounding)
            if self.root is not None and (factor is None or factor.slack > 1e3 * self.rounding):
                factor = from_root(self.root, chosen, ridge[chosen], sizes)
            self._last.clear()
            self._last[key] = factor
            return factor
        return self._last[key]

    def plus(self, other: "Quadratic | None", share: float) -> "Quadratic":
        """`share` of this loss, and all of another."""
        matrix, sizes = share * self.matrix, share**0.5 * self.sizes
        root = self.root and replace(self.root, matrix=share**0.5 * self.root.matrix)
        if other is not None:
            matrix, sizes = matrix + other.matrix, np.hypot(sizes, other.sizes)
            root = root and other.root and replace(root, matrix=stack_roots(root.matrix, other.root.matrix))
        return Quadratic(matrix, sizes, self.rounding, root)


def largest_eigenvalue(times: Callable[[Floats], Floats], size: int) -> float:
    """Of the symmetric matrix that `times` multiplies by."""
    if size <= _EXACT_EIGENVALUE_SIZE:
        return float(np.linalg.eigvalsh([times(axis) for axis in np.eye(size)])[-1])
    from scipy.sparse.linalg import LinearOperator, eigsh

    start = np.random.default_rng(0).normal(size=size)
    return float(eigsh(LinearOperator((size, size), times, dtype=float), 1, v0=start, tol=1e-8)[0][0])
