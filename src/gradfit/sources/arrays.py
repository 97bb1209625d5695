"""Rows that hold only numbers, and so need no tally to be planned: arrays, and data frames without gaps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gradfit.arrays import is_sparse
from gradfit.errors import InputError
from gradfit.messages import Note, counted, option, unused_name
from gradfit.options import Options, names_in
from gradfit.options.conflicts import refuse
from gradfit.passes.block import joined
from gradfit.passes.sample import Sample, kept_whole
from gradfit.passes.stream import LocalStream, Stream
from gradfit.records import replace
from gradfit.routes import HELD_CELLS, LARGE_CELLS, Job, Shape, choose_route
from gradfit.sources import numbers
from gradfit.sources.clusters import by_role, keys_of
from gradfit.sources.dask import array_chunks, dask_matrix
from gradfit.sources.encoder import Encoder
from gradfit.sources.keys import Keys
from gradfit.sources.pairing import name_of
from gradfit.sources.source import FoldSummaries, Prepared, Source, in_memory
from gradfit.sources.splits import Folds, Select
from gradfit.sources.targets import outcomes
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import columns_in
from gradfit.terms.extents import Extent, extents_of
from gradfit.terms.plan import OFFSET, Plan
from gradfit.terms.planning import check_width, weightless_rows
from gradfit.terms.tally import added

_TABULAR = ("target", "features", "exclude", "formula", "missing", "baseline", "time", *names_in("panel", "reading"))


@dataclass
class ArraySource(Source):
    plan: Plan
    data: Columns | Stream[Columns]  # in memory, or in the chunks of Dask arrays
    rows: int
    weights: str | None
    threads: int
    notes: Sequence[Note] = ()
    keys: Keys | None = None  # once `data` is narrowed to the rows in use
    compiled: bool | None = None

    def __post_init__(self) -> None:
        self.local = isinstance(self.data, Columns)
        self.matrix = self.data.matrix if isinstance(self.data, Columns) else None

    def count(self) -> int:
        return self.rows

    def spans(self, most: int) -> Stream[Columns]:
        if isinstance(self.data, Columns):
            return LocalStream(items=list(self.data.spans(most)), threads=self.threads)
        return self.data

    def check_finite(self) -> None:
        self.selected(self.plan, ()).map(partial(check_cells, plan=self.plan)).fold(lambda first, _: first)

    def _prepare(self, select: Select, folds: Folds, repeatedly: bool, job: Job) -> Prepared:
        if self.plan.keys and self.keys is None and isinstance(self.data, Columns):
            usable = Encoder(self.plan, self.weights).usable(self.data)
            if len(usable):
                keys = Keys.of([usable], self.plan, self.threads)
                in_use = usable if keys.in_use is None else _without_keys(usable, self.plan).where(keys.in_use)
                notes = [weightless_rows(self.rows - len(usable))] * (len(usable) < self.rows)
                source = replace(self, data=in_use, rows=len(in_use), notes=(), keys=keys)
                prepared = source._prepare(select, folds, True, job)
                return replace(prepared, rows_read=self.rows, notes=[*notes, *self.notes, *keys.notes], keys=keys)
        plan, data, matrix, whole = self.plan, self.data, self.matrix, None
        sparse = is_sparse(matrix)
        large = (matrix.nnz if matrix is not None and sparse else self.rows * plan.width) >= LARGE_CELLS
        encode = Encoder(plan, self.weights, compiled=self.compiled).for_fitting
        as_given = matrix is not None and plan.plain and not select and matrix.dtype in (np.float64, np.float32)
        if isinstance(data, Columns) and (
            self.keys or (as_given and (self.weights is None or data[self.weights].all()))
        ):
            whole = encode(data)
        else:
            rows = self.selected(plan, select).map(encode)
            # A copy is made only if it is small, or will save itself many times over.
            wide = choose_route(Shape(self.rows, plan.width, sparse, in_memory=True), job) == "matrix-free"
            copied = repeatedly or not large or (wide and self.rows * plan.width <= HELD_CELLS)
            if isinstance(rows, LocalStream) and copied and (blocks := list(rows)):
                whole = joined(blocks)
        rows = rows if whole is None else in_memory(whole, self.threads)
        shape = Shape(self.rows if whole is None else len(whole), plan.width, sparse, whole is not None)
        matrix_free = choose_route(shape, job) == "matrix-free"
        of = partial(FoldSummaries.of, folds=folds, matrix_free=matrix_free, sample=self.local and whole is None)
        shown = whole is not None and kept_whole(whole)  # the sample then gives the extremes, if they are wanted
        summaries = rows.map(partial(of, extremes=not shown)).fold(FoldSummaries.merge)
        parts = [] if summaries is None else [part for part in summaries.parts if part is not None]
        if not all(math.isfinite(part.moments.squares.max()) for part in parts):
            self.check_finite()
        if summaries is not None and whole is not None:
            summaries = FoldSummaries(summaries.parts, Sample.of(whole))
        weightless = 0 if select else self.rows - sum(part.rows for part in parts)
        notes = [weightless_rows(weightless), *self.notes] if weightless else [*self.notes]
        return Prepared(plan, rows, summaries, self.rows, notes, whole, extents=self._hidden_extents(select))

    def _hidden_extents(self, select: Select) -> dict[str, Extent]:
        """Of the features that are no term by themselves. The summary and the sample show the others."""
        if self.plan.plain or not (hidden := [name for name in self.plan.features if name not in self.plan.bare]):
            return {}
        return (
            self.usable(self.plan, select).map(partial(extents_of, names=hidden, weights=self.weights)).fold(added)
            or {}
        )


def _without_keys(columns: Columns, plan: Plan) -> Columns:
    """Once they have codes, keys that are no features need not be copied with the rows."""
    idle = set(plan.keys) - {*plan.features, *columns_in(plan.offset), plan.weights}
    return replace(columns, named={name: columns.named[name] for name in columns.named if name not in idle}, labels={})


def array_source(data: Any, y: Any, options: Options, threads: int, client: Any, trained: Plan | None) -> Source:
    if y is None:
        raise InputError("Arrays need a target: fit(X, y). A path or a data frame can name one with target=.")
    refuse(options, _TABULAR, "applies to tables, and X is an array. Pass a path or a data frame")
    weights, clusters = options.model.weights, [*by_role(options.evaluation.cluster).values()]
    offset = options.model.offset
    if any(isinstance(values, str) for values in (weights, offset, *clusters)):
        raise InputError(
            f"With arrays, {option('weights')}, {option('offset')} and {option('cluster')} are arrays too, not names."
        )
    columns: Columns | Stream[Columns]
    if hasattr(data, "dask"):
        x = dask_matrix(data)
        plan, y = _plan(data, y, x, options, trained)
        columns = array_chunks([x, y, weights, offset, *clusters], partial(_columns, plan), client)
    else:
        refuse(options, ("dask",), "applies to files and Dask collections, and X is in memory")
        x = numbers.feature_matrix(data)
        if not x.shape[0]:
            raise InputError("X and y have no rows.")
        if options.model.degree > 1 and is_sparse(x):
            raise InputError(f"{option('degree')} cannot be combined with a sparse matrix. Add the powers to it.")
        plan, y = _plan(data, y, x, options, trained)
        clusters = [numbers.cluster_codes(way, x.shape[0]) for way in clusters]
        columns = _columns(plan, x, y, weights, offset, *clusters, start=0)
    weighing = None if weights is None else _weights_name(plan)
    return ArraySource(plan, columns, x.shape[0], weighing, threads, compiled=options.machines.compiled)


def _plan(data: Any, y: Any, x: Any, options: Options, trained: Plan | None) -> tuple[Plan, Any]:
    """With y as numbers."""
    targets, classes = outcomes(y, options, trained)
    if trained is not None:
        check_features(trained, x)
        if len(columns_in(trained.target)) > 1:
            raise InputError("This model's target is made of several columns, so it needs a table that has them.")
        return trained, targets
    if (width := x.shape[1]) == 0:
        raise InputError("X has no columns.")
    check_width(width * options.model.degree)
    names, target = (_name(data, "x"),) if width == 1 else _numbered(width), _name(y, "y")
    target = unused_name("target", names) if target in names else target
    plan = Plan.of_numbers(names, target, options.model.degree, options.model.intercept)
    offset = None if options.model.offset is None else OFFSET
    return replace(plan, offset=offset, classes=classes) if offset or classes else plan, targets


@lru_cache(maxsize=8)
def _numbered(width: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, width + 1))


def _name(series: Any, default: str) -> str:
    return default if hasattr(series, "dask") else name_of(series) or default


def _weights_name(plan: Plan) -> str:
    return unused_name("weights", (*plan.features, *columns_in(plan.target)))


def check_features(plan: Plan, x: Any) -> None:
    """An array's columns stand for the plan's features, in their order."""
    if plan.keys or len(plan.numbers) < len(plan.features) or plan.levels:
        raise InputError("This model has categories, so it needs named columns: a data frame, a dict or a file.")
    if plan.offset_columns:
        raise InputError(f"This model's offset is made of columns, so with an array it needs {option('offset')}.")
    if x.shape[1] != len(plan.features):
        raise InputError(
            f"The model has {counted(len(plan.features), 'feature')}, and X has {counted(x.shape[1], 'column')}."
        )


def _columns(plan: Plan, x: Any, y: Any, weights: Any, offset: Any, *clusters: Any, start: int) -> Columns:
    named = {columns_in(plan.target)[0]: numbers.vector(y, "y", x.shape[0])}
    if weights is not None:
        named[_weights_name(plan)] = weights = numbers.vector(weights, "weights", x.shape[0])
        numbers.check_weights(weights, start)
    if offset is not None:
        named[OFFSET] = numbers.vector(offset, "offset", x.shape[0])
    rows = range(start, start + x.shape[0])
    columns = Columns(named, rows, matrix=x, features=plan.features, clusters=keys_of(clusters))
    if not plan.plain or not isinstance(plan.target, str):  # a function would hide the cell that is at fault
        check_cells(columns, plan)
    return columns


def check_cells(columns: Columns, plan: Plan) -> None:
    if columns.matrix is not None:
        numbers.check_finite(columns.matrix, "X", int(columns.rows[0]))
        numbers.check_finite(columns[columns_in(plan.target)[0]], "y", int(columns.rows[0]))
