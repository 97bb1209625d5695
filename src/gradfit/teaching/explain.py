"""`explain`: descent steps worked by hand, with the table's own numbers."""

from typing import Any, Literal, Unpack

from gradfit.errors import InputError
from gradfit.messages import option, warn
from gradfit.options import names_in, read_value
from gradfit.options.keywords import ExplainKeywords
from gradfit.options.values import one_of, switch, whole
from gradfit.records import replace
from gradfit.solvers.inputs import with_own_intercept
from gradfit.solvers.solve import descending
from gradfit.sources.opening import open_source
from gradfit.teaching.lessons import Working
from gradfit.teaching.rows import all_rows, checked_problem, prepared_by_hand, read_by_hand
from gradfit.teaching.runs import Runner, with_account
from gradfit.teaching.working import MOST_STEPS, work
from gradfit.teaching.worksheet.lesson import Style, lesson, questions_of
from gradfit.views.layout.document import Document
from gradfit.views.layout.latex import as_latex
from gradfit.views.layout.markdown import as_markdown
from gradfit.views.layout.shown import Shown

EXPLAIN_OPTIONS = (
    *("learning_rate", "steps", "cost", "start", "standardize", "spread", "batch_size", "epochs", "shuffle", "seed"),
    *("optimizer", "momentum", "loss", "l2"),
    *(name for name in names_in("model", "reading") if name != "offset"),
)
_MOST_DIGITS = 12
_DONE = "worked by hand"


class Explanation(Shown):
    """Steps of gradient descent, worked by hand. Print it, or let a notebook show it."""

    def __init__(self, working: Working, style: Style) -> None:
        self.working = working
        self._style = style

    def _document(self) -> Document:
        return lesson(self.working, self._style)

    def to_markdown(self) -> str:
        """Markdown, with formulas between dollar signs, as GitHub and Jupyter read them."""
        return as_markdown(self._document())

    def to_latex(self) -> str:
        """A whole document, for pdflatex."""
        return as_latex(self._document())

    def to_dict(self) -> dict[str, Any]:
        """The numbers of every step, at full precision; and, of an exercise, the questions with their answers."""
        if not self._style.exercise:
            return self.working.to_dict()
        asked = questions_of(self.working, self._style)
        if not self._style.answers:
            return self.working.setting() | {"questions": [{"question": text.replace("$", "")} for text, _ in asked]}
        questions = [{"question": text.replace("$", ""), "answer": answer.replace("$", "")} for text, answer in asked]
        return self.working.to_dict() | {"questions": questions}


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
    answers = read_value("answers", answers, switch)
    style = Style(
        read_value("matrix", matrix, switch),
        read_value("notation", notation, one_of("theta", "beta", "wb")),
        read_value("exercise", exercise, switch) or not answers,
        None if digits is None else read_value("digits", digits, whole(0, _MOST_DIGITS)),
        answers,
    )
    if style.matrix and not answers:
        raise InputError(f"{option('matrix')} adds to the working, which {option('answers', False)} leaves out.")
    _check_steps(descent.steps or descent.epochs or 0)
    with open_source(data, y, read) as source:
        prepared = with_own_intercept(prepared_by_hand(source, _DONE, read.needs_rows), read)
        problem = checked_problem(source, prepared, read)
        assert prepared.summaries is not None and prepared.summaries.sample is not None
        rows = all_rows(prepared, f"{_DONE} in batches") if descent.batch_size else prepared.summaries.sample.head
        if descent.steps is None:
            in_an_epoch = -(-len(rows) // (descent.batch_size or len(rows)))
            descent = replace(descent, steps=1 if descent.epochs is None else descent.epochs * in_an_epoch)
            _check_steps(descent.steps or 0)
        with descending(problem):
            working = work(Runner.of(problem, descent), prepared.plan, rows)
    model = with_account(working.model, prepared.rows_read, prepared.notes)
    warn(model.notes)
    return Explanation(replace(working, model=model), style)


def _check_steps(steps: int) -> None:
    if steps > MOST_STEPS:
        raise InputError(
            f"At most {MOST_STEPS:,} {option('steps')} can be {_DONE}, and this takes {steps:,}. "
            "For more, use fit and its history."
        )
