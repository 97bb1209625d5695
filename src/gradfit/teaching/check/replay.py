"""What loops print at given steps, as far as that can be worked out in good time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count

import numpy as np

from gradfit import progress
from gradfit.arrays import Floats, Indexes, Mask
from gradfit.descent import rules
from gradfit.descent.loop import Point, descend
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.loops import Loop, SideBySide

# What is tried depends on an estimate of its time, and not on a clock, so that a verdict repeats.
_SECONDS_FOR_A_STEP = 4e-5
_SECONDS_FOR_A_LINE = 5e-6
_SECONDS_FOR_A_CELL = 6e-9
_CELLS_AT_ONCE = 500_000
_FAR = 2.0**100  # so far from zero that a step's constant part cannot round its linear part


def seconds_to_step(task: Assignment, steps: int) -> float:
    """For one right loop."""
    return steps * (_SECONDS_FOR_A_STEP + _SECONDS_FOR_A_CELL * len(task.x) * task.batch_size)


def in_parts(task: Assignment, places: Sequence[int], thetas: int) -> Iterator[list[int]]:
    """As many loops at a time as fit the cache, when each is tried at so many values of θ."""
    size = max(_CELLS_AT_ONCE // (task.x.size * thetas), 1)
    return (list(places[first : first + size]) for first in range(0, len(places), size))


@np.errstate(all="ignore")
def replay(task: Assignment, loops: Sequence[Loop], steps: Indexes, costs: bool, seconds: float) -> tuple[Floats, Mask]:
    """The parameters or the cost, as [loop, step, number]; and which loops were run.

    Loops of one kind are run together, unless they would take more than `seconds`.
    """
    printed = np.full((len(loops), len(steps), 1 if costs else task.size), np.nan)
    ran = np.zeros(len(loops), bool)
    shifts = np.array([[loop.extra_steps, loop.most_steps] for loop in loops]).reshape(-1, 2)
    own_steps = np.clip(steps + shifts[:, :1], 0, shifts[:, 1:])
    needed = np.unique(own_steps)
    last = int(needed.max(initial=0))
    kinds = defaultdict(list)
    may_jump = task.loss.quadratic and task.steps_in_an_epoch == 1 and last > 3 * len(task.x)
    for place, loop in enumerate(loops):
        remembers = task.rule != rules.GD or any(line.remembers for line in loop.lines)
        axes = len(task.x) * (3 if remembers else 1) * (may_jump and loop.linear)
        kinds[axes, loop.by_row, int(loop.turns.max()), loop.batch_size, loop.decimals].append(place)
    for (axes, by_row, last_turn, size, _), places in kinds.items():
        lines = len({line for place in places for line in loops[place].lines})
        calls = (1 if axes else last) * (size if by_row else last_turn + 1)
        cells = (axes or last) * (last_turn + 1) * len(places) * len(task.x) * size
        if calls * (_SECONDS_FOR_A_STEP + lines * _SECONDS_FOR_A_LINE) + cells * _SECONDS_FOR_A_CELL > seconds:
            continue
        for part in in_parts(task, places, axes + 1):
            together = SideBySide(task, [loops[place] for place in part])
            thetas = _by_jumps(together, needed, axes) if axes else _by_steps(together, needed)
            thetas = np.take_along_axis(thetas, np.searchsorted(needed, own_steps[part])[:, :, None, None], 1)
            if costs:
                spans = in_parts(task, range(len(steps)), len(part))
                printed[part] = np.hstack([together.costs(thetas[:, span])[..., 0] for span in spans])
            else:
                printed[part] = thetas[..., 0] @ np.array([loops[place].reported for place in part])
            ran[part] = True
    return printed, ran


def _by_steps(loops: SideBySide, steps: Indexes) -> Floats:
    wanted = set(steps.tolist())
    last = int(steps[-1])
    counter = count()
    kept = []

    def record(point: Point) -> None:
        if (taken := next(counter)) in wanted:
            kept.append(point.theta)
        if taken % 4096 == 1:
            progress.report("Descending", taken / last)

    record(first := Point(loops.origin, 0.0, np.zeros_like(loops.origin)))
    descend(None, loops, first, last, record=record)
    return np.hstack(kept)


def _by_jumps(loops: SideBySide, steps: Indexes, axes: int) -> Floats:
    """A linear step is a matrix on (θ, gradient, velocity, 1), of which the first `axes` and the last matter.

    One step from each axis finds that matrix, and n steps are its power.
    """
    number, _, size, _ = loops.origin.shape
    probes = np.tile(_FAR * np.eye(axes + 1, axes) @ np.eye(axes, 3 * size), (number, 1, 1))[..., None]
    theta, gradient, velocity = np.split(probes, 3, axis=2)
    point, (_, velocity) = loops.step(None, Point(theta, 0.0, gradient), (0, velocity))
    reached = np.concatenate([point.theta, point.gradient, velocity], axis=2)[:, :, :axes, 0]
    matrix = np.pad(reached, [(0, 0), (0, 0), (0, 1)], constant_values=1.0)
    matrix[:, :-1] = (matrix[:, :-1] - matrix[:, -1:]) / _FAR
    state = np.zeros_like(matrix[:, :1])
    state[..., :size] = loops.origin[..., 0]
    state[..., -1] = 1.0
    power = cache(lambda gap: np.linalg.matrix_power(matrix, gap))
    kept = []
    for gap in np.diff(steps, prepend=0).tolist():
        state = state @ power(gap)
        kept.append(state[:, :, :size, None])
    return np.hstack(kept)
