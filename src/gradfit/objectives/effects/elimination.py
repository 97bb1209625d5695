"""The effects that can be solved for exactly are eliminated, and descent is left with the others.

With D the dummies and W the weights, a column z has the best effects e where DᵀWD e = DᵀWz. Call the key with the most
levels the workers. Their block of DᵀWD is diagonal, so their effects are means. Keys with few levels, the years, have
a small block, which is inverted. What remains for the other keys, the firms, is the Schur complement

    S = N − Cᵀ diag(1/w) C − UUᵀ,

where N is their own block, C their cross table with the workers, and UUᵀ what the years explain.
"""

from collections.abc import Sequence
from itertools import accumulate, combinations, permutations

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.descent.loop import Point
from gradfit.objectives.effects.graph import Graph, Laplacian, shares_of
from gradfit.objectives.effects.whitening import whitening, whitening_of_root
from gradfit.passes.keys import Key, cross_table, summed
from gradfit.passes.stream import in_threads
from gradfit.passes.summary import stack_roots
from gradfit.terms.matrix import dense

_FEW_LEVELS = 128  # of a key whose cross table with the workers is dense
_ALL_AT_ONCE = 500  # so few levels beside the workers' are all eliminated, which takes the time of a few dozen steps,
_PAIRS_OF_ROWS = 1e6  # unless the workers have more pairs of rows than this to add up


class Reduced(Struct, frozen=True):
    """DᵀWz, with each kind of key's part cleared of what the kinds before it explain."""

    means: Floats  # the workers'
    years: Floats  # whitened
    firms: Floats
    explained: float  # the squares that the workers and the years account for


