"""Comparing a student's parameters with those of the right loop, and of each mistaken one."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from gradfit.arrays import Floats, Indexes, Mask
from gradfit.descent import rules
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option
from gradfit.model.findings import Cause, Difference, Finding, Subject
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.digits import Digits
from gradfit.teaching.check.loops import Loop, replay
from gradfit.teaching.check.mistakes import mistaken_loops, right_loops, step_count
from gradfit.teaching.check.submission import Submission

MOST_STEPS = 1_000_000
_ONSET_STEPS = 3  # every known mistake shows by then
_OVERFLOWED = 1e290  # a loop's own sums overflow a little before its parameters do
_FEW_DIGITS = 2


@dataclass(frozen=True)
class _Replays:
    """What some loops print at some steps."""

    loops: list[Loop]
    steps: Indexes
    printed: Floats  # [loop, step, parameter]

    def at(self, loop: int, steps: Indexes) -> Floats:
        return np.asarray(self.printed[loop, np.searchsorted(self.steps, steps + self.loops[loop].extra_steps)])


def check_parameters(task: Assignment, given: Submission) -> Finding:
    rate, wanted, digits = task.options.learning_rate, task.options.steps, given.digits
    if rate is None:
        raise InputError(f"To check parameters, give the {option('learning_rate')} that your loop uses.")
    countings = _countings(given, wanted)
    replays = _replay_all(task, rate, countings, miscounted=given.labels is None)
    # One or two digits cannot show that zeros were dropped, and the benefit of the doubt goes to the student.
    readings = [digits.as_written] if digits.significant <= _FEW_DIGITS else [digits.as_a_set, digits.as_written]
    fits = next(filter(None, (_fits(replays, given, countings, reading) for reading in readings)), dict[int, Indexes]())
    mistaken = {cause: loop for loop in fits if (cause := replays.loops[loop].cause) is not None}
    subject: Subject = "parameters" if given.labels is None else "history"
    if (right := next((loop for loop in fits if replays.loops[loop].cause is None), None)) is not None:
        steps, causes, difference = fits[right], _divergence(replays.loops[right], rate), None
        if wanted is not None and abs((last := int(steps[-1])) - wanted) == 1:
            causes, difference = [step_count(last, wanted), *causes], Difference("the count", last, wanted, last)
        hidden = list(mistaken) if subject == "parameters" else []
        return Finding(subject, difference, causes, given.remarks + _about_a_match(steps, hidden))
    causes = list(mistaken) if np.isfinite(digits.values).any() else []  # every loop that overflows ends alike
    if subject == "parameters":
        causes = [replace(cause, onset=_onset(task, replays, mistaken[cause], countings[0][0])) for cause in causes]
    remarks = given.remarks + _about_a_mismatch(digits, explained=bool(causes))
    return Finding(subject, _first_difference(task, replays, given, countings), causes, remarks)


def _countings(given: Submission, wanted: int | None) -> list[Indexes]:
    """The steps that the given rows may stand for."""
    if given.labels is not None:
        countings = [given.labels, given.labels + 1]  # a row 0 may be the start, or what the first update left
    elif wanted is not None:
        countings = [np.array([wanted])]
    else:
        raise InputError(f"To check the final parameters, give the number of {option('steps')} that your loop takes.")
    if countings[0][-1] > MOST_STEPS:
        raise InputError(f"At most {MOST_STEPS:,} steps can be checked. A mistake shows in the first few.")
    return countings


def _replay_all(task: Assignment, rate: float, countings: list[Indexes], miscounted: bool) -> _Replays:
    """The first loop is the right one. `miscounted` adds those that take a step more or fewer."""
    loops, wanted = [*right_loops(task), *mistaken_loops(task)], int(countings[0][-1])
    extras = [extra for extra in (1, -1) if miscounted and wanted + extra >= 0]
    for loop, extra in product(right_loops(task), extras):
        loops.append(replace(loop, extra_steps=extra, cause=step_count(wanted + extra, wanted)))
    shifted = [counting + extra for counting, extra in product(countings, [0, *extras])]
    steps = np.unique(np.concatenate([np.arange(_ONSET_STEPS + 1), *shifted]))
    return _Replays(loops, steps, replay(loops, rate, steps))


@np.errstate(all="ignore")
def _agreeing(loop: Loop, expected: Floats, got: Floats, tolerances: Floats | float, drift: float) -> Mask:
    # A parameter that should be zero is left with the rounding of the others.
    sizes = np.sqrt(np.einsum("ij,ij->j", loop.x, loop.x)) @ np.abs(loop.reported)
    others = np.nan_to_num(np.abs(expected * sizes).max(axis=1, keepdims=True) / sizes, posinf=0.0)
    near = np.abs(got - expected) <= tolerances + drift * (np.abs(expected) + 1e-3 * others)
    overflowed = [~(np.abs(values).max(axis=1, keepdims=True) < _OVERFLOWED) for values in (got, expected)]
    return np.asarray((near & np.isfinite(expected)) | (overflowed[0] & overflowed[1]))


def _fits(replays: _Replays, given: Submission, countings: list[Indexes], tolerances: Floats) -> dict[int, Indexes]:
    """The places of the loops that print the given numbers, each with the steps at which it does."""
    digits = given.digits
    return {
        place: counting
        for place, loop in enumerate(replays.loops)
        for counting in reversed(countings)
        if _agreeing(loop, replays.at(place, counting), digits.values, tolerances, digits.drift).all()
    }


def _first_difference(task: Assignment, replays: _Replays, given: Submission, countings: list[Indexes]) -> Difference:
    """Under the way of counting by which the numbers stay right for longest."""
    digits, found = given.digits, []
    from_the_start = given.labels is not None and given.labels[0] == 0
    for counting in countings[::-1] if from_the_start else countings:
        expected = replays.at(0, counting)
        agreeing = _agreeing(replays.loops[0], expected, digits.values, digits.as_a_set, digits.drift)
        row, place = np.argwhere(~agreeing)[0]
        got, right = float(digits.values[row, place]), float(expected[row, place])
        found.append((row, Difference(task.names[place], got, right, step=int(counting[row]))))
    return max(found, key=lambda pair: pair[0])[1]


def _onset(task: Assignment, replays: _Replays, loop: int, before: int) -> Difference | None:
    steps = np.arange(1, min(_ONSET_STEPS + 1, before))
    if replays.loops[loop].extra_steps:
        return None
    expected, printed = replays.at(0, steps), replays.at(loop, steps)
    for row, place in np.argwhere(~_agreeing(replays.loops[0], expected, printed, 0.0, 1e-9)):
        return Difference(task.names[place], float(printed[row, place]), float(expected[row, place]), int(steps[row]))
    return None


def _about_a_match(steps: Indexes, also_fitting: list[Cause]) -> list[str]:
    span = (
        f"from step {steps[0]:,} to step {steps[-1]:,}" if len(steps) > 1 else f"after {counted(int(steps[0]), 'step')}"
    )
    remarks = [f"To the digits given, they are the right parameters {span}."]
    if also_fitting:
        codes = listed(dict.fromkeys(cause.code for cause in also_fitting), 4)
        remarks.append(f"Some mistakes would give the same digits here: {codes}. Steps 1 and 2 rule them out.")
    return remarks


def _about_a_mismatch(digits: Digits, explained: bool) -> list[str]:
    if explained:
        return ["So few digits can fit by chance. Give six or more to be sure."] * (
            0 < digits.significant <= _FEW_DIGITS
        )
    if not np.isfinite(digits.values).any():
        return ["Numbers that have overflowed tell nothing of their cause. Check the first step or two."]
    return [
        f"See that {option('learning_rate')}, {option('start')} and the data are those of your loop, and that nothing "
        "is rounded between the steps. To find another mistake, or two at once, compare your first step with that of "
        "explain."
    ]


def _divergence(loop: Loop, rate: float) -> list[Cause]:
    limit = rules.stable_limit(rules.GD, float(np.linalg.eigvalsh(loop.tabulated()[:, :-1])[-1]), 0.0)
    if limit is None or rate <= limit:
        return []
    description = (
        f"Your loop is right, but the learning rate {rate:g} is above this table's stable limit, {limit:.4g}. "
        "Each step overshoots by more than the last."
    )
    return [
        Cause(
            "diverged",
            description,
            f"Use a rate below {limit:.4g}, such as {limit / 2:.1g}, or standardize the columns.",
        )
    ]
