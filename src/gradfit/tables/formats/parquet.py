"""Parquet files."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil
from pathlib import Path

import polars as pl

from gradfit.tables.formats.frames import Lazy, chunk_rows
from gradfit.tables.raw import Places, RawTable

# The most cells to decode at once.
SLAB_CELLS = 12_000_000


class Parquet(Lazy):
    rows: int

    def __init__(self, path: Path, name: str, constants: Mapping[str, str]) -> None:
        """`constants` are the columns that a partitioned folder keeps in its paths, as in `year=2024/`."""
        self.name, self.places = name, Places(file=name)
        with self._failures():
            # pandas stores an index that has no name under such a one. It is no column, here as in a data frame.
            query = pl.scan_parquet(path, glob=False, hive_partitioning=False).select(
                pl.exclude("^__index_level_[0-9]+__$")
            )
            stored = query.collect_schema()
            self.rows = query.select(pl.len()).collect().item()
            self.query = query.with_columns(
                pl.lit(value).alias(key) for key, value in constants.items() if key not in stored
            )
            schema = self.query.collect_schema()
            self.group_rows = self.rows
            if self.rows * len(schema) > SLAB_CELLS:
                # Polars does not tell the size of a row group, but gives each one a chunk of its own.
                self.group_rows = query.select(pl.nth(0)).head(2**21).collect().to_series().chunk_lengths()[0]
        self.name_columns(schema.names(), schema.dtypes())
        self.size = max(8 * self.rows * len(schema), path.stat().st_size)

    def _frames(self, query: pl.LazyFrame, columns: int, small: bool) -> Iterator[pl.DataFrame]:
        # Left to itself, Polars reads far ahead, and decodes several row groups at a time.
        slabs = min(ceil(self.group_rows * columns / SLAB_CELLS), 16)
        if small:
            rows, step = chunk_rows(columns, small), max(6, columns // 32) if slabs > 1 else columns
        elif slabs > 1:  # pyarrow puts a million rows in a group, so it is taken in parts, a few columns at a time
            rows, step = ceil(self.group_rows / slabs), max(6, columns // 32)
        else:
            group = max(self.group_rows, 1)
            rows, step = max(SLAB_CELLS // 2 // (group * columns), 1) * group, columns
        for start in range(0, self.rows, rows):
            stripes = (pl.nth(range(at, min(at + step, columns))) for at in range(0, columns, step))
            slab = [cells for stripe in stripes for cells in query.select(stripe).slice(start, rows).collect()]
            yield from pl.DataFrame(slab).iter_slices(chunk_rows(columns, small))

    def split(self, count: int) -> Sequence[RawTable]:
        pieces = []
        for start, stop in pairwise(sorted({self.rows * index // count for index in range(count + 1)})):
            piece = copy.copy(self)
            piece.query, piece.rows = self.query.slice(start, stop - start), stop - start
            piece.places = replace(self.places, first=start + 1)
            pieces.append(piece)
        return pieces
