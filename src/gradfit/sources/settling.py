"""Settling a table's plan: guess it from some rows, and improve the guess until a tally of all of them agrees."""

from collections.abc import Mapping
from dataclasses import dataclass

from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.passes.stream import Stream
from gradfit.sources.source import ONE_FOLD
from gradfit.sources.table_rows import Survey
from gradfit.tables import ColumnType
from gradfit.terms import planning
from gradfit.terms.extend import Observed, extended, observed_in
from gradfit.terms.plan import Plan
from gradfit.terms.request import Request
from gradfit.terms.roles import EMPTY, left_out
from gradfit.terms.slab import Slab
from gradfit.terms.tally import Tally


@dataclass(frozen=True)
class Guess:
    """What the rows seen so far call for. There is no plan while the columns in use are still changing."""

    left_out: dict[str, str]  # with the reason for each
    plan: Plan | None = None
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Planner:
    """With a `trained` plan, the rows only extend it."""

    request: Request
    types: Mapping[str, ColumnType]
    trained: Plan | None
    observed: Observed | None

    def first_guess(self) -> Guess:
        unnamed = (name for name in self.request.others if name in self.types and name not in self.request.named)
        return Guess({name: EMPTY for name in unnamed if self.types[name].kind == "empty"})

    def _others(self, guess: Guess) -> list[str]:
        return [name for name in self.request.others if name not in guess.left_out]

    def features(self, guess: Guess) -> tuple[str, ...]:
        return self.request.features(self._others(guess))

    def improved(self, guess: Guess, tally: Tally) -> Guess:
        if self.trained is not None:
            plan, notes = extended(self.trained, tally, observed_in(tally, self.observed))
            return Guess({}, plan, tuple(notes))
        reasons = planning.judge_columns(self.request, tally, self.request.features(self.request.others))
        if reasons.keys() != guess.left_out.keys():  # which rows are complete depends on which columns are used
            return Guess(reasons)
        plan, notes = planning.make_plan(self.request, self._others(guess), self.types, tally)
        return Guess(reasons, plan if all(plan.levels.values()) else None, tuple(notes))

    def count(self, slabs: Stream[Slab], guess: Guess) -> tuple[Guess, Tally | None]:
        """Tally the rows, without summarizing them, until the columns in use are settled."""
        while True:
            survey = Survey(self.request, self.features(guess), None, ONE_FOLD, matrix_free=False, sample=False)
            if (findings := slabs.map(survey).fold(Survey.merge)) is None:
                return guess, None
            before, guess = guess, self.improved(guess, findings[0])
            if guess.left_out.keys() == before.left_out.keys():
                return guess, findings[0]

    def usable(self, guess: Guess, tally: Tally | None) -> tuple[Plan, Tally]:
        """The final plan and tally, or the reason why nothing can be fitted."""
        if tally is None:
            raise InputError("The table has no rows.")
        if not tally.eligible:
            weight = " and a weight above zero" * (self.request.weights is not None)
            raise InputError(f"None of the {counted(tally.rows, 'row')} has a value for the target{weight}.")
        features = self.features(guess)
        if empty := [name for name in features if tally.gaps[name] == tally.eligible and self.trained is None]:
            raise InputError(f"Column {quoted(empty[0])} is empty. Leave it out.")
        if guess.plan is None or not planning.rows_used(tally, guess.plan.missing):
            gaps = listed(f"{quoted(name)} ({count:,})" for name, count in tally.gaps.most_common() if name in features)
            remedy = f" Use {option('missing', 'fill')}." * (self.trained is None)
            raise InputError(f"No row is complete: there are gaps in {gaps}.{remedy}")
        if not guess.plan.width and (self.request.others or not guess.plan.intercept):
            why = " ".join(left_out(*item).message for item in guess.left_out.items())
            raise InputError(f"There is no feature to fit. {why}".strip())
        planning.check_names(guess.plan)
        return guess.plan, tally
