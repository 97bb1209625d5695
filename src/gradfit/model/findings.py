"""What `check` finds, as plain data."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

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
