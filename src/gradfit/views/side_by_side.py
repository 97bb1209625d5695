"""Several models in one table, as papers print them."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import chain

from gradfit.errors import InputError
from gradfit.messages import option, quoted, unused_name
from gradfit.model.coefficients import coefficient_columns
from gradfit.model.model import Model, Score
from gradfit.terms.expressions import name_of
from gradfit.terms.plan import Plan
from gradfit.views.coefficients import left_out
from gradfit.views.layout import html, latex, markdown
from gradfit.views.numbers import number
from gradfit.views.printout import errors_kind, model_kind, offset_name, r_squared_name
from gradfit.views.selection import Selection, columns_by_term
from gradfit.views.tabular import Tabular

_STARS = (0.1, 0.05, 0.01)


class ModelTable(Tabular):
    """A column for each model: its coefficients over their standard errors, and then its facts."""

    def __init__(self, models: Mapping[str, Model], digits: int, stars: bool, selection: Selection) -> None:
        plans = [model.plan for model in models.values()]
        labels = {term: selection.label(term) for term in selection.shown(plans)}
        cells = [_coefficient_cells(model, labels, digits, stars) for model in models.values()]
        rows = [
            [name, *(own.get(label, ("", ""))[line] for own in cells)]
            for label in dict.fromkeys(labels.values())
            for line, name in enumerate((label, ""))
        ]
        rows = [row for row in rows if any(row)]
        self._terms = len(rows)
        rows += ([selection.label(term), *marks] for term, marks in _hidden_categories(plans, set(labels)).items())
        facts = [_facts(model, selection) for model in models.values()]
        for name in dict.fromkeys(name for own in facts for name in own):
            figures = [own.get(name, "") for own in facts]
            if any(figures) and set(figures) != {_USUAL.get(name)}:
                rows.append([name, *figures])
        self._remarks = list(_remarks(list(models.values()), stars))
        columns = map(list, zip(*rows, strict=True))
        super().__init__(
            dict(zip([unused_name("term", models), *models], columns, strict=True)), " ".join(self._remarks)
        )

    def to_markdown(self) -> str:
        return markdown.as_markdown([self._table()])

    def to_html(self) -> str:
        return html.part_html(self._table())

    def to_latex(self) -> str:
        """A `tabular`, which needs no package but T1 font encoding."""
        header, *rows = latex.table_lines(self._table())
        width = len(self._columns)
        lines = [rf"\begin{{tabular}}{{l{'c' * (width - 1)}}}", r"\hline"]
        for section in ([header], rows[: self._terms], rows[self._terms :]):
            lines += [*section, r"\hline"]
        lines += (rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {latex.escaped(text)}}} \\" for text in self._remarks)
        return "\n".join([*lines, r"\end{tabular}"])


def _hidden_categories(plans: list[Plan], shown: set[str]) -> dict[str, list[str]]:
    """Each category or spline of which no coefficient is shown, and whether each model has it."""
    hidden = [
        [term for term, columns in columns_by_term(plan) if columns != [term] and shown.isdisjoint(columns)]
        for plan in plans
    ]
    present = [{*own, *map(":".join, plan.absorbed)} for own, plan in zip(hidden, plans, strict=True)]
    return {term: ["included" * (term in own) for own in present] for term in chain(*hidden)}


def _remarks(models: list[Model], stars: bool) -> Iterator[str]:
    if any(model.inference for model in models):
        yield "Standard errors are in parentheses."
        if stars:
            yield "* p < 0.1, ** p < 0.05, *** p < 0.01."
    if len({name_of(model.plan.target) for model in models}) > 1:
        yield "R² cannot be compared across different targets."


def _coefficient_cells(model: Model, labels: dict[str, str], digits: int, stars: bool) -> dict[str, tuple[str, str]]:
    """For the terms that have a label. Those of different models share a row if they have the same one."""
    columns = coefficient_columns(model)
    figures = (columns[name] for name in ("term", "coefficient", "std_error", "p"))
    cells = {}
    for term, value, error, p, absent in zip(*figures, left_out(model)[not model.plan.intercept :], strict=True):
        if (label := labels.get(term)) is None:
            continue
        if label in cells:
            raise InputError(f"{option('rename')} gives two terms of one model the name {quoted(label)}.")
        marks = "*" * sum(bool(p < level) for level in _STARS) * stars
        spread = "" if math.isnan(error) else f"({_rounded(error, digits)})"
        cells[label] = ("left out", "") if absent else (_rounded(value, digits) + marks, spread)
    return cells


def _rounded(value: float, digits: int) -> str:
    """To `digits` decimals, and more where that would leave fewer than two significant digits."""
    if not value or not math.isfinite(value):
        return number(value)
    if not 1e-6 <= abs(value) < 1e13:
        return f"{value:.{max(digits - 1, 1)}e}"
    return f"{value:.{max(digits, 1 - math.floor(math.log10(abs(value))))}f}"


_USUAL = {"Fit": "Least squares", "Standard errors": "classical"}  # not worth a row if all the models have them


def _facts(model: Model, selection: Selection) -> dict[str, str]:
    quality = model.quality
    inference = model.inference
    likelihood = model.objective.is_likelihood
    return {
        "Target": selection.label(name_of(model.plan.target)),
        "Fit": model_kind(model),
        "Weights": (model.plan.weights or "yes") if quality.weighted else "",
        "Offset": offset_name(model),
        "Fixed effects": ", ".join(selection.label(":".join(names)) for names in model.plan.absorbed),
        **_instruments(model, selection),
        "Standard errors": "" if inference is None else errors_kind(inference, briefly=True),
        "Observations": f"{quality.rows_used:,}",
        r_squared_name(quality.centered): _share(None if likelihood else quality.r_squared),
        "Adjusted R²": _share(inference.adjusted_r_squared if inference else None),
        "Within R²": _share(model.absorbed.within_r_squared if model.absorbed else None),
        "Deviance explained": _share(quality.r_squared if likelihood else None),
        "Log-likelihood": _share(quality.log_likelihood),
        **_held_out("Holdout", model.holdout),
        **_held_out(f"{model.folds}-fold", model.cross_validation),
    }


def _instruments(model: Model, selection: Selection) -> dict[str, str]:
    if (found := model.instruments) is None:
        return {"Instruments": ""}
    columns = dict.fromkeys(re.sub(r"\[.*?]", "", name) for name in found.names)
    strengths = {f"First-stage F of {selection.label(term)}": number(f, 4) for term, f in found.first_stage.items()}
    return {"Instruments": ", ".join(map(selection.label, columns)), **strengths}


def _held_out(name: str, score: Score | None) -> dict[str, str]:
    """Scores are in the units of the target's column, so those of `price` and of `log(price)` share their rows."""
    if score is None:
        return {}
    if score.mean_deviance is not None:
        return {f"{name} mean deviance": number(score.mean_deviance, 4), f"{name} AUC": _share(score.auc)}
    return {
        f"{name} {r_squared_name(score.centered)} of {score.scale}": _share(score.r_squared),
        f"{name} RMSE of {score.scale}": number(score.rmse, 4),
    }


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
