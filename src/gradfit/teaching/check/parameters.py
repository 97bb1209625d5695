"""Comparing a student's parameters with those of the right loop, and of each mistaken one."""

from itertools import product

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Mask
from gradfit.descent import rules
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option
from gradfit.records import replace
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.digits import Digits
from gradfit.teaching.check.findings import Cause, Difference, Finding, Subject
from gradfit.teaching.check.loops import Loop, replay
from gradfit.teaching.check.mistakes import NOT_COPIED, mistaken_loops, other_start, right_loops, step_count
from gradfit.teaching.check.submission import Submission

MOST_STEPS = 1_000_000
_ONSET_STEPS = 3  # every known mistake shows by then
_OVERFLOWED = 1e290  # a loop's own sums overflow a little before its parameters do
_FEW_DIGITS = 2
_OVERFLOW_TELLS_NOTHING = "Numbers that have overflowed cannot show what a loop does. Check its first step or two."


class _Replays(Struct, frozen=True):
    """What some loops print at some steps."""

    loops: list[Loop]
    steps: Indexes
    printed: Floats  # [loop, step, parameter]

    def at(self, loop: int, steps: Indexes) -> Floats:
        return np.asarray(self.printed[loop, np.searchsorted(self.steps, steps + self.loops[loop].extra_steps)])


def check_parameters(task: Assignment, given: Submission) -> Finding:
    rate, wanted = task.options.learning_rate, task.options.steps
    if rate is None:
        raise InputError(f"To check parameters, give the {option('learning_rate')} that your loop uses.")
    digits = given.digits.exact_if_at(task.start)
    given, countings = replace(given, digits=digits), _countings(given, wanted)
    replays = _replay_all(task, rate, countings, miscounted=given.labels is None)
    fits = _closest_fits(replays, given, countings)
    mistaken = {cause: loop for loop in fits if (cause := replays.loops[loop].cause) is not None}
    subject: Subject = "parameters" if given.labels is None else "history"
    overflowed = not np.isfinite(digits.values).any()  # every loop that overflows ends alike
    if (right := next((loop for loop in fits if replays.loops[loop].cause is None), None)) is not None:
        steps, causes, difference = fits[right], _divergence(replays.loops[right], rate), None
        if wanted is not None and abs((last := int(steps[-1])) - wanted) == 1:
            causes, difference = [step_count(last, wanted), *causes], Difference("the count", last, wanted, last)
        hidden = list(mistaken) if subject == "parameters" else []
        remarks = [_OVERFLOW_TELLS_NOTHING] if overflowed else _about_a_match(steps, hidden)
        return Finding(subject, difference, causes, given.remarks + remarks)
    if overflowed:
        causes = []
    elif subject == "history":
        causes = list(mistaken) or _faults_of_the_record(task, given, rate)
    else:
        step = countings[0][0]
        causes = [replace(cause, onset=_onset(task, replays, loop, step)) for cause, loop in mistaken.items()]
    remarks = _about_an_overflow(list(mistaken)) if overflowed else _about_a_mismatch(digits, explained=bool(causes))
    return Finding(subject, _first_difference(task, replays, given, countings), causes, given.remarks + remarks)


def _faults_of_the_record(task: Assignment, given: Submission, rate: float) -> list[Cause]:
    """What can make a history differ although its steps are right."""
    rows, labels = given.digits.values, given.labels
    if labels is None or len(rows) < 2 or labels[0] > 1 or not np.isfinite(rows[0]).all():
        return []
    if (rows == rows[0]).all():
        return [NOT_COPIED]
    loop, steps = other_start(task, rows[0]), labels - labels[0]
    assert loop.cause is not None
    fits = _closest_fits(_Replays([loop], steps, replay([loop], rate, steps)), given, [steps])
    return [loop.cause] if fits and given.digits.significant > _FEW_DIGITS else []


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


def _closest_fits(replays: _Replays, given: Submission, countings: list[Indexes]) -> dict[int, Indexes]:
    digits = given.digits
    # One or two digits cannot show that zeros were dropped, and the benefit of the doubt goes to the student.
    if digits.significant > _FEW_DIGITS and (fits := _fits(replays, given, countings, digits.as_a_set)):
        return fits
    return _fits(replays, given, countings, digits.as_written)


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


def _codes(causes: list[Cause]) -> str:
    return listed(dict.fromkeys(cause.code for cause in causes), 4)


def _about_a_match(steps: Indexes, also_fitting: list[Cause]) -> list[str]:
    first, last = int(steps[0]), int(steps[-1])
    span = f"after {counted(last, 'step')}" if first == last else f"from step {first:,} to step {last:,}"
    remarks = [f"To the digits given, they are the right parameters {span}."]
    if also_fitting:
        codes = _codes(also_fitting)
        remarks.append(f"Some mistakes would give the same digits here: {codes}. Steps 1 and 2 rule them out.")
    return remarks


def _about_an_overflow(overflowing: list[Cause]) -> list[str]:
    suspects = f" It would with some mistakes: {_codes(overflowing)}." if overflowing else ""
    return [f"The right loop does not overflow here.{suspects}", _OVERFLOW_TELLS_NOTHING]


def _about_a_mismatch(digits: Digits, explained: bool) -> list[str]:
    if not explained:
        return [
            f"See that {option('learning_rate')}, {option('start')} and the data are those of your loop, and that "
            "nothing is rounded between the steps. To find another mistake, or two at once, compare your first step "
            "with that of explain."
        ]
    if digits.significant <= _FEW_DIGITS and digits.as_written.any():
        return ["So few digits can fit by chance. Give six or more to be sure."]
    return []


def _divergence(loop: Loop, rate: float) -> list[Cause]:
    limit = rules.stable_limit(rules.GD, float(np.linalg.eigvalsh(loop.tabulated()[:, :-1])[-1]), 0.0)
    if limit is None or rate <= limit:
        return []
    description = (
        f"The learning rate {rate:g} is above this table's stable limit, {limit:.4g}. Even in a right loop, each "
        "step then overshoots by more than the last."
    )
    correction = f"Use a rate below {limit:.4g}, such as {limit / 2:.1g}, or standardize the columns."
    return [Cause("diverged", description, correction)]
