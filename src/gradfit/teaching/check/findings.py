"""What `check` finds, as data and in words."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from gradfit.views.layout.document import Document, Heading, Notes, Part
from gradfit.views.numbers import number

Subject = Literal["parameters", "history", "gradient", "cost_function"]
Verdict = Literal["match", "explained", "unexplained"]
VERDICTS = get_args(Verdict)  # from the best to the worst


@dataclass(frozen=True)
class Difference:
    """A number of the student's, beside the right one."""

    name: str
    got: float
    expected: float
    step: int | None = None  # in a run
    theta: list[float] | None = None  # what a function was called with

    def to_dict(self) -> dict[str, Any]:
        numbers = {"got": self.got, "expected": self.expected}
        return asdict(self) | {name: None for name, value in numbers.items() if not math.isfinite(value)}


@dataclass(frozen=True)
class Cause:
    code: str
    description: str
    correction: str
    onset: Difference | None = None  # where a loop with this mistake first departs, if before the numbers given


@dataclass(frozen=True)
class Finding:
    subject: Subject
    difference: Difference | None  # the first
    causes: list[Cause]  # all that reproduce the numbers
    remarks: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return "explained" if self.causes else "match" if self.difference is None else "unexplained"

    def to_dict(self) -> dict[str, Any]:
        return {
            "subject": self.subject,
            "verdict": self.verdict,
            "first_difference": self.difference and self.difference.to_dict(),
            "causes": [asdict(cause) | {"onset": cause.onset and cause.onset.to_dict()} for cause in self.causes],
            "remarks": self.remarks,
        }


# For each subject: its name, and its verb for a match and for none.
_SUBJECTS = {
    "parameters": ("Your parameters", "match", "do not match"),
    "history": ("Your history", "matches", "does not match"),
    "gradient": ("Your gradient", "matches", "does not match"),
    "cost_function": ("Your cost function", "matches", "does not match"),
}


def findings_document(setting: str, notes: list[str], findings: list[Finding]) -> Document:
    return [setting, Notes(notes), *(part for finding in findings for part in _finding(finding))]


def _figures(difference: Difference) -> list[str]:
    """The right number and the other, with enough digits to differ."""
    pair = difference.expected, difference.got
    digits = next((count for count in range(8, 16) if number(pair[0], count) != number(pair[1], count)), 16)
    return [number(value, digits) if abs(value) < float("inf") else str(value) for value in pair]


def _place(difference: Difference) -> str:
    if difference.theta is None:
        return f"step {difference.step:,}"
    return f"theta = [{', '.join(map(number, difference.theta))}]"


def _finding(finding: Finding) -> Iterator[Part]:
    name, matches, differs = _SUBJECTS[finding.subject]
    difference, codes = finding.difference, list(dict.fromkeys(cause.code for cause in finding.causes))
    if difference is not None:
        yield Heading(f"{name} {differs}")
        expected, got = _figures(difference)
        yield (f"At {_place(difference)}, {difference.name} should be {expected}, and yours is {got}.")
    else:
        yield Heading("Your descent diverges" if "diverged" in codes else f"{name} {matches}")
    if len(finding.causes) > 1:
        yield (f"Each of these {len(finding.causes)} gives your numbers, to their digits." + _which(finding, codes))
    for cause in finding.causes:
        yield (f"Cause ({cause.code}): {cause.description}")
        points = [f"Fix: {cause.correction}"]
        if (onset := cause.onset) is not None:
            expected, got = _figures(onset)
            points.insert(0, f"It first shows at {_place(onset)}, where it makes {onset.name} {got}, not {expected}.")
        yield Notes(points)
    if finding.verdict == "unexplained":
        yield ("None of the mistakes that gradfit knows gives your numbers, so it names no cause.")
    yield from finding.remarks


def _which(finding: Finding, codes: list[str]) -> str:
    return " More digits, or other steps, can tell them apart." * (len(codes) > 1 and finding.subject == "parameters")
