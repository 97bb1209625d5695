"""The Hessian of a ridge with fewer rows than terms, solved through the products of the rows."""

import math

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.objectives.factor import cholesky
from gradfit.objectives.on_rows import RowObjective
from gradfit.passes.block import Block
from gradfit.terms.matrix import dense

_BLOCK = 32


class Woodbury(Struct, frozen=True):
    """Let Z be the standardized rows, with each column divided by the root of its ridge.

    In those units the Hessian is I + ZᵀZ. By Woodbury's identity its inverse is I − Zᵀ(I + ZZᵀ)⁻¹Z, whose matrix has
    only a row for each of the table's. Centering leaves the intercept on its own.
    """

    scale: Floats
    z: Floats
    triangle: Floats  # the Cholesky factor of I + ZZᵀ

    @classmethod
    def of(cls, objective: RowObjective, rows: Block) -> "Woodbury | None":
        """None if the ridge is lost in the rounding."""
        movable = objective.penalty.movable[1:]
        scale = np.divide(movable, np.sqrt(objective.penalty.l2[1:]), out=np.zeros(rows.width), where=movable)
        z = dense(rows.x) - objective.scaling.x_center
        z *= scale / objective.scaling.x_scale / math.sqrt(objective.weight)
        if rows.weights is not None:
            z *= np.sqrt(rows.weights)[:, None]
        products = z @ z.T
        products.flat[:: len(z) + 1] += 1.0
        triangle = cholesky(products)
        return None if triangle is None else cls(scale, z, triangle)

    def solve(self, gradient: Floats) -> Floats:
        """H⁻¹g. The identity cancels a few digits, which conjugate gradients win back in a step or two."""
        slopes = gradient[1:] * self.scale
        return np.append(gradient[0], (slopes - _substitute(self.triangle, self.z @ slopes) @ self.z) * self.scale)


def _substitute(triangle: Floats, right: Floats) -> Floats:
    """The x with RᵀRx = `right`, by blocks. For one vector that is far less work than the inverse."""
    x = right.copy()
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(right), _BLOCK)]
    for rows in blocks:
        x[rows] = np.linalg.solve(triangle[rows, rows].T, x[rows] - x[: rows.start] @ triangle[: rows.start, rows])
    for rows in reversed(blocks):
        x[rows] = np.linalg.solve(triangle[rows, rows], x[rows] - triangle[rows, rows.stop :] @ x[rows.stop :])
    return x
