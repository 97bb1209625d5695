"""A model's fixed effects, as plain data, and what they add to a prediction."""

from dataclasses import dataclass

import numpy as np

from gradfit.arrays import Floats, Indexes, Matrix
from gradfit.messages import quoted
from gradfit.sources.levels import UNSEEN, Levels
from gradfit.terms.columns import Columns
from gradfit.terms.plan import Plan

_SLACK = 1e-4  # in standard deviations of the terms that were left out
_UNDETERMINED = (
    "the training rows do not determine it: a term that was left out has another value than its levels gave it there"
)


@dataclass(frozen=True)
class FixedEffects:
    levels: Levels
    values: Floats
    mean: float  # over the training rows
    shares: Floats | None = None  # of `Absorbed.determined`, for each level


@dataclass(frozen=True)
class Components:
    """Two sets of effects whose levels fall into parts that no row joins. `numbers` has each level's part."""

    pair: tuple[int, int]
    numbers: tuple[Floats, Floats]

    @property
    def count(self) -> int:
        return int(self.numbers[0].max()) + 1


@dataclass(frozen=True)
class Absorbed:
    effects: tuple[FixedEffects, ...]
    components: tuple[Components, ...]
    parameters: int  # what the effects take from the degrees of freedom
    singletons: int
    within_r_squared: float | None
    steps: int
    preconditioner: str | None  # None if the effects needed no descent
    # If terms were left out: a mixture of the terms that equals, in each training row, the sum of its levels' shares.
    determined: Floats | None = None

    def offsets(self, columns: Columns, x: Matrix, plan: Plan, averaging: bool) -> tuple[Floats, dict[int, str]]:
        """The sum of each row's effects, and why a row has none. `averaging` gives a new level the mean effect."""
        total, problems, found = np.zeros(len(columns)), dict[int, str](), list[Indexes]()
        for effects in self.effects:
            places, reasons = effects.levels.find(columns, plan)
            total += np.where(places == UNSEEN, effects.mean, effects.values.take(places))
            found.append(places)
            if averaging:
                reasons = {row: why for row, why in reasons.items() if not why.startswith("unseen")}
            problems = reasons | problems
        known = np.all([places != UNSEEN for places in found], axis=0)
        for parts in self.components:
            first, second = (numbers.take(found[at]) for at, numbers in zip(parts.pair, parts.numbers, strict=True))
            names = " and ".join(quoted(self.effects[at].levels.name) for at in parts.pair)
            why = f"no training rows connect its levels of {names}, so the sum of their effects is unknown"
            problems = dict.fromkeys(np.flatnonzero(known & (first != second)).tolist(), why) | problems
        if self.determined is not None:
            shares = [
                own.shares.take(at) for own, at in zip(self.effects, found, strict=True) if own.shares is not None
            ]
            slack = _SLACK + 1e-13 * (abs(x) @ np.abs(self.determined))
            broken = known & (np.abs(x @ self.determined - sum(shares)) > slack)
            problems = dict.fromkeys(np.flatnonzero(broken).tolist(), _UNDETERMINED) | problems
        return total, problems
