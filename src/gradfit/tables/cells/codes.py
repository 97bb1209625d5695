"""A column as labels: a code for each row. Categories, fixed effects, groups and clusters all start from these."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Indexes, Mask
from gradfit.records import cached_property, replace
from gradfit.sums import counts_by_code

GAP = -1
SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ ÷ the golden ratio, whose multiples spread evenly
_FIRST_SLOTS = 2**12  # most categories fit in so many, and they in the cache


class Labels(Struct, frozen=True, dict=True):
    codes: Indexes  # each row's place in `distinct`, or `GAP`
    distinct: Any  # a NumPy array of integers, or a Polars series of text. Some may be in no row.
    case: str | None = None  # the option `label_case`, or "keep" if the table declares its levels

    @classmethod
    def of(cls, cells: Any) -> "Labels":
        """From a NumPy array, a list, or a Polars series."""
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
            return cls._of_numbers(cells)
        import polars as pl

        from gradfit.tables.cells.missing import as_text

        cells = cells if isinstance(cells, pl.Series) else pl.Series(cells)
        if isinstance(dtype := cells.dtype, pl.Enum):
            codes = cells.to_physical()
            codes = codes.cast(pl.Int64).fill_null(GAP) if codes.has_nulls() else codes
            return cls(codes.to_numpy().astype(np.int64, copy=False), dtype.categories)
        codes, examples = _by_hash(cells.hash().to_numpy(), _FIRST_SLOTS)
        distinct = cells[examples]
        labels = cls(codes, as_text(distinct.set(distinct == 0, 0.0) if dtype.is_float() else distinct))  # −0 is 0
        return labels._arranged(np.flatnonzero(labels.distinct.is_not_null())) if cells.has_nulls() else labels

    @classmethod
    def _of_numbers(cls, values: Any) -> "Labels":
        if values.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                whole = values.astype(np.int64)
            values = whole if np.array_equal(whole, values) else values + 0.0  # −0 is 0
        codes, counts, distinct = factorized(values)
        labels = cls(codes, distinct)
        if values.dtype.kind == "f":
            return labels.renamed(labels.series.str.strip_suffix(".0").replace("NaN", None))
        vars(labels)["counts"] = counts
        return labels

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Indexes | Mask) -> "Labels":
        return replace(self, codes=self.codes[rows])

    @cached_property
    def series(self) -> Any:
        """The distinct labels, as a Polars series of text."""
        import polars as pl

        return pl.Series(self.distinct).cast(pl.String) if isinstance(self.distinct, np.ndarray) else self.distinct

    @cached_property
    def texts(self) -> list[str]:
        distinct = self.distinct
        return list(map(str, distinct.tolist()) if isinstance(distinct, np.ndarray) else distinct.to_list())

    @cached_property
    def gaps(self) -> Mask | None:
        return self.codes == GAP if self.codes.min(initial=0) == GAP else None

    @cached_property
    def counts(self) -> Indexes:
        """The rows of each distinct label."""
        return counts_by_code(self.codes if self.gaps is None else self.codes[~self.gaps], len(self.distinct))

    def counter(self) -> Counter[str]:
        return Counter({label: count for label, count in zip(self.texts, self.counts.tolist(), strict=True) if count})

    def mapped(self, values: Any, gap: Any) -> Any:
        """For each row, the one of these values that stands in its label's place."""
        return np.concatenate([values, [gap]] if len(values) else [[gap]]).take(self.codes, mode="wrap")

    def cells(self) -> Any:
        """Each row's label, as a Polars series."""
        return self.series.extend_constant(None, 1).gather(self.codes)

    def filled(self, label: str) -> "Labels":
        """With this label for the gaps."""
        codes = np.where(self.codes == GAP, len(self.distinct), self.codes)
        return Labels(codes, self.series.extend_constant(label, 1), self.case)

    def renamed(self, names: Any) -> "Labels":
        """With a new name for each distinct label. Those that get the same one merge, and a null is a gap."""
        new = Labels.of(names)
        return Labels(self.mapped(new.codes, GAP), new.distinct, self.case)

    def compacted(self) -> "Labels":
        """With only the labels that occur."""
        return self if self.counts.all() else self._arranged(np.flatnonzero(self.counts))

    def in_order(self) -> "Labels":
        """With only those that occur, sorted: as numbers if they all are, and as integers if they spell them."""
        if isinstance(self.distinct, np.ndarray):
            return self.compacted()
        present = np.flatnonzero(self.counts)
        text = self.distinct[present]
        whole, numbers = text.cast(int, strict=False), text.cast(float, strict=False)
        if not whole.has_nulls() and whole.cast(str).equals(text):
            return replace(self._arranged(present[whole.arg_sort()]), distinct=whole.sort().to_numpy())
        order = text.arg_sort().to_numpy()
        order = order if numbers.has_nulls() else order[numbers.to_numpy()[order].argsort(kind="stable")]
        return self._arranged(present[order])

    def _arranged(self, chosen: Indexes) -> "Labels":
        places = np.full(len(self.distinct), GAP)
        places[chosen] = np.arange(len(chosen))
        return Labels(self.mapped(places, GAP), self.distinct[chosen], self.case)


