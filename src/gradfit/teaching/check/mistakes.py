"""The wrong choices that students usually make in each slot, and what to say of them."""

from collections.abc import Iterator

import numpy as np

from gradfit.arrays import Floats
from gradfit.messages import option
from gradfit.options import COSTS
from gradfit.teaching.check.assignment import scaling
from gradfit.teaching.check.findings import Cause
from gradfit.teaching.check.lines import INTERCEPT
from gradfit.teaching.check.slots import AFTER_THE_SUM, Choice, Slots, wrong_choice


def usual(slots: Slots) -> Iterator[Choice]:
    for choices in (_factors, _sums, _errors, _data, _order, _reports, _costs, _extensions):
        yield from choices(slots)


def _factors(slots: Slots) -> Iterator[Choice]:
    """Of two that come to the same number for this table, the likelier is kept."""
    taken = {tuple(slots.exact.times)}
    for choice in _all_factors(slots):
        if (times := tuple((choice.changes["times"] * slots.exact.times).round(12))) not in taken:
            taken.add(times)
            yield choice


def _all_factors(slots: Slots) -> Iterator[Choice]:
    task = slots.task
    m = task.batch_size
    own = task.factor(m)
    for name in COSTS if task.loss.quadratic else ():
        description = f"You use the cost {name}, whose derivatives are sum(error * x){AFTER_THE_SUM[name][0]}."
        advice = f" If your course has that cost, nothing is wrong: check with {option('cost', name)}."
        yield slots.other_factor("other-cost", description, task.factor(m, name) / own, advice)
    if task.loss.quadratic and task.options.cost == "half-mse":
        description = "Your derivatives keep the cost's factor 1/(2m), so every step is half as long as it should be."
        yield slots.other_factor("other-cost", description, 0.5, " The 2 from the square cancels the half.")
    divisors = {task.size: "the number of parameters", m - 1: "one less than the rows"}
    for count, meaning in divisors.items():
        description = f"You divide the sums with m = {count:,}, which is {meaning}."
        yield slots.other_factor("wrong-factor", description, task.factor(count or m) / own)
    if task.options.learning_rate:
        yield slots.other_rate(1 / task.rate, "You subtract the whole derivative, with no learning rate.")
        for times, words in {0.1: "a tenth of", 10: "ten times"}.items():
            yield slots.other_rate(times, f"You step at {words} the learning rate.")
    description = "You multiply the sums by m/2, as 1 / 2 * m does."
    yield slots.other_factor("wrong-factor", description, m / 2 / own, " Mind the brackets.")
    for scope in slots.scopes:
        times, words = (m, "are not divided") if "m" in slots.divided else (1 / m, "are divided")
        description = f"The sums for {scope.whose} {words} by m."
        yield slots.other_factor("wrong-factor", description, slots.on(scope.part, times))
        yield wrong_choice(
            "sign",
            "wrong-sign",
            f"Your steps go uphill for {scope.whose}: the sign is wrong in the residual or in the update.",
            "With the residual prediction - target, subtract: theta = theta - rate * gradient.",
            times=slots.on(scope.part, -1.0),
        )
        yield wrong_choice(
            "step",
            "intercept-not-updated" if scope.part is INTERCEPT else "not-updated",
            f"Your steps leave {scope.whose} at the start.",
            "Assign each update to its parameter, inside the loop over the steps. Keep parameters and derivatives "
            "in floats: an array of integers, such as np.array([0, 0]), rounds a small step away.",
            times=slots.on(scope.part, 0.0),
        )


