"""The right loop, and a variation of it for each mistake that students are known to make."""

from collections.abc import Callable, Iterator

import numpy as np

from gradfit.arrays import Floats
from gradfit.descent import rules
from gradfit.messages import option
from gradfit.records import replace
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.findings import Cause
from gradfit.teaching.check.loops import Gradient, Loop

# For each cost: the factor before Σ u × x in its derivatives, in words and as a function of the number of rows.
FACTORS: dict[str, tuple[str, Callable[[int], float]]] = {
    "half-mse": ("1/m", lambda m: 1 / m),
    "mse": ("2/m", lambda m: 2 / m),
    "ssr": ("2", lambda m: 2.0),
    "half-ssr": ("1", lambda m: 1.0),
}


def _sums_times(factor: float) -> Gradient:
    return lambda x, y, theta: factor * (x.T @ (x @ theta - y))


def factor_of(task: Assignment, rows: int | None = None) -> float:
    return FACTORS[task.options.cost][1](rows or len(task.y))


def right_loops(task: Assignment) -> list[Loop]:
    """The first is the one to compare with. On standardized columns, either kind of units is right for the answer."""
    loop = Loop(task.x, task.y, task.start, _sums_times(factor_of(task)), np.eye(task.size))
    if not task.options.standardize:
        return [loop]
    scaling = task.standardizing(task.options.spread)
    loops = [
        replace(loop, x=task.x @ scaling, start=start)
        for start in (np.linalg.solve(scaling, task.start).astype(float), task.start)
    ]
    return loops + [replace(loop, reported=scaling.T) for loop in loops]


def mistaken_loops(task: Assignment) -> Iterator[Loop]:
    right = right_loops(task)[0]
    in_the_gradient = _other_cost, _wrong_divisor, _wrong_sign, _not_reset, _parameters_left_out, _broadcast
    for kind in (*in_the_gradient, _skipped_row, _swapped, _standardized):
        yield from kind(task, right)
    if (rate := task.options.learning_rate) is not None:
        yield from _sequential(task, right, rate)
        yield from _row_by_row(task, right, rate)


def other_cost(task: Assignment, name: str) -> Cause:
    own = task.options.cost
    return Cause(
        "other-cost",
        f"You use the cost {name}, whose derivatives have the factor {FACTORS[name][0]}. Those of {own} have "
        f"{FACTORS[own][0]}, where m is the number of rows.",
        f"If your course defines the cost that way, nothing is wrong: check with {option('cost', name)}. Otherwise, "
        f"multiply the sums by {FACTORS[own][0]}.",
    )


def _other_cost(task: Assignment, right: Loop) -> Iterator[Loop]:
    for name, (_, factor) in FACTORS.items():
        if name != task.options.cost:
            yield replace(right, gradient=_sums_times(factor(len(task.y))), cause=other_cost(task, name))
    if task.options.cost == "half-mse":
        cause = Cause(
            "other-cost",
            "Your derivatives keep the cost's factor 1/(2m), so every step is half as long as it should be.",
            "Divide the sums by m. The 2 that comes from differentiating the square cancels the half.",
        )
        yield replace(right, gradient=_sums_times(factor_of(task) / 2), cause=cause)


def _wrong_divisor(task: Assignment, right: Loop) -> Iterator[Loop]:
    rows = len(task.y)
    taken = {factor(rows) for _, factor in FACTORS.values()} | {factor_of(task) / 2}  # these are other costs
    for count, meaning in {task.size: "the number of parameters", rows - 1: "one less than the rows"}.items():
        if (factor := factor_of(task, count)) not in taken:
            cause = Cause(
                "wrong-factor",
                f"You divide the sums with m = {count:,}, which is {meaning}.",
                f"m is the number of rows, {rows:,}: len(y), or X.shape[0].",
            )
            yield replace(right, gradient=_sums_times(factor), cause=cause)


def _skipped_row(task: Assignment, right: Loop) -> Iterator[Loop]:
    if len(task.y) < 3:
        return
    for which, kept in (("first", slice(1, None)), ("last", slice(-1))):
        correction = "Loop over range(m), from 0 to m - 1."
        cause = Cause("skipped-row", f"Your sums leave out the {which} row.", correction)
        yield replace(right, x=right.x[kept], y=right.y[kept], cause=cause)
    cause = Cause(
        "skipped-row",
        "Your table has lost its first row, as when a file without a header is read as if it had one.",
        "Read every row: in pandas, read_csv(path, header=None); in NumPy, without skiprows.",
    )
    yield replace(right_loops(replace(task, x=task.x[1:], y=task.y[1:]))[0], cause=cause)


