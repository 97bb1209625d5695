"""The levels of the columns that `absorb` and `by` name: found in the training rows, and looked up for new ones."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit import tables
from gradfit.arrays import Indexes, Mask
from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.passes.block import Block, joined
from gradfit.passes.keys import Key, combined
from gradfit.passes.stream import LocalStream, in_threads
from gradfit.records import cached_property, replace
from gradfit.sources.source import Prepared, Source
from gradfit.terms.columns import Columns
from gradfit.terms.plan import Plan

Label = int | str
UNSEEN = -1
_SECONDS_A_DAY = 86_400


class Levels(Struct, frozen=True, dict=True):
    """Of one column or a combination. `labels` has a list for each column, with an entry for each level."""

    columns: tuple[str, ...]
    labels: tuple[list[Label], ...]

    def __len__(self) -> int:
        return len(self.labels[0])

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @cached_property
    def keys(self) -> list[Any]:
        """As users name the levels: a label, or for several columns a tuple of them."""
        return self.labels[0] if len(self.columns) == 1 else list(zip(*self.labels, strict=True))

    def spelled(self, place: int) -> str:
        return ":".join(str(labels[place]) for labels in self.labels)

    @cached_property
    def _places(self) -> dict[Any, int]:
        return dict(zip(self.keys, range(len(self)), strict=True))

    @cached_property
    def _loose_places(self) -> dict[str | None, dict[Any, int]]:
        return {}

    def place(self, key: Any, label_case: str | None) -> int:
        """A number or a date may be given as text or as itself, and a word in another letter case."""
        if (found := self._places.get(key)) is not None:
            return found
        if label_case not in self._loose_places:
            self._loose_places[label_case] = {_loose(own, label_case): at for at, own in enumerate(self.keys)}
        return self._loose_places[label_case].get(_loose(key, label_case), UNSEEN)

    @cached_property
    def _numbers(self) -> Indexes | None:
        """The labels as an array, which is in order, if they are integers."""
        return np.array(self.keys) if len(self.columns) == 1 and isinstance(self.keys[0], int) else None

    def _places_of(self, given: "Levels", label_case: str | None) -> Indexes:
        own, wanted = self._numbers, given._numbers
        if own is not None and wanted is not None and own.dtype == wanted.dtype == np.int64:
            near = np.minimum(np.searchsorted(own, wanted), len(own) - 1)
            return np.where(own[near] == wanted, near, UNSEEN)
        return np.array([self.place(level, label_case) for level in given.keys])

    def find(self, columns: Columns, plan: Plan) -> tuple[Indexes, dict[int, str]]:
        """Each row's level, and why for those that are `UNSEEN`."""
        places, gaps = np.full(len(columns), UNSEEN), gaps_in(columns, self.columns)
        complete, reasons = np.ones(len(columns), dtype=bool), dict[int, str]()
        for name, missing in gaps.items():
            complete &= ~missing
            reasons |= dict.fromkeys(np.flatnonzero(missing).tolist(), f"{quoted(name)} is missing")
        if complete.any():
            rows = np.flatnonzero(complete)
            own = [keyed(_cells(columns, name)[rows if gaps else slice(None)], name, plan) for name in self.columns]
            key, given = _combination(self.columns, own)
            places[rows] = self._places_of(given, plan.label_case).take(key.codes)
            unseen = places[rows] == UNSEEN
            why = {
                code: f"unseen level {quoted(given.spelled(code))} in {quoted(self.name)}"
                for code in np.unique(key.codes[unseen]).tolist()
            }
            reasons |= zip(rows[unseen].tolist(), map(why.__getitem__, key.codes[unseen].tolist()), strict=True)
        return places, reasons


def _loose(key: Any, label_case: str | None) -> Any:
    if isinstance(key, tuple):
        return tuple(_loose(label, label_case) for label in key)
    label = (key if isinstance(key, str) else str(key).removesuffix(".0")).removesuffix(" 00:00:00")
    return label.casefold() if _may_fold(label, label_case) else label


def _may_fold(label: str, label_case: str | None) -> bool:
    """Texas and TEXAS are one state, but an id with a digit in it is exact, letter case and all."""
    return label_case == "merge" or (not re.search("[0-9]", label) and tables.ignores_case(label, label_case))


def _cells(columns: Columns, name: str) -> Any:
    """Unlike `columns[name]`, it leaves integers as they are."""
    return columns.named[name] if name in columns.named else columns[name]


def gaps_in(columns: Columns, names: Sequence[str]) -> dict[str, Mask]:
    return _gaps({name: _cells(columns, name) for name in names})


def _gaps(cells: dict[str, Any]) -> dict[str, Mask]:
    masks = {
        name: np.isnan(values) if isinstance(values, np.ndarray) else values.is_null().to_numpy()
        for name, values in cells.items()
        if not isinstance(values, np.ndarray) or values.dtype.kind == "f"
    }
    return {name: mask for name, mask in masks.items() if mask.any()}


def keyed(cells: Any, name: str, plan: Plan) -> tuple[Key, Any]:
    """The key of a column without gaps, and an array of its labels in order: integers, if they all are whole."""
    if not isinstance(cells, np.ndarray):
        return _keyed_text(cells)
    if cells.dtype.kind == "f" and np.abs(cells).max() < 2.0**62 and np.array_equal(whole := cells.astype(int), cells):
        cells = whole
    key, values = Key.of(cells)
    if plan.type_of(name).kind == "date":
        moments = np.rint(values * float(_SECONDS_A_DAY)).astype("datetime64[s]")
        return key, np.datetime_as_string(moments, unit="auto").astype(object)
    if values.dtype.kind == "f":
        return key, np.array([str(value).removesuffix(".0") for value in values], dtype=object)
    return key, values