class Elimination:
    """`keys` are in falling order of size. As an objective, its parameters are the firms' effects."""

    def __init__(self, keys: Sequence[Key], weights: Floats | None, threads: int) -> None:
        self.keys = keys
        self.weights = weights
        self.level_weights = [key.sums(weights) for key in keys]
        self.has_light_rows = weights is not None and weights.min() < light_below(weights)

        dense_cells = max(4 * len(keys[0].codes), 100_000)  # allowed to a key's cross table with the workers
        few = min(_FEW_LEVELS, dense_cells // keys[0].size)
        pairs_of_rows = keys[0].counts @ keys[0].counts
        at_once = sum(key.size for key in keys[1:]) <= _ALL_AT_ONCE and pairs_of_rows <= _PAIRS_OF_ROWS
        most = _ALL_AT_ONCE if at_once and not self.has_light_rows else few
        self.firms = [place for place in range(1, len(keys)) if keys[place].size > most]
        self.years = range(1 + len(self.firms), len(keys))

        def graph(pair: tuple[int, int]) -> Graph:
            return Graph(cross_table(keys[pair[0]], keys[pair[1]], weights, dense=keys[pair[1]].size <= few))

        pairs = list(combinations(range(len(keys)), 2))
        self.graphs = dict(zip(pairs, in_threads(graph, pairs, threads), strict=True))
        self.laplacians = {firm: Laplacian(self.graphs[0, firm], threads) for firm in self.firms}
        self._blocks = {(year, year): np.diag(self.level_weights[year]) for year in self.years}  # of DᵀWD
        for pair, each in self.graphs.items():
            self._blocks[pair] = each.table
            self._blocks[pair[::-1]] = each.table.T
        self._whitening, self._shared = self._eliminate_years()

    def split(self, effects: Floats, places: Sequence[int]) -> dict[int, Floats]:
        """The effects of these keys, which lie end to end, by key."""
        ends = accumulate(self.keys[place].size for place in places)
        return {place: effects[end - self.keys[place].size : end] for place, end in zip(places, ends, strict=True)}

    def _eliminate_years(self) -> tuple[Floats, Floats]:
        """T, with TTᵀ the inverse of the years' own Schur complement wherever that is not flat; and U."""
        if not self.years:
            return np.zeros((0, 0)), np.zeros((sum(self.keys[firm].size for firm in self.firms), 0))
        shares = {year: shares_of(self._blocks[0, year], self.level_weights[0]) for year in self.years}

        def with_years(place: int) -> Floats:
            """This key's rows of the complement that the workers leave."""
            blocks = self._blocks
            return joined([dense(blocks[place, year]) - dense(blocks[place, 0] @ shares[year]) for year in self.years])

        units = joined([self.level_weights[year] for year in self.years]) ** -0.5
        if self.has_light_rows:
            unitless = whitening_of_root(self._years_root(joined(list(shares.values()))) * units)
        else:
            unitless = whitening(np.vstack(list(map(with_years, self.years))) * np.outer(units, units))
        inverse_root = units[:, None] * unitless
        shared = np.vstack([np.zeros((0, len(units))), *map(with_years, self.firms)]) @ inverse_root
        return inverse_root, np.asfortranarray(shared)

    def _years_root(self, shares: Floats) -> Floats:
        """The QR factor of the years' dummies, less the workers' means. It has twice the digits of their products."""
        assert self.weights is not None
        dummies = self.split(np.eye(shares.shape[1]), self.years).values()
        root = shares[:0]
        for rows, demeaned in summed([self.keys[place] for place in (0, *self.years)], [-shares, *dummies]):
            root = stack_roots(root, demeaned * np.sqrt(self.weights[rows, None]))
        return root

    @property
    def year_rank(self) -> int:
        """How many parameters the years add to the workers'."""
        return int(self._whitening.shape[1])

    @property
    def has_full_rank(self) -> bool:
        """Whether the years show that the rows determine every effect, but for a constant in each key."""
        return self.year_rank == sum(key.size - 1 for key in self.keys[1:]) and not self.firms

    def reduce(self, weighted: Floats) -> Reduced:
        """From a column's cells, each times its weight."""
        totals = self.keys[0].sums(weighted)
        means = totals / self.level_weights[0]

        def unexplained(places: Sequence[int]) -> Floats:
            return joined([self.keys[place].sums(weighted) - self._blocks[place, 0] @ means for place in places])

        years = unexplained(self.years) @ self._whitening
        firms = unexplained(self.firms) - self._shared @ years
        return Reduced(means, years, firms, float(totals @ means + years @ years))

    def effects(self, reduced: Reduced, firms: Floats) -> list[Floats]:
        """Of every key, given the firms'."""
        years = self._whitening @ (reduced.years - firms @ self._shared)
        others = self.split(firms, self.firms) | self.split(years, self.years)
        totals = sum(self._blocks[0, place] @ effects for place, effects in others.items())
        return [reduced.means - totals / self.level_weights[0], *others.values()]

    def at(self, theta: Floats) -> Point:
        """For a column of zeros. Any other adds a term that is linear in θ, which a descent's start supplies."""
        gradient = self.hessian_times(None, theta)
        return Point(theta, float(theta @ gradient) / 2, gradient)

    def hessian_times(self, point: Point | None, direction: Floats) -> Floats:
        """S d."""
        moves = self.split(direction, self.firms)
        changes = {firm: self.laplacians[firm].times(move) for firm, move in moves.items()}
        for firm, other in permutations(self.firms, 2):
            means = self._blocks[0, other] @ moves[other] / self.level_weights[0]
            changes[firm] += self._blocks[firm, other] @ moves[other] - self._blocks[firm, 0] @ means
        return joined(list(changes.values())) - self._shared @ (direction @ self._shared)


def light_below(weights: Floats) -> float:
    """A lighter row may be the only link between two levels, and yet hardly show in their sums of weights."""
    return float(max(1e-6 * weights.max(), 1e-10 * weights.sum()))


def joined(parts: Sequence[Floats]) -> Floats:
    """Side by side, without a copy if there is only one."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.zeros(0)], axis=-1)