def other_start(task: Assignment, first_row: Floats) -> Loop:
    """The right loop, begun at the first row of a history."""
    right = right_loops(task)[0]
    start = task.standardizing(task.options.spread) @ first_row if task.options.standardize else first_row
    numbers = ", ".join(f"{value:.8g}" for value in start)
    cause = Cause(
        "other-start",
        "Your updates are right, but they begin at your first row, which is neither the start nor step 1.",
        f"If that is meant, nothing is wrong: check with {option('start')} at {numbers}.",
    )
    return replace(right, start=first_row, cause=cause)


NOT_COPIED = Cause(
    "history-not-copied",
    "Every row of your history is the same, as when a list holds one array that each step changes in place.",
    "Record a copy at each step: history.append(theta.copy()). Then check again.",
)


def step_count(step: int, wanted: int) -> Cause:
    slip = "range(steps + 1) and i <= steps take one more"
    if step < wanted:
        slip = "range(1, steps) takes one fewer, and so does printing before the update"
    return Cause(
        "step-count",
        f"Your updates are right, but this is step {step:,}, and not step {wanted:,}.",
        f"Loop with range(steps), and print after the update: {slip}.",
    )


def _wrong_sign(task: Assignment, right: Loop) -> Iterator[Loop]:
    cause = Cause(
        "wrong-sign",
        "Your steps go uphill: the sign is wrong in the residual or in the update.",
        "With the residual prediction - target, subtract: theta = theta - rate * gradient.",
    )
    yield replace(right, gradient=_sums_times(-factor_of(task)), cause=cause)


NOT_RESET = Cause(
    "gradient-not-reset",
    "Each step adds to the sums that the step before left behind.",
    "Set the sums to zero at the start of every step, inside the loop over the steps.",
)


def _not_reset(task: Assignment, right: Loop) -> Iterator[Loop]:
    for carried in (1.0, factor_of(task)):  # the second, if the sums are divided by m in place
        yield replace(right, carried=carried, cause=NOT_RESET)


def _parameters_left_out(task: Assignment, right: Loop) -> Iterator[Loop]:
    def without_intercept(x: Floats, y: Floats, theta: Floats) -> Floats:
        gradient = right.gradient(x, y, theta)
        gradient[task.intercept] = 0.0
        return gradient

    def without_feature(x: Floats, y: Floats, theta: Floats) -> Floats:
        return np.asarray(factor_of(task) * np.ones_like(x).T @ (x @ theta - y))

    cause = Cause(
        "not-updated",
        "No parameter moves from its start.",
        "Assign each update to the parameters, and keep them and the derivatives in floats: an array of integers, "
        "such as np.array([0, 0]), rounds a small step away.",
    )
    yield replace(right, gradient=_sums_times(0.0), cause=cause)
    if task.intercept is not None and task.slopes:
        cause = Cause(
            "intercept-not-updated",
            "The intercept stays at its start, and only the slopes move.",
            "Update the intercept too. Its derivative is the sum of the residuals, with the same factor as a slope's.",
        )
        yield replace(right, gradient=without_intercept, cause=cause)
    cause = Cause(
        "missing-feature-factor",
        "A slope's derivative adds up the bare residuals, as the intercept's does.",
        "For each slope, multiply every residual by that row's x before adding: sum(residual * x).",
    )
    yield replace(right, gradient=without_feature, cause=cause)


BROADCAST = Cause(
    "broadcast",
    "One of the predictions and the targets has the shape (m,), and the other (m, 1). Their difference is then an "
    "m × m table, in which each prediction meets every target.",
    "Give both one shape before subtracting: predictions.ravel() - y.ravel().",
)


def _broadcast(task: Assignment, right: Loop) -> Iterator[Loop]:
    """Along one side of that table, x meets its own row's prediction; along the other, its own row's target."""

    def along_predictions(factor: float) -> Gradient:
        return lambda x, y, theta: factor * (x.T @ (x @ theta - y.mean(axis=0)))

    def along_targets(factor: float) -> Gradient:
        return lambda x, y, theta: factor * (x.T @ (x.mean(axis=0) @ theta - y))

    for along in (along_predictions, along_targets):
        for times in (1, len(task.y)):  # the table's mean is taken, or its sum
            yield replace(right, gradient=along(factor_of(task) * times), cause=BROADCAST)


