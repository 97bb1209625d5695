"""What loops print at given steps, as far as that can be worked out in good time, and how far apart they are."""

from collections import defaultdict
from functools import cache, cached_property, lru_cache

import numpy as np

from gradfit.arrays import Floats, Mask
from gradfit.descent import rules
from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.records import replace
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.findings import Cause, Difference, Subject
from gradfit.teaching.check.loops import Loop, SideBySide, in_parts
from gradfit.teaching.check.search import Loops, Search

FIRST_STEPS = 3  # every usual mistake shows by then, and few wrong loops fit so many rows of a history
STEPS_BY_HAND = 20
_OVERFLOWED = 1e290  # a loop's own sums overflow a little before its parameters do
# What is tried depends on an estimate of its time, and not on a clock, so that a verdict repeats.
_SECONDS_FOR_A_STEP = 4e-5
_SECONDS_FOR_A_LINE = 5e-6
_SECONDS_FOR_A_CELL = 6e-9


def overflowed(rows: Floats) -> Mask:
    return np.asarray(~(np.abs(rows).max(axis=-1, keepdims=True) < _OVERFLOWED))


class Marker(Search):
    """A search among runs. It remembers what it has replayed, so that a class pays for each loop once."""

    def __init__(self, task: Assignment, subject: Subject) -> None:
        if task.options.learning_rate is None:
            raise InputError(f"To check a run, give the {option('learning_rate')} that your loop uses.")
        super().__init__(task, subject)
        self.rounded = tuple(replace(self.exact, decimals=decimals, linear=False) for decimals in range(2, 7))
        self.printed = lru_cache(64)(self._printed)
        self.usual_under = cache(self.under)
        self._sizes = 1.0 if self.of_costs else np.linalg.norm(self.exact.x, axis=1) @ self.exact.reported

    def _printed(self, loops: Loops, steps: tuple[int, ...], unusual: bool = False) -> tuple[Floats, Mask]:
        """The parameters or the cost, as [loop, step, number]; and which loops were run.

        Loops of one kind are run together, if there is time. The right one is always run, also for a step more or
        fewer: that shows whether it has converged, and so hides other mistakes.
        """
        task = self.task
        printed = np.full((len(loops), len(steps), len(self.names)), np.nan)
        ran = np.zeros(len(loops), bool)
        own_steps = np.array([np.add(steps, loop.extra_steps).clip(0, loop.most_steps) for loop in loops])
        needed = np.unique(own_steps)
        last = int(needed[-1])
        may_jump = task.loss.quadratic and task.steps_in_an_epoch == 1 and last > 3 * len(task.x)
        seconds = 0.25 if unusual else 2 if may_jump else np.clip(last / 1000, 2, 20)
        kinds = defaultdict(list)
        for place, loop in enumerate(loops):
            remembers = loop.beta or any(line.remembers for line in loop.lines)
            axes = len(task.x) * (3 if remembers else 1) * (may_jump and loop.linear)
            always = loop.linear and all(cause.code == "step-count" for cause in loop.causes)
            kinds[axes, loop.by_row, loop.turns.max() + 1, loop.batch_size, loop.decimals, always].append(place)
        for (axes, by_row, turns, size, _, always), places in kinds.items():
            lines = len({line for place in places for line in loops[place].lines})
            calls = (1 if axes else last) * (size if by_row else turns)
            cells = (axes or last) * turns * len(places) * len(task.x) * size
            estimate = calls * (_SECONDS_FOR_A_STEP + lines * _SECONDS_FOR_A_LINE) + cells * _SECONDS_FOR_A_CELL
            for part in in_parts(task, places, axes + 1) if always or estimate <= seconds else ():
                together = SideBySide(task, [loops[place] for place in part])
                thetas = together.by_jumps(needed, axes) if axes else together.by_steps(needed)
                thetas = np.take_along_axis(thetas, np.searchsorted(needed, own_steps[part])[:, :, None, None], 1)
                printed[part] = together.costs(thetas) if self.of_costs else thetas[..., 0] @ together.reported
                ran[part] = True
        return printed, ran

    def expected(self, *steps: int) -> Floats:
        return np.asarray(self.printed((self.exact,), steps)[0][0])

    def agreeing(self, expected: Floats, got: Floats, absolute: Floats | float, relative: float) -> Mask:
        # A parameter that should be zero is left with the rounding of the others.
        others = np.nan_to_num(np.abs(expected * self._sizes).max(axis=-1, keepdims=True) / self._sizes, posinf=0.0)
        near = np.abs(got - expected) <= absolute + relative * (np.abs(expected) + 1e-3 * others)
        return np.asarray((near & np.isfinite(expected)) | (overflowed(got) & overflowed(expected)))

    @cached_property
    def onsets(self) -> dict[Loop, Difference]:
        """Where each usual wrong loop first departs from the right one. On some tables, some never do."""
        steps = tuple(range(1, min(self.task.steps_in_an_epoch, 1000) + FIRST_STEPS))
        expected = self.expected(*steps)
        return {
            loop: Difference(self.names[place], printed[row, place], expected[row, place], steps[row])
            for loop, printed, ran in zip(self.usual, *self.printed(self.usual, steps), strict=True)
            for row, place in np.argwhere(ran & ~self.agreeing(expected, printed, 0.0, 1e-12))[:1]
        }

    @cached_property
    def growth(self) -> Floats:
        """[n, i, j]: the most that parameter j is off after n steps, if each step leaves parameter i off by 1."""
        nudge = 1e-6
        nudged = (replace(self.exact, start=self.exact.start + nudge * axis) for axis in self.exact.reported.T)
        printed, _ = self.printed((self.exact, *nudged), tuple(range(STEPS_BY_HAND)))
        carried = np.abs(printed[1:] - printed[0]).swapaxes(0, 1) / nudge
        return np.concatenate([carried[:1], carried.cumsum(axis=0)])

    def divergence(self) -> list[Cause]:
        task = self.task
        x = self.exact.x
        curvature = np.linalg.eigvalsh(task.factor(task.rows) * (x @ x.T + task.rows * np.diag(self.exact.ridge)))[-1]
        limit = rules.stable_limit(rules.MOMENTUM, curvature, task.beta)
        if not task.loss.quadratic or task.steps_in_an_epoch > 1 or limit is None or task.rate <= limit:
            return []
        description = (
            f"The learning rate {task.rate:g} is above this table's stable limit, {limit:.4g}. Even in a right loop, "
            "each step then overshoots by more than the last."
        )
        correction = f"Use a rate below {limit:.4g}, such as {limit / 2:.1g}, or standardize the columns."
        return [Cause("diverged", description, correction)]
