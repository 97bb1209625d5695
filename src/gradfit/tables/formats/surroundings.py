"""Below a header, the rows of the table are told from what lies among and after them: notes, blanks, other tables."""

import re
from collections import Counter
from typing import Literal

from gradfit.errors import InputError
from gradfit.messages import Note, counted, option
from gradfit.tables.cells.missing import PADDING
from gradfit.tables.formats.layout import Layout, Row, is_heading, is_value, is_word, trimmed
from gradfit.tables.raw import Places

# A comment, a ruled line, or the character with which DOS ends a file.
_NOTE_MARK = re.compile(r"(#+|//|%+)( |$)|[-=+|_*~`]{3,}$|\x1a")
# Any footnote has one, and a date or a measurement hardly ever does.
LONG_WORD = "[A-Za-z]{4}"
_SKIPPED = {
    "note-lines": ("line", "Skipped {} of notes among or below the rows of {}."),
    "blank-rows": ("row", "Skipped {} of bare separators in {}."),
    "remarks": ("row", "Passed over the words that end {} of {}."),
}


class Surroundings:
    """Follows one reading of a table, line by line. Only a reading that reaches the end of its file `may_stop`."""

    def __init__(self, layout: Layout, may_stop: bool = True) -> None:
        self._layout = layout
        self._may_stop = may_stop
        self._skipped: Counter[str] = Counter()
        self.apart = 0  # the number of the first blank or note since the last row, if there has been one
        self._heading = 0  # the number of a row of words after a break: a second table's, if values follow it
        self.ending: Note | None = None  # once a second table has started

    def role(self, cells: Row, line: str, places: Places, step: int) -> Literal["row", "aside", "misfit"]:
        """Of the line that lies `step` lines below the start of `places`."""
        width = len(self._layout.header)
        if len(cells) == width and not self.apart and cells[-1].strip(PADDING):
            return "row"
        cells = trimmed(cells)
        filled = sum(map(bool, cells))
        fits = len(cells) >= width and not any(cells[width:])
        if width == 1:
            return "row" if not any(cells[1:]) else "misfit"
        if not filled or (self._is_footnote(cells, filled) if fits else self._is_note(cells, line)):
            self._skipped["note-lines" if filled else "blank-rows"] += filled > 0 or len(cells) > 1
            self.apart = self.apart or places.first + step
            return "aside"
        if self._heading or (self.apart and self._heads_another(cells)):
            self._heading = self._heading or int(places.numbers(1)[0]) + step
            if cells == self._layout.header or any(map(is_value, cells)):
                self._stop_at(places, self._heading)
            self._skipped["note-lines"] += not self.ending  # a legend, as in `p,provisional`
            return "aside"
        self.apart *= filled == 1  # a lone cell may be the title of the next table
        self._skipped["remarks"] += not fits
        return "row" if fits or self._has_remark(cells, width) else "misfit"

    def notes(self, name: str) -> tuple[Note, ...]:
        skipped = [
            Note(code, message.format(counted(self._skipped[code], unit), name))
            for code, (unit, message) in _SKIPPED.items()
            if self._skipped[code]
        ]
        return (self.ending, *skipped) if self.ending else tuple(skipped)

    def _is_note(self, cells: Row, line: str) -> bool:
        """Whether a line that does not fit the table is a comment or a sentence, rather than a row that lacks cells."""
        line = line.strip(PADDING).lstrip('"')
        if _NOTE_MARK.match(line) or (self.apart and line.isalpha()):
            return True
        cells = list(filter(None, cells))
        spaced = " " in line and all(f" {cell}" in line for cell in cells[1:])  # as a comma in a sentence is
        return spaced and (re.match(r"[^\W\d]+: ", line) is not None or not any(map(is_value, cells)))

    def _is_footnote(self, cells: Row, filled: int) -> bool:
        """Whether a row of full width has only a note, in the margin."""
        alone = cells[self._layout.margin] if filled == 1 and self._layout.margin is not None else ""
        return re.search(LONG_WORD, alone) is not None and self._is_note([alone], alone)

    def _has_remark(self, cells: Row, width: int) -> bool:
        """Whether a row runs past the table only by some words after its last number, such as `Provisional`."""
        worded = all(is_word(cell) and not re.search(r"\d", cell) for cell in cells[width:] if cell)
        return len(cells) > width and worded and width - 1 in self._layout.valued and not is_word(cells[width - 1])

    def _heads_another(self, cells: Row) -> bool:
        layout = self._layout
        named = is_heading(cells) and any(is_word(cell) for at, cell in enumerate(cells) if at in layout.valued)
        return (named or cells == layout.header) and set(layout.reading.na).isdisjoint(cells)

    def _stop_at(self, places: Places, number: int) -> None:
        """Whoever has said where the table starts means that one alone. Anyone else is asked."""
        skip = self._layout.reading.skip_rows
        if skip is None or not self._may_stop:
            raise InputError(
                f"A second table starts at {places.at(number)}. Use {option('skip_rows', skip or 0)} "
                f"to take the first alone, or {option('skip_rows', number - 1)} to take the second."
            )
        self.ending = Note("second-table", f"Stopped at {places.at(number)}, where a second table starts.", warn=True)
