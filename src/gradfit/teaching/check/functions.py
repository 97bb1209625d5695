"""Calling a student's gradient or cost function, and comparing what it returns."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import plain, quoted
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.digits import DOUBLE_DRIFT, SINGLE_DRIFT, all_float32
from gradfit.teaching.check.findings import VERDICTS, Difference, Finding
from gradfit.teaching.check.loops import Loop, SideBySide, in_parts
from gradfit.teaching.check.search import Loops, Search

_Role = Literal["gradient", "cost_function"]
_FIRST = {"theta", "w", "weights", "beta", "params"}
_PROBES = 4
_MOST_CELLS = 5e7  # in all the unusual loops of one kind, for each probe


def check_function(task: Assignment, role: _Role, function: Callable[..., Any], data: Any, y: Any) -> Finding:
    """It is called with X and y in the dimensions that the student holds them in, since a broadcast depends on those.

    Some functions want a column of ones in X, and others add the intercept themselves. Both are tried.
    """
    if not callable(function):
        raise InputError(f"{role} must be a function of (X, y, theta) or of (X, y, w, b). Got {quoted(function)}.")
    search = Search(task, role)
    names = _arguments_of(function)
    apart = "w" in names
    targets = task.y[:, None] if np.ndim(y) == 2 else task.y
    thetas = _probes(task, search.exact)
    readings = []
    failures = []
    for x in _layouts(task, search.exact, 0 if y is None else np.ndim(data), apart):
        at_hand = (
            {"X": x, "y": targets, "theta": at[task.order], "w": at[1:] if x.ndim == 2 else at[1], "b": at[0]}
            for at in thetas
        )
        try:
            returned = np.array([_call(task, role, function, {name: at[name] for name in names}) for at in at_hand])
        except InputError as failure:
            failures.append(failure)
        else:
            readings += list(returned.swapaxes(0, 1))
    if not readings:
        how = f"({', '.join(names)})" + f", with {task.names[0]} first in theta" * (not apart)
        heading = f"{role} cannot be checked. It is called as {role}{how}."
        raise InputError("\n".join([heading, *(f"- {failure}" for failure in failures)])) from failures[0].__cause__
    findings = []
    for thorough in (False, True):
        findings += [_compare(search, thetas, returned, thorough) for returned in readings]
        best = min(findings, key=lambda finding: (VERDICTS.index(finding.verdict), len(finding.causes)))
        if best.verdict != "unexplained":
            break
    return best


def _arguments_of(function: Callable[..., Any]) -> list[str]:
    """The parameters are last, unless it names them first, as SciPy's optimizers ask."""
    try:
        taken = inspect.signature(function).parameters.values()
    except ValueError:
        return ["X", "y", "theta"]
    needed = [each.name for each in taken if each.default is each.empty and each.kind < each.VAR_POSITIONAL]
    parameters = ["w", "b"] if len(needed) == 4 else ["theta"]
    return [*parameters, "X", "y"] if _FIRST.intersection(needed[:1]) else ["X", "y", *parameters]


def _layouts(task: Assignment, right: Loop, dimensions: int, apart: bool) -> Iterator[Floats]:
    if not apart:
        yield right.x[task.order].T
    if apart or (task.added_ones and task.terms):
        if dimensions != 2 and len(task.terms) == 1:
            yield right.x[1]
        if dimensions != 1 or apart:
            yield right.x[1:].T


def _probes(task: Assignment, right: Loop) -> Floats:
    """Rows of θ: the start, and round numbers at which every term matters about as much as the target.

    The start is tried twice, so that what a function keeps from its last call is known.
    """
    sizes = np.linalg.norm(right.x, axis=1)
    target = np.linalg.norm(task.y) if task.loss.quadratic else np.sqrt(task.rows / task.size)
    drawn = (
        (target or 1.0) / np.where(sizes > 0, sizes, 1.0) * np.random.default_rng(0).normal(size=(_PROBES, len(sizes)))
    )
    drawn[:, 0] *= task.intercept
    return np.array([right.start, right.start, *([float(f"{value:.2g}") for value in row] for row in drawn)])