def _keyed_text(cells: Any) -> tuple[Key, Any]:
    import polars as pl

    labels = cells.unique()
    numbers = labels.cast(pl.Int64, strict=False)
    if not numbers.has_nulls() and numbers.cast(pl.String).equals(labels):
        return Key.of(cells.cast(pl.Int64).to_numpy())
    labels = labels.sort()
    codes = cells.cast(pl.Enum(labels)).to_physical().to_numpy().astype(np.int64)
    return Key(codes, np.bincount(codes)), labels.to_numpy()


def _merged(key: Key, labels: Any, name: str, plan: Plan) -> tuple[Key, Any, list[Note]]:
    """With one level for the spellings of a word that differ only in letter case."""
    if labels.dtype != object or plan.label_case == "keep":
        return key, labels, []
    import polars as pl

    text = pl.Series(labels, dtype=pl.String)
    alike = text.str.to_uppercase().is_duplicated() & (~text.str.contains("[0-9]") | (plan.label_case == "merge"))
    if not alike.any():
        return key, labels, []
    places = dict(zip(text.filter(alike), alike.arg_true(), strict=True))
    counts = {label: int(key.counts[place]) for label, place in places.items()}
    levels, notes = tables.merge_spellings(name, counts, plan.label_case)
    codes = np.arange(key.size)
    codes[[places[label] for label in levels]] = [places[level] for level in levels.values()]
    key, kept = Key.of(codes.take(key.codes))
    return key, labels[kept], notes


def _combination(names: tuple[str, ...], columns: Sequence[tuple[Key, Any]]) -> tuple[Key, Levels]:
    key = combined([own for own, _ in columns])
    labels = (labels if len(columns) == 1 else labels[own.codes[key.examples]] for own, labels in columns)
    return key, Levels(names, tuple(each.tolist() for each in labels))


class KeyedRows(Struct, frozen=True):
    """All the usable rows, in memory, with a key for each column that the plan sorts them by."""

    block: Block
    columns: dict[str, tuple[Key, Any]]
    notes: list[Note]
    threads: int

    @classmethod
    def of(cls, source: Source, prepared: Prepared) -> "KeyedRows":
        plan, spans = prepared.plan, source.spans(2**62)
        assert isinstance(spans, LocalStream) and isinstance(prepared.rows, LocalStream)
        block, parts = prepared.whole or joined(list(prepared.rows)), list(spans)
        block = replace(block, x=block.x.toarray(order="F")) if block.sparse else block
        cells = {name: _joined([_cells(part, name) for part in parts]) for name in plan.keys}
        if sum(map(len, parts)) > len(block):
            used = np.searchsorted(np.concatenate([part.numbers for part in parts]), block.numbers)
            cells = {name: values[used] for name, values in cells.items()}
        notes = []
        if gaps := _gaps(cells):
            used = np.flatnonzero(~np.any(list(gaps.values()), axis=0))
            notes.append(_dropped(gaps, len(block), len(used), plan))
            block, cells = _taken(block, used, 1), {name: values[used] for name, values in cells.items()}
        threads = spans.threads if len(block) > 100_000 else 1
        found = in_threads(lambda name: _merged(*keyed(cells[name], name, plan), name, plan), plan.keys, threads)
        columns = {name: (key, labels) for name, (key, labels, _) in zip(plan.keys, found, strict=True)}
        return cls(block, columns, notes + [note for *_, own in found for note in own], threads)

    def key(self, names: tuple[str, ...]) -> Key:
        return combined([self.columns[name][0] for name in names])

    def levels(self, names: tuple[str, ...]) -> tuple[Key, Levels]:
        return _combination(names, [self.columns[name] for name in names])

    def where(self, keep: Mask) -> "KeyedRows":
        rows = np.flatnonzero(keep)

        def narrowed(column: tuple[Key, Any]) -> tuple[Key, Any]:
            key, kept = Key.of(column[0].codes.take(rows))
            return key, column[1][kept]

        columns = in_threads(narrowed, list(self.columns.values()), self.threads)
        return replace(
            self, block=_taken(self.block, rows, self.threads), columns=dict(zip(self.columns, columns, strict=True))
        )


def _taken(block: Block, rows: Indexes, threads: int) -> Block:
    """Unlike `Block.take`, it leaves each column's cells together."""
    x = np.empty((block.width, len(rows)), block.x.dtype)
    in_threads(lambda place: block.x[:, place].take(rows, out=x[place], mode="clip"), range(block.width), threads)
    return replace(replace(block, x=block.x[:, :0]).take(rows), x=x.T)


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import polars as pl

    return pl.concat(parts)


def _dropped(gaps: dict[str, Mask], rows: int, left: int, plan: Plan) -> Note:
    by_column = listed(f"{quoted(name)} ({np.count_nonzero(mask):,})" for name, mask in gaps.items())
    if not left:
        raise InputError(f"There is no row to fit: each has a gap in {by_column}.")
    if plan.missing == "error":
        raise InputError(f"There are gaps in {by_column}. Use {option('missing', 'drop')} to leave such rows out.")
    return Note("rows-dropped", f"Dropped {counted(rows - left, 'row')} with gaps in {by_column}.", warn=True)
