"""What a student's labels mean: which column of a sheet, or which number of a printed line, is which."""

import re

from gradfit.messages import quoted
from gradfit.teaching.check.assignment import Assignment
from gradfit.terms.plan import INTERCEPT

STEP_WORD = re.compile(r"steps?|iter(ation)?s?|epochs?", re.IGNORECASE)
STEP_LETTER = re.compile(r"index|it|[iknt#]", re.IGNORECASE)
COST_NAME = re.compile(r"(\w+[ _])?(cost|loss|error|j|mse|ssr|sse|rss)(_?hist(ory)?|\(.*\))?", re.IGNORECASE)
INTERCEPT_NAME = re.compile(r"\(?intercept\)?|bias|const(ant)?|(theta|beta|[θβbw])[_ ]?[0₀]", re.IGNORECASE)
_PARAMETER_NAME = re.compile(r"(theta|beta|slope|weights?|coef\w*?|[θβabcmw])[_ ]?([\d₀-₉]*)", re.IGNORECASE)
_DERIVATIVE_NAME = re.compile(r"[d∂](j|l|[wbmθ]_?\d*$|theta).*|.*/[d∂].*|.*(grad|deriv).*", re.IGNORECASE)
_SLOPE_NAME = re.compile(r"m|slope|(w|weights?)_?\d*", re.IGNORECASE)  # beside these, b or c is the intercept


def parameter_columns(task: Assignment, names: list[str]) -> list[str]:
    """The names that stand for parameters, in the assignment's order. There may be too few or too many."""
    if len(names) > task.size:
        names = [name for name in names if name in task.terms or not _beside_the_parameters(name)]
    if len(names) > task.size:
        known = [n for n in names if n in task.terms or INTERCEPT_NAME.fullmatch(n) or _PARAMETER_NAME.fullmatch(n)]
        names = known if len(known) >= task.size else names
    if len(names) == task.size + 1 and names[0] == INTERCEPT:  # gradfit's own history always has this column
        names = names[1:]
    if len(names) != task.size:
        return names
    if not task.intercept:
        return _slopes_in_order(task, names)
    if (intercept := _intercept_among(task, names)) is None:
        return _by_number(names)
    slopes = _slopes_in_order(task, [name for name in names if name != intercept])
    return [[intercept, *slopes][place] for place in task.order]


def _beside_the_parameters(name: str) -> bool:
    return bool(COST_NAME.fullmatch(name) or _DERIVATIVE_NAME.fullmatch(name))


def _intercept_among(task: Assignment, names: list[str]) -> str | None:
    """In y = mx + b and y = wx + b it is b. In y = a + bx, b is the slope."""
    others = [name for name in names if name not in task.terms and not _SLOPE_NAME.fullmatch(name)]
    return others[0] if len(others) == 1 else next(filter(INTERCEPT_NAME.fullmatch, names), None)


def _slopes_in_order(task: Assignment, names: list[str]) -> list[str]:
    return task.terms if {*names} == {*task.terms} else _by_number(names)


def _by_number(names: list[str]) -> list[str]:
    """w1 before w2. Other names stay as they come."""
    parts = [_PARAMETER_NAME.fullmatch(name) for name in names]
    numbered = {part[0]: (len(part[2]), part[2]) for part in parts if part and part[2]}
    return sorted(names, key=numbered.__getitem__) if len(numbered) == len(names) else names


def not_compared(names: list[str]) -> list[str]:
    return [
        f"Only the parameters were compared, and not the column {quoted(name)}."
        for name in names
        if COST_NAME.fullmatch(name)
    ]
