"""Calling a student's gradient or cost function, and comparing what it returns."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.errors import InputError
from gradfit.messages import plain, quoted
from gradfit.teaching.check.assignment import Assignment, StudentFunction
from gradfit.teaching.check.digits import DOUBLE_DRIFT, SINGLE_DRIFT
from gradfit.teaching.check.findings import VERDICTS, Cause, Difference, Finding
from gradfit.teaching.check.loops import Loop
from gradfit.teaching.check.mistakes import BROADCAST, FACTORS, NOT_RESET, factor_of, mistaken_loops, right_loops

_Role = Literal["gradient", "cost_function"]
_PROBES = 4
_COSTS = {"half-mse": "Σu²/(2m)", "mse": "Σu²/m", "ssr": "Σu²", "half-ssr": "Σu²/2"}


class Shapes(Struct, frozen=True):
    """The dimensions of X and y as the student holds them, since a broadcast depends on those. None for a table."""

    x: int | None
    y: int


def check_function(task: Assignment, shapes: Shapes, role: _Role, function: StudentFunction) -> Finding:
    """Some functions want a column of ones in X, and others add the intercept themselves. Both are tried."""
    if not callable(function):
        raise InputError(f"{role} must be a function of (X, y, theta). Got {quoted(function)}.")
    right, findings, failures = right_loops(task)[0], [], []
    thetas, y = _probes(task, right), task.y.reshape(-1, *[1] * (shapes.y - 1))
    for x in _layouts(task, right, shapes):
        try:
            returned = np.array([_call(role, function, x, y, theta) for theta in thetas.T])
        except InputError as failure:
            failures.append(failure)
        else:
            findings.append(_compare(task, right, role, thetas, returned))
            if findings[-1].verdict == "match":
                break
    if not findings:
        heading = f"{role} cannot be checked. It is called as {role}(X, y, theta), with {task.names[0]} first in theta."
        raise InputError("\n".join([heading, *(f"- {failure}" for failure in failures)])) from failures[0].__cause__
    return min(findings, key=lambda finding: VERDICTS.index(finding.verdict))


def _layouts(task: Assignment, right: Loop, shapes: Shapes) -> Iterator[Floats]:
    yield right.x
    if task.added_ones and task.slopes:
        features = right.x[:, 1:]
        if shapes.x != 1:
            yield features
        if shapes.x != 2 and features.shape[1] == 1:
            yield features[:, 0]


def _probes(task: Assignment, right: Loop) -> Floats:
    """Columns of θ: the start, and round numbers at which every term matters about as much as the target."""
    sizes = np.linalg.norm(right.x, axis=0)
    typical = (np.linalg.norm(task.y) or 1.0) / np.where(sizes > 0, sizes, 1.0)
    drawn = typical[:, None] * np.random.default_rng(0).normal(size=(task.size, _PROBES))
    return np.column_stack([right.start, [[float(f"{value:.2g}") for value in row] for row in drawn]])


def _call(role: _Role, function: StudentFunction, x: Floats, y: Floats, theta: Floats) -> Floats:
    given = f"With X of shape {x.shape}, y of shape {y.shape} and theta of shape {theta.shape}"
    try:
        with np.errstate(all="ignore"):
            returned = function(x.copy(), y.copy(), theta.copy())
    except Exception as error:
        raise InputError(f"{given}, it raised {type(error).__name__}: {plain(str(error))}") from error
    if returned is None:
        raise InputError(f"{given}, it returned None. Is its return statement missing?")
    try:
        parts = [np.asarray(part) for part in (returned if isinstance(returned, list | tuple) else [returned])]
        values = np.concatenate([part.ravel() for part in parts])
        values = values if values.dtype == np.float32 else values.astype(float, casting="same_kind")
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{given}, it returned {quoted(returned)}, and not numbers.") from None
    if len(values) != (size := len(theta) if role == "gradient" else 1):
        shape = parts[0].shape if len(parts) == 1 else [part.shape for part in parts]
        wanted = "one derivative for each parameter" if role == "gradient" else "one number"
        unsummed = len(y) in parts[0].shape
        hint = " Sum over the rows, and see that the predictions and y have the same shape." if unsummed else ""
        raise InputError(f"{given}, it returned the shape {shape}. It should return {wanted}: {size} in all.{hint}")
    return values


@np.errstate(all="ignore")
def _compare(task: Assignment, right: Loop, role: _Role, thetas: Floats, returned: Floats) -> Finding:
    drift = SINGLE_DRIFT if returned.dtype == np.float32 else DOUBLE_DRIFT

    def agreeing(values: Floats, expected: Floats) -> Any:
        return np.abs(values - expected) <= drift * np.abs(expected).max(axis=0)

    expected = _gradients(right, thetas) if role == "gradient" else factor_of(task) * _half_squares(right, thetas)
    if (close := agreeing(returned, expected)).all():
        return Finding(role, None, [], [f"It returned the right numbers at {len(returned)} values of theta."])
    variations = _mistaken_gradients(task, thetas) if role == "gradient" else _mistaken_costs(task, right, thetas)
    causes = [cause for cause, values in variations if cause is not None and agreeing(returned, values).all()]
    if role == "gradient":
        kept = [returned[1:] - carried * returned[:-1] for carried in (1.0, factor_of(task))]
        causes += [NOT_RESET] * any(agreeing(values, expected[1:]).all() for values in kept)
    times = float((returned * expected).sum() / (expected**2).sum())
    if not causes and times and agreeing(returned / times, expected).all():
        causes = [_wrong_factor(task, role, times)]
    probe, place = np.argwhere(~close)[0]
    name = f"the derivative for {task.names[place]}" if role == "gradient" else "the cost"
    figures = float(returned[probe, place]), float(expected[probe, place])
    return Finding(role, Difference(name, *figures, theta=thetas[:, probe].tolist()), list(dict.fromkeys(causes)))


def _wrong_factor(task: Assignment, role: _Role, times: float) -> Cause:
    formula = f"The factor is {FACTORS[task.options.cost][0]}"
    if role == "cost_function":
        formula = f"The cost is {_COSTS[task.options.cost]}"
    return Cause(
        "wrong-factor",
        f"Your sums are right, but the factor before them is not: you return {times:.6g} times the right number.",
        f"{formula}, with m = {len(task.y):,} rows. Mind the brackets: 1 / 2 * m is not 1 / (2 * m).",
    )


def _gradients(loop: Loop, thetas: Floats) -> Floats:
    """A row for each θ."""
    return np.asarray(loop.gradient(loop.x, loop.y[:, None], thetas).T @ loop.reported)


def _half_squares(loop: Loop, thetas: Floats) -> Floats:
    return np.asarray(((loop.x @ thetas - loop.y[:, None]) ** 2).sum(axis=0)[:, None] / 2)


def _mistaken_gradients(task: Assignment, thetas: Floats) -> Iterator[tuple[Cause | None, Floats]]:
    for loop in mistaken_loops(task):
        # Another order may be that of what is returned alone, or that of theta as well.
        yield loop.cause, _gradients(loop, thetas)
        yield loop.cause, _gradients(loop, loop.reported @ thetas)


def _mistaken_costs(task: Assignment, right: Loop, thetas: Floats) -> Iterator[tuple[Cause | None, Floats]]:
    rows, own, factor = len(task.y), task.options.cost, factor_of(task)
    for name, (_, other) in FACTORS.items():
        description = f"You compute the cost {name}, {_COSTS[name]}, and not {own}, {_COSTS[own]}."
        correction = f"If your course defines it that way, nothing is wrong: check with cost={name!r}."
        yield Cause("other-cost", description, correction), other(rows) * _half_squares(right, thetas)
    for loop in mistaken_loops(task):  # those that change the data or the order
        yield loop.cause, factor * _half_squares(loop, loop.reported @ thetas)
    predictions = right.x @ thetas
    mean_square = predictions.var(axis=0) + task.y.var() + (predictions.mean(axis=0) - task.y.mean()) ** 2
    for times in (1, rows):
        yield BROADCAST, factor * times * rows * mean_square[:, None] / 2
