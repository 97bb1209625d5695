"""A whole lesson: the data, the start, the first steps in full, and where the steps have led."""

from msgspec import Struct

from gradfit.messages import counted
from gradfit.teaching.lessons import Working
from gradfit.teaching.worksheet import setting
from gradfit.teaching.worksheet.exercise import Question, questions
from gradfit.teaching.worksheet.formulas import functions
from gradfit.teaching.worksheet.matrices import matrix_form
from gradfit.teaching.worksheet.notation import Notation
from gradfit.teaching.worksheet.outcome import later_steps, outcome, r_squared
from gradfit.teaching.worksheet.step import arithmetic
from gradfit.terms.expressions import name_of
from gradfit.views.layout.document import Document, Heading, Notes, Numbered, PageBreak, Prose
from gradfit.views.printout import rows_words

_MOST_IN_FULL = 10
_IN_FULL_OF_MANY = 3


def _worked(working: Working) -> int:
    return len(working.steps) if len(working.steps) <= _MOST_IN_FULL else _IN_FULL_OF_MANY


class Style(Struct, frozen=True):
    """How a lesson is written. These are options of `explain`."""

    matrix: bool = False
    notation: str = "theta"
    exercise: bool = False
    digits: int | None = None
    answers: bool = True


_PLAIN = Style()


def questions_of(working: Working, style: Style) -> list[Question]:
    return list(questions(working, Notation(working, style.notation, style.digits), _worked(working)))


def lesson(working: Working, style: Style = _PLAIN) -> Document:
    """In an exercise, the setting is followed by questions, and the steps come last, among the answers."""
    model = working.model
    symbols = Notation(working, style.notation, style.digits)
    worked = _worked(working)
    parts: Document = [Heading(f"Gradient descent by hand, for {name_of(model.plan.target)}: {rows_words(model)}", 1)]
    parts += [Notes([note.message for note in model.notes])]
    if style.digits is not None:
        parts.append(
            f"Results are shown to {counted(style.digits, 'decimal')}, but worked out from unrounded numbers. If you "
            "round as you go, your last digits may differ."
        )
    for section in (setting.data, setting.start, functions, setting.batches):
        parts += section(working, symbols)
    if style.exercise:
        asked = questions_of(working, style)
        parts += [Heading("Questions"), Numbered([Prose(question.text) for question in asked])]
        if not style.answers:
            return parts
        parts += [PageBreak(), Heading("Answers", 1), Numbered([Prose(question.answer) for question in asked])]
    for step in working.steps[:worked]:
        parts += [Heading(f"Step {step.number:,}"), *arithmetic(working, symbols, step)]
        parts += matrix_form(working, symbols, step) if style.matrix else []
    parts += [*later_steps(working, symbols, worked), *outcome(working, symbols)]
    return [*parts, *r_squared(working, symbols)] if symbols.squared else parts