def _sums(slots: Slots) -> Iterator[Choice]:
    task = slots.task
    divided = slots.divided
    for scope in slots.scopes:
        left = scope.derivative
        term = f"error{scope.times_x}"
        sums = f"The sum for {scope.whose}"
        words = (
            f"{sums} holds only the last row's term.",
            "Add each row's term with +=, inside the loop over the rows.",
        )
        yield wrong_choice("derivative", "sum-overwritten", *words, f"{left} = last({term}){divided}")
        words = f"{sums} is divided by m after every row.", "Divide once, after the loop over the rows."
        yield wrong_choice(
            "derivative", "divided-in-loop", *words, f"{left} = shrinking({term}){divided.removesuffix(' / m')}"
        )
        words = (
            f"{sums} adds to what the step before left behind.",
            "Set the sums to zero at the start of every step, inside the loop over the steps.",
        )
        for wrong in (f"{left} + sum({term}){divided}", f"({left} + sum({term})){divided}"):
            yield wrong_choice("derivative", "gradient-not-reset", *words, f"{left} = {wrong}")
    words = "Your sums end after the first row.", "Move the return out of the loop over the rows."
    for after in dict.fromkeys([divided, ""]) if task.batch_size > 1 else ():
        yield wrong_choice("derivative", "early-return", *words, f"gradient = first(error * X){after}")
    for end in ("first", "last") if task.batch_size > 2 else ():
        words = f"Your sums leave out the {end} row.", "Loop over range(m), from 0 to m - 1."
        yield wrong_choice(
            "derivative", "skipped-row", *words, f"gradient = (sum(error * X) - {end}(error * X)){divided}"
        )
    if 1 < len(task.terms) < task.batch_size:
        words = "Your sums run over as many rows as there are features.", "Loop over range(m), where m = len(y)."
        yield wrong_choice("derivative", "skipped-row", *words, f"gradient = sum(error * X * (i < n)){divided}")
    fix = "For each slope, multiply every residual by that row's x before adding: sum((prediction - y) * x)."
    description = "A slope's derivative adds up the bare residuals, as the intercept's does."
    yield wrong_choice("derivative", "missing-feature-factor", description, fix, f"dw = sum(error){divided}")
    description = "A slope's term lacks its brackets, so only the target is multiplied by x."
    yield wrong_choice("derivative", "wrong-derivative", description, fix, f"dw = sum({slots.mean} - y * x){divided}")


def _errors(slots: Slots) -> Iterator[Choice]:
    mean = slots.mean
    fix = "The prediction is sum(w * x) + b, with the parameters as they are at that step."
    if slots.task.intercept:
        for description, wrong in {
            "Your prediction leaves out b.": "sum(w * x)",
            "Your prediction adds b once for each feature.": "sum(w * x + b)",
        }.items():
            yield wrong_choice("prediction", "wrong-prediction", description, fix, f"z = {wrong}")
        description = "Your prediction has a misplaced bracket: w * (x + b)."
        yield wrong_choice("prediction", "wrong-prediction", description, fix, "z = sum(w * (x + b))", linear=False)
    description = "Your predictions are made once, before the loop, so they never change."
    yield wrong_choice("prediction", "stale-predictions", description, fix, "z = sum(start * X)")
    for scope, prediction in zip(slots.scopes, ("0", "sum(w * x)", "b"), strict=False):
        words = f"Each step first sets {scope.whose} back to zero.", "Set the start once, before the loop."
        update = f"{scope.parameter} = -rate * {scope.derivative}"
        yield wrong_choice("start", "restarted", *words, f"z = {prediction}", update)
    fix = f"For the linear prediction z, the error in a derivative is {mean} - y, with its sign."
    errors = {"Your derivatives use the squared error.": f"({mean} - y) ** 2"}
    if link := mean[:-3]:
        errors[f"You leave out the {link}, as in linear regression."] = "z - y"
        errors[f"You take the {link} twice."] = f"{link}({mean}) - y"
        errors[f"You add b after the {link}, and not inside it."] = f"{link}(z - b) + b - y"
    if link == "sigmoid":
        errors["Your derivatives use the predicted class, and not its probability."] = "(z >= 0) - y"
        errors["Your derivatives are those of the squared error."] = f"({mean} - y) * {mean} * (1 - {mean})"
    for description, wrong in errors.items():
        yield wrong_choice("error", "wrong-error", description, fix, f"error = {wrong}", linear=False)
    description = "Your derivatives use the absolute error, which has lost its sign."
    yield wrong_choice("error", "wrong-sign", description, fix, f"error = abs({mean} - y)", linear=False)
    words = (
        "One of the predictions and the targets has the shape (m,), and the other (m, 1). Their difference is then "
        "an m × m table, in which each prediction meets every target.",
        "Give both one shape before subtracting: predictions.ravel() - y.ravel().",
    )
    for times in ("1", "m"):  # the table's mean is taken, or its sum
        # Along one side of that table, x meets its own row's prediction; along the other, its own row's target.
        for wrong in (f"{mean} - mean(y)", f"mean({mean}) - y"):
            yield wrong_choice("error", "broadcast", *words, f"error = {times} * ({wrong})")
        squares = f"sum((z - mean(y)) ** 2 + (y - mean(y)) ** 2){slots.after_losses}"
        yield wrong_choice("cost", "broadcast", *words, f"J = {times} * {squares}")


