"""What `check` finds, as data and in words."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from gradfit.arrays import as_json
from gradfit.views.layout.document import Heading, Notes, Part
from gradfit.views.numbers import number

Subject = Literal["parameters", "history", "costs", "gradient", "cost_function"]
Verdict = Literal["match", "undecided", "explained", "unexplained"]
VERDICTS = get_args(Verdict)  # from the best to the worst
# For each subject: its name, and its verb for a match and for none.
_SUBJECTS = {
    "parameters": ("Your parameters", "match", "do not match"),
    "history": ("Your history", "matches", "does not match"),
    "costs": ("Your costs", "match", "do not match"),
    "gradient": ("Your gradient", "matches", "does not match"),
    "cost_function": ("Your cost function", "matches", "does not match"),
}


@dataclass(frozen=True)
class Difference:
    """A number of the student's, beside the right one."""

    name: str
    got: float
    expected: float
    step: int | None = None  # in a run
    theta: list[float] | None = None  # what a function was called with
    factor: float = math.nan  # the student's over the right one: of a parameter's move, and otherwise of the number

    @property
    def place(self) -> str:
        return f"step {self.step:,}" if self.theta is None else f"theta = [{', '.join(map(number, self.theta))}]"

    @property
    def figures(self) -> list[str]:
        """The right number and the other, with enough digits to differ."""
        pair = self.expected, self.got
        digits = next((count for count in range(8, 16) if number(pair[0], count) != number(pair[1], count)), 16)
        return [number(value, digits) if math.isfinite(value) else "overflow" for value in pair]

    @property
    def sentence(self) -> str:
        expected, got = self.figures
        right = f"should be {expected}" if math.isfinite(self.expected) else "overflows in a right loop"
        yours = f"is {got}" if math.isfinite(self.got) else "overflows"
        return f"At {self.place}, {self.name} {right}, and yours {yours}."


@dataclass(frozen=True)
class Cause:
    code: str
    description: str
    correction: str
    onset: Difference | None = field(default=None, compare=False)  # where it first shows, if before the numbers given


@dataclass(frozen=True)
class Finding:
    subject: Subject
    difference: Difference | None  # the first
    causes: list[Cause]  # all that reproduce the numbers
    remarks: list[str] = field(default_factory=list)
    together: bool = False  # it takes all the causes at once, and not any one of them
    undecided: bool = False  # a wrong loop could give these numbers too

    @property
    def verdict(self) -> Verdict:
        if self.causes:
            return "explained"
        return "unexplained" if self.difference else "undecided" if self.undecided else "match"

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        return {
            "subject": self.subject,
            "verdict": self.verdict,
            "first_difference": as_json(fields["difference"]),
            "causes": as_json(fields["causes"]),
            "together": self.together and len(self.causes) > 1,
            "remarks": self.remarks,
        }

    def parts(self) -> Iterator[Part]:
        name, matches, differs = _SUBJECTS[self.subject]
        if self.difference is not None:
            yield from (Heading(f"{name} {differs}"), self.difference.sentence)
        elif self.causes:
            yield Heading("Your descent diverges")
        else:
            yield Heading(f"{name} cannot show whether your loop is right" if self.undecided else f"{name} {matches}")
        if len(self.causes) > 1 and self.together:
            yield "These two mistakes together give your numbers."
        elif len(self.causes) > 1:
            which = " More digits, or other steps, may tell them apart." * (self.subject == "parameters")
            yield f"Each of these {len(self.causes)} gives your numbers, to their digits.{which}"
        for cause in self.causes:
            yield f"Cause ({cause.code}): {cause.description}"
            points = [f"Fix: {cause.correction}"]
            if (onset := cause.onset) is not None:
                expected, got = onset.figures
                points.insert(0, f"It first shows at {onset.place}, where it makes {onset.name} {got}, not {expected}.")
            yield Notes(points)
        if self.difference is not None and not self.causes:
            factor = self.difference.factor
            if math.isfinite(factor) and self.subject in ("parameters", "history"):
                yield f"It has moved {factor:.6g} times as far as it should."
            elif math.isfinite(factor):
                yield f"That is {factor:.10g} times as much."
            yield "None of the mistakes that gradfit tried gives your numbers, so it names no cause."
        yield from self.remarks
