"""`check`, and its result."""

from typing import Any, Unpack

import numpy as np

from gradfit.errors import InputError
from gradfit.messages import Note, counted, listed, option, plain, quoted, warn
from gradfit.options import Options, names_in
from gradfit.options.conflicts import check_conflicts, refuse
from gradfit.options.keywords import CheckKeywords
from gradfit.records import replace
from gradfit.sources.opening import open_source
from gradfit.teaching.check.assignment import Assignment, StudentFunction
from gradfit.teaching.check.findings import VERDICTS, Finding, Verdict, findings_document
from gradfit.teaching.rows import all_rows, prepared_by_hand
from gradfit.terms.expressions import name_of
from gradfit.views.layout.document import Document
from gradfit.views.layout.shown import Shown

CHECK_OPTIONS = (
    *("learning_rate", "steps", "cost", "start", "standardize", "spread"),
    *(name for name in names_in("model", "reading") if name != "weights"),
)


class Diagnosis(Shown):
    """What `check` found. Print it for the causes, the first number that differs, and the correction."""

    def __init__(self, setting: str, notes: list[Note], findings: list[Finding]) -> None:
        self._setting, self.notes, self.findings = setting, notes, findings

    @property
    def verdict(self) -> Verdict:
        """One of match, explained and unexplained: of several things checked, the worst."""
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
        return findings_document(self._setting, [note.message for note in self.notes], self.findings)


def check(
    data: Any,
    y: Any = None,
    got: Any = None,
    gradient: StudentFunction | None = None,
    cost_function: StudentFunction | None = None,
    got_history: Any = None,
    **options: Unpack[CheckKeywords],
) -> Diagnosis:
    """Say whether your own gradient descent is right and, if not, which known mistakes give your numbers.

    Args:
        data: As for `fit`, but not a Dask collection.
        y: The target, one number for each row.
        got: Your parameters after `steps` steps, intercept first; or a row of them for each step.
        gradient: Your function of (X, y, theta), which returns a derivative for each parameter.
        cost_function: Your function of (X, y, theta), which returns the cost.
        got_history: A file or a table with a row for each step, in place of `got`.
        **options: What your loop is meant to do: `learning_rate`, `steps`, `cost`, `start`, `standardize` and
            `spread`. Also the model and reading options of `fit`, but not `weights`.

    >>> check([1, 2, 4], [2, 4, 7], got=[0.26, 0.7236], learning_rate=0.01, steps=1, cost="ssr").causes
    ['sequential-update']
    """
    from gradfit.teaching.check.functions import Shapes, check_function
    from gradfit.teaching.check.parameters import check_parameters
    from gradfit.teaching.check.submission import read_submission

    read = Options.read(options, CHECK_OPTIONS)
    read = replace(read, descent=replace(read.descent, optimizer="gd", standardize=bool(read.descent.standardize)))
    check_conflicts(read)
    if got is not None and got_history is not None:
        raise InputError(f"{option('got')} and {option('got_history')} both give your parameters. Use one.")
    if not (has_numbers := got is not None or got_history is not None):
        if gradient is None and cost_function is None:
            raise InputError(
                f"There is nothing to check. Give {option('got')} or {option('got_history')}; or, in Python, your "
                "gradient or cost_function."
            )
        refuse(read, ("steps",), f"applies only with {option('got')} or {option('got_history')}")
    task, setting, notes = _assignment(data, y, read)
    findings = [check_parameters(task, read_submission(got, got_history, task))] if has_numbers else []
    shapes = Shapes(None if y is None else _dimensions(data), _dimensions(y) or 1)
    if cost_function is not None:
        findings.append(check_function(task, shapes, "cost_function", cost_function))
    if gradient is not None:
        findings.append(check_function(task, shapes, "gradient", gradient))
    warn(notes)
    return Diagnosis(setting, notes, findings)


def _dimensions(values: Any) -> int | None:
    return np.ndim(values) or None


def _assignment(data: Any, y: Any, options: Options) -> tuple[Assignment, str, list[Note]]:
    """The task, a sentence that states it, and the notes on the table."""
    with open_source(data, y, options) as source:
        prepared = prepared_by_hand(source, "checked", repeatedly=True)
        rows, plan, descent = all_rows(prepared, "checked"), prepared.plan, options.descent
    x, names = rows.x, [f"the slope of {quoted(name)}" for name in plan.names]
    ones = next(iter(np.flatnonzero((x == 1).all(axis=0)).tolist()), None)
    added_ones = ones is None and plan.intercept
    if added_ones:
        x, names, ones = np.column_stack([np.ones(len(x)), x]), ["", *names], 0
    if ones is not None:
        names[ones] = "the intercept"
    if descent.start is not None and len(descent.start) != len(names):
        needed = f"{counted(len(names), 'number')}, one for each parameter"
        raise InputError(f"{option('start')} needs {needed}. It has {len(descent.start)}.")
    start = np.zeros(len(names)) if descent.start is None else np.array(descent.start)
    settings = [
        f"the cost {descent.cost}",
        *([f"the learning rate {descent.learning_rate:g}"] if descent.learning_rate else []),
        f"a start at {', '.join(f'{value:g}' for value in start) if start.any() else 'zero'}",
    ]
    columns = " on standardized columns" * bool(descent.standardize)
    used = f"{len(rows):,} of {counted(prepared.rows_read, 'row')}"
    setting = f"Gradient descent for {plain(name_of(plan.target))}{columns}, with {listed([used, *settings])}."
    return Assignment(x, rows.y, names, ones, added_ones, start, descent), setting, prepared.notes
