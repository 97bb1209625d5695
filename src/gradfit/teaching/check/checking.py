"""`check`, and its results."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, Unpack, overload

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, quoted, warn
from gradfit.options import Options, names_in, read_value
from gradfit.options.conflicts import refuse
from gradfit.options.keywords import CheckKeywords
from gradfit.options.values import one_of, text
from gradfit.solvers.solve import descending
from gradfit.sources.opening import open_source
from gradfit.sources.source import Prepared, Source
from gradfit.teaching.check.assignment import Assignment
from gradfit.teaching.check.findings import VERDICTS, Finding, Subject, Verdict
from gradfit.teaching.rows import all_rows, checked_problem, prepared_by_hand, read_by_hand
from gradfit.teaching.runs import Runner
from gradfit.terms.expressions import name_of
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

    def __init__(self, setting: str, notes: list[Note], findings: list[Finding]) -> None:
        self._setting = setting
        self.notes = notes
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
        parts = [part for finding in self.findings for part in finding.parts()]
        return [self._setting, Notes([note.message for note in self.notes]), *parts]


class Marks(Tabular):
    """A class: each `student`, with a `verdict` and a list of `causes`. `diagnoses[name]` has one's whole feedback."""

    def __init__(self, setting: str, notes: list[Note], findings: dict[str, Finding]) -> None:
        self.diagnoses = {who: Diagnosis(setting, notes, [finding]) for who, finding in findings.items()}
        self._setting = setting
        self.notes = notes
        each = self.diagnoses.values()
        super().__init__(
            {"student": list(findings), "verdict": [d.verdict for d in each], "causes": [d.causes for d in each]}
        )

    def _document(self) -> Document:
        rows = [[who, found.verdict, ", ".join(found.causes)] for who, found in self.diagnoses.items()]
        counts = [f"{count:,} {verdict}" for verdict in VERDICTS if (count := self["verdict"].count(verdict))]
        notes = Notes([note.message for note in self.notes])
        return [self._setting, notes, Table(list(self), rows), f"{counted(len(rows), 'student')}: {listed(counts)}."]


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
    from gradfit.teaching.check.functions import Shapes, check_function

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
    task, setting, notes = _assignment(data, y, read, slopes_first=notation == "wb")
    warn(notes)
    if student is not None:
        return Marks(setting, notes, _mark_class(task, *runs.popitem(), read_value("student", student, text)))
    findings = [_mark(task, name, given) for name, given in runs.items()]
    shapes = Shapes(None if y is None else np.ndim(data) or None, np.ndim(y) or 1)
    if cost_function is not None:
        findings.append(check_function(task, shapes, "cost_function", cost_function))
    if gradient is not None:
        findings.append(check_function(task, shapes, "gradient", gradient))
    return Diagnosis(setting, notes, findings)


def _subject(name: str, labels: object) -> Subject:
    return "costs" if name == "got_costs" else "parameters" if labels is None else "history"


def _mark(task: Assignment, name: str, given: Any) -> Finding:
    from gradfit.teaching.check.marker import Marker
    from gradfit.teaching.check.parameters import check_run
    from gradfit.teaching.check.submission import read_submission

    submission = read_submission(task, name, given)
    return check_run(Marker(task, _subject(name, submission.labels)), submission)


def _mark_class(task: Assignment, name: str, table: Any, student: str) -> dict[str, Finding]:
    """One student's unreadable rows do not stop the others' marks."""
    from gradfit.teaching.check.marker import Marker
    from gradfit.teaching.check.parameters import check_run
    from gradfit.teaching.check.submission import from_columns, read_class

    marker = cache(lambda subject: Marker(task, subject))
    findings = {}
    faults = []
    for who, columns in read_class(name, table, student).items():
        try:
            submission = from_columns(task, name, columns)
            findings[who] = check_run(marker(_subject(name, submission.labels)), submission)
        except InputError as fault:
            faults.append(fault)
            findings[who] = Finding(_subject(name, columns), None, [], [str(fault)], undecided=True)
    if len(faults) == len(findings):
        raise faults[0] if faults else InputError(f"{option(name)} has no rows.")
    return findings


def _about_separation(source: Source, prepared: Prepared, options: Options) -> list[Note]:
    if options.objective.loss_class.quadratic:
        return []
    problem = checked_problem(source, prepared, options)
    with descending(problem):
        return Runner.of(problem, options.descent).separation_notes


def _assignment(data: Any, y: Any, options: Options, slopes_first: bool) -> tuple[Assignment, str, list[Note]]:
    """The task, a sentence that states it, and the notes on the table."""
    with open_source(data, y, options) as source:
        prepared = prepared_by_hand(source, "checked", repeatedly=True)
        rows = all_rows(prepared, "checked")
        plan = prepared.plan
        descent = options.descent
        notes = [*prepared.notes, *_about_separation(source, prepared, options)]
    ones = np.flatnonzero((rows.x == 1).all(axis=0))[:1].tolist()
    slopes = [place for place in range(plan.width) if place not in ones]
    added_ones = plan.intercept and not ones
    order = list(range(1, len(slopes) + 1))
    if plan.intercept or ones:
        order.insert(ones[0] if ones else 0, 0)
    start = np.zeros(len(slopes) + 1)
    if descent.start is not None:
        if len(descent.start) != len(order):
            needed = f"{counted(len(order), 'number')}, one for each parameter"
            raise InputError(f"{option('start')} needs {needed}. It has {len(descent.start)}.")
        start[order] = descent.start
    if slopes_first:
        order.sort(key=lambda place: place == 0)
    x = np.vstack([np.full(len(rows), float(0 in order)), rows.x.T[slopes]])
    terms = [plan.names[j] for j in slopes]
    names = [f"the slope of {quoted(terms[place - 1])}" if place else "the intercept" for place in order]
    loss = options.objective.loss_function
    l2 = float(options.objective.l2)
    task = Assignment(x, rows.y, terms, order, names, added_ones, start, loss, l2, descent)
    settings = [
        f"{len(rows):,} of {counted(prepared.rows_read, 'row')}",
        f"the cost {descent.cost}" if loss.quadratic else f"the {loss.name} loss",
        *[f"{quoted(label)} as 1" for label in plan.classes[1:]],
        *[f"l2 at {l2:g}"] * bool(l2),
        *[f"the learning rate {task.rate:g}"] * bool(descent.learning_rate),
        *[f"momentum {descent.momentum:g}"] * (descent.optimizer != "gd"),
        *[f"batches of {task.batch_size:,} in row order"] * bool(descent.batch_size),
        f"a start at {', '.join(f'{value:g}' for value in descent.start or ()) if start.any() else 'zero'}",
    ]
    columns = " on standardized columns" * bool(descent.standardize)
    return task, f"Gradient descent for {name_of(plan.target)}{columns}, with {listed(settings)}.", notes
