"""Rows on Dask's workers: the chunks of arrays, the partitions of a data frame, or parts of files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit import tables
from gradfit.errors import InputError
from gradfit.options import ReadingOptions
from gradfit.passes.dask import DaskStream
from gradfit.passes.stream import Stream
from gradfit.records import replace
from gradfit.sources import numbers
from gradfit.sources.pairing import check_indexes
from gradfit.sources.scans import columns_of, types_in
from gradfit.tables import ColumnType
from gradfit.terms.columns import Columns
from gradfit.terms.conditions import Condition, Types, Views

if TYPE_CHECKING:
    from gradfit.tables import Table


def _sized(values: Any) -> Any:
    import dask.array as da

    array = values.to_dask_array(lengths=True) if hasattr(values, "to_dask_array") else da.asarray(values)
    return array[:].compute_chunk_sizes() if np.isnan(array.size) else array


def dask_matrix(data: Any) -> Any:
    """X, with a known number of rows in each chunk, and all its columns in one."""
    x = _sized(data)
    if x.ndim > 2 or not x.shape[0]:
        raise InputError(f"X must have rows and columns, but its shape is {x.shape}.")
    return (x[:, None] if x.ndim == 1 else x).rechunk({1: -1})


def array_chunks(arrays: list[Any], columns: Callable[..., Columns], client: Any) -> Stream[Columns]:
    """Of X, y, the weights, the offset and the clusters. `columns` takes a chunk of each, and where it starts."""
    x, *others = arrays
    chunks = [x.to_delayed().ravel()]
    for role, values in zip(("y", "weights", "offset", "cluster", "cluster"), others, strict=False):
        if values is None:
            chunks.append([None] * len(chunks[0]))
        else:
            array = _sized(values)
            numbers.check_length(array.shape[0], role, x.shape[0])
            chunks.append(array.rechunk((x.chunks[0], *array.shape[1:])).to_delayed().ravel())
    starts = [0, *accumulate(x.chunks[0])]

    def unpack(chunk: list[Any], number: int) -> list[Columns]:
        rows, *beside = chunk
        return [columns(numbers.feature_matrix(rows), *beside, start=starts[number])] if rows.shape[0] else []

    return DaskStream(partitions=[list(row) for row in zip(*chunks, strict=True)], unpack=unpack, client=client)


def frame_partitions(frame: Any, beside: Mapping[str, Any]) -> list[Any]:
    """The partitions of a Dask data frame, with these further columns."""
    for name, values in beside.items():
        if not hasattr(values, "dask"):
            raise InputError("Beside a Dask data frame, y, weights and cluster are column names or Dask series.")
        if not hasattr(values, "divisions"):
            values = _as_series(values, frame)
        if frame.known_divisions and values.known_divisions:
            frame = frame.assign(**{name: values})
        elif values.npartitions == frame.npartitions:
            meta = frame._meta.assign(**{name: values._meta})
            frame = frame.map_partitions(_with_column, values, name, meta=meta, align_dataframes=False)
        else:
            raise _unpaired()
    return list(frame.to_delayed())


def _as_series(array: Any, frame: Any) -> Any:
    import dask.dataframe as dd

    array, lengths = _sized(array).ravel(), tuple(frame.map_partitions(len).compute())
    numbers.check_length(len(array), "the array beside it", sum(lengths))
    return dd.from_dask_array(array.rechunk((lengths,)), index=frame.index)


def _with_column(partition: Any, values: Any, name: str) -> Any:
    if len(partition) != len(values):
        raise _unpaired()
    check_indexes(partition, {"the series beside it": values})
    return partition.assign(**{name: values.array})


def _unpaired() -> InputError:
    return InputError(
        "The Dask data frame and the series beside it are partitioned differently, so their rows cannot be paired. "
        "Keep them in one data frame, and name the column."
    )


@dataclass
class DaskScan:
    table: "Table"  # for a Dask data frame, only its names
    partitions: list[Any]
    client: Any
    reading: ReadingOptions
    where: Condition | None = None
    _starts: list[int] | None = None
    _orders: Sequence[int] = ()
    small = False

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the methods that unpack a partition, and so needs the settings and nothing else."""
        return vars(self) | {"table": None, "partitions": [], "client": None}

    def _stream(self, unpack: Callable[[Any, int], Any]) -> DaskStream[Any]:
        return DaskStream(partitions=self.partitions, unpack=unpack, client=self.client)

    def types(self, names: Sequence[str], trained: Types, views: Views) -> dict[str, ColumnType]:
        def of_partition(partition: Any, _: int) -> Iterator[Types]:
            if len(partition):
                with tables.open_table(partition, self.reading, names) as table:
                    yield types_in(table, names, trained, views)

        if self.table.paths:
            return types_in(self.table, names, trained, views)
        stream = self._stream(of_partition)
        if (types := stream.head().fold(_first_known) or stream.fold(_first_known)) is None:
            raise InputError("The Dask data frame has no rows.")
        return dict(types)

    def count(self, types: Types) -> int:
        if self._starts is None:
            lengths: Sequence[Any] = []
            if not self.table.paths:
                found = self._stream(lambda partition, _: [(len(partition), _order(partition))]).each(max)
                lengths, self._orders = zip(*found, strict=True)
            if self.table.paths or self.where is not None:
                lengths = self._stream(lambda *partition: map(len, self._unpack(types, 2**62, *partition))).each(add)
            self._starts = [0, *accumulate(count or 0 for count in lengths)]
        return self._starts[-1]

    def spans(self, types: Types, most: int) -> Stream[Columns]:
        return self._stream(partial(self._unpack, types, most))

    def _unpack(self, types: Types, most: int, partition: Any, number: int) -> Iterator[Columns]:
        start = self._starts[number] if self._starts else 0
        batches = self._batches(types, partition, number, start)
        for batch in batches if self.where is None else self.where.kept(batches, types, start):
            yield from batch.spans(most)

    def _batches(self, types: Types, partition: Any, number: int, start: int) -> Iterator[Columns]:
        if not hasattr(type(partition), "iloc"):
            for batch in partition.batches(types):
                yield columns_of(batch, start)
        elif self._orders and _order(partition) != self._orders[number]:
            raise InputError(
                "The Dask data frame gives its rows in another order each time that it is computed, as a shuffle does, "
                "so rows cannot be held out of the fit. Call .persist() on it first."
            )
        elif len(partition):
            try:
                with tables.open_table(partition, self.reading, list(types)) as table:
                    table.types(list(types), {name: of for name, of in types.items() if of.kind != "empty"})
                    for batch in table.batches(types):
                        locate = partial(_in_partition, number=number, start=batch.start)
                        yield replace(columns_of(batch, start), locate=locate)
            except InputError as error:
                error.args = (f"In partition {number}: {error}",)
                raise


def _order(partition: Any) -> int:
    """A hash of the rows that changes with their order."""
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(partition.select_dtypes("number")).to_numpy()
    return int(hashes @ np.arange(1, 2 * len(hashes), 2, dtype=np.uint64))


def _in_partition(row: int, number: int, start: int) -> str:
    return f"row {start + row + 1} of partition {number}"


def _first_known(first: Types, second: Types) -> Types:
    return {name: second[name] if kind.kind == "empty" else kind for name, kind in first.items()}