def joined(parts: Sequence["Labels | Any"]) -> Labels:
    """The labels of several runs of rows. A run may still be the array of numbers that it was stored as."""
    if all(isinstance(part, np.ndarray) and part.dtype == parts[0].dtype for part in parts):  # type: ignore[union-attr]
        return Labels.of(np.concatenate(parts) if len(parts) > 1 else parts[0])  # type: ignore[arg-type]
    coded = [part if isinstance(part, Labels) else Labels.of(part) for part in parts]
    if len(coded) == 1:
        return coded[0]
    import polars as pl

    union = Labels.of(pl.concat([part.series.alias("") for part in coded]))
    places = np.split(union.codes, np.cumsum([len(part.distinct) for part in coded[:-1]]))
    codes = [part.mapped(own, GAP) for part, own in zip(coded, places, strict=True)]
    return Labels(np.concatenate(codes), union.distinct, coded[0].case)


def _by_hash(hashes: Any, size: int) -> tuple[Indexes, Indexes]:
    """A code for each row, and one row of each code. Two labels share a hash about once in 2⁶⁴.

    The leading bits choose a slot in a table of about this size. Rows that lose theirs to another hash try again.
    """
    bits = min(size, 4 * len(hashes) + 2).bit_length()
    slots = (hashes >> np.uint64(64 - bits)).view(np.int64)
    table = np.full(2**bits, GAP)
    table[slots] = np.arange(len(slots))
    used = (table != GAP).nonzero()[0]
    examples = table[used]
    table[used] = np.arange(len(used))
    codes = table.take(slots, mode="clip")
    if len(losers := (hashes[examples].take(codes, mode="clip") != hashes).nonzero()[0]):
        more, others = _by_hash(hashes[losers] * SCATTER, len(losers))
        codes[losers] = more + len(examples)
        examples = np.concatenate([examples, losers[others]])
    return codes, examples


def factorized(values: Any) -> tuple[Indexes, Indexes, Any]:
    """For an array of numbers: each one's code, how often each code occurs, and the numbers in rising order."""
    kind = values.dtype
    if kind.kind in "iu" and len(values) and (span := int(values.max()) - int(low := values.min())) < 4 * len(values):
        if kind.itemsize < 8:  # a difference might not fit
            values, low = values.astype(np.int64), int(low)
        codes = (values - low if low else values).view(np.int64)
        counts = counts_by_code(codes, span + 1)
        present = np.flatnonzero(counts)
        if len(present) < len(counts):
            codes = (np.cumsum(counts > 0) - 1).take(codes)
        return codes, counts[present], (present.astype(values.dtype) + low).astype(kind, copy=False)
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return codes, counts, distinct
