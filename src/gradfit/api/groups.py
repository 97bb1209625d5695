"""The result of a fit by group, as users hold it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from gradfit.api.result import Result
from gradfit.arrays import Floats
from gradfit.files import PathLike, check_outputs
from gradfit.fitting.grouping import Summaries
from gradfit.messages import Note
from gradfit.model import file
from gradfit.model.group_predictor import GroupPredictor
from gradfit.model.groups import Groups
from gradfit.model.predictor import PREDICT_OPTIONS
from gradfit.options import Options
from gradfit.options.keywords import PredictKeywords
from gradfit.sources.levels import UNSEEN
from gradfit.terms.expressions import name_of
from gradfit.views.groups import group_columns, groups_document
from gradfit.views.layout.document import Document
from gradfit.views.layout.shown import Shown
from gradfit.views.tabular import Tabular

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class GroupedResult(Shown, Mapping[Any, Result]):
    """Maps each group that has a fit to its result. With several columns in `by`, a key is a tuple."""

    def __init__(
        self,
        groups: Groups,
        summaries: Summaries | None = None,
        inputs: Sequence[Path] = (),
        keep_summary: bool = False,
    ) -> None:
        self.groups, self._summaries, self._inputs, self._keep_summary = groups, summaries, inputs, keep_summary

    def __getitem__(self, key: Any) -> Result:
        groups = self.groups
        if (group := groups.levels.place(key, groups.shared.plan.label_case)) == UNSEEN:
            raise KeyError(key)
        if group in groups.failures:
            raise KeyError(f"The group {key!r} has no fit. {groups.failures[group]}")
        model = groups.model(group)
        if self._summaries and group not in groups.apart:
            model = self._summaries.added_to(model, group, groups.stack_places[group])
        return Result(model, keep_summary=self._keep_summary)

    def __iter__(self) -> Iterator[Any]:
        return (key for group, key in enumerate(self.groups.levels.keys) if group not in self.groups.failures)

    def __len__(self) -> int:
        return len(self.groups.levels) - len(self.groups.failures)

    @property
    def problems(self) -> dict[Any, str]:
        """The reason for each group that has no fit, or that had a term left out."""
        return {self.groups.levels.keys[group]: why for group, why in self.groups.problems.items()}

    @property
    def notes(self) -> list[Note]:
        return list(self.groups.shared.notes)

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each group and term, with the group as the index."""
        columns = group_columns(self.groups)
        return Tabular(columns).to_pandas().set_index([*columns][1 : len(self.groups.levels.columns)], append=True)

    def to_polars(self) -> "pl.DataFrame":
        return Tabular(group_columns(self.groups)).to_polars()

    def to_dict(self) -> dict[str, Any]:
        """The object that `gradfit fit --by --json` prints. Its `table` has the columns of `to_polars()`."""
        shared = self.groups.shared
        return {
            "target": name_of(shared.plan.target),
            "by": list(shared.plan.by),
            "rows_read": shared.quality.rows_read,
            "rows_used": shared.quality.rows_used,
            "table": Tabular(group_columns(self.groups)).to_dict(),
            "notes": [{"code": note.code, "message": note.message} for note in shared.notes],
        }

    def predict(self, data: Any, **options: Unpack[PredictKeywords]) -> Floats:
        """Each row by its own group's fit; NaN, with a warning, for a row that cannot have a prediction."""
        return GroupPredictor(self.groups, Options.read(options, PREDICT_OPTIONS)).answer(data)

    def save(self, path: PathLike) -> None:
        """Write all the groups' models as one JSON file, whole or not at all."""
        check_outputs([path], self._inputs)
        file.save(self.groups, path, self._keep_summary)

    def _document(self) -> Document:
        return groups_document(self.groups)


def load(path: PathLike) -> Result | Any:
    """Open what `save` or `gradfit fit --save` wrote: a `Result` or, for a fit with `by`, a `GroupedResult`."""
    found = file.load(path)
    return GroupedResult(found, keep_summary=True) if isinstance(found, Groups) else Result(found, keep_summary=True)
