"""A model's fixed effects, as plain data, and what they add to a prediction."""

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.messages import quoted
from gradfit.records import Count
from gradfit.sources.levels import UNSEEN, Levels
from gradfit.terms.columns import Columns
from gradfit.terms.plan import Plan

SLACK = 1e-4  # in standard deviations of the terms that were left out
_BROKEN = (
    "the training rows do not determine it: it breaks a relation that they all keep, among its levels and any terms "
    "that were left out"
)
_NO_AVERAGE = "it has a new level, and no training rows that are connected to its other levels give an average for it"


class FixedEffects(Struct, frozen=True):
    levels: Levels
    values: Floats
    mean: float  # over the training rows
    shares: Floats | None = None  # of `Absorbed.determined`, for each level
    counts: Floats | None = None  # of each level's rows, if some levels are not connected

    @np.errstate(invalid="ignore")
    def means_in(self, own: Floats, wanted: Floats) -> Floats:
        """The mean over the levels whose column of `own` equals each column of `wanted`, or NaN if there is none."""
        assert self.counts is not None
        cells = np.unique(np.hstack([own, wanted]), axis=1, return_inverse=True)[1].ravel()
        levels, size = cells[: len(self.levels)], int(cells.max()) + 1
        means = np.bincount(levels, self.counts * self.values, size) / np.bincount(levels, self.counts, size)
        return means.take(cells[len(self.levels) :])


class Components(Struct, frozen=True):
    """Two sets of effects whose levels fall into parts that no row joins. `numbers` has each level's part."""

    pair: tuple[int, int]
    numbers: tuple[Floats, Floats]

    @property
    def count(self) -> int:
        return int(self.numbers[0].max()) + 1


class Absorbed(Struct, frozen=True):
    effects: tuple[FixedEffects, ...]
    components: tuple[Components, ...]
    parameters: Count  # what the effects take from the degrees of freedom
    singletons: Count
    within_r_squared: float | None
    steps: Count
    preconditioner: str | None  # None if the effects needed no descent
    # If terms were left out, or three keys determine one another: a mixture of the terms, perhaps empty, that equals
    # the sum of the levels' shares in each training row.
    determined: Floats | None = None

    def of_rows(self, columns: Columns, plan: Plan, x: Matrix, averaging: bool) -> tuple[Floats, dict[int, str]]:
        """The sum of each row's effects, and why a row has no prediction.

        `averaging` gives a new level the mean effect. Its share is NaN, which breaks no relation.
        """
        shares = np.zeros(len(columns))
        total, problems, found = np.zeros(len(columns)), dict[int, str](), list[Indexes]()
        for effects in self.effects:
            places, reasons = effects.levels.find(columns, plan)
            total += np.where(places == UNSEEN, effects.mean, effects.values.take(places))
            if effects.shares is not None:
                shares += np.where(places == UNSEEN, np.nan, effects.shares.take(places))
            found.append(places)
            if averaging:
                reasons = {row: why for row, why in reasons.items() if not why.startswith("unseen")}
            problems = reasons | problems
        if averaging and self.components:
            moves = self._moves_to_components(found)
            total += moves
            problems = dict.fromkeys(np.flatnonzero(np.isnan(moves)).tolist(), _NO_AVERAGE) | problems
        for parts in self.components:
            first, second = (numbers.take(found[at]) for at, numbers in zip(parts.pair, parts.numbers, strict=True))
            names = " and ".join(quoted(self.effects[at].levels.name) for at in parts.pair)
            why = f"no training rows connect its levels of {names}, so the sum of their effects is unknown"
            apart = (found[parts.pair[0]] != UNSEEN) & (found[parts.pair[1]] != UNSEEN) & (first != second)
            problems = dict.fromkeys(np.flatnonzero(apart).tolist(), why) | problems
        if (mixture := self.determined) is not None:
            broken = np.abs(x @ mixture - shares) > SLACK + 1e-13 * (abs(x) @ np.abs(mixture))
            problems = dict.fromkeys(np.flatnonzero(broken).tolist(), _BROKEN) | problems
        return total, problems

    def _moves_to_components(self, found: list[Indexes]) -> Floats:
        """For rows with new levels: from the mean over all levels to the mean over those connected to the known ones.

        A constant can pass between two sets of effects within a component, so any other mean depends on levels' names.
        """
        new, moves = [places == UNSEEN for places in found], np.zeros(len(found[0]))
        narrowed = np.zeros((len(found), len(moves)), dtype=bool)
        for at, effects in enumerate(self.effects):
            ties = [
                (parts.numbers[side], parts.numbers[1 - side], found[parts.pair[1 - side]])
                for parts in self.components
                for side in (0, 1)
                if parts.pair[side] == at
            ]
            if not ties or not (rows := np.flatnonzero(new[at])).size:
                continue
            own = np.array([numbers for numbers, _, _ in ties])
            wanted = np.array([np.where(places == UNSEEN, UNSEEN, other.take(places)) for _, other, places in ties])
            kinds, kind_of = np.unique(wanted[:, rows] != UNSEEN, axis=1, return_inverse=True)
            for kind, known in enumerate(kinds.T):
                if known.any():
                    alike = rows[kind_of.ravel() == kind]
                    moves[alike] += effects.means_in(own[known], wanted[:, alike][known]) - effects.mean
                    narrowed[at, alike] = True
        for first, second in (parts.pair for parts in self.components):
            # The constant between two new levels cancels only if both means are over the same rows.
            moves[new[first] & new[second] & (narrowed[first] | narrowed[second])] = np.nan
        return moves
