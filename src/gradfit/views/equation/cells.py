"""How an exported expression reads the cells of a row: as gradfit does, or not at all."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date

from gradfit import tables
from gradfit.errors import InputError
from gradfit.messages import Note, quoted
from gradfit.terms.expressions import (
    Expression,
    evaluate,
    in_single_precision,
    is_long_integer,
)
from gradfit.terms.plan import AVERAGE_LEVEL, MISSING_LEVEL, Plan
from gradfit.views.equation.languages import Language

INSTANT = 2e-11  # in days: more than a spreadsheet's rounding of a moment
_NUMERAL = re.compile("-?[0-9]+")


def _as_typed(level: str) -> list[str]:
    """The usual forms that reading turns into this level: with µ for micro, with m² or CO₂, or with accents apart."""
    raised = re.sub(r"(?<=[a-z])[23]\b", lambda digit: {"2": "²", "3": "³"}[digit[0]], level)
    lowered = re.sub(r"(?<=[CHNO])[2-9](?![0-9])", lambda digit: chr(ord("₀") + int(digit[0])), level)
    forms = [level, raised, lowered, unicodedata.normalize("NFD", level)]
    return [*forms, *(form.replace("\N{GREEK SMALL LETTER MU}", "\N{MICRO SIGN}") for form in forms)]


def _have_other_spellings(labels: Iterable[str]) -> bool:
    """Dates, times, durations and fractions are stored, and each program spells them in its own way."""
    return any(re.match(r"\d{4}-\d\d-\d\d|\d\d:\d\d:|-?P(T|\d+D)|-?[\d.]+e|-?\d+\.\d+$", label) for label in labels)


def _days_among(words: Iterable[str]) -> list[float]:
    """A date such as 1900-01-01 may stand for a gap."""
    days = []
    for word in words:
        with suppress(ValueError):
            days.append(float((date.fromisoformat(word) - date(1970, 1, 1)).days))
    return days


def reading_notes(plan: Plan) -> Iterator[Note]:
    """On each column whose training cells were written in a way that may give blanks."""
    for name in plan.features:
        column = plan.type_of(name)
        formatted = column.unit or column.date_format or column.style == "," or not column.plain
        if formatted or _have_other_spellings(plan.levels.get(name, ())):
            message = (
                f"The expression may give blanks for cells written as those of column {quoted(name)} were. "
                "Give it plain numbers, with 25% as 0.25 and times in days, and dates as ISO text or as dates."
            )
            yield Note("export-cells", message, warn=True)


class Cells:
    """A cell is used only if it is written in a way that the language reads as gradfit does. Others give a blank."""

    def __init__(self, plan: Plan, language: Language) -> None:
        self._plan = plan
        self._language = language
        self.call = language.call
        self._is_among = language.is_among
        self.blanks: list[str] = []  # the conditions under which there is no prediction. Each may rely on those before.
        self._gap_words = [word for word in (*tables.MISSING, *plan.na, "None") if word not in plan.not_na]

    def read(self, form: str, name: str) -> str:
        return self.call(form, self._language.cell(name))

    def _form(self, name: str) -> str:
        return "days" if self._plan.type_of(name).kind == "date" else "value"

    def number(self, name: str, gap_is_level: bool = False) -> str:
        """A column's number or date, with its gaps filled if the model fills them."""
        column = self._plan.type_of(name)
        value = self.read(self._form(name), name)
        if re.search("%Y.*%d.*%m", column.date_format or ""):
            raise InputError(f"Dates written as in {quoted(name)}, year-day-month, would be misread as ISO dates.")
        if column.style == ",":
            self.blanks.append(self.read("has-thousands", name))
        if name not in self._plan.fills and not gap_is_level:
            self.blanks.append(self.gap(name))
            return value
        is_empty = self._is_among(self.read("text", name), self._gap_words)
        unread = self.read(f"no-{self._form(name)}", name)
        self.blanks.append(self.call("both", unread, self.call("not", is_empty)))
        return self.call("if", self.gap(name), self._plan.fills.get(name, 0.0), value)

    def on_the_clock(self, name: str, number: str) -> str:
        """A date's `number`, as its cell shows it and not in UTC."""
        column, forms = self._plan.type_of(name), self._language.forms
        if column.zoned and "lost-zone" in forms:
            self.blanks.append(self.read("lost-zone", name))
        return number.replace(self.read("days", name), self.read("clock", name)) if "clock" in forms else number

    def gap(self, name: str) -> str:
        """Whether a cell has no number or date that can be used."""
        form = self._form(name)
        condition = self.read(f"no-{form}", name)
        codes = _days_among(self._plan.na) if form == "days" else tables.missing_codes(self._plan.na)
        for code in codes:
            condition = self.call("either", condition, self.call("==", self.read(form, name), code))
        return condition

    def level_conditions(self, name: str, levels: Sequence[str]) -> dict[str, str]:
        """For each level of a category, whether the row has it."""
        spellings = self._spellings_of(name, levels)
        known = [spelling for own in spellings.values() for spelling in own]
        text = self.read("text", name)
        if "exact-text" in self._language.forms:
            if any("  " in spelling for spelling in known):
                text = self.read("exact-text", name)
            elif any(" " in spelling for spelling in known):
                self.blanks.append(self.read("changed-by-text", name))
        conditions = {level: self._is_among(text, own) for level, own in spellings.items()}
        unknown = self.call("not", self._is_among(text, known))
        if AVERAGE_LEVEL not in levels:
            self.blanks.append(unknown)
            return conditions
        # A known level in another spelling must not pass for an unseen one.
        alike = dict.fromkeys(spelling.lower() for spelling in (*known, *self._gap_words))
        doubtful = self._is_among(self.read("loose-text", name), list(alike))
        if any(map(_NUMERAL.fullmatch, known)):
            doubtful = self.call("either", doubtful, self.call("has-point", text))
        self.blanks.append(unknown if _have_other_spellings(levels) else self.call("both", unknown, doubtful))
        return conditions | {AVERAGE_LEVEL: unknown}

    def _spellings_of(self, name: str, levels: Sequence[str]) -> dict[str, list[str]]:
        """For each level, the ways in which a cell may hold it."""
        plan = self._plan
        taken = set(levels)
        found = {}
        for level in levels:
            if level == AVERAGE_LEVEL:
                continue
            others = {"true": ["1", "True", "TRUE"], "false": ["0", "False", "FALSE"]}.get(level, [])
            if _NUMERAL.fullmatch(level):
                others = [f"{level}.0"]
            elif re.fullmatch(r"\d{4}-\d\d-\d\d", level):
                others = [f"{level} 00:00:00"]
            elif level == MISSING_LEVEL:
                others = [word for word in (*tables.MISSING, *plan.na) if word not in plan.not_na]
            elif tables.ignores_case(level, plan.case_of(name)):
                others = [*others, level.lower(), level.upper(), level.title(), level.capitalize()]
            others = [*others, *_as_typed(level)]
            found[level] = [level, *(other for other in dict.fromkeys(others) if other not in taken)]
            taken.update(others)
        return found

    def has_label(self, name: str, typed: str, equal: bool) -> str:
        label = tables.as_label(typed, self._plan.type_of(name).levels)
        levels = label, *[MISSING_LEVEL] * (self._plan.missing == "fill"), AVERAGE_LEVEL
        condition = self.level_conditions(name, levels)[label]
        return condition if equal else self.call("not", condition)

    def as_compared(self, name: str, constant: Expression, cell: str) -> str:
        """A cell that gradfit calls equal to the constant becomes it. One that only a double would is a blank."""
        call = self.call
        value = float(evaluate(constant, {}))
        if is_long_integer(constant):
            is_it = self._is_among(self.read("text", name), [str(constant)])
            self.blanks.append(call("both", call("==", cell, value), call("not", is_it)))
        elif self._form(name) == "days" and value % 1:
            return call("if", call("<", call("abs", call("+", cell, -value)), INSTANT), value, cell)
        elif (single := in_single_precision(value)) is not None:
            return call("if", call("==", cell, single), value, cell)
        return cell
