"""From labels to levels: which spellings are one level, the order of the levels, and the level of each row."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from gradfit import tables
from gradfit.arrays import Indexes
from gradfit.messages import Note
from gradfit.tables import Labels
from gradfit.tables.cells.codes import GAP
from gradfit.terms import calendar
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import Call, Expression, evaluate
from gradfit.terms.plan import MISSING_LEVEL, Plan


def category_labels(columns: Columns, of: Expression) -> Labels:
    """Of a column, or of an expression such as month(day), unless `columns` has labels in its place."""
    name = str(of)
    if not isinstance(of, str) and name not in columns.labels and name not in columns.worked_out:
        values = evaluate(of, columns)
        if names := calendar_levels(of):
            import polars as pl

            labels = Labels(np.fmax(values - min(names), GAP).astype(np.int64), pl.Series(list(names.values())))
        else:
            labels = Labels.of(np.where(np.isfinite(values), values, np.nan))
        columns.worked_out[name] = labels
    return columns.labels_of(name)


def calendar_levels(of: Expression) -> dict[int, str]:
    return calendar.LEVELS.get(of.function, {}) if isinstance(of, Call) else {}


def levels_of(name: str, counts: Mapping[str, int], plan: Plan) -> tuple[tuple[str, ...], list[Note]]:
    """In their declared order, or else sorted: as numbers, if they all are. A chosen baseline comes first."""
    declared = plan.type_of(name).levels or tuple(calendar_levels(plan.groupings[name]).values())
    spellings, notes = tables.merge_spellings(name, counts, plan.case_of(name))
    distinct = set(spellings.values())
    rest = sorted(distinct - {MISSING_LEVEL, *declared})
    if all(level.removeprefix("-").replace(".", "", 1).isdecimal() for level in rest):
        rest.sort(key=float)
    ordered = (*(level for level in declared if level in distinct), *rest, *distinct & {MISSING_LEVEL})
    first = level_named(plan.baselines.get(name), [*distinct])
    return tuple(dict.fromkeys(ordered if first is None else (first, *ordered))), notes


def level_named(label: str | None, levels: Sequence[str]) -> str | None:
    """The level that is spelled so, or the only one that is but for letter case."""
    if label is None:
        return None
    label = tables.as_label(label, levels)
    alike = [level for level in levels if level.casefold() == label.casefold()]
    return label if label in levels else alike[0] if len(alike) == 1 else None


def level_codes(plan: Plan, name: str, columns: Columns) -> Indexes:
    """Each row's place among a category's levels, or `UNSEEN`."""
    labels = category_labels(columns, plan.groupings[name])
    codes = [plan.code_of(name, label) for label in labels.texts]
    if labels.gaps is not None:
        return np.asarray(labels.mapped(codes, plan.code_of(name, MISSING_LEVEL)))
    return labels.codes if codes == list(range(len(codes))) else np.take(codes, labels.codes, mode="clip")


def words_among(ids: Labels) -> Counter[str]:
    """Texas and TEXAS are one state, but an id with a digit in it is exact, letter case and all."""
    if isinstance(ids.distinct, np.ndarray):
        return Counter()
    words = (ids.counts > 0) & (~ids.series.str.contains("[0-9]").to_numpy() | (ids.case == "merge"))
    return Counter(dict(zip(ids.series.filter(words).to_list(), ids.counts[words].tolist(), strict=True)))