def _data(slots: Slots) -> Iterator[Choice]:
    task = slots.task
    x = task.x
    y = task.y
    wanted = task.options.spread if task.options.standardize else None
    if len(y) > 2 and task.steps_in_an_epoch == 1:
        columns = task.as_assigned(x[:, 1:]) @ x
        columns[:, 0] = 0.0
        yield wrong_choice(
            "data",
            "skipped-row",
            "Your table has lost its first row, as when a file without a header is read as if it had one.",
            "Read every row: in pandas, read_csv(path, header=None); in NumPy, without skiprows.",
            x=columns,
            times=task.factor(len(y) - 1) / task.factor(len(y)),
        )
    for place in range(1, slots.size):
        swapped = np.vstack([x[:place], y, x[place + 1 :]])
        yield wrong_choice(
            "data",
            "swapped-columns",
            f"You use the target as a feature, and predict the column of {task.name_of[place]}.",
            "Exchange the two columns where you read the data, or in the call of your function.",
            x=task.as_assigned(swapped) @ swapped,
            y=x[place],
        )

    def on(columns: Floats, how: str, correction: str, targets: Floats = y) -> Choice:
        description = f"Your parameters are those of {how}."
        return wrong_choice("data", "standardized", description, correction, x=columns, y=targets, start=task.start)

    back = "To compare in the table's units, divide each slope by its column's scale, and shift the intercept back."
    for lost, spread in enumerate(("population", "sample")):
        columns = task.standardizing(x, spread) @ x
        how = f"standardized columns, with the {spread} standard deviation"
        if spread != wanted:
            flags = f"{option('standardize', True)} and {option('spread', spread)}"
            yield on(columns, how, f"If that is meant, nothing is wrong: check with {flags}. {back}")
        if y.std():
            targets = (y - y.mean()) / y.std(ddof=lost)
            yield on(columns, f"{how}, and a standardized target", "Leave the target as it is.", targets)
    for name, origin in {"mean": x.mean(axis=1), "minimum": x.min(axis=1)}.items():
        how = f"columns less their {name}, divided by their range"
        yield on(scaling(origin, np.ptp(x, axis=1)) @ x, how, f"If that is meant, nothing is wrong. {back}")
    if wanted:
        yield on(x, "the columns as they are", "Standardize each column before the first step.")


def _order(slots: Slots) -> Iterator[Choice]:
    task = slots.task
    places = np.arange(slots.size)
    orders = [places > 0, places == 0, places, (places - 1) % slots.size, places[::-1]]
    for turns in dict.fromkeys(tuple(order.astype(int)) for order in orders):
        if len({turns[place] for place in task.order}) > 1:
            first = min(task.order, key=turns.__getitem__)
            yield wrong_choice(
                "order",
                "sequential-update",
                f"You update {task.name_of[first]} first, and use its new value in the next derivative.",
                "Work out every derivative from the old parameters, and only then update them all.",
                turns=np.array(turns),
            )
    if len(slots.scopes) > 1:
        words = "Each parameter is updated with another's derivative.", "Return and unpack them in the same order."
        yield wrong_choice("update", "swapped-gradients", *words, "theta = theta - rate * flip(gradient)")
    fix = "Add up the derivatives over all the rows first, and update once, after the loop over the rows."
    for times in {1.0, task.factor(1) / task.factor(task.rows)} if task.steps_in_an_epoch == 1 else ():
        description = "You update the parameters after each row, which is stochastic descent."
        yield wrong_choice("order", "row-by-row", description, fix, by_row=True, times=times)
        for scope in slots.scopes:
            description = f"You update {scope.whose} after each row, with the sums so far."
            changes = {"turns": slots.on(scope.part, 0.0), "times": slots.on(scope.part, times)}
            yield wrong_choice("order", "row-by-row", description, fix, by_row=True, running=True, **changes)


def _reports(slots: Slots) -> Iterator[Choice]:
    task = slots.task
    slopes = list(range(1, slots.size))
    ones = [0] * task.intercept
    for order in dict.fromkeys(map(tuple, [slopes + ones, ones + slopes, task.order[::-1]])):
        if list(order) != task.order:
            yield wrong_choice(
                "reported",
                "swapped-parameters",
                f"Your numbers are in another order: {task.name_of[order[0]]} comes first.",
                f"Give {task.names[0]} first, or label the numbers. With {option('notation', 'wb')}, the slopes "
                "come first.",
                reported=np.eye(slots.size)[:, order],
            )
    words = "Your loop ends after its first step.", "Move the return out of the loop over the steps."
    yield wrong_choice("end", "early-return", *words, most_steps=1)
    if task.steps:
        for extra in (1, -1):
            yield Choice("count", step_count(task.steps + extra, task.steps), {"extra_steps": extra})


