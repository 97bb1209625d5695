"""A whole lesson: the data, the start, the first steps in full, and where the steps have led."""

from gradfit.teaching.lessons import Working
from gradfit.teaching.worksheet import setting
from gradfit.teaching.worksheet.exercise import Question, questions
from gradfit.teaching.worksheet.formulas import functions
from gradfit.teaching.worksheet.notation import Notation
from gradfit.teaching.worksheet.outcome import later_steps, outcome, r_squared
from gradfit.teaching.worksheet.step import arithmetic, matrix_form
from gradfit.terms.expressions import name_of
from gradfit.views.layout.document import Document, Heading, Notes, Numbered, PageBreak, Prose
from gradfit.views.printout import rows_words

_MOST_IN_FULL = 10
_IN_FULL_OF_MANY = 3


def _worked(working: Working) -> int:
    return len(working.steps) if len(working.steps) <= _MOST_IN_FULL else _IN_FULL_OF_MANY


def questions_of(working: Working, notation: str) -> list[Question]:
    return list(questions(working, Notation(working, notation), _worked(working)))


def lesson(working: Working, matrix: bool = False, notation: str = "theta", exercise: bool = False) -> Document:
    """As an `exercise`, the setting is followed by questions, and the steps come last, among the answers."""
    model, symbols, worked = working.model, Notation(working, notation), _worked(working)
    parts: Document = [Heading(f"Gradient descent by hand, for {name_of(model.plan.target)}: {rows_words(model)}", 1)]
    parts += [Notes([note.message for note in model.notes])]
    for section in (setting.data, setting.start, functions, setting.batches):
        parts += section(working, symbols)
    if exercise:
        asked = questions_of(working, notation)
        parts += [Heading("Questions"), Numbered([Prose(question.text) for question in asked]), PageBreak()]
        parts += [Heading("Answers", 1), Numbered([Prose(question.answer) for question in asked])]
    for step in working.steps[:worked]:
        parts += [Heading(f"Step {step.number:,}"), *arithmetic(working, symbols, step)]
        parts += matrix_form(working, symbols, step) if matrix else []
    return [*parts, *later_steps(working, symbols, worked), *outcome(working, symbols), *r_squared(working, symbols)]
