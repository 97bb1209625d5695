"""The one thing that can say "converged"."""

from typing import Literal

from msgspec import Struct

from gradfit.arrays import UNIT

_LAST_ROUNDING = 2 * UNIT


class Certificate(Struct, frozen=True):
    """A `bound` or an `estimate` is on the distance to the optimum, and a `gap` on (cost − lowest cost) ÷ cost."""

    error: float
    kind: Literal["bound", "gap", "estimate"]
    tolerance: float
    energy: float = 0.0  # of a bound from a Hessian: the distance in its norm, √(eᵀHe)

    @property
    def reported(self) -> float:
        """With the rounding of the reported numbers themselves."""
        return self.error + _LAST_ROUNDING

    @property
    def converged(self) -> bool:
        return self.reported <= self.tolerance
