"""Counts of what the rows hold, from which a plan is made, and against which it is checked. Tallies merge."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from gradfit import limits
from gradfit.arrays import Mask
from gradfit.errors import InputError
from gradfit.messages import Note, option, quoted
from gradfit.tables import Labels
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import Expression, columns_in
from gradfit.terms.extents import Extent, extents_despite_gaps, extents_of, merged_extents
from gradfit.terms.levels import category_labels, words_among
from gradfit.terms.request import Request
from gradfit.terms.roles import Census


class Tally(Struct, frozen=True):
    """A row is eligible if it has a target and a weight above zero. All but the first three counts are of those."""

    rows: int
    without_target: int
    eligible: int
    complete: int  # rows that lack no feature
    featureless: int
    gaps: Counter[str]
    sums: dict[str, float]
    labels: dict[str, Counter[str]]
    incomplete_labels: dict[str, Counter[str]]
    censuses: dict[str, Census]
    notes: tuple[Note, ...]
    extents: dict[str, Extent]  # of the complete rows
    incomplete_extents: dict[str, Extent]  # of the others, unless they are sure to be dropped
    passed_over: int  # rows that `where` left out, which are in no other count
    clusters: dict[str, Counter[str]]  # those of their labels that may be spellings of one another

    def merge(self, other: "Tally") -> "Tally":
        labels = {name: counts + other.labels[name] for name, counts in self.labels.items()}
        for name, counts in labels.items():
            _check_levels(name, len(counts))
        return Tally(
            self.rows + other.rows,
            self.without_target + other.without_target,
            self.eligible + other.eligible,
            self.complete + other.complete,
            self.featureless + other.featureless,
            self.gaps + other.gaps,
            {name: total + other.sums[name] for name, total in self.sums.items()},
            labels,
            {name: counts + other.incomplete_labels[name] for name, counts in self.incomplete_labels.items()},
            {name: census.merge(other.censuses[name]) for name, census in self.censuses.items()},
            tuple(dict.fromkeys(self.notes + other.notes)),
            merged_extents(self.extents, other.extents),
            merged_extents(self.incomplete_extents, other.incomplete_extents),
            self.passed_over + other.passed_over,
            {name: counts + other.clusters[name] for name, counts in self.clusters.items()},
        )


def _check_levels(name: str, count: int) -> None:
    if count > limits.LEVELS:
        raise InputError(f"Column {quoted(name)} has more levels than the limit, {limits.LEVELS:,}. Leave it out.")


def eligible_rows(columns: Columns, target: list[str], weights: str | None) -> Mask:
    eligible = ~columns.incomplete(target)
    if weights is None:
        return eligible
    values = columns[weights]
    if (bad := eligible & ~((values >= 0) & (values < np.inf))).any():
        value = values[bad.argmax()]
        fault = "missing" if np.isnan(value) else f"negative ({value:g})" if value < 0 else "infinite"
        raise InputError(
            f"The weight in {columns.place(bad)}, column {quoted(weights)}, is {fault}. "
            f"{option('weights')} must be zero or more in every row."
        )
    return np.asarray(eligible & (values > 0))


def tally(
    whole: Columns,
    request: Request,
    features: tuple[str, ...],
    numeric: Sequence[str],
    categories: Mapping[str, Expression],
    doubtful: list[str],
) -> Tally:
    """Each `doubtful` column gets a census."""
    target = columns_in(request.target)
    columns = whole.where(eligible_rows(whole, target, request.weights))
    incomplete = columns.incomplete(features)
    if request.missing == "error" and incomplete.any():
        name = next(name for name in features if name in columns.gaps and columns.gaps[name][incomplete.argmax()])
        raise InputError(
            f"Column {quoted(name)} is missing in {columns.place(incomplete)}. "
            f"Use {option('missing', 'drop')} to leave such rows out, or {option('missing', 'fill')} to keep them."
        )
    labels, gapped = {name: category_labels(columns, of) for name, of in categories.items()}, incomplete.any()
    clusters = {name: columns.stored_labels(name) for name in request.clusters if name not in categories}
    with np.errstate(over="ignore"):
        sums = dict(zip(numeric, columns.side_by_side(numeric).sum(axis=0).tolist(), strict=True))
        sums |= {name: float(np.nansum(columns[name])) for name in columns.gaps if name in sums}
    fillable = request.missing != "drop" and gapped
    return Tally(
        len(whole),
        int(whole.incomplete(target).sum()),
        len(columns),
        len(columns) - int(incomplete.sum()),
        int(columns.blank(features).sum()),
        Counter({name: int(gaps.sum()) for name, gaps in columns.gaps.items()}),
        sums,
        {name: _counter(name, own) for name, own in labels.items()},
        {name: _counter(name, own[incomplete]) if gapped else Counter() for name, own in labels.items()},
        {name: Census.of(columns, name) for name in doubtful},
        whole.notes,
        extents_of(columns.where(~incomplete), numeric, request.weights),
        extents_despite_gaps(columns.where(incomplete), numeric, request.weights) if fillable else {},
        whole.passed_over,
        {name: words_among(own) if isinstance(own, Labels) else Counter() for name, own in clusters.items()},
    )


def _counter(name: str, labels: Labels) -> Counter[str]:
    _check_levels(name, int(np.count_nonzero(labels.counts)))
    return labels.counter()
