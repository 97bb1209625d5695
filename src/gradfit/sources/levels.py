"""The levels of the columns that `absorb` and `by` name: found in the training rows, and looked up for new ones."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit import tables
from gradfit.arrays import Indexes
from gradfit.messages import quoted
from gradfit.passes.keys import Key, combined
from gradfit.records import cached_property
from gradfit.tables import Labels
from gradfit.terms.columns import Columns
from gradfit.terms.expressions import in_single_precision
from gradfit.terms.plan import UNSEEN, Plan

__all__ = ["UNSEEN", "Levels"]

Label = int | str
_SECONDS_A_DAY = 86_400
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d+)?")


class Levels(Struct, frozen=True, dict=True):
    """Of one column or a combination. `labels` has a list for each column, with an entry for each level."""

    columns: tuple[str, ...]
    labels: tuple[list[Label], ...]

    @classmethod
    def of(cls, columns: tuple[str, ...], labels: Sequence[Labels]) -> tuple[Key, "Levels"]:
        """Those that occur, and each row's. The labels are in order, and have no gaps."""
        key = combined([Key(own.codes, own.counts) for own in labels])
        distinct = (own.distinct if len(labels) == 1 else own.distinct[own.codes[key.examples]] for own in labels)
        return key, cls(columns, tuple(np.asarray(each).tolist() for each in distinct))

    def __len__(self) -> int:
        return len(self.labels[0])

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @cached_property
    def keys(self) -> list[Any]:
        """As users name the levels: a label, or for several columns a tuple of them."""
        return self.labels[0] if len(self.columns) == 1 else list(zip(*self.labels, strict=True))

    def spelled(self, place: int) -> str:
        return ":".join(str(labels[place]) for labels in self.labels)

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def _loose_places(self) -> dict[str | None, dict[Any, int]]:
        return {}

    def place(self, key: Any, label_case: str | None) -> int:
        """A number or a date may be given as text or as itself, and a word in another letter case."""
        if (found := self._places.get(key)) is not None:
            return found
        if label_case not in self._loose_places:
            places = self._loose_places[label_case] = {}
            for at, own in enumerate(self.keys):
                loose = _loose(own, label_case)
                places[loose] = UNSEEN if loose in places else at
        return self._loose_places[label_case].get(_loose(key, label_case), UNSEEN)

    @cached_property
    def _numbers(self) -> Indexes | None:
        """The labels as an array, which is in order, if they are integers."""
        return np.array(self.keys) if len(self.columns) == 1 and isinstance(self.keys[0], int) else None

    def _places_of(self, given: "Levels", label_case: str | None) -> Indexes:
        own, wanted = self._numbers, given._numbers
        if own is not None and wanted is not None and own.dtype == wanted.dtype == np.int64:
            near = np.minimum(np.searchsorted(own, wanted), len(own) - 1)
            return np.where(own[near] == wanted, near, UNSEEN)
        return np.array([self.place(level, label_case) for level in given.keys])

    def find(self, columns: Columns, plan: Plan) -> tuple[Indexes, dict[int, str]]:
        """Each row's level, and why for those that are `UNSEEN`."""
        labels, places = [_labels(columns, name, plan) for name in self.columns], np.full(len(columns), UNSEEN)
        complete, reasons = np.ones(len(columns), dtype=bool), dict[int, str]()
        for name, own in zip(self.columns, labels, strict=True):
            if own.gaps is not None:
                complete &= ~own.gaps
                reasons |= dict.fromkeys(np.flatnonzero(own.gaps).tolist(), f"{quoted(name)} is missing")
        if complete.any():
            rows = np.flatnonzero(complete)
            key, given = Levels.of(self.columns, [(own[rows] if reasons else own).in_order() for own in labels])
            places[rows] = self._places_of(given, plan.label_case).take(key.codes)
            for row, code in np.column_stack([rows, key.codes])[places[rows] == UNSEEN].tolist():
                reasons[row] = f"unseen level {quoted(given.spelled(code))} in {quoted(self.name)}"
        return places, reasons


def _loose(key: Any, label_case: str | None) -> Any:
    if isinstance(key, tuple):
        return tuple(_loose(label, label_case) for label in key)
    if isinstance(key, float) and not key.is_integer() and in_single_precision(float(str(np.float32(key)))) == key:
        key = np.float32(key)
    label = key if isinstance(key, str) else str(key).removesuffix(".0")
    if moment := _MOMENT.fullmatch(label):
        label = f"{moment[1]} {moment[2]}{(moment[3] or '').rstrip('.0')}".removesuffix(" 00:00:00")
    # Texas and TEXAS are one state, but an id with a digit in it is exact, letter case and all.
    folds = label_case == "merge" or (not re.search("[0-9]", label) and tables.ignores_case(label, label_case))
    return label.casefold() if folds else label


def _labels(columns: Columns, name: str, plan: Plan) -> Labels:
    """In format 2, a key that was also used as a date has its levels in ISO 8601, to the second."""
    if (column := plan.type_of(name)).kind != "date" or column.labelled:
        return columns.labels_of(name)
    moments = np.rint(columns[name] * _SECONDS_A_DAY).astype("datetime64[s]")
    return Labels.of([None if text == "NaT" else text for text in np.datetime_as_string(moments, "auto").tolist()])
