"""Which columns are no features, when the user names none: empty columns, indexes and ids, and free text."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.arrays import Indexes
from gradfit.messages import Note, counted, option, quoted
from gradfit.terms.request import Request

EMPTY = "it is empty"
_KEPT = 2**15
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid|idx|no|nr)|id .*|[cgopsu]id|(user|customer|order|item|product|row|obs)id"
    r"|(row |record |serial |order |case |unnamed )?(index|number|num|name|names|[0-9]+)"
    r"|order|row|rownames?|obs|serial|key|sn|s n|sno|index level [0-9]+|"
)


@dataclass(frozen=True)
class Census:
    """How often each value occurs: for all of them in most tables, and otherwise for those with the lowest hashes.

    So it takes little memory, and comes out the same however the rows are split.
    """

    hashes: NDArray[np.uint64]
    counts: Indexes
    whole_numbers: bool
    labels: bool

    @classmethod
    def of(cls, column: Any) -> "Census":
        import polars as pl

        labels = not isinstance(column, np.ndarray)
        values = column.drop_nulls() if labels else pl.Series(column).drop_nans()
        hashes, counts = np.unique(values.hash().to_numpy(), return_counts=True)
        return cls(hashes[:_KEPT], counts[:_KEPT], not labels and bool((values == values.floor()).all()), labels)

    def merge(self, other: "Census") -> "Census":
        hashes, places = np.unique(np.concatenate([self.hashes, other.hashes]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts])).astype(np.int64)
        return Census(hashes[:_KEPT], counts[:_KEPT], self.whole_numbers and other.whole_numbers, self.labels)


def _named_like_id(name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    spaced = " ".join(words).lower()
    return _ID_NAME.fullmatch(spaced) is not None and not spaced.isdigit()


def needs_census(name: str, column: Any, request: Request) -> bool:
    return not isinstance(column, np.ndarray) or name in request.unnamed or _named_like_id(name)


def reason_to_leave_out(name: str, present: int, census: Census | None, request: Request) -> str | None:
    """`present` counts the column's cells that are not missing."""
    if present == 0:
        return EMPTY
    if census is None or name in request.categorical:
        return None
    levels, single = len(census.counts), int(np.count_nonzero(census.counts == 1))
    if single == levels > 1:
        # A column of measurements may be called `NO` or `index` too, but its values are not whole.
        if name in request.unnamed or (_named_like_id(name) and (census.labels or census.whole_numbers)):
            return "it is an index or an id, with a different value in every row"
        if census.labels and levels > 2:
            return "it is free text, with a different value in every row"
    if census.labels and levels >= max(10, census.counts.sum() / 20) and single > levels / 2:
        return "it is free text, with many values and most of them seen once"
    return None


def left_out(name: str, reason: str) -> Note:
    reversal = "" if reason == EMPTY else f" Name it in {option('features')} to use it."
    return Note("column-left-out", f"Left out {quoted(name)}: {reason}.{reversal}")


def far_off_values(columns: dict[str, Any]) -> list[Note]:
    """An extreme value that repeats, far from all the others, may be a code for missing."""
    notes = []
    for name, column in columns.items():
        values = column[~np.isnan(column)]
        for extreme in {values.min(), values.max()} if len(values) else ():
            rest = values[values != extreme]
            repeats = len(values) - len(rest)
            if repeats < 2 or len(rest) < 4:
                continue
            low, high = np.quantile(rest, [0.001, 0.999], method="nearest")
            if min(abs(extreme - low), abs(extreme - high)) > 3 * (high - low) > 0 and len(np.unique(rest)) > 2:
                message = (
                    f"Column {quoted(name)} has {extreme:.15g} in {counted(repeats, 'row')}, far from the others. "
                    f"It was used as it is. If it stands for missing, use {option('na', f'{extreme:.15g}')}."
                )
                notes.append(Note("possible-missing-code", message, warn=True))
    return notes
