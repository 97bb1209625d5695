"""Rows from a table: a small one is held in memory, and a large one is read afresh for each pass."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TypeVar

from gradfit import tables
from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.options import Options
from gradfit.options.conflicts import refuse
from gradfit.passes.block import joined
from gradfit.passes.stream import LocalStream, Stream
from gradfit.records import replace
from gradfit.routes import FEW_DUMMIES, HELD_CELLS, LARGE_CELLS, Job, Shape, choose_route
from gradfit.sources.clusters import with_clusters
from gradfit.sources.dask import DaskScan
from gradfit.sources.encoder import Encoder
from gradfit.sources.keys import Keys
from gradfit.sources.planner import Draft, Planner
from gradfit.sources.scans import LocalScan
from gradfit.sources.source import FoldSummaries, Prepared, Source, in_memory
from gradfit.sources.splits import Folds, Select
from gradfit.sources.targets import Classes, classes_of, with_outcomes
from gradfit.sources.timeline import check_order, read_timeline
from gradfit.tables import ColumnType, Reread, UnreadableColumn
from gradfit.terms import planning, roles
from gradfit.terms.columns import Columns
from gradfit.terms.conditions import Views, typed
from gradfit.terms.expressions import columns_in, evaluate
from gradfit.terms.extend import Observed, observed_in
from gradfit.terms.formula import wrapped_in
from gradfit.terms.matrix import dense
from gradfit.terms.plan import Plan
from gradfit.terms.request import Request
from gradfit.terms.tally import Tally

T = TypeVar("T")


class TableSource(Source):
    def __init__(self, scan: LocalScan | DaskScan, request: Request, options: Options, observed: Observed | None):
        self._scan, self._request, self._options, self._observed = scan, request, options, observed
        self.paths, self.local, self.weights = scan.table.paths, isinstance(scan, LocalScan), request.weights
        self.compiled = options.machines.compiled
        self._row_labels: list[str] = []
        self._planned = False  # after the first plan, the folds' own plans look for no further row labels
        self._types: dict[str, ColumnType] = {}
        views, bare = request.views(), set(chain(request.others, *request.products(())))
        names = columns_in(*chain(*request.products(request.others)), *request.essentials)
        only_labels = {*request.ids, *wrapped_in(request.right)} - views.numbers - bare
        fixed = dict.fromkeys([*request.categorical, *only_labels], ColumnType("label"))
        if request.weights and request.weights_of is None and request.weights not in views.labels:
            fixed.setdefault(request.weights, ColumnType("number"))
        if request.trained is not None:
            fixed |= {name: request.trained.type_of(name) for name in names}
        self._classes = Classes()  # of a target that is read as labels
        if not request.classes and (options.model.positive or (request.trained and request.trained.classes)):
            if not isinstance(request.target, str):
                refuse(options, ("positive",), "needs a target that is one column")
            fixed[str(request.target)] = ColumnType("label")
            views.numbers.discard(str(request.target))
        if request.keys and request.trained is None and isinstance(scan, LocalScan):
            scan.hold = True
        names = columns_in(*names, request.where.tree if request.where else None)
        self._types = self._rereading(lambda: scan.types(names, fixed, views))
        scan.where = request.where
        if self._has_classes():
            self._classes = request.trained.classes if request.trained else self._rereading(self._classes_of_target)
            self._request = replace(request, classes=self._classes)
        if request.time is not None:
            self.count()
            self.timeline = self._rereading(lambda: read_timeline(self.selected(None, ()), request, self._types))
        elif options.evaluation.needs_time:
            self._check_order()

    def _check_order(self) -> None:
        """Against every column of dates, and one that is named year, whether the model uses it or not."""
        table, types = self._scan.table, None
        names, notes = list(table.columns), list(table.notes)
        while types is None:
            try:
                types = self._scan.types(names, {}, Views())
            except UnreadableColumn as error:  # it says nothing of the order
                names.remove(error.column)
        dated = {
            name: replace(column, labelled=name in self._types, local=name in self._types)
            for name, column in types.items()
            if column.kind == "date" or (column.kind == "number" and name == table.find("year"))
        }
        if dated:
            with suppress(Reread, UnreadableColumn):
                check_order(self._scan.spans(self._types | dated, 2**62), list(dated), self._options)
        table.notes[:] = notes  # nothing is to be said of columns that the model does not use

    def _has_classes(self) -> bool:
        if (column := self._types.get(self._request.target)) is None:  # type: ignore[arg-type]
            return False
        if self._request.trained is not None:
            return bool(self._request.trained.classes)
        return self._options.objective.loss == "logistic" and column.is_category and not column.boolean

    def _classes_of_target(self) -> Classes:
        """The first rows nearly always show both. A third is refused when it is met."""
        name = str(self._request.target)
        self._types[name] = ColumnType("label", levels=self._types[name].levels)
        counts = self.selected(None, ()).map(lambda columns: columns.labels_of(name).counter())
        if len(found := counts.head().fold(operator.add) or Counter()) != 2 or self._scan.small:
            found = counts.fold(operator.add) or Counter()
        return classes_of(name, found, self._types[name].levels, self._options)

    def _rereading(self, attempt: Callable[[], T]) -> T:
        while True:
            for name in Views.of([self._request.target]).numbers & self._types.keys():
                if self._types[name].kind == "label" and not self._has_classes():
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
        head = self._scan.spans({name: column}, 1000).head()
        labels = head.map(lambda columns: columns.labels_of(name).cells().drop_nulls().to_list()).fold(operator.add)
        raise InputError(
            f"The target must be a number, and {quoted(name)} holds labels such as "
            f"{listed(map(quoted, list(dict.fromkeys(labels or ()))[:3]))}. For two labels, use "
            f"{option('loss', 'logistic')}. "
            f"Code them as numbers, such as 0 and 1; "
            f"name those that mean missing with {option('na')}; or choose another {option('target')}."
        )

    def count(self) -> int:
        return self._rereading(lambda: self._scan.count(self._types))

    def spans(self, most: int) -> Stream[Columns]:
        spans, request = self._scan.spans(self._types, most), self._request
        if self._classes:
            spans = spans.map(partial(with_outcomes, name=str(request.target), classes=self._classes))
        if request.weights_of is not None:
            # They become one more column, which has the expression's text for its name.
            name, weights = str(request.weights), typed(request.weights_of, self._types)
            spans = spans.map(lambda columns: columns.with_column(name, evaluate(weights, columns)))
        return spans.map(partial(with_clusters, names=request.clusters)) if request.clusters else spans

    def _encoder(self, plan: Plan, one_pass: bool) -> Encoder:
        """Parsing a file takes so much longer than one pass over it that the kernels would not repay their loading."""
        compiled = bool(self.compiled) if self.paths and one_pass else self.compiled
        return Encoder(plan, self.weights, self._request.clusters, compiled)

    def _prepare(self, select: Select, folds: Folds, repeatedly: bool, job: Job) -> Prepared:
        return self._rereading(lambda: self._survey(select, folds, repeatedly, job))

    def _survey(self, select: Select, folds: Folds, repeatedly: bool, job: Job) -> Prepared:
        request, small, spans = self._request, self._scan.small, self.selected(None, select)
        planner = Planner(request, self._types, self._observed, spans)
        head, summaries = spans.head(), None
        draft, tally = planner.count(spans if small else head, planner.first_draft())
        if not small:
            draft, tally, summaries = self._one_pass(planner, draft, select, folds, job)
        if request.where is not None and tally is not None and not tally.rows and not select:
            raise InputError(
                f"None of the {counted(tally.passed_over, 'row')} meets {option('where', request.where.text)}."
            )
        plan, tally = planner.final(draft, tally)
        if not self._planned and (label := planner.row_label(plan, tally, head, spans)) is not None:
            self._row_labels.append(label)
            self._request = replace(request, others=tuple(name for name in request.others if name != label))
            return self._survey(select, folds, repeatedly, job)
        keys, used, spans = None, tally, self.selected(plan, select)
        if plan.keys and request.trained is None:
            assert isinstance(spans, LocalStream)
            usable = list(map(Encoder(plan, self.weights).usable, spans))
            keys = Keys.of(usable, plan, spans.threads)
            in_use = keys.rows_in_use(usable)
            spans = LocalStream(items=in_use, threads=spans.threads)
            if keys.in_use is not None or request.baseline:
                plan, used = planner.for_rows_in_use(draft, plan, keys, in_use)
        if not self._planned:
            planning.check_baselines(request, plan)
        self._planned = True
        if request.trained is None and not select:
            self._check_idle_options(plan)
        count = used.used
        matrix_free = request.trained is None and self._is_matrix_free(job, plan, count if small else None)
        encoder = self._encoder(plan, one_pass=not (repeatedly or matrix_free))
        rows, whole = spans.map(encoder.for_fitting), None
        held = math.inf if keys else HELD_CELLS if repeatedly or matrix_free else LARGE_CELLS * small
        if isinstance(rows, LocalStream) and count * len(plan.terms) <= held:
            whole = joined(list(rows))
            if repeatedly and plan.width <= FEW_DUMMIES and count * plan.width < LARGE_CELLS:
                whole = replace(whole, x=dense(whole.x))
            rows = in_memory(whole, rows.threads)
        if small:
            of = partial(FoldSummaries.of, folds=folds, matrix_free=matrix_free, sample=True)
            summaries = rows.map(of).fold(FoldSummaries.merge)

        reasons = draft.left_out | dict.fromkeys(self._row_labels, roles.ROW_LABEL)
        notes = [*self._scan.table.notes, *tally.notes, *(roles.left_out(*item) for item in reasons.items())]
        notes += [*planning.account(plan, tally, request), *draft.notes]
        notes += [*(keys.notes if keys else ()), *self._cluster_notes(tally)]
        notes[:0] = _request_notes(request, plan, tally)
        numeric = set(map(self._scan.table.resolve, request.reading.numeric))
        notes += head.map(partial(roles.doubts, plan=plan, numeric=numeric)).fold(lambda first, _: first) or []
        counts = observed_in(used, self._observed), planning.rows_by_level(plan, used), used.extents, tally.passed_over
        return Prepared(plan, rows, summaries, tally.rows, notes, whole, *counts, keys)

    def _cluster_notes(self, tally: Tally) -> Iterator[Note]:
        for name, words in tally.clusters.items():
            if words and name not in self._request.keys:
                yield from tables.merge_spellings(name, words, "keep")[1]

    def _is_matrix_free(self, job: Job, plan: Plan, rows: int | None) -> bool:
        """Some routes need the rows to be held in memory. Of a large table, only a frame is quick to count."""
        if choose_route(Shape(rows, plan.width, bool(plan.levels)), job) == "matrix-free":
            return True
        if rows is None and (self.paths or not self.local):
            return False
        held = Shape(rows or HELD_CELLS, plan.width, bool(plan.levels), in_memory=True, coded=bool(plan.levels))
        return choose_route(held, job) == "matrix-free" and (rows or self.count()) * plan.width <= HELD_CELLS

    def _one_pass(
        self, planner: Planner, draft: Draft, select: Select, folds: Folds, job: Job
    ) -> tuple[Draft, Tally | None, FoldSummaries | None]:
        """Summarize a large table under the draft while tallying it, and again only if the tally changes the plan."""
        certain = False  # the draft comes from all the rows
        while True:
            if draft.plan is None:
                (draft, counted), certain = planner.count(self.selected(None, select), draft), True
                if draft.plan is None:
                    return draft, counted, None
            plan = draft.plan
            encoder = self._encoder(plan, one_pass=True)
            matrix_free = self._is_matrix_free(job, plan, None)
            of = partial(FoldSummaries.of, folds=folds, matrix_free=matrix_free, sample=self.local)
            tally, summaries = planner.survey(self.selected(plan, select), draft, encoder, of)
            draft = planner.revised(draft, tally)
            if certain or draft.plan == plan:  # means that were summed in other spans may differ in their last digit
                return replace(draft, plan=plan), tally, summaries
            certain = draft.plan is not None

    def _check_idle_options(self, plan: Plan) -> None:
        """The options that turn out to have no column to act on."""
        options, request = self._options, self._request
        if plan.features and not plan.numbers and request.degree > 1:
            refuse(options, ("degree",), "does not apply, since every feature is a category")
        if not any(column.kind == "date" or column.date_format for column in plan.types.values()):
            refuse(options, ("date_format",), "fits none of the columns in use")
        if not any(column.first_year for column in self._types.values()):
            refuse(options, ("first_year",), "does not apply, since no column in use has years of two digits")
        if not any(column.has_labels for column in self._types.values()):
            refuse(options, ("label_case",), "does not apply, since no feature is a category")
        for name in "categorical", "numeric":
            if unused := sorted({*map(self._scan.table.resolve, getattr(request.reading, name))} - self._types.keys()):
                refuse(options, (name,), f"names {listed(map(quoted, unused))}, which the model does not use")


def _request_notes(request: Request, plan: Plan, tally: Tally) -> list[Note]:
    notes = [] if request.where is None else [request.where.note(tally.passed_over)]
    unused = [name for name in request.weighing if name not in (*plan.features, *columns_in(plan.target))]
    if request.weights_of is not None and request.others and unused:
        message = f"The weights are made of {listed(map(quoted, unused))}, which is a feature only if it is named."
        notes.append(Note("column-left-out", message))
    return notes