def _costs(slots: Slots) -> Iterator[Choice]:
    task = slots.task
    m = task.rows
    fix = f"The cost is {slots.cost}, for the linear prediction z."
    yield slots.with_cost_factor(m * m if "m" in slots.divided else m)
    if not task.loss.quadratic:
        yield wrong_choice("cost", "wrong-cost", "Your cost has the wrong sign.", fix, cost_times=-1.0)
        yield wrong_choice("cost", "wrong-factor", "Your cost is not divided by m.", fix, cost_times=m)
        return
    for name in COSTS:
        if (times := task.factor(m, name) / task.factor(m)) != 1:
            description = f"You compute the cost {name}, sum((z - y) ** 2){AFTER_THE_SUM[name][1]}."
            correction = f"{fix} If your course has the other, nothing is wrong: check with {option('cost', name)}."
            yield wrong_choice("cost", "other-cost", description, correction, cost_times=times)
    for description, wrong in {
        "Your cost adds up the errors without squaring them.": "sum(z - y)",
        "Your cost adds up the absolute errors, and not their squares.": "sum(abs(z - y))",
        "Your cost squares the sum of the errors, and not each error.": "sum(z - y) ** 2",
        "Your cost squares the mean of the errors, and not each error.": "m * mean(z - y) ** 2",
        "Your cost holds only the last row's squared error.": "last((z - y) ** 2)",
        "Your cost ends after the first row.": "first((z - y) ** 2)",
    }.items():
        yield wrong_choice("cost", "wrong-cost", description, fix, f"J = {wrong}{slots.after_losses}")


def _extensions(slots: Slots) -> Iterator[Choice]:
    """The slots of a loop with a penalty, momentum or mini-batches."""
    task = slots.task
    ridge = slots.exact.ridge
    m = task.rows
    if task.l2:
        strength = task.l2 * task.factor(m) * m
        fix = f"Add {strength:g} times each slope to its derivative, and nothing to the intercept's."
        weaker = option("l2", task.l2 / m)
        for description, wrong in {
            "You leave out the penalty.": 0 * ridge,
            "You penalize the intercept too.": np.full(slots.size, task.l2),
            f"Your penalty is divided by m, as in λ/m. If that is meant, check with {weaker}.": ridge / m,
            "Your penalty is m times too strong.": ridge * m,
            "Your penalty is twice as strong: λw² in place of λw²/2.": ridge * 2,
            "Your penalty has the wrong sign.": -ridge,
        }.items():
            yield wrong_choice("penalty", "wrong-penalty", description, fix, ridge=wrong)
        words = "Your cost leaves out the penalty.", "Add the penalty to the cost, as you do to the derivatives."
        yield wrong_choice("cost", "wrong-penalty", *words, cost_has_ridge=False)
    if task.beta:
        fix = "Keep the velocity between steps: v = beta * v + gradient, and then theta = theta - rate * v."
        yield wrong_choice("update", "wrong-momentum", "Your velocity is lost at each step.", fix, beta=0.0)
        description = "Your velocity is a running mean, v = beta * v + (1 - beta) * gradient, as in some courses."
        yield wrong_choice("update", "wrong-momentum", description, fix, times=1 - task.beta)
    if task.steps_in_an_epoch > 1:
        fix = "Each step sums over the next batch alone, and m is the number of that batch's rows."
        yield wrong_choice("order", "wrong-batches", "Each of your steps takes all the rows.", fix, batch_size=m)
        for count in (m, task.batch_size) if "m" in slots.divided else ():
            line = f"gradient = sum(error * X) * {task.factor(count)!r}"
            yield wrong_choice("derivative", "wrong-batches", f"You divide every batch's sums by {count:,}.", fix, line)


def step_count(step: int, wanted: int) -> Cause:
    slip = "range(steps + 1) and i <= steps take one more"
    if step < wanted:
        slip = "range(1, steps) takes one fewer, and so does printing before the update"
    return Cause(
        "step-count",
        f"Your updates are right, but this is step {step:,}, and not step {wanted:,}.",
        f"Loop with range(steps), and print after the update: {slip}.",
    )
