"""`check`, and its results."""

from collections.abc import Callable
from typing import Any, Literal, Unpack, overload

from gradfit.errors import InputError
from gradfit.messages import counted, listed, option, warn
from gradfit.options import names_in, read_value
from gradfit.options.conflicts import refuse
from gradfit.options.keywords import CheckKeywords
from gradfit.options.values import one_of, text
from gradfit.sources.opening import open_source
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.findings import VERDICTS, Finding, Verdict
from gradfit.teaching.rows import prepared_by_hand, read_by_hand
from gradfit.teaching.runs import running
from gradfit.views.layout.document import Document, Notes, Table
from gradfit.views.layout.shown import Shown
from gradfit.views.tabular import Tabular

CHECK_OPTIONS = (
    *("learning_rate", "steps", "cost", "start", "standardize", "spread", "optimizer", "momentum"),
    *("batch_size", "epochs", "shuffle", "loss", "l2"),
    *(name for name in names_in("model", "reading") if name not in ("weights", "offset")),
)
_Function = Callable[..., Any]
_Notation = Literal["theta", "beta", "wb"]


class Diagnosis(Shown):
    """What `check` found. Print it for the causes, the first number that differs, and the correction."""

    def __init__(self, task: Assignment, findings: list[Finding]) -> None:
        self._opening: Document = [task.sentence, Notes([note.message for note in task.notes])]
        self.notes = task.notes
        self.findings = findings

    @property
    def verdict(self) -> Verdict:
        """One of match, undecided, explained and unexplained: of several things checked, the worst."""
        return max((finding.verdict for finding in self.findings), key=VERDICTS.index)

    @property
    def causes(self) -> list[str]:
        """The codes of all the mistakes that reproduce the numbers."""
        return list(dict.fromkeys(cause.code for finding in self.findings for cause in finding.causes))

    def to_dict(self) -> dict[str, Any]:
        """The object that `gradfit check --json` prints."""
        return {
            "verdict": self.verdict,
            "causes": self.causes,
            "findings": [finding.to_dict() for finding in self.findings],
            "notes": [{"code": note.code, "message": note.message} for note in self.notes],
        }

    def _document(self) -> Document:
        return self._opening + [part for finding in self.findings for part in finding.parts()]


class Marks(Tabular):
    """A class: each `student`, with a `verdict` and a list of `causes`. `diagnoses[name]` has one's whole feedback."""

    def __init__(self, task: Assignment, findings: dict[str, Finding]) -> None:
        self.diagnoses = {who: Diagnosis(task, [finding]) for who, finding in findings.items()}
        self._opening = Diagnosis(task, [])._document()
        self.notes = task.notes
        each = self.diagnoses.values()
        super().__init__(
            {"student": list(findings), "verdict": [d.verdict for d in each], "causes": [d.causes for d in each]}
        )

    def _document(self) -> Document:
        rows = [[who, found.verdict, ", ".join(found.causes)] for who, found in self.diagnoses.items()]
        counts = [f"{count:,} {verdict}" for verdict in VERDICTS if (count := self["verdict"].count(verdict))]
        return [*self._opening, Table(list(self), rows), f"{counted(len(rows), 'student')}: {listed(counts)}."]


@overload
def check(data: Any, y: Any = None, *given: Any, student: str, **options: Any) -> Marks: ...


@overload
def check(
    data: Any,
    y: Any = None,
    got: Any = None,
    gradient: _Function | None = None,
    cost_function: _Function | None = None,
    got_history: Any = None,
    *,
    got_costs: Any = None,
    notation: _Notation = "theta",
    **options: Unpack[CheckKeywords],
) -> Diagnosis: ...


def check(  # type: ignore[misc]
    data: Any,
    y: Any = None,
    got: Any = None,
    gradient: _Function | None = None,
    cost_function: _Function | None = None,
    got_history: Any = None,
    *,
    got_costs: Any = None,
    notation: _Notation = "theta",
    student: str | None = None,
    **options: Unpack[CheckKeywords],
) -> Diagnosis | Marks:
    """Say whether your own gradient descent is right and, if not, which mistakes give your numbers.

    Args:
        data: As for `fit`, but not a Dask collection.
        y: The target, one number for each row.
        got: Your parameters after `steps` steps, intercept first or with labels; or a row of them for each step.
        gradient: Your function of (X, y, theta) or (X, y, w, b), which returns a derivative for each parameter.
        cost_function: Your function of the same, which returns the cost.
        got_history: A file or a table with a row for each step, or a printed log, in place of `got`.
        got_costs: Your cost at each step: a list, a file or a table.
        notation: With wb, numbers without labels have the slopes first.
        student: The column of names in a table of a whole class. The result is then a table of verdicts.
        **options: What your loop is meant to do: `learning_rate`, `steps`, `cost`, `start`, `standardize`, `spread`,
            `momentum`, `batch_size`, `epochs`, `loss` and `l2`. Also the model and reading options of `fit`, but not
            `weights` or `offset`.

    >>> check([1, 2, 4], [2, 4, 7], got=[0.26, 0.7236], learning_rate=0.01, steps=1, cost="ssr").causes
    ['sequential-update']
    """
    from gradfit.teaching.check.functions import check_function
    from gradfit.teaching.check.parameters import check_class, check_run

    read = read_by_hand(options, CHECK_OPTIONS)
    notation = read_value("notation", notation, one_of("theta", "beta", "wb"))
    refuse(read, ["shuffle"] * read.descent.shuffle, "cannot be checked, since your random order is not known")
    runs = {"got": got, "got_history": got_history, "got_costs": got_costs}
    runs = {name: given for name, given in runs.items() if given is not None}
    if got is not None and got_history is not None:
        raise InputError(f"{option('got')} and {option('got_history')} both give your parameters. Use one.")
    if student is not None and (len(runs) != 1 or gradient or cost_function):
        raise InputError(f"{option('student')} needs one table, as {option('got_history')} or {option('got_costs')}.")
    if not runs:
        numbers = f"{option('got')}, {option('got_history')} or {option('got_costs')}"
        if gradient is None and cost_function is None:
            raise InputError(
                f"There is nothing to check. Give {numbers}; or, in Python, your gradient or cost_function."
            )
        refuse(read, ("steps", "epochs", "batch_size", "momentum"), f"applies only with {numbers}")
    with open_source(data, y, read) as source:
        prepared = prepared_by_hand(source, "checked", repeatedly=True)
        task = Assignment(prepared, read, slopes_first=notation == "wb")
        if not task.loss.quadratic:
            with running(source, prepared, read) as runner:
                task.notes += runner.separation_notes
    warn(task.notes)
    if student is not None:
        return Marks(task, check_class(task, *runs.popitem(), read_value("student", student, text)))
    findings = [check_run(task, name, given) for name, given in runs.items()]
    if cost_function is not None:
        findings.append(check_function(task, "cost_function", cost_function, data, y))
    if gradient is not None:
        findings.append(check_function(task, "gradient", gradient, data, y))
    return Diagnosis(task, findings)
