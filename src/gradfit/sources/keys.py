"""The columns that `absorb` and `by` name, as keys of the rows in use."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from gradfit import tables
from gradfit.arrays import Mask
from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted
from gradfit.passes.keys import Key, combined, singletons
from gradfit.passes.stream import in_threads
from gradfit.records import replace
from gradfit.sources.levels import Levels
from gradfit.tables.cells.codes import Labels, joined
from gradfit.terms.columns import Columns
from gradfit.terms.levels import words_among
from gradfit.terms.plan import Plan

_THREADED_ROWS = 100_000


class Keys(Struct, frozen=True):
    """A row is in use if it is usable, has no gap in a key, and is no singleton."""

    labels: dict[str, Labels]  # of the rows in use
    notes: list[Note]
    threads: int
    in_use: Mask | None = None  # which of the usable rows; None if all are
    singletons: int = 0

    @classmethod
    def of(cls, usable: Sequence[Columns], plan: Plan, threads: int) -> "Keys":
        threads = threads if sum(map(len, usable)) > _THREADED_ROWS else 1
        labels, notes = {}, []
        for name, (own, merged) in zip(plan.keys, in_threads(partial(_read, usable), plan.keys, threads), strict=True):
            labels[name] = own
            notes += [] if name in plan.levels else merged
        keys = cls(labels, notes, threads)
        if gaps := {name: own.gaps for name, own in labels.items() if own.gaps is not None}:
            keys = keys._without(*_incomplete(gaps, plan))
        if (alone := singletons(list(map(keys.key, plan.absorbed)))) is None:
            return keys
        if alone.all():
            names = listed(quoted(":".join(names)) for names in plan.absorbed)
            raise InputError(
                f"There is no row to fit: each is alone in its level of {names}, or comes to be once others are "
                "dropped, so the effects fit it exactly. Absorb fewer columns, or coarser ones."
            )
        count = int(np.count_nonzero(alone))
        message = f"Dropped {counted(count, 'singleton')}: a row that is alone in a level says nothing of slopes."
        return replace(keys._without(alone, Note("singletons", message)), singletons=count)

    def _without(self, dropped: Mask, note: Note) -> "Keys":
        rows, in_use = np.flatnonzero(~dropped), ~dropped
        if self.in_use is not None:
            in_use = self.in_use.copy()
            in_use[in_use] = ~dropped
        labels = in_threads(lambda name: (name, self.labels[name][rows].compacted()), list(self.labels), self.threads)
        return Keys(dict(labels), [*self.notes, note], self.threads, in_use)

    def rows_in_use(self, usable: list[Columns]) -> list[Columns]:
        if self.in_use is None:
            return usable
        masks = np.split(self.in_use, np.cumsum(list(map(len, usable))))
        return [part.where(mask) for part, mask in zip(usable, masks, strict=False)]

    def key(self, names: Sequence[str]) -> Key:
        return combined([Key(self.labels[name].codes, self.labels[name].counts) for name in names])

    def levels(self, names: tuple[str, ...]) -> tuple[Key, Levels]:
        return Levels.of(names, [self.labels[name] for name in names])

    def determine(self, names: Sequence[str], rows: Sequence[Columns], feature: str) -> bool:
        """Whether a feature is constant within each level of this key. `rows` are those in use."""
        return self.key(names).nested_in(joined([part.stored_labels(feature) for part in rows]).codes)


def _read(usable: Sequence[Columns], name: str) -> tuple[Labels, list[Note]]:
    """With one level for the spellings of a word, as a feature has."""
    labels = joined([part.stored_labels(name) for part in usable]).in_order()
    if not (words := words_among(labels)):
        return labels, []
    levels, notes = tables.merge_spellings(name, words, labels.case)
    changes = {spelling: level for spelling, level in levels.items() if spelling != level}
    return labels.renamed(labels.series.replace(changes)).in_order() if changes else labels, notes


def _incomplete(gaps: dict[str, Mask], plan: Plan) -> tuple[Mask, Note]:
    rows = np.any(list(gaps.values()), axis=0)
    by_column = listed(f"{quoted(name)} ({np.count_nonzero(mask):,})" for name, mask in gaps.items())
    if rows.all():
        raise InputError(f"There is no row to fit: each has a gap in {by_column}.")
    if plan.missing == "error":
        raise InputError(f"There are gaps in {by_column}. Use {option('missing', 'drop')} to leave such rows out.")
    return rows, Note("rows-dropped", f"Dropped {counted(int(rows.sum()), 'row')} with gaps in {by_column}.", warn=True)
