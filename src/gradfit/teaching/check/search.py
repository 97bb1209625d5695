"""The search for a wrong loop that gives a student's numbers: one wrong slot, then two, then a constant factor."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import combinations

import numpy as np

from gradfit.arrays import Floats
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.findings import Subject
from gradfit.teaching.check.lines import miswritten, overdone
from gradfit.teaching.check.loops import Loop
from gradfit.teaching.check.mistakes import usual
from gradfit.teaching.check.slots import Choice, Slots

Loops = tuple[Loop, ...]
# The slots that each kind of answer cannot show. A history counts its own steps.
_IN_A_RUN_ONLY = ("update", "order", "count", "end", "start")
_UNSEEN = {
    "parameters": ("cost",),
    "history": ("cost", "count"),
    "costs": ("reported", "count"),
    "gradient": ("cost", *_IN_A_RUN_ONLY),
    "cost_function": ("error", "derivative", "divisor", "sign", "step", *_IN_A_RUN_ONLY),
}
_SPARE_DIGITS = 3  # an unusual cause is believed if chance would give it to one answer in a thousand at most
_ROUND_FACTORS = 100  # the numbers of two digits, any of which a factor that is solved for might come to


def _worth_trying(pair: Loop) -> bool:
    """Of two lines for one quantity, only one would count. Row by row, wrong lines would take most of the time."""
    return len({line.quantity for line in pair.lines}) == len(pair.lines) and not (pair.by_row and pair.lines)


class Search(Slots):
    """The loops to try for one kind of answer, from the likeliest. A class's answers share them."""

    def __init__(self, task: Assignment, subject: Subject) -> None:
        super().__init__(task)
        self.subject = subject
        self.of_costs = subject in ("costs", "cost_function")
        self.names = ["the cost"] if self.of_costs else task.names  # of the numbers in a row
        self._conventions = self._shown(self.conventions())
        self._usual = self._shown(usual(self))
        self.right = (self.exact, *self._singles(self._conventions), *self._pairs(self._conventions))
        self.usual = self._singles(self._usual)

    def under(self, convention: Loop) -> dict[Loop, Loop]:
        """Each usual mistake as it is made in this right loop, with the same mistake in the exact one."""
        made = (choice.made_in(convention) for choice in self._usual)
        return {loop: plain for loop, plain in zip(made, self.usual, strict=True) if _worth_trying(loop)}

    def _shown(self, choices: Iterable[Choice]) -> list[Choice]:
        return [choice for choice in choices if choice.slot not in _UNSEEN[self.subject]]

    def _singles(self, choices: Iterable[Choice]) -> Loops:
        return tuple(choice.made_in(self.exact) for choice in self._shown(choices))

    def _pairs(self, choices: list[Choice]) -> Loops:
        pairs = combinations(zip(choices, self._singles(choices), strict=True), 2)
        both = (second.made_in(loop) for (first, loop), (second, _) in pairs if first.slot != second.slot)
        return tuple(filter(_worth_trying, both))

    @cached_property
    def _unusual(self) -> list[Loops]:
        return [
            self._singles([*self.slipped(miswritten), *self.other_settings()]),
            tuple(loop for loop in self._pairs(self._conventions + self._usual) if loop.causes),
            self._singles(self.slipped(overdone)),
        ]

    def further(
        self, fitting: Callable[[Loops], Collection[Loop]], digits: float, ratios: Floats, confirmed: bool
    ) -> list[Loop]:
        """The first loop beyond the usual ones that fits, if the numbers have enough `digits` in all to bear it out.

        `ratios` are the student's derivatives, or cost, over the right ones. They may be any numbers if further numbers
        have `confirmed` them, and must otherwise be one round number.
        """
        for loops in [*self._unusual, self._singles(self._with_factors(ratios, confirmed))]:
            if digits > _SPARE_DIGITS + math.log10(len(loops) + _ROUND_FACTORS) and (found := fitting(loops)):
                return list(found)[:1]
        return []

    def _with_factors(self, ratios: Floats, confirmed: bool) -> Iterator[Choice]:
        for digits in (2, 4, 6, 15) if confirmed else (2,):
            rounded = np.array([float(f"{ratio:.{digits}g}") for ratio in ratios])
            for ratio in rounded[np.isfinite(rounded)]:
                yield self.with_cost_factor(ratio) if self.of_costs else self.with_factors(np.full_like(rounded, ratio))
            if confirmed and len(rounded) > 1:
                yield self.with_factors(rounded)