def _call(task: Assignment, role: _Role, function: Callable[..., Any], arguments: dict[str, Any]) -> list[Floats]:
    """Each way to read what it returns: a gradient of w and b may have either first."""
    given = "With " + ", ".join(f"{name} of shape {np.shape(value)}" for name, value in arguments.items())
    try:
        with np.errstate(all="ignore"):
            returned = function(*(value.copy() for value in arguments.values()))
    except Exception as error:
        raise InputError(f"{given}, it raised {type(error).__name__}: {plain(str(error))}") from error
    if returned is None:
        raise InputError(f"{given}, it returned None. Is its return statement missing?")
    try:
        parts = [np.asarray(part) for part in (returned if isinstance(returned, list | tuple) else [returned])]
        values = np.concatenate([part.ravel() for part in parts]).astype(float, casting="same_kind")
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{given}, it returned {quoted(returned)}, and not numbers.") from None
    of_w_and_b = role == "gradient" and "w" in arguments
    if len(values) != (size := len(task.x) if of_w_and_b else task.size if role == "gradient" else 1):
        shape = parts[0].shape if len(parts) == 1 else [part.shape for part in parts]
        wanted = "one derivative for each parameter" if role == "gradient" else "one number"
        unsummed = task.rows in parts[0].shape
        hint = " Sum over the rows, and see that the predictions and y have the same shape." if unsummed else ""
        raise InputError(f"{given}, it returned the shape {shape}. It should return {wanted}: {size} in all.{hint}")
    return [values[task.order], np.roll(values, 1)[task.order]] if of_w_and_b else [values]


def _returned_by(search: Search, loops: Loops, thetas: Floats, previous: Floats, reordered: bool) -> Floats:
    """As [loop, θ, number]. A loop that reports in another order may also take θ in that order: `reordered`."""
    task = search.task
    values = []
    for part in in_parts(task, range(len(loops)), len(thetas)):
        together = SideBySide(task, [loops[place] for place in part])
        reported = together.reported
        taken = reported if reordered else np.broadcast_to(search.exact.reported, reported.shape)
        theta = (thetas[:, task.order] @ taken.swapaxes(1, 2))[..., None]
        if search.of_costs:
            values.append(together.costs(theta))
        else:
            left_behind = (previous @ reported.swapaxes(1, 2))[..., None]
            values.append((together.times * together.derivatives(theta, left_behind)["gradient"])[..., 0] @ reported)
    return np.concatenate(values)


@np.errstate(all="ignore")
def _compare(search: Search, thetas: Floats, calls: Floats, thorough: bool) -> Finding:
    thetas = thetas[1:]
    previous = calls[:-1]
    returned = calls[1:]
    drift = SINGLE_DRIFT if all_float32(returned) else DOUBLE_DRIFT

    def agreeing(loops: Loops, reordered: bool = False) -> Any:
        values = _returned_by(search, loops, thetas, previous, reordered)
        return np.isfinite(values) & (np.abs(returned - values) <= drift * np.abs(values).max(axis=1, keepdims=True))

    def fitting(loops: Loops) -> list[Loop]:
        if not loops or len(loops) * search.task.x.size > _MOST_CELLS:
            return []
        fits = agreeing(loops).all(axis=(1, 2)) | agreeing(loops, reordered=True).all(axis=(1, 2))
        return [loops[place] for place in np.flatnonzero(fits)]

    # A gradient is that of the parameters that it is given, whatever units a run may report in.
    close = agreeing(tuple(loop for loop in search.right if loop.reported is search.exact.reported))
    if close.all(axis=(1, 2)).any():
        return Finding(search.subject, None, [], [f"It returned the right numbers at {len(returned)} values of theta."])
    expected = _returned_by(search, search.right[:1], thetas, previous, False)[0]
    ratios = (returned * expected).sum(axis=0) / (expected**2).sum(axis=0)
    loops = search.further(fitting, np.inf, ratios, confirmed=True) if thorough else fitting(search.usual)
    probe, place = np.argwhere(~close[0])[0]
    name = "the cost" if search.of_costs else f"the derivative for {search.names[place]}"
    got = returned[probe, place]
    right = expected[probe, place]
    theta = thetas[probe, search.task.order].tolist()
    difference = Difference(name, got, right, theta=theta, factor=got / right)
    causes = list(dict.fromkeys(cause for loop in loops for cause in loop.causes))
    return Finding(search.subject, difference, causes, together=thorough)
