"""How SQL, a spreadsheet and Python spell each part of an equation. Every name and label is escaped here."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from gradfit.errors import InputError
from gradfit.messages import option, plain, quoted

_EXCEL_FORMULA, _EXCEL_TEXT, _EXCEL_COLUMNS = 8192, 120, 16_384


class Language(ABC):
    """A value comes back ready to be an operand. A condition is for `indicator`, `choice` and `unless`."""

    functions: ClassVar[dict[str, str]] = {
        **{name: f"{name.upper()}({{}})" for name in ("log10", "sqrt", "exp", "abs", "sin", "cos")},
        **{"log": "LN({})", "log2": "(LN({})/LN(2))", "log1p": "LN(1 + {})", "expm1": "(EXP({}) - 1)"},
        **{"^": "POWER({}, {})", "-": "(-{})"},
    }
    signs: ClassVar[dict[str, str]] = {"==": "=", "!=": "<>"}

    def number(self, value: float) -> str:
        return repr(value)

    def operand(self, value: float) -> str:
        return f"({self.number(value)})" if str(value).startswith("-") else self.number(value)

    def call(self, function: str, parts: list[str]) -> str:
        if function in self.functions:
            return self.functions[function].format(*parts)
        return f"({f' {function} '.join(parts)})"

    def comparison(self, sign: str, left: str, right: str) -> str:
        return f"{left} {self.signs.get(sign, sign)} {right}"

    def indicator(self, condition: str) -> str:
        return f"({condition})"

    @abstractmethod
    def value(self, name: str) -> str: ...

    @abstractmethod
    def days(self, name: str) -> str:
        """A date, as days since 1970-01-01."""

    @abstractmethod
    def gap(self, name: str, codes: Sequence[float]) -> str:
        """Whether a cell that should hold a number or a date is empty, or holds one of these codes for a gap."""

    @abstractmethod
    def has_label(self, name: str, labels: Sequence[str]) -> str:
        """An empty cell has the label ""."""

    @abstractmethod
    def has_no_label(self, name: str, labels: Sequence[str]) -> str: ...

    @abstractmethod
    def choice(self, condition: str, then: str, otherwise: str) -> str: ...

    @abstractmethod
    def unless(self, blanks: list[str], value: str) -> str:
        """The whole expression: the value, unless one of the conditions holds. They are tried in order."""


def _enclosed(text: str, mark: str, language: str) -> str:
    """These languages have no escape for a control character, and a terminal would act on a bare one."""
    if plain(bare := re.sub("[\t\n]", "", text)) != bare:
        raise InputError(f"{quoted(text)} has a control character, which {language} cannot spell. Remove it.")
    return mark + text.replace(mark, 2 * mark) + mark


class Sql(Language):
    """Standard SQL, over columns with the model's names. A blank is NULL."""

    def number(self, value: float) -> str:
        return repr(value) + "e0" * ("e" not in repr(value))  # or it would be a decimal, of limited range

    def indicator(self, condition: str) -> str:
        return self.choice(condition, "1", "0")

    def _column(self, name: str) -> str:
        return _enclosed(name, '"', "SQL")

    def _text(self, name: str) -> str:
        return f"TRIM(CAST({self._column(name)} AS TEXT))"

    def value(self, name: str) -> str:
        return f"CAST({self._column(name)} AS DOUBLE PRECISION)"

    def days(self, name: str) -> str:
        """Databases share no function for it, so it is counted from the ISO text, in years that start in March."""
        year, month, day, hour, minute, second = (
            f"CAST(SUBSTR({self._text(name)} || ' 00:00:00', {start}, {width}) AS DOUBLE PRECISION)"
            for start, width in ((1, 4), (6, 2), (9, 2), (12, 2), (15, 2), (18, 2))
        )
        early = self.indicator(f"{month} < 3")
        years, months = f"({year} - {early})", f"({month} - 3 + 12*{early})"
        return (
            f"(FLOOR(1461*{years}/4) - FLOOR({years}/100) + FLOOR({years}/400) + FLOOR((153*{months} + 2)/5) "
            f"+ {day} - 719469 + {hour}/24 + {minute}/1440 + {second}/86400)"
        )

    def gap(self, name: str, codes: Sequence[float]) -> str:
        coded = f" OR {self.value(name)} IN ({', '.join(map(self.number, codes))})" if codes else ""
        # SQLite would cast an empty text, or NA, to 0.
        first = f"SUBSTR(LTRIM(CAST({self._column(name)} AS TEXT), ' +-.'), 1, 1)"
        return f"COALESCE({first}, '') NOT BETWEEN '0' AND '9'{coded}"

    def has_label(self, name: str, labels: Sequence[str], operator: str = "IN") -> str:
        choices = ", ".join(_enclosed(label, "'", "SQL") for label in labels)
        return f"COALESCE({self._text(name)}, '') {operator} ({choices})"

    def has_no_label(self, name: str, labels: Sequence[str]) -> str:
        return self.has_label(name, labels, "NOT IN")

    def choice(self, condition: str, then: str, otherwise: str) -> str:
        return f"(CASE WHEN {condition} THEN {then} ELSE {otherwise} END)"

    def unless(self, blanks: list[str], value: str) -> str:
        cases = "".join(f"\n  WHEN {blank} THEN NULL" for blank in blanks)
        return f"CASE{cases}\n  ELSE {value}\nEND" if blanks else value


