"""`table`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from gradfit.api.result import Result
from gradfit.errors import InputError
from gradfit.options import read_value, values
from gradfit.terms.plan import INTERCEPT
from gradfit.views.selection import Selection
from gradfit.views.side_by_side import ModelTable


def table(
    results: Result | Iterable[Result] | Mapping[str, Result],
    digits: int = 3,
    stars: bool = True,
    keep: str | Iterable[str] | None = None,
    drop: str | Iterable[str] | None = None,
    rename: str | Mapping[str, str] | None = None,
) -> ModelTable:
    """Set models side by side. The table has `to_markdown()`, `to_latex()` and `to_html()`.

    Args:
        results: Fitted or loaded models. A dict gives their columns its keys for titles.
        digits: Decimal places. A small figure gets more.
        stars: Whether to mark p below 0.1, 0.05 and 0.01.
        keep: The terms or categories to show, in this order. Default: all.
        drop: Those to hide. A hidden category gets one row, which says that it is included.
        rename: New labels for terms, categories, the target or fixed effects, as in `{"educ": "Education"}`.
    """
    if not isinstance(results, Mapping):
        several = results if isinstance(results, Iterable) else [results]
        results = {f"({number})": result for number, result in enumerate(several, 1)}
    if not results or isinstance(digits, Result) or not all(isinstance(result, Result) for result in results.values()):
        raise InputError("table takes one or more results of fit or load, in a list or a dict.")
    models = {str(title): result.model for title, result in results.items()}
    selection = Selection(
        None if keep is None else read_value("keep", keep, _terms),
        [] if drop is None else read_value("drop", drop, _terms),
        {} if rename is None else read_value("rename", rename, _labels),
    )
    digits = read_value("digits", digits, values.whole(0, 15))
    return ModelTable(models, digits, read_value("stars", stars, values.switch), selection)


def _items(given: Any) -> list[Any]:
    """In text, brackets and double quotes protect a comma."""
    return (
        [item.strip().strip('"') for item in values.split_at(",", given)]
        if isinstance(given, str)
        else values.items(given)
    )


def _term(name: Any) -> str:
    """As the table prints it. A formula has `C(year)` for `year`."""
    name = re.sub(r"\bC\(([^()]*)\)", r"\1", values.text(name).strip())
    return INTERCEPT if name == "Intercept" else name


def _terms(given: Any) -> list[str]:
    return list(map(_term, _items(given)))


def _labels(given: Any) -> dict[str, str]:
    pairs = given.items() if isinstance(given, Mapping) else [values.split_at("=", str(item)) for item in _items(given)]
    if not all(len(pair) == 2 and values.text(pair[1]).strip() for pair in pairs):
        raise values.Expected("a new name for each old one, such as educ=Education, or in Python {'educ': 'Education'}")
    return {_term(old): str(new).strip() for old, new in pairs}
