"""What a loss must say of itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from ..vectors import Number


@dataclass(frozen=True)
class Loss(ABC):
    """The cost ρ(r) of one row's residual, r = prediction − target.

    It is convex, lowest at zero, and curves most there. Its fields are numbers, named as the options that set them.
    `derivative` and `curvature` are also compiled for large tables, so they use only those fields and NumPy.
    """

    name: ClassVar[str]
    quadratic: ClassVar[bool] = False  # if so, the cross-products of the columns tell all about the cost
    power: ClassVar[int] = 2  # the loss is in the target's units to this power
    tolerance: ClassVar[float] = 1e-9  # unless another is asked for

    @abstractmethod
    def value(self, r: Number) -> Number:
        """ρ(r)"""

    @abstractmethod
    def derivative(self, r: Number) -> Number:
        """ρ′(r)"""

    @abstractmethod
    def curvature(self, r: Number) -> Number:
        """ρ″(r)"""

    def error(self, r: Number) -> Number:
        """What a held-out row counts for in cross-validation."""
        return self.value(r)

    @property
    def error_name(self) -> str:
        return f"mean {self.name} loss"