class Excel(Language):
    """A formula for row 2 of a sheet whose columns have these names. A blank is #N/A."""

    def __init__(self, header: Sequence[str]) -> None:
        self._places = {name: place for place, name in enumerate(header[:_EXCEL_COLUMNS], 1)}

    def number(self, value: float) -> str:
        return repr(value).upper()

    def indicator(self, condition: str) -> str:
        return self.choice(condition, "1", "0")

    def value(self, name: str) -> str:
        if name not in self._places:
            raise InputError(f"The model needs the column {quoted(name)}, which {option('columns')} lacks.")
        place, letters = self._places[name], ""
        while place:
            place, letter = divmod(place - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"{letters}2"

    def days(self, name: str) -> str:
        return f"({self.value(name)} - DATE(1970,1,1))"

    def gap(self, name: str, codes: Sequence[float]) -> str:
        cell = self.value(name)
        if not codes:
            return f"NOT(ISNUMBER({cell}))"
        return f"IF(ISNUMBER({cell}),OR({','.join(f'{cell}={self.number(code)}' for code in codes)}),TRUE)"

    def has_label(self, name: str, labels: Sequence[str]) -> str:
        cell, known = f'TRIM(IFERROR({self.value(name)}&"",""))', set(labels)
        tests: dict[str, None] = {}
        for label in labels:
            caseless = label.lower() != label.upper() and {label.lower(), label.upper()} <= known
            label = re.sub(" +", " ", label.lower() if caseless else label)  # as TRIM does within a cell
            pieces = (label[start : start + _EXCEL_TEXT] for start in range(0, len(label) or 1, _EXCEL_TEXT))
            text = "&".join(_enclosed(piece, '"', "Excel") for piece in pieces)
            tests[f"{cell}={text}" if caseless else f"EXACT({cell},{text})"] = None
        return f"OR({','.join(tests)})" if len(tests) > 1 else next(iter(tests))

    def has_no_label(self, name: str, labels: Sequence[str]) -> str:
        return f"NOT({self.has_label(name, labels)})"

    def choice(self, condition: str, then: str, otherwise: str) -> str:
        return f"IF({condition},{then},{otherwise})"

    def unless(self, blanks: list[str], value: str) -> str:
        # A condition that is itself an error follows one that holds. The sum starts from 0 so that even a lone
        # condition becomes a number: to a spreadsheet, FALSE is greater than 0.
        blank = f"IFERROR(0+{'+'.join(f'({blank})' for blank in blanks)}>0,TRUE)"
        formula = f"={self.choice(blank, 'NA()', value) if blanks else value}"
        if len(formula) > _EXCEL_FORMULA:
            raise InputError(
                f"The formula would have {len(formula):,} characters, and Excel allows {_EXCEL_FORMULA:,}. "
                f"Use {option('format', 'sql')}, or have predict write a workbook."
            )
        return formula


class Python(Language):
    """An expression in `row`, a mapping from names to cells. It uses `math` and, for dates, `datetime`."""

    functions: ClassVar[dict[str, str]] = {
        **{name: f"math.{name}({{}})" for name in ("log", "log10", "log2", "log1p", "sqrt", "exp", "expm1")},
        **{"sin": "math.sin({})", "cos": "math.cos({})", "abs": "abs({})", "^": "({} ** {})", "-": "(-{})"},
    }
    signs: ClassVar[dict[str, str]] = {}

    def value(self, name: str) -> str:
        return f"float(row[{name!r}])"

    def days(self, name: str) -> str:
        moment = f"datetime.datetime.fromisoformat(str(row[{name!r}]))"
        return f"(({moment} - datetime.datetime(1970, 1, 1)).total_seconds() / 86400)"

    def _empty(self, name: str) -> str:
        return f"str(row[{name!r}]) in ('', 'None', 'NA', 'nan', '<NA>', 'NaT')"

    def gap(self, name: str, codes: Sequence[float]) -> str:
        return self._empty(name) + (f" or {self.value(name)} in {tuple(codes)!r}" if codes else "")

    def has_label(self, name: str, labels: Sequence[str], operator: str = "in") -> str:
        return f"('' if row[{name!r}] is None else str(row[{name!r}]).strip()) {operator} {tuple(labels)!r}"

    def has_no_label(self, name: str, labels: Sequence[str]) -> str:
        return self.has_label(name, labels, "not in")

    def choice(self, condition: str, then: str, otherwise: str) -> str:
        return f"({then} if {condition} else {otherwise})"

    def unless(self, blanks: list[str], value: str) -> str:
        return f"math.nan if {' or '.join(blanks)} else {value}" if blanks else value
