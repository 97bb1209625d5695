"""The effects that can be solved for exactly are eliminated, and descent is left with the others.

With D the dummies and W the weights, a column z has the best effects e where DᵀWD e = DᵀWz. Call the key with the most
levels the workers. Their block of DᵀWD is diagonal, so their effects are means. Keys with few levels, the years, have
a small block, which is inverted. What remains for the other keys, the firms, is the Schur complement

    S = N − Cᵀ diag(1/w) C − UUᵀ,

where N is their own block, C their cross table with the workers, and UUᵀ what the years explain.
"""

from collections.abc import Sequence
from itertools import accumulate, combinations

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Matrix
from gradfit.descent.loop import Point
from gradfit.objectives.effects.graph import Graph, Laplacian
from gradfit.passes.keys import Key, cross_table
from gradfit.passes.stream import in_threads

FLAT = 1e-10  # a curvature below this share of a level's weight is rounding
_FEW_LEVELS = 128


class Reduced(Struct, frozen=True):
    """DᵀWz, with each kind of key's part cleared of what the kinds before it explain."""

    means: Floats  # the workers'
    years: Floats  # whitened
    firms: Floats
    explained: float  # the squares that the workers and the years account for


class Elimination:
    """`keys` are in falling order of size. As an objective, its parameters are the firms' effects."""

    def __init__(self, keys: Sequence[Key], weights: Floats | None, threads: int) -> None:
        self.keys, self.level_weights = keys, [key.sums(weights) for key in keys]
        most = min(_FEW_LEVELS, max(4 * len(keys[0].codes), 100_000) // keys[0].size)
        self.firms = [place for place in range(1, len(keys)) if keys[place].size > most]
        self.years = list(range(1 + len(self.firms), len(keys)))

        def graph(pair: tuple[int, int]) -> Graph:
            return Graph(cross_table(keys[pair[0]], keys[pair[1]], weights, dense=pair[1] in self.years))

        pairs = list(combinations(range(len(keys)), 2))
        self.graphs = dict(zip(pairs, in_threads(graph, pairs, threads), strict=True))
        self.laplacians = [Laplacian(self.graphs[0, firm]) for firm in self.firms]
        self.firm_spans, self._year_spans = self._spans(self.firms), self._spans(self.years)
        self._inverse_weights = 1 / self.level_weights[0]
        self._eliminate_years()

    def _spans(self, places: list[int]) -> list[slice]:
        ends = list(accumulate((self.keys[place].size for place in places), initial=0))
        return list(map(slice, ends, ends[1:]))

    def _block(self, first: int, second: int) -> Matrix:
        """Of DᵀWD, for two different keys."""
        return self.graphs[first, second].table if first < second else self.graphs[second, first].table.T

    def _eliminate_years(self) -> None:
        """Find T, with TTᵀ the inverse of the years' own Schur complement wherever that is not flat; and U."""
        self._whitening, self._shared = np.zeros((0, 0)), np.zeros((sum(self.keys[f].size for f in self.firms), 0))
        if not self.years:
            return
        shares = joined([self._block(0, year) for year in self.years]) * self._inverse_weights[:, None]

        def with_years(place: int) -> Floats:
            own = [
                np.diag(self.level_weights[year]) if year == place else self._block(place, year) for year in self.years
            ]
            return np.asarray(joined(own) - self._block(place, 0) @ shares)

        units = joined([self.level_weights[year] for year in self.years]) ** -0.5
        curvatures, axes = np.linalg.eigh(np.vstack(list(map(with_years, self.years))) * np.outer(units, units))
        self._whitening = units[:, None] * axes[:, curvatures > FLAT] / np.sqrt(curvatures[curvatures > FLAT])
        shared = np.vstack([np.zeros((0, len(units))), *map(with_years, self.firms)]) @ self._whitening
        self._shared = np.asfortranarray(shared)

    @property
    def year_rank(self) -> int:
        """How many parameters the years add to the workers'."""
        return int(self._whitening.shape[1])

    def reduce(self, sums: Sequence[Floats]) -> Reduced:
        """`sums` holds Σ w z within the levels of each key."""
        means = sums[0] * self._inverse_weights
        years, firms = (
            joined([np.zeros(0), *(sums[place] - self._block(place, 0) @ means for place in places)])
            for places in (self.years, self.firms)
        )
        years = years @ self._whitening
        return Reduced(means, years, firms - self._shared @ years, float(sums[0].dot(means) + years.dot(years)))

    def effects(self, reduced: Reduced, firms: Floats) -> list[Floats]:
        """Of every key, given the firms'."""
        years = self._whitening @ (reduced.years - firms @ self._shared)
        others = [firms[span] for span in self.firm_spans] + [years[span] for span in self._year_spans]
        totals = sum(self._block(0, place) @ effects for place, effects in enumerate(others, 1))
        return [reduced.means - totals * self._inverse_weights, *others]

    def at(self, theta: Floats) -> Point:
        """For a column of zeros. Any other adds a term that is linear in θ, which a descent's start supplies."""
        gradient = self.hessian_times(Point(theta, 0.0, theta), theta)
        return Point(theta, float(theta.dot(gradient)) / 2, gradient)

    def hessian_times(self, point: Point, direction: Floats) -> Floats:
        """S d."""
        parts = [direction[span] for span in self.firm_spans]
        changes = [laplacian.times(part) for laplacian, part in zip(self.laplacians, parts, strict=True)]
        if len(parts) > 1:
            moved = dict(zip(self.firms, parts, strict=True))
            means = {firm: self._block(0, firm) @ part * self._inverse_weights for firm, part in moved.items()}
            for firm, change in zip(self.firms, changes, strict=True):
                others = [other for other in self.firms if other != firm]
                change += sum(self._block(firm, other) @ moved[other] for other in others)
                change -= self._block(firm, 0) @ sum(means[other] for other in others)
        change = joined(changes)
        if self.year_rank:
            change -= self._shared @ (direction @ self._shared)
        return change


def joined(parts: Sequence[Floats]) -> Floats:
    """Side by side, without a copy if there is only one."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
