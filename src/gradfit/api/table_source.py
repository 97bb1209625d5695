"""Rows from a table: settle the plan on a sample, then read everything once, and again only if the plan was wrong."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from gradfit.api.feeds import DaskFeed, LocalFeed
from gradfit.api.source import Digest, Folds, Prepared, Select, Source, in_memory, is_matrix_free
from gradfit.api.table_rows import Encoder, Survey, select_slab
from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.passes.block import COMPILED_CELLS, Block, joined
from gradfit.passes.sample import fold_of
from gradfit.passes.stream import LocalStream, Stream
from gradfit.tables import ColumnType, Reread
from gradfit.terms import planning
from gradfit.terms.encode import prefers_sparse
from gradfit.terms.expressions import columns_in
from gradfit.terms.extend import Observed, extended, observed_in
from gradfit.terms.plan import Plan
from gradfit.terms.request import Request
from gradfit.terms.roles import far_off_values, left_out
from gradfit.terms.slab import Slab
from gradfit.terms.tally import Tally, eligible_rows

T = TypeVar("T")
_SLAB_CELLS = 4_000_000
_HELD_CELLS = 30_000_000  # up to here, a design matrix that many passes will need is kept in memory
_RARE = 50  # a level with more rows than this does not fall into one fold alone


@dataclass(frozen=True)
class _Guess:
    """What the rows seen so far say the plan should be."""

    left_out: dict[str, str]
    plan: Plan | None = None
    notes: tuple[Note, ...] = ()


class TableSource(Source):
    def __init__(
        self,
        feed: LocalFeed | DaskFeed,
        request: Request,
        trained: Plan | None = None,
        observed: Observed | None = None,
    ) -> None:
        """With a `trained` plan, the rows are for scoring it or for extending it."""
        self._feed, self._request, self._trained, self._observed = feed, request, trained, observed
        self.paths, self.local = feed.table.paths, isinstance(feed, LocalFeed)
        self._candidates = request.features(request.others)
        extras = feed.extras if isinstance(feed, LocalFeed) else {}
        names = [name for name in dict.fromkeys([*self._candidates, *request.essentials]) if name not in extras]
        fixed = {name: ColumnType("label") for name in request.categorical}
        if request.weights in names:
            fixed[str(request.weights)] = ColumnType("number")
        if trained is not None:
            fixed |= {name: trained.type_of(name) for name in names}
        self._types = feed.types(names, fixed)
        for name in columns_in(request.target):
            if name in self._types and self._types[name].kind == "label":  # reading it as numbers will name the word
                self._types |= feed.types([name], {name: ColumnType("number")})

    def _rereading(self, attempt: Callable[[], T]) -> T:
        while True:
            try:
                return attempt()
            except Reread as reread:
                self._types = self._types | reread.types
                for name in set(columns_in(self._request.target)) & reread.types.keys():
                    if self._types[name].kind == "label":
                        self._types[name] = ColumnType("number")

    def count(self) -> int:
        return self._rereading(lambda: self._feed.number(self._types))

    def _slabs(self, plan: Plan | None, select: Select) -> Stream[Slab]:
        width = 1 if plan is None else len(plan.terms) if prefers_sparse(plan) else plan.width
        return self._feed.slabs(self._types, max(64, _SLAB_CELLS // (width + 1))).map(
            partial(select_slab, select=select)
        )

    def _encoder(self, plan: Plan, rows: int | None) -> Encoder:
        """`rows` is None if the table is too large to have been counted."""
        large = rows is None or rows * plan.width >= COMPILED_CELLS
        sparse = prefers_sparse(plan) and (large or is_matrix_free(plan.width, rows, sparse=True))
        return Encoder(plan, self._request.weights, self._request.cluster, sparse, compiled=large)

    def _others(self, guess: _Guess) -> list[str]:
        return [name for name in self._request.others if name not in guess.left_out]

    def _improved(self, guess: _Guess, tally: Tally) -> _Guess:
        request = self._request
        if self._trained is not None:
            plan, notes = extended(self._trained, tally, observed_in(tally, self._observed))
            return _Guess({}, plan, tuple(notes))
        reasons = planning.judge_columns(request, tally, self._candidates)
        if reasons.keys() != guess.left_out.keys():  # which rows are complete depends on which columns are used
            return _Guess(reasons)
        plan, notes = planning.make_plan(request, self._others(guess), self._types, tally)
        return _Guess(reasons, plan if all(plan.levels.values()) else None, tuple(notes))

    def _tally(self, slabs: Stream[Slab], guess: _Guess) -> tuple[_Guess, Tally | None]:
        """Count the rows, without summarizing them, until the columns in use are settled."""
        while True:
            survey = Survey(self._request, self._request.features(self._others(guess)), None, Folds(), False, False)
            if (findings := slabs.map(survey).fold(Survey.merge)) is None:
                return guess, None
            before, guess = guess, self._improved(guess, findings[0])
            if guess.left_out.keys() == before.left_out.keys():
                return guess, findings[0]

    def prepare(self, select: Select = (), folds: Folds = Folds(), repeatedly: bool = False) -> Prepared:  # noqa: B008
        return self._rereading(lambda: self._prepare(select, folds, repeatedly))

    def _prepare(self, select: Select, folds: Folds, repeatedly: bool) -> Prepared:
        request, small, slabs = self._request, self._feed.small, self._slabs(None, select)
        head = slabs.head()
        empty = {
            name: "it is empty" for name in request.others if name in self._types and self._types[name].kind == "empty"
        }
        guess, tally = self._tally(
            slabs if small else head, _Guess({n: r for n, r in empty.items() if n not in request.named})
        )
        known, digest = small, None  # whether the tally is of all the rows
        while not (known and small):
            if guess.plan is None:
                (guess, tally), known = self._tally(slabs, guess), True
            if guess.plan is None:
                break
            # Parsing a file takes so much longer than summarizing it that the kernels would not repay their loading.
            encoder = replace(self._encoder(guess.plan, None), compiled=not self.paths)
            matrix_free = is_matrix_free(guess.plan.width, None, encoder.sparse)
            survey = Survey(request, request.features(self._others(guess)), encoder, folds, matrix_free, self.local)
            tally, digest = self._slabs(guess.plan, select).map(survey).reduce(Survey.merge)
            used, guess = guess.plan, self._improved(guess, tally)
            if guess.plan is not None and (known or guess.plan == used):
                guess = replace(guess, plan=used)  # sums taken in other spans may differ in their last digit
                break
            known = guess.plan is not None
        plan, tally = self._usable(guess, tally)
        count = planning.rows_used(tally, plan.missing)
        encoder = self._encoder(plan, count if small else None)
        rows, whole = self._slabs(plan, select).map(encoder.for_fitting), None
        cells = count * (len(plan.terms) if encoder.sparse else plan.width)
        if isinstance(rows, LocalStream) and cells <= (_HELD_CELLS if repeatedly else COMPILED_CELLS * small):
            whole = joined(list(rows))
            rows = in_memory(whole, rows.threads)
        if digest is None:
            matrix_free = is_matrix_free(plan.width, count, encoder.sparse) and self._trained is None
            digest = rows.map(partial(Digest.of, folds=folds, matrix_free=matrix_free, sample=True)).fold(Digest.merge)
        notes = [*self._feed.table.notes, *tally.notes, *(left_out(*item) for item in guess.left_out.items())]
        notes += [*planning.account(plan, tally, request.missing == "auto"), *guess.notes]
        numeric = [name for name in (*plan.features, *columns_in(plan.target)) if plan.type_of(name).kind == "number"]
        notes += head.map(partial(_far_off, names=numeric)).fold(lambda first, _: first) or []
        counts = {name: planning.level_counts(tally, name, plan.missing) for name in plan.levels}
        rare = {name: {level for level, rows in counted.items() if rows <= _RARE} for name, counted in counts.items()}
        return Prepared(plan, rows, digest, tally.rows, notes, whole, observed_in(tally, self._observed), rare)

    def _usable(self, guess: _Guess, tally: Tally | None) -> tuple[Plan, Tally]:
        if tally is None:
            raise InputError("The table has no rows.")
        if not tally.eligible:
            raise InputError(f"None of the {counted(tally.rows, 'row')} has both a target and a weight above zero.")
        features = self._request.features(self._others(guess))
        if empty := [name for name in features if tally.gaps[name] == tally.eligible and self._trained is None]:
            raise InputError(f"Column {quoted(empty[0])} is empty. Leave it out.")
        if guess.plan is None or not planning.rows_used(tally, guess.plan.missing):
            gaps = listed(f"{quoted(name)} ({count:,})" for name, count in tally.gaps.most_common() if name in features)
            raise InputError(f"No row is complete: there are gaps in {gaps}. Use {option('missing', 'fill')}.")
        if not guess.plan.width and (self._request.others or not guess.plan.intercept):
            why = " ".join(left_out(*item).message for item in guess.left_out.items())
            raise InputError(f"There is no feature to fit. {why}".strip())
        planning.check_names(guess.plan)
        return guess.plan, tally

    def encoded(self, plan: Plan, select: Select = ()) -> Stream[tuple[int, Block | None]]:
        encoder = Encoder(plan, self._request.weights, None, prefers_sparse(plan), compiled=False)
        return self._slabs(plan, select).map(encoder.for_scoring)

    def folds_with_own_levels(self, prepared: Prepared, select: Select, folds: Folds) -> set[int]:
        if not any(prepared.rare_levels.values()):
            return set()
        of = partial(_levels_by_fold, plan=prepared.plan, levels=prepared.rare_levels, folds=folds)
        homes: dict[tuple[str, str], set[int]] = {}
        for name, level, fold in self._slabs(None, select).map(of).reduce(operator.or_):
            homes.setdefault((name, level), set()).add(fold)
        return {fold for home in homes.values() if len(home) == 1 for fold in home}


def _far_off(slab: Slab, names: list[str]) -> list[Note]:
    return far_off_values({name: slab.columns[name] for name in names})


def _levels_by_fold(slab: Slab, plan: Plan, levels: dict[str, set[str]], folds: Folds) -> set[tuple[str, str, int]]:
    slab = slab.where(eligible_rows(slab, columns_in(plan.target), plan.weights) & ~slab.incomplete(plan.features))
    numbers, found = fold_of(slab.numbers, folds.count, folds.seed), set()
    for name, rare in levels.items():
        rows = np.flatnonzero(slab.columns[name].is_in(list(rare)).to_numpy())
        found |= {(name, label, int(fold)) for label, fold in zip(slab.columns[name][rows], numbers[rows], strict=True)}
    return found
