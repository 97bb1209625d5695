"""A logistic target that is two labels. It becomes 0 and 1 as it is read, so nothing later knows of the labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit import tables
from gradfit.errors import InputError
from gradfit.messages import counted, listed, option, quoted
from gradfit.options import Options
from gradfit.options.conflicts import refuse
from gradfit.terms.columns import Columns
from gradfit.terms.levels import level_named
from gradfit.terms.plan import Plan

Classes = tuple[str, ...]  # the labels that count as 0 and as 1; none, for a target that is a number


def classes_of(name: str, counts: Counter[str], declared: Sequence[str], options: Options) -> Classes:
    """Unless `positive` says otherwise, true or yes counts as 1, or else the later level."""
    found = set(tables.merge_spellings(name, counts, options.reading.label_case)[0].values())
    labels = [label for label in declared if label in found] + sorted(found.difference(declared))
    if len(labels) != 2:
        remedy = f" Choose rows with {option('where')}, or write a condition such as I({name} == {quoted(labels[0])})."
        raise InputError(
            f"A logistic target needs two labels, and {quoted(name)} has {counted(len(labels), 'label')}: "
            f"{listed(map(quoted, labels))}.{remedy if len(labels) > 2 else ''}"
            if labels
            else f"No row has a value for the target {quoted(name)}."
        )
    if (wanted := options.model.positive) is None:
        positive = labels[0] if labels[0].casefold() in ("true", "yes") else labels[1]
    elif (positive := level_named(wanted, labels) or "") == "":
        raise InputError(
            f"{option('positive', wanted)} is no label of {quoted(name)}, which has {listed(map(quoted, labels))}."
        )
    return labels[labels[0] == positive], positive


def with_outcomes(columns: Columns, name: str, classes: Classes) -> Columns:
    labels = columns.labels_of(name)
    zero, one = (tables.same_labels(labels, label) for label in classes)
    if (others := labels.mapped(~(zero | one), False)).any():
        raise InputError(
            f"The target {quoted(name)} is {quoted(labels.texts[labels.codes[others.argmax()]])} in "
            f"{columns.place(others)}, and its two labels are {listed(map(quoted, classes))}."
        )
    return columns.with_column(name, labels.mapped(one, np.nan))


def outcomes(y: Any, options: Options, trained: Plan | None) -> tuple[Any, Classes]:
    """For a target that is given apart from the features."""
    classes = trained.classes if trained else ()
    if not (classes or options.objective.loss == "logistic"):
        return y, classes
    if hasattr(y, "dask"):
        refuse(options, ("positive",), "needs the target in the table, or in memory")
        return y, classes
    cells = np.asarray(y)
    plain_numbers = cells.dtype.kind in "fiub" and not classes and options.model.positive is None
    if plain_numbers or cells.shape[:1] != (cells.size,):
        return y, classes
    labels = tables.Labels.of(cells.ravel() if cells.dtype.kind in "fiu" else cells.ravel().astype(str))
    labels = labels.renamed(labels.series.replace(["nan", "None", "<NA>"], None))
    declared = list(map(str, getattr(getattr(y, "dtype", None), "categories", ())))
    classes = classes or classes_of("y", labels.counter(), declared, options)
    values = with_outcomes(Columns({}, range(len(cells)), labels={"y": labels}), "y", classes)["y"]
    return type(labels.series)(values) if hasattr(y, "name") else values, classes  # a series may have gaps
