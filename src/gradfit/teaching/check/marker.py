"""What is the same for every answer to one assignment: the loops' numbers, and how far they are apart."""

import math
from functools import cached_property, lru_cache

import numpy as np

from gradfit.arrays import Floats, Mask
from gradfit.descent import rules
from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.records import replace
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.findings import Cause, Difference, Subject
from gradfit.teaching.check.loops import Loop
from gradfit.teaching.check.replay import replay, seconds_to_step
from gradfit.teaching.check.search import Loops, Search

FIRST_STEPS = 3  # every usual mistake shows by then, and few wrong loops fit so many rows of a history
STEPS_BY_HAND = 20
_OVERFLOWED = 1e290  # a loop's own sums overflow a little before its parameters do
_TIMES_THE_RIGHT_LOOP = 25
_SECONDS_FOR_THE_USUAL = (2.0, 20.0)  # at least, and at most
_SECONDS_FOR_THE_UNUSUAL = 0.25


def overflowed(rows: Floats) -> Mask:
    return np.asarray(~(np.abs(rows).max(axis=-1, keepdims=True) < _OVERFLOWED))


class Marker:
    """For answers of one kind. It remembers what it has replayed, so that a class pays for each loop once."""

    def __init__(self, task: Assignment, subject: Subject) -> None:
        if task.options.learning_rate is None:
            raise InputError(f"To check a run, give the {option('learning_rate')} that your loop uses.")
        self.task = task
        self.search = Search(task, subject)
        self.right = self.search.slots.right
        self.rounded = tuple(replace(self.right, decimals=decimals, linear=False) for decimals in range(2, 7))
        self.printed = lru_cache(64)(self._printed)
        sizes = np.linalg.norm(self.right.x, axis=1) @ self.right.reported
        self._sizes = np.ones(1) if self.search.of_costs else sizes

    def _printed(self, loops: Loops, steps: tuple[int, ...], unusual: bool = False) -> tuple[Floats, Mask]:
        """Right loops are always run. The usual wrong ones may take some multiple of their time."""
        if unusual:
            seconds = _SECONDS_FOR_THE_UNUSUAL
        elif loops[0].causes or loops[0].decimals:
            passes = min(max(steps), 100) if self.task.loss.quadratic else max(steps)  # linear loops jump
            seconds = float(
                np.clip(_TIMES_THE_RIGHT_LOOP * seconds_to_step(self.task, passes), *_SECONDS_FOR_THE_USUAL)
            )
        else:
            seconds = math.inf
        return replay(self.task, loops, np.array(steps), self.search.of_costs, seconds)

    def expected(self, *steps: int) -> Floats:
        return np.asarray(self.printed((self.right,), steps)[0][0])

    def agreeing(self, expected: Floats, got: Floats, absolute: Floats | float, relative: float) -> Mask:
        # A parameter that should be zero is left with the rounding of the others.
        others = np.nan_to_num(np.abs(expected * self._sizes).max(axis=-1, keepdims=True) / self._sizes, posinf=0.0)
        near = np.abs(got - expected) <= absolute + relative * (np.abs(expected) + 1e-3 * others)
        return np.asarray((near & np.isfinite(expected)) | (overflowed(got) & overflowed(expected)))

    def name(self, place: int) -> str:
        return "the cost" if self.search.of_costs else self.task.names[place]

    @cached_property
    def onsets(self) -> dict[Loop, Difference]:
        """Where each usual wrong loop first departs from the right one. On some tables, some never do."""
        steps = tuple(range(1, min(self.task.steps_in_an_epoch, 1000) + FIRST_STEPS))
        expected = self.expected(*steps)
        printed, ran = self.printed(self.search.usual, steps)
        apart = ~self.agreeing(expected, printed, 0.0, 1e-12)
        return {
            loop: Difference(
                self.name(place), float(printed[number, row, place]), float(expected[row, place]), steps[row]
            )
            for number, loop in enumerate(self.search.usual)
            for row, place in np.argwhere(apart[number] & ran[number])[:1]
        }

    @cached_property
    def growth(self) -> Floats:
        """[n, i, j]: the most that parameter j is off after n steps, if each step leaves parameter i off by 1."""
        nudge = 1e-6
        nudged = (replace(self.right, start=self.right.start + nudge * axis) for axis in self.right.reported.T)
        printed, _ = self.printed((self.right, *nudged), tuple(range(STEPS_BY_HAND)))
        carried = np.abs(printed[1:] - printed[0]).swapaxes(0, 1) / nudge
        return np.concatenate([carried[:1], carried.cumsum(axis=0)])

    def divergence(self) -> list[Cause]:
        task = self.task
        x = self.right.x
        rows = len(self.task.y)
        if not task.loss.quadratic or task.steps_in_an_epoch > 1:
            return []
        curvature = np.linalg.eigvalsh(task.factor(rows) * (x @ x.T + rows * np.diag(self.right.ridge)))[-1]
        limit = rules.stable_limit(task.rule, float(curvature), task.options.momentum)
        if limit is None or task.rate <= limit:
            return []
        description = (
            f"The learning rate {task.rate:g} is above this table's stable limit, {limit:.4g}. Even in a right loop, "
            "each step then overshoots by more than the last."
        )
        correction = f"Use a rate below {limit:.4g}, such as {limit / 2:.1g}, or standardize the columns."
        return [Cause("diverged", description, correction)]
