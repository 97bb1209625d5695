"""`explain`: descent steps worked by hand, with the table's own numbers."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from gradfit.errors import InputError
from gradfit.messages import option, warn
from gradfit.model.lessons import Working
from gradfit.options import Options, names_in, read_value
from gradfit.options.conflicts import check_conflicts
from gradfit.options.keywords import ExplainKeywords
from gradfit.options.values import switch
from gradfit.solvers.posing import descending, problem_for
from gradfit.sources.opening import open_source
from gradfit.teaching.runs import Runner, with_account
from gradfit.teaching.working import MOST_STEPS, MOST_TERMS, work

if TYPE_CHECKING:
    from gradfit.views.worked.document import Document

EXPLAIN_OPTIONS = ("learning_rate", "steps", "cost", "start", "standardize", *names_in("model", "reading"))


class Explanation:
    """Steps of gradient descent, worked by hand. Print it, or let a notebook show it."""

    def __init__(self, working: Working, matrix: bool) -> None:
        self.working, self._matrix = working, matrix

    def _document(self) -> "Document":
        from gradfit.views.worked.lesson import lesson

        return lesson(self.working, self._matrix)

    def to_markdown(self) -> str:
        """Markdown, with formulas between dollar signs, as GitHub and Jupyter read them."""
        from gradfit.views.worked.markdown import as_markdown

        return as_markdown(self._document())

    def to_latex(self) -> str:
        """A whole document, for pdflatex."""
        from gradfit.views.worked.latex import as_latex

        return as_latex(self._document())

    def to_dict(self) -> dict[str, Any]:
        """The numbers of every step, at full precision."""
        return self.working.to_dict()

    def __repr__(self) -> str:
        from gradfit.views.worked.terminal import as_text

        return as_text(self._document())

    def _repr_html_(self) -> str:
        from gradfit.views.worked.html import as_html

        return as_html(self._document())


def explain(
    data: Any, y: Any = None, steps: int | None = 1, matrix: bool = False, **options: Unpack[ExplainKeywords]
) -> Explanation:
    """Work steps of gradient descent by hand. A rate that diverges is part of the lesson, and raises nothing.

    Args:
        data: As for `fit`, but not a Dask collection.
        y: The target, one number for each row.
        steps: How many steps to work: at most 5,000, on at most 20 terms.
        matrix: Also show each step as matrix products.
        **options: The model and reading options of `fit`, and `learning_rate`, `cost`, `start` and `standardize`.

    >>> explain([1, 2, 4], [2, 4, 7], learning_rate=0.01, cost="ssr").to_dict()["steps"][0]["gradient"]
    [-26.0, -76.0]
    """
    read = Options.read({**options, "steps": 1 if steps is None else steps}, EXPLAIN_OPTIONS)
    matrix = read_value("matrix", matrix, switch)
    descent = replace(read.descent, optimizer="gd", standardize=bool(read.descent.standardize))
    check_conflicts(replace(read, descent=descent))
    if (descent.steps or 0) > MOST_STEPS:
        raise InputError(
            f"At most {MOST_STEPS:,} {option('steps')} can be worked by hand. For more, use fit and its history."
        )
    with open_source(data, y, read) as source:
        if not source.local:
            raise InputError("Steps are worked on rows in this process, not on a Dask collection. Pass a part of it.")
        prepared = source.prepare()
        if prepared.plan.width > MOST_TERMS:
            raise InputError(
                f"At most {MOST_TERMS} terms can be worked by hand, and this model has {prepared.plan.width:,}. "
                f"Choose a few columns with {option('features')}."
            )
        problem = problem_for(prepared, read)
        assert prepared.summaries is not None and prepared.summaries.sample is not None
        with descending(problem):
            working = work(Runner.of(problem, descent), prepared.plan, prepared.summaries.sample.head)
    model = with_account(working.model, prepared.rows_read, prepared.notes)
    warn(model.notes)
    return Explanation(replace(working, model=model), matrix)
