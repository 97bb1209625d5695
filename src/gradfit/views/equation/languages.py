"""How SQL, a spreadsheet and Python spell each part of an equation. Every name and label is escaped here.

A language is a table of forms. Each gives an operand or a condition, and those that read a cell take it as {0}:

    value, days            a cell as a number, or a date as days since 1970-01-01
    no-value, no-days      whether the cell is anything that those two might misread
    clock                  a date without its zone, in a language whose days take one
    lost-zone              whether a date was stored with a zone that the language cannot see
    year, month            of a number of days; cell-year and cell-month, if there, take them straight from a cell
    text                   a cell as text without its padding; "" if it is empty
    loose-text             the same in lower case, and without rarer padding
    has-point              whether such a text has a point in it
    has-thousands          whether a cell like 1.234 may mean 1234
    if, either, both       a choice; and two conditions, the second tried only if the first leaves it open
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from gradfit.errors import InputError
from gradfit.messages import option, plain, quoted

_EXCEL_FORMULA = 8192
_EXCEL_TEXT = re.compile("(?s).{1,120}")  # a longer text must be joined from pieces
_EXCEL_COLUMNS = 16_384
_FUNCTIONS = {name: f"{name.upper()}({{}})" for name in ("log10", "sqrt", "exp", "abs", "sin", "cos", "floor")} | {
    "log": "LN({})",
    "log2": "(LN({})/LN(2))",
    "log1p": "LN(1 + {})",
    "expm1": "(EXP({}) - 1)",
    "^": "POWER({}, {})",
    "-": "(-{})",
    "==": "({} = {})",
    "!=": "({} <> {})",
    "not": "NOT({})",
    "min": "MIN({},{})",
    "max": "MAX({},{})",
    "%": "MOD({},{})",
}


class Language(ABC):
    forms: ClassVar[dict[str, str]]

    def call(self, form: str, *parts: str | float) -> str:
        """A form, or else an operator between its parts."""
        operands = list(map(self.operand, parts))
        return self.forms[form].format(*operands) if form in self.forms else f"({f' {form} '.join(operands)})"

    def number(self, value: float) -> str:
        return repr(value)

    def operand(self, value: str | float) -> str:
        if isinstance(value, str):
            return value
        return f"({self.number(value)})" if str(value).startswith("-") else self.number(value)

    def indicator(self, condition: str) -> str:
        """1 or 0, and no integer, which SQL would divide without a remainder."""
        return self.call("if", condition, 1.0, 0.0)

    @abstractmethod
    def cell(self, name: str) -> str: ...

    @abstractmethod
    def is_among(self, text: str, labels: Sequence[str]) -> str: ...

    @abstractmethod
    def unless(self, blanks: list[str], value: str) -> str:
        """The whole expression: the value, unless one of the conditions holds. They are tried in order."""


def _enclosed(text: str, mark: str, language: str) -> str:
    """These languages have no escape for a control character, and a terminal would act on a bare one."""
    if plain(bare := re.sub("[\t\n]", "", text)) != bare:
        raise InputError(f"{quoted(text)} has a control character, which {language} cannot spell. Remove it.")
    return mark + text.replace(mark, 2 * mark) + mark


# Databases share no patterns and no functions for dates, and SQLite casts any text to a number. So a cell is taken
# apart as text: $t is all of it, and $y, $m and $d are the year, month and day of an ISO date.
_SQL_CELLS = {
    "lost-zone": "$t LIKE '%+00'",
    "cell-year": "(1e0*$y)",
    "cell-month": "(1e0*$m)",
    "year": "(FLOOR((4*$julian + 3)/1461e0) + FLOOR($march/10e0))",
    "month": "(CAST($march + 2 AS INTEGER) % 12 + 1e0)",
    "text": "COALESCE($t, '')",
    "loose-text": "LOWER(TRIM(COALESCE($t, ''), ' \t\N{NO-BREAK SPACE}'))",
    # Digits at both ends, one sign, one point, and nothing else between them but an exponent.
    "no-value": (
        "NOT COALESCE(SUBSTR(LTRIM($t, '+-.'), 1, 1) BETWEEN '0' AND '9' AND RTRIM($t, $digits) <> $t"
        " AND SUBSTR($t, 2, 1) NOT IN ('+', '-') AND $t NOT LIKE '%.%.%' AND $t NOT LIKE '%.-%' AND $t NOT LIKE '%.+%'"
        " AND LOWER(RTRIM(LTRIM(LTRIM($t, '+-'), '.0123456789'), $digits)) IN ('', 'e', 'e+', 'e-'), FALSE)"
    ),
    "no-days": (
        "(CASE WHEN $shape IN ('0000-00', '0000-00-00', '0000-00-00 00:00', '0000-00-00 00:00:00')"
        " AND SUBSTR($t, 20, 1) IN ('', '.', 'Z', '+') AND $t NOT LIKE '%.%.%'"
        " AND LTRIM(SUBSTR($t, 20), '.0123456789') IN ('', 'Z', '+00', '+00:00')"
        " THEN NOT ($m BETWEEN 1 AND 12 AND $d >= 1"
        " AND $d <= CASE WHEN $m IN (4, 6, 9, 11) THEN 30 WHEN $m <> 2 THEN 31"
        " WHEN $y % 4 = 0 AND ($y % 100 <> 0 OR $y % 400 = 0) THEN 29 ELSE 28 END"
        " AND SUBSTR($t, 12, 2) < '24' AND SUBSTR($t, 15, 2) < '60' AND SUBSTR($t, 18, 2) < '60') ELSE TRUE END)"
    ),
    # Counted in years that start in March, which puts the leap day last.
    "days": (
        "(FLOOR(1461e0*($y - $early)/4) - FLOOR(($y - $early)/100e0) + FLOOR(($y - $early)/400e0)"
        " + FLOOR((153e0*($m - 3 + 12*$early) + 2)/5) + $d - 719469"
        " + (3600*CAST('0' || SUBSTR($t, 12, 2) AS INTEGER) + 60*CAST('0' || SUBSTR($t, 15, 2) AS INTEGER)"
        " + CAST('0' || REPLACE(REPLACE(RTRIM(SUBSTR($t, 18), 'Z'), '+00:00', ''), '+00', '')"
        " AS DOUBLE PRECISION))/86400)"
    ),
}
_SQL_PARTS = {
    "$march": "FLOOR((5*FLOOR(CAST(4*$julian + 3 AS BIGINT) % 1461/4e0) + 2)/153e0)",  # months since March
    "$julian": "(FLOOR({0}) + 719468 + $century - FLOOR($century/4e0))",  # days, as if no century lacked its leap day
    "$century": "FLOOR((4*(FLOOR({0}) + 719468) + 3)/146097e0)",
    "$early": "(CASE WHEN $m < 3 THEN 1 ELSE 0 END)",
    "$shape": "REPLACE(" * 10 + "SUBSTR($t, 1, 19), 'T', ' ')" + "".join(f", '{n}', '0')" for n in range(1, 10)),
    "$digits": "'0123456789'",
    "$y": "CAST(SUBSTR($t, 1, 4) AS INTEGER)",
    "$m": "CAST(SUBSTR($t, 6, 2) AS INTEGER)",
    "$d": "CAST(SUBSTR($t || '-01', 9, 2) AS INTEGER)",
    "$t": "TRIM(CAST({0} AS TEXT))",
}


def _spelled_out(form: str) -> str:
    for name, part in _SQL_PARTS.items():
        form = form.replace(name, part)
    return form


class Sql(Language):
    """Standard SQL, over columns with the model's names. A blank is NULL."""

    forms: ClassVar = {
        **_FUNCTIONS,
        **{name: _spelled_out(form) for name, form in _SQL_CELLS.items()},
        "value": "CAST({} AS DOUBLE PRECISION)",
        "min": "(CASE WHEN {0} < {1} THEN {0} ELSE {1} END)",
        "max": "(CASE WHEN {0} > {1} THEN {0} ELSE {1} END)",
        "%": "({0} - {1}*FLOOR({0}/{1}))",
        "if": "(CASE WHEN {} THEN {} ELSE {} END)",
        "either": "(CASE WHEN {} THEN TRUE ELSE {} END)",
        "both": "(CASE WHEN {} THEN {} ELSE FALSE END)",
        "has-point": "({} LIKE '%.%')",
        "has-thousands": _spelled_out("($t LIKE '%.___' AND LTRIM($t, '+-') NOT LIKE '0%')"),
    }

    def number(self, value: float) -> str:
        return repr(value) + "e0" * ("e" not in repr(value))  # or it would be a decimal, of limited range

    def cell(self, name: str) -> str:
        return _enclosed(name, '"', "SQL")

    def is_among(self, text: str, labels: Sequence[str]) -> str:
        choices = ", ".join(_enclosed(label, "'", "SQL") for label in labels)
        return f"{text} IN ({choices})"

    def unless(self, blanks: list[str], value: str) -> str:
        cases = "".join(f"\n  WHEN {blank} THEN NULL" for blank in blanks)
        return f"CASE{cases}\n  ELSE {value}\nEND" if blanks else value


