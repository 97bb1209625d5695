"""Approximate inverses of the firms' Hessian, from the cheapest to the strongest."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.objectives.effects.elimination import Elimination, joined
from gradfit.objectives.effects.graph import Inverse


class Preconditioner(Struct, frozen=True):
    name: str
    inverse: Inverse
    patience: float = math.inf  # the steps in which it must shrink the gradient tenfold, or give way to the next


def preconditioners(elimination: Elimination) -> Iterator[Preconditioner]:
    """Each is made only when the one before it has stalled."""
    laplacians = elimination.laplacians.values()
    diagonal = joined([laplacian.diagonal for laplacian in laplacians])
    rates = 1 / np.where(diagonal > 0, diagonal, np.inf)
    by_diagonal = partial(Preconditioner, "diagonal", rates.__mul__)
    yield by_diagonal(patience=3)

    if sum(laplacian.most_entries for laplacian in laplacians) > max(32 * len(elimination.keys[0].codes), 2e7):
        yield by_diagonal()  # the others need the matrix, which would not fit in memory
        return
    from gradfit.objectives.effects.multigrid import factored, grounded, is_cheap_to_factor, multigrid

    matrices = [grounded(elimination.laplacians[firm], elimination.level_weights[firm]) for firm in elimination.firms]
    cheap = list(map(is_cheap_to_factor, matrices))
    if not all(cheap):
        yield by_diagonal(patience=14)  # a step of multigrid costs several of these
    inverses = [factored(matrix) if easy else multigrid(matrix) for easy, matrix in zip(cheap, matrices, strict=True)]

    def by_key(gradient: Floats) -> Floats:
        parts = elimination.split(gradient, elimination.firms).values()
        return joined([inverse(part) for inverse, part in zip(inverses, parts, strict=True)])

    yield Preconditioner("sparse factor" if all(cheap) else "multigrid", by_key)
