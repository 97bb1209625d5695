"""The verdict on a run: a student's parameters or costs, beside those of the right loop and of wrong ones."""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats, Indexes, Mask
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option
from gradfit.records import replace
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.digits import DOUBLE_DRIFT, SINGLE_DIGITS, SINGLE_DRIFT
from gradfit.teaching.check.findings import Cause, Difference, Finding, Subject
from gradfit.teaching.check.loops import Loop
from gradfit.teaching.check.marker import FIRST_STEPS, STEPS_BY_HAND, Marker, overflowed
from gradfit.teaching.check.mistakes import step_count
from gradfit.teaching.check.search import Loops
from gradfit.teaching.check.submission import Submission, from_columns, read_class, read_submission

MOST_STEPS = 1_000_000
_FEW_DIGITS = 2
_SINGLE_ROUNDING = 2.0**-23
_OVERFLOW_TELLS_NOTHING = "Numbers that have overflowed cannot show what a loop does. Check its first step or two."
_BY_HAND = "They differ from the exact ones by no more than rounding after each step can cause."
_IN_FLOAT32 = "They differ from the exact ones by no more than float32 arithmetic can cause."
_NOT_COPIED = Cause(
    "history-not-copied",
    "Every row of your history is the same, as when a list holds one array that each step changes in place.",
    "Record a copy at each step: history.append(theta.copy()). Then check again.",
)


class _Allowance(Struct, frozen=True):
    """How far the given numbers may lie from a loop's."""

    absolute: Floats
    relative: float = DOUBLE_DRIFT
    remark: str = ""


def _countings(task: Assignment, labels: Indexes | None) -> Indexes:
    """A row for each way in which the given rows may stand for steps."""
    if labels is not None:
        # Row 0 may be what the first update left, and row 1 what it began with. A row may be a step, or an epoch.
        extras = (0, 1) if labels[0] == 0 else (0, 1, -1) if len(labels) > 1 else (0,)
        countings = [(labels + extra) * each for each in sorted({1, task.steps_in_an_epoch}) for extra in extras]
    elif task.steps is not None:
        countings = [np.array([task.steps])]
    else:
        raise InputError(f"To check the final parameters, give the number of {option('steps')} that your loop takes.")
    if not (countings := [steps for steps in countings if steps[-1] <= MOST_STEPS]):
        raise InputError(f"At most {MOST_STEPS:,} steps can be checked. A mistake shows in the first few.")
    return np.array(countings)


def _subject(name: str, labels: object) -> Subject:
    return "costs" if name == "got_costs" else "parameters" if labels is None else "history"


@np.errstate(all="ignore")
def check_run(task: Assignment, name: str, given: Any) -> Finding:
    """`name` is the option that gave it."""
    submission = read_submission(task, name, given)
    return _Answer(Marker(task, _subject(name, submission.labels)), submission).finding()


@np.errstate(all="ignore")
def check_class(task: Assignment, name: str, table: Any, student: str) -> dict[str, Finding]:
    """One student's unreadable rows do not stop the others' marks."""
    marker = cache(partial(Marker, task))
    findings = {}
    faults = []
    for who, columns in read_class(name, table, student).items():
        try:
            submission = from_columns(task, name, columns)
            findings[who] = _Answer(marker(_subject(name, submission.labels)), submission).finding()
        except InputError as fault:
            faults.append(fault)
            findings[who] = Finding(_subject(name, columns), None, [], [str(fault)], undecided=True)
    if len(faults) == len(findings):
        raise faults[0] if faults else InputError(f"{option(name)} has no rows.")
    return findings


