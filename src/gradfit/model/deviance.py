"""How well a likelihood predicts some rows: their deviance and, for two classes, the accuracy and the AUC."""

from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, finite
from gradfit.descent.losses import Likelihood, Logistic
from gradfit.inference.figures import share_explained
from gradfit.passes.block import Block

_MOST_RANKS = 2**21  # past so many different predictions, those within 1 ÷ `_FINENESS` on the linear scale are tied
_FINENESS = 2.0**14


class Ranking(Struct, frozen=True):
    """The different linear predictions in rising order, and the weight of each class at each."""

    etas: Floats
    ones: Floats
    zeros: Floats

    @classmethod
    def of(cls, etas: Floats, ones: Floats, zeros: Floats) -> "Ranking":
        etas, places = np.unique(etas, return_inverse=True)
        return cls(etas, *(np.bincount(places, own).astype(float) for own in (ones, zeros)))

    def merge(self, other: "Ranking") -> "Ranking":
        etas = np.append(self.etas, other.etas)
        if len(etas) > _MOST_RANKS:
            etas = (np.ceil(etas * _FINENESS) - 0.5) / _FINENESS
        return Ranking.of(etas, np.append(self.ones, other.ones), np.append(self.zeros, other.zeros))

    @property
    def accuracy(self) -> float:
        return float(np.where(self.etas > 0, self.ones, self.zeros).sum() / (self.ones + self.zeros).sum())

    @property
    @np.errstate(invalid="ignore")
    def auc(self) -> float | None:
        """The chance that a 1 is ranked above a 0. A tie counts for half."""
        return finite(self.ones @ (self.zeros.cumsum() - self.zeros / 2) / (self.ones.sum() * self.zeros.sum()))


class Deviances(Struct, frozen=True):
    sums: Floats  # of w times each of: 1, y, the deviance, the deviance at η = 0, and the loss
    ranking: Ranking | None

    @classmethod
    def of(cls, block: Block, eta: Floats, loss: Likelihood) -> "Deviances":
        y, weights = block.y, block.weighted(np.ones(len(block)))
        varying, lowest = loss.varying(eta, y), loss.lowest(y)
        each = np.array([y**0, y, 2 * (varying - lowest), 2 * (loss.varying(0.0, y) - lowest), varying])
        ranking = Ranking.of(eta, weights * y, weights * (1 - y)) if isinstance(loss, Logistic) else None
        return cls(each @ weights, ranking)

    def merge(self, other: "Deviances") -> "Deviances":
        return Deviances(self.sums + other.sums, self.ranking and other.ranking and self.ranking.merge(other.ranking))

    def figures(self, loss: Likelihood) -> dict[str, Any]:
        """As fields of a `Score`. R² compares the deviance with that of predicting the mean target in every row."""
        target, deviance, at_zero, cost = self.sums[1:] / self.sums[0]
        # The deviance from any one prediction is that from the mean, plus the mean's own deviance from it.
        around_mean = at_zero - float(loss.deviance(0.0, target))
        r_squared = share_explained(deviance, around_mean) if around_mean > 1e-14 * at_zero else None
        figures = {"r_squared": r_squared, "mean_deviance": float(deviance)}
        if self.ranking is not None:
            figures |= {"log_loss": float(cost), "accuracy": self.ranking.accuracy, "auc": self.ranking.auc}
        return figures
