"""Where a fit's rows come from: what arrays, tables and Dask collections all provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from gradfit.arrays import Indexes, Mask
from gradfit.messages import Note
from gradfit.passes.block import Block
from gradfit.passes.moments import Moments, measure
from gradfit.passes.sample import Sample, fold_of
from gradfit.passes.stream import LocalStream, Stream, merge_pairwise
from gradfit.passes.summary import Summary, summarize
from gradfit.terms.extend import Observed
from gradfit.terms.plan import Plan

Select = tuple[Callable[[Indexes], Mask], ...]  # tests of a row's position, all of which it must pass

SUMMARY_WIDTH = 4096
SPARSE_SUMMARY_WIDTH = 2000
_WIDE = 1000  # with more terms than this and than rows, the summary would be larger than the table


def selected(positions: Indexes, select: Select) -> Mask:
    mask = select[0](positions)
    return mask & selected(positions, select[1:]) if select[1:] else mask


def select_rows(block: Block, select: Select) -> Block | None:
    return block.where(selected(block.numbers, select)) if select else block


@dataclass(frozen=True)
class Folds:
    count: int = 1
    seed: int = 0

    def test(self, positions: Indexes, fold: int, inside: bool) -> Mask:
        return np.asarray((fold_of(positions, self.count, self.seed) == fold) == inside)

    def select(self, fold: int, inside: bool) -> Select:
        return (partial(self.test, fold=fold, inside=inside),)


ONE_FOLD = Folds()


def merge_summaries(parts: list[Summary | Moments | None]) -> Summary | Moments | None:
    return merge_pairwise(parts, lambda first, second: first.merge(second))  # type: ignore[arg-type]


@dataclass(frozen=True)
class FoldSummaries:
    """What the one pass gathers: a summary of each fold, and a sample for the plots."""

    parts: list[Summary | Moments | None]
    sample: Sample | None

    @classmethod
    def of(cls, block: Block, folds: Folds, matrix_free: bool, sample: bool) -> "FoldSummaries":
        numbers = fold_of(block.numbers, folds.count, folds.seed) if folds.count > 1 else None
        pieces = (block if numbers is None else block.where(numbers == fold) for fold in range(folds.count))
        gather: Callable[[Block], Summary | Moments] = measure if matrix_free else summarize
        return cls([None if piece is None else gather(piece) for piece in pieces], Sample.of(block) if sample else None)

    def merge(self, other: "FoldSummaries") -> "FoldSummaries":
        parts = [merge_summaries([*pair]) for pair in zip(self.parts, other.parts, strict=True)]
        return FoldSummaries(parts, self.sample and other.sample and self.sample.merge(other.sample))


def is_matrix_free(width: int, rows: int | None, sparse: bool) -> bool:
    return width > (SPARSE_SUMMARY_WIDTH if sparse else SUMMARY_WIDTH) or (
        rows is not None and width > max(rows, _WIDE)
    )


@dataclass(frozen=True)
class Prepared:
    """The rows to fit, after one pass over them."""

    plan: Plan
    rows: Stream[Block]
    summaries: FoldSummaries | None  # None if no row is usable
    rows_read: int
    notes: list[Note]
    whole: Block | None = None
    observed: Observed = field(default_factory=dict)
    rare_levels: dict[str, set[str]] = field(default_factory=dict)


def in_memory(whole: Block, threads: int) -> LocalStream[Block]:
    return LocalStream(items=whole.split(), threads=threads)


class Source(ABC):
    paths: tuple[Path, ...] = ()
    local = True  # the rows are in, or pass through, this process

    @abstractmethod
    def count(self) -> int:
        """The number of rows. From then on, their positions are exact."""

    @abstractmethod
    def prepare(self, select: Select = (), folds: Folds = Folds(), repeatedly: bool = False) -> Prepared:
        """Learn the plan from the selected rows alone, and summarize them. `repeatedly`: many passes will follow."""

    @abstractmethod
    def encoded(self, plan: Plan, select: Select = ()) -> Stream[tuple[int, Block | None]]:
        """The selected rows under a given plan: how many there are, and those of them that it can encode."""

    def folds_with_own_levels(self, prepared: Prepared, select: Select, folds: Folds) -> set[int]:
        """The folds that hold every row of some level, which a fit on the other folds never sees."""
        return set()
