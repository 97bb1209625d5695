"""The pass behind diagnostics: each row's residual and leverage."""

from functools import reduce

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes
from gradfit.passes.block import Block
from gradfit.passes.scores import SOLE, Scores

MOST_INFLUENTIAL = 5


class Influence(Struct, frozen=True):
    """For a row, e = √w r is its residual, in some unit, and h its leverage."""

    ends: tuple[float, float]  # the first and the last e
    differences: float  # Σ (e − the e before)²
    top_rows: Indexes
    top: Floats  # for those rows: e²h / (1 − h)², h and r

    def merge(self, other: "Influence") -> "Influence":
        rows, top = np.concatenate([self.top_rows, other.top_rows]), np.vstack([self.top, other.top])
        best = np.argsort(-top[:, 0], kind="stable")[:MOST_INFLUENTIAL]
        differences = self.differences + other.differences + (other.ends[0] - self.ends[1]) ** 2
        return Influence((self.ends[0], other.ends[1]), differences, rows[best], top[best])


def influence(block: Block, scores: Scores, unit: float) -> Influence:
    parts = []
    for part, r, rows in scores.whitened(block):
        e = r / unit if part.weights is None else r / unit * np.sqrt(part.weights)
        h = part.weighted(np.einsum("ij,ij->i", rows, rows))
        cook = np.where(h < SOLE, e / (1 - np.minimum(h, SOLE)), 0.0) ** 2 * h
        best = np.argpartition(-cook, min(MOST_INFLUENTIAL, len(cook) - 1))[:MOST_INFLUENTIAL]
        best = best[np.argsort(-cook[best], kind="stable")]
        top, changes = np.column_stack([cook[best], h[best], r[best]]), np.diff(e)
        parts.append(Influence((float(e[0]), float(e[-1])), float(changes @ changes), part.numbers[best], top))
    return reduce(Influence.merge, parts)


def weighted_residuals(block: Block, scores: Scores, unit: float) -> Floats:
    return scores.residuals(block) / unit * np.sqrt(block.weighted(np.ones(len(block))))
