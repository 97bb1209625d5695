"""A preconditioner for the parameters that are off their kinks and bounds, kept up as they come and go."""

import numpy as np

from gradfit.arrays import Floats, Mask, length
from gradfit.descent.quadratic import Quadratic

_CLEAR_PIVOT = 1e-6  # an update that keeps less of a column's curvature than this would lose too many digits


class FacePreconditioner:
    """Holds Tᵀ, with TᵀHT = I over the face. One parameter more or less costs p², where a new factor costs p³."""

    def __init__(self, curvature: Quadratic) -> None:
        size = len(curvature.matrix) - 1
        self._curvature, self._rows, self._count = curvature, np.zeros((size, size)), 0
        self._face, self._ridge = np.zeros(size, dtype=bool), np.zeros(size)
        self._sound = True

    def __call__(self, face: Mask, ridge: Floats, gradient: Floats) -> Floats | None:
        changes = np.flatnonzero(face != self._face).tolist()
        few = self._sound and len(changes) <= 8 + self._count // 4 and ridge.tobytes() == self._ridge.tobytes()
        self._ridge = ridge
        updated = few and all(self._remove(index) if self._face[index] else self._add(index) for index in changes)
        if not updated and not self._rebuild(face):
            return None
        rows = self._rows[: self._count]
        return rows @ gradient @ rows

    def _add(self, index: int) -> bool:
        """One step of Gram-Schmidt, in the inner product of H."""
        rows, column = self._rows[: self._count], self._curvature.matrix[index, :-1]
        explained, whole = rows @ column, column[index] + self._ridge[index]
        pivot = whole - explained @ explained
        if not pivot > _CLEAR_PIVOT * whole:
            return False
        self._rows[self._count] = explained @ rows * -(pivot**-0.5)
        self._rows[self._count, index], self._face[index] = pivot**-0.5, True
        self._count += 1
        return True

    def _remove(self, index: int) -> bool:
        """A reflection gathers the parameter into the last row, which then goes."""
        rows = self._rows[: self._count]
        mirror = rows[:, index].copy()
        mirror[-1] += np.copysign(length(mirror), mirror[-1])
        rows -= np.outer(mirror, mirror @ rows * (2 / (mirror @ mirror)))
        rows[:, index], self._face[index] = 0.0, False
        self._count -= 1
        return True

    def _rebuild(self, face: Mask) -> bool:
        # On a face with more terms than the rows can tell apart, a slight ridge lets the step run to the face's edge.
        exact = self._curvature.factor(face, self._ridge)
        factor = exact or self._curvature.factor(face, self._ridge + 1e-8)
        self._sound = exact is not None and length(exact.row_lengths) ** -2 > _CLEAR_PIVOT if face.any() else True
        if factor is None:
            return False
        self._face, self._count = face.copy(), len(factor.chosen)
        self._rows[: self._count] = 0.0
        self._rows[: self._count, factor.chosen] = factor.inverse.T
        return True
