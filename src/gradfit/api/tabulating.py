"""`table`."""

from collections.abc import Iterable, Mapping

from gradfit.api.result import Result
from gradfit.errors import InputError
from gradfit.options import read_value, values
from gradfit.views.side_by_side import ModelTable


def table(results: Result | Iterable[Result] | Mapping[str, Result], digits: int = 3, stars: bool = True) -> ModelTable:
    """Set models side by side. The table has `to_markdown()`, `to_latex()` and `to_html()`.

    Args:
        results: Fitted or loaded models. A dict gives their columns its keys for titles.
        digits: Decimal places. A small figure gets more.
        stars: Whether to mark p below 0.1, 0.05 and 0.01.
    """
    if not isinstance(results, Mapping):
        several = results if isinstance(results, Iterable) else [results]
        results = {f"({number})": result for number, result in enumerate(several, 1)}
    if not results or isinstance(digits, Result) or not all(isinstance(result, Result) for result in results.values()):
        raise InputError("table takes one or more results of fit or load, in a list or a dict.")
    models = {str(title): result.model for title, result in results.items()}
    return ModelTable(
        models, read_value("digits", digits, values.whole(0, 15)), read_value("stars", stars, values.switch)
    )