class _Answer:
    """One student's numbers."""

    def __init__(self, marker: Marker, given: Submission) -> None:
        self._marker = marker
        self._labels = given.labels
        self._remarks = given.remarks
        self._start = marker.expected(0)[0]
        self._digits = given.digits.exact_if_at(self._start)
        self._got = given.digits.values
        self._overflowed = overflowed(self._got).all()
        self._countings = _countings(marker.task, given.labels)

    def _printed(self, loops: Loops, rows: slice = slice(None), unusual: bool = False) -> tuple[Floats, Mask]:
        """As [loop, counting, row, number]."""
        steps = self._countings[:, rows]
        printed, ran = self._marker.printed(loops, tuple(steps.ravel().tolist()), unusual)
        return printed.reshape(len(loops), *steps.shape, -1), ran

    def _fitting(self, loops: Loops, allowed: _Allowance, unusual: bool = False) -> dict[Loop, int]:
        """The loops that print the given numbers, each with the counting by which it does."""
        found: dict[Loop, int] = {}
        for rows in (slice(FIRST_STEPS), slice(None))[: 1 + (len(self._got) > FIRST_STEPS)]:
            if loops:
                printed, ran = self._printed(loops, rows, unusual and not found)
                close = self._marker.agreeing(printed, self._got[rows], allowed.absolute[rows], allowed.relative)
                fits = close.all(axis=(2, 3)) & ran[:, None]
                # Few digits may fit several countings. One that ends at the assigned step is then the student's.
                ways = (fits * (1 + (self._countings[:, -1] == self._marker.task.steps))).argmax(axis=1)
                found = {loops[place]: ways[place] for place in np.flatnonzero(fits.any(axis=1))}
                loops = tuple(found)
        return found

    def _as_printed(self) -> Iterator[_Allowance]:
        digits = self._digits
        # One or two digits cannot show that zeros were dropped, and the benefit of the doubt goes to the student.
        as_a_set = _Allowance(digits.as_a_set)
        if digits.significant > _FEW_DIGITS or self._fitting(self._marker.right, as_a_set):
            yield as_a_set
        yield _Allowance(digits.as_written)

    @cached_property
    def _by_hand(self) -> list[_Allowance]:
        """For work that was rounded at each step."""
        digits = self._digits
        marker = self._marker
        task = marker.task
        if digits.significant >= SINGLE_DIGITS or digits.single:
            return []
        if self._countings.max() <= STEPS_BY_HAND and not marker.of_costs:
            growth = marker.growth[self._countings].max(axis=0)
            # The predictions and the derivatives may have been rounded too.
            errors = 1 + task.factor(task.rows) * np.abs(marker.exact.x).sum(axis=1) @ marker.exact.reported
            coarsest = np.minimum(digits.as_written, 100 * digits.as_a_set)
            each_step = (digits.as_a_set, coarsest * (1 + 1.5 * task.rate * errors))
            return [_Allowance(np.einsum("ri,rij->rj", half, growth), remark=_BY_HAND) for half in each_step]
        # Over many steps that bound would cover wrong loops too, so the rounding is replayed.
        rounded = marker.rounded
        if not marker.of_costs:
            rounded = tuple(
                loop for loop in rounded if np.allclose(self._got.round(loop.decimals or 0), self._got, 1e-12, 0)
            )[:1]
        countings = self._fitting(rounded, _Allowance(digits.as_written)).values()
        exact = self._printed((marker.exact,))[0][0]
        return [_Allowance(np.abs(self._got - exact[way]) + digits.as_written, remark=_BY_HAND) for way in countings]

    def _allowances(self) -> Iterator[_Allowance]:
        """From the tightest."""
        yield from self._as_printed()
        yield from self._by_hand
        digits = self._digits
        printed_from_single = (np.abs(self._got.astype(np.float32) - self._got) <= digits.as_written).all()
        if digits.single or printed_from_single:
            usual = min(_SINGLE_ROUNDING * (8 + self._countings.max()), SINGLE_DRIFT)
            for relative in (usual, SINGLE_DRIFT) if digits.single else (usual,):
                yield _Allowance(digits.as_written, relative, _IN_FLOAT32)

    def finding(self) -> Finding:
        marker = self._marker
        for allowed in self._allowances():
            right = self._fitting(marker.right, allowed)
            wrong = self._fitting(marker.usual, allowed)
            if wrong and not right and self._by_hand:
                right = self._fitting(marker.right, allowed := self._by_hand[-1])
            if right or wrong:
                break
        if right:
            loop, way = next(iter(right.items()))
            if loop is not marker.exact:
                usual = marker.usual_under(loop)
                wrong |= {usual[each]: way for each in self._fitting(tuple(usual), allowed)}
            found = self._of_right_numbers(self._countings[way], list(wrong), allowed.remark)
        else:
            found = self._of_wrong_numbers(list(wrong))
        return replace(found, remarks=self._remarks + found.remarks)

    def _of_right_numbers(self, steps: Indexes, also_fitting: list[Loop], remark: str) -> Finding:
        marker = self._marker
        wanted = marker.task.steps
        first = int(steps[0])
        last = int(steps[-1])
        found = Finding(marker.subject, None, marker.divergence())
        if self._overflowed:  # every loop that overflows ends alike
            return replace(found, remarks=[_OVERFLOW_TELLS_NOTHING], undecided=True)
        span = f"after {counted(last, 'step')}" if first == last else f"from step {first:,} to step {last:,}"
        remarks = [f"To the digits given, these are the right numbers {span}. {remark}".strip()]
        onsets = {loop: marker.onsets[loop].step or 0 for loop in also_fitting if loop in marker.onsets}
        if rivals := [loop for loop, step in onsets.items() if step <= last]:
            advice = "Give more digits" if last <= FIRST_STEPS else "Give steps 1 and 2, to six digits"
            remarks.append(
                f"But some wrong loops give the same digits: {_codes(rivals)}. {advice}, to tell them apart."
            )
        elif onsets:
            remarks.append(f"Some mistakes show only at a later step: {_codes(list(onsets))}. Check one of those too.")
        found = replace(found, remarks=remarks, undecided=bool(rivals))
        # Whoever counts from 1 has no row for what the update after it left.
        labels = self._labels
        if labels is not None and (labels[0], first) == (1, 2):
            wanted = int(labels[-1])
        # A log of every hundredth step, or of the cost before each update, ends short of the last.
        spacing = int(np.diff(steps).max(initial=1))
        if wanted is None or 0 <= wanted - last <= (spacing if spacing > 1 or marker.of_costs else 0):
            return found
        if last < wanted - 1 and len(steps) > 1:
            return replace(found, remarks=[*remarks, f"They do not show step {wanted:,}."], undecided=True)
        difference = Difference("the count of steps", last, wanted, last)
        return Finding(found.subject, difference, [step_count(last, wanted), *found.causes])

    def _of_wrong_numbers(self, loops: list[Loop]) -> Finding:
        found = Finding(self._marker.subject, self._first_difference(), [])
        if self._overflowed:
            suspects = f" It would with some mistakes: {_codes(loops)}." if loops else ""
            return replace(
                found, remarks=[f"The right loop does not overflow here.{suspects}", _OVERFLOW_TELLS_NOTHING]
            )
        history = self._marker.subject == "history"
        start = self._start
        if not loops and history and len(self._got) > 1 and (self._got == self._got[0]).all():
            return replace(found, causes=[_NOT_COPIED])
        causes = []
        for loop in loops or self._unusual():
            onset = self._marker.onsets.get(loop) if self._labels is None and not loop.extra_steps else None
            earlier = onset is not None and (onset.step or 0) < self._countings[0, 0]
            causes += [replace(cause, onset=onset if earlier else None) for cause in loop.causes]
        remarks = []
        if not causes:
            remarks.append(
                f"See that {option('learning_rate')}, {option('start')} and the data are those of your loop. The first "
                "few steps, to six digits, tell the most: check those, or compare your first with that of explain."
            )
        elif self._digits.significant <= _FEW_DIGITS and (self._got != start).any():
            remarks.append("So few digits can fit by chance. Give six or more to be sure.")
        return replace(found, causes=list(dict.fromkeys(causes)), remarks=remarks, together=not loops)

    def _unusual(self) -> list[Loop]:
        got = self._got
        marker = self._marker
        moved = (got != self._start).any(axis=1)
        row = int(moved.argmax())
        start = self._start
        ratios = got[0] / start if marker.of_costs else (got[row] - start) / (marker.expected(1)[0] - start)
        if self._countings[0, row] > 1:  # only the first step shows the factor itself
            ratios = ratios[:0]
        allowances = list(self._allowances())
        for allowed in (allowances[0], allowances[-1]):
            relative = np.maximum(allowed.absolute / np.abs(got), allowed.relative)[moved]
            digits = float(np.nan_to_num(-np.log10(relative)).clip(0).sum())
            fitting = partial(self._fitting, allowed=allowed, unusual=True)
            if found := marker.further(fitting, digits, ratios, confirmed=moved.sum() > 1):
                return found
        first = int(self._countings[0, 0])
        if marker.subject != "history" or len(got) < 2 or first > 1 or self._digits.significant <= _FEW_DIGITS:
            return []
        elsewhere = marker.starting_at(got[0]).made_in(marker.exact)
        return list(self._fitting((replace(elsewhere, extra_steps=-first),), allowances[-1]))

    def _first_difference(self) -> Difference:
        """Under the way of counting by which the numbers stay right for longest."""
        expected = self._printed((self._marker.exact,))[0][0]
        digits = self._digits
        apart = ~self._marker.agreeing(
            expected, self._got, digits.as_a_set, SINGLE_DRIFT if digits.single else DOUBLE_DRIFT
        )
        rows = apart.any(axis=2).argmax(axis=1)
        way = max(range(len(rows)), key=lambda way: (rows[way], self._countings[way, 0] == 1))
        row = rows[way]
        place = int(apart[way, row].argmax())
        got = self._got[row, place]
        right = expected[way, row, place]
        before = 0.0 if self._marker.of_costs else (expected[way, row - 1] if row else self._start)[place]
        step = int(self._countings[way, row])
        return Difference(self._marker.names[place], got, right, step, factor=(got - before) / (right - before))


def _codes(loops: list[Loop]) -> str:
    return listed(dict.fromkeys(cause.code for loop in loops for cause in loop.causes), 4)
