"""Where a fit's rows come from: what arrays, tables and Dask collections all provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import Struct

from gradfit.arrays import Matrix
from gradfit.messages import Note
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments, measure
from gradfit.passes.sample import Sample
from gradfit.passes.stream import LocalStream, Stream, merge_pairwise
from gradfit.passes.summary import Summary, summarize
from gradfit.passes.timeline import Timeline
from gradfit.records import replace
from gradfit.routes import PLAIN, SUMMARY_WIDTH, Job
from gradfit.sources.keys import Keys
from gradfit.sources.splits import ONE_FOLD, Clusters, Folds, Select, select_rows
from gradfit.terms.columns import Columns
from gradfit.terms.encode import entries_per_row
from gradfit.terms.expressions import evaluate
from gradfit.terms.extend import Observed
from gradfit.terms.extents import Extent
from gradfit.terms.inverse import even_base, with_sign
from gradfit.terms.matrix import dense
from gradfit.terms.plan import Plan
from gradfit.terms.tally import usable

_SPAN_CELLS = 2**21  # as in a batch of a table, which so is not cut in two


def merge_summaries(parts: list[Summary | Moments | None]) -> Summary | Moments | None:
    return merge_pairwise(parts, lambda first, second: first.merge(second))  # type: ignore[arg-type]


class FoldSummaries(Struct, frozen=True):
    """What the one pass gathers: a summary of each fold, and a sample for the plots."""

    parts: list[Summary | Moments | None]
    sample: Sample | None

    @classmethod
    def of(cls, block: Block, folds: Folds, matrix_free: bool, sample: bool, extremes: bool = True) -> "FoldSummaries":
        numbers = folds.of(block) if folds.count > 1 else None
        pieces = (block if numbers is None else block.where(numbers == fold) for fold in range(folds.count))
        gather: Callable[[Block], Summary | Moments] = measure if matrix_free else partial(summarize, extremes=extremes)
        return cls([None if piece is None else gather(piece) for piece in pieces], Sample.of(block) if sample else None)

    def merge(self, other: "FoldSummaries") -> "FoldSummaries":
        parts = [merge_summaries([*pair]) for pair in zip(self.parts, other.parts, strict=True)]
        return FoldSummaries(parts, self.sample and other.sample and self.sample.merge(other.sample))


def span_rows(plan: Plan, matrix: Matrix | None = None) -> int:
    """How many rows to encode at a time."""
    # A span with fewer rows than terms would be smaller than its own summary.
    fewest = 2 * plan.width if plan.width <= SUMMARY_WIDTH // 2 and not plan.levels else 0
    return max(64, _SPAN_CELLS // (1 + entries_per_row(plan, matrix)), fewest)


class Prepared(Struct, frozen=True):
    """The rows to fit, after one pass over them."""

    plan: Plan
    rows: Stream[Block]
    summaries: FoldSummaries | None  # None if no row is usable
    rows_read: int
    notes: list[Note]
    whole: Block | None = None
    observed: Observed = {}
    level_counts: dict[str, tuple[int, ...]] = {}  # in the order of the plan's levels
    extents: dict[str, Extent] = {}  # of some of the numeric features
    passed_over: int = 0  # rows that `where` left out, besides those read
    keys: Keys | None = None  # with `absorb` or `by`; then `whole` holds the rows in use

    def keyed(self) -> tuple[Block, Keys]:
        """The rows in use as one dense block, and their keys."""
        block = self.whole
        assert block is not None and self.keys is not None
        return replace(block, x=dense(block.x)), self.keys


def in_memory(whole: Block, threads: int) -> LocalStream[Block]:
    return LocalStream(items=whole.split(), threads=threads)


class Source(ABC):
    paths: tuple[Path, ...] = ()
    local = True  # the rows are in, or pass through, this process
    matrix: Matrix | None = None  # the features, if they were given as one
    weights: str | None
    compiled: bool | None = None
    timeline: Timeline | None = None  # with the option `time`

    @abstractmethod
    def count(self) -> int:
        """The number of rows. From then on, their positions are exact."""

    def prepare(
        self,
        select: Select = (),
        folds: Folds = ONE_FOLD,
        repeatedly: bool = False,
        job: Job = PLAIN,
    ) -> Prepared:
        """Learn the plan from the selected rows alone, and summarize them.

        `repeatedly`: many passes will follow. The `job` helps to choose between a summary and moments alone.
        """
        prepared = self._prepare(select, folds, repeatedly, job)
        plan = prepared.plan
        if prepared.summaries is None or (base := even_base(plan.target)) is None:
            return prepared
        values = self.usable(plan, select).map(partial(evaluate, base))
        ends = values.map(lambda own: np.array([own.min(initial=np.inf), -own.max(initial=-np.inf)]))
        low, minus_high = ends.reduce(np.minimum)
        return replace(prepared, plan=replace(plan, target=with_sign(plan.target, base, low, -minus_high)))

    @abstractmethod
    def _prepare(self, select: Select, folds: Folds, repeatedly: bool, job: Job) -> Prepared: ...

    @abstractmethod
    def spans(self, most: int) -> Stream[Columns]:
        """All the rows, at most `most` at a time."""

    def check_finite(self) -> None:  # noqa: B027
        """Name the cell that spoiled a sum. Only arrays have cells that were not checked as they were read."""

    def selected(self, plan: Plan | None, select: Select) -> Stream[Columns]:
        spans = self.spans(_SPAN_CELLS if plan is None else span_rows(plan, self.matrix))
        return spans.map(partial(select_rows, select=select)) if select else spans

    def usable(self, plan: Plan, select: Select) -> Stream[Columns]:
        """Those of them that the plan can fit."""
        return self.selected(plan, select).map(partial(usable, plan=plan, weights=self.weights))

    def clusters(self) -> Clusters:
        self.count()
        return self.selected(None, ()).map(Clusters.of).reduce(Clusters.merge)
