"""Rows from a table: a small one is held in memory, and a large one is read afresh for each pass."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import Note, listed, option, quoted
from gradfit.options import Options
from gradfit.options.conflicts import refuse
from gradfit.passes.block import COMPILED_CELLS, Block, joined
from gradfit.passes.sample import fold_of
from gradfit.passes.stream import LocalStream, Stream
from gradfit.sources.feeds import DaskFeed, LocalFeed
from gradfit.sources.settling import Guess, Planner
from gradfit.sources.source import ONE_FOLD, Folds, FoldSummaries, Prepared, Select, Source, in_memory, is_matrix_free
from gradfit.sources.table_rows import Encoder, Survey, select_slab
from gradfit.tables import ColumnType, Reread
from gradfit.terms import planning
from gradfit.terms.encode import prefers_sparse
from gradfit.terms.expressions import columns_in
from gradfit.terms.extend import Observed, observed_in
from gradfit.terms.plan import Plan
from gradfit.terms.request import Request
from gradfit.terms.roles import far_off_values, left_out
from gradfit.terms.slab import Slab
from gradfit.terms.tally import Tally, eligible_rows

T = TypeVar("T")
_SLAB_CELLS = 4_000_000
_HELD_CELLS = 30_000_000  # up to here, a design matrix that many passes will need is kept in memory
_RARE = 50  # a level with more rows than this does not fall into one fold alone


class TableSource(Source):
    def __init__(
        self,
        feed: LocalFeed | DaskFeed,
        request: Request,
        options: Options,
        trained: Plan | None = None,
        observed: Observed | None = None,
    ) -> None:
        """With a `trained` plan, the rows are for scoring it or for extending it."""
        self._feed, self._request, self._trained, self._observed = feed, request, trained, observed
        self._options = options
        self.paths, self.local = feed.table.paths, isinstance(feed, LocalFeed)
        candidates = request.features(request.others)
        extras = feed.extras if isinstance(feed, LocalFeed) else {}
        names = [name for name in dict.fromkeys([*candidates, *request.essentials]) if name not in extras]
        fixed = {name: ColumnType("label") for name in request.categorical}
        if request.weights in names:
            fixed[str(request.weights)] = ColumnType("number")
        if trained is not None:
            fixed |= {name: trained.type_of(name) for name in names}
        self._types = feed.types(names, fixed)

    def _rereading(self, attempt: Callable[[], T]) -> T:
        while True:
            for name in columns_in(self._request.target):
                if name in self._types and self._types[name].kind == "label":
                    self._refuse_target(name)
            try:
                return attempt()
            except Reread as reread:
                self._types = self._types | reread.types

    def _refuse_target(self, name: str) -> None:
        labels = self._feed.slabs({name: self._types[name]}, 1000).head().map(partial(_some_labels, name=name))
        raise InputError(
            f"The target must be a number, and {quoted(name)} holds labels such as "
            f"{listed(map(quoted, labels.fold(lambda first, _: first) or []))}. Code them as numbers, such as 0 and 1; "
            f"name those that mean missing with {option('na')}; or choose another {option('target')}."
        )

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

    def prepare(self, select: Select = (), folds: Folds = ONE_FOLD, repeatedly: bool = False) -> Prepared:
        return self._rereading(lambda: self._prepare(select, folds, repeatedly))

    def _prepare(self, select: Select, folds: Folds, repeatedly: bool) -> Prepared:
        planner = Planner(self._request, self._types, self._trained, self._observed)
        small, slabs = self._feed.small, self._slabs(None, select)
        head, summaries = slabs.head(), None
        guess, tally = planner.count(slabs if small else head, planner.first_guess())
        if not small:
            guess, tally, summaries = self._one_pass(planner, guess, select, folds)
        plan, tally = planner.usable(guess, tally)
        if self._trained is None and not select:
            check_idle_options(self._options, self._request, plan)
        count = planning.rows_used(tally, plan.missing)
        encoder = self._encoder(plan, count if small else None)
        matrix_free = is_matrix_free(plan.width, count, encoder.sparse) and self._trained is None
        rows, whole = self._slabs(plan, select).map(encoder.for_fitting), None
        held = _HELD_CELLS if repeatedly or matrix_free else COMPILED_CELLS * small
        if isinstance(rows, LocalStream) and count * (len(plan.terms) if encoder.sparse else plan.width) <= held:
            whole = joined(list(rows))
            rows = in_memory(whole, rows.threads)
        if small:
            summaries = rows.map(partial(FoldSummaries.of, folds=folds, matrix_free=matrix_free, sample=True)).fold(
                FoldSummaries.merge
            )

        notes = [*self._feed.table.notes, *tally.notes, *(left_out(*item) for item in guess.left_out.items())]
        notes += [*planning.account(plan, tally, self._request.missing == "auto"), *guess.notes]
        numeric = [name for name in (*plan.features, *columns_in(plan.target)) if plan.type_of(name).kind == "number"]
        notes += head.map(partial(_far_off, names=numeric)).fold(lambda first, _: first) or []
        counts = {name: planning.level_counts(tally, name, plan.missing) for name in plan.levels}
        rare = {name: {level for level, rows in counted.items() if rows <= _RARE} for name, counted in counts.items()}
        return Prepared(plan, rows, summaries, tally.rows, notes, whole, observed_in(tally, self._observed), rare)

    def _one_pass(
        self, planner: Planner, guess: Guess, select: Select, folds: Folds
    ) -> tuple[Guess, Tally | None, FoldSummaries | None]:
        """Summarize a large table under the guess while tallying it, and do so again only if the guess was wrong."""
        certain = False  # the guess comes from all the rows
        while True:
            if guess.plan is None:
                (guess, counted), certain = planner.count(self._slabs(None, select), guess), True
                if guess.plan is None:
                    return guess, counted, None
            plan = guess.plan
            # Parsing a file takes so much longer than summarizing it that the kernels would not repay their loading.
            encoder = replace(self._encoder(plan, None), compiled=not self.paths)
            matrix_free = is_matrix_free(plan.width, None, encoder.sparse)
            survey = Survey(self._request, planner.features(guess), encoder, folds, matrix_free, self.local)
            tally, summaries = self._slabs(plan, select).map(survey).reduce(Survey.merge)
            guess = planner.improved(guess, tally)
            if certain or guess.plan == plan:  # means that were summed in other spans may differ in their last digit
                return replace(guess, plan=plan), tally, summaries
            certain = guess.plan is not None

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


def check_idle_options(options: Options, request: Request, plan: Plan) -> None:
    """The options that turn out to have no column to act on."""
    if plan.features and set(plan.features) == set(plan.levels) and request.degree > 1:
        refuse(options, ("degree",), "does not apply, since every feature is a category")
    if not any(kind.kind == "date" for kind in plan.types.values()):
        refuse(options, ("date_format",), "fits none of the columns in use")
    if not plan.levels and request.cluster is None:
        refuse(options, ("label_case",), "does not apply, since no feature is a category")
    if unused := sorted(request.categorical - {*plan.features, *request.others, request.cluster}):
        refuse(options, ("categorical",), f"names {listed(map(quoted, unused))}, which the model does not use")


def _some_labels(slab: Slab, name: str) -> list[str]:
    return list(slab.columns[name].drop_nulls().unique(maintain_order=True).head(3))


def _far_off(slab: Slab, names: list[str]) -> list[Note]:
    return far_off_values({name: slab.columns[name] for name in names})


def _levels_by_fold(slab: Slab, plan: Plan, levels: dict[str, set[str]], folds: Folds) -> set[tuple[str, str, int]]:
    slab = slab.where(eligible_rows(slab, columns_in(plan.target), plan.weights) & ~slab.incomplete(plan.features))
    numbers, found = fold_of(slab.numbers, folds.count, folds.seed), set()
    for name, rare in levels.items():
        rows = np.flatnonzero(slab.columns[name].is_in(list(rare)).to_numpy())
        found |= {(name, label, int(fold)) for label, fold in zip(slab.columns[name][rows], numbers[rows], strict=True)}
    return found