def _swapped(task: Assignment, right: Loop) -> Iterator[Loop]:
    places, ones = list(range(task.size)), [] if task.intercept is None else [task.intercept]
    for order in dict.fromkeys(map(tuple, [task.slopes + ones, ones + task.slopes, places[::-1]])):
        if list(order) != places:
            cause = Cause(
                "swapped-parameters",
                f"Your numbers are right, but in another order: {task.names[order[0]]} comes first.",
                f"Give {task.names[0]} first, and the others in the order of the columns.",
            )
            yield replace(right, reported=right.reported[:, order], cause=cause)
    for place in task.slopes:
        x = task.x.copy()
        x[:, place] = task.y
        swapped = right_loops(replace(task, x=x, y=task.x[:, place]))[0]
        cause = Cause(
            "swapped-columns",
            f"You use the target as a feature, and predict the column that {task.names[place]} belongs to.",
            "Exchange the two columns where you read the data, or in the call of your function.",
        )
        yield replace(swapped, cause=cause)


def _standardized(task: Assignment, right: Loop) -> Iterator[Loop]:
    x, y, wanted = task.x, task.y, task.options.spread if task.options.standardize else None
    back = "To compare in the table's units, divide each slope by its column's scale, and shift the intercept back."

    def on_scaled(columns: Floats, targets: Floats, how: str, correction: str) -> Loop:
        cause = Cause("standardized", f"Your parameters are those of {how}.", correction)
        return replace(right, x=columns, y=targets, start=task.start, cause=cause)

    for lost, spread in enumerate(("population", "sample")):
        columns, how = x @ task.standardizing(spread), f"standardized columns, with the {spread} standard deviation"
        if spread != wanted:
            flags = f"{option('standardize', True)} and {option('spread', spread)}"
            yield on_scaled(columns, y, how, f"If that is meant, nothing is wrong: check with {flags}. {back}")
        if y.std():
            targets = (y - y.mean()) / y.std(ddof=lost)
            yield on_scaled(columns, targets, f"{how}, and a standardized target", "Leave the target as it is.")
    for origin, name in ((x.mean(axis=0), "mean"), (x.min(axis=0), "minimum")):
        how = f"columns less their {name}, divided by their range"
        columns = x @ task.scaled(origin, np.ptp(x, axis=0))
        yield on_scaled(columns, y, how, f"If that is meant, nothing is wrong. {back}")
    if wanted:
        yield on_scaled(x, y, "the columns as they are", "Standardize each column before the first step.")


def _sequential(task: Assignment, right: Loop, rate: float) -> Iterator[Loop]:
    def in_turn(groups: tuple[tuple[int, ...], ...]) -> Gradient:
        def gradient(x: Floats, y: Floats, theta: Floats) -> Floats:
            theta, used = theta.copy(), np.zeros_like(theta)
            for group in map(list, groups):
                used[group] = right.gradient(x, y, theta)[group]
                theta[group] = rules.gd(theta[group], used[group], rate)
            return used

        return gradient

    ones = () if task.intercept is None else ((task.intercept,),)
    together, singly = (tuple(task.slopes),), tuple((place,) for place in task.slopes)
    for groups in dict.fromkeys([ones + together, together + ones, ones + singly, singly + ones, singly[::-1] + ones]):
        if len(groups) > 1 and all(groups):
            cause = Cause(
                "sequential-update",
                f"You update {task.names[groups[0][0]]} first, and use its new value in the next derivative.",
                "Work out every derivative from the old parameters, and only then update them all.",
            )
            yield replace(right, gradient=in_turn(groups), cause=cause)


def _row_by_row(task: Assignment, right: Loop, rate: float) -> Iterator[Loop]:
    def one_at_a_time(factor: float) -> Gradient:
        def gradient(x: Floats, y: Floats, theta: Floats) -> Floats:
            used = np.zeros_like(theta)
            for row, target in zip(x, y, strict=True):
                used += np.outer(factor * row, row @ rules.gd(theta, used, rate) - target)
            return used

        return gradient

    cause = Cause(
        "row-by-row",
        "You update the parameters after each row, which is stochastic descent.",
        "Add up the derivatives over all the rows first, and update once, after the loop over the rows.",
    )
    for factor in {factor_of(task, 1), factor_of(task)}:
        yield replace(right, gradient=one_at_a_time(factor), cause=cause)
