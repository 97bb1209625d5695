"""How a table's rows arrive: read in this process, or on Dask's workers from files or a Dask data frame."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.options import ReadingOptions
from gradfit.passes.dask import DaskStream
from gradfit.passes.stream import LocalStream, Stream
from gradfit.sources import numbers
from gradfit.tables import Batch, ColumnType, Table, open_table
from gradfit.terms.slab import Slab

V = TypeVar("V")
Types = Mapping[str, ColumnType]
Spellings = Mapping[str, str]  # a saved model's name for a column → the table's own, which may differ in letter case
SMALL_BYTES = 32 * 2**20


def respelled(by_name: Mapping[str, V], spellings: Spellings) -> dict[str, V]:
    return {spellings.get(name, name): value for name, value in by_name.items()}


def slab_from(batch: Batch, spellings: Spellings, start: int = 0) -> Slab:
    slab = Slab.of(batch, start)
    names = {own: name for name, own in spellings.items()}
    return replace(slab, columns=respelled(slab.columns, names), full=frozenset(names.get(n, n) for n in slab.full))


def types_in(table: Table, names: Sequence[str], trained: Types, spellings: Spellings) -> dict[str, ColumnType]:
    types = table.types([spellings.get(name, name) for name in names], respelled(trained, spellings))
    return {name: types[spellings.get(name, name)] for name in names}


def _spans(slabs: Iterable[Slab], most: int) -> Iterator[Slab]:
    return (part for slab in slabs for part in slab.spans(most))


@dataclass
class LocalFeed:
    table: Table
    threads: int
    extras: dict[str, Floats]  # columns that were given as arrays beside the table
    spellings: Spellings = field(default_factory=dict)
    _held: tuple[Types, list[Slab]] | None = None

    @property
    def small(self) -> bool:
        return self.table.size <= SMALL_BYTES

    def types(self, names: Sequence[str], trained: Types) -> dict[str, ColumnType]:
        return types_in(self.table, names, trained, self.spellings)

    def number(self, types: Types) -> int:
        return self.slabs(types, 2**62).map(len).fold(operator.add) or 0

    def slabs(self, types: Types, most: int) -> Stream[Slab]:
        """At most `most` rows at a time."""
        if not self.small:
            return LocalStream(items=lambda: _spans(self._read(types), most), threads=self.threads)
        if self._held is None or self._held[0] != types:
            self._held = dict(types), list(self._read(types))
        return LocalStream(items=list(_spans(self._held[1], most)), threads=self.threads)

    def _read(self, types: Types) -> Iterator[Slab]:
        rows = 0
        for batch in self.table.batches(respelled(types, self.spellings)):
            slab, rows = slab_from(batch, self.spellings), batch.start + batch.frame.height
            if all(len(values) >= rows for values in self.extras.values()):
                beside = {name: values[batch.start : rows] for name, values in self.extras.items()}
                yield replace(slab, columns={**slab.columns, **beside})
        for name, values in self.extras.items():
            numbers.check_length(len(values), name, rows)


@dataclass(frozen=True)
class _Unpack:
    """A partition → slabs, on a worker."""

    types: Types
    spellings: Spellings
    starts: list[int] | None
    most: int
    reading: ReadingOptions

    def __call__(self, partition: Any, number: int) -> Iterator[Slab]:
        types = respelled(self.types, self.spellings)
        convert = partial(slab_from, spellings=self.spellings, start=self.starts[number] if self.starts else 0)
        if not hasattr(type(partition), "iloc"):
            yield from _spans(map(convert, partition.batches(types)), self.most)
        elif len(partition):
            try:
                with open_table(partition, self.reading) as table:
                    table.types(list(types), {name: kind for name, kind in types.items() if kind.kind != "empty"})
                    for batch in table.batches(types):
                        locate = partial(_in_partition, number=number, start=batch.start)
                        yield from replace(convert(batch), locate=locate).spans(self.most)
            except InputError as error:
                raise InputError(f"In partition {number}: {error}") from None


def _in_partition(row: int, number: int, start: int) -> str:
    return f"row {start + row + 1} of partition {number}"


def _partition_types(
    partition: Any, number: int, reading: ReadingOptions, **asked: Any
) -> Iterator[dict[str, ColumnType]]:
    if len(partition):
        with open_table(partition, reading) as table:
            yield types_in(table, **asked)


def _first_known(first: dict[str, ColumnType], second: dict[str, ColumnType]) -> dict[str, ColumnType]:
    return {name: second[name] if kind.kind == "empty" else kind for name, kind in first.items()}


@dataclass
class DaskFeed:
    table: Table  # for a Dask data frame, only its names
    partitions: list[Any]
    client: Any
    reading: ReadingOptions
    spellings: Spellings = field(default_factory=dict)
    _starts: list[int] | None = None
    small = False

    def types(self, names: Sequence[str], trained: Types) -> dict[str, ColumnType]:
        if self.table.paths:
            return types_in(self.table, names, trained, self.spellings)
        of = partial(_partition_types, reading=self.reading, names=names, trained=trained, spellings=self.spellings)
        stream: DaskStream[dict[str, ColumnType]] = DaskStream(
            partitions=self.partitions, unpack=of, client=self.client
        )
        if (types := stream.head().fold(_first_known) or stream.fold(_first_known)) is None:
            raise InputError("The Dask data frame has no rows.")
        return types

    def number(self, types: Types) -> int:
        lengths = self.slabs(types, 2**62).map(len)
        assert isinstance(lengths, DaskStream)
        self._starts = [0, *accumulate(count or 0 for count in lengths.each(operator.add))]
        return self._starts[-1]

    def slabs(self, types: Types, most: int) -> Stream[Slab]:
        unpack = _Unpack(dict(types), self.spellings, self._starts, most, self.reading)
        return DaskStream(partitions=self.partitions, unpack=unpack, client=self.client)
