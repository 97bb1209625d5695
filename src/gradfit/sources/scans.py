"""A scan reads a table from its first row to its last, as often as it is asked to. This one runs in this process."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gradfit.arrays import Floats
from gradfit.passes.stream import LocalStream, Stream
from gradfit.records import replace
from gradfit.sources import numbers
from gradfit.tables import ColumnType
from gradfit.terms.columns import Columns
from gradfit.terms.conditions import Condition, Types, Views

if TYPE_CHECKING:
    from gradfit.tables import Batch, Table


def columns_of(batch: "Batch", start: int = 0) -> Columns:
    gapped = [*(name for name, cells in batch.columns.items() if cells.null_count()), *batch.labels]
    # Polars' own way to make a matrix would take its threads, which a forked process lacks.
    matrix = np.array([cells.to_numpy() for cells in batch.columns.values()]).T if batch.columns else None
    rows, start = range(batch.height), start + batch.start
    columns = Columns({}, rows, start, batch.places.of, batch.notes, gapped, matrix, tuple(batch.columns))
    return replace(columns, labels=dict(batch.labels), zones=dict(batch.zones))


def types_in(table: "Table", names: Sequence[str], trained: Types, views: Views) -> dict[str, ColumnType]:
    """The type of each column, with every view that its uses take."""
    types = table.types(names, trained, [name for name in names if name in views.numbers])
    types |= {name: replace(types[name], labelled=True) for name in views.labels & types.keys()}
    return types | {name: replace(types[name], local=True) for name in views.local & types.keys()}


@dataclass
class LocalScan:
    table: "Table"
    threads: int
    beside: dict[str, Floats]  # columns that were given as arrays
    where: Condition | None = None
    hold: bool = False  # the columns in use stay in memory, however large they are
    room: int = 0  # a large table of up to so many cells stays in memory too, once it has been read to its end
    _held: tuple[Types, list[Columns]] | None = None
    _begun: tuple[Types, Columns, Iterator[Columns]] | None = None  # a reading that went no further than its first rows

    @property
    def small(self) -> bool:
        return self.hold or self.table.small

    def types(self, names: Sequence[str], trained: Types, views: Views) -> dict[str, ColumnType]:
        own = [name for name in names if name not in self.beside]
        return types_in(self.table, own, trained, views)

    def count(self, types: Types) -> int:
        return self.spans(types, 2**62).map(len).fold(operator.add) or 0

    def spans(self, types: Types, most: int) -> Stream[Columns]:
        """At most `most` rows at a time."""
        if self._held is not None and self._held[0] != types:
            self._held = None
        if self.small and self._held is None:
            self._held = dict(types), list(self._read(types))

        def spans() -> Iterator[Columns]:
            for columns in self._keeping(types) if self._held is None else self._held[1]:
                yield from columns.spans(most)

        return LocalStream(items=list(spans()) if self.small else spans, threads=self.threads)

    def _keeping(self, types: Types) -> Iterator[Columns]:
        kept, cells = list[Columns](), 0
        for columns in self._resumed(types):
            cells += len(columns) * len(types)
            if cells > self.room:
                self.room, kept = 0, []
            else:
                kept.append(columns)
            yield columns
        if self.room:
            self._held = dict(types), kept

    def _resumed(self, types: Types) -> Iterator[Columns]:
        """A look at the first rows is usually followed by a pass, which goes on from there."""
        if self._begun is None or self._begun[0] != types:
            rest = self._read(types)
            self._begun = next(((dict(types), first, rest) for first in rest), None)
        if (begun := self._begun) is not None:
            yield begun[1]
            self._begun = None
            yield from begun[2]

    def close(self) -> None:
        self._begun = None

    def _read(self, types: Types) -> Iterator[Columns]:
        return self._batches(types) if self.where is None else self.where.kept(self._batches(types), types)

    def _batches(self, types: Types) -> Iterator[Columns]:
        rows = 0
        for batch in self.table.batches(types):
            columns, rows = columns_of(batch), batch.start + batch.height
            if all(len(values) >= rows for values in self.beside.values()):
                beside = {name: values[batch.start : rows] for name, values in self.beside.items()}
                yield replace(columns, named=beside, gapped=[*columns.gapped, *beside])
        for name, values in self.beside.items():
            numbers.check_length(len(values), name, rows)
