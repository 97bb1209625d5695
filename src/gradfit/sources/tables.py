"""Rows from a table: a small one is held in memory, and a large one is read afresh for each pass."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.options import Options
from gradfit.options.conflicts import refuse
from gradfit.passes.block import COMPILED_CELLS, joined
from gradfit.passes.stream import LocalStream, Stream
from gradfit.records import replace
from gradfit.sources.clusters import with_clusters
from gradfit.sources.dask import DaskScan
from gradfit.sources.encoder import Encoder
from gradfit.sources.frames import is_rounded
from gradfit.sources.planner import Draft, Planner, Survey
from gradfit.sources.scans import LocalScan
from gradfit.sources.source import HELD_CELLS, FoldSummaries, Prepared, Source, Spare, in_memory, is_matrix_free
from gradfit.sources.splits import ONE_FOLD, Folds, Select
from gradfit.tables import ColumnType, Reread, UnreadableColumn
from gradfit.terms import planning, roles
from gradfit.terms.columns import Columns
from gradfit.terms.encode import prefers_sparse
from gradfit.terms.expressions import columns_in
from gradfit.terms.extend import Observed, observed_in
from gradfit.terms.plan import Plan
from gradfit.terms.request import Request
from gradfit.terms.tally import Tally
from gradfit.terms.weights import with_weights

T = TypeVar("T")


class TableSource(Source):
    def __init__(self, scan: LocalScan | DaskScan, request: Request, options: Options, observed: Observed | None):
        self._scan, self._request, self._options, self._observed = scan, request, options, observed
        self.paths, self.local, self.weights = scan.table.paths, isinstance(scan, LocalScan), request.weights
        self._row_labels: list[str] = []
        self._planned = False  # after the first plan, the folds' own plans look for no further row labels
        self._types: dict[str, ColumnType] = {}
        features = request.features(request.others)
        names = list(dict.fromkeys([*features, *request.essentials]))
        fixed = dict.fromkeys(request.categorical, ColumnType("label"))
        tested = [] if request.where is None else columns_in(request.where.tree)
        for name in {*request.clusters, *request.keys}.difference(features, columns_in(request.target), tested):
            fixed[name] = ColumnType("label")  # as numbers, long ids would be rounded into one another
        self._numbered: list[str] = []  # keys that are taken as numbers, which is far quicker, unless they are too long
        if request.keys and request.trained is None and isinstance(scan, LocalScan):
            scan.hold = True
            self._numbered = [
                n for n in request.keys if n in fixed and n not in features and scan.table.stores_numbers(n)
            ]
            fixed |= dict.fromkeys(self._numbered, ColumnType("number"))
        fixed |= dict.fromkeys(request.weighing, ColumnType("number"))
        if request.trained is not None:
            fixed |= {name: request.trained.type_of(name) for name in names}
        self._types = self._rereading(lambda: scan.types(list(dict.fromkeys([*names, *tested])), fixed))
        scan.where = request.where

    def _rereading(self, attempt: Callable[[], T]) -> T:
        while True:
            for name in columns_in(self._request.target):
                if name in self._types and self._types[name].kind == "label":
                    self._types[name] = self._as_target(name, self._types[name])
            try:
                return attempt()
            except Reread as reread:
                self._types = self._types | reread.types
            except UnreadableColumn as error:
                optional = error.column in self._request.others and error.column not in self._request.named
                if optional and option("exclude") not in str(error):
                    error.args = (f"{error} Use {option('exclude', error.column)} to fit without it.",)
                raise

    def _as_target(self, name: str, column: ColumnType) -> ColumnType:
        if column.boolean:
            return replace(column, kind="number", tentative=False)
        self._scan.where = None
        labels = self._scan.spans({name: column}, 1000).head().map(partial(_some_labels, name=name))
        raise InputError(
            f"The target must be a number, and {quoted(name)} holds labels such as "
            f"{listed(map(quoted, labels.fold(lambda first, _: first) or []))}. Code them as numbers, such as 0 and 1; "
            f"name those that mean missing with {option('na')}; or choose another {option('target')}."
        )

    def count(self) -> int:
        return self._rereading(lambda: self._scan.count(self._types))

    def spans(self, most: int) -> Stream[Columns]:
        spans, request = self._scan.spans(self._types, most), self._request
        if request.weights_of is not None:
            spans = spans.map(partial(with_weights, name=str(request.weights), expression=request.weights_of))
        keyed = partial(with_clusters, names=request.clusters, label_case=request.label_case)
        return spans.map(keyed) if request.clusters else spans

    def _encoder(self, plan: Plan, rows: int | None) -> Encoder:
        """`rows` is None if the table is too large to have been counted."""
        large = rows is None or rows * plan.width >= COMPILED_CELLS
        sparse = prefers_sparse(plan) and (large or is_matrix_free(plan.width, rows, sparse=True))
        return Encoder(plan, self.weights, self._request.clusters, sparse, compiled=large)

    def prepare(
        self,
        select: Select = (),
        folds: Folds = ONE_FOLD,
        repeatedly: bool = False,
        spare: Spare = None,
        needs_summary: bool = False,
    ) -> Prepared:
        return self._rereading(lambda: self._prepare(select, folds, repeatedly, spare, needs_summary))

    def _prepare(self, select: Select, folds: Folds, repeatedly: bool, spare: Spare, needs_summary: bool) -> Prepared:
        request, small, spans = self._request, self._scan.small, self.selected(None, select)
        if self._numbered:
            spans.map(partial(_check_exact, names=self._numbered)).fold(lambda first, _: first)
        planner = Planner(request, self._types, self._observed)
        head, summaries = spans.head(), None
        draft, tally = planner.count(spans if small else head, planner.first_draft())
        if not small:
            draft, tally, summaries = self._one_pass(planner, draft, select, folds, spare)
        if request.where is not None and tally is not None and not tally.rows and not select:
            raise InputError(
                f"None of the {counted(tally.passed_over, 'row')} meets {option('where', request.where.text)}."
            )
        plan, tally = planner.final(draft, tally)
        if not self._planned and (label := planner.row_label(plan, tally, head, spans)) is not None:
            self._row_labels.append(label)
            self._request = replace(request, others=tuple(name for name in request.others if name != label))
            return self._prepare(select, folds, repeatedly, spare, needs_summary)
        if not self._planned:
            planning.check_baselines(request, plan)
        self._planned = True
        if request.trained is None and not select:
            self._check_idle_options(plan)
        count = planning.rows_used(tally, plan)
        encoder = self._encoder(plan, count if small else None)
        matrix_free = request.trained is None and is_matrix_free(
            plan.width, None if needs_summary else count, encoder.sparse
        )
        matrix_free |= self._spares(spare, plan, count if small else None)
        if self.paths and not (repeatedly or matrix_free):  # one pass over a file does not repay loading the kernels
            encoder = replace(encoder, compiled=False)
        rows, whole = self.selected(plan, select).map(encoder.for_fitting), None
        held = HELD_CELLS if repeatedly or matrix_free else COMPILED_CELLS * small
        if isinstance(rows, LocalStream) and count * (len(plan.terms) if encoder.sparse else plan.width) <= held:
            whole = joined(list(rows))
            rows = in_memory(whole, rows.threads)
        if small:
            of = partial(FoldSummaries.of, folds=folds, matrix_free=matrix_free, sample=True)
            summaries = rows.map(of).fold(FoldSummaries.merge)

        reasons = draft.left_out | dict.fromkeys(self._row_labels, roles.ROW_LABEL)
        notes = [*self._scan.table.notes, *tally.notes, *(roles.left_out(*item) for item in reasons.items())]
        notes += [*planning.account(plan, tally, request.missing == "auto"), *draft.notes]
        notes[:0] = _request_notes(request, plan, tally)
        numeric = [name for name in (*plan.features, *columns_in(plan.target)) if plan.type_of(name).kind == "number"]
        notes += head.map(partial(roles.far_off_values, names=numeric)).fold(lambda first, _: first) or []
        observed = observed_in(tally, self._observed)
        counts = observed, planning.rows_by_level(plan, tally), tally.extents, tally.passed_over
        return Prepared(plan, rows, summaries, tally.rows, notes, whole, *counts)

    def _spares(self, spare: Spare, plan: Plan, rows: int | None) -> bool:
        """Only a table that can be held goes without its summary. Of a large one, only a frame is quick to count."""
        if spare is None or (rows is None and (self.paths or not self.local)):
            return False
        return spare(plan.width, rows or HELD_CELLS) and (rows or self.count()) * plan.width <= HELD_CELLS

    def _one_pass(
        self, planner: Planner, draft: Draft, select: Select, folds: Folds, spare: Spare
    ) -> tuple[Draft, Tally | None, FoldSummaries | None]:
        """Summarize a large table under the draft while tallying it, and again only if the tally changes the plan."""
        certain = False  # the draft comes from all the rows
        while True:
            if draft.plan is None:
                (draft, counted), certain = planner.count(self.selected(None, select), draft), True
                if draft.plan is None:
                    return draft, counted, None
            plan = draft.plan
            # Parsing a file takes so much longer than summarizing it that the kernels would not repay their loading.
            encoder = replace(self._encoder(plan, None), compiled=not self.paths)
            matrix_free = is_matrix_free(plan.width, None, encoder.sparse) or self._spares(spare, plan, None)
            survey = Survey(planner.tallying(draft), encoder, folds, matrix_free, self.local)
            tally, summaries = self.selected(plan, select).map(survey).reduce(Survey.merge)
            draft = planner.revised(draft, tally)
            if certain or draft.plan == plan:  # means that were summed in other spans may differ in their last digit
                return replace(draft, plan=plan), tally, summaries
            certain = draft.plan is not None

    def _check_idle_options(self, plan: Plan) -> None:
        """The options that turn out to have no column to act on."""
        options, request = self._options, self._request
        if plan.features and set(plan.features) == set(plan.levels) and request.degree > 1:
            refuse(options, ("degree",), "does not apply, since every feature is a category")
        if not any(column.kind == "date" or column.date_format for column in plan.types.values()):
            refuse(options, ("date_format",), "fits none of the columns in use")
        if not (plan.levels or request.clusters or request.keys):
            refuse(options, ("label_case",), "does not apply, since no feature is a category")
        if unused := sorted(request.categorical - {*plan.features, *request.others, *request.clusters, *request.keys}):
            refuse(options, ("categorical",), f"names {listed(map(quoted, unused))}, which the model does not use")


def _request_notes(request: Request, plan: Plan, tally: Tally) -> list[Note]:
    notes = [] if request.where is None else [request.where.note(tally.passed_over)]
    unused = [name for name in request.weighing if name not in (*plan.features, *columns_in(plan.target))]
    if request.weights_of is not None and request.others and unused:
        message = f"The weights are made of {listed(map(quoted, unused))}, which is a feature only if it is named."
        notes.append(Note("column-left-out", message))
    return notes


def _check_exact(columns: Columns, names: list[str]) -> None:
    cells = {name: columns[name] for name in names}
    if long := [name for name, ids in cells.items() if isinstance(ids, np.ndarray) and is_rounded(ids)]:
        raise Reread(dict.fromkeys(long, ColumnType("label")))


def _some_labels(columns: Columns, name: str) -> list[str]:
    return list(columns[name].drop_nulls().unique(maintain_order=True).head(3))
