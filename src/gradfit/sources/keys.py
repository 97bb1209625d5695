"""The columns that `absorb` and `by` name, as keys of the rows in use."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from gradfit import tables
from gradfit.arrays import Indexes, Mask
from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.passes.keys import Key, combined, singletons
from gradfit.passes.stream import in_threads
from gradfit.sources.levels import Levels
from gradfit.tables.cells.codes import Labels, joined
from gradfit.terms.columns import Columns
from gradfit.terms.levels import words_among
from gradfit.terms.plan import Plan

_THREADED_ROWS = 100_000


class Keys(Struct, frozen=True):
    """A row is in use if it is usable, has no gap in a key, and is no singleton."""

    labels: dict[str, Labels]  # of the rows in use
    in_use: Mask | None  # which of the usable rows; None if all are
    singletons: int
    notes: list[Note]
    threads: int

    @classmethod
    def of(cls, usable: Sequence[Columns], plan: Plan, threads: int) -> "Keys":
        count = sum(map(len, usable))
        threads = threads if count > _THREADED_ROWS else 1

        def read(name: str) -> tuple[Labels, list[Note]]:
            return _merged(name, joined([part.stored_labels(name) for part in usable]).in_order())

        found = in_threads(read, plan.keys, threads)
        labels = {name: own for name, (own, _) in zip(plan.keys, found, strict=True)}
        notes = [
            note for name, (_, own) in zip(plan.keys, found, strict=True) if name not in plan.levels for note in own
        ]
        kept, alone = np.ones(count, dtype=bool), 0
        if gaps := {name: own.gaps for name, own in labels.items() if own.gaps is not None}:
            kept = ~np.any(list(gaps.values()), axis=0)
            notes.append(_dropped(gaps, count, int(kept.sum()), plan))
            labels = _narrowed(labels, kept, threads)
        if (single := _singletons(labels, plan)) is not None:
            kept[kept], alone = ~single, int(np.count_nonzero(single))
            message = f"Dropped {counted(alone, 'singleton')}: a row that is alone in a level says nothing of slopes."
            notes.append(Note("singletons", message))
            labels = _narrowed(labels, ~single, threads)
        return cls(labels, kept if gaps or alone else None, alone, notes, threads)

    def rows_in_use(self, usable: list[Columns]) -> list[Columns]:
        if self.in_use is None:
            return usable
        masks = np.split(self.in_use, np.cumsum(list(map(len, usable))))
        return [part.where(mask) for part, mask in zip(usable, masks, strict=False)]

    def key(self, names: Sequence[str]) -> Key:
        return _key(self.labels, names)

    def levels(self, names: tuple[str, ...]) -> tuple[Key, Levels]:
        return Levels.of(names, [self.labels[name] for name in names])

    def determine(self, names: Sequence[str], rows: Sequence[Columns], feature: str) -> bool:
        """Whether a feature is constant within each level of this key. `rows` are those in use."""
        return self.key(names).nested_in(joined([part.stored_labels(feature) for part in rows]).codes)


def _key(labels: dict[str, Labels], names: Sequence[str]) -> Key:
    return combined([Key(labels[name].codes, labels[name].counts) for name in names])


def _merged(name: str, labels: Labels) -> tuple[Labels, list[Note]]:
    """With one level for the spellings of a word, as a feature has."""
    if not (words := words_among(labels)):
        return labels, []
    levels, notes = tables.merge_spellings(name, words, labels.case)
    changes = {spelling: level for spelling, level in levels.items() if spelling != level}
    return labels.renamed(labels.series.replace(changes)).in_order() if changes else labels, notes


def _narrowed(labels: dict[str, Labels], keep: Mask, threads: int) -> dict[str, Labels]:
    rows: Indexes = np.flatnonzero(keep)
    return dict(zip(labels, in_threads(lambda own: own[rows].compacted(), list(labels.values()), threads), strict=True))


def _singletons(labels: dict[str, Labels], plan: Plan) -> Mask | None:
    alone = singletons([_key(labels, names) for names in plan.absorbed])
    if alone is not None and alone.all():
        names = listed(quoted(":".join(names)) for names in plan.absorbed)
        raise InputError(
            f"There is no row to fit: each is alone in its level of {names}, or comes to be once others are dropped, "
            "so the effects fit it exactly. Absorb fewer columns, or coarser ones."
        )
    return alone


def _dropped(gaps: dict[str, Mask], rows: int, left: int, plan: Plan) -> Note:
    by_column = listed(f"{quoted(name)} ({np.count_nonzero(mask):,})" for name, mask in gaps.items())
    if not left:
        raise InputError(f"There is no row to fit: each has a gap in {by_column}.")
    if plan.missing == "error":
        raise InputError(f"There are gaps in {by_column}. Use {option('missing', 'drop')} to leave such rows out.")
    return Note("rows-dropped", f"Dropped {counted(rows - left, 'row')} with gaps in {by_column}.", warn=True)
