"""The rows of a table that is small enough to follow by hand."""

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import option
from gradfit.passes.block import Block, joined
from gradfit.passes.stream import LocalStream
from gradfit.records import replace
from gradfit.solvers.inputs import checked_summary
from gradfit.sources.source import Prepared, Source

MOST_TERMS = 20
MOST_CELLS = 500_000  # where the rows themselves are needed, and not only their summary


def prepared_by_hand(source: Source, done: str, repeatedly: bool = False) -> Prepared:
    """`done` completes the sentence "Steps are ..."."""
    if not source.local:
        raise InputError(f"Steps are {done} on rows in this process, not on a Dask collection. Pass a part of it.")
    prepared = source.prepare(repeatedly=repeatedly)
    if prepared.plan.width > MOST_TERMS:
        raise InputError(
            f"At most {MOST_TERMS} terms can be {done}, and this model has {prepared.plan.width:,}. "
            f"Choose a few columns with {option('features')}."
        )
    return prepared


def all_rows(prepared: Prepared, done: str) -> Block:
    count, most = checked_summary(prepared).rows, MOST_CELLS // (prepared.plan.width + 1)
    if count > most:
        raise InputError(
            f"At most {most:,} rows of this width can be {done}, and there are {count:,}. Pass a part of them."
        )
    assert isinstance(prepared.rows, LocalStream)
    rows = joined(list(prepared.rows))
    x = np.asarray(rows.x.toarray() if rows.sparse else rows.x, float)
    return replace(rows, x=x, y=np.asarray(rows.y, float), compiled=False)
