"""A Wald test and an analysis of variance, as users hold them."""

from dataclasses import asdict
from typing import Any

import numpy as np

from gradfit.analysis.hypotheses import WaldTest, anova_columns
from gradfit.messages import counted, listed
from gradfit.model.model import Model
from gradfit.views.layout.document import Document, Lines
from gradfit.views.layout.shown import Shown
from gradfit.views.numbers import number, probability
from gradfit.views.printout import errors_kind, statistic_words
from gradfit.views.tabular import Tabular


class HypothesisTest(Shown, WaldTest):
    """`f`, `p` and `df`; for one restriction, also `estimate`, `std_error`, `lower` and `upper`."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"restrictions": list(self.restrictions)}

    def _document(self) -> Document:
        lines = [
            f"Test of {listed(self.restrictions)}",
            f"{statistic_words(self.f, self.df, self.test_df)}, p {probability(self.p)}",
        ]
        if self.estimate is not None:
            interval = f"{100 * self.confidence:.4g}% interval {number(self.lower)} to {number(self.upper)}"
            lines.append(f"Estimate {number(self.estimate)}, standard error {number(self.std_error, 4)}, {interval}")
        return [Lines(lines)]


def anova(model: Model) -> Tabular:
    columns = anova_columns(model)
    inference = model.inference
    assert inference is not None
    caption = "Type II Wald tests. F times its degrees of freedom is χ²."
    if inference.test_df is not None:
        caption = f"Type II tests, against {counted(inference.test_df, 'degree')} of freedom."
    if inference.residual_sd is not None:
        caption += f" The residual sum of squares is {number(inference.residual_sd**2 * inference.residual_df)}."
    if inference.kind != "classical":
        caption += f" F is {errors_kind(inference)}."
    if (columns["df"] == 0).any():
        caption += " A term with 0 degrees of freedom adds nothing to the others."
    if np.isnan(columns["f"][columns["df"] > 0]).any():
        cause = "too few clusters" if inference.clusters else "too few rows that it does not fit exactly"
        caption += f" F is withheld where a term's covariance is singular, from {cause}."
    return Tabular(columns, caption)
