"""What a loss must say of itself."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import ClassVar

import numpy as np

from ..vectors import Number


@dataclass(frozen=True)
class Loss(ABC):
    """The cost ℓ(η, y) of one row, whose linear prediction is η and whose target is y. It is convex in η.

    Its fields are numbers, named as the options that set them. `derivative` and `curvature` are also compiled for
    large tables, so they use only those fields and NumPy.
    """

    name: ClassVar[str]
    quadratic: ClassVar[bool] = False  # if so, the cross-products of the columns tell all about the cost
    power: ClassVar[int] = 2  # the loss is in the target's units to this power
    tolerance: ClassVar[float] = 1e-9  # unless another is asked for
    targets: ClassVar[str] = "any number"  # what it `allows`, in words

    @abstractmethod
    def value(self, eta: Number, y: Number) -> Number:
        """ℓ"""

    @abstractmethod
    def derivative(self, eta: Number, y: Number) -> Number:
        """ℓ′, with respect to η"""

    @abstractmethod
    def curvature(self, eta: Number, y: Number) -> Number:
        """ℓ″"""

    def mean(self, eta: Number) -> Number:
        """The target that η predicts."""
        return eta

    def start(self, y: Number) -> Number:
        """The η that predicts y, and so costs least. That of the mean target is the flat line where descent starts."""
        return y

    def allows(self, y: Number) -> Number:
        return np.isfinite(y)

    def error(self, eta: Number, y: Number) -> Number:
        """What a held-out row counts for in cross-validation."""
        return self.value(eta, y)

    @property
    def error_name(self) -> str:
        return f"mean {self.name} loss"

    @property
    def parameters(self) -> dict[str, float]:
        """What a model file keeps. `LOSSES[name](**parameters)` is the loss again."""
        return asdict(self)


@dataclass(frozen=True)
class ResidualLoss(Loss):
    """A loss ρ(r) of the residual r = η − y alone. It is lowest at zero, and curves most there.

    Left without a target, its methods take the residual itself.
    """

    @abstractmethod
    def value(self, eta: Number, y: Number = 0.0) -> Number: ...

    @abstractmethod
    def derivative(self, eta: Number, y: Number = 0.0) -> Number: ...

    @abstractmethod
    def curvature(self, eta: Number, y: Number = 0.0) -> Number: ...

    def error(self, eta: Number, y: Number = 0.0) -> Number:
        return self.value(eta, y)
