"""The losses. A new smooth one is a file in this folder, and an entry in `LOSSES`."""

from dataclasses import fields

from .huber import Huber
from .likelihood import Likelihood
from .logistic import Logistic
from .loss import Loss, ResidualLoss
from .poisson import Poisson
from .quantile import Quantile
from .squared import Squared

__all__ = [
    "LOSSES",
    "SQUARED",
    "Huber",
    "Likelihood",
    "Logistic",
    "Loss",
    "Poisson",
    "Quantile",
    "ResidualLoss",
    "Squared",
    "loss_named",
]

LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (Squared, Huber, Quantile, Logistic, Poisson)}
SQUARED = Squared()


def loss_named(name: str, settings: object) -> Loss:
    """With each of its fields from the attribute of that name in `settings`, where there is one."""
    given = {each.name: getattr(settings, each.name, None) for each in fields(LOSSES[name])}
    return LOSSES[name](**{field: value for field, value in given.items() if value is not None})
