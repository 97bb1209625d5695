"""Which columns are no features, when the user names none: empty columns, indexes and ids, and free text."""

import re
from collections.abc import Container
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from gradfit.arrays import Indexes
from gradfit.messages import Note, counted, option, quoted
from gradfit.tables import ColumnType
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

    hashes: NDArray[np.uint64]
    counts: Indexes
    whole_numbers: bool
    labels: bool
    rounded: bool  # some numbers are too long for a float to tell apart

    @classmethod
    def of(cls, columns: Columns, name: str) -> "Census":
        import polars as pl

        if not columns.is_numeric(name):
            labels = columns.labels_of(name)
            occurs = labels.counts > 0
            return cls._lowest(labels.series.hash().to_numpy()[occurs], labels.counts[occurs], False, True, False)
        _, counts, values = factorized(columns[name][~np.isnan(columns[name])])
        whole, rounded = not (values % 1).any(), bool((np.abs(values) >= 2.0**53).any())
        return cls._lowest(pl.Series(values).hash().to_numpy(), counts, whole, False, rounded)

    @classmethod
    def _lowest(cls, hashes: Any, counts: Indexes, *traits: bool) -> "Census":
        lowest = hashes.argsort()[:_MOST_HASHES]
        return cls(hashes[lowest], counts[lowest], *traits)

    def merge(self, other: "Census") -> "Census":
        hashes, places = np.unique(np.concatenate([self.hashes, other.hashes]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts])).astype(np.int64)
        whole, rounded = self.whole_numbers and other.whole_numbers, self.rounded or other.rounded
        return Census._lowest(hashes, counts, whole, self.labels, rounded)


@lru_cache(maxsize=4096)
def named_like_id(name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    spaced = " ".join(words).lower()
    return _ID_NAME.fullmatch(spaced) is not None and not spaced.isdigit()


def may_be_no_feature(name: str, column: ColumnType, request: Request) -> bool:
    return column.is_category or name in request.unnamed or (column.kind != "date" and named_like_id(name))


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
        if name in request.unnamed or (named_like_id(name) and (census.labels or census.whole_numbers)):
            return "it is an index or an id, with a different value in every row"
        if census.labels and levels > 2:
            return "it is free text, with a different value in every row"
    if census.labels and levels >= max(10, census.counts.sum() / 20) and single > levels / 2:
        return "it is free text, with many values and most of them seen once"
    return None


class DistinctRows(Struct, frozen=True):
    """The distinct combinations of some columns' values, as a Polars frame. Gathering stops beyond `most` of them."""

    frame: Any
    names: tuple[str, ...]
    most: int

    @classmethod
    def of(cls, columns: Columns, names: tuple[str, ...], most: int) -> "DistinctRows":
        import polars as pl

        cells = (columns[name] if columns.is_numeric(name) else columns.labels_of(name).cells() for name in names)
        frame = pl.DataFrame({str(place): own for place, own in enumerate(cells)})
        return cls(frame.unique().head(most + 1), names, most)

    def merge(self, other: "DistinctRows") -> "DistinctRows":
        return DistinctRows(self.frame.vstack(other.frame).unique().head(self.most + 1), self.names, self.most)

    def keys(self, candidates: list[str]) -> list[str]:
        """Those of these columns whose value determines the whole row."""
        return [name for name in candidates if self.frame[:, self.names.index(name)].n_unique() == self.frame.height]

    def label(self, candidates: list[str]) -> str | None:
        """The last such column, if there is another that varies."""
        keys = self.keys(candidates)
        return keys[-1] if keys and sum(column.n_unique() > 1 for column in self.frame) > 1 else None


def may_determine(columns: Columns, names: tuple[str, ...], candidates: list[str]) -> bool:
    """Whether, in these few rows, the value of some candidate fixes those of all the named columns."""

    def cells(name: str) -> list[Any]:
        numeric = columns.is_numeric(name)
        return list((np.nan_to_num(columns[name], nan=np.inf) if numeric else columns.labels_of(name).codes).tolist())

    def determines(labels: list[Any]) -> bool:
        levels = len(set(labels))
        return all(len(set(zip(labels, cells(name), strict=True))) == levels for name in names)

    return any(determines(cells(name)) for name in candidates)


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
