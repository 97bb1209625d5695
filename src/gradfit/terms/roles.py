"""Which columns are no features, when the user names none: empty columns, indexes and ids, and free text."""

import re
from collections.abc import Container
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Indexes
from gradfit.messages import Note, counted, option, quoted
from gradfit.tables.cells.codes import factorized
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import columns_in
from gradfit.terms.plan import Plan
from gradfit.terms.request import Request

EMPTY = "it is empty"
ROW_LABEL = "it determines every other feature, so it only labels the rows"
_MOST_HASHES = 2**15
_FIRST_CELLS = 500_000
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid|idx|no|nr)|id .*|[cgopsu]id|(user|customer|order|item|product|row|obs)id"
    r"|(row |record |serial |order |case |unnamed )?(index|number|num|name|names|[0-9]+)"
    r"|order|row|rownames?|obs|serial|key|sn|s n|sno|index level [0-9]+|"
)


class Census(Struct, frozen=True):
    """How often each value occurs: for all of them in most tables, and otherwise for those with the lowest hashes.

    So it takes little memory, and comes out the same however the rows are split.
    """

    values: Any  # a Polars series; or their hashes, once there are too many or two counts have merged
    counts: Indexes
    discrete: bool  # they are labels or whole numbers
    labels: bool
    rounded: bool  # some numbers are too long for a float to tell apart

    @classmethod
    def of(cls, columns: Columns, name: str) -> "Census":
        import polars as pl

        if not columns.is_numeric(name):
            labels = columns.labels_of(name).compacted()
            return cls._lowest(labels.series, labels.counts, True, True, False)
        _, counts, values = factorized(columns[name][~np.isnan(columns[name])])
        whole, rounded = not (values % 1).any(), bool((np.abs(values) >= 2.0**53).any())
        return cls._lowest(pl.Series(values), counts, whole, False, rounded)

    @classmethod
    def _lowest(cls, values: Any, counts: Indexes, *traits: bool) -> "Census":
        if len(counts) <= _MOST_HASHES:
            return cls(values, counts, *traits)
        lowest = (hashes := _hashes(values)).argsort()[:_MOST_HASHES]
        return cls(hashes[lowest], counts[lowest], *traits)

    def merge(self, other: "Census") -> "Census":
        hashes, places = np.unique(np.concatenate([_hashes(self.values), _hashes(other.values)]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts])).astype(np.int64)
        whole, rounded = self.discrete and other.discrete, self.rounded or other.rounded
        return Census._lowest(hashes, counts, whole, self.labels, rounded)


def _hashes(values: Any) -> Any:
    return values if isinstance(values, np.ndarray) else values.hash().to_numpy()


@lru_cache(maxsize=4096)
def named_like_id(name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    spaced = " ".join(words).lower()
    return _ID_NAME.fullmatch(spaced) is not None and not spaced.isdigit()


def reason_to_leave_out(name: str, present: int, census: Census | None, request: Request) -> str | None:
    """`present` counts the column's cells that are not missing."""
    if present == 0:
        return EMPTY
    if census is None or name in request.categorical:
        return None
    if census.rounded:
        return "it is an index or an id, too long to be a measurement"
    levels, single = len(census.counts), int(np.count_nonzero(census.counts == 1))
    if census.labels and levels == 1 and (present == 1 or name in request.unnamed):
        return "it holds only one label, like a remark in the margin"
    if single == levels > 1:
        # A column of measurements may be called `NO` or `index` too, but its values are not whole.
        if name in request.unnamed or (named_like_id(name) and census.discrete):
            return "it is an index or an id, with a different value in every row"
        if census.labels and levels > 2:
            return "it is free text, with a different value in every row"
    if census.labels and levels >= max(10, census.counts.sum() / 20) and single > levels / 2:
        return "it is free text, with many values and most of them seen once"
    return None


def left_out(name: str, reason: str) -> Note:
    reversal = "" if reason == EMPTY else f" Name it in {option('features')} to use it."
    return Note("column-left-out", f"Left out {quoted(name)}: {reason}.{reversal}")


def doubts(columns: Columns, plan: Plan, numeric: Container[str] = ()) -> list[Note]:
    """What in the first rows suggests that some numbers are no measurements. The user vouches for the `numeric`."""
    names = [name for name in (*plan.numbers, *columns_in(plan.target)) if plan.type_of(name).kind == "number"]
    first = next(columns.spans(_FIRST_CELLS // (len(names) or 1) + 100), columns)
    notes = _far_off_values(first, names)
    for name in plan.bare:
        if name[-2:].lower() == "id" and named_like_id(name) and name not in numeric:
            ids = first[name][~np.isnan(first[name])]
            if 2 < len(np.unique(ids)) < len(ids) and not (ids % 1).any():
                message = (
                    f"{quoted(name)} looks like an id, and was fitted as a number, with one slope. Use "
                    f"{option('categorical', name)} for an effect of each, or {option('numeric', name)} if it is one."
                )
                notes.append(Note("id-as-number", message, warn=True))
    return notes


def _far_off_values(columns: Columns, names: list[str]) -> list[Note]:
    """An extreme value that repeats among the first rows, far from all the others, may be a code for missing."""
    notes = []
    first = columns.side_by_side(names).T
    for extremes in (np.fmin.reduce(first, axis=1), np.fmax.reduce(first, axis=1)) if first.size else ():
        for place in np.flatnonzero(np.add.reduce(first == extremes[:, None], axis=1, dtype=np.int32) > 1):
            name, values, extreme = names[place], first[place][~np.isnan(first[place])], extremes[place]
            rest = values[values != extreme]
            repeats = len(values) - len(rest)
            if len(rest) < 4:
                continue
            low, high = np.quantile(rest, [0.001, 0.999], method="nearest")
            if min(abs(extreme - low), abs(extreme - high)) > 3 * (high - low) > 0 and len(np.unique(rest)) > 2:
                message = (
                    f"Column {quoted(name)} has {extreme:.15g} in {counted(repeats, 'row')}, far from the others. "
                    f"It was used as it is. Use {option('na', f'{extreme:.15g}')} if it stands for missing."
                )
                notes.append(Note("possible-missing-code", message, warn=True))
    return notes
