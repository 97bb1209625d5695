"""What is done to each slab of a table in a pass: choose its rows, count them, and encode them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import quoted
from gradfit.passes.block import Block
from gradfit.sources.source import Folds, FoldSummaries, Select, selected
from gradfit.terms.encode import Fault, computed, design_matrix, faulty
from gradfit.terms.expressions import columns_in
from gradfit.terms.plan import Plan
from gradfit.terms.request import Request
from gradfit.terms.slab import Slab
from gradfit.terms.tally import Tally, eligible_rows, tally


def select_slab(slab: Slab, select: Select) -> Slab:
    return slab.where(selected(slab.numbers, select)) if select else slab


@dataclass(frozen=True)
class Encoder:
    plan: Plan
    weights: str | None
    cluster: str | None
    sparse: bool
    compiled: bool

    def for_fitting(self, slab: Slab) -> Block | None:
        """A row with a level or a gap that the plan does not know is passed over: the tally calls for a new plan."""
        return self._block(slab, strict=True)

    def for_scoring(self, slab: Slab) -> tuple[int, Block | None]:
        return len(slab), self._block(slab, strict=False)

    def _block(self, slab: Slab, strict: bool) -> Block | None:
        plan = self.plan
        usable = eligible_rows(slab, columns_in(plan.target), self.weights)
        slab = slab.where(usable if plan.missing == "fill" else usable & ~slab.incomplete(plan.features))
        if not len(slab):
            return None
        x, faults = design_matrix(plan, slab, self.sparse)
        y = np.ascontiguousarray(computed(plan.target, slab.columns, faults))
        if strict:
            unplanned = faulty([fault for fault in faults if fault.kind != "undefined"], len(slab))
            for fault in faults:
                if (rows := fault.rows & ~unplanned).any():
                    raise Fault(fault.kind, rows, fault.of).error(slab)
        weights = None if self.weights is None else np.ascontiguousarray(slab.columns[self.weights])
        block = Block(x, y, slab.positions, weights, self._clusters(slab), self.compiled)
        return block.where(~faulty(faults, len(slab))) if faults else block

    def _clusters(self, slab: Slab) -> Any:
        from gradfit.tables import ignores_case

        if self.cluster is None:
            return None
        if self.cluster in slab.gaps:
            raise InputError(
                f"The cluster, column {quoted(self.cluster)}, is missing in {slab.place(slab.gaps[self.cluster])}."
            )
        column = slab.columns[self.cluster]
        if isinstance(column, np.ndarray):
            return column
        labels = column.unique().to_list()
        keys = [label.casefold() if ignores_case(label, self.plan.label_case) else label for label in labels]
        return column.replace_strict(labels, keys).hash().to_numpy()


Findings = tuple[Tally, FoldSummaries | None]


@dataclass(frozen=True)
class Survey:
    """The one pass: tally each slab, to check the plan, while summarizing it under that plan."""

    request: Request
    features: tuple[str, ...]
    encoder: Encoder | None
    folds: Folds
    matrix_free: bool
    sample: bool

    def __call__(self, slab: Slab) -> Findings:
        counts = tally(slab, self.request, self.features)
        block = self.encoder and self.encoder.for_fitting(slab)
        return counts, FoldSummaries.of(block, self.folds, self.matrix_free, self.sample) if block else None

    @staticmethod
    def merge(first: Findings, second: Findings) -> Findings:
        both = first[1], second[1]
        summaries = both[0].merge(both[1]) if both[0] and both[1] else both[0] or both[1]
        return first[0].merge(second[0]), summaries
