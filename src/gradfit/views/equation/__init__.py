"""A model's prediction as one expression, in a language that runs without gradfit."""

from collections.abc import Sequence

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import option, plain
from gradfit.model.coefficients import refuse_if_absorbed
from gradfit.model.model import Model
from gradfit.options import read_value, values
from gradfit.terms.expressions import name_of
from gradfit.views.equation.languages import Excel, Language, Python, Sql
from gradfit.views.equation.writer import Writer, signed_sum

FORMATS = ("text", "sql", "excel", "python")


def equation(model: Model, format: str, columns: Sequence[str] | str | None = None) -> str:
    refuse_if_absorbed(model, "an equation")
    format = read_value("format", format, values.one_of(*FORMATS))
    if columns is not None and format != "excel":
        raise InputError(f"{option('columns')} applies only with {option('format', 'excel')}.")
    if not np.isfinite(model.line.parameters).all():
        raise InputError("The run diverged, so it has no equation.")
    if format == "text":
        terms = (
            f"{slope!r}*{plain(name)}"
            for slope, name in zip(model.line.slopes.tolist(), model.plan.names, strict=True)
            if slope
        )
        parts = [*[repr(model.line.intercept)] * model.plan.intercept, *terms]
        return f"{plain(name_of(model.plan.target))} = {signed_sum(parts or ['0'])}"
    header = model.plan.features if columns is None else list(map(str, read_value("columns", columns, values.items)))
    language: Language = Excel(header) if format == "excel" else Sql() if format == "sql" else Python()
    return Writer(model, language).prediction()
