"""A model's prediction as one expression, in a language that runs without gradfit."""

from collections.abc import Sequence

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import Note, option, plain
from gradfit.model.coefficients import refuse_if_absorbed
from gradfit.model.model import Model
from gradfit.model.unseen import averaging_model
from gradfit.options import read_value, values
from gradfit.records import replace
from gradfit.terms.expressions import Call, name_of
from gradfit.terms.inverse import invertible
from gradfit.terms.plan import OFFSET, Factor
from gradfit.views.equation.cells import reading_notes
from gradfit.views.equation.languages import Excel, Language, Python, Sql
from gradfit.views.equation.writer import Writer, signed_sum

FORMATS = ("text", "sql", "excel", "python")


def equation(
    model: Model, format: str, columns: Sequence[str] | str | None, unseen: str | None
) -> tuple[str, list[Note]]:
    refuse_if_absorbed(model, "an equation")
    format = read_value("format", format, values.one_of(*FORMATS))
    if columns is not None and format != "excel":
        raise InputError(f"{option('columns')} applies only with {option('format', 'excel')}.")
    if unseen is not None and format == "text":
        raise InputError(f"{option('unseen')} does not apply to {option('format', 'text')}, which reads no cells.")
    if not np.isfinite(model.line.parameters).all():
        raise InputError("The run diverged, so it has no equation.")
    if format == "text":
        terms = (
            f"{slope!r}*{plain(name)}"
            for slope, name in zip(model.line.slopes.tolist(), model.plan.names, strict=True)
            if slope
        )
        offset = [] if model.plan.offset is None else [plain(name_of(model.plan.offset))]
        parts = [*[repr(model.line.intercept)] * model.plan.intercept, *terms, *offset]
        return f"{plain(_left_side(model))} = {signed_sum(parts or ['0'])}", []
    if model.plan.offset == OFFSET:
        raise InputError(
            f"An expression cannot read an offset that was given as an array. Name it with {option('offset')}."
        )
    header = model.plan.inputs if columns is None else list(map(str, read_value("columns", columns, values.items)))
    language: Language = Excel(header) if format == "excel" else Sql() if format == "sql" else Python()
    if unseen is not None and read_value("unseen", unseen, values.one_of("blank", "average")) == "average":
        model = averaging_model(model)
    model = _as_a_line(model)
    return Writer(model, language).prediction(), list(reading_notes(model.plan))


def _as_a_line(model: Model) -> Model:
    """An offset is one more term, with the slope 1, and a link is one more transformation of the target."""
    plan, line = model.plan, model.line
    if plan.offset is not None:
        plan = replace(plan, terms=(*plan.terms, (Factor(plan.offset),)))
        line = replace(line, slopes=np.append(line.slopes, 1.0), center=np.append(line.center, 0.0))
    if model.objective.is_likelihood:
        mean = plan.target if invertible(plan.target) else "mean"
        odds_against = Call("+", (Call("/", (1.0, mean)), -1.0))
        logistic = model.objective.loss == "logistic"
        plan = replace(plan, target=Call("-", (Call("log", (odds_against,)),)) if logistic else Call("log", (mean,)))
    return replace(model, plan=plan, line=line)


def _left_side(model: Model) -> str:
    target, classes = name_of(model.plan.target), model.plan.classes
    if model.objective.loss == "logistic":
        return f"logit(P({target} = {classes[1] if classes else 1}))"
    return f"log(E[{target}])" if model.objective.is_likelihood else target
