"""Columns → a block of the design matrix, for arrays and tables alike."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from gradfit.arrays import Mask
from gradfit.errors import InputError
from gradfit.messages import quoted
from gradfit.passes.block import Block
from gradfit.terms.columns import Columns
from gradfit.terms.encode import Fault, computed, design_matrix, faulty, offset_of
from gradfit.terms.plan import Plan
from gradfit.terms.tally import usable


class Encoded(NamedTuple):
    rows: int
    block: Block | None  # the rows that can be scored
    averaged: Mask | None = None  # those of them that have an unseen level


class Encoder(Struct, frozen=True):
    plan: Plan
    weights: str | None
    clusters: tuple[str, ...] = ()
    compiled: bool | None = None

    def usable(self, columns: Columns) -> Columns:
        return usable(columns, self.plan, self.weights)

    def for_fitting(self, columns: Columns) -> Block | None:
        """A row with a level or a gap that the plan does not know is passed over: the tally calls for a new plan."""
        if not len(columns := self.usable(columns)):
            return None
        for name in self.clusters:
            if name in columns.gaps:
                place = columns.place(columns.gaps[name])
                raise InputError(f"The cluster, column {quoted(name)}, is missing in {place}.")
        block, faults = self._block(columns)
        if not faults:
            return block
        unplanned = faulty([fault for fault in faults if fault.kind not in ("undefined", "offset")], len(block))
        for fault in faults:
            if (rows := fault.rows & ~unplanned).any():
                raise Fault(fault.kind, rows, fault.of).error(columns)
        return block.where(~unplanned)

    def for_scoring(self, columns: Columns) -> Encoded:
        if not len(kept := self.usable(columns)):
            return Encoded(len(columns), None)
        block, faults = self._block(kept)
        if not faults:
            return Encoded(len(columns), block)
        sound = ~faulty([fault for fault in faults if fault.kind != "averaged"], len(block))
        return Encoded(len(columns), block.where(sound), faulty(faults, len(block))[sound])

    def _block(self, columns: Columns) -> tuple[Block, list[Fault]]:
        x, faults = design_matrix(self.plan, columns)
        y = np.ascontiguousarray(computed(self.plan.target, columns, faults))
        offset = offset_of(self.plan, columns, faults)
        weights = None if self.weights is None else np.ascontiguousarray(columns[self.weights])
        return Block(x, y, columns.positions, weights, columns.clusters, self.compiled, offset), faults
