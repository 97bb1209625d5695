"""Planning a table: draft the plan from some rows, and revise it until a tally of all of them agrees."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.passes.block import Block
from gradfit.passes.keys import Key
from gradfit.passes.stream import LocalStream, Stream, merge_pairwise
from gradfit.records import replace
from gradfit.sources.encoder import Encoder
from gradfit.sources.keys import Keys
from gradfit.sources.knots import knots_of
from gradfit.sources.source import FoldSummaries
from gradfit.tables import ColumnType
from gradfit.terms import planning
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import Call, Expression, is_call
from gradfit.terms.extend import Observed, extended, observed_in
from gradfit.terms.parser import DOT
from gradfit.terms.plan import Factor, Plan
from gradfit.terms.request import Request
from gradfit.terms.roles import EMPTY, left_out, named_like_id, reason_to_leave_out
from gradfit.terms.tally import Tally, tally


class Draft(Struct, frozen=True):
    """What the rows seen so far call for. There is no plan while its outline is still changing."""

    left_out: dict[str, str]  # with the reason for each
    outline: Plan
    plan: Plan | None = None
    notes: Sequence[Note] = ()


class Planner(Struct, frozen=True):
    request: Request
    types: Mapping[str, ColumnType]
    observed: Observed | None
    rows: Stream[Columns]  # all that are selected, from which splines take their knots
    knots: dict[Any, tuple[Expression, ...]] = {}

    def _judged(self) -> dict[str, ColumnType]:
        """The columns that nobody named, which may turn out to be no features."""
        return {n: self.types[n] for n in self.request.others if n in self.types and n not in self.request.named}

    def first_draft(self) -> Draft:
        empty = {name: EMPTY for name, column in self._judged().items() if column.kind == "empty"}
        return self._draft(empty, self.request.missing)

    def _draft(self, left_out: dict[str, str], rule: str) -> Draft:
        others = [name for name in self.request.others if name not in left_out]
        return Draft(left_out, self.request.trained or planning.outline(self.request, others, self.types, rule))

    def tallying(self, draft: Draft) -> Callable[[Columns], Tally]:
        doubtful = [
            name
            for name, column in self._judged().items()
            if column.is_category or name in self.request.unnamed or (column.kind != "date" and named_like_id(name))
        ]
        return partial(tally, request=self.request, plan=draft.outline, doubtful=doubtful)

    def revised(self, draft: Draft, counts: Tally) -> Draft:
        if self.request.trained is not None:
            return Draft({}, draft.outline, *extended(draft.outline, counts, observed_in(counts, self.observed)))
        reasons = {
            name: reason
            for name in self._judged()
            if counts.eligible
            and (
                reason := reason_to_leave_out(
                    name, counts.eligible - counts.gaps[name], counts.censuses.get(name), self.request
                )
            )
        }
        if reasons.keys() != draft.left_out.keys():  # which rows are complete depends on which columns are used
            return self._draft(reasons, draft.outline.missing)
        if (rule := self.request.missing) == "auto":
            rule = "drop" if 5 * counts.complete >= 4 * (counts.eligible - counts.featureless) else "fill"
        if rule != draft.outline.missing:
            return self._draft(reasons, rule)
        plan, notes = planning.completed(draft.outline, counts)
        return Draft(reasons, draft.outline, self._with_knots(plan) if counts.used else None, notes)

    def _with_knots(self, plan: Plan) -> Plan:
        def placed(factor: Factor) -> Factor:
            if not is_call(spline := factor.of, "spline"):
                return factor
            key = str(spline), plan.features, plan.missing  # the last two decide which rows are usable
            if key not in self.knots:
                self.knots[key] = knots_of(spline, self.rows.map(Encoder(plan, self.request.weights).usable))
            return Factor(Call("spline", (*spline.arguments[:3], *self.knots[key])))

        return replace(plan, terms=tuple(tuple(map(placed, term)) for term in plan.terms)) if plan.has_splines else plan

    def count(self, spans: Stream[Columns], draft: Draft) -> tuple[Draft, Tally | None]:
        """Tally the rows, without summarizing them, until the outline no longer changes."""
        while True:
            if (counts := spans.map(self.tallying(draft)).fold(Tally.merge)) is None:
                return draft, None
            before, draft = draft, self.revised(draft, counts)
            if draft.outline is before.outline:
                return draft, counts

    def survey(
        self, spans: Stream[Columns], draft: Draft, encoder: Encoder, summarize: Callable[[Block], FoldSummaries]
    ) -> tuple[Tally, FoldSummaries | None]:
        """The one pass: tally the rows, to check the draft, while summarizing them under its plan."""
        count = self.tallying(draft)
        both = spans.map(lambda rows: (count(rows), summarize(block) if (block := encoder.for_fitting(rows)) else None))
        return both.reduce(lambda a, b: (a[0].merge(b[0]), merge_pairwise([a[1], b[1]], FoldSummaries.merge)))

    def final(self, draft: Draft, counts: Tally | None) -> tuple[Plan, Tally]:
        """The plan and its tally, or the reason why nothing can be fitted."""
        if counts is None:
            raise InputError("The table has no rows.")
        if not counts.eligible:
            weight = " and a weight above zero" * (self.request.weights is not None)
            raise InputError(f"None of the {counted(counts.rows, 'row')} has a value for the target{weight}.")
        features, new = draft.outline.features, self.request.trained is None
        if empty := [name for name in features if counts.gaps[name] == counts.eligible and new]:
            raise InputError(f"Column {quoted(empty[0])} is empty. Leave it out.")
        if draft.plan is None or not counts.used:
            gaps = listed(
                f"{quoted(name)} ({count:,})" for name, count in counts.gaps.most_common() if name in features
            )
            remedy = f" Use {option('missing', 'fill')} to keep them." * new
            raise InputError(f"No row is complete: there are gaps in {gaps}.{remedy}")
        if not draft.plan.width and (self.request.others or not draft.plan.intercept):
            why = " ".join(left_out(*item).message for item in draft.left_out.items())
            raise InputError(f"There is no feature to fit. {why}".strip())
        planning.check_names(draft.plan)
        return draft.plan, counts

    def for_rows_in_use(self, draft: Draft, plan: Plan, keys: Keys, rows: list[Columns]) -> tuple[Plan, Tally]:
        """The plan again, once the keys have left rows out. They may have held a level, even the baseline."""
        if self.request.baseline:
            absorbs = (frozenset(n for n in plan.features if keys.determine(own, rows, n)) for own in plan.absorbed)
            planner = replace(self, request=replace(self.request, determined=tuple(absorbs)))
            draft = planner._draft(draft.left_out, plan.missing)
        counts = reduce(Tally.merge, map(self.tallying(draft), rows))
        planner = replace(self, rows=LocalStream(items=rows), knots={})
        return planner._with_knots(planning.completed(draft.outline, counts)[0]), counts

    def row_label(self, plan: Plan, counts: Tally, head: Stream[Columns], spans: Stream[Columns]) -> str | None:
        """A category that determines every other feature, as a sample's name does its measurements."""
        candidates = [name for name in plan.levels if name not in self.request.categorical]
        if self.request.right != DOT or not candidates or len(plan.features) < 2:
            return None
        few = 2 * max(len(counts.labels[name]) for name in candidates) + 100
        # A few rows nearly always show that there is none, and then the rest are not read.
        for rows in head.map(lambda columns: next(columns.spans(few), None)), spans:
            usable = rows.map(Encoder(plan, self.request.weights).usable)
            found = usable.map(partial(_distinct_rows, names=plan.features, candidates=candidates))
            if (distinct := found.fold(lambda first, second: first and second and first | second)) == set():
                return None
        sizes = dict(zip(plan.features, (len(set(cells)) for cells in zip(*distinct or (), strict=True)), strict=False))
        labels = [name for name in candidates if sizes[name] == len(distinct or ())]
        return labels[-1] if labels and sum(size > 1 for size in sizes.values()) > 1 else None


def _distinct_rows(columns: Columns, names: Sequence[str], candidates: list[str]) -> set[tuple[Any, ...]] | None:
    """Of the named columns, if some candidate's label determines them all. Otherwise the set is empty."""

    def cells(name: str) -> Any:
        return np.fmin(columns[name], np.inf) if columns.is_numeric(name) else columns.labels_of(name).codes  # no NaN

    if not len(columns):
        return None
    for candidate in candidates:
        key = Key.of(cells(candidate))[0]
        if all(key.nested_in(cells(name)) for name in names):
            values = (cells(name) if columns.is_numeric(name) else columns.labels_of(name).cells() for name in names)
            return set(zip(*(own[key.examples] for own in values), strict=True))
    return set()
