"""`explain`: descent steps worked by hand, with the table's own numbers."""

from collections.abc import Iterator
from typing import Any, Literal, Unpack

from gradfit.arrays import as_json
from gradfit.errors import InputError
from gradfit.messages import option, warn
from gradfit.options import names_in, read_value
from gradfit.options.keywords import ExplainKeywords
from gradfit.options.values import one_of, switch, whole
from gradfit.sources.opening import open_source
from gradfit.teaching.rows import all_rows, prepared_by_hand, read_by_hand, steps_of
from gradfit.teaching.runs import running
from gradfit.teaching.working import Working
from gradfit.teaching.worksheet import setting
from gradfit.teaching.worksheet.exercise import questions
from gradfit.teaching.worksheet.formulas import functions
from gradfit.teaching.worksheet.matrices import matrix_form
from gradfit.teaching.worksheet.notation import Notation
from gradfit.teaching.worksheet.outcome import later_steps, outcome, r_squared
from gradfit.teaching.worksheet.step import arithmetic
from gradfit.terms.expressions import name_of
from gradfit.views.layout.document import Document, Heading, Notes, Numbered, PageBreak, Part, Prose
from gradfit.views.layout.latex import as_latex
from gradfit.views.layout.markdown import as_markdown
from gradfit.views.layout.shown import Shown
from gradfit.views.printout import rows_words

EXPLAIN_OPTIONS = (
    *("learning_rate", "steps", "cost", "start", "standardize", "spread", "batch_size", "epochs", "shuffle", "seed"),
    *("optimizer", "momentum", "loss", "l2"),
    *(name for name in names_in("model", "reading") if name != "offset"),
)
MOST_STEPS = 5000
_MOST_IN_FULL = 10
_IN_FULL_OF_MANY = 3
_MOST_DIGITS = 12
_DONE = "worked by hand"


class Explanation(Shown):
    """Steps of gradient descent, worked by hand. Print it, or let a notebook show it."""

    def __init__(
        self,
        working: Working,
        matrix: bool = False,
        notation: str = "theta",
        exercise: bool = False,
        digits: int | None = None,
        answers: bool = True,
    ) -> None:
        self._working = working
        self._matrix = matrix
        self._notation = Notation(working, notation, digits)
        self._answers = answers
        self._in_full = len(working.steps) if len(working.steps) <= _MOST_IN_FULL else _IN_FULL_OF_MANY
        self._questions = dict(questions(working, self._notation, self._in_full) if exercise or not answers else ())

    def parts(self) -> Iterator[Part]:
        """In an exercise, the setting is followed by questions, and the steps come last, among the answers."""
        working = self._working
        notation = self._notation
        for section in (setting.data, setting.start, functions, setting.batches):
            yield from section(working, notation)
        if self._questions:
            yield from (Heading("Questions"), Numbered(list(map(Prose, self._questions))))
            if not self._answers:
                return
            yield from (PageBreak(), Heading("Answers", 1), Numbered(list(map(Prose, self._questions.values()))))
        for step in working.steps[: self._in_full]:
            yield Heading(f"Step {step.number:,}")
            yield from arithmetic(working, notation, step)
            if self._matrix:
                yield from matrix_form(working, notation, step)
        yield from later_steps(working, notation, self._in_full)
        yield from outcome(working, notation)
        if working.loss.quadratic:
            yield from r_squared(working, notation)

    def _document(self) -> Document:
        model = self._working.model
        title = f"Gradient descent by hand, for {name_of(model.plan.target)}: {rows_words(model)}"
        return [Heading(title, 1), Notes([note.message for note in model.notes]), *self.parts()]

    def to_markdown(self) -> str:
        """Markdown, with formulas between dollar signs, as GitHub and Jupyter read them."""
        return as_markdown(self._document())

    def to_latex(self) -> str:
        """A whole document, for pdflatex."""
        return as_latex(self._document())

    def to_dict(self) -> dict[str, Any]:
        """The numbers of every step, at full precision; and, of an exercise, the questions with their answers."""
        found = self._working.setting() | (self._working.results() if self._answers else {})
        for question, answer in self._questions.items():
            asked = {"question": question, "answer": answer} if self._answers else {"question": question}
            found.setdefault("questions", []).append({key: text.replace("$", "") for key, text in asked.items()})
        return dict(as_json(found))


def explain(
    data: Any,
    y: Any = None,
    steps: int | None = None,
    matrix: bool = False,
    notation: Literal["theta", "beta", "wb"] = "theta",
    exercise: bool = False,
    digits: int | None = None,
    answers: bool = True,
    **options: Unpack[ExplainKeywords],
) -> Explanation:
    """Work steps of gradient descent by hand. A rate that diverges is part of the lesson, and raises nothing.

    Args:
        data: As for `fit`, but not a Dask collection.
        y: The target, one number for each row.
        steps: How many steps to take: 1 by default and at most 5,000, on at most 20 terms. Of more than ten, the
            first three are worked and the rest tabulated. With `batch_size`, a step is the update for one batch.
        matrix: Also show each step as matrix products.
        notation: Write the parameters as θ₀ and θ₁ (theta), β₀ and β₁ (beta), or b and w (wb).
        exercise: Write questions first, and the answers after them.
        digits: Decimals to show. The default is eight, within six to ten significant digits.
        answers: False writes an exercise without its answers.
        **options: The model and reading options of `fit`, and `learning_rate`, `cost`, `start`, `standardize`,
            `spread`, `batch_size`, `epochs`, `shuffle`, `seed`, `momentum`, `loss` and `l2`.

    >>> explain([1, 2, 4], [2, 4, 7], learning_rate=0.01, cost="ssr").to_dict()["steps"][0]["gradient"]
    [-26.0, -76.0]
    """
    read = read_by_hand({**options, "steps": steps}, EXPLAIN_OPTIONS)
    descent = read.descent
    matrix = read_value("matrix", matrix, switch)
    notation = read_value("notation", notation, one_of("theta", "beta", "wb"))
    exercise = read_value("exercise", exercise, switch)
    digits = None if digits is None else read_value("digits", digits, whole(0, _MOST_DIGITS))
    answers = read_value("answers", answers, switch)
    if matrix and not answers:
        raise InputError(f"{option('matrix')} adds to the working, which {option('answers', False)} leaves out.")
    _check_steps(descent.steps or descent.epochs or 0)
    with open_source(data, y, read) as source:
        prepared = prepared_by_hand(source, _DONE, read.needs_rows)
        with running(source, prepared, read) as runner:
            assert prepared.summaries is not None and prepared.summaries.sample is not None
            rows = all_rows(prepared, f"{_DONE} in batches") if descent.batch_size else prepared.summaries.sample.head
            steps = steps_of(descent, len(rows))
            _check_steps(steps or 0)
            working = Working(runner, rows, 1 if steps is None else steps, descent.learning_rate)
    warn(working.model.notes)
    return Explanation(working, matrix, notation, exercise, digits, answers)


def _check_steps(steps: int) -> None:
    if steps > MOST_STEPS:
        raise InputError(
            f"At most {MOST_STEPS:,} {option('steps')} can be {_DONE}, and this takes {steps:,}. "
            "For more, use fit and its history."
        )