class Excel(Language):
    """A formula for row 2 of a sheet whose columns have these names. A blank is #N/A."""

    forms: ClassVar = _FUNCTIONS | {
        "floor": "INT({})",
        "year": "YEAR(INT({}) + DATE(1970,1,1))",
        "month": "MONTH(INT({}) + DATE(1970,1,1))",
        "lost-zone": "TRUE",
        "cell-year": "YEAR(INT({}))",
        "cell-month": "MONTH(INT({}))",
        "value": "{}",
        "no-value": "OR(ISTEXT({0}),NOT(ISNUMBER({0})))",
        "days": "({} - DATE(1970,1,1))",
        # Excel has a 29 February 1900, and 20240131 is past its last day.
        "no-days": "IF(ISNUMBER({0}),OR(ISTEXT({0}),{0}<61,{0}>=100000),TRUE)",
        "text": 'TRIM(IFERROR({}&"",""))',
        # TRIM also makes one space of several within a cell.
        "exact-text": 'IFERROR({}&"","")',
        "changed-by-text": 'ISERROR(FIND(TRIM(IFERROR({0}&"",""))," "&IFERROR({0}&"","")))',
        "loose-text": 'LOWER(TRIM(SUBSTITUTE(SUBSTITUTE(IFERROR({}&"",""),"\N{NO-BREAK SPACE}"," "),CHAR(9)," ")))',
        "if": "IF({},{},{})",
        "either": "IF({},TRUE,{})",
        "both": "IF({},{},FALSE)",
        "has-point": 'ISNUMBER(FIND(".",{}))',
        "has-thousands": "FALSE",  # such text is no number to a sheet
    }

    def __init__(self, header: Sequence[str]) -> None:
        self._places = {name: place for place, name in enumerate(header[:_EXCEL_COLUMNS], 1)}

    def number(self, value: float) -> str:
        return repr(value).upper()

    def indicator(self, condition: str) -> str:
        return self.call("if", condition, "1", "0")

    def cell(self, name: str) -> str:
        if name not in self._places:
            raise InputError(f"The model needs the column {quoted(name)}, which {option('columns')} lacks.")
        place = self._places[name]
        letters = ""
        while place:
            place, letter = divmod(place - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"{letters}2"

    def is_among(self, text: str, labels: Sequence[str]) -> str:
        pieces = [[_enclosed(piece, '"', "Excel") for piece in _EXCEL_TEXT.findall(label) or [""]] for label in labels]
        if all(len(own) == 1 for own in pieces):
            return f"OR(EXACT({text},{{{','.join(own[0] for own in pieces)}}}))"
        return "OR({})".format(",".join(f"EXACT({text},{'&'.join(own)})" for own in pieces))

    def unless(self, blanks: list[str], value: str) -> str:
        # The sum starts from 0 so that even a lone condition becomes a number: to a sheet, FALSE is greater than 0.
        blank = "+".join(["0", *(f"({blank})" for blank in blanks)])
        formula = f"=IFERROR(IF({blank}>0,NA(),{value}),NA())"
        if len(formula) > _EXCEL_FORMULA:
            raise InputError(
                f"The formula would have {len(formula):,} characters, and Excel allows {_EXCEL_FORMULA:,}. "
                f"Use {option('format', 'sql')}, or have predict write a workbook."
            )
        return formula


_PYTHON_DAYS = (
    "(lambda since: since.days + (since.seconds + since.microseconds / 1e6) / 86400)("
    "(lambda t: t - datetime.datetime(1970, 1, 1, tzinfo=t.tzinfo and $zone))("
    "datetime.datetime.fromisoformat(str({0}).strip() + '-01' * (len(str({0}).strip()) == 7))))"
)


class Python(Language):
    """An expression in `row`, a mapping from names to cells. It uses `math` and, for dates, `datetime`."""

    forms: ClassVar = {
        **{name: f"math.{name}({{}})" for name in _FUNCTIONS if name.isalnum()},
        "abs": "abs({})",
        "min": "min({}, {})",
        "max": "max({}, {})",
        "%": "({0} - {1}*math.floor({0}/{1}))",
        "year": "datetime.date.fromordinal(math.floor({}) + 719163).year",
        "month": "datetime.date.fromordinal(math.floor({}) + 719163).month",
        "^": "({} ** {})",
        "-": "(-{})",
        "not": "(not {})",
        "value": "float({})",
        "no-value": r"(not __import__('re').fullmatch(r'(?a) *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *', str({})))",
        "days": _PYTHON_DAYS.replace("$zone", "datetime.timezone.utc"),
        "clock": _PYTHON_DAYS.replace("$zone", "t.tzinfo"),
        "no-days": (
            r"(not (lambda t: __import__('re').fullmatch(r'(?a)(?!00)\d{{4}}-(0[1-9]|1[0-2])(-(?!00)\d\d"
            r"([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?(Z|[-+][01]\d:[0-5]\d)?)?)?', t)"
            " and int(t[8:10] or 1) <= __import__('calendar').monthrange(int(t[:4]), int(t[5:7]))[1])(str({}).strip()))"
        ),
        "text": "('' if {0} is None else str({0}).strip())",
        "loose-text": "__import__('unicodedata').normalize('NFKC', '' if {0} is None else str({0})).strip().lower()",
        "if": "({1} if {0} else {2})",
        "either": "({} or {})",
        "both": "({} and {})",
        "has-point": "('.' in {})",
        "has-thousands": "(isinstance({0}, str) and {0}.strip()[-4:-3] == '.' and {0}.lstrip(' +-')[0] != '0')",
    }

    def cell(self, name: str) -> str:
        return f"row[{name!r}]"

    def is_among(self, text: str, labels: Sequence[str]) -> str:
        return f"({text} in {tuple(labels)!r})"

    def unless(self, blanks: list[str], value: str) -> str:
        return f"math.nan if {' or '.join(blanks)} else {value}" if blanks else value
