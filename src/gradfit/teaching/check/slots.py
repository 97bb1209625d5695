"""A loop, described by its slots: the right choice in each, and the wrong ones that a rule can write."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from gradfit.arrays import Floats
from gradfit.messages import listed, option
from gradfit.records import replace
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.findings import Cause
from gradfit.teaching.check.lines import ALL, INTERCEPT, SLOPES, Rule, line_of, slips
from gradfit.teaching.check.loops import Loop

# For each cost: what follows the sum in a derivative, and what follows the sum of squares in the cost itself.
AFTER_THE_SUM = {
    "half-mse": (" / m", " / (2 * m)"),
    "mse": (" * 2 / m", " / m"),
    "ssr": (" * 2", ""),
    "half-ssr": ("", " / 2"),
}
# For each loss: what it predicts from z, and that written out.
_MEANS = {"squared": ("z", "z"), "logistic": ("sigmoid(z)", "1 / (1 + exp(-z))"), "poisson": ("exp(z)", "exp(z)")}
_LOSSES = {"logistic": "-y * log(sigmoid(z)) - (1 - y) * log(1 - sigmoid(z))", "poisson": "exp(z) - y * z"}
# Just as right: many courses leave out log y!, and guard a logarithm against 0.
_OTHER_LOSSES = {
    "poisson": [_LOSSES["poisson"]],
    "logistic": [_LOSSES["logistic"].replace("))", f") + 1e-{power})") for power in range(5, 13)],
}

# What the names in a line stand for, where that is not plain.
_KEY = {
    "z": "z is w·x + b",
    "i": "i is the row's index",
    "n": "n is the number of features",
    "first": "first takes the first row",
    "last": "last takes the last row",
    "previous": "previous takes the row before",
    **{f"{name}_sum": f"{name}_sum is {name} before the factor" for name in ("db", "dw", "gradient")},
}


class Choice(Struct, frozen=True):
    """A loop has at most one wrong choice in each slot."""

    slot: str
    cause: Cause | None  # None for another way that is just as right
    changes: dict[str, Any]

    def made_in(self, loop: Loop) -> Loop:
        changed = replace(loop, **self.changes)
        return replace(
            changed,
            times=loop.times * self.changes.get("times", 1.0),
            lines=loop.lines + self.changes.get("lines", ()),
            linear=loop.linear and changed.linear,
            causes=loop.causes + ((self.cause,) if self.cause else ()),
        )


def wrong_choice(slot: str, code: str, description: str, correction: str, *lines: str, **changes: Any) -> Choice:
    return Choice(slot, Cause(code, description, correction), changes | {"lines": tuple(map(line_of, lines))})


class _Scope(Struct, frozen=True):
    """The parameters that a line is about, and its names for them."""

    part: slice
    parameter: str
    derivative: str
    times_x: str
    whose: str


_SCOPES = (
    _Scope(ALL, "theta", "gradient", " * X", "every parameter"),
    _Scope(INTERCEPT, "b", "db", "", "the intercept"),
    _Scope(SLOPES, "w", "dw", " * x", "the slopes"),
)


class Slots:
    """The choices for one assignment."""

    def __init__(self, task: Assignment) -> None:
        self.task = task
        self.size = len(task.x)
        self.scopes = _SCOPES if task.intercept and task.terms else _SCOPES[:1]
        self.divided, after_squares = AFTER_THE_SUM[task.options.cost]
        self.mean = _MEANS[task.loss.name][0]
        self.after_losses = after_squares if task.loss.quadratic else self.divided
        self.cost = f"J = sum({_LOSSES.get(task.loss.name, '(z - y) ** 2')}){self.after_losses}"
        self._scaling = task.as_assigned(task.x)
        self.exact = Loop(
            x=self._scaling @ task.x,
            y=task.y,
            start=np.linalg.solve(self._scaling.T, task.start).astype(float),
            times=np.ones(self.size),
            ridge=task.l2 * self.on(SLOPES, 1.0, 0.0),
            turns=np.zeros(self.size, int),
            reported=np.eye(self.size)[:, task.order],
            beta=task.beta,
            batch_size=task.batch_size,
        )

    def on(self, part: slice, value: float, others: float = 1.0) -> Floats:
        values = np.full(self.size, others)
        values[part] = value
        return values

    def conventions(self) -> Iterator[Choice]:
        """On standardized columns, either kind of units is right, for the start and for the answer."""
        for cost in _OTHER_LOSSES.get(self.task.loss.name, ()):
            yield Choice("cost", None, {"lines": (line_of(f"J = sum({cost}){self.after_losses}"),)})
        if self.task.options.standardize:
            if self.task.start.any():
                yield Choice("start", None, {"start": self.task.start})
            yield Choice("reported", None, {"reported": self._scaling @ self.exact.reported})

    def _forms(self) -> Iterator[tuple[str, str, str, str]]:
        """Each line's slot, its right text, a form in which students write it, and the names that they have at hand."""
        prediction = "z = sum(w * x) + b"
        error = f"error = {_MEANS[self.task.loss.name][1]} - y"
        yield "prediction", prediction, prediction, "b w x y i"
        yield "error", error, error, "z b w x y i"
        yield "cost", self.cost, self.cost, ""
        for scope in self.scopes:
            theta = scope.parameter
            gradient = scope.derivative
            divided = self.divided
            # After the loop over the rows, its variables keep their last values.
            names = "theta gradient m-1" if scope.part is ALL else "b w db dw last(error) m-1"
            term = f"error{scope.times_x}"
            inline = f"({self.mean} - y){scope.times_x}"
            for total in (f"sum({term})", f"sum({inline})", f"({gradient} + last({term}))"):
                yield "derivative", f"{gradient} = sum({term}){divided}", f"{gradient} = {total}{divided}", names
            if not self.task.beta:
                update = f"{theta} = {theta} - rate * {gradient}"
                yield "update", update, update, names
                yield "update", update, f"{update}_sum{divided}", re.sub(r"d[bw]|gradient", r"\g<0>_sum", names)

    def slipped(self, rule: Rule) -> Iterator[Choice]:
        """Each line, with any one slip of this kind."""
        seen = set()
        for slot, right, form, names in self._forms() if self.task.terms else ():
            rows = "z y" if slot == "cost" else "error z y X" if form.startswith("gradient") else "error z y x i"
            for wrong in slips(form, rule, f"{names} m n rate", rows * (slot in ("cost", "derivative"))):
                if wrong not in seen:
                    seen.add(wrong)
                    key = listed(words for name, words in _KEY.items() if name in line_of(wrong).formula.co_names)
                    description = f"Your {slot} comes to {wrong}" + (f", where {key}." if key else ".")
                    correction = f"It should be {right}."
                    yield wrong_choice(slot, f"wrong-{slot}", description, correction, wrong, linear=False)

    def other_settings(self) -> Iterator[Choice]:
        """Any round learning rate, and a start at ones."""
        task = self.task
        for rate in np.outer(10.0 ** np.arange(-9, 2), (1, 2, 3, 5)).flat if task.options.learning_rate else ():
            yield self.other_rate(rate / task.rate, f"You step at the rate {rate:g}.")
        fix = f"If that is meant, nothing is wrong: give it as {option('start')}."
        yield wrong_choice("start", "other-start", "Every parameter starts at 1.", fix, start=np.ones(self.size))

    def with_factors(self, times: Floats) -> Choice:
        """`times` multiplies each derivative, in the student's order."""
        each = listed(f"{factor:.6g} for {name}" for factor, name in zip(times, self.task.names, strict=True))
        how = f"{times[0]:.6g}" if len({*times}) == 1 else each
        description = f"Your sums are right, but the factor before them, or the rate, is off by a factor of {how}."
        return self.other_factor("wrong-factor", description, self.exact.reported @ times)

    def with_cost_factor(self, times: float) -> Choice:
        description = (
            f"Your sum is right, but the factor before it is not: your cost is {times:.6g} times the right one."
        )
        correction = f"The cost is {self.cost}. Mind the brackets: 1 / 2 * m is not 1 / (2 * m)."
        return wrong_choice("cost", "wrong-factor", description, correction, cost_times=times)

    def starting_at(self, first_row: Floats) -> Choice:
        start = self.exact.reported @ first_row
        numbers = ", ".join(f"{value:.8g}" for value in (start @ self._scaling)[not self.task.intercept :])
        description = "Your updates begin at your first row, which is neither the start nor step 1."
        correction = f"If that is meant, nothing is wrong: check with {option('start')} at {numbers}."
        return wrong_choice("start", "other-start", description, correction, start=start)

    def other_factor(self, code: str, description: str, times: float | Floats, advice: str = "") -> Choice:
        correction = f"Each derivative is sum(error * x){self.divided}, where m is the number of rows.{advice}"
        return wrong_choice("divisor", code, description, correction, times=times)

    def other_rate(self, times: float, description: str) -> Choice:
        correction = f"Multiply each derivative, once, by the learning rate {self.task.rate:g}."
        return wrong_choice("step", "wrong-rate", description, correction, times=times)
