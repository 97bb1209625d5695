"""Predictions in which each row takes the line of its own group."""

import numpy as np

from gradfit.arrays import Floats, Mask, Matrix
from gradfit.messages import option, quoted
from gradfit.model.extrapolation import outside
from gradfit.model.groups import Groups
from gradfit.model.predict import expected
from gradfit.model.predictor import Predictor
from gradfit.model.relations import undetermined
from gradfit.options import Options
from gradfit.options.conflicts import refuse
from gradfit.sources.levels import UNSEEN
from gradfit.terms.columns import Columns
from gradfit.terms.matrix import dense


class GroupPredictor(Predictor):
    def __init__(self, groups: Groups, options: Options, residuals: bool = False) -> None:
        refuse(options, ("unseen",), f"does not apply to fits {option('by')} group: a new group has no line")
        super().__init__(groups.shared, options, None, residuals)
        self._groups = groups
        self._delicate = [*groups.failures, *(group for group, model in groups.apart.items() if model.relations)]

    def _values(
        self, columns: Columns, x: Matrix, offset: Floats | None, exempt: Mask | None
    ) -> tuple[Floats, dict[int, str], Mask | None]:
        groups, plan, x = self._groups, self.model.plan, dense(x)
        places, problems = groups.levels.find(columns, plan)
        slopes, center, level = (part.take(places, axis=0) for part in groups.lines)
        values = level + np.einsum("ij,ij->i", x - center, slopes) + (0.0 if offset is None else offset)

        rows = np.flatnonzero(np.isin(places, self._delicate) & (places != UNSEEN))
        rows = rows[np.argsort(places[rows], kind="stable")]
        found, starts = np.unique(places[rows], return_index=True)
        for group, own in zip(found.tolist(), np.split(rows, starts[1:]), strict=False):
            if group in groups.failures:
                why = f"its group, {quoted(groups.levels.spelled(group))}, has no fit. {groups.failures[group]}"
                problems |= dict.fromkeys(own.tolist(), why.rstrip("."))
            else:
                problems |= {int(own[row]): why for row, why in undetermined(groups.apart[group], x[own]).items()}
        reach = self.model.reach if groups.reach is None else groups.reach.take(places, axis=0)
        return expected(self.model, values)[:, None], problems, outside(plan, reach, x)
