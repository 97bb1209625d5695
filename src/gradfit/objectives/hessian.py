"""The Hessian as a matrix, for gradient steps to multiply by and Newton steps to solve with."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from gradfit.arrays import UNIT, Floats, Indexes, Mask
from gradfit.descent.penalty import Penalty
from gradfit.objectives.factor import InverseFactor, cholesky, from_products, from_root, inverse
from gradfit.passes.summary import Root
from gradfit.records import cached_property, replace

_SLIGHT_RIDGE = 1e-10
_SLIGHTEST_RIDGE = 1e-18
_FEW_TERMS = 64
_CACHED_AXES = 64
_LEAST_OWN = 2e-4  # of a column's length, that the others must leave for an update to keep its digits
_EXACT_EIGENVALUE_SIZE = 400


@dataclass
class Hessian:
    """Entry (i, j) of `matrix` is within `rounding` × `sizes`[i] × `sizes`[j] of its exact value."""

    matrix: Floats
    sizes: Floats
    rounding: float
    root: Root | None = None
    row_space: InverseFactor | None = None  # with more terms than rows, it takes the place of every other factor
    slightest_ridge: bool = False  # where H is singular, regularize the root, by less than the products could hold
    _factored: tuple[bytes, InverseFactor | None] | None = field(default=None, init=False)

    def times(self, direction: Floats) -> Floats:
        if self.root is None:
            change: Floats = self.matrix.dot(direction)
            return change
        return self.root.matrix @ direction @ self.root.matrix

    def with_ridge(self, ridge: Floats) -> "Hessian":
        root = self.root and replace(self.root, matrix=np.vstack([self.root.matrix, np.diag(np.sqrt(ridge))]))
        matrix = self.matrix.copy()
        matrix.flat[:: len(matrix) + 1] += ridge
        return Hessian(matrix, np.sqrt(self.sizes**2 + ridge), self.rounding, root)

    def under(self, penalty: Penalty) -> "Hessian":
        return self.with_ridge(penalty.l2) if penalty.ridged else self

    def factor(self, free: Mask) -> InverseFactor | None:
        """Over the `free` parameters. None if rounding hides whether there is one."""
        if self.row_space is not None:
            return self.row_space
        if self._factored is None or self._factored[0] != free.tobytes():
            chosen = free.nonzero()[0]
            sizes = self.sizes.take(chosen)
            factor = from_products(self.matrix, chosen, sizes, self.rounding)
            if self.root is not None and (factor is None or factor.slack > 1e3 * self.rounding):
                factor = from_root(self.root, chosen, sizes)
            self._factored = free.tobytes(), factor
        return self._factored[1]

    def singular(self, free: Mask) -> bool:
        return self.factor(free) is None

    def solve(self, free: Mask, gradient: Floats) -> Floats:
        return self.approximate_factor(free).solve(gradient)

    def approximate_factor(self, free: Mask) -> InverseFactor:
        """Where H is singular, a slight ridge lets a step run along the flat direction, to a kink or a bound."""
        return self.factor(free) or self._regularized.approximate_factor(free)

    @cached_property
    def _regularized(self) -> "Hessian":
        squares = np.where(self.sizes > 0, self.sizes, 1.0) ** 2
        if self.slightest_ridge and self.root is not None:
            return self.with_ridge(_SLIGHTEST_RIDGE * squares)
        share = max(_SLIGHT_RIDGE, 8 * self.rounding * len(self.sizes))
        return replace(replace(self, root=None).with_ridge(share * squares), rounding=0.0)


class RoughHessian(Hessian):
    """For steps alone. On a few terms, one call solves with it in less time than a factor takes."""

    @classmethod
    def of(cls, matrix: Floats) -> "RoughHessian":
        return cls(matrix, np.sqrt(np.abs(matrix.diagonal())), len(matrix) * UNIT)

    def solve(self, free: Mask, gradient: Floats) -> Floats:
        if np.count_nonzero(free) == len(free) < _FEW_TERMS:
            with suppress(np.linalg.LinAlgError):
                return np.asarray(np.linalg.solve(self.matrix, gradient))
        return super().solve(free, gradient)


class ChangingFactor:
    """Solves with a Hessian along a lasso's path, where few parameters enter or leave at a time. It proves nothing.

    It keeps the columns of T, which are orthonormal in the inner product of H, and zero but for the free parameters.
    """

    def __init__(self, hessian: Hessian) -> None:
        self._hessian = hessian
        self._free = np.zeros(len(hessian.matrix), dtype=bool)
        self._axes = np.empty_like(hessian.matrix)  # its first rows are those columns
        self._count = 0
        self.times = hessian.times
        self.singular = hessian.singular

    def solve(self, free: Mask, gradient: Floats) -> Floats:
        if not self._follow(free):
            return self._hessian.solve(free, gradient)
        axes = self._axes[: self._count]
        return np.asarray(axes.dot(gradient).dot(axes))

    def _follow(self, free: Mask) -> bool:
        """False if some of the free parameters are too nearly determined by the others."""
        if len(leaving := (self._free > free).nonzero()[0]):
            self._remove(leaving)
        return not len(entering := (free > self._free).nonzero()[0]) or self._add(entering)

    def _add(self, parameters: Indexes) -> bool:
        """Their own axes, made orthogonal to the others and then to one another (Gram-Schmidt)."""
        axes = self._axes[: self._count]
        products = self._hessian.matrix.take(parameters, axis=0)
        explained = products.dot(axes.T)
        triangle = cholesky(products.take(parameters, axis=1) - explained.dot(explained.T))
        if triangle is None or (triangle.diagonal() < _LEAST_OWN * self._hessian.sizes.take(parameters)).any():
            return False
        own = np.negative(explained).dot(axes)
        own[np.arange(len(parameters)), parameters] = 1.0
        np.dot(inverse(triangle).T, own, out=self._axes[self._count : self._count + len(own)])
        self._free[parameters] = True
        self._count += len(own)
        return True

    def _remove(self, parameters: Indexes) -> None:
        """Reflections leave only the last axes with any of them (Householder), and those are dropped.

        The axes from before they entered have none as it is.
        """
        shares = self._axes[: self._count].take(parameters, axis=1)
        first = int(shares.any(axis=1).argmax())
        axes, normals = self._axes[first : self._count], np.linalg.qr(shares[first:]).Q
        last, cosines, turn = np.linalg.svd(normals[-len(parameters) :])
        normals = normals.dot(turn.T)
        normals[-len(parameters) :] += last
        along = (normals / (1 + cosines)).T.dot(axes)
        for start in range(0, len(axes), _CACHED_AXES):
            axes[start : start + _CACHED_AXES] -= normals[start : start + _CACHED_AXES].dot(along)
        axes[:, parameters] = 0.0
        self._free[parameters] = False
        self._count -= len(parameters)


def largest_eigenvalue(times: Callable[[Floats], Floats], size: int) -> float:
    """Of the symmetric matrix that `times` multiplies by."""
    if size <= _EXACT_EIGENVALUE_SIZE:
        return float(np.linalg.eigvalsh([times(axis) for axis in np.eye(size)])[-1])
    from scipy.sparse.linalg import LinearOperator, eigsh

    operator = LinearOperator((size, size), lambda direction: times(direction.ravel()), dtype=float)
    return float(eigsh(operator, 1, v0=np.random.default_rng(0).normal(size=size), tol=1e-8)[0][0])
