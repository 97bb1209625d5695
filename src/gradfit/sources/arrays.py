"""Rows from arrays: in memory, or in the chunks of a Dask array."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.arrays import Matrix
from gradfit.errors import InputError
from gradfit.messages import counted, option
from gradfit.options import Options, names_in
from gradfit.options.conflicts import refuse
from gradfit.passes.block import COMPILED_CELLS, Block, joined
from gradfit.passes.dask import DaskStream
from gradfit.passes.sample import Sample
from gradfit.passes.stream import LocalStream, Stream
from gradfit.sources import numbers
from gradfit.sources.source import (
    ONE_FOLD,
    Folds,
    FoldSummaries,
    Prepared,
    Select,
    Source,
    in_memory,
    is_matrix_free,
    select_rows,
)
from gradfit.terms.encode import design_matrix
from gradfit.terms.plan import Plan
from gradfit.terms.planning import check_width, weightless_rows
from gradfit.terms.slab import Slab, row_number

_EXPANDED_CELLS = 4_000_000


def slab_of(plan: Plan, x: Matrix, first_row: int = 0) -> Slab:
    """An array's columns, under the names of the plan's features."""
    if plan.levels:
        raise InputError("This model has categories, so it needs named columns: a data frame, a dict or a file.")
    if x.shape[1] != len(plan.features):
        raise InputError(
            f"The model has {counted(len(plan.features), 'feature')}, and X has {counted(x.shape[1], 'column')}."
        )
    columns = dict(zip(plan.features, (x if isinstance(x, np.ndarray) else x.toarray()).astype(float).T, strict=True))
    return Slab(columns, range(first_row, first_row + x.shape[0]), 0, row_number)


def _check(block: Block) -> None:
    first = int(block.positions[0])
    numbers.check_finite(block.x, "X", first)
    numbers.check_finite(block.y, "y", first)


@dataclass(frozen=True)
class _Encoder:
    """A run of the arrays' rows → the selected ones of weight above zero, as the plan's terms."""

    plan: Plan | None  # None if the terms are the columns themselves
    select: Select

    def __call__(self, block: Block) -> Block | None:
        if self.plan is not None:
            slab = slab_of(self.plan, block.x, int(block.positions[0]))
            x, faults = design_matrix(self.plan, slab, sparse=False)
            if faults:
                _check(block)
                raise faults[0].error(slab)
            block = replace(block, x=x)
        elif block.x.dtype not in (np.float64, np.float32):
            block = replace(block, x=block.x.astype(float))
        chosen = select_rows(block, self.select)
        return chosen if chosen is None or chosen.weights is None else chosen.where(chosen.weights > 0)

    def counted(self, block: Block) -> tuple[int, Block | None]:
        _check(block)
        chosen = select_rows(Block(block.y[:, None], block.y, block.positions), self.select)
        return len(chosen or ()), self(block)


@dataclass(frozen=True)
class _Chunks:
    """One chunk of each Dask array → blocks, on a worker."""

    starts: list[int]
    compiled: bool

    def __call__(self, chunks: list[Any], number: int) -> Iterator[Block]:
        x, y, weights, clusters = chunks
        if rows := x.shape[0]:
            first = self.starts[number]
            if weights is not None:
                numbers.check_weights(weights := numbers.vector(weights, "weights", rows), first)
            y, x = numbers.vector(y, "y", rows), numbers.feature_matrix(x)
            yield from Block(x, y, range(first, first + rows), weights, clusters, self.compiled).split()


class ArraySource(Source):
    _raw: Stream[Block]
    _whole: Block | None = None

    def __init__(self, data: Any, y: Any, options: Options, threads: int, client: Any, plan: Plan | None) -> None:
        if y is None:
            raise InputError("Arrays need a target: fit(X, y). A path or a data frame can name one with target=.")
        tabular = ("target", "features", "exclude", "formula", "missing", *names_in("reading"))
        refuse(options, tabular, "applies to tables, and X is an array. Pass a path or a data frame")
        weights, clusters = options.model.weights, options.evaluation.cluster
        if isinstance(weights, str) or isinstance(clusters, str):
            raise InputError(f"With arrays, {option('weights')} and {option('cluster')} are arrays too, not names.")
        self._threads = threads
        self.local = not hasattr(data, "dask")
        if self.local:
            refuse(options, ("dask",), "applies to files and Dask collections, and X is in memory")
            width = self._from_memory(data, y, weights, clusters)
        else:
            width = self._from_dask(data, y, weights, clusters, client)
        self._plan = plan or self._new_plan(data, y, width, options)
        self._expanding = self._plan if width != self._plan.width or (plan and not plan.plain) else None
        if self._whole is not None and self._expanding is not None:
            if self._whole.sparse and plan is None:
                raise InputError(f"{option('degree')} cannot be combined with a sparse matrix. Add the powers to it.")
            spans = list(self._whole.spans(max(16, _EXPANDED_CELLS // (self._plan.width + 1))))
            self._raw = LocalStream(items=spans, threads=threads)

    def _from_memory(self, data: Any, y: Any, weights: Any, clusters: Any) -> int:
        x = numbers.feature_matrix(data)
        self._rows, self._sparse = x.shape[0], not isinstance(x, np.ndarray)
        targets = numbers.vector(y, "y", self._rows)
        if not self._rows:
            raise InputError("X and y have no rows.")
        if weights is not None:
            numbers.check_weights(weights := numbers.vector(weights, "weights", self._rows))
        clusters = None if clusters is None else numbers.cluster_codes(clusters, self._rows)
        self._whole = Block(x, targets, range(self._rows), weights, clusters, x.size >= COMPILED_CELLS)
        self._raw = in_memory(self._whole, self._threads)
        return self._whole.width

    def _from_dask(self, x: Any, y: Any, weights: Any, clusters: Any, client: Any) -> int:
        import dask.array as da

        def sized(values: Any) -> Any:
            array = values.to_dask_array(lengths=True) if hasattr(values, "to_dask_array") else da.asarray(values)
            return array[:].compute_chunk_sizes() if np.isnan(array.size) else array

        x = sized(x)
        if x.ndim > 2 or not x.shape[0]:
            raise InputError(f"X must have rows and columns, but its shape is {x.shape}.")
        x = (x[:, None] if x.ndim == 1 else x).rechunk({1: -1})
        self._rows, self._sparse, columns = x.shape[0], False, [x.to_delayed().ravel()]
        for role, values in (("y", y), ("weights", weights), ("cluster", clusters)):
            if values is None:
                columns.append([None] * len(columns[0]))
            else:
                array = sized(values)
                numbers.check_length(array.shape[0], role, self._rows)
                columns.append(array.rechunk((x.chunks[0], *array.shape[1:])).to_delayed().ravel())
        unpack = _Chunks([0, *np.cumsum(x.chunks[0]).tolist()], x.size >= COMPILED_CELLS)
        self._raw = DaskStream(
            partitions=[list(row) for row in zip(*columns, strict=True)], unpack=unpack, client=client
        )
        return int(x.shape[1])

    @staticmethod
    def _new_plan(data: Any, y: Any, width: int, options: Options) -> Plan:
        def name(series: Any, default: str) -> str:
            own = getattr(series, "name", None)
            return own if isinstance(own, str) and own and not hasattr(series, "dask") else default

        if width == 0:
            raise InputError("X has no columns.")
        check_width(width * options.model.degree)
        names = [name(data, "x")] if width == 1 else [f"x{number}" for number in range(1, width + 1)]
        target = name(y, "y")
        return Plan.of_numbers(
            names, "target" if target in names else target, options.model.degree, options.model.intercept
        )

    def count(self) -> int:
        return int(self._rows)

    def prepare(self, select: Select = (), folds: Folds = ONE_FOLD, repeatedly: bool = False) -> Prepared:
        plan, encoder, whole = self._plan, _Encoder(self._expanding, select), self._whole
        rows = self._raw.map(encoder)
        if whole is not None:
            as_given = not select and self._expanding is None and whole.x.dtype in (np.float64, np.float32)
            if not (as_given and (whole.weights is None or whole.weights.all())):
                # A copy is made only if it is small, or will save itself many times over.
                copy = repeatedly or self._rows * plan.width < COMPILED_CELLS
                blocks = list(rows) if copy and isinstance(rows, LocalStream) else []
                whole = joined(blocks) if blocks else None
            rows = rows if whole is None else in_memory(whole, self._threads)
        matrix_free = is_matrix_free(plan.width, self._rows, self._sparse)
        of = partial(FoldSummaries.of, folds=folds, matrix_free=matrix_free, sample=self.local and whole is None)
        summaries = rows.map(of).fold(FoldSummaries.merge)
        parts = [] if summaries is None else [part for part in summaries.parts if part is not None]
        if not all(np.isfinite(part.moments.squares).all() for part in parts):
            self._raw.map(_check).fold(lambda first, _: first)
        if summaries is not None and whole is not None:
            summaries = replace(summaries, sample=Sample.of(whole))
        weightless = 0 if select else self._rows - sum(part.rows for part in parts)
        return Prepared(plan, rows, summaries, self._rows, [weightless_rows(weightless)] if weightless else [], whole)

    def encoded(self, plan: Plan, select: Select = ()) -> Stream[tuple[int, Block | None]]:
        return self._raw.map(_Encoder(self._expanding, select).counted)
